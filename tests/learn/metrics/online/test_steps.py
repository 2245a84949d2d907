"""Each step against the programme that defines it, and each stream against its mistake bound."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.preprocessing import normalize

import nearwise as nw
import plain
from nearwise.engine.cpu.simd import padded_rows
from nearwise.engine.cpu.sketch import as_padded
from nearwise.learn.solvers.online_kernels import lowest_eigenpair
from samples import hidden_classes, judged_pairs, judged_triplets, overlapping_classes

X, y = overlapping_classes(n=30)
PAIRS = judged_pairs(y, m=10, weighted=True)
PAIRS = PAIRS.subset(np.roll(np.arange(20), -PAIRS.similar.argmin()))  # a dissimilar one first


def each(judgements):
    return (judgements.subset(slice(i, i + 1)) for i in range(len(judgements.index)))


@pytest.mark.parametrize("gamma", [0, 2])
def test_pola_projects_on_the_pair_and_then_on_the_valid_metrics(gamma):
    metric, M, b = nw.POLA(gamma=gamma, average=False, standardize=False), np.zeros((3, 3)), 1.0
    for pair in each(PAIRS):
        z, sign = plain.differences(X, pair.index)[0], 2 * pair.similar[0] - 1
        moved, level, slack = cp.Variable((3, 3), symmetric=True), cp.Variable(), cp.Variable()
        change = cp.sum_squares(moved - M) + (level - b) ** 2 + pair.weights[0] * slack**2
        plain.least(change, sign * (level - z @ moved @ z) >= 1 - np.sqrt(gamma) * slack)
        spectrum, axes = np.linalg.eigh(moved.value)
        M = metric.partial_fit(X, pair).get_mahalanobis_matrix()
        assert_allclose(M, axes * np.maximum(spectrum, 0) @ axes.T, atol=1e-4)
        b = metric.threshold_**2
        assert b == pytest.approx(max(1, level.value), abs=1e-4)


def test_pola_nears_any_perfect_metric_at_every_step_and_keeps_its_mistake_bound():
    X, y = hidden_classes(blur=0.02, d=3)
    X, pairs = X / [1, 5, 5], judged_pairs(y, m=100)
    best, best_b, Z = np.diag([4.0, 0, 0]), 2.0, plain.differences(X, pairs.index)
    signs = 2 * pairs.similar - 1
    assert (signs * (best_b - plain.lengths(Z, best))).min() >= 1
    metric, M, b = nw.POLA(gamma=0, average=False, standardize=False), np.zeros((3, 3)), 1.0
    gap = first_gap = np.sum(best**2) + (best_b - 1) ** 2
    squared_losses, start = 0, pairs.similar.argmin()
    for z, sign, pair in list(zip(Z, signs, each(pairs), strict=True))[start:]:
        loss = max(0, sign * (z @ M @ z - b) + 1)
        M, b = metric.partial_fit(X, pair).get_mahalanobis_matrix(), metric.threshold_**2
        before, gap = gap, np.sum((M - best) ** 2) + (b - best_b) ** 2
        assert before - gap >= loss**2 / ((z @ z) ** 2 + 1) - 1e-7
        squared_losses += loss**2
    assert 1 < squared_losses <= (np.sum(Z**2, axis=1).max() ** 2 + 1) * first_gap


@pytest.mark.parametrize(
    ("d", "rank"), [(1, 1), (2, 0), (5, 2), (16, 16), (16, 7), (90, 60), (90, 90)]
)
@pytest.mark.parametrize("size", [1e-4, 0.1, 30])
@pytest.mark.parametrize("spread", [1, 4])  # A wide spectrum soon spoils orthogonality.
def test_the_lanczos_projection_is_lapacks(d, rank, size, spread):
    rng = np.random.default_rng(d + rank)
    for _ in range(20):
        L, z = rng.normal(size=(rank, d)) * rng.lognormal(0, spread, (rank, 1)), rng.normal(size=d)
        M, V = L.T @ L - size * np.outer(z, z), padded_rows(d + 2, d, float)
        V[0, :d] = z
        lowest = lowest_eigenpair(as_padded(M), V, np.empty((4, d + 2)))
        spectrum, axes = np.linalg.eigh(M)
        ours = M - lowest * np.outer(V[-1, :d], V[-1, :d])
        expected = axes * spectrum.clip(0) @ axes.T
        assert_allclose(ours, expected, atol=1e-7 * np.abs(spectrum).max())


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("eta", [0.01, 3])
def test_lego_solves_its_one_step_programme(eta):
    metric, M = nw.LEGO(bounds=(2, 9), eta=eta, average=False), np.eye(3)
    for pair in each(PAIRS):
        z, moved = plain.differences(X, pair.index)[0], cp.Variable((3, 3), PSD=True)
        miss = z @ moved @ z - 2 if pair.similar[0] else 9 - z @ moved @ z
        divergence = cp.trace(moved @ np.linalg.inv(M)) - cp.log_det(moved)
        plain.least(divergence + eta * pair.weights[0] / 2 * cp.pos(miss) ** 2)
        M = metric.partial_fit(X, pair).get_mahalanobis_matrix()
        assert_allclose(M, moved.value, atol=2e-3 * np.abs(M).max())


def test_the_average_weighs_each_snapshot_by_its_age():
    pairs, snapshots = judged_pairs(y, m=48), []
    for end in 32, 64, 96:
        latest = nw.LEGO(bounds=(2, 9), average=False).partial_fit(X, pairs.subset(slice(end)))
        snapshots.append(latest.get_mahalanobis_matrix())
    ours = nw.LEGO(bounds=(2, 9)).partial_fit(X, pairs).get_mahalanobis_matrix()
    assert_allclose(ours, np.average(snapshots, axis=0, weights=[1, 2, 3]))


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("C", [0.1, 50])
def test_oasis_solves_its_one_step_programme(wrap, C):
    rng = np.random.default_rng(0)
    rows = normalize(rng.normal(size=(30, 5)) * (rng.random((30, 5)) < 0.7))
    index = rng.permuted(np.tile(np.arange(30), (12, 1)), axis=1)[:, :4]
    index[::2, 2] = index[::2, 0]
    model, W = nw.OASIS(C=C), np.eye(5)
    for judgement in each(nw.Quadruplets(index, n_rows=30, weights=rng.uniform(0.5, 2, 12))):
        (a, b, c, e), moved = rows[judgement.index[0]], cp.Variable((5, 5))
        hinge = cp.pos(1 - a @ moved @ b + c @ moved @ e)
        plain.least(cp.sum_squares(moved - W) / 2 + C * judgement.weights[0] * hinge)
        W = model.partial_fit(wrap(rows), judgement).matrix_.copy()
        assert_allclose(W, moved.value, atol=1e-4)
    assert_allclose(model.pairwise_similarities(3 * rows), rows @ W @ rows.T, atol=1e-12)


def test_oasis_keeps_the_passive_aggressive_mistake_bound():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    rows = normalize(np.column_stack([y - 0.5, normalize(rng.normal(size=(60, 3)))]))
    best, model, W, mistakes = np.diag([2.5, 0, 0, 0]), nw.OASIS(C=1), np.eye(4), 0
    for triplet in each(judged_triplets(y, m=400)):
        a, b, c = rows[triplet.index[0]]
        assert a @ best @ (b - c) >= 1 - 1e-9
        mistakes += a @ W @ (b - c) <= 0
        W = model.partial_fit(rows, triplet).matrix_
    assert 0 < mistakes <= 4 * np.sum((best - np.eye(4)) ** 2)
