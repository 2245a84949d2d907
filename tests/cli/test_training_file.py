"""A predictor is explained only by the rows that it learned from."""

import numpy as np
import pandas as pd
import pytest

import nearwise as nw


@pytest.fixture
def sales():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"area": rng.uniform(1e4, 9e4, 520), "slope": rng.uniform(0, 0.1, 520)})
    table["town"] = rng.choice(["Ely", "Rye"], 520)
    table["price"] = table["area"] + rng.normal(0, 12e3, 520)
    table["size"] = np.where(table["price"] > 5e4, "Large", "small")
    table.loc[3, ["price", "size"]] = np.nan, None
    table.loc[4, "slope"], table.loc[5, "size"] = np.nan, "LARGE"
    return table.assign(ref=[f"r{row}" for row in range(520)])


def explains(run, table, flags=""):
    table.to_csv("known.csv", index=False)
    table[:2].to_csv("new.csv", index=False)
    result = run(f"predict m.nw known.csv --query new.csv --explain {flags}")
    assert result.code == 0 or "not fitted on known.csv" in result.err, result.err
    return result.code == 0


def changed(table, row, column, value):
    table = table.copy()
    table.loc[row, column] = value
    return table


@pytest.mark.parametrize(("target", "other"), [("price", "size"), ("size", "price")])
def test_one_changed_cell_is_noticed(run, sales, target, other):
    sales.to_csv("known.csv", index=False)
    run(f"fit known.csv --target {target} --ignore {other} --id ref --predictor -o m.nw")
    assert explains(run, sales)
    assert explains(run, sales, f"--id {other}")
    model = nw.load("m.nw")
    assert not explains(run, changed(sales, 8, "ref", "r999"))

    del model.source_["digest"]  # As for a folder of tables, only the cells are left to tell.
    nw.save(model, "m.nw")
    for row in 8, 9:
        old = sales.loc[row, target]
        new = old + 1 if target == "price" else {"Large": "small", "small": "Large"}[old]
        for column, value in (target, new), (target, None), ("slope", 0.05):
            assert not explains(run, changed(sales, row, column, value)), (row, column)

    model.seen_ = None  # As format version 1 is opened.
    nw.save(model, "m.nw")
    assert explains(run, sales)
    assert not explains(run, sales.assign(**{target: sales[target].to_numpy()[::-1]}))


@pytest.mark.parametrize("kind", [bool, int, float, np.float32])
def test_a_fit_in_python_knows_its_table_once_that_is_written_out(run, sales, kind):
    X = sales[["area", "slope"]].astype(np.float32)
    y = (sales["price"].fillna(5e4) if kind is np.float32 else sales["price"] > 5e4).astype(kind)
    model = nw.AutoRegressor() if kind is np.float32 else nw.AutoClassifier()
    nw.save(model.fit(X, y), "m.nw")
    assert explains(run, X.assign(y=y), "--target y")
    assert not explains(run, X.assign(y=y.to_numpy()[::-1]), "--target y")
