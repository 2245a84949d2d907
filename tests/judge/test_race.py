"""How the race spends its rows."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import nearwise as nw
from nearwise.encode.tables.encoder import refitted
from nearwise.jobs.metric.cross_validation import CrossValidation
from nearwise.judge.folds import in_columns
from nearwise.judge.plans import Plan
from nearwise.judge.race import Budget, Entry, Race, best_winner, winners
from nearwise.judge.reading import PerRow, read_data
from nearwise.supervise.task import guess_task
from nearwise.supervise.validation import Scores


def race_on(X, y, per_row=(None, None, None)):
    rng = np.random.RandomState(0)
    data = read_data(nw.AutoMetric(), X, y, guess_task(y), PerRow(*per_row), rng)
    outer = data.test_splits(1, len(y), len(y), rng)[0]
    folds = data.race_folds(outer, len(y), len(y), np.inf, rng)
    return data, CrossValidation(Race(Budget(), 1.0), data.validation, folds, {})


@pytest.mark.parametrize("given", ["nothing", "groups", "order"])
def test_a_fit_that_two_folds_share_sees_the_held_rows_of_neither(given):
    rng, n = np.random.default_rng(0), 4000
    X, y = rng.normal(size=(n, 3)), rng.integers(2, size=n)
    X[:, 0], groups = np.arange(n), rng.integers(500, size=n)
    per_row = groups if given == "groups" else None, X[:, 0] if given == "order" else None, None
    first, second = race_on(X, y, per_row)[1].folds
    learned = first.views.X[:, 0].astype(int)
    assert first.views is second.views
    assert_array_equal(first.y.labels == first.y.labels[0], y[learned] == y[learned[0]])
    for fold in first, second:
        assert len(learned) < len(fold.train)
        assert np.isin(learned, fold.split.train).all()
        assert_array_equal(fold.train[:, 0], fold.split.train)


def test_wide_rows_are_learned_from_whole_folds():
    rng = np.random.default_rng(0)
    folds = race_on(rng.normal(size=(2000, 100)), rng.integers(2, size=2000))[1].folds
    assert all(fold.views.X is fold.train for fold in folds)


def test_a_map_of_one_dimension_is_never_scaled_to_length_1():
    rng = np.random.default_rng(0)
    race = race_on(rng.normal(size=(200, 30)), rng.integers(2, size=200))[1]
    for learner in nw.LDA(), nw.RCA():
        race.run(Plan("standardised", learner), also_cosine=True)
    names = [entry.plan.name.removeprefix("standardised > ") for entry in race.race.entries]
    assert names == ["LDA", "RCA", "RCA > cosine"]


def test_a_matrix_keeps_its_meaning_under_an_encoder_with_more_categories():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"wood": ["ash", "elm", "oak"] * 40, "size": rng.normal(size=120)})
    data, rows = race_on(table, rng.integers(2, size=120))[0], table[table["wood"] != "ash"]
    fewer = refitted(data.encoder, rows)
    matrix = rng.normal(size=(2, len(fewer.get_feature_names_out())))
    wider = in_columns(matrix, fewer, data.encoder)
    assert wider.shape[1] > matrix.shape[1]
    assert data.encoder.schema.encode(rows) @ wider.T == pytest.approx(
        fewer.transform(rows) @ matrix.T
    )


@pytest.mark.parametrize(
    ("n_lost", "n_won", "retrieval", "chosen"),
    [(57, 40, 0.8, "deeper"), (57, 40, 0.52, "best"), (15, 0, 0.8, "best"), (64, 40, 0.8, "best")],
)
def test_a_lead_that_may_be_luck_yields_to_far_better_retrieval(n_lost, n_won, retrieval, chosen):
    def entry(name, wrong, retrieval):
        right = np.ones(2000)
        right[wrong] = 0
        scores = Scores(right, right, np.ones(2000), np.arange(2000), np.full(2000, retrieval))
        return Entry(Plan(name), scores)

    # The third lead is too sure to be luck, and the last is more than a point.
    best = entry("best", slice(100), 0.5)
    deeper = entry("deeper", slice(n_won, 100 + n_lost), retrieval)
    able = winners(entry("plain", slice(500), 0.3), [best, deeper])
    assert best_winner(able, [best, deeper])[0].plan.name == chosen


@pytest.mark.parametrize("n_families", [1, 3, 5])
def test_luck_wins_about_one_race_in_eight_with_one_family_or_several(n_families):
    rng, n = np.random.default_rng(0), 200

    def entry(family, values):
        plan = SimpleNamespace(name=family, family=family)
        return Entry(plan, Scores(values, values, np.ones(n), np.arange(n)))

    holder = entry("", np.zeros(n))
    wins = [
        bool(winners(holder, [entry(str(own), rng.normal(size=n)) for own in range(n_families)]))
        for _ in range(400)
    ]
    assert np.mean(wins) == pytest.approx(1 / 8, abs=0.04)
