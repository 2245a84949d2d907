"""Nothing changes that should not: the rows' order, copies, names, units and the way in."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

import nearwise as nw
from nearwise.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:Left out the columns", "ignore:Do not trust")
N = 200
ESTIMATORS = nw.AutoMetric, nw.AutoClassifier, nw.AutoRegressor


def sales(seed):
    rng, n = np.random.default_rng(seed), N + 60
    X = pd.DataFrame(rng.normal(size=(n, 3)).round(3), columns=["size", "age", "noise"])
    X = X.assign(hour=np.arange(n) % 24, store=rng.choice(["S1", "S2", "S3"], n), row=range(n))
    X["sold"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(40, size=n), "D")
    price = 2 * X["size"] + X["age"] + 2 * (X["store"] == "S1") + 0.2 * rng.normal(size=n)
    return X, price.round(3).to_numpy()


def same(X):
    return X


def target_for(kind, price):
    return price if kind is nw.AutoRegressor else np.where(price > 0.6, "dear", "cheap")


def answers(model, X):
    if isinstance(model, nw.AutoMetric):
        return pdist(model.transform(X))
    is_real = isinstance(model, nw.AutoRegressor)
    return model.predict(X) if is_real else model.predict_proba(X)[:, 0]


def fitted(kind, seed, rows=slice(N), change=same, random_state=0):
    X, price = sales(seed)
    model = kind(random_state=random_state)
    return answers(model.fit(change(X.iloc[rows]), target_for(kind, price)[rows]), change(X[N:]))


@cache
def usual(kind, seed):
    """The answers, and how far other seeds move them."""
    first, *others = (fitted(kind, seed, random_state=state) for state in range(4))
    return first, max(unlikeness(first, other) for other in others)


def unlikeness(first, second):
    return 1 - np.corrcoef(first, second)[0, 1]


RENAMED = {"size": "id", "age": "Unnamed: 0", "hour": "index", "store": "store_id", "row": "weight"}
EXACT = {
    "names": {"change": lambda X: X.rename(columns=RENAMED | {"noise": "date"})},
    "constants": {"change": lambda X: X.assign(year=2020, land="Peru", blank=None)},
    "polars": {"change": pl.from_pandas},
    "text for numbers": {"change": lambda X: X.astype(str)},
    "the table twice": {"rows": np.tile(np.arange(N), 2)},
}
NOISY = {
    "order": {"rows": np.random.default_rng(5).permutation(N)},
    "some rows many times": {"rows": np.r_[:N, np.tile(np.arange(10), 30)]},
    "units": {"change": lambda X: X.assign(size=X["size"] / 1e6, noise=X["noise"] * 1e4 + 273)},
}


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("name", [*EXACT, *NOISY])
def test_the_result_stays(kind, seed, name):
    expected, noise = usual(kind, seed)
    found = fitted(kind, seed, **(EXACT | NOISY)[name])
    assert unlikeness(found, expected) < (1e-4 if name in EXACT else 2 * noise + 0.005)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_the_command_line_gives_what_python_gives(kind, tmp_path):
    X, price = sales(0)
    X[:N].assign(y=target_for(kind, price)[:N]).to_csv(path := tmp_path / "t.csv", index=False)
    flags = [] if kind is nw.AutoMetric else ["--predictor"]
    with pytest.raises(SystemExit, match="0"):
        main(["fit", str(path), "--target", "y", "-o", str(tmp_path / "m.nw"), *flags])
    table = nw.read_table(path)
    for model in nw.load(tmp_path / "m.nw"), kind().fit(table.drop(columns="y"), table["y"]):
        assert_allclose(answers(model, X[N:]), usual(kind, 0)[0], atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_matcher_minds_no_name_constant_or_way_in(seed, tmp_path):
    people = pd.read_csv(nw.__path__[0] + "/data/people.csv", dtype=str).drop(columns="cluster")
    people = people[150 * seed : 150 * (seed + 1)]

    def entities(table):
        return nw.Matcher().fit(table).cluster(table)

    expected = entities(people)
    assert_array_equal(entities(people.set_axis([*"abcdef"], axis=1)), expected)
    assert_array_equal(entities(people.assign(land="Peru", blank=None)), expected)
    assert_array_equal(entities(pl.from_pandas(people)), expected)
    people.to_csv(path := tmp_path / "t.csv", index=False)
    assert_array_equal(entities(nw.read_table(path)), expected)
    with pytest.raises(SystemExit, match="0"):
        main(["match", str(path), "-o", str(tmp_path / "out.csv")])
    assert_array_equal(pd.read_csv(tmp_path / "out.csv")["entity"], expected)


@pytest.mark.parametrize("seed", range(2))
def test_the_search_adapter_minds_no_order_or_scale(seed):
    rng = np.random.default_rng(seed)
    documents, linked = rng.normal(size=(100, 12)), rng.integers(100, size=500)
    queries = documents[linked] + rng.normal(size=(500, 12)) * np.repeat([0.3, 3], 6)

    def scores(rows=slice(400), places=slice(100), scale=1.0, random_state=0):
        index = np.column_stack([range(400), np.argsort(np.arange(100)[places])[linked[rows]]])
        links = nw.Links(index, scale * documents[places], n_rows=400)
        adapter = nw.SearchAdapter(random_state=random_state).fit(scale * queries[rows], links)
        return adapter.pairwise_similarities(queries[400:], documents).ravel()

    expected = scores()
    noise = max(unlikeness(scores(random_state=state), expected) for state in (1, 2, 3))
    assert unlikeness(scores(scale=1e3), expected) < 1e-4
    assert (
        unlikeness(scores(rng.permutation(400), rng.permutation(100)), expected) < 2 * noise + 0.005
    )


@pytest.mark.parametrize(
    "classifier",
    [
        nw.MetricClassifier(nw.LMNN()),
        nw.MetricClassifier(nw.LMNN(), rule="energy"),
        nw.MetricClassifier(nw.GBLMNN(n_trees=5)),
        nw.MultiMetricLMNN(),
        nw.MetricClassifier(nw.LFDA()),
    ],
)
def test_a_column_in_large_units_does_not_choose_the_neighbours_of_a_fit(classifier):
    X = np.random.default_rng(0).normal(size=(600, 4))
    y = X[:, 0] * X[:, 1] > 0
    scores = [
        classifier.fit(rows[:300], y[:300]).score(rows[300:], y[300:])
        for rows in (X, X * [1, 1, 1, 1e4])
    ]
    assert scores[1] == pytest.approx(scores[0], abs=0.02)
    assert scores[0] > 0.8
