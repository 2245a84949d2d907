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
    assert encoded[0, :3].tolist() == [3400, 3, 19_784]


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
    assert fates == ["a number", "a number", "days, weekday", "the target", "left out"]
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


@pytest.mark.parametrize(
    ("text", "flags", "names", "n_rows"),
    [
        ("Reset it, please\nTrack a lost parcel now\nClose my account\n", "", ["0"], 3),
        ("ash\nelm\noak\n", "", ["0"], 3),
        ("tree\nelm\noak\n", "--header 1", ["tree"], 2),
        ("tree\nelm\noak\n", "--target tree", ["tree"], 2),
        ("Ann Lee\nBo Chen\nCy Diaz\n", "", ["0"], 3),
        ("tree town\nelm Rome\noak Oslo\n", "--target town", ["tree", "town"], 2),
        ("tree age\nelm 12\noak 80\n", "", ["tree", "age"], 2),
        ("Trees\ntree,town,soil\nelm,Rome,clay\noak,Oslo,sand\n", "", ["tree", "town", "soil"], 2),
    ],
)
def test_a_txt_file_has_a_text_on_each_line_unless_it_is_a_table(run, text, flags, names, n_rows):
    Path("a.txt").write_text(text)
    result = run(f"inspect a.txt --json {flags}")
    found = json.loads(result.out)
    assert ([column["column"] for column in found["columns"]], found["n_rows"]) == (names, n_rows)
    assert ("as one text" in result.err) == (names == ["0"])


def test_a_model_of_lines_of_text_numbers_them_from_the_first_line(run):
    lines = [f"my {thing} is {'very ' * n}late" for thing in ("parcel", "bill") for n in range(8)]
    Path("a.txt").write_text("\n".join(lines))
    Path("q.txt").write_text(f"{lines[0]}\n{lines[8]}\n")  # Alone, these would pass for a table.
    pairs = (f"{a},{b},{int(a // 8 == b // 8)}" for a in range(16) for b in range(a))
    Path("pairs.csv").write_text("\n".join(pairs))
    assert run("fit a.txt --pairs pairs.csv --method pca -o m.nw").code == 0
    found = json.loads(run("neighbors m.nw a.txt --query q.txt -k 1 --json").out)
    assert [neighbour["row"] for neighbour in found] == [0, 8]


def test_inspect_follows_a_predictor(run, trees):
    trees[["c0", "c1", "kind"]].to_csv("t.csv", index=False)
    assert run("fit t.csv --target kind --predictor --kind c1=text -o p.nw").code == 0
    columns = json.loads(run("inspect t.csv --model p.nw --json").out)["columns"]
    assert [column["kind"] for column in columns[:2]] == ["number", "text"]


def test_an_encoding_is_obeyed_and_remembered_for_queries(run):
    rows = "".join(f"{['Łódź', 'Płock'][row % 2]},{row % 7},{'ab'[row % 2]}\n" for row in range(60))
    Path("d.csv").write_bytes(f"town,x,kind\n{rows}".encode("cp1250"))
    assert "is not in UTF-8" in run("inspect d.csv").err
    assert run("fit d.csv --target kind --method lda --encoding cp1250 -o m.nw").code == 0
    assert nw.load("m.nw").encoder_.columns_["town"]["values"] == ["płock", "łódź"]
    for encoding in "cp1250", "utf-8":
        Path("q.csv").write_bytes("town,x\nPłock,1\nŁódź,1\n".encode(encoding))
        assert run("predict m.nw d.csv --query q.csv -o p.csv").code == 0
        assert pd.read_csv("p.csv")["prediction"].tolist() == ["b", "a"]
