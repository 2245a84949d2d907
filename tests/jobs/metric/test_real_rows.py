"""Groups, time, weights, tags and measures, and the reasons that a fit gives."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from scipy.stats import ttest_rel
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearwise as nw
from nearwise.judge.column_learner import ColumnWeights
from nearwise.judge.folds import Folds
from nearwise.judge.verdict import paired_gain
from nearwise.supervise.validation import Scores
from samples import hidden_classes

X, y = hidden_classes(n=240, d=6)
pytestmark = pytest.mark.filterwarnings("ignore:Column .* alone predicts")


def patients(seed, n_noisy):
    """A label drawn at random for each patient, which nothing can learn."""
    rng, patient = np.random.default_rng(seed), np.repeat(np.arange(40), 6)
    own = rng.normal(size=(40, 4))[patient] + 0.03 * rng.normal(size=(240, 4))
    return np.c_[own, rng.normal(size=(240, n_noisy))], rng.integers(0, 2, 40)[patient], patient


@pytest.fixture
def splits(monkeypatch):
    seen, fold = [], Folds.fold
    monkeypatch.setattr(Folds, "fold", lambda data, split: seen.append(split) or fold(data, split))
    return seen


@pytest.mark.parametrize("target", [y, X[:, 0] + 0.5, [{a, 9 + a % 2} for a in y]])
def test_no_group_lies_on_both_sides_of_any_split(splits, target):
    groups = np.random.default_rng(0).integers(40, size=240)
    nw.AutoMetric(learner=nw.PCA()).fit(X, target, groups=groups)
    assert len(splits) > 2
    assert not any(set(groups[split.train]) & set(groups[split.held]) for split in splits)


def test_the_interval_counts_groups():
    first, second = np.random.default_rng(0).random((2, 30, 8)) + np.arange(30)[:, None] % [
        [[3]],
        [[4]],
    ]
    groups = np.repeat(np.arange(30), 8)
    scores = (Scores(s.ravel(), s.ravel(), np.ones(240), groups) for s in (first, second))
    gain = paired_gain(*scores, doubt=0)
    expected = ttest_rel(second.mean(axis=1), first.mean(axis=1)).confidence_interval()
    assert (gain.mean - gain.margin(), gain.mean + gain.margin()) == pytest.approx(expected)


def test_noise_for_each_group_is_credited_only_when_rows_are_called_independent():
    rows, labels, patient = patients(0, 10)
    fooled, honest = (nw.AutoMetric().fit(rows, labels, groups=g) for g in (range(240), patient))
    assert (fooled.verdict_.outcome, honest.verdict_.outcome) == ("helped", "no_evidence")


@pytest.mark.parametrize("n_noisy", [0, 10])
def test_near_copies_are_found_and_the_option_is_named(n_noisy):
    rows, labels, _ = patients(0, n_noisy)
    with pytest.warns(UserWarning, match="near-copies.*groups="):
        assert nw.AutoMetric().fit(rows, labels).verdict_.outcome == "no_evidence"


@pytest.mark.parametrize("spell", [int, "P{}".format])
def test_a_repeated_id_that_decides_the_label_gets_both_verdicts(spell):
    rows, labels, patient = patients(1, 4)
    table = pd.DataFrame(rows[:, 4:]).add_prefix("c").assign(who=[*map(spell, patient)])
    with pytest.warns(UserWarning, match="same 'who' share their target.*groups="):
        verdict = nw.AutoMetric(learner=nw.LDA()).fit(table, labels).verdict_
    assert (verdict.held_out, verdict.outcome) == ("10 whole groups", "no_evidence")
    assert verdict.other_reading.score > 0.95
    assert "On new groups: There is no evidence" in str(verdict)
    assert "On random rows: Learning helped." in str(verdict)


@pytest.mark.parametrize("spell", [lambda t: t, lambda t: t.strftime("%d/%m/%Y")])
def test_every_split_learns_from_the_past(splits, spell):
    days = np.random.default_rng(0).integers(100, size=240)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    nw.AutoMetric(learner=nw.LDA()).fit(X, y, order=spell(times))
    assert all(days[split.train].max() < days[split.held].min() for split in splits)
    assert days[splits[-1].held].max() == days.max()


def test_a_weight_of_zero_leaves_a_row_out():
    weights = np.arange(240) < 160
    spoiled = np.where(weights[:, None], X, 1e3 * X[::-1])
    first, second = (
        nw.AutoMetric(learner=nw.LDA()).fit(rows, y, sample_weight=weights) for rows in (X, spoiled)
    )
    assert first.verdict_ == second.verdict_
    assert_allclose(first.transform(X), second.transform(X))


def test_heavy_rows_decide_what_is_learned():
    rows = np.random.default_rng(0).normal(size=(400, 2))
    is_first = np.arange(400) % 2 == 0
    labels = np.where(is_first, rows[:, 0], rows[:, 1]) > 0
    for column, heavy in enumerate((is_first, ~is_first)):
        metric = nw.AutoMetric(learner=nw.LDA()).fit(rows, labels, sample_weight=1 + 99 * heavy)
        assert nw.column_weights(metric, rows).iloc[column] > 0.9


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"groups": [1, 2]}, "one value for each of the 240 rows"),
        ({"groups": np.zeros(240)}, "too few different.*groups"),
        ({"order": np.r_[np.nan, np.arange(239)]}, "no time in row 0"),
        ({"order": ["early", "late"] * 120}, "numbers or dates"),
        ({"sample_weight": -np.ones(240)}, "at least 0"),
        ({"sample_weight": np.zeros(240)}, "Every weight is zero"),
    ],
)
def test_bad_values_for_the_rows_are_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        nw.AutoMetric().fit(X, y, **arguments)


def test_tags_are_supervision():
    rows = np.random.default_rng(0).normal(size=(300, 10))
    matrix = (rows[:, :3] > 0).astype(int)
    sets = [{tag for tag, has in zip("abc", own, strict=True) if has} for own in matrix]
    metric = nw.AutoMetric().fit(rows, sets)
    assert metric.verdict_.outcome == "helped"
    assert nw.column_weights(metric, rows).iloc[:3].sum() > 0.6  # They are 3 of 10.
    assert metric.score(rows, matrix) == pytest.approx(metric.score(rows, sets))


@pytest.mark.parametrize("measure", ["P@1", "MAP@R", "mAP", "nDCG"])
def test_retrieval_measures_are_those_of_retrieval_scores(measure):
    model = nw.LDA().fit(X[:160], y[:160])
    verdict = nw.evaluate(model, X[:160], y[:160], X[160:], y[160:], measure=measure.lower())
    expected = nw.retrieval_scores(X[:160], y[:160], X[160:], y[160:], metric=model)
    assert (verdict.measure, verdict.score) == (measure, pytest.approx(expected[measure]))


def test_a_measure_that_does_not_suit_y_is_refused():
    with pytest.raises(ValueError, match="does not suit"):
        nw.AutoMetric(measure="MAP@R").fit(X, X[:, 0] + 0.5)


def test_evaluate_is_weighted_accuracy_on_the_test_rows():
    labels, weights = X[:, 0] + X[:, 1] > np.median(X[:, 0] + X[:, 1]), 1 + np.arange(80) % 5
    train, test = (X[:160], labels[:160]), (X[160:], labels[160:])
    model = nw.LDA().fit(*train)
    verdict = nw.evaluate(model, *train, *test, measure="accuracy", sample_weight=weights)
    for score, step in ((verdict.baseline, StandardScaler()), (verdict.score, nw.LDA())):
        oracle = make_pipeline(step, KNeighborsClassifier(3)).fit(*train)
        assert score == pytest.approx(oracle.score(*test, sample_weight=weights))


def test_evaluate_does_not_count_rows_that_the_model_has_seen():
    model = nw.LDA().fit(X[:160], y[:160])
    with pytest.warns(UserWarning, match="Left out 60 test row"):
        assert nw.evaluate(model, X[:160], y[:160], X[100:], y[100:]).n_held_out == 80


def test_vectors_get_a_verdict_on_retrieval_and_on_their_length():
    rng, labels = np.random.default_rng(0), np.arange(800) % 4
    rows = 0.8 * rng.normal(size=(4, 64))[labels] + rng.normal(size=(800, 64))
    verdict = nw.AutoMetric(learner=nw.LDA(), n_components=3).fit(rows, labels).verdict_
    assert (verdict.outcome, verdict.retrieval.outcome) == ("no_evidence", "helped")
    assert verdict.sentence.startswith("As good, and shorter: 3 dimensions in place of 64.")


def test_a_change_of_units_does_not_change_a_tables_metric():
    table = pd.DataFrame(X[:120]).add_prefix("c")
    first, second = (
        pdist(nw.AutoMetric().fit_transform(rows, y[:120]))
        for rows in (table, table * [1, 1024, 1, 1 / 64, 1, 1])
    )
    assert_allclose(first, second, rtol=1e-3)


@pytest.mark.parametrize("kind", ["classes", "real", "pairs"])
def test_column_weights_find_the_column_that_matters(kind):
    rng = np.random.default_rng(0)
    rows, pairs = rng.normal(size=(120, 5)), np.arange(120).reshape(-1, 2)
    side = rows[:, 2] > 0
    alike = nw.Pairs(pairs, side[::2] == side[1::2], n_rows=120)
    target = {"classes": side, "real": rows[:, 2], "pairs": alike}[kind]
    L = ColumnWeights(task="real" if kind == "real" else "classes").fit(rows, target).components_
    assert np.count_nonzero(L - np.diag(L.diagonal())) == 0
    assert L[2, 2] > 2 * np.delete(L.diagonal(), 2).max()


def test_a_budget_too_short_for_any_learner_is_the_reason():
    with pytest.warns(ConvergenceWarning, match="no time to try any learner"):
        metric = nw.AutoMetric(time_budget=1e-6).fit(X, y)
    assert "time_budget" in metric.verdict_.reason
    assert "standardised > LDA" in metric.skipped_


def test_a_candidates_error_is_kept():
    with pytest.warns(UserWarning, match="failed"):
        metric = nw.AutoMetric(candidates=[nw.LDA(n_components=50)]).fit(X[:60], y[:60])
    assert any("n_components" in cause for cause in metric.skipped_.values())


def test_of_two_columns_that_repeat_each_other_neither_counts_for_much():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, 3)), columns=["cause", "noise", "twin"])
    table["other_twin"] = table["twin"] + 0.001 * rng.normal(size=400)
    labels = table["cause"] > 0
    counts = nw.column_importance(nw.AutoMetric(learner=nw.LDA()).fit(table, labels), table, labels)
    assert counts.index[0] == "cause"
    assert counts.loc["cause", "low"] > 0.3
    assert counts["loss"].iloc[1:].abs().max() < 0.05


def test_polars_gives_what_pandas_gives():
    table = pd.DataFrame(X).add_prefix("c").assign(kind=np.array(list("ab"))[np.arange(240) % 2])
    other, groups = pl.from_pandas(table), np.arange(240) // 3
    first = nw.AutoMetric(learner=nw.LDA()).fit(table, y, groups=groups)
    second = nw.AutoMetric(learner=nw.LDA()).fit(other, pl.Series(y), groups=pl.Series(groups))
    assert first.verdict_ == second.verdict_
    assert_allclose(first.transform(other[:, ::-1]), second.transform(table))


def test_fits_in_threads_leave_the_warning_filters_alone():
    before = warnings.filters[:]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda n: nw.AutoMetric(learner=nw.NCA()).fit(X[:n], y[:n]), range(60, 66)))
    assert warnings.filters == before
