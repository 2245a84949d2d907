"""Isomap and Laplacian eigenmaps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import eigh
from scipy.spatial import procrustes
from sklearn import manifold
from sklearn.neighbors import kneighbors_graph

import nearwise as nw
from nearwise.learn.maps import graph
from samples import swiss_roll


def ring(n):
    return np.column_stack([f(np.arange(n) * 2 * np.pi / n) for f in (np.cos, np.sin)])


@pytest.mark.parametrize(("n", "n_noise"), [(200, 0), (700, 9)])
def test_isomap_agrees_with_scikit_learn(n, n_noise):
    X = np.column_stack([swiss_roll(n)[0], np.random.default_rng(0).normal(0, 0.1, (n, n_noise))])
    ours, theirs = (kind(n_neighbors=8).fit(X[20:]) for kind in (nw.Isomap, manifold.Isomap))
    assert_allclose(abs(ours.embedding_), abs(theirs.embedding_), atol=1e-6)
    assert_allclose(abs(ours.transform(X[:20])), abs(theirs.transform(X[:20])), atol=1e-6)


@pytest.mark.parametrize("model", [nw.Isomap(), nw.Isomap(n_landmarks=40), nw.MVU()], ids=repr)
def test_a_roll_is_unrolled_for_old_and_new_rows(model):
    (X, sheet), (new, new_sheet) = swiss_roll(2000), swiss_roll(300, seed=1)
    Y = model.fit_transform(X)
    assert procrustes(sheet, Y)[2] < 0.02
    assert (
        procrustes(np.vstack([sheet[:300], new_sheet]), np.vstack([Y[:300], model.transform(new)]))[
            2
        ]
        < 0.02
    )


def test_paths_round_a_ring_leave_empty_columns_and_a_warning():
    with pytest.warns(UserWarning, match="Only 8 eigenvalue"):
        Y = nw.Isomap(n_neighbors=2, n_components=11).fit_transform(ring(16))
    assert Y.any(axis=0).tolist() == [True] * 8 + [False] * 3


@pytest.mark.parametrize("kind", [nw.Isomap, nw.LaplacianEigenmaps])
@pytest.mark.parametrize("n", [60, 900])
def test_a_ring_becomes_a_circle_though_its_eigenvalues_tie(kind, n):
    assert procrustes(ring(n), kind(n_neighbors=4).fit_transform(ring(n)))[2] < 1e-12


@pytest.mark.parametrize(
    ("n", "widest", "bandwidth"), [(150, 3000, None), (600, 3000, 9.0), (600, 1, None)]
)
def test_eigenmaps_solve_the_dense_problem(n, widest, bandwidth, monkeypatch):
    monkeypatch.setattr(graph, "_WIDEST_FRONT", widest)
    X = swiss_roll(n)[0]
    model = nw.LaplacianEigenmaps(n_components=3, bandwidth=bandwidth).fit(X)
    lengths = kneighbors_graph(X, 10, mode="distance").toarray()
    lengths = np.maximum(lengths, lengths.T)
    W = (lengths > 0) * np.exp(-(lengths**2) / (bandwidth or np.inf))
    values, vectors = eigh(np.diag(W.sum(1)) - W, np.diag(W.sum(1)), subset_by_index=(1, 3))
    assert_allclose(model.affinity_matrix_.toarray(), W)
    assert_allclose(model.eigenvalues_, values)
    assert_allclose(abs(model.embedding_), abs(vectors), atol=1e-7)
    assert_allclose(
        abs(model.embedding_), abs(manifold.spectral_embedding(W, n_components=3)), atol=1e-6
    )


def test_a_bandwidth_that_cuts_the_graph_is_refused():
    with pytest.raises(ValueError, match="leaves most edges with no weight"):
        nw.LaplacianEigenmaps(bandwidth=1e-4).fit(swiss_roll(100)[0])
