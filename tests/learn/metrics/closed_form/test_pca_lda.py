import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import nearwise as nw
import plain

X, y = load_wine(return_X_y=True)


def test_pca_loses_exactly_the_dropped_eigenvalues():
    pca = nw.PCA(n_components=4).fit(X)
    residuals = X - pca.mean_ - pca.transform(X) @ pca.components_
    dropped = np.linalg.eigvalsh(np.cov(X.T))[:-4].sum()
    assert np.sum(residuals**2) / (len(X) - 1) == pytest.approx(dropped)


def test_whitening_gives_unit_covariance_and_ignores_null_directions():
    E = nw.PCA(whiten=True).fit_transform(np.column_stack([X, X[:, 0] + X[:, 1]]))
    assert_allclose(np.cov(E.T), np.diag([1.0] * 13 + [0]), atol=1e-8)


def test_large_sparse_pca_matches_the_dense_one():
    S = sparse.random_array((600, 700), density=0.02, rng=0)
    first, second = (nw.PCA(n_components=3).fit_transform(A) for A in (S, S.toarray()))
    assert_allclose(pdist(first), pdist(second), atol=1e-8)


def test_unshrunk_lda_matches_scikit_learn():
    scalings = LinearDiscriminantAnalysis(solver="eigen").fit(X, y).scalings_[:, :2]
    assert_allclose(abs(nw.LDA(shrinkage=None).fit(X, y).components_), abs(scalings.T), rtol=1e-6)


def test_shrinkage_helps_with_few_rows_per_column():
    rng = np.random.default_rng(0)
    labels = np.arange(600) % 3
    rows = rng.normal(size=(600, 55)) + 0.6 * rng.normal(size=(3, 55))[labels]
    shrunk, classical = (
        plain.nearest_accuracy(lda.fit(rows[:60], labels[:60]).transform(rows[60:]), labels[60:])
        for lda in (nw.LDA(), nw.LDA(shrinkage=None))
    )
    assert shrunk > classical + 0.15


def test_lda_refuses_classes_with_one_mean():
    with pytest.raises(ValueError, match="same mean"):
        nw.LDA().fit([[-1], [1], [-2], [2]], [0, 0, 1, 1])
