import numpy as np
import pytest
from numpy.testing import assert_allclose

import nearwise as nw

rng = np.random.default_rng(0)
X, DIRECTION = rng.normal(size=(900, 8)), np.array([1, -1, 1, 0, 0, 0, 0, 0]) / np.sqrt(3)
ALONG = X @ DIRECTION


@pytest.mark.parametrize("n_landmarks", [100, 900])
@pytest.mark.parametrize("y", [np.cos(2 * ALONG), np.abs(ALONG) > 0.7], ids=["real", "classes"])
def test_it_finds_the_one_direction_that_the_target_depends_on(y, n_landmarks):
    M = nw.RFM(n_landmarks=n_landmarks).fit(X, y).get_mahalanobis_matrix()
    assert 0.95 * M.trace() < DIRECTION @ M @ DIRECTION


def test_a_diagonal_one_weighs_the_columns_that_matter():
    M = nw.RFM(diagonal=True).fit(X, X[:, 1] * X[:, 5]).get_mahalanobis_matrix()
    assert_allclose(M, np.diag(M.diagonal()))
    assert M[1, 1] + M[5, 5] > 0.95 * M.trace()


def test_several_targets_each_get_their_direction():
    metric = nw.RFM(n_components=2).fit(X, np.column_stack([1e6 * X[:, 3], np.sin(X[:, 6])]))
    weights = np.sum(metric.components_**2, axis=0)
    assert weights[[3, 6]].min() > 20 * np.delete(weights, [3, 6]).max()


def test_many_classes_are_learned_through_short_codes():
    y = np.argsort(np.argsort(ALONG)) // 9
    metric = nw.RFM().fit(X, y)
    assert metric.task_ == "classes"
    assert metric.score(X, y) > 5 * nw.PCA().fit(X).score(X, y)


def test_whole_numbers_that_thin_out_are_a_measurement():
    metric = nw.RFM().fit(X, prices := np.round(1000 + 50 * ALONG).astype(int))
    assert metric.task_ == "real"
    assert metric.score(X, prices) > 0.98


def test_the_automatic_metric_races_it_and_bends_only_on_request():
    rows = X[:, :4]
    y = np.sin(3 * rows).sum(axis=1)
    straight, bent = (nw.AutoMetric(bend=bend).fit(rows[:400], y[:400]) for bend in (False, True))
    assert "standardised > RFM" in [entry["method"] for entry in straight.race_]
    assert straight.learner_ is None
    assert "bend=True" in straight.verdict_.reason
    assert bent.method_ == "standardised > BentRFM"
    assert bent.score(rows[400:], y[400:]) > straight.score(rows[400:], y[400:]) + 0.2
