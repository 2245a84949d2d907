import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score, pair_confusion_matrix

import records


@pytest.fixture
def shops(tmp_path):
    left, right, partners = records.products(90)
    left = left.assign(sku=[f"{row:04}" for row in range(90)])
    left.loc[partners.argmax(), "title"] = "=cmd() <script> " + left["title"][partners.argmax()]
    right = right.set_axis(["name", "cost"], axis=1).assign(ref=[f"r{row}" for row in right.index])
    left.to_csv(tmp_path / "a.csv", index=False)
    right.to_csv(tmp_path / "b.csv", index=False, sep=";", decimal=",")
    index, same = records.judged(partners)
    lines = [f"{a:04},r{b},{int(answer)}" for (a, b), answer in zip(index, same, strict=True)]
    (tmp_path / "p.csv").write_text("\n".join(lines))
    return {(f"{a:04}", f"r{b}") for a, b in index[same]}


def found_in(name):
    table = pd.read_csv(name, dtype=str)
    return set(zip(table["left_sku"], table["right_ref"], strict=True))


def test_two_tables_give_their_own_ids_and_columns_and_a_model(run, shops, tmp_path):
    flags = "--id sku --right-id ref --pairs p.csv --save-model m.nw --report r.html --json"
    facts = json.loads(run(f"match a.csv b.csv {flags} -o out.csv").out)
    assert [(c["left"], c["right"]) for c in facts["columns"]] == [
        ("title", "name"),
        ("price", "cost"),
    ]
    assert (facts["n_matches"], facts["candidate_recall"]) == (len(shops), 1)
    assert found_in("out.csv") == shops
    header, *lines = (tmp_path / "out.csv").read_text().splitlines()
    assert (
        header
        == "left_sku,right_ref,probability,entity,left_title,left_price,right_name,right_cost"
    )
    assert sum(",'=cmd()" in line for line in lines) == 1
    assert "Just rejected" in (page := (tmp_path / "r.html").read_text())
    assert "<script>" not in page

    (tmp_path / "no.csv").write_text(",".join([*min(shops), "different"]))
    result = run("match a.csv b.csv --model m.nw --pairs no.csv --one-to-one -o again.csv")
    assert "not fitted again" in result.err
    assert min(shops) not in found_in("again.csv")
    assert len(found_in("again.csv") & shops) >= len(shops) - 3


def test_one_table_comes_back_with_its_entities(run):
    table, people = records.repeated_people(80)
    table.fillna("-999").to_csv("t.csv", index=False)
    assert "have not been tested" in run("match t.csv --missing -999 -o out.xlsx").out
    written = pd.read_excel("out.xlsx", dtype=str)
    assert written[list(table)].equals(table.fillna("-999").astype(written["first"].dtype))
    assert adjusted_rand_score(people, written["entity"]) > 0.95
    assert "could not hold" in run("match t.csv -o out.npy").err
    assert written["probability"].isna().equals(~written["entity"].duplicated(keep=False))


@pytest.mark.usefixtures("shops")
def test_answers_are_asked_for_and_then_obeyed(run, monkeypatch):
    files = "a.csv b.csv --id sku --right-id ref"
    for replies in "y\n?\n", "n\nq\n":
        monkeypatch.setattr("sys.stdin", io.StringIO(replies))
        result = run(f"ask {files} --answers mine.csv")
    assert "holds 3 answer(s)" in result.out
    same, skipped, different = map(tuple, pd.read_csv("mine.csv", dtype=str).to_numpy()[:, :2])
    assert len({same, skipped, different}) == 3
    run(f"match {files} --pairs mine.csv -o out.csv")
    assert {same, different} & found_in("out.csv") == {same}


def test_ask_warns_if_its_answers_may_name_rows_by_an_unused_id(run, monkeypatch):
    records.people(30).assign(id=range(1, 31)).to_csv("people.csv", index=False)
    Path("mine.csv").write_text("a,b,answer\n1,2,different\n")
    monkeypatch.setattr("sys.stdin", io.StringIO("q\n"))
    assert "pass --id id" in run("ask people.csv --match --answers mine.csv").err


def test_an_older_file_of_answers_goes_on_and_then_gives_a_verdict(run, monkeypatch, tmp_path):
    table, people = records.repeated_people()
    table.to_csv("people.csv", index=False)
    Path("mine.csv").write_text("a,b,answer\n0,1,skip\n")
    shown = io.StringIO()

    class Reviewer(io.StringIO):
        def readline(self):
            first, second = re.findall(r"row (\d+)", shown.getvalue())[-2:]
            return "y\n" if people[int(first)] == people[int(second)] else "n\n"

    monkeypatch.setattr("sys.stdin", Reviewer())
    monkeypatch.setattr("nearwise.cli.ask._show", lambda *parts: print(*parts[:2], file=shown))
    for count in 12, 18:
        run(f"ask people.csv --match --answers mine.csv --count {count}")
    drawn = pd.read_csv("mine.csv")["stands_for"]
    assert np.isnan(drawn[0])
    assert np.flatnonzero(drawn[1:]).tolist() == [4, 9, 14, 19, 24, 29]
    facts = json.loads(run("match people.csv --pairs mine.csv -o out.csv --json").out)
    assert facts["n_held_out"] == 6


@pytest.mark.usefixtures("shops")
@pytest.mark.parametrize(
    ("flags", "answers", "cause"),
    [
        (
            "b.csv --right-id ref",
            "0001,r1,1\n0002,0002,0",
            "'0002' in judgement 2, but no row of b.csv",
        ),
        ("b.csv --right-id ref", "0001,r1,1\n0001,r1,0", "'0001' of a.csv and 'r1' of b.csv both"),
        ("", "0001,0002,1\n0002,0003,1\n0001,0003,0", "'0001' = '0002' = '0003'"),
        ("b.csv", "", "b.csv has no column 'sku'"),
        ("--one-to-one", "", "two tables"),
        ("--ignore prize", "", "Did you mean 'price'"),
        ("--model mistyped.nw", "", "no file mistyped.nw"),
        ("--model p.csv --save-model m.nw", "", "Choose one"),
        ("--report out.csv", "", "different names"),
    ],
)
def test_a_fault_is_named_and_nothing_is_written(run, tmp_path, flags, answers, cause):
    (tmp_path / "p.csv").write_text(answers)
    result = run(f"match a.csv {flags} --id sku --pairs p.csv -o out.csv")
    assert (result.code, cause in result.err) == (1, True)
    assert not (tmp_path / "out.csv").exists()


def test_evaluate_tests_a_saved_matcher_on_links(run, shops):
    run("match a.csv b.csv --id sku --right-id ref --save-model m.nw -o out.csv")
    facts = json.loads(run("evaluate m.nw b.csv --test a.csv --pairs p.csv --json").out)
    assert facts["learned"]["recall"][0] == pytest.approx(
        len(found_in("out.csv") & shops) / len(shops)
    )
    assert "--pairs FILE" in run("evaluate m.nw b.csv --test a.csv").err


def test_evaluate_tests_a_saved_matcher_on_labels(run, tmp_path):
    table, entities = records.repeated_people()
    table.assign(person=entities).to_csv(tmp_path / "people.csv", index=False)
    run("match people.csv --ignore person --save-model m.nw -o out.csv")
    facts = json.loads(run("evaluate m.nw people.csv --test people.csv --target person --json").out)
    (_, false), (missed, hits) = pair_confusion_matrix(entities, pd.read_csv("out.csv")["entity"])
    assert facts["score"] == pytest.approx(2 * hits / (2 * hits + false + missed))
