import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import nearwise as nw
import plain
from samples import judged_pairs, overlapping_classes


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("tol", [1e-2, 1e-7])
def test_it_is_as_near_the_convex_optimum_as_it_claims(seed, diagonal, tol):
    X, y = overlapping_classes(n=40, d=4, n_classes=5, seed=seed)
    X, pairs = X * [1, 3, 0.5, 2], judged_pairs(y, weighted=True)
    S, weights = plain.scatter(X, pairs, pairs.similar), pairs.weights[~pairs.similar]
    far = plain.differences(X, pairs.index[~pairs.similar])
    M = cp.diag(cp.Variable(4, nonneg=True)) if diagonal else cp.Variable((4, 4), PSD=True)
    optimum = -plain.least(-weights @ cp.sqrt(plain.squares(far, M)), cp.trace(S @ M) <= 1)

    metric = nw.MMC(diagonal=diagonal, tol=tol).fit(X, pairs)
    ours = metric.get_mahalanobis_matrix()
    assert np.trace(S @ ours) == pytest.approx(1)
    assert metric.objective_ == pytest.approx(weights @ np.sqrt(plain.lengths(far, ours)))
    assert metric.objective_ == pytest.approx(optimum, rel=tol + 1e-6)
    assert np.array_equal(ours, np.diag(ours.diagonal())) == diagonal


def test_a_symmetric_problem_has_a_round_answer():
    r = np.sqrt(0.5)
    X = np.array([[0, 0], [1, 0], [0, 1], [r, r], [r, -r]])
    pairs = nw.Pairs([[0, 1], [0, 2], [0, 1], [0, 2], [0, 3], [0, 4]], [1, 1, 0, 0, 0, 0], n_rows=5)
    assert_allclose(nw.MMC().fit(X, pairs).get_mahalanobis_matrix(), np.eye(2) / 2, atol=1e-6)
