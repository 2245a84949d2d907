"""Predictions from a metric's nearest rows, and all parts of a predictor's answer."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import nearwise as nw


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(700, 3))
    return X, 4 * X[:, 0] + rng.normal(0, 0.3, 700)


def nearest_known(metric, X, y, queries, k):
    known = np.flatnonzero(pd.DataFrame(y).notna().all(axis=1))
    return known[cdist(metric.transform(queries), metric.transform(X[known])).argsort()[:, :k]]


@pytest.mark.parametrize("width", [(), (2,)])
def test_a_number_is_the_mean_of_the_nearest_rows_that_have_one(rows, width):
    X, y = rows[0][:100], rows[1][: 100 * (width or (1,))[0]].reshape(100, *width).copy()
    y[::3], queries, metric = np.nan, rows[0][100:130], nw.PCA(n_components=2).fit(X)
    found = nw.predict_by_neighbors(metric, X, y, queries)
    assert_array_equal(found.rows, nearest := nearest_known(metric, X, y, queries, 5))
    assert_allclose(found.prediction, y[nearest].mean(axis=1))
    assert_allclose(found.weights, 0.2)
    assert found.probability is found.interval is None


@pytest.mark.parametrize("names", [["ash", "elm", "oak", None], [7, -1, 3, np.nan]])
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array, np.ndarray.tolist])
def test_a_class_is_the_commonest_and_the_nearest_settles_a_tie(rows, names, form):
    X, queries = rows[0][:100], rows[0][100:130]
    y, metric = np.array(names)[np.arange(100) % 4], nw.PCA().fit(X)
    found = nw.predict_by_neighbors(metric, form(X), y, form(queries), k=4)
    votes = [Counter(y[own]).most_common(1)[0] for own in nearest_known(metric, X, y, queries, 4)]
    assert list(zip(found.prediction, 4 * found.probability, strict=True)) == votes


def test_intervals_hold_their_share_and_a_wild_row_is_far(rows):
    X, y = rows
    metric, queries = nw.AutoMetric(learner=nw.RFM()).fit(X[:400], y[:400]), X[400:].copy()
    queries[0, 2] = 9
    found = nw.predict_by_neighbors(metric, X[:400], y[:400], queries, coverage=0.8)
    low, high = found.interval.T
    assert 0.7 < np.mean((low <= y[400:]) & (y[400:] <= high)) < 0.9
    assert found.is_far[0]
    assert found.is_far.mean() < 0.03
    for model, target, options, cause in [
        (metric, y, {"coverage": 0.8, "k": 4}, "measured for 5"),
        (metric, y > 2, {"coverage": 0.8}, "is a number"),
        (metric, y, {"k": 701}, "Only 700"),
        (metric, y[1:], {}, "699"),
        (nw.PCA().fit(X), y, {"coverage": 0.8}, "holds none"),
    ]:
        with pytest.raises(ValueError, match=cause):
            nw.predict_by_neighbors(model, X, target, queries, **options)


@pytest.mark.parametrize("is_real", [True, False])
def test_a_predictor_gives_all_parts_at_once_and_knows_its_rows(rows, is_real):
    X, y, queries = rows[0][:150], rows[1][:150], rows[0][:20]
    y = y if is_real else np.where(y > 2, "high", "low")
    model = (nw.AutoRegressor() if is_real else nw.AutoClassifier()).fit(X, y)
    found = model.predict_details(queries, coverage=0.8 if is_real else None, k=2)
    assert_array_equal(found.prediction, model.predict(queries))
    assert_array_equal((found.rows, found.weights), model.evidence(queries, 2))
    if is_real:
        assert_array_equal(found.interval, model.predict_interval(queries, 0.8))
    else:
        assert_array_equal(found.probability, model.predict_proba(queries).max(axis=1))
    assert model.was_fitted_on(X.tolist(), y.tolist())
    for other in (X[::-1],), (X[:-1],), (X, y[::-1]), (X, y[:-1]):
        assert not model.was_fitted_on(*other)
