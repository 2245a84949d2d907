import numpy as np
import pytest
from scipy.stats import ttest_rel
from sklearn.metrics import balanced_accuracy_score, r2_score, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import nearwise as nw
import plain
from nearwise.engine.hashes import duplicate_groups
from nearwise.judge.neighbours import HeldOut
from nearwise.judge.verdict import judge
from nearwise.supervise.base import Supervision
from nearwise.supervise.row_info import RowInfo
from nearwise.supervise.validation import Scores
from samples import hidden_classes, judged_pairs, overlapping_classes


def verdict(first, second, groups):
    return judge(*(Scores(1.0 * s, s, np.ones(len(s)), groups) for s in (first, second)), "", "")


def test_the_interval_is_the_paired_one():
    first, second = np.random.default_rng(0).random((2, 3000)) < [[0.7], [0.75]]
    expected = ttest_rel(1.0 * second, 1.0 * first).confidence_interval()
    assert verdict(first, second, np.arange(3000)).interval == pytest.approx(expected, abs=1e-4)
    assert verdict(first, second, np.arange(3000)).outcome == "helped"
    assert verdict(second, first, np.arange(3000)).outcome == "harmed"


def test_copies_of_a_row_are_not_counted_as_more_evidence():
    arrays = *(np.random.default_rng(0).random((2, 400)) < 0.7), np.arange(400)
    tenfold = verdict(*(np.repeat(array, 10) for array in arrays))
    assert tenfold.interval == pytest.approx(verdict(*arrays).interval, abs=1e-3)


def split_of(kind, X, y):
    rng = np.random.RandomState(0)
    y = Supervision.of(y, len(X), task="real" if kind == "real" else "classes")
    validation = y.validation(RowInfo(duplicate_groups(X)), rng)
    validation = validation.with_new_classes() if kind == "new classes" else validation
    return validation, validation.splits(validation.rows, 1, rng, final=True)[0]


def score(validation, split, X):
    return validation.score(split, HeldOut(None, X[split.train], X[split.held]))


@pytest.mark.parametrize("kind", ["classes", "new classes", "real", "pairs"])
def test_repeated_rows_never_straddle_the_split(kind):
    X, _ = hidden_classes()
    X, y = np.tile(X, (3, 1)), np.append(np.tile(np.arange(72) // 6, 3)[:-9], [0] * 9)
    _, split = split_of(kind, X, judged_pairs(y, m=300) if kind == "pairs" else y)
    assert len(split.held) > 5
    assert not set(split.held % 72) & set(split.train % 72)
    assert kind != "new classes" or not set(y[split.held]) & set(y[split.train])


def test_each_measure_is_scikit_learns():
    X, y = overlapping_classes(n=400, n_classes=8)
    validation, split = split_of("classes", X, np.sign(y))
    guesses = (
        KNeighborsClassifier(3).fit(X[split.train], split.y_train.as_y()).predict(X[split.held])
    )
    assert validation.measure.startswith("balanced")
    assert score(validation, split, X).mean() == pytest.approx(
        balanced_accuracy_score(split.y_held.as_y(), guesses)
    )

    validation, split = split_of("real", X, np.sin(X[:, :2]) * [1, 100])
    guesses = (
        KNeighborsRegressor(5).fit(X[split.train], split.y_train.as_y()).predict(X[split.held])
    )
    assert score(validation, split, X).mean() == pytest.approx(
        r2_score(split.y_held.as_y(), guesses)
    )

    validation, split = split_of("pairs", X.round(), judged_pairs(y, m=300, weighted=True))
    pairs, rows = split.y_held, X.round()[split.held]
    nearness = -np.sum(plain.differences(rows, pairs.index) ** 2, axis=1)
    area = roc_auc_score(pairs.similar, nearness, sample_weight=pairs.weights)
    assert score(validation, split, X.round()).mean() == pytest.approx(area)


def test_the_interval_for_pairs_covers_a_true_gain_of_zero():
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        pairs = nw.Pairs(np.arange(600).reshape(-1, 2), rng.random(300) < 0.3, n_rows=600)
        validation, split = split_of("pairs", rng.normal(size=(600, 2)), pairs)
        first, second = (score(validation, split, rng.normal(size=(600, 2))) for _ in range(2))
        covered.append(judge(first, second, "", "").outcome == "no_evidence")
    assert 0.92 < np.mean(covered) < 0.985
