"""A verifier's figures hold for classes that it has never seen."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import sqrtm
from scipy.spatial.distance import pdist

import nearwise as nw
from nearwise.judge.identity_learner import WCCN


def people(count, seed, d=48):
    """Six rows of each, which all vary along the same few directions."""
    rng, y = np.random.default_rng(seed), np.arange(6 * count) % count
    light = rng.normal(size=(len(y), 4)) @ np.random.default_rng(0).normal(size=(4, d))
    return rng.normal(size=(count, d))[y] + 0.7 * light + 0.9 * rng.normal(size=(len(y), d)), y


(X, y), (NEW, TRUTH) = people(40, 1), people(60, 2)
EVERY = nw.Pairs(np.column_stack(np.triu_indices(len(NEW), 1)), n_rows=len(NEW))
SAME = pdist(TRUTH[:, None]) == 0


def judged(labels, count):
    index = np.column_stack(np.triu_indices(len(labels), 1))
    same = pdist(labels[:, None]) == 0
    kept = same | (np.random.default_rng(0).random(len(same)) < count / len(same))
    return nw.Pairs(index[kept], same[kept], n_rows=len(labels))


@pytest.mark.parametrize("truth", [y, judged(y, 6000)], ids=["labels", "pairs"])
@pytest.mark.parametrize("rate", [0.01, 0.1])
def test_both_rates_hold_for_new_people(truth, rate):
    verifier = nw.PairVerifier(false_accept_rate=rate).fit(X, truth)
    accepted, (low, high) = verifier.predict(NEW, EVERY), verifier.true_accept_interval_
    assert verifier.held_out_ == "classes"
    assert verifier.false_accept_rate_ <= rate
    assert rate / 4 < accepted[~SAME].mean() < 1.5 * rate
    assert low <= accepted[SAME].mean() <= high + 0.01 < low + 0.3


def test_no_fold_learns_from_a_class_that_it_is_tested_on():
    from nearwise.supervise.labels import Labels
    from nearwise.use.verifier_folds import folds_for

    for given in Labels(y), judged(y, 3000):
        rng = np.random.RandomState(0)
        for fold in folds_for(given, given.pairs(rng), rng)[1]:
            assert len(fold.held.index)
            assert not set(y[fold.rows]) & set(y[fold.held.index].ravel())


def test_few_classes_are_tested_on_rows_and_too_few_pairs_are_refused():
    few = y < 4
    assert nw.PairVerifier().fit(X[few], y[few]).held_out_ == "rows"
    with pytest.raises(ValueError, match="can vouch for a false_accept_rate of"):
        nw.PairVerifier(false_accept_rate=1e-4).fit(X[few], y[few])
    with pytest.raises(ValueError, match="between 0 and 1"):
        nw.PairVerifier(false_accept_rate=1).fit(X, y)


def test_calibrating_on_other_people_keeps_to_the_rate():
    verifier = nw.PairVerifier(false_accept_rate=0.05).fit(X, y).calibrate(NEW, TRUTH)
    assert 0.03 < verifier.predict(NEW, EVERY)[~SAME].mean() <= 0.05


@pytest.mark.parametrize("count", [3, 20])  # fewer rows than columns, and more
def test_wccn_is_the_cosine_after_whitening_by_the_shrunk_covariance(count):
    rows, labels = people(count, 3)
    within = np.cov((rows - np.array([rows[labels == c].mean(0) for c in labels])).T)
    whitening = np.linalg.inv(sqrtm(0.8 * within + 0.2 * np.trace(within) / 48 * np.eye(48))).real
    expected = pdist((NEW[:20] - rows.mean(axis=0)) @ whitening, "cosine")
    found = pdist(WCCN().fit(rows, labels).transform(NEW[:20]), "sqeuclidean")
    assert_allclose(found, 2 * expected, atol=1e-9)


@pytest.mark.parametrize("truth", [y, judged(y, 3000)], ids=["labels", "pairs"])
def test_a_metric_for_new_classes_is_tested_on_whole_ones_and_ranks_them_better(truth):
    metric = nw.AutoMetric(new_classes=True).fit(X, truth)
    assert "unseen classes" in metric.verdict_.measure or "identities" in metric.verdict_.held_out
    learned, plain = (nw.retrieval_scores(E, TRUTH)["mAP"] for E in (metric.transform(NEW), NEW))
    assert learned > plain + 0.15


def test_a_few_pairs_find_the_clusters_that_k_means_misses():
    from sklearn.metrics import adjusted_rand_score

    rng, kinds = np.random.default_rng(0), np.arange(300) % 2
    rows = rng.normal(size=(300, 3)) * [0.3, 2, 1] + np.outer(kinds, [2, 0, 0])
    index = rng.permutation(300)[:60].reshape(30, 2)
    pairs = nw.Pairs(index, np.equal(*kinds[index.T]), n_rows=300)
    taught, plain = (
        nw.ConstrainedKMeans(2, learner=own).fit(rows, pairs) for own in ("auto", None)
    )
    assert adjusted_rand_score(kinds, plain.labels_) < 0.3
    assert adjusted_rand_score(kinds, taught.predict(rows)) > 0.9
    assert_allclose(taught.cluster_centers_[0], rows[taught.labels_ == 0].mean(axis=0))


def test_lmnn_takes_the_penalty_that_suits_its_rows():
    rng, labels = np.random.default_rng(0), np.arange(90) % 10
    light = 6 * rng.normal(size=(90, 5)) @ rng.normal(size=(5, 120))
    rows = rng.normal(size=(10, 120))[labels] + light + rng.normal(size=(90, 120))
    chosen, fixed = (
        nw.LMNN(penalty_weight=own).fit(rows[:60], labels[:60]) for own in ("auto", 2.0)
    )
    scores = [
        nw.retrieval_scores(rows[60:], labels[60:], metric=own)["mAP"] for own in (chosen, fixed)
    ]
    assert chosen.penalty_weight_ < 2
    assert scores[0] > scores[1]
    assert nw.LMNN().fit(rows[:, :20], labels).penalty_weight_ == 0
