import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

import nearwise as nw
from nearwise.auto.holdout import hold_out, repeat_groups
from nearwise.auto.table_metric import TableMetric
from nearwise.auto.verdict import judge
from samples import hidden_classes


def test_the_interval_is_the_paired_one():
    first, second = np.random.default_rng(0).random((2, 3000)) < [[0.7], [0.75]]
    verdict = judge(first, second, np.arange(3000), "accuracy", "raw")
    expected = ttest_rel(1.0 * second, 1.0 * first).confidence_interval()
    assert verdict.interval == pytest.approx(expected, abs=1e-4)
    assert verdict.outcome == "helped"
    assert judge(second, first, np.arange(3000), "accuracy", "raw").outcome == "harmed"


def test_copies_of_a_row_are_not_counted_as_more_evidence():
    first, second = np.random.default_rng(0).random((2, 400)) < 0.7
    groups = np.arange(400)
    once = judge(first, second, groups, "", "")
    tenfold = judge(*(np.repeat(a, 10) for a in (first, second, groups)), "", "")
    assert tenfold.interval == pytest.approx(once.interval, abs=1e-3)


def test_repeated_rows_never_straddle_the_split():
    X, y = hidden_classes()
    held = hold_out(repeat_groups(np.tile(X, (3, 1))), np.tile(y, 3), np.random.default_rng(0))
    assert set(held.reshape(3, -1).sum(axis=0)) == {0, 3}


def verdict_on(X, y, seed):
    model = TableMetric(nw.LDA(), random_state=seed)
    return model.fit(pd.DataFrame(X).add_prefix("c"), y).verdict_.outcome


def test_real_structure_is_credited_and_shuffled_labels_are_not():
    X, y = hidden_classes(n=200, d=20)
    assert verdict_on(X, y, 0) == "helped"
    shuffled = [verdict_on(X, np.random.default_rng(s).permutation(y), s) for s in range(40)]
    assert shuffled.count("helped") <= 2
