"""Finding a row, and new rows that lack some cells."""

from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nearwise as nw
from clients import nearest, ok, refused
from nearwise.use.shared_words import Rarity

HOUSES = files("nearwise") / "data" / "houses.csv"


def found(client, text):
    return [row["id"] for row in ok(client.get("/rows", params={"containing": text}))]


def test_a_row_is_found_by_its_words_and_by_its_number_only_after_a_hash(serve):
    names = ["Edward Li", "Ward, Ann", "Ward", "Bo (2)", "ann WARD jr", "Öz"]
    table = pd.DataFrame({"name": names, "year": [12, 1960, 11960, 3, 4, 1960], "key": [*"abcde2"]})
    table.to_csv("t.csv", index=False)
    client = serve("t.csv", ignore=["key", "name"])
    assert found(client, "ward") == ["2", "1", "4", "0"]
    assert found(client, "ann ward") == ["4", "1"]
    assert found(client, "1960") == ["1", "5", "2"]
    assert [found(client, text) for text in ("#3", "5", "(2", "öZ")] == [["3"], [], ["3"], ["5"]]
    assert found(serve("t.csv", id_column="key", ignore=["name"]), "2")[0] == "2"


def test_a_partial_row_is_measured_on_its_own_columns(serve):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=[*"abc"])
    table.loc[:19, "a"] = None
    table.to_csv("t.csv", index=False)
    client, middle = serve("t.csv"), table["a"].median()
    result = ok(client.post("/search", json={"cells": {"a": middle, "b": ""}, "explain": True}))
    gaps = ((table["a"] - middle).abs() / table["a"].std(ddof=0)).nsmallest(5)
    assert {int(row["id"]) for row in result["neighbours"]} == set(gaps.index)
    assert_allclose([row["score"] for row in result["neighbours"]], gaps)
    assert {why["name"] for row in result["neighbours"] for why in row["why"]} == {"a"}
    assert result["gaps"] == ["b", "c"]
    for query in {"id": 0}, {"cells": {"a": middle, "b": 0, "c": 0}}:
        rows = nearest(client, k=100, explain=True, **query)
        lacking = [row for row in rows if "id" in query or int(row["id"]) < 20]
        assert {why["name"] for row in lacking for why in row["why"]} == {"b", "c"}


def test_a_typed_surname_finds_its_row_beside_other_columns(serve):
    rng = np.random.default_rng(0)
    words = ["".join(letters) for letters in rng.choice([*"abcdefghiklmnorstu"], (900, 6))]
    names = [f"{a}, Mr. {b} {c}" for a, b, c in np.reshape(words, (-1, 3))]
    pd.DataFrame({"name": names, "age": rng.normal(40, 9, 300)}).to_csv("t.csv", index=False)
    client = serve("t.csv")
    firsts = [nearest(client, text=words[3 * row])[0]["id"] for row in range(20)]
    assert firsts == [str(row) for row in range(20)]


def test_a_copy_of_a_wide_row_is_at_no_distance_from_it(serve):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 230)).round(3)).add_prefix("n")
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=60), "D")
    table["day"], table["wood"] = days.strftime("%d/%m/%Y"), rng.choice(["Oak", "Elm", ""], 60)
    table.to_csv("t.csv", index=False, sep=";", decimal=",")
    client = serve("t.csv")
    assert len(ok(client.get("/about"))["fields"]) == 232
    for row in range(12):
        cells = ok(client.post("/search", json={"id": row}))["query"]["cells"]
        [own] = nearest(client, cells=cells, k=1)
        assert (own["id"], own["is_cut"]) == (str(row), True)
        assert own["score"] == pytest.approx(0, abs=1e-6)
        assert ok(client.get(f"/row?id={row}"))["cells"] == cells


def test_an_unknown_category_is_named_with_the_likely_one(serve):
    client = serve(str(HOUSES), target="price")
    choices = ok(client.get("/about"))["fields"][0]["choices"]
    assert set(choices) == set(pd.read_csv(HOUSES)["neighbourhood"])
    query = {"cells": {"neighbourhood": "Stone Brook", "built": 1990}}
    for route in "/search", "/predict":
        [note] = ok(client.post(route, json=query))["notes"]
        assert note.endswith("Did you mean 'Stone_Brook'?")
    assert "'OneFam'" in refused(client.post("/search", json={"cells": {"building": "x"}}))


@pytest.mark.parametrize(
    ("model", "columns"),
    [(None, slice(None)), (None, ["neighbourhood", "lot_area"]), ("m.nw", ["built", "style"])],
)
def test_intervals_hold_for_new_rows_however_few_their_cells(serve, model, columns):
    houses = pd.read_csv(HOUSES).sample(1000, random_state=0)
    houses[150:].to_csv("t.csv", index=False)
    if model:
        nw.save(nw.fit_file(nw.AutoRegressor(), "t.csv", "price"), model)
    client, prices = serve("t.csv", target="price", model=model), houses.pop("price")[:150]
    low, high = np.transpose(
        [
            ok(client.post("/predict", json={"cells": cells, "coverage": 0.8}))["interval"]
            for cells in houses[:150].loc[:, columns].to_dict("records")
        ]
    )
    assert 0.72 < np.mean((low <= prices) & (prices <= high)) < 0.88
    assert low.min() >= 0


def test_a_distance_calls_the_same_rows_far_as_python_does(serve):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=[*"ab"])
    X["b"] = X["a"] + X["b"] / 10
    X.assign(y=X["a"] * 2).to_csv("t.csv", index=False)
    nw.save(metric := nw.PCA().fit(X), "m.nw")
    queries = pd.DataFrame({"a": [0, 1.5, 40], "b": [0, -1.5, 40]})
    client = serve("t.csv", model="m.nw", target="y")
    far = [
        ok(client.post("/predict", json={"cells": q}))["far"] for q in queries.to_dict("records")
    ]
    assert far == [False, True, True]
    assert far == nw.predict_by_neighbors(metric, X, X["a"] * 2, queries).is_far.tolist()


@pytest.mark.parametrize(
    ("first", "second", "shared"),
    [
        ("Reset my PASSWORD", "a password", ["password"]),
        ("パスワードを忘れた", "新しいパスワードの設定", ["パスワード"]),
        ("ฉันลืมรหัสผ่าน", "เปลี่ยนรหัสผ่านใหม่", ["รหัสผ่าน"]),
        ("मैं पासवर्ड भूल गया", "नया पासवर्ड बनाएं", ["पासवर्ड"]),
    ],
)
def test_shared_words_are_found_in_any_script(first, second, shared):
    assert Rarity([first, second, "other"]).shared(first, second)[0] == shared
