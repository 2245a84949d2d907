import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import eigh

import nearwise as nw
import plain
from samples import overlapping_classes


def double_sums(X, y, k):
    n, same, D = len(X), y[:, None] == y, plain.gaps(X)
    sizes = same.sum(axis=1)
    ranked = np.sort(np.where(same, D, np.inf), axis=1)
    reach = np.sqrt(ranked[np.arange(n), np.minimum(k, sizes - 1) - 1])
    A, Z = np.exp(-D / np.outer(reach, reach)), X[:, None] - X
    weights = np.where(same, A * (1 / n - 1 / sizes), 1 / n), same * A / sizes
    return [np.einsum("ij,ija,ijb->ab", W, Z, Z) / 2 for W in weights]


@pytest.mark.parametrize("kind", ["weighted", "plain", "orthonormalized"])
@pytest.mark.parametrize("seed", range(3))
def test_lfda_solves_the_papers_eigenproblem_in_any_row_order(kind, seed):
    X, y = overlapping_classes(n=50, d=4, seed=seed)
    X, y[:4] = X * [1, 30, 0.2, 3], 7
    values, V = eigh(*double_sums(X, y, 7))
    V = V[:, ::-1][:, :3]
    V = {"weighted": V * np.sqrt(values[:0:-1]), "plain": V}.get(kind, np.linalg.qr(V)[0])
    order = np.random.default_rng(seed).permutation(50)
    metric = nw.LFDA(n_components=3, units="own", embedding_type=kind).fit(X[order], y[order])
    assert_allclose(metric.get_mahalanobis_matrix(), V @ V.T, rtol=1e-6)


def test_large_classes_are_searched_in_blocks_to_the_same_answer():
    y = np.arange(1300) % 2
    X = np.random.default_rng(0).normal(size=(1300, 3)) + y[:, None]
    values, V = eigh(*double_sums(X, y, 7))
    assert_allclose(
        nw.LFDA(units="own").fit(X, y).get_mahalanobis_matrix(), V * values @ V.T, rtol=1e-6
    )


def test_lfda_parts_a_class_of_two_blobs_where_lda_cannot():
    rng = np.random.default_rng(0)
    place = np.arange(300) % 4 % 3 * 2 % 3
    y, X = place == 0, rng.normal(size=(300, 3)) * [0.1, 1, 1]
    X[:, 0] += np.array([0, -1, 1])[place]
    lfda, lda = (kind(n_components=1).fit(X, y).score(X, y) for kind in (nw.LFDA, nw.LDA))
    assert lfda > 0.99 > 0.8 > lda


@pytest.mark.parametrize("columns", [[0, 1, 2], [0, 1, 1, 2]])
def test_covariance_is_the_pseudo_inverse(columns):
    X = overlapping_classes()[0][:, columns] + 100
    metric = nw.Covariance().fit(X)
    expected = np.linalg.pinv(np.cov(X.T), rcond=1e-10)
    assert_allclose(metric.get_mahalanobis_matrix(), expected, rtol=1e-7)
    assert_allclose(metric.transform(X), X @ metric.components_.T)
