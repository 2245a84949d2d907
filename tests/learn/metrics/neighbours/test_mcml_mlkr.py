import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_softmax, softmax
from sklearn.neighbors import KNeighborsRegressor

import nearwise as nw
import plain
from samples import overlapping_classes


def divergence(E, y):
    same = (y[:, None] == y) & ~np.eye(len(y), dtype=bool)
    i, j = np.nonzero(same)
    Q = 1 / same.sum(axis=1)[i]
    return Q @ (np.log(Q) - log_softmax(-plain.gaps(E), axis=1)[i, j])


def squared_error(E, Y):
    return np.sum((softmax(-plain.gaps(E), axis=1) @ Y - Y) ** 2, axis=0)


def waves(n=80, d=4, seed=0):
    X = np.random.default_rng(seed).normal(size=(n, d))
    return X, np.sin(X[:, :2])


@pytest.mark.parametrize("seed", range(3))
def test_mcml_reaches_the_convex_optimum(seed):
    X, y = overlapping_classes(n=15, seed=seed)
    M, loss = cp.Variable((3, 3), PSD=True), 0
    for i in range(15):
        others = np.arange(15) != i
        D, same = plain.squares(X[i] - X[others], M), y[others] == y[i]
        loss += same @ D / same.sum() + cp.log_sum_exp(-D) - np.log(same.sum())
    ours = divergence(nw.MCML(tol=1e-10).fit_transform(X, y), y)
    assert ours == pytest.approx(plain.least(loss), rel=1e-6)


@pytest.mark.parametrize(("n", "d"), [(40, 3), (2600, 12)])
def test_mcml_reports_the_whole_objective_also_with_a_lone_row(n, d):
    X, y = overlapping_classes(n, d)
    y[0] = 9
    metric = nw.MCML().fit(X, y)
    assert metric.objective_ == pytest.approx(divergence(metric.transform(X), y), rel=1e-4)


@pytest.mark.parametrize("n_targets", [1, 2])
def test_mlkr_ends_where_the_plain_objective_is_flat(n_targets):
    X, Y = waves(d=3)
    Y = Y[:, :n_targets] + np.random.default_rng(1).normal(0, 0.3, (80, n_targets))
    Y /= Y.std(axis=0)
    metric = nw.MLKR(alpha=0, tol=1e-12).fit(X, Y)
    assert metric.objective_ == pytest.approx(squared_error(metric.transform(X), Y).sum())
    slope = plain.slope(lambda L: squared_error(X @ L.T, Y).sum(), metric.components_)
    assert np.abs(slope).max() < 1e-3


def test_mlkrs_neighbour_lists_agree_with_the_dense_objective():
    X, Y = waves(n=1500, d=6)
    y = 50 * Y[:, 0] * Y[:, 1] + np.random.default_rng(1).normal(0, 3, 1500)
    metric = nw.MLKR().fit(X, y)
    assert metric.objective_ == pytest.approx(squared_error(metric.transform(X), y), rel=0.01)


@pytest.mark.parametrize("units", [1, 1e3, [1e-3, 5, 1e4, 1]])
def test_mlkr_predicts_as_kernel_regression_does_whatever_the_units(units):
    (X, Y), (new, truth) = waves(), waves(seed=1)
    X, new = X * units, new * units
    metric = nw.MLKR().fit(X, Y[:, 0])
    weights = lambda D: softmax(-(D**2), axis=1)  # noqa: E731
    peer = KNeighborsRegressor(80, weights=weights).fit(metric.transform(X), Y[:, 0])
    assert_allclose(metric.predict(new), peer.predict(metric.transform(new)), atol=1e-6)
    assert metric.score(new, truth[:, 0]) > 0.95


def test_mlkr_serves_each_target_whatever_its_units_and_skips_missing_ones():
    X, Y = waves(n=200)
    Y *= [1, 1e4]
    partly = np.where(np.arange(200)[:, None] < [20, 0], np.nan, Y)
    metric = nw.MLKR().fit(X, partly)
    weights = metric.get_mahalanobis_matrix().diagonal()
    assert weights[:2].min() > 10 * weights[2:].max()
    assert_allclose(metric.predict(X), nw.MLKR().fit(X[20:], Y[20:]).predict(X))


@pytest.mark.parametrize(("y", "message"), [(np.ones(80), "1 different"), (["a", "b"] * 40, "NCA")])
def test_mlkr_refuses_what_is_not_a_varying_target(y, message):
    with pytest.raises(ValueError, match=message):
        nw.MLKR().fit(waves()[0], y)
