import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from sklearn.linear_model import ElasticNet

from bodies import troupe
from nearwise.shapes import SpectralDescriptor, SupervisedDictionary, evaluate, ranking_scores
from nearwise.shapes.dictionary import Coder, triplet_loss
from nearwise.shapes.protocol import class_splits

RNG = np.random.default_rng(0)
X, ATOMS = RNG.normal(size=(12, 6)), RNG.normal(size=(9, 6)) / 2


def test_the_measures_on_a_case_worked_by_hand():
    # Only the first row and the third share a class. Each finds the other in second place.
    scores = ranking_scores([[0], [1], [2.5], [10]], ["a", "b", "a", "c"])
    assert scores == pytest.approx(
        {"NN": 0, "first tier": 0, "second tier": 1, "E": 0.5, "DCG": 1, "mAP": 0.5}
    )


def test_a_perfect_ranking_meets_the_known_ceiling_of_e():
    y = np.repeat(np.arange(8), 10)
    scores = ranking_scores(y[:, None], y)
    assert scores.pop("E") == pytest.approx(0.439, abs=5e-4)
    assert list(scores.values()) == pytest.approx([1] * 5)


def test_a_split_trains_on_a_share_of_each_class_rounded_up():
    y = np.repeat([0, 1], [10, 6])
    train, held = next(class_splits(y, 0.4, 1, 0))
    assert np.bincount(y[train]).tolist() == [4, 3]
    assert sorted([*train, *held]) == list(range(16))


def test_learning_lifts_the_ranking_of_held_out_meshes():
    meshes, y = troupe(3, 14)
    vectors = SpectralDescriptor(n_eigenvalues=30, n_jobs=1).fit_transform(meshes)
    plain, learned = evaluate(vectors, y, n_splits=2)["mAP"]
    assert learned > plain + 0.15


def test_codes_are_the_elastic_nets():
    net = ElasticNet(0.31 / 6, l1_ratio=0.3 / 0.31, fit_intercept=False, tol=1e-14, max_iter=10**6)
    assert_allclose(Coder(ATOMS, 0.3).codes(X), net.fit(ATOMS.T, X.T).coef_, atol=1e-7)


def test_the_dictionarys_gradients_match_finite_differences():
    shares, slope, coder = RNG.random(12), RNG.normal(size=9), Coder(ATOMS, 0.3)
    numeric = approx_fprime(
        ATOMS.ravel(), lambda a: shares @ Coder(a.reshape(9, 6), 0.3).codes(X) @ slope
    )
    assert_allclose(coder.gradient(X, shares, coder.codes(X), slope).ravel(), numeric, atol=1e-3)
    y = np.arange(12) % 3
    numeric = approx_fprime(X.ravel(), lambda h: triplet_loss(h.reshape(12, 6), y, 1.0)[0])
    assert_allclose(triplet_loss(X, y, 1.0)[1].ravel(), numeric, atol=1e-5)


def test_the_trained_dictionary_beats_its_start_on_new_meshes(tmp_path):
    (meshes, y), (new, truth) = troupe(3, 7), troupe(3, 7, seed=1)
    descriptor = SpectralDescriptor(n_eigenvalues=30, cache_dir=tmp_path)
    start, trained = (
        ranking_scores(
            SupervisedDictionary(descriptor, n_atoms=16, n_steps=n).fit(meshes, y).transform(new),
            truth,
            metric="cityblock",
        )["mAP"]
        for n in (0, 100)
    )
    assert trained > start + 0.05
