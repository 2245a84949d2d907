import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nearwise as nw
import plain

FIT = "fit trees.csv --target kind --id tag -o m.nw"


def test_fit_reports_its_columns_and_verdict(run, trees):
    report = json.loads(run(f"{FIT} --ignore c11 --json").out)
    assert report["features"] == [f"c{column}" for column in range(11)]
    assert report["dropped"].keys() == {"c11", "tag", "site", "year"}
    assert (report["n_rows"], report["method"], report["outcome"]) == (160, "NCA", "helped")
    low, high = report["interval"]
    assert 0 < low < report["score"] - report["baseline"] < high


def test_the_same_seed_writes_the_same_file(run, trees):
    run(f"{FIT} --method LMNN --dim 3")
    first = Path("m.nw").read_bytes()
    run(f"{FIT} --method lmnn --dim 3")
    assert Path("m.nw").read_bytes() == first


def test_transform_matches_columns_by_name_and_keeps_ids(run, trees):
    run(f"{FIT} --dim 2")
    trees.iloc[:, ::-1].drop(columns="kind").rename(columns=str.upper).to_csv("new.csv", sep=";")
    assert run("transform m.nw new.csv -o out.csv").code == 0
    written = pd.read_csv("out.csv", dtype={"TAG": str})
    assert written["TAG"].tolist() == trees["tag"].tolist()
    assert_allclose(written[["dim0", "dim1"]], nw.load("m.nw").transform(trees))


def test_neighbors_lists_the_nearest_other_rows(run, trees):
    run(FIT)
    found = json.loads(run("neighbors m.nw trees.csv --row 0007 -k 4 --json").out)
    D = plain.gaps(nw.load("m.nw").transform(trees))[7]
    assert [record["id"] for record in found] == trees["tag"][np.argsort(D)[:4]].tolist()
    assert_allclose([record["distance"] for record in found], np.sqrt(np.sort(D)[:4]))


def test_a_query_file_finds_its_own_rows(run, trees):
    run(FIT)
    trees.iloc[[5, 9]].to_csv("query.csv", index=False)
    found = json.loads(run("neighbors m.nw trees.csv --query query.csv -k 1 --json").out)
    assert [record["row"] for record in found] == [5, 9]


def test_a_cell_cannot_drive_the_terminal(run, trees):
    trees.assign(kind="\x1b[2J" + trees["kind"]).to_csv("trees.csv", index=False)
    run(FIT)
    assert r"\x1b[2J" in run("neighbors m.nw trees.csv --row 0000").out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit lost.csv --target kind -o m.nw", "lost.csv"),
        ("fit trees.csv --target knd -o m.nw", "Did you mean 'kind'"),
        ("fit trees.csv --target site -o m.nw", "1 class"),
        ("fit trees.csv --target kind -o trees.csv", "also an input"),
        ("fit trees.csv --target kind -o lost/m.nw", "no folder"),
        (f"{FIT} --method best", "Choose from"),
        (f"{FIT} --dim 40", "limit of 12"),
        ("neighbors m.nw trees.csv", "either --row"),
        ("neighbors m.nw trees.csv --row 7x", "No rows"),
        ("neighbors m.nw trees.csv --row 0001 -k 160", "159 rows"),
        ("transform trees.csv trees.csv -o out.csv", "not a nearwise model"),
    ],
)
def test_bad_input_gets_a_sentence_and_loses_nothing(run, trees, tmp_path, line, cause):
    run(f"{FIT} --method lda")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run(line)
    assert (result.code, result.out) == (1, "")
    assert cause in result.err.splitlines()[-1]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_demo_helps_on_letters_and_leaves_no_file(run, tmp_path):
    assert "Learning helped." in run("demo").out
    assert not list(tmp_path.iterdir())
