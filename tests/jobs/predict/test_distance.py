"""A predictor's distance works wherever a distance does."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import nearwise as nw


@pytest.fixture(scope="module")
def sales():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"area": rng.uniform(0, 3, 240), "noise": rng.normal(size=240)})
    X["town"] = rng.choice(["ash", "elm", "oak"], 240)
    y = 2 * X["area"] + rng.normal(0, 0.5, 240)
    X.loc[::9, "noise"] = np.nan
    return X, y, nw.AutoRegressor().fit(X, y)


def test_an_index_searches_by_it_before_and_after_saving(sales, tmp_path):
    X, _, model = sales
    nw.save(index := nw.Index(model).add(X[20:]), tmp_path / "index.nw")
    table = cdist(model.transform(X[:20]), model.transform(X[20:]))
    assert model.pairwise_distances(X[:20], X[20:]) == pytest.approx(table)
    for own in index, nw.load(tmp_path / "index.nw"):
        assert own.search(X[:20], 3)[0] == pytest.approx(np.sort(table)[:, :3], abs=1e-6)
    assert len(model.get_feature_names_out()) == index.vectors().shape[1]


def test_a_share_is_what_changing_that_cell_alone_does(sales):
    X, _, model = sales
    a, b = X[:1], X[1:2]  # Only the first has an empty cell.
    effects = pd.Series(0.0, X.columns)
    for name in X:
        for one, other in (a, b), (b, a):
            effects[name] += (
                model.paired_distances(one, one.assign(**{name: other[name].array}))[0] ** 2
            )
    shares = nw.explain(model, a, b)["share"]
    assert shares[X.columns].tolist() == pytest.approx(list(effects / effects.sum()), abs=1e-5)


def test_the_column_that_makes_the_target_counts_most(sales):
    X, y, model = sales
    assert nw.column_weights(model, X)["area"] > 0.8
    table = nw.column_importance(model, X, y)
    assert table.loc["area", "low"] > 0.5 > 0.05 > table["loss"].drop("area").abs().max()


def test_retrieval_verifiers_and_clusters_take_a_classifier(sales):
    X, y = sales[0], (sales[1] > 3).to_numpy()
    model = nw.AutoClassifier().fit(X, y)
    scores = nw.retrieval_scores(X, y, metric=model)
    assert scores == nw.retrieval_scores(model.transform(X), y)
    assert scores["P@1"] > 0.8
    assert nw.PairVerifier(nw.AutoClassifier()).fit(X[:160], y[:160]).score(X[160:], y[160:]) > 0.7
    clusters = nw.ConstrainedKMeans(2, learner=nw.AutoClassifier()).fit(X[:160], y[:160])
    assert np.mean((clusters.predict(X[160:]) == clusters.labels_[0]) == (y[160:] == y[0])) > 0.8


def test_an_array_with_empty_cells_is_explained_as_its_frame_is(sales):
    X, y = sales[0][["area", "noise"]].to_numpy(), sales[1]
    model = nw.AutoRegressor().fit(X, y)
    assert nw.column_weights(model, X).equals(nw.column_weights(model, pd.DataFrame(X)))
