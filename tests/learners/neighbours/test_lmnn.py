import cvxpy as cp
import numpy as np
import pytest

import nearwise as nw
import plain
from nearwise.engine import edge_lists
from samples import hidden_classes, overlapping_classes


def objective(metric, X, y):
    pairs = plain.targets(X, y, metric.n_neighbors)
    return plain.lmnn_objective(plain.gaps(metric.transform(X)), y, pairs, metric.pull_weight)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("pull_weight", [0.5, 0.2])
def test_a_tight_fit_reaches_the_convex_optimum(seed, pull_weight):
    X, y = overlapping_classes(seed=seed)
    metric = nw.LMNN(n_neighbors=2, pull_weight=pull_weight, tol=1e-9).fit(X, y)
    optimum = plain.lmnn_optimum(X, y, plain.targets(X, y, 2), pull_weight)
    assert objective(metric, X, y) == pytest.approx(optimum, rel=1e-5)


@pytest.mark.parametrize("init", ["auto", "identity", "pca", "lda", "random", 50 * np.eye(3)])
def test_default_tolerance_ends_near_the_optimum_from_any_start(init):
    X, y = overlapping_classes(n=36)
    metric = nw.LMNN(init=init, random_state=0).fit(X, y)
    assert metric.objective_ < 1.01 * plain.lmnn_optimum(X, y, plain.targets(X, y, 3))


@pytest.mark.parametrize(("n", "d", "p"), [(50, 4, 4), (1600, 20, 20), (300, 8, 2), (20, 50, 5)])
def test_the_reported_objective_is_the_formula_at_the_returned_map(n, d, p):
    X, y = overlapping_classes(n, d)
    y[:3] = 7, 7, 8  # too few rows for three targets
    metric = nw.LMNN(n_components=p).fit(X, y)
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
    for i, j in plain.targets(X, y, 2):
        pull, impostors = (X[i] - X[j]) @ M @ (X[i] - X[j]), plain.squares(X[i] - X[y != y[i]], M)
        loss += pull / 2 + cp.sum_largest(cp.pos(1 + pull - impostors), 3) / 2
    optimum, metric = plain.least(loss), nw.LMNN(n_neighbors=2, n_impostors=3, tol=1e-6).fit(X, y)
    M.value = metric.get_mahalanobis_matrix()
    assert metric.objective_ == pytest.approx(loss.value)
    assert metric.objective_ == pytest.approx(optimum, rel=2e-3)
