"""What every job promises, whatever it learns."""

from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

import nearwise as nw
import records
from nearwise.core import clock
from nearwise.jobs.match.job import MatchJob
from nearwise.jobs.match.thresholds import Plan as MatchPlan
from nearwise.jobs.match.training import Trainer
from nearwise.jobs.metric.job import MetricJob
from nearwise.jobs.predict.job import PredictionJob
from nearwise.jobs.predict.spaces import Training
from nearwise.jobs.search import job as search_job
from nearwise.jobs.search.maps import Maps
from nearwise.jobs.search.mixing import Mix
from nearwise.jobs.search.plans import Plan as SearchPlan
from nearwise.jobs.search.training import Method
from nearwise.judge.plans import Plan
from nearwise.judge.select import Standing

# A few of any 800 new rows lie farther out than nearly all the held-out ones did.
pytestmark = pytest.mark.filterwarnings("ignore:Do not trust the predictions")
N = 400


class Task(NamedTuple):
    """The first `N` cases are to learn from, and the rest are new."""

    model: Any
    X: Any
    y: Any

    def part(self, rows):
        X = self.X.iloc[rows] if isinstance(self.X, pd.DataFrame) else self.X[rows]
        return X, self.y[rows]

    def fitted(self, rows=slice(N), **per_row):
        return clone(self.model).fit(*self.part(rows), **per_row)

    def result(self, model):
        """What the user receives for the new cases."""
        X = self.part(slice(N, None))[0]
        if isinstance(model, nw.Matcher):
            return model.cluster(X)
        if isinstance(model, nw.SearchAdapter):
            return nw.Index(model).add(self.y.to).search(X, 3)[1]
        return model.predict(X) if isinstance(model, nw.AutoRegressor) else model.transform(X)

    def real_score(self, model):
        """By the verdict's measure, on the new cases."""
        X, y = self.part(slice(N, None))
        if isinstance(model, nw.AutoMetric):
            return nw.evaluate(model, *self.part(slice(N)), X, y).score
        return model.score(X, y)


def tasks():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(3 * N, 7)) * 3.0 ** np.arange(7)).add_prefix("c")
    signal = table["c0"] + table["c1"] / 3 + 0.2 * rng.normal(size=3 * N)
    documents, answers = rng.normal(size=(100, 16)), rng.integers(100, size=3 * N)
    queries = documents[answers] + rng.normal(size=(3 * N, 16)) * np.repeat([0.3, 3], 8)
    links = nw.Links(np.column_stack([range(3 * N), answers]), documents, n_rows=3 * N)
    people, entities = records.repeated_people(2 * N)
    people = people.drop(columns=["phone", "born"])  # so that some matches are in doubt
    order = np.argsort(entities, kind="stable")  # so that the new rows are new people
    return {
        "metric": Task(nw.AutoMetric(), table, np.digitize(signal, [-0.7, 0.7])),
        "predict": Task(nw.AutoRegressor(), table, signal.to_numpy()),
        "search": Task(nw.SearchAdapter(), queries, links),
        "match": Task(nw.Matcher(), people.iloc[order].reset_index(drop=True), entities[order]),
    }


TASKS = tasks()
TABLES = ["metric", "predict", "match"]


@pytest.fixture(scope="module", params=TASKS)
def task(request):
    return TASKS[request.param]


@pytest.fixture(scope="module")
def model(task):
    return task.fitted()


def test_a_saved_model_gives_the_same(task, model, tmp_path):
    nw.save(model, tmp_path / "model.nw")
    loaded = nw.load(tmp_path / "model.nw")
    assert (loaded.verdict_, loaded.method_) == (model.verdict_, model.method_)
    assert_array_equal(task.result(loaded), task.result(model))


def test_a_clone_is_unfitted_and_its_seed_gives_the_same_fit(task, model):
    again = clone(model)
    assert not hasattr(again, "verdict_")
    again.fit(*task.part(slice(N)))
    assert (again.verdict_, again.race_) == (model.verdict_, model.race_)
    assert_allclose(task.result(again), task.result(model))


def test_another_seed_gives_another_race(task, model):
    other = clone(model).set_params(random_state=1).fit(*task.part(slice(N)))
    assert other.race_ != model.race_


def test_the_race_marks_the_method_that_was_kept(model):
    assert [entry["method"] for entry in model.race_ if entry["chosen"]] == [model.method_]


@pytest.mark.filterwarnings("ignore:time_budget left no time")
def test_a_spent_budget_gives_a_model_and_names_what_was_skipped(task, monkeypatch):
    ticks = count()
    monkeypatch.setattr(clock, "now", lambda: next(ticks))
    model = clone(task.model).set_params(time_budget=1).fit(*task.part(slice(N)))
    assert any("time_budget" in cause for cause in model.skipped_.values())
    assert len(task.result(model)) == 2 * N


@pytest.mark.parametrize(
    ("per_row", "words"),
    [
        ({"groups": np.arange(N) // 8}, "whole groups"),
        ({"order": np.arange(N)}, "the latest"),
        ({"sample_weight": 1.0 + np.arange(N) % 3}, "weighted"),
    ],
)
def test_groups_times_and_weights_shape_the_test(task, model, per_row, words):
    verdict = task.fitted(**per_row).verdict_
    assert words in verdict.held_out
    assert words not in model.verdict_.held_out
    assert (verdict.n_held_out, verdict.score) != (model.verdict_.n_held_out, model.verdict_.score)


def test_what_is_said_of_rows_of_no_weight_changes_nothing(task):
    X, y = task.part(slice(N))
    rows = np.r_[: N // 2, N // 2 + np.random.default_rng(0).permutation(N // 2)]
    weights = 1.0 * (np.arange(N) < N // 2)
    honest, wrong = (clone(task.model).fit(X, own, sample_weight=weights) for own in (y, y[rows]))
    assert wrong.verdict_.score == pytest.approx(honest.verdict_.score, abs=0.03)


def spoil_metric(monkeypatch):
    return MetricJob, lambda race: Plan("standardised", nw.PCA(n_components=1), n_principal=1)


def spoil_predictor(monkeypatch):
    def first_map(training, method, Z, deadline):
        return np.eye(Z.shape[1])[3:5] if method.learner else np.eye(Z.shape[1])

    monkeypatch.setattr(Training, "_first_map", first_map)
    monkeypatch.setattr("nearwise.jobs.predict.job.suits_trees", lambda table: False)
    return PredictionJob, lambda race: race.entries[0].plan


def spoil_adapter(monkeypatch):
    monkeypatch.setattr(search_job, "solve", lambda *_: Maps(np.eye(16, dtype="f")[::-1]))
    return search_job.SearchJob, lambda race: SearchPlan(Method(10.0), Mix(share=1.0), 1.0)


def spoil_matcher(monkeypatch):
    usual = Trainer.fit
    monkeypatch.setattr(Trainer, "fit", lambda *a, **k: usual(*a, **k).scaled(0.0))
    return MatchJob, lambda race: MatchPlan(race.entries[2].plan.method, 0.5)


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("metric", spoil_metric),
        ("predict", spoil_predictor),
        ("search", spoil_adapter),
        ("match", spoil_matcher),
    ],
)
def test_a_winner_that_harmed_is_not_what_the_user_gets(name, spoil, monkeypatch):
    task, (job, worst) = TASKS[name], spoil(monkeypatch)
    usual = job.race

    def race(self, race):
        standing = usual(self, race)
        return Standing(worst(race), standing.plain)

    monkeypatch.setattr(job, "race", race)
    model = task.fitted()
    verdict = model.verdict_
    assert verdict.outcome == "harmed"
    assert f"{model.method_} was kept" in verdict.reason
    real = task.real_score(model)
    assert real > verdict.score + 0.1
    assert real == pytest.approx(verdict.baseline, abs=0.1)


def test_a_named_learner_is_kept_though_it_harmed():
    model = nw.AutoMetric(learner=nw.PCA(n_components=1)).fit(*TASKS["metric"].part(slice(N)))
    assert model.verdict_.outcome == "harmed"
    assert "PCA" in model.method_


def test_the_verdict_scores_what_the_user_receives(task, model):
    assert model.verdict_.outcome != "harmed"
    assert task.real_score(model) == pytest.approx(model.verdict_.score, abs=0.07)


@pytest.mark.parametrize("name", TABLES)
def test_empty_cells_cost_no_row_and_no_column(name):
    task = TASKS[name]
    task = task._replace(X=task.X.mask(np.random.default_rng(0).random(task.X.shape) < 0.1))
    model = task.fitted()
    assert len(task.result(model)) == 2 * N
    if name == "match":
        assert (model.sizes_, model.dropped_) == ([N], {})
    else:
        assert (model.n_rows_, model.encoder_.dropped_) == (N, {})


def assert_as_before(task, model, changed, other):
    """Entities exactly, and anything else within the noise of a change of seed."""
    if isinstance(model, nw.Matcher):
        assert adjusted_rand_score(changed.result(other), task.result(model)) == 1
    else:
        assert changed.real_score(other) == pytest.approx(task.real_score(model), abs=0.02)


@pytest.mark.parametrize("rows", [np.arange(N)[::-1], np.r_[:N, :40]], ids=["order", "repeats"])
def test_the_order_and_the_repeats_of_rows_change_nothing(task, model, rows):
    assert_as_before(task, model, task, task.fitted(rows))


@pytest.mark.filterwarnings("ignore:Left out the columns")
def test_a_constant_column_and_the_names_and_units_change_nothing(task, model):
    if isinstance(task.X, pd.DataFrame):
        X = task.X.assign(**(task.X.select_dtypes("number") * 1000)).add_prefix("my ")
        changed = task._replace(X=X.assign(source="shop"))
    else:
        changed = task._replace(X=1000 * task.X)
    assert_as_before(task, model, changed, changed.fitted())
