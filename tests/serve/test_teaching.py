import errno
import os
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nearwise as nw
from clients import answer, by_label, nearest, ok, refused, teach
from nearwise.io.read.judgement_files import RowNames, read_pairs, read_triplets
from nearwise.jobs.metric.few_answers import learn_from_answers
from records import products, repeated_people
from samples import hidden_classes, judged_pairs

TREES = {"target": "kind", "id_column": "tag", "answers": "a.csv"}
TAGS = pd.Series([f"t{row}" for row in range(150)], name="tag")


def share_alike(client, kinds, distance):
    found = {row: nearest(client, id=f"t{row}", k=20, distance=distance) for row in range(12)}
    return np.mean([near["label"] == kinds[row] for row in found for near in found[row]])


def test_answers_teach_a_model_that_works_elsewhere(serve, trees):
    client = serve("trees.csv", **TREES)
    assert refused(client.get("/model")).startswith("409 Nothing has been learned")
    status = teach(client, 24, by_label)
    assert (status["n_answers"], status["fitting"]) == (24, False)
    assert status["history"][-1]["score"] == status["verdict"]["score"]
    assert share_alike(client, trees["kind"], "plain") < 0.7
    assert share_alike(client, trees["kind"], "learned") > 0.85
    pairs = read_pairs(Path("a.csv"), RowNames(TAGS, 150))
    assert pairs.similar.tolist() == np.equal(*trees["kind"].to_numpy()[pairs.index.T]).tolist()
    [expected], _ = nw.Index(nw.load("model.nw")).add(trees).search(trees[:1], 6)
    again = serve("trees.csv", **TREES)
    again.get("/model")
    for server in client, again:
        assert_allclose([row["score"] for row in nearest(server, id="t0")], expected[1:])
    assert ok(again.get("/status"))["history"] == status["history"]
    assert len(status["history"]) > 5
    other = serve("trees.csv", ignore=["c1"], **TREES)
    other.get("/model")
    assert len(ok(other.get("/status"))["history"]) == 1
    assert ok(again.get("/question"))["question"] == ok(client.get("/question"))["question"]


def test_the_status_counts_down_to_the_first_verdict(serve, trees):
    client, missing = serve("trees.csv", **TREES), []
    ok(answer(client, ["t100", "t101"], "skip"))
    for row in range(12):
        missing.append(ok(client.get("/status"))["n_missing"])
        ok(answer(client, [f"t{row}", f"t{row + 20}"], ("same", "different")[row % 2]))
        client.get("/model")
    status = ok(client.get("/status"))
    assert missing == [*range(12, 0, -1)]
    assert (status["n_answers"], status["n_skipped"], status["n_missing"]) == (12, 1, None)
    assert [step["n_answers"] for step in status["history"]] == [12]


def test_a_verdict_counts_no_answer_that_the_given_model_learned_from(serve, trees):
    teach(serve("trees.csv", **TREES), 24, by_label)
    Path("model.nw").rename("first.nw")
    pd.read_csv("trees.csv", dtype=str)[::-1].to_csv("trees.csv", index=False)
    unknown = nw.load("first.nw")
    del unknown.source_["taught_rows"]
    nw.save(unknown, "unknown.nw")
    for model in "unknown.nw", "first.nw":
        client = serve("trees.csv", model=model, **TREES)
        ok(client.get("/question"))
        client.get("/model")
        assert ok(client.get("/status"))["verdict"] is None
    assert 0 < teach(client, 30, by_label)["verdict"]["n_held_out"] <= 30


def test_triplets_go_to_a_file_of_triplets(serve, trees):
    def by_c0(row, *others):
        gaps = [abs(float(row["cells"]["c0"]) - float(other["cells"]["c0"])) for other in others]
        return "skip" if abs(gaps[0] - gaps[1]) < 0.5 else ("first", "second")[np.argmin(gaps)]

    client = serve("trees.csv", **TREES)
    assert teach(client, 24, by_c0, "triplets")["kinds"] == ["triplets"]
    triplets = read_triplets(Path("a.csv"), RowNames(TAGS, 150))
    row, nearer, farther = trees["c0"].to_numpy()[triplets.index[triplets.weights > 0].T]
    assert 0 < len(row) < 24 == len(triplets.index)
    assert all(abs(row - nearer) < abs(row - farther))
    assert share_alike(client, trees["kind"], "learned") > 0.8
    assert refused(answer(client, ["t0", "t1"], "same")).startswith("409")
    assert ok(serve("trees.csv", **TREES).get("/status"))["kinds"] == ["triplets"]


def test_the_verdict_tells_a_lesson_from_noise():
    X, y = hidden_classes(n=300, d=8)
    Z, rng = X / X.std(axis=0), np.random.default_rng(0)

    def outcome(labels, count):
        pairs = judged_pairs(labels, count)
        verdict = learn_from_answers(Z, pairs, pairs, "plain", 0)[1]
        return verdict and verdict.outcome

    assert (outcome(y, 40), outcome(y, 5)) == ("helped", None)
    assert {outcome(rng.permutation(y), 20) for _ in range(5)} == {"no_evidence"}


def test_answers_that_harm_leave_the_distance_as_it_was(monkeypatch):
    X, y = hidden_classes(n=300, d=8)
    Z, pairs = np.column_stack([X[:, 1], 10 * y]), judged_pairs(y, 60)
    blind = nw.PCA(n_components=1).fit(Z * [1, 0])
    monkeypatch.setattr("nearwise.jobs.metric.few_answers._learn", lambda *_: blind)
    step, verdict = learn_from_answers(Z, pairs, pairs, "plain", 0)
    assert verdict.outcome == "harmed"
    assert np.diff(step.transform(Z), axis=0) == pytest.approx(np.diff(Z, axis=0))


def test_undo_takes_back_one_answer_whatever_the_ids(serve):
    ids = ["=1+1", 'a,"b"', "two\nlines", "é"]
    pd.DataFrame({"name": ids, "x": [1.5, 2, 4, 8]}).to_csv("t.csv", index=False)
    client, path = serve("t.csv", id_column="name"), Path("t.answers.csv")
    ok(answer(client, ids[:2], "same"))
    before = path.read_bytes()
    ok(answer(client, ids[2:], "different"))
    path.write_bytes(path.read_bytes() + b"\r\n")
    assert "Another program" in refused(client.delete("/answers/2"))
    client = serve("t.csv", id_column="name")
    assert [row["id"] for row in ok(client.delete("/answers/2"))["question"]] == ids[2:]
    assert refused(client.delete("/answers/2")).startswith("409")
    assert path.read_bytes() == before
    assert ok(client.delete("/answers/1"))["status"]["kinds"] == ["pairs", "triplets"]
    assert client.get("/model").status_code == 409
    asked = []
    while rows := ok(client.get("/question"))["question"]:
        asked.append(frozenset(row["id"] for row in rows))
        ok(answer(client, list(asked[-1]), "skip"))
    assert len(asked) == len(set(asked)) == 6


def test_a_bad_answer_or_a_full_disk_changes_nothing(serve, trees, monkeypatch):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left")

    client = serve("trees.csv", **TREES)
    ok(answer(client, ["t0", "t1"], "skip"))
    before = Path("a.csv").read_bytes()
    bad = (["t2", "t2"], "same"), (["t2", "x"], "same"), (["t2", "t3"], "first"), (["t2"], "same")
    assert [answer(client, *given).status_code for given in bad] == [422, 404, 422, 422]
    monkeypatch.setattr(os, "fsync", full_disk)
    assert "500 Cannot write a.csv: No space" in refused(answer(client, ["t2", "t3"], "same"))
    assert (Path("a.csv").read_bytes(), ok(client.get("/status"))["n_skipped"]) == (before, 1)


def test_questions_go_on_during_a_fit_and_after_one_fails(serve, trees):
    may_end, faults = threading.Event(), [MemoryError("No memory.")]

    def run(function, *arguments):
        may_end.wait(60)
        if faults:
            raise faults[0]
        return function(*arguments)

    client = serve("trees.csv", **TREES, run=run)
    for row in range(1, 4):
        turn = ok(answer(client, ["t0", f"t{row}"], "different"))
        assert (len(turn["question"]), turn["status"]["fitting"]) == (2, True)
    may_end.set()
    assert refused(client.get("/model")) == "409 No memory."
    assert ok(client.get("/status"))["problem"] == "No memory."
    faults.clear()
    assert client.get("/model").status_code == 200


def test_two_tables_are_matched_and_taught(serve):
    left, right, partners = products(60)
    left.to_csv("left.csv", index=False)
    right.to_csv("right.csv", index=False)
    client = serve("left.csv", right="right.csv", answers="a.csv")
    teach(client, 6, lambda a, b: "same" if partners[int(a["id"])] == int(b["id"]) else "different")
    lines = pd.read_csv("a.csv")
    assert not lines.duplicated().any()
    assert ((lines["answer"] == "same") == (partners[lines["a"]] == lines["b"])).all()
    assert np.flatnonzero(lines["stands_for"]).tolist() == [4]
    for a, b, reply, *_ in lines.to_numpy().tolist():
        scores = {row["id"]: row["score"] for row in nearest(client, id=a, k=10)}
        assert scores.get(str(b), 0) == (reply == "same")
    left, right = (pd.read_csv(name, dtype=str) for name in ("left.csv", "right.csv"))
    expected = nw.load("model.nw").match(left, to=right).query("left not in @lines.a").iloc[0]
    for server in client, serve("left.csv", right="right.csv", model="model.nw"):
        result = ok(server.post("/match", json={"id": int(expected["left"]), "explain": True}))
        scores = {int(row["id"]): row["score"] for row in result["matches"]}
        assert scores[expected["right"]] == pytest.approx(expected["probability"], abs=1e-5)
        assert "title" in [reason["name"] for reason in result["matches"][0]["why"]]
    assert nearest(client, text=right["title"][3], distance="plain")[0]["id"] == "3"


@pytest.mark.parametrize("n_tables", [1, 2])
def test_fifty_answers_give_a_verdict_on_the_matches(serve, n_tables):
    may_fit = threading.Event()

    def run(function, *arguments):  # The answers come before any fit ends, so all runs agree.
        may_fit.wait(60)
        return function(*arguments)

    if n_tables == 1:
        table, entities = repeated_people()
        table.to_csv("people.csv", index=False)
        client, of_left, of_right = serve("people.csv", match=True, run=run), entities, entities
    else:
        left, right, of_left = products()
        left.to_csv("left.csv", index=False)
        right.to_csv("right.csv", index=False)
        client, of_right = serve("left.csv", right="right.csv", run=run), range(len(right))
    turn = ok(client.get("/question"))
    for _ in range(50):
        a, b = (int(row["id"]) for row in turn["question"])
        turn = ok(answer(client, [a, b], "same" if of_left[a] == of_right[b] else "different"))
    may_fit.set()
    assert client.get("/model").status_code == 200
    verdict = ok(client.get("/status"))["verdict"]
    assert (verdict["measure"], verdict["n_held_out"]) == ("F1", 10)
    assert verdict["score"] > 0.7


def test_one_table_gives_the_copies_of_a_new_record(serve):
    table, entities = repeated_people(60)
    table.to_csv("people.csv", index=False)
    client = serve("people.csv", match=True)
    teach(
        client,
        5,
        lambda *rows: ("same", "different")[len({entities[int(r["id"])] for r in rows}) - 1],
    )
    row = int(np.flatnonzero(table.notna().all(axis=1))[0])
    result = ok(client.post("/match", json={"cells": table.iloc[row].to_dict(), "explain": True}))
    assert {entities[int(match["id"])] for match in result["matches"]} == {entities[row]}
    assert refused(client.get("/question?kind=triplets")).startswith("409")
