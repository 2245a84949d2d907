import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import nearwise as nw
import plain
from nearwise.engine import edge_lists
from nearwise.learn.objectives.margins import Curvature
from samples import hidden_classes, overlapping_classes


def targets(X, y, k):
    """By default they are the nearest rows of a class in standardised columns."""
    return plain.targets(X / X.std(axis=0), y, k)


def objective(metric, X, y):
    pairs = (plain.targets if metric.targets == "euclidean" else targets)(X, y, metric.n_neighbors)
    return plain.lmnn_objective(plain.gaps(metric.transform(X)), y, pairs, metric.pull_weight)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("pull_weight", [0.5, 0.2])
def test_a_tight_fit_reaches_the_convex_optimum(seed, pull_weight):
    X, y = overlapping_classes(seed=seed)
    metric = nw.LMNN(n_neighbors=2, pull_weight=pull_weight, tol=1e-9, targets="euclidean").fit(
        X, y
    )
    optimum = plain.lmnn_optimum(X, y, plain.targets(X, y, 2), pull_weight)
    assert objective(metric, X, y) == pytest.approx(optimum, rel=1e-5)


@pytest.mark.parametrize("init", ["auto", "identity", "pca", "lda", "random", 50 * np.eye(3)])
def test_default_tolerance_ends_near_the_optimum_from_any_start(init):
    X, y = overlapping_classes(n=36)
    metric = nw.LMNN(init=init, random_state=0).fit(X, y)
    assert metric.objective_ < 1.01 * plain.lmnn_optimum(X, y, targets(X, y, 3))


@pytest.mark.parametrize(("n", "d", "p"), [(50, 4, 4), (1600, 20, 20), (300, 8, 2), (20, 50, 5)])
def test_the_reported_objective_is_the_formula_at_the_returned_map(n, d, p):
    X, y = overlapping_classes(n, d)
    y[:3] = 7, 7, 8  # too few rows for three targets
    metric = nw.LMNN(n_components=p, targets="euclidean").fit(X, y)
    assert metric.objective_ == pytest.approx(objective(metric, X, y), rel=1e-4)


def test_classes_out_of_sight_at_the_start_are_not_collapsed():
    X, y = hidden_classes(n=120, n_classes=2, blur=0.3)
    far = np.arange(120) % 2
    X[:, 1] += 500 * far
    metric = nw.LMNN().fit(X, y + 2 * far)
    assert plain.nearest_accuracy(metric.transform(X), far) == 1


def test_sampled_impostors_are_reported_and_the_objective_stays_close(monkeypatch):
    monkeypatch.setattr(edge_lists, "IMPOSTORS_IN_ALL", 20_000)
    monkeypatch.setattr(edge_lists, "IMPOSTORS_PER_ROW", 1)
    X, y = np.random.default_rng(0).normal(size=(900, 8)), np.arange(900) % 3
    with pytest.warns(UserWarning, match="sample of the impostors"):
        metric = nw.LMNN().fit(X, y)
    assert metric.objective_ == pytest.approx(objective(metric, X, y), rel=0.1)


def test_two_passes_equal_two_fits_in_a_row():
    X, y = overlapping_classes(n=45, seed=1)
    first = nw.LMNN(tol=1e-9).fit_transform(X, y)
    assert set(plain.targets(first, y, 3)) != set(plain.targets(X, y, 3))
    optimum = plain.lmnn_optimum(X, y, plain.targets(first, y, 3))
    assert nw.LMNN(n_passes=2, tol=1e-9).fit(X, y).objective_ == pytest.approx(optimum, rel=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_a_cap_on_impostors_reaches_the_optimum_of_the_largest_hinges(seed):
    X, y = overlapping_classes(n=36, seed=seed)
    M, loss = cp.Variable((3, 3), PSD=True), 0
    for i, j in targets(X, y, 2):
        pull, impostors = (X[i] - X[j]) @ M @ (X[i] - X[j]), plain.squares(X[i] - X[y != y[i]], M)
        loss += pull / 2 + cp.sum_largest(cp.pos(1 + pull - impostors), 3) / 2
    optimum, metric = plain.least(loss), nw.LMNN(n_neighbors=2, n_impostors=3, tol=1e-6).fit(X, y)
    M.value = metric.get_mahalanobis_matrix()
    assert metric.objective_ == pytest.approx(loss.value)
    assert metric.objective_ == pytest.approx(optimum, rel=2e-3)


def test_the_quick_first_round_and_the_looser_stop_end_near_a_tight_fit():
    X, y = hidden_classes(n=1200, d=10, blur=0.5)
    quick, tight = nw.LMNN().fit(X, y), nw.LMNN(tol=1e-5, init=np.eye(10)).fit(X, y)
    assert quick.objective_ == pytest.approx(tight.objective_, rel=0.01)
    assert quick.n_iter_ < tight.n_iter_


def test_a_fit_cut_short_in_its_sampled_round_reports_the_true_objective():
    X, y = overlapping_classes(1100, 4)
    with pytest.warns(ConvergenceWarning):
        metric = nw.LMNN(max_iter=1).fit(X, y)
    assert metric.objective_ == pytest.approx(objective(metric, X, y), rel=1e-4)


def test_the_curvature_is_recovered_from_a_gradient():
    rng = np.random.default_rng(0)
    L, U, G = rng.normal(size=(4, 4)), rng.normal(size=(9, 4)), rng.normal(size=(4, 4))
    S = U.T @ U
    left, right = (
        A / np.trace(A) * 4 + damping * np.eye(4) for A, damping in ((L @ S @ L.T, 1), (S, 0.1))
    )
    assert_allclose(Curvature.of(L, 7 * L @ S).undo(left @ G @ right), G, atol=1e-4)


def test_wide_rows_are_held_back_by_default_and_others_are_not():
    rng = np.random.default_rng(0)
    y = np.arange(660) % 3
    X = rng.normal(size=(660, 6)) @ rng.normal(size=(6, 66)) / 3 + rng.normal(size=(660, 66))
    X += 0.35 * rng.normal(size=(3, 66))[y]

    def maps(n):
        return [nw.LMNN(penalty_weight=weight).fit(X[:n], y[:n]) for weight in ("auto", 0)]

    held, free = (plain.nearest_accuracy(m.transform(X[60:]), y[60:]) for m in maps(60))
    assert held > free + 0.02
    assert_array_equal(*(metric.components_ for metric in maps(70)))


@pytest.mark.parametrize("shape", ["clouds", "rings"])
def test_learned_targets_see_past_loud_columns(shape):
    rng = np.random.default_rng(0)
    y, X = np.arange(1500) % 2, rng.normal(size=(1500, 8))
    if shape == "rings":
        X[:, :2] *= ((1 + y) / np.linalg.norm(X[:, :2], axis=1))[:, None]
    else:
        X[:, 0] += 4 * y
    X[:, 2:] *= 30
    errors = [
        1 - plain.nearest_accuracy(metric.fit(X[:900], y[:900]).transform(X[900:]), y[900:])
        for metric in (nw.LMNN(targets="learned"), nw.LMNN(targets="euclidean"))
    ]
    best = 1 - plain.nearest_accuracy(X[900:, :2], y[900:])
    assert errors[0] < best + 0.02 < errors[1]
