"""The matches that answers lead to: counted, checked, downloaded and taught further."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearwise as nw
from clients import answer, nearest, ok, run, teach
from nearwise.jobs.match.further import taught_further
from records import judged, products, repeated_people


def downloaded(client):
    return pd.read_csv(io.BytesIO(client.get("/matches.csv").content))


def links_of(client):
    return set(downloaded(client)[["left_row", "right_row"]].itertuples(index=False, name=None))


@pytest.fixture
def shops(serve):
    left, right, partners = products(60)
    left.assign(seen="x").to_csv("left.csv", index=False)
    right.rename(columns={"title": "name"}).to_csv("right.csv", index=False)
    return partners


def test_the_status_tells_what_an_answer_did_to_the_download(serve, shops):
    client = serve("left.csv", right="right.csv", ignore=["seen"])
    about, before = ok(client.get("/about")), links_of(client)
    assert (about["paired"]["name"], about["ignored"]) == ("title", [["seen"], []])
    turn = ok(client.get("/question?kind=doubts"))
    assert (turn["status"]["matches"]["n_matches"], turn["status"]["n_missing"]) == (
        len(before),
        20,
    )
    pair = tuple(int(row["id"]) for row in turn["question"])
    assert turn["probability"] == pytest.approx(downloaded(client)["probability"].min(), abs=1e-5)
    turn = ok(client.post("/answers?doubts=true", json={"ids": pair, "answer": "different"}))
    assert tuple(int(row["id"]) for row in turn["question"]) in before - {pair}
    after = links_of(client)
    assert pair in before - after
    change = {"n_answers": 1, "n_added": len(after - before), "n_removed": len(before - after)}
    assert ok(client.get("/status"))["matches"]["change"] == change
    flags = "--ignore", "seen", "--pairs", "left-right.answers.csv", "-o", "out.csv"
    run("match", "left.csv", "right.csv", *flags)
    assert client.get("/matches.csv").content == Path("out.csv").read_bytes()


def test_a_doubtful_entity_of_one_table_is_split_by_an_answer(serve):
    repeated_people(60)[0].to_csv("people.csv", index=False)
    client = serve("people.csv", match=True)
    turn, entities = ok(client.get("/question?kind=doubts")), downloaded(client)["entity"]
    a, b, *others = (int(row["id"]) for row in turn["question"] + turn["others"])
    assert np.flatnonzero(entities == entities[a]).tolist() == sorted([a, b, *others])
    ok(answer(client, [a, b], "different"))
    assert downloaded(client)["entity"][[a, b]].is_unique


def test_a_saved_matcher_is_taught_further_and_forgets_nothing(serve, shops):
    left, right = (pd.read_csv(name, dtype=str) for name in ("left.csv", "right.csv"))
    found = nw.Matcher().fit(left, to=right).match(left, to=right).query("right == @shops[left]")
    row, other = found.nlargest(2, "probability")["left"].tolist()
    nw.save(nw.Matcher().fit(left, nw.Links([[row, shops[row]]], right, 0, n_rows=60)), "saved.nw")
    client = serve("left.csv", right="right.csv", model="saved.nw")
    before = links_of(client)
    ok(answer(client, [other, int(shops[other])], "different"))
    teach(client, 2, lambda a, b: "same" if shops[int(a["id"])] == int(b["id"]) else "different")
    after, pairs = links_of(client), [(row, shops[row]), (other, shops[other])]
    assert [(pair in before, pair in after) for pair in pairs] == [(False, False), (True, False)]
    assert nw.load("model.nw").predict_proba(left, pairs, to=right).tolist() == [0, 0]
    ok(answer(client, [row, int(shops[row])], "same"))
    assert pairs[0] in links_of(client)
    assert nearest(client, id=row)[0]["score"] == 1


def test_further_answers_keep_what_other_tables_taught():
    left, right, partners = products()
    index, same = judged(partners)
    saved = nw.Matcher().fit(left, nw.Links(index, right, same, n_rows=len(left)))
    left, right, partners = products(seed=1)
    index, same = judged(partners)
    few = nw.Links(index[:6], right, same[:6], n_rows=len(left))
    models = saved, taught_further(saved, left, few, right), nw.Matcher().fit(left, few)
    given, further, anew = (own.predict_proba(left, index[6:], to=right) for own in models)
    assert np.abs(further - given).mean() < np.abs(anew - given).mean() / 2
    assert len(models[1].answers_["same"]) == len(saved.answers_["same"]) + 6
