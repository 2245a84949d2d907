import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import plain
from nearwise.engine import cpu, sketch
from nearwise.engine.interface import open_engine
from nearwise.engine.lookup import Lookup


def lists(edges):
    return [set(b.heads[s:e]) for b in edges for s, e in zip(b.starts, b.starts[1:], strict=False)]


def sorted_rows(n, d, seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, d)), np.sort(rng.integers(0, 5, n))


@pytest.mark.parametrize("seed", range(12))
def test_lookup_matches_brute_force_at_any_shape_scale_and_offset(seed):
    rng = np.random.default_rng(seed)
    n, m, d = rng.integers(1, [1300, 400, 70])
    scale, k = 10.0 ** rng.integers(-30, 30), int(rng.integers(1, min(n, 20) + 1))
    X, Q = (scale * (rng.normal(size=(size, d)) + 1e5 * (seed % 2)) for size in (n, m))
    distances, rows = Lookup(X, None).nearest(Q, k)
    D = cdist(Q, X)
    assert_array_equal(rows, np.argsort(D, axis=1)[:, :k])
    assert_allclose(distances, np.sort(D, axis=1)[:, :k], rtol=1e-12)


def test_the_earlier_row_wins_a_tie():
    X = np.random.default_rng(0).integers(0, 3, (900, 3)).astype(float)
    expected = np.argsort(plain.gaps(X), axis=1, kind="stable")[:, :40]
    assert_array_equal(Lookup(X, None).nearest_others(40)[1], expected)


def test_gaps_too_fine_for_float32_are_still_ranked():
    rng = np.random.default_rng(0)
    X = 1e-9 * rng.normal(size=(600, 4)) + rng.normal(size=(3, 4))[np.arange(600) % 3]
    X[17] = 1e60
    found = np.delete(Lookup(X, None).nearest_others(1)[1][:, 0], 17)
    assert_array_equal(found, np.delete(plain.gaps(X).argmin(axis=1), 17))


@pytest.mark.parametrize("among", ["all", "same", "other"])
@pytest.mark.parametrize(("n", "d"), [(9, 2), (700, 17), (1500, 5)])
def test_nearest_among_a_kind_matches_brute_force(among, n, d):
    Z, labels = sorted_rows(n, d, n)
    L = np.random.default_rng(1).normal(size=(d, d))
    with open_engine(Z, labels, precise=True, n_jobs=2) as engine:
        hint = engine.nearest(np.eye(d), 4, among)
        found = lists(engine.nearest(L, 4, among, hint))
    same = labels[:, None] == labels
    D = np.where({"all": True, "same": same, "other": ~same}[among], plain.gaps(Z @ L.T), np.inf)
    assert found == [{j for j in np.argsort(row)[:4] if row[j] < np.inf} for row in D]


def test_shortened_sketches_lose_no_neighbour(monkeypatch):
    monkeypatch.setattr(sketch, "_ROWS_TO_SHORTEN", 0)
    Z, labels = sorted_rows(3300, 64, 0)
    Z *= 0.7 ** np.arange(64)
    assert sketch.Frame.around(Z).shortened(Z, None).axes is not None
    with open_engine(Z, labels, precise=True, n_jobs=2) as engine:
        found = lists(engine.nearest(np.eye(64), 3))
    assert found == [set(row) for row in np.argpartition(plain.gaps(Z), 3, axis=1)[:, :3]]


def impostors_beside_brute_force(slack):
    Z, labels = sorted_rows(1200, 6, 0)
    with open_engine(Z, labels, precise=True, n_jobs=2) as engine:
        targets = engine.nearest(np.eye(6), 3, "same")
        edges = engine.impostors(np.eye(6), targets, slack)
    expected = []
    for D, own, label in zip(plain.gaps(Z), lists(targets), labels, strict=True):
        inside = (1 + D[list(own)].max()) * (1 + slack) >= D
        expected.append(own | set(np.flatnonzero(inside & (labels != label))))
    return edges, expected


def test_impostors_are_the_other_class_rows_near_the_margin():
    edges, expected = impostors_beside_brute_force(0.3)
    assert lists(edges) == expected


def test_too_many_impostors_are_sampled_with_weights_that_keep_their_count(monkeypatch):
    monkeypatch.setattr(cpu, "IMPOSTORS_IN_ALL", 30_000)
    monkeypatch.setattr(cpu, "IMPOSTORS_PER_ROW", 1)
    edges, expected = impostors_beside_brute_force(2.0)
    assert all(part <= whole for part, whole in zip(lists(edges), expected, strict=True))
    assert sum(len(block.heads) for block in edges) < 30_000
    weighted = sum((np.diff(block.starts) - 3) @ block.multiplicity for block in edges)
    assert weighted == pytest.approx(sum(len(whole) - 3 for whole in expected), rel=0.05)
