"""Wide rows under a time budget that does not allow for every column."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import f_classif

import nearwise as nw
from samples import judged_pairs, judged_triplets

SEARCHING = ["NCA", "LMNN", "MCML", "MLKR", "CosineNCA", "SCML", "BoostMetric"]


def wide_rows():
    rng, y = np.random.default_rng(0), np.arange(90) % 3
    X = rng.normal(size=(90, 200)) * rng.uniform(0.5, 2, 200)
    X[:, 150] = y + rng.normal(0, 0.1, 90)
    return X, y


def hurried(name, X, y):
    with pytest.warns(ConvergenceWarning, match=r"used \d+ of the 200 columns"):
        metric = getattr(nw, name)(time_budget=1e-9).fit(X, y)
    return metric, np.flatnonzero(metric.components_.any(axis=0))


@pytest.mark.parametrize("name", [*SEARCHING, "ITML", "LSML", "MMC", "SDML", "LDA"])
def test_few_columns_are_used_and_the_telling_one_is_among_them(name):
    X, y = wide_rows()
    metric, used = hurried(name, X, y)
    assert 150 in used
    assert len(used) < 60
    if name == "MLKR":
        assert_allclose(metric.embedding_, metric.transform(X), atol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_columns_are_those_of_the_highest_f_ratio(form):
    X, y = wide_rows()
    _, used = hurried("NCA", form(X), y)
    assert_array_equal(used, np.sort(np.argsort(-f_classif(X, y)[0])[: len(used)]))


@pytest.mark.parametrize("judge", [judged_pairs, judged_triplets])
def test_judgements_choose_columns_too(judge):
    X, y = wide_rows()
    assert 150 in hurried("LSML", X, judge(y))[1]


def test_an_ample_budget_changes_nothing():
    X, y = wide_rows()
    assert_array_equal(*(nw.NCA(time_budget=t).fit(X, y).components_ for t in (None, 1e4)))
