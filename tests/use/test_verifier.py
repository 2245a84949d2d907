import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearwise as nw
from samples import hidden_classes, judged_pairs, overlapping_classes


def test_the_threshold_is_the_best_real_cut_and_never_splits_a_tie():
    X = np.arange(4.0)[:, None]
    index = [[0, 1]] * 2 + [[0, 2]] * 6 + [[0, 3]] * 2
    pairs = nw.Pairs(index, [1, 1, 0, 0, 0, 0, 1, 1, 0, 0], n_rows=4)
    verifier = nw.PairVerifier(nw.MMC()).fit(X, pairs)
    assert verifier.score(X, pairs) == verifier.accuracy_ == pytest.approx(0.8)


@pytest.mark.parametrize("seed", range(3))
def test_calibration_finds_what_trying_every_cut_finds(seed):
    X, y = overlapping_classes(n=60, seed=seed)
    pairs = judged_pairs(y, seed=7, weighted=True)
    verifier = nw.PairVerifier().fit(X, y).calibrate(X, pairs)
    gaps = verifier.learner_.paired_distances(*X[pairs.index.T])
    best = max(np.average((gaps <= cut) == pairs.similar, weights=pairs.weights) for cut in gaps)
    assert verifier.score(X, pairs) == pytest.approx(best)


def test_a_metric_that_memorises_its_pairs_does_not_flatter_the_accuracy():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(240, 200))
    pairs = nw.Pairs(np.arange(240).reshape(-1, 2), [0, 1] * 60, n_rows=240)
    verifier = nw.PairVerifier().fit(X, pairs)
    assert verifier.learner_.score(X, pairs) > 0.99
    assert verifier.accuracy_ < 0.7


@pytest.mark.parametrize("learner", [None, nw.MMC(), nw.LMNN(), nw.OASIS()], ids=repr)
def test_it_verifies_new_rows_from_labels_after_a_save(learner, tmp_path):
    (X, y), (new, truth) = hidden_classes(n_classes=2), hidden_classes(n_classes=2, seed=1)
    nw.save(nw.PairVerifier(learner).fit(X - 0.5, y), tmp_path / "verifier.nw")
    verifier, pairs, new = nw.load(tmp_path / "verifier.nw"), judged_pairs(truth), new - 0.5
    said = verifier.predict(*new[pairs.index.T])
    assert np.mean(said == pairs.similar) > 0.9
    assert_array_equal(verifier.predict(new, pairs), said)


def test_it_cross_validates_on_pairs():
    X, y = hidden_classes()
    assert cross_val_score(nw.PairVerifier(), X, judged_pairs(y, m=400), cv=3).min() > 0.95


class AgainstItself(nw.PairVerifier):
    """scikit-learn's checks pass one X, and a verifier needs two rows to say anything."""

    def decision_function(self, A, B=None):
        return super().decision_function(A, A)

    def predict(self, A):
        return super().predict(A, A)


@parametrize_with_checks([AgainstItself()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
