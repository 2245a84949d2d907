import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import nearwise as nw
import plain
from conftest import require_device
from nearwise.engine import edge_lists
from nearwise.engine.cpu import sketch
from nearwise.engine.lookup import Lookup


def lists(edges):
    return [set(b.heads[s:e]) for b in edges for s, e in zip(b.starts, b.starts[1:], strict=False)]


def sorted_rows(n, d, seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, d)), np.sort(rng.integers(0, 5, n))


@pytest.fixture(params=[None, "cpu", "cuda"])
def search(request):
    device = request.param and require_device(request.param)
    return lambda X, queries, k: nw.Index(device=device).add(X).search(queries, k)


@pytest.mark.parametrize("seed", range(12))
def test_lookup_matches_brute_force_at_any_shape_scale_and_offset(search, seed):
    rng = np.random.default_rng(seed)
    n, m, d = rng.integers(1, [1300, 400, 70])
    scale, k = 10.0 ** rng.integers(-30, 30), int(rng.integers(1, min(n, 20) + 1))
    X, Q = (scale * (rng.normal(size=(size, d)) + 1e5 * (seed % 2)) for size in (n, m))
    distances, rows = search(X, Q, k)
    D = cdist(Q, X)
    assert_array_equal(rows, np.argsort(D, axis=1)[:, :k])
    assert_allclose(distances, np.sort(D, axis=1)[:, :k], rtol=1e-12)


def test_the_search_is_exact_on_a_cpu_without_wide_vectors(tmp_path):
    """Its kernel is laid out for fewer registers, and is chosen as nearwise is imported."""
    tests = ("lookup_matches_brute_force", "nearest_among_a_kind", "impostors_are")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    command += ["-W", "ignore::DeprecationWarning"]  # Old plugins raise one as pytest starts.
    chosen = f"({' or '.join(tests)}) and not cuda"
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    run = subprocess.run([*command, "-k", chosen], env=generic, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


def test_the_earlier_row_wins_a_tie(search):
    X = np.random.default_rng(0).integers(0, 3, (900, 3)).astype(float)
    expected = np.argsort(plain.gaps(X), axis=1, kind="stable")[:, :40]
    assert_array_equal(Lookup(X, None).nearest_others(40)[1], expected)
    assert_array_equal(search(X, X, 40)[1], np.argsort(cdist(X, X), kind="stable")[:, :40])


def mostly_equal_rows():
    """Copies of two rows, with some others that are as long as those but not equal to them."""
    Z, labels = sorted_rows(900, 6, 0)
    kinds = np.random.default_rng(1).choice(4, 900, p=[0.7, 0.1, 0.1, 0.1])
    Z[kinds < 3] = np.vstack([np.zeros(6), np.eye(6)[:2]])[kinds[kinds < 3]]
    return Z, labels, kinds


@pytest.mark.parametrize("k", [1, 5, 100, 700])
def test_a_search_among_mostly_equal_rows_is_exact(k):
    X, _, kinds = mostly_equal_rows()
    lookup = Lookup(X, None)
    assert_array_equal(lookup.nearest(X, k)[1], np.argsort(cdist(X, X), kind="stable")[:, :k])
    halves = sketch.first_copies(lookup._points, lookup._earlier, k).halves[:900]
    assert np.isfinite(halves).sum() == (kinds == 3).sum() + np.bincount(kinds)[:3].clip(0, k).sum()


@pytest.mark.parametrize("among", ["all", "same", "other"])
def test_neighbours_among_mostly_equal_rows_are_the_earliest(engine_for, among):
    Z, labels, _ = mostly_equal_rows()
    with engine_for(Z, labels) as engine:
        found = lists(engine.nearest(np.eye(6), 4, among))
    same = labels[:, None] == labels
    D = np.where({"all": True, "same": same, "other": ~same}[among], plain.gaps(Z), np.inf)
    assert found == [set(row) for row in np.argsort(D, axis=1, kind="stable")[:, :4]]


def test_gaps_too_fine_for_float32_are_still_ranked(search):
    rng = np.random.default_rng(0)
    X = 1e-9 * rng.normal(size=(600, 4)) + rng.normal(size=(3, 4))[np.arange(600) % 3]
    X[17] = 1e60
    found = np.delete(search(X, X, 2)[1][:, 1], 17)
    assert_array_equal(found, np.delete(plain.gaps(X).argmin(axis=1), 17))


@pytest.mark.parametrize("among", ["all", "same", "other"])
@pytest.mark.parametrize(("n", "d"), [(9, 2), (700, 17), (1500, 5)])
def test_nearest_among_a_kind_matches_brute_force(engine_for, among, n, d):
    Z, labels = sorted_rows(n, d, n)
    L = np.random.default_rng(1).normal(size=(d, d))
    with engine_for(Z, labels) as engine:
        hint = engine.nearest(np.eye(d), 4, among)
        found = lists(engine.nearest(L, 4, among, hint))
    same = labels[:, None] == labels
    D = np.where({"all": True, "same": same, "other": ~same}[among], plain.gaps(Z @ L.T), np.inf)
    assert found == [{j for j in np.argsort(row)[:4] if row[j] < np.inf} for row in D]


def test_shortened_sketches_lose_no_neighbour(engine_for, monkeypatch):
    monkeypatch.setattr(sketch, "_ROWS_TO_SHORTEN", 0)
    Z, labels = sorted_rows(3300, 64, 0)
    Z *= 0.7 ** np.arange(64)
    assert sketch.Frame.around(Z).shortened(Z, None).axes is not None
    with engine_for(Z, labels) as engine:
        found = lists(engine.nearest(np.eye(64), 3))
    assert found == [set(row) for row in np.argpartition(plain.gaps(Z), 3, axis=1)[:, :3]]


def impostors_beside_brute_force(engine_for, slack):
    Z, labels = sorted_rows(1200, 6, 0)
    with engine_for(Z, labels) as engine:
        targets = engine.nearest(np.eye(6), 3, "same")
        edges = engine.impostors(np.eye(6), targets, slack)
    expected = []
    for D, own, label in zip(plain.gaps(Z), lists(targets), labels, strict=True):
        inside = (1 + D[list(own)].max()) * (1 + slack) >= D
        expected.append(own | set(np.flatnonzero(inside & (labels != label))))
    return edges, expected


def test_impostors_are_the_other_class_rows_near_the_margin(engine_for):
    edges, expected = impostors_beside_brute_force(engine_for, 0.3)
    assert lists(edges) == expected


def test_too_many_impostors_are_sampled_with_weights_that_keep_their_count(engine_for, monkeypatch):
    monkeypatch.setattr(edge_lists, "IMPOSTORS_IN_ALL", 30_000)
    monkeypatch.setattr(edge_lists, "IMPOSTORS_PER_ROW", 1)
    edges, expected = impostors_beside_brute_force(engine_for, 2.0)
    assert all(part <= whole for part, whole in zip(lists(edges), expected, strict=True))
    assert sum(len(block.heads) for block in edges) < 0.3 * sum(map(len, expected))
    weighted = sum((np.diff(block.starts) - 3) @ block.multiplicity for block in edges)
    assert weighted == pytest.approx(sum(len(whole) - 3 for whole in expected), rel=0.1)


def test_sampled_anchors_search_among_all_rows(engine_for):
    (Z, labels), anchors = sorted_rows(900, 4, 0), np.array([700, 3, 41, 899])
    with engine_for(Z, labels, anchors=anchors) as engine:
        found = lists(engine.nearest(np.eye(4), 5))
    assert found == [set(row) for row in np.argsort(plain.gaps(Z)[anchors])[:, :5]]


def test_lengths_and_gradients_along_pairs_are_the_plain_ones(engine_for):
    rng = np.random.default_rng(0)
    Z, L = rng.normal(size=(50, 4)), rng.normal(size=(2, 4))
    pairs, weights = rng.integers(50, size=(80, 2)), rng.normal(size=80)
    U = plain.differences(Z, pairs)
    with engine_for(Z) as engine:
        assert_allclose(engine.lengths(L, pairs), plain.lengths(U, L.T @ L), atol=1e-12)
        assert_allclose(engine.gradient(L, pairs, weights), 2 * L @ (U.T * weights @ U))
