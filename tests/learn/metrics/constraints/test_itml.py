from importlib.resources import files

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

import nearwise as nw
import plain
from samples import hidden_classes, judged_pairs, overlapping_classes

X, y = overlapping_classes(n=30)
PRIOR = np.array([[2, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 0.3]])
PRIORS = {"identity": np.eye(3), "covariance": np.linalg.inv(np.cov(X.T)), "matrix": PRIOR}


def published_problem(X, pairs, bounds, gamma, prior):
    """With its slack variables, which nearwise never forms."""
    M, slack = cp.Variable(prior.shape, PSD=True), cp.Variable(len(pairs.index))
    D, sign = plain.squares(plain.differences(X, pairs.index), M), 2.0 * pairs.similar - 1
    limits = np.where(pairs.similar, *bounds)
    loss = cp.trace(M @ np.linalg.inv(prior)) - cp.log_det(M) + np.linalg.slogdet(prior)[1]
    if gamma == np.inf:
        slack = limits
    else:
        loss += gamma * pairs.weights @ (slack / limits - cp.log(slack / limits) - 1)
    return plain.least(loss - len(prior), cp.multiply(sign, D - slack) <= 0), M.value


@pytest.mark.parametrize("gamma", [0.1, 1, 30])
@pytest.mark.parametrize("prior", PRIORS)
def test_it_reaches_the_convex_optimum(gamma, prior):
    pairs, setting = judged_pairs(y, m=15, weighted=True), PRIOR if prior == "matrix" else prior
    metric = nw.ITML(gamma=gamma, bounds=(2, 9), prior=setting, tol=1e-12).fit(X, pairs)
    optimum, M = published_problem(X, pairs, (2, 9), gamma, PRIORS[prior])
    assert metric.objective_ == pytest.approx(optimum, rel=1e-6)
    assert_allclose(metric.get_mahalanobis_matrix(), M, atol=1e-3)


def test_more_columns_than_rows_keep_the_prior_where_the_rows_do_not_reach():
    X, y = overlapping_classes(n=6, d=9, n_classes=2)
    X[:, 4], pairs = 5, judged_pairs(y, m=4)
    ours = nw.ITML(bounds=(3, 40), tol=1e-12).fit(X, pairs).get_mahalanobis_matrix()
    assert_allclose(ours, published_problem(X, pairs, (3, 40), 1, np.eye(9))[1], atol=1e-3)


def test_an_infinite_gamma_makes_the_bounds_hard():
    X, y = hidden_classes(n=30, d=3)
    pairs = judged_pairs(y, m=8)
    metric = nw.ITML(gamma=float("inf"), bounds=(2, 9)).fit(X, pairs)
    optimum, _ = published_problem(X, pairs, (2, 9), np.inf, np.eye(3))
    assert metric.objective_ == pytest.approx(optimum, rel=5e-3)


def test_hard_bounds_that_conflict_are_reported():
    both_ways = nw.Pairs([[0, 1], [0, 1]], [True, False], n_rows=30)
    with pytest.warns(ConvergenceWarning, match="cannot meet"):
        assert not nw.ITML(gamma=np.inf, bounds=(2, 9)).fit(X, both_ways).converged_


def test_default_bounds_are_squared_distances_between_distinct_rows():
    D = plain.gaps(X)[np.triu_indices(30, 1)]
    bounds = nw.ITML(prior="identity").fit(X, y).bounds_
    assert [np.mean(bound > D) for bound in bounds] == pytest.approx([0.05, 0.95], abs=0.015)


@pytest.mark.parametrize(
    "prior", [np.eye(2), -np.eye(3), np.triu(PRIOR), PRIOR + 1e-6 * np.triu(PRIOR, 1)]
)
def test_a_prior_that_is_no_metric_is_refused(prior):
    with pytest.raises(ValueError, match="prior must be"):
        nw.ITML(prior=prior).fit(X, y)


def test_by_default_many_pairs_do_not_flatten_what_tells_neighbours_apart():
    table = pd.read_csv(files("nearwise") / "data" / "letter.csv", nrows=4000)
    y, X = np.unique(table.pop("letter"), return_inverse=True)[1], table.to_numpy(float)
    chosen, published = (nw.ITML(gamma=gamma).fit(X[:2000], y[:2000]) for gamma in ("auto", 1))
    assert chosen.score(X[2000:], y[2000:]) > published.score(X[2000:], y[2000:]) + 0.01
    again = nw.ITML(gamma=chosen.gamma_).fit(X[:2000], y[:2000])
    assert_allclose(chosen.components_, again.components_)


def test_by_default_few_pairs_keep_their_full_weight():
    assert nw.ITML().fit(X, judged_pairs(y, m=100)).gamma_ == 1
