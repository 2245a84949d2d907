"""Sources, rules, earlier results, merged rows, Parquet folders and reviews."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import nearwise as nw
import records
from nearwise.jobs.match.verdict import entity_f1

PEOPLE, TRUTH = records.repeated_people(200)
TABLE = PEOPLE.assign(id=[f"{row:04}" for row in range(300)])


def read(name):
    return pd.read_csv(name, dtype={"id": str, "phone": str})


def facts_of(result):
    assert result.code == 0, result.err
    return json.loads(result.out)


@pytest.mark.parametrize("flags", ["", "--id id"])
@pytest.mark.parametrize("fewest", [100, 10_000])
def test_three_nights_keep_their_numbers_and_reuse_none(run, monkeypatch, flags, fewest):
    monkeypatch.setattr("nearwise.jobs.match.updating.FEWEST_ROWS", fewest)
    TABLE[:280].to_csv("t.csv", index=False)
    run(f"match t.csv {flags} --save-model m.nw -o out.csv")
    first, line = read("out.csv").set_index("id"), "match t.csv --model m.nw --previous out.csv"
    TABLE.sample(frac=1, random_state=0).to_csv("t.csv", index=False)
    changes = facts_of(run(f"{line} -o out.csv --json"))["changes"]
    second = read("out.csv").set_index("id")
    assert (second["entity"][first.index] == first["entity"]).mean() > 0.98
    assert sorted({*second["entity"]} - {*first["entity"]}) == changes["new"]
    run("match t.csv --model m.nw -o full.csv")
    full = read("full.csv").set_index("id")
    assert entity_f1(second["entity"], full["entity"]) == 1
    np.testing.assert_allclose(second["probability"], full["probability"], atol=0.05)
    TABLE[:270].to_csv("t.csv", index=False)
    assert "Gone: " in run(f"{line} -o out.csv").out
    pd.concat([TABLE[:270], records.people(1, 7).assign(id="x")]).to_csv("t.csv", index=False)
    [new] = facts_of(run(f"{line} -o out.csv --json"))["changes"]["new"]
    assert new > second["entity"].max()


def test_merges_and_splits_are_listed(run):
    TABLE.to_csv("t.csv", index=False)
    run("match t.csv --id id -o out.csv")
    old = read("out.csv")
    parted, joined = old["entity"].value_counts().index[:2]
    lone = old["entity"].value_counts().index[-1]
    old.loc[old["entity"].eq(parted).idxmax(), "entity"] = 900
    old.replace({"entity": {lone: joined}})[["id", "entity"]].to_excel("old.xlsx", index=False)
    out = run("match t.csv --id id --previous old.xlsx -o out.csv").out
    assert f"Merged: {parted} + 900 -> {parted}" in out
    assert f"Split: {joined} -> {joined} + 901" in out


def test_the_links_of_two_tables_keep_their_numbers(run):
    TABLE[:150].to_csv("a.csv", index=False), TABLE[150:].to_csv("b.csv", index=False)
    run("match a.csv b.csv -o first.csv")
    TABLE[149::-1].to_csv("a.csv", index=False)
    run("match a.csv b.csv --previous first.csv -o out.csv --merged m.csv --prefer-source b.csv")
    first, second = (read(n).groupby("left_id")["entity"].first() for n in ("first.csv", "out.csv"))
    assert first.equals(second)
    merged = read("m.csv")
    assert (merged["n_rows"].sum(), {*merged["source"][merged["n_rows"] > 1]}) == (300, {"b.csv"})


def test_they_do_so_under_a_rule_on_a_column_that_each_file_names_differently(run):
    TABLE[:150].drop(columns="id").to_csv("a.csv", index=False)
    TABLE[150:].drop(columns="id").rename(columns={"town": "city"}).to_csv("b.csv", index=False)
    line = "match a.csv b.csv --column town=city --must-agree town"
    assert run(f"{line} -o first.csv").code == 0
    again = run(f"{line} --previous first.csv -o out.csv")
    assert again.code == 0, again.err
    assert read("out.csv")["entity"].equals(read("first.csv")["entity"])


def test_files_with_their_own_names_dates_and_ids_are_sources(run):
    table = records.people(200).iloc[TRUTH].reset_index(drop=True).drop(columns="phone")
    table["last"] = PEOPLE["last"]
    for name, part, form in zip("abc", np.split(np.arange(300), 3), "dmY", strict=True):
        own = table.iloc[part].assign(id=range(100))
        forms = {"d": "%d/%m/%Y", "m": "%m/%d/%Y", "Y": "%Y-%m-%d"}
        own["born"] = pd.to_datetime(own["born"]).dt.strftime(forms[form])
        own.rename(columns={"last": f"last_{name}"}).to_csv(f"{name}.csv", index=False)
    facts = facts_of(run("match a.csv b.csv c.csv -o out.csv --json --save-model m.nw"))
    assert set(facts["dropped"]) == {"source", "id"}
    assert list(out := read("out.csv"))[:4] == ["source", "first", "last_a", "born"]
    assert entity_f1(TRUTH, out["entity"]) > 0.98
    run(
        "match a.csv b.csv c.csv --id id --one-per-source -o one.csv --merged m.csv --report r.html"
    )
    one, merged = read("one.csv"), read("m.csv")
    assert not one.duplicated(["source", "entity"]).any()
    assert len(merged) == one["entity"].nunique()
    named = one.set_index(one["source"] + ":" + one["id"])
    assert named.loc[merged["first_row"], "first"].tolist() == merged["first"].tolist()
    own = named.loc[merged["source"] + ":" + merged["id"], "entity"]
    assert own.tolist() == merged["entity"].tolist()
    Path("b.csv").rename("later.csv")
    run("match a.csv later.csv c.csv --model m.nw --previous out.csv -o again.csv")
    assert read("again.csv")["previous_entity"].equals(out["entity"])


def test_a_conflict_with_a_rule_names_the_ids(run):
    TABLE.assign(land=["DE", "FR"] * 150).to_csv("t.csv", index=False)
    Path("p.csv").write_text("0002,0005,same\n")
    result = run("match t.csv --id id --must-agree land --pairs p.csv -o out.csv")
    assert (result.code, Path("out.csv").exists()) == (1, False)
    assert "'0002' and '0005' the same, but they differ in 'land'" in result.err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--one-per-source", "--source COL"),
        ("--identifier tax", "'tax'"),
        ("--previous t.csv", "no column 'entity'"),
        ("--latest born", "Without --merged"),
        ("--merged m.csv --latest town", "no date or number"),
        ("--merged out.csv", "different names"),
        ("t.csv t.csv", "named twice"),
    ],
)
def test_bad_options_write_nothing(run, flags, cause):
    TABLE.to_csv("t.csv", index=False)
    result = run(f"match t.csv {flags} -o out.csv")
    assert (result.code, cause in result.err, Path("out.csv").exists()) == (1, True, False)


def test_a_parquet_folder_becomes_one_with_its_types(run, monkeypatch):
    monkeypatch.setattr("nearwise.jobs.match.large.limits.MOST_SMALL", 100)
    for module in "parquet_parts", "merged_parts":
        monkeypatch.setattr(f"nearwise.io.{module}.FRAME_ROWS", 120)
    table = TABLE.assign(n=pd.array([None, 2**60] * 150), land=["DE"] * 150 + ["FR"] * 150)
    table["day"] = pd.to_datetime(PEOPLE["born"], errors="coerce", format="%Y-%m-%d").dt.date
    table["land"] = table.pop("land")  # A partition's key is read as the last column.
    parquet.write_to_dataset(pa.Table.from_pandas(table), "in", partition_cols=["land"])
    flags = "--id id --must-agree land --ignore n"
    assert not run(f"match in {flags} -o out --merged golden --report r.html --save-model m").code
    table.to_csv("t.csv", index=False)
    run(f"match t.csv {flags} -o out.csv --merged golden.csv")
    out, golden = pd.read_parquet("out"), pd.read_parquet("golden")
    assert out["entity"].equals(read("out.csv")["entity"])
    assert [str(parquet.read_table("out")[n].type) for n in ("n", "day")] == [
        "int64",
        "date32[day]",
    ]
    expected = pd.read_csv("golden.csv", dtype=str)
    for name in "entity", "last", "last_row":
        assert (
            golden[name].astype("string").fillna("").tolist() == expected[name].fillna("").tolist()
        )
    changes = facts_of(run("match in --model m --previous out -o out --json"))["changes"]
    assert not any(changes.values())
    run("match in --model m -o out.parquet")
    assert pd.read_parquet("out.parquet")["n"].tolist()[:2] == ["", str(2**60)]
    assert "not part of an earlier result" in run("match out -o in").err


def test_a_review_can_be_stopped_and_taken_up(run, monkeypatch):
    TABLE.to_csv("t.csv", index=False)
    line = "match t.csv --id id -o out.csv --review r.jsonl"
    monkeypatch.setattr("sys.stdin", io.StringIO("\n99\n1\n?\nq\n"))
    assert "From 2 reviewed case(s)" in run(line).out
    monkeypatch.setattr("sys.stdin", io.StringIO("\n" * 60))
    result = run(line)
    assert ("after the 3 case(s)" in result.err, "From 49 reviewed" in result.out) == (True, True)
    review = nw.Review(nw.Matcher().fit(PEOPLE), PEOPLE)
    for turn in range(50):
        case = review.ask()
        is_same = case.is_member ^ ((np.arange(len(case.others)) == 0) & (turn == 1))
        review.tell(case.row, None if turn == 2 else case.others[is_same])
    assert str(review.accuracy()) in result.out
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    assert "50 answer(s) in r.jsonl are about other" in run(f"{line} --threshold 0.9999").err
