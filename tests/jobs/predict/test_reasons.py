"""What each column added to a prediction, and the rows that carry half of its weight."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearwise as nw
from nearwise.jobs.predict.reasons import shapley_values

pytestmark = pytest.mark.filterwarnings("ignore:.* lie far from all training rows")
TRAP = "<b>oak</b>"


@pytest.fixture(scope="module")
def sales():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"area": rng.uniform(0, 3, 500), "noise": rng.normal(size=500)})
    X["town"] = rng.choice(["ash", "elm", TRAP], 500)
    X["sold"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(200, size=500), "D")
    y = 20 * X["area"] - 15 * (X["town"] == TRAP) + rng.normal(0, 2, 500)
    X.loc[::9, "noise"], y[3] = np.nan, np.nan
    return X, y, nw.AutoRegressor().fit(X, y)


ROW = {"area": 2.5, "noise": None, "town": TRAP, "sold": "2020-03-01"}


def test_the_effects_are_those_of_trying_every_order():
    rng, sources = np.random.default_rng(0), np.array([0, 1, 1, 2, 3])
    row, typical, A = rng.normal(size=(1, 5)), rng.normal(size=(6, 5)), rng.normal(size=(5, 5))

    def predict(rows):
        return np.sum(rows @ A * rows, axis=1) + np.sin(rows[:, 0])

    def value(columns):
        return predict(np.where(np.isin(sources, columns), row, typical)).mean()

    orders = list(permutations(range(4)))
    exact = [
        np.mean([value(o[: o.index(c) + 1]) - value(o[: o.index(c)]) for o in orders])
        for c in range(4)
    ]
    assert_allclose(shapley_values(predict, row, typical, sources), exact)


def test_the_effects_are_the_true_ones_and_add_up_to_the_prediction(sales):
    X, y, model = sales
    found = model.explain_prediction(ROW, X, y)
    effects = found.columns["effect"]
    assert found.prediction == pytest.approx(model.predict(ROW)[0])
    assert found.usual + effects.sum() == pytest.approx(found.prediction)
    assert found.usual == pytest.approx(y.mean(), abs=1)
    assert effects[["area", "town", "noise", "sold"]].tolist() == pytest.approx(
        [20 * (2.5 - X["area"].mean()), -15 * np.mean(X["town"] != TRAP), 0, 0], abs=2
    )


def test_the_rows_are_the_fewest_that_carry_half_and_are_summarised(sales):
    X, y, model = sales
    found = model.explain_prediction(ROW, X, y)
    assert found.weights[:-1].sum() < 0.5 <= found.weights.sum()
    assert_array_equal(found.rows, model.evidence(ROW, len(found.rows))[0][0])
    assert model.predict_details(ROW, k=1).n_half.tolist() == [len(found.rows)]
    assert found.targets["mean"] == pytest.approx(np.average(y[found.rows], weights=found.weights))
    assert found.columns.loc["town", "evidence"] == TRAP
    area = found.columns.loc["area", ["evidence", "all rows"]].tolist()
    assert area == pytest.approx([2.5, 1.5], abs=0.15)
    assert f"{len(found.rows)} training rows carry half" in str(found)
    assert TRAP not in found._repr_html_()


def test_a_classifier_explains_the_probability_of_its_answer(sales):
    X = sales[0][["area", "noise"]].fillna(0).to_numpy()
    y = np.where(X[:, 0] + 0.3 * np.random.default_rng(1).normal(size=500) > 2, "dear", "cheap")
    model = nw.AutoClassifier().fit(X, y)
    found = model.explain_prediction([2.8, 0.0], X, y)
    assert (found.prediction, found.targets.index[0], found.columns.index[0]) == (
        "dear",
        "dear",
        "x0",
    )
    assert found.usual + found.columns["effect"].sum() == pytest.approx(
        model.predict_proba([[2.8, 0.0]]).max()
    )
    assert found.usual == pytest.approx(np.mean(y == "dear"), abs=0.08)


def test_other_rows_and_several_rows_are_refused(sales):
    X, y, model = sales
    with pytest.raises(ValueError, match="not fitted on X and y"):
        model.explain_prediction(ROW, X[::-1], y[::-1])
    with pytest.raises(ValueError, match="one row, and not 2"):
        model.explain_prediction(X[:2], X, y)
