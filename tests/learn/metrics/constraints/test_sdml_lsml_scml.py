import re

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from sklearn.covariance import graphical_lasso

import nearwise as nw
import plain
from samples import hidden_classes, judged_pairs, judged_triplets, overlapping_classes

seeds = pytest.mark.parametrize("seed", range(3))


def pull_of(X, pairs):
    return plain.scatter(X, pairs, pairs.similar) - plain.scatter(X, pairs, ~pairs.similar)


@seeds
def test_sdml_is_the_graphical_lasso_with_its_zeros(seed):
    X, y = overlapping_classes(n=40, d=5, seed=seed)
    pairs, prior = judged_pairs(y, weighted=True), np.eye(5) + 0.2
    K = np.linalg.inv(prior) + 5e-4 * pull_of(X, pairs)
    expected = graphical_lasso(K, 0.1, tol=1e-10, enet_tol=1e-12)[1]
    metric = nw.SDML(balance_param=5e-4, sparsity_param=0.1, prior=prior).fit(X, pairs)
    M = metric.get_mahalanobis_matrix()
    assert_allclose(M, expected, atol=1e-4)
    assert np.array_equal(np.abs(M) < 1e-12, expected == 0)


def test_sdml_reaches_the_optimum_where_only_the_penalty_bounds_it():
    X, y = overlapping_classes(n=40, d=4)
    pairs = judged_pairs(y)
    balance = -1.05 / np.linalg.eigvalsh(pull_of(X, pairs))[0]
    K, M = np.eye(4) + balance * pull_of(X, pairs), cp.Variable((4, 4), PSD=True)
    penalty = 0.2 * cp.sum(cp.abs(cp.multiply(M, 1 - np.eye(4))))
    metric = nw.SDML(balance_param=balance, sparsity_param=0.2).fit(X, pairs)
    assert metric.objective_ == pytest.approx(
        plain.least(cp.trace(K @ M) - cp.log_det(M) + penalty)
    )


@pytest.mark.parametrize("excess", [1.2, 100])
def test_sdml_without_a_minimum_names_a_balance_that_works(excess):
    X, y = overlapping_classes(n=40, d=4)
    pairs = judged_pairs(y)
    balance = -excess / np.linalg.eigvalsh(pull_of(X, pairs))[0]
    with pytest.raises(ValueError, match="no minimum") as refusal:
        nw.SDML(balance_param=balance).fit(X, pairs)
    safe = float(re.search(r"Use (\S+) or", str(refusal.value))[1])
    assert nw.SDML(balance_param=safe).fit(X, pairs).converged_


def test_sdml_refuses_many_columns():
    with pytest.raises(ValueError, match="limit of 2,000 columns"):
        nw.SDML().fit(*hidden_classes(d=2001))


def near_and_far(X, triplets):
    return (plain.differences(X, triplets.index[:, ends]) for ends in ([0, 1], [0, 2]))


@seeds
def test_lsml_reaches_the_convex_optimum(seed):
    X, y = overlapping_classes(seed=seed)
    X, triplets, prior = 4 * X, judged_triplets(y, m=30, weighted=True), np.eye(3) + 0.5
    M, t = cp.Variable((3, 3), PSD=True), cp.Variable(30, nonneg=True)
    near, far = (plain.squares(Z, M) for Z in near_and_far(X, triplets))
    means = cp.hstack([cp.geo_mean(cp.hstack([near[r], t[r]])) for r in range(30)])
    loss = triplets.weights / triplets.weights.sum() @ (near + t - 2 * means)
    loss += cp.trace(M @ np.linalg.inv(prior)) - cp.log_det(M) + np.linalg.slogdet(prior)[1] - 3
    optimum, metric = plain.least(loss, t <= far), nw.LSML(prior=prior).fit(X, triplets)
    assert metric.objective_ == pytest.approx(optimum, rel=1e-4)
    assert_allclose(metric.get_mahalanobis_matrix(), M.value, atol=2e-3)


def test_lsml_keeps_a_prior_that_is_right():
    X, y = overlapping_classes()
    triplets = judged_triplets(y)
    near, far = (plain.lengths(Z, np.eye(3)) for Z in near_and_far(X, triplets))
    right = nw.Triplets(triplets.index[near < far], n_rows=len(X))
    M = nw.LSML(prior="identity").fit(X, right).get_mahalanobis_matrix()
    assert_allclose(M, np.eye(3), atol=1e-9)


@seeds
@pytest.mark.parametrize("beta", [1e-5, 0.05])
def test_scml_reaches_the_linear_programmes_optimum(seed, beta):
    X, y = overlapping_classes(n=40, d=4, seed=seed)
    triplets = judged_triplets(y, weighted=True)
    B = np.random.default_rng(seed).normal(size=(25, 4))
    near, far = ((Z @ B.T) ** 2 for Z in near_and_far(X, triplets))
    shares = triplets.weights / triplets.weights.sum()
    costs, limits = np.r_[np.full(25, beta), shares], np.hstack([near - far, -np.eye(120)])
    optimum = linprog(costs, limits, -np.ones(120)).fun
    metric = nw.SCML(beta=beta, basis=B, tol=1e-5).fit(X, triplets)
    near, far = (
        plain.lengths(Z, metric.get_mahalanobis_matrix()) for Z in near_and_far(X, triplets)
    )
    reached = shares @ np.maximum(1 + near - far, 0) + beta * metric.weights_.sum()
    assert reached == pytest.approx(metric.objective_)
    assert reached == pytest.approx(optimum, rel=2e-3)
    assert len(metric.weights_) < 15


def test_scml_learns_from_triplets_alone_and_says_when_beta_is_too_dear():
    X, y = hidden_classes()
    assert nw.SCML().fit(X, judged_triplets(y)).score(X, y) > 0.95
    with pytest.raises(ValueError, match="Lower beta"):
        nw.SCML(beta=1e3).fit(X, y)
