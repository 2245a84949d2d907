"""A guess about a table never costs data or accuracy, and the verdict would show if it did."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

import nearwise as nw
from nearwise.supervise.task import guess_task

pytestmark = pytest.mark.filterwarnings(
    "ignore:Left out the columns", "ignore:Do not trust", "ignore:Column .* alone predicts"
)


def r_squared(X, y, n=600):
    return nw.AutoRegressor().fit(X[:n], y[:n]).score(X[n:], y[n:])


def words(rng, count):
    return np.array(["".join(rng.choice(list("bdfgklmnprst"), 6)) for _ in range(count)], object)


def test_the_hour_of_rows_in_time_order_is_used():
    rng, hour = np.random.default_rng(0), np.arange(800) % 24
    X = pd.DataFrame({"hour": hour, "noise": rng.normal(size=800)})
    assert r_squared(X, np.sin(hour / 24 * 2 * np.pi) + 0.05 * rng.normal(size=800)) > 0.95


@pytest.mark.parametrize(
    "effect",
    [
        lambda t: np.abs(t.hour - 14) < 4,
        lambda t: t.day_of_week > 4,
        lambda t: np.abs(t.month - 7) < 2,
    ],
    ids=["hour", "weekday", "season"],
)
def test_a_timestamp_gives_its_cycles_to_later_rows(effect):
    rng = np.random.default_rng(0)
    times = pd.to_datetime(np.sort(rng.integers(4 * 365 * 24, size=800)) + 440_000, unit="h")
    assert r_squared(pd.DataFrame({"at": times}), effect(times) + 0.05 * rng.normal(size=800)) > 0.7


def test_only_the_cycles_that_vary_are_encoded():
    def names(dates, **options):
        encoder = nw.TableEncoder(**options).fit(pd.DataFrame({"d": dates}))
        return [name for name in encoder.get_feature_names_out() if not name.endswith("cos")]

    mondays, days = (pd.date_range("2024-01-01", periods=60, freq=step) for step in ("7D", "D"))
    assert names(mondays) == ["d", "d#season_sin"]
    assert names(days) == names(days.strftime("%Y%m%d").astype(int)) == ["d", "d#weekday_sin"]
    assert names(days, kinds={"d": {"kind": "date", "cycles": []}}) == ["d"]


@pytest.mark.filterwarnings("ignore:Rows (with|that)", "ignore:There are too many")
@pytest.mark.parametrize("spell", ["S{}".format, lambda s: 7 * s, lambda s: 2**60 + s])
@pytest.mark.parametrize("is_alone", [False, True])
def test_a_repeated_store_id_is_a_category(spell, is_alone):
    rng = np.random.default_rng(0)
    store = rng.integers(60, size=800)
    X = pd.DataFrame({"store_id": [*map(spell, store.tolist())], "noise": rng.normal(size=800)})
    y = rng.normal(size=60)[store] + 0.2 * rng.normal(size=800)
    assert r_squared(X[["store_id"]] if is_alone else X, y) > 0.85


def test_amounts_with_a_suffix_keep_their_numbers():
    takings = [f"${row + 1.5}{'KM'[row % 2]}" if row % 3 else "-" for row in range(90)]
    encoder = nw.TableEncoder(standardize=False).fit(table := pd.DataFrame({"takings": takings}))
    assert encoder.transform(table)[1:3, 0].tolist() == [2.5, 3.5]


def test_single_words_are_kept_only_if_their_spelling_tells():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    table = pd.DataFrame({"surname": words(rng, 200) + np.array(["ov", "ez"], object)[y]})
    encoder = nw.TableEncoder().fit(table.assign(key=words(rng, 200)), y)
    assert (encoder.columns_["surname"]["kind"], list(encoder.dropped_)) == ("text", ["key"])


@pytest.mark.parametrize("kind", [nw.AutoClassifier, nw.AutoMetric])
def test_suspected_groups_change_the_verdict_and_not_the_model(kind, monkeypatch):
    rng = np.random.default_rng(0)
    phrases, drawn = [" ".join(words(rng, 5)) for _ in range(40)], rng.integers(40, size=500)
    X = pd.DataFrame({"about": np.array(phrases)[drawn], "noise": rng.normal(size=500)})
    y = drawn % 10
    with pytest.warns(UserWarning, match="same 'about' share their target"):
        model = kind().fit(X[:400], y[:400])
    assert model.verdict_.score < 0.4 < 0.85 < model.verdict_.other_reading.score
    monkeypatch.setattr("nearwise.judge.folds.Folds.is_split_at_random", False)
    unaware = kind().fit(X[:400], y[:400])
    assert unaware.verdict_.other_reading is None
    method = "transform" if kind is nw.AutoMetric else "predict_proba"
    assert_array_equal(getattr(model, method)(X), getattr(unaware, method)(X))
    if kind is nw.AutoClassifier:
        assert model.score(X[400:], y[400:]) > 0.85


def test_replicates_are_tested_on_each_other():
    rng = np.random.default_rng(3)
    X = pd.DataFrame({"a": rng.choice([*"pqr"], 800), "b": rng.choice([*"stu"], 800)})
    y = rng.normal(size=9)[X.groupby(["a", "b"]).ngroup()] + 0.3 * rng.normal(size=800)
    model = nw.AutoRegressor().fit(X[:600], y[:600])
    assert model.verdict_.score == pytest.approx(model.score(X[600:], y[600:]), abs=0.1)


def test_baselines_see_a_column_that_was_wrongly_left_out():
    rng, day = np.random.default_rng(0), np.random.default_rng(1).permutation(800)
    X = pd.DataFrame({"day": day, "x": rng.normal(size=800)})
    y = 3 * np.sin(day / 50) + X["x"]
    train, test = (X[:600], y[:600]), (X[600:], y[600:])
    model = nw.AutoRegressor().fit(*train)
    verdict = nw.evaluate(model, *train, *test)
    expected = HistGradientBoostingRegressor(random_state=0).fit(*train).score(*test)
    assert verdict.boosting.baseline == pytest.approx(expected, abs=0.005)
    for own in model.verdict_, verdict, nw.AutoMetric().fit(*train).verdict_:
        assert own.outcome == "harmed"
        assert "also saw 'day'" in own.reason
    assert nw.AutoRegressor(keep=["day"]).fit(*train).score(*test) > 0.95


def test_row_numbers_of_a_sorted_table_help_nobody():
    X = pd.DataFrame({"id": range(300), "x": np.random.default_rng(0).normal(size=300)})
    verdict = nw.AutoClassifier().fit(X, np.arange(300) // 100).verdict_
    assert max(verdict.score, verdict.baseline, verdict.boosting.baseline) < 0.1


def houses(n=500):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.uniform(0, 10, n), "age": rng.uniform(0, 50, n)})
    X["colour"] = rng.choice(["red", "blue"], n)
    return X, (3 * X["size"] + 20 * (X["colour"] == "red") + rng.normal(size=n)).to_numpy(copy=True)


@pytest.mark.parametrize(
    ("column", "rows", "values"),
    [
        ("size", [7], 9_999_999),
        ("size", [7, 8, 9], [-1e300, 999, 1e12]),
        ("age", list(range(0, 400, 5)), -9999),
    ],
)
def test_wild_cells_do_not_spoil_the_other_rows(column, rows, values):
    X, y = houses()
    X.loc[rows, column] = values
    with pytest.warns(UserWarning, match=f"'{column}' lie far outside"):
        model = nw.AutoRegressor().fit(X[:400], y[:400])
    assert np.std(model.predict(X[400:]) - y[400:]) < 2
    assert model.is_far(X[400:].assign(size=9_999_999)).all()


def test_a_wild_cell_in_an_array_does_not_hide_its_column_from_a_metric_or_its_export(tmp_path):
    X = np.random.default_rng(0).normal(size=(400, 4))
    y, X[3, 0] = X[:, 0] > 0, 9_999_999
    with pytest.warns(UserWarning, match="lie far outside"):
        E = (metric := nw.AutoMetric().fit(X[:300], y[:300])).transform(X)
    assert KNeighborsClassifier(3).fit(E[:300], y[:300]).score(E[300:], y[300:]) > 0.93
    nw.export(metric, tmp_path / "m.npz")
    with np.load(tmp_path / "m.npz") as m:
        rows = X.clip(m["low"], m["high"])
        rows = normalize(rows) if m["normalize_input"] else rows
        assert_allclose((rows - m["centre"]) @ m["matrix"].T, E)
    with pytest.warns(UserWarning, match="FAISS index cannot"):
        nw.export(metric, tmp_path / "m.faiss")
    nw.export(metric, tmp_path / "m.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "m.onnx")
    assert_allclose(session.run(None, {"X": X.astype(np.float32)})[0], E, atol=1e-4)


@pytest.mark.parametrize("values", [[9_999_999], [-999] * 12, [1e4, 1e6, 1e200]])
def test_wild_targets_do_not_spoil_the_answers(values):
    X, y = houses()
    y[7 : 7 + len(values)] = values
    with pytest.warns(UserWarning, match=f"Left out {len(values)} row.*in row 7"):
        model = nw.AutoRegressor().fit(X[:400], y[:400])
    assert np.std(model.predict(X[400:]) - y[400:]) < 1.5
    assert model.verdict_.score > 0.98


def test_large_targets_that_a_column_explains_are_kept():
    X, y = houses()
    is_castle = np.arange(500) % 60 == 0
    X, y = X.assign(castle=is_castle), y + 5000 * is_castle
    guesses = nw.AutoRegressor().fit(X[:400], y[:400]).predict(X[400:])
    assert_allclose(guesses[is_castle[400:]], y[400:][is_castle[400:]], rtol=0.2)


@pytest.mark.parametrize("seed", range(5))
def test_rare_claims_and_long_tails_are_not_wild(seed):
    rng = np.random.default_rng(seed)
    X, amounts = rng.normal(size=(400, 2)), rng.lognormal(size=400)
    for y in amounts, 1000 * amounts**2 * (np.arange(400) % 70 == 0):
        assert nw.AutoMetric(learner=nw.PCA()).fit(X, y).n_rows_ == 400


@pytest.mark.parametrize("seed", range(5))
def test_whole_numbers_are_quantities_or_classes_as_the_rows_show(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(600, 4))
    prices, counts = (500 + 60 * X[:, 0]).round(), rng.poisson(np.exp(1 + X[:, 0]))
    even_ages = 18 + np.argsort(np.argsort(X[:, 0] + X[:, 1])) // 13
    for y in prices, counts, even_ages, (50 * X[:, 0] * X[:, 1]).round():
        assert guess_task(y, X) == "real"
    for sizes in rng.integers(1, 7, 200), 150 // np.arange(1, 80):
        people = np.repeat(np.arange(len(sizes)), sizes)
        faces = rng.normal(size=(len(sizes), 16))[people] + rng.normal(size=(len(people), 16))
        assert guess_task(people, faces) == guess_task(7 * people + 1000, faces) == "classes"
    assert guess_task(prices % 5, X) == "classes"


def test_every_estimator_takes_prices_for_quantities():
    X = np.random.default_rng(0).normal(size=(200, 3))
    prices = (500 + 60 * X[:, 0]).round().astype(int)
    assert nw.AutoMetric().fit(X, prices).task_ == nw.RFM().fit(X, prices).task_ == "real"
    assert (
        "R squared"
        in nw.evaluate(nw.PCA().fit(X), X[:99], prices[:99], X[99:], prices[99:]).measure
    )


@pytest.mark.parametrize("kind", ["category", "code", "name", "text", "mixed", "number"])
def test_the_encoder_and_the_matcher_take_the_same_kinds(kind):
    table = pd.DataFrame({"a": [f"{row % 30}" for row in range(60)], "b": ["oak", "elm"] * 30})
    encoded = nw.TableEncoder(kinds={"a": kind}).fit(table).columns_["a"]["kind"]
    compared = nw.Matcher(kinds={"a": kind}).fit(table).columns_[0]["kind"]
    assert encoded == {"code": "category", "name": "text"}.get(kind, kind)
    assert compared == {"category": "name", "mixed": "number"}.get(kind, kind)
