"""Pairs, triplets and chunks, for every learner that takes them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearwise as nw
from nearwise.supervise.base import Supervision
from samples import hidden_classes, judged_pairs, judged_triplets

X, y = hidden_classes()
PAIRS, TRIPLETS = judged_pairs(y, m=60), judged_triplets(y)
QUADRUPLETS = nw.Quadruplets(
    np.hstack([PAIRS.index[PAIRS.similar], PAIRS.index[~PAIRS.similar]]), n_rows=72
)
KINDS = {"pairs": PAIRS, "triplets": TRIPLETS, "quadruplets": QUADRUPLETS, "chunks": nw.Chunks(y)}
TAKES = {
    "BoostMetric": "pairs triplets quadruplets",
    "GMML": "pairs",
    "ITML": "pairs chunks",
    "LEGO": "pairs chunks",
    "LMNN": "",
    "MCML": "",
    "MLKR": "",
    "MMC": "pairs",
    "OASIS": "pairs triplets quadruplets",
    "POLA": "pairs",
    "RCA": "pairs chunks",
}
takes_pairs = pytest.mark.parametrize("name", [name for name in TAKES if "pairs" in TAKES[name]])


def table(model):
    return (getattr(model, "pairwise_similarities", None) or model.pairwise_distances)(X)


def with_pair(pair, similar, weight=1.0):
    index, answers = np.vstack([PAIRS.index, pair]), [*PAIRS.similar, similar]
    return nw.Pairs(index, answers, n_rows=72, weights=[*PAIRS.weights, weight])


@pytest.mark.parametrize("name", TAKES)
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_learned_from_or_sent_to_a_learner_that_takes_it(name, kind):
    learner = getattr(nw, name)()
    if kind in TAKES[name]:
        # A similarity about the origin cannot single out the middle of three classes in a line.
        truth, least = (KINDS[kind], 0.7) if name == "OASIS" else (PAIRS, 0.95)
        assert learner.fit(X, KINDS[kind]).score(X, truth) > least
        return
    with pytest.raises(ValueError, match=r"Use (\w+), which takes|Use ITML to learn") as refusal:
        learner.fit(X, KINDS[kind])
    assert any(other in str(refusal.value) for other in TAKES if kind in TAKES[other])


@takes_pairs
@pytest.mark.parametrize("extra", [([0, 1], True, 0), ([0, 1], False, 0), ([5, 5], True)])
def test_a_pair_with_no_weight_or_no_length_changes_nothing(name, extra):
    first, second = (getattr(nw, name)().fit(X, pairs) for pairs in (PAIRS, with_pair(*extra)))
    assert_allclose(table(first), table(second))


@takes_pairs
def test_weight_counts(name):
    wrong = [0, np.flatnonzero(y != y[0])[0]]
    light, heavy = (getattr(nw, name)().fit(X, with_pair(wrong, True, w)) for w in (1e-3, 50))
    assert not np.allclose(table(light), table(heavy), rtol=1e-3)


@takes_pairs
def test_equal_rows_judged_dissimilar_are_skipped_by_name(name):
    with pytest.warns(UserWarning, match="Skipped pair 120"):
        model = getattr(nw, name)().fit(X, with_pair([5, 5], False))
    assert_allclose(table(model), table(getattr(nw, name)().fit(X, PAIRS)))


@pytest.mark.parametrize("similar", [True, False])
def test_one_kind_of_pair_is_enough_for_itml_and_not_for_mmc(similar):
    pairs = nw.Pairs(PAIRS.index[PAIRS.similar == similar], similar, n_rows=72)
    assert nw.ITML().fit(X, pairs).score(X, PAIRS) > nw.PCA().fit(X).score(X, PAIRS)
    with pytest.raises(ValueError, match=" 0 dissimilar" if similar else " 0 similar"):
        nw.MMC().fit(X, pairs)


def test_model_selection_works_on_pairs_and_triplets():
    search = GridSearchCV(
        make_pipeline(StandardScaler(), nw.ITML()), {"itml__gamma": [1e-6, 1]}, cv=3
    )
    assert search.fit(X, judged_pairs(y, m=300)).best_params_ == {"itml__gamma": 1}
    assert cross_val_score(nw.BoostMetric(), X, judged_triplets(y, m=900), cv=3).min() > 0.95


@pytest.mark.parametrize("seed", range(4))
def test_judgements_drawn_from_labels_are_true_and_grow_with_the_rows(seed):
    rng = np.random.RandomState(seed)
    labels = rng.randint(-1, 900, size=3000)
    y = Supervision.of(np.where(labels < 0, None, labels), 3000)
    pairs, (a, b, _, c) = y.pairs(rng), y.comparisons(rng).index.T
    first, second = labels[pairs.index.T]
    assert np.array_equal(first == second, pairs.similar)
    assert min(first.min(), second.min(), labels[c].min()) >= 0
    assert 3000 < len(pairs.index) <= 6000
    assert ((a != b) & (labels[a] == labels[b]) & (labels[a] != labels[c])).all()
