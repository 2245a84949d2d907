import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.decomposition import KernelPCA
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics.pairwise import pairwise_kernels

import nearwise as nw
from samples import judged_pairs, overlapping_classes, rings

X, y = overlapping_classes(n=40, d=4)
NEW = overlapping_classes(n=12, d=4, seed=1)[0]


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "linear"])
def test_exact_features_keep_the_kernels_distances_and_place_new_rows(kernel):
    metric = nw.Kernelized(nw.PCA(), kernel=kernel, gamma=0.2).fit(X)
    K = pairwise_kernels(X, metric=kernel, filter_params=True, gamma=0.2)
    expected = K.diagonal() + K.diagonal()[:, None] - 2 * K
    assert_allclose(metric.pairwise_distances(X) ** 2, expected, atol=1e-6 * K.max())
    across = pairwise_kernels(NEW, X, metric=kernel, filter_params=True, gamma=0.2)
    placed = KernelPCA(kernel="precomputed").fit(K).transform(across)
    assert_allclose(pdist(metric.transform(NEW)), pdist(placed), rtol=1e-3)


def test_landmark_features_are_nystroems():
    metric = nw.Kernelized(nw.PCA(), gamma=0.2, n_landmarks=10).fit(X)
    peer = Nystroem(gamma=0.2, n_components=10, random_state=0).fit(X)
    assert_allclose(pdist(metric.transform(NEW)), pdist(peer.transform(NEW)), rtol=1e-6)


def test_a_linear_kernel_is_the_linear_learner():
    learner = nw.LMNN(tol=1e-9, targets="euclidean")
    inner = nw.Kernelized(learner, kernel="linear").fit(X, y).learner_
    assert inner.objective_ == pytest.approx(learner.fit(X, y).objective_, rel=1e-5)


@pytest.mark.parametrize("learner", [nw.MMC, nw.POLA, nw.ITML, nw.OASIS])
@pytest.mark.parametrize("n_landmarks", [None, 40])
def test_a_kernel_parts_rings_that_the_linear_form_cannot(learner, n_landmarks):
    (X, y), (new, truth) = rings(), rings(seed=1)
    pairs, fresh = judged_pairs(y, m=300), judged_pairs(truth, m=300)
    assert learner().fit(X, pairs).score(new, fresh) < 0.65
    assert nw.Kernelized(learner(), n_landmarks=n_landmarks).fit(X, pairs).score(new, fresh) > 0.97


def test_it_passes_on_predictions_and_similarities():
    targets = np.sin(X[:, 0])
    assert nw.Kernelized(nw.MLKR()).fit(X, targets).score(X, targets) > 0.9
    model = nw.Kernelized(nw.OASIS()).fit(X, y)
    best = nw.Index(model).add(X).search(NEW, 1)[0][:, 0]
    assert_allclose(best, model.pairwise_similarities(NEW, X).max(axis=1))
    assert not hasattr(nw.Kernelized(), "predict")


def test_wide_sparse_landmarks_are_saved_as_they_are(tmp_path):
    wide = sparse.random_array((100, 200_000), density=5e-3, rng=0, format="csr")
    metric = nw.Kernelized(nw.PCA()).fit(wide)
    nw.save(metric, tmp_path / "wide.nw")
    assert (tmp_path / "wide.nw").stat().st_size < 10e6
    assert_allclose(nw.load(tmp_path / "wide.nw").transform(wide), metric.transform(wide))


def test_an_exact_kernel_on_too_many_rows_is_refused():
    with pytest.raises(ValueError, match=r"240.0 GB.*n_landmarks"):
        nw.Kernelized().fit(np.arange(100_000.0)[:, None], np.arange(100_000) % 2)
