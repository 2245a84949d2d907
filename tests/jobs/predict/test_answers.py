"""Answers that are possible, and intervals and sets that hold their share."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import skew

import nearwise as nw
from nearwise.jobs.predict.possible import on_fitting_scale, possible_answers
from nearwise.jobs.predict.smoother_fits import SmootherFits
from nearwise.judge.conformal import error_range

pytestmark = pytest.mark.filterwarnings("ignore:.* lie far from all training rows")
X = np.random.default_rng(0).uniform(0, 10, (3000, 3))


def covered(intervals, y):
    return np.mean((intervals[:, 0] <= y) & (y <= intervals[:, 1]))


@pytest.mark.parametrize("sign", [1, -1])
def test_amounts_keep_their_sign_and_the_evidence_still_gives_them(sign):
    y = sign * (X[:, 0] + X[:, 1] - 11).clip(0) * np.random.default_rng(1).gamma(20, 5, 3000)
    model = nw.AutoRegressor().fit(X[:400], y[:400])
    guesses, intervals = model.predict(X[400:600]), model.predict_interval(X[400:])
    assert (sign * guesses).min() == (sign * intervals).min() == 0
    assert covered(intervals, y[400:]) > 0.85
    rows, weights = model.evidence(X[400:600], k=400)
    assert_allclose(weights.sum(axis=1), 1)
    assert_allclose(np.sum(weights * y[rows], axis=1), guesses, atol=1e-4)


def test_ratings_stay_on_their_scale():
    y = (X[:, 0] - 2 + np.random.default_rng(1).normal(size=3000)).round().clip(1, 5)
    model = nw.AutoRegressor().fit(X[:1000], y[:1000])
    guesses, intervals = model.predict(X[1000:]), model.predict_interval(X[1000:])
    assert 1 == intervals.min() <= guesses.min() < guesses.max() <= intervals.max() == 5
    assert covered(intervals, guesses) == 1
    assert covered(intervals, y[1000:]) > 0.87


def test_a_thin_tail_is_no_end_of_the_scale():
    rng = np.random.default_rng(0)
    prices, shares = rng.lognormal(size=(2, 2000)), rng.uniform(size=2000)
    low, high, are_whole = possible_answers(prices[0], may_drift=False)
    assert (low, high > prices[1].max(), are_whole) == (0, True, False)
    assert possible_answers(shares, may_drift=False).high < 1.02
    assert possible_answers(shares, may_drift=True)[:2] == (0, np.inf)


def test_the_fitting_scale_keeps_the_order_and_shortens_a_long_tail():
    rng = np.random.default_rng(0)
    for y in rng.lognormal(size=500), -rng.lognormal(size=500), rng.normal(size=500):
        column = (y - y.mean()) / y.std()
        scaled = on_fitting_scale(column)
        assert_array_equal(np.argsort(scaled), np.argsort(y))
        assert abs(skew(scaled)) <= 1
    assert scaled is column


def test_intervals_of_lopsided_errors_are_lopsided_narrow_and_nested():
    y = X[:, 0] + np.random.default_rng(1).exponential(size=3000) ** 2
    model = nw.AutoRegressor().fit(X[:2000], y[:2000])
    guesses, intervals = model.predict(X[2000:]), model.predict_interval(X[2000:])
    assert covered(intervals, y[2000:]) == pytest.approx(0.9, abs=0.035)
    below, above = np.abs(intervals.T - guesses).mean(axis=1)
    assert above > 1.3 * below
    assert below + above < 0.95 * np.ptp(np.quantile(y - X[:, 0], [0.05, 0.95]))
    wider = model.predict_interval(X[2000:], 0.97)
    assert (wider[:, 0] <= intervals[:, 0]).all()
    assert (wider[:, 1] >= intervals[:, 1]).all()


@pytest.mark.parametrize("share_below", [0.25, 0.5, 0.75])
def test_a_range_holds_exactly_as_often_as_its_rank_says(share_below):
    errors = np.arange(40.0) - 15
    ranges = np.array([error_range(np.delete(errors, i), 0.9, share_below) for i in range(40)])
    assert covered(ranges, errors) == 0.9
    assert np.sum(errors < ranges[:, 0]) == 4 * share_below


@pytest.mark.parametrize("offset", [0, -30])
@pytest.mark.parametrize("has_trees", [True, False])
def test_intervals_allow_for_the_drift_of_the_past_though_the_latest_rows_were_calm(
    offset, has_trees, monkeypatch
):
    if not has_trees:
        monkeypatch.setattr("nearwise.jobs.predict.drift.suits_trees", lambda table: False)
    level = np.repeat([20, 26, 18, 20, 24], 500)
    y = offset + level + X[:2500, 0] + np.random.default_rng(1).normal(size=2500)
    model = nw.AutoRegressor().fit(X[:2000], y[:2000], order=np.arange(2000))
    assert covered(model.predict_interval(X[2000:2500]), y[2000:]) > 0.8


def test_an_order_without_drift_does_not_widen_them():
    y = 20 + X[:, 0] + np.random.default_rng(1).normal(size=3000)
    model = nw.AutoRegressor().fit(X[:2000], y[:2000], order=np.arange(2000))
    assert covered(model.predict_interval(X[2000:]), y[2000:]) == pytest.approx(0.9, abs=0.035)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_sets_hold_their_share_and_are_the_likeliest_classes(n_classes):
    chances = softmax(np.outer(X[:, 0] - 5, np.linspace(-0.3, 0.3, n_classes)), axis=1)
    y = (np.random.default_rng(1).random((3000, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    model = nw.AutoClassifier().fit(X[:2000], y[:2000])
    found = model.predict_proba(X[2000:])
    for coverage in 0.8, 0.9:
        sets = model.predict_set(X[2000:], coverage)
        assert (sets.dtype, sets.shape) == (bool, found.shape)
        assert sets[np.arange(1000), y[2000:]].mean() == pytest.approx(coverage, abs=0.04)
        assert found[sets].min() > found[~sets].max()
    with pytest.raises(ValueError, match="can vouch for a coverage of at most"):
        model.predict_set(X[:1], 0.9999)


def test_a_class_that_is_nearly_sure_is_never_ruled_out():
    model = nw.AutoClassifier().fit(X[:600], X[:600, :2].sum(axis=1) > 10)
    assert model.predict_set(X[600:])[model.predict_proba(X[600:]) >= 0.9].all()


def test_a_model_of_many_classes_does_not_grow_with_rows_times_classes(tmp_path, monkeypatch):
    monkeypatch.setattr("nearwise.jobs.predict.classifier._MOST_KEPT", 10_000)
    monkeypatch.setattr(SmootherFits, "_count_landmarks", lambda fits, n_rows: 100)
    rng, y = np.random.default_rng(0), np.arange(2100) % 200
    rows = pd.DataFrame(rng.normal(size=(200, 8))[y] + 0.2 * rng.normal(size=(2100, 8)))
    nw.save(nw.AutoClassifier().fit(rows[:2000], y[:2000]), path := tmp_path / "m.nw")
    assert path.stat().st_size < 0.25 * 2000 * 200 * 8
    model = nw.load(path)
    assert model.score(rows[2000:], y[2000:]) > 0.9
    known, weights = model.evidence(rows[2000:2005], k=2000)
    votes = [np.bincount(y[own], shares) for own, shares in zip(known, weights, strict=True)]
    assert_allclose(votes, model._locate(rows[2000:2005]).scores, atol=1e-6)
