import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearwise as nw

PRICES = np.random.default_rng(0).integers(200, 3600, 60)
ROWS = "price;weight;day;kind\n" + "".join(
    f"{f'{price:,}'.replace(',', '.')};{row % 7 or -999};0{row % 9 + 1}/03/2024;"
    f"{'dear' if price > 1500 else 'cheap'}\n"
    for row, price in enumerate(PRICES)
)
FLAGS = "--decimal , --date-order dmy --missing -999"


def test_the_model_remembers_the_flags_and_every_query_gets_an_answer(run):
    Path("d.csv").write_text(ROWS)
    assert "--decimal" in run("fit d.csv --target kind -o m.nw").err
    assert run(f"fit d.csv --target kind --method lda -o m.nw {FLAGS}").code == 0
    Path("q.csv").write_text("price;weight;day\n3.400;-999;02/03/2024\n340;;\n")
    assert run("predict m.nw d.csv --query q.csv -o p.xlsx").code == 0
    assert pd.read_excel("p.xlsx")["prediction"].tolist() == ["dear", "cheap"]
    encoded = nw.load("m.nw").encoder_.transform(pd.read_csv("q.csv", sep=";", dtype=str))
    assert encoded[0].tolist() == [3400, 3, 19_784]


def test_inspect_shows_the_reading_the_rows_and_each_columns_fate(run):
    Path("d.csv").write_text("Prices\n\n" + ROWS.replace("\n", ";x\n"))
    result = run(f"inspect d.csv --target kind --json {FLAGS}")
    assert result.code == 0, result.err
    facts = json.loads(result.out)
    assert (facts["separator"], facts["header"], facts["decimal"]) == (";", 3, ",")
    assert (facts["n_rows"], facts["n_lines"]) == (60, 63)
    assert facts["skipped"] == {"title": [1], "empty": [2]}
    assert facts["first_rows"][0] == {
        "price": PRICES[0], "weight": None, "day": "2024-03-01", "kind": "dear", "x": "x",
    }  # fmt: skip
    fates = [column["becomes"] for column in facts["columns"]]
    assert fates == ["a number", "a number", "days", "the target", "left out"]
    text = run("inspect d.csv").out
    assert all(words in text for words in ("semicolon", "--decimal", "--date-order", "is constant"))


def test_kind_makes_a_number_a_category(run, trees):
    trees.assign(zone=np.arange(160) % 3).to_csv("trees.csv", index=False)
    run("fit trees.csv --target kind --method lda --kind Zone=category -o m.nw")
    assert nw.load("m.nw").encoder_.columns_["zone"]["values"] == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--kind c0", "COL=KIND"),
        ("--kind c0=word", "Choose from"),
        ("--kind lost=date", "no column 'lost'"),
        ("--decimal ;", "--decimal takes"),
        ("--header 999", "line 999"),
        ("--separator ,,", "one character"),
    ],
)
def test_a_wrong_flag_is_named(run, trees, flags, cause):
    assert cause in run(f"fit trees.csv --target kind -o m.nw {flags}").err


def test_a_mark_that_was_taken_for_no_class_is_named(run, trees):
    trees.replace({"kind": {"ash": "NA"}}).to_csv("trees.csv", index=False)
    line = "fit trees.csv --target kind --method lda -o m.nw --json"
    assert "--not-missing NA" in run(line).err
    assert json.loads(run(f"{line} --not-missing NA").out)["n_rows"] == 160
