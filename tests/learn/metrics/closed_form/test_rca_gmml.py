import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import eigh

import nearwise as nw
import plain
from samples import hidden_classes, judged_pairs, overlapping_classes


def within(X, ids):
    residuals = np.vstack([X[ids == c] - X[ids == c].mean(axis=0) for c in set(ids) - {-1}])
    return residuals.T @ residuals / len(residuals)


def test_rca_solves_its_determinant_programme():
    X, _ = overlapping_classes(n=40)
    ids = np.arange(40) % 9 - 1
    M = cp.Variable((3, 3), PSD=True)
    plain.least(cp.trace(M @ within(X, ids)), cp.log_det(M) >= 0)
    ours = nw.RCA().fit(X, nw.Chunks(ids)).get_mahalanobis_matrix()
    assert_allclose(ours @ within(X, ids), np.eye(3), atol=1e-9)
    assert_allclose(ours / np.linalg.det(ours) ** (1 / 3), M.value, atol=1e-3)


def test_rca_reads_labels_chunks_and_linked_pairs_alike():
    X, y = overlapping_classes(n=30)
    chain = nw.Pairs([[row, row + 3] for row in range(27)] + [[0, 1]], [1] * 27 + [0], n_rows=30)
    for supervision in y, nw.Chunks(y), chain:
        M = nw.RCA().fit(X, supervision).get_mahalanobis_matrix()
        assert_allclose(M, np.linalg.inv(within(X, y)))


def test_a_narrow_rca_keeps_the_leading_generalised_eigenvectors():
    X, y = overlapping_classes(n=60, d=5, n_classes=4)
    leading = eigh(np.cov(X.T), within(X, y))[1][:, -2:]
    assert_allclose(nw.RCA(n_components=2).fit(X, y).get_mahalanobis_matrix(), leading @ leading.T)


def test_rca_says_when_the_chunks_are_too_few():
    X, _ = hidden_classes()
    with pytest.warns(UserWarning, match="rank 2 of 5"):
        metric = nw.RCA().fit(X, nw.Chunks([0, 0, 1, 1] + [-1] * 68))
    assert np.linalg.cond(metric.components_) < 100
    with pytest.raises(ValueError, match="No chunk has 2 rows"):
        nw.RCA().fit(X, nw.Chunks([-1] * 72))


@pytest.mark.parametrize("seed", range(3))
def test_gmml_solves_its_riccati_equation_and_has_the_right_ends(seed):
    X, y = overlapping_classes(n=40, d=4, seed=seed)
    X, pairs = X * [1, 5, 0.2, 30], judged_pairs(y, weighted=True)
    S, T = plain.scatter(X, pairs, pairs.similar), plain.scatter(X, pairs, ~pairs.similar)
    start, M, end = (
        nw.GMML(t=t, units="own").fit(X, pairs).get_mahalanobis_matrix() for t in (0, 0.5, 1)
    )
    assert_allclose(M @ S @ M, T, rtol=1e-6)
    assert_allclose(start, np.linalg.inv(S), rtol=1e-6)
    assert_allclose(end, T, rtol=1e-6)
