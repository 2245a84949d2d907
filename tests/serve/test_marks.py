"""Search results that are marked as right or wrong."""

from pathlib import Path

import pandas as pd
import pytest

import nearwise as nw
from clients import nearest, ok, refused, run

PAGES = {
    "track": "Follow the link in the dispatch email",
    "=size": "A parcel may weigh up to 20 kg",
    "reset": "Reset your password",
    "terms": "Each parcel is insured. " * 150,
    "close": "Close your account",
}
QUERY = "=Where is my parcel?"


@pytest.fixture
def client(serve):
    pd.DataFrame({"id": PAGES.keys(), "text": PAGES.values()}).to_csv("docs.csv", index=False)
    return serve("docs.csv", search=True)


def mark(client, name, value, text=QUERY):
    return ok(client.post("/marks", json={"text": text, "id": name, "mark": value}))


def ranking(client, text=QUERY):
    return [
        (row["id"], pytest.approx(row["score"], abs=1e-3)) for row in nearest(client, text=text)
    ]


def order(client, text=QUERY):
    return [name for name, _ in ranking(client, text)]


def test_marks_change_the_ranking_until_they_are_taken_back(client):
    before, similar = ranking(client), "where is my parcel now"
    assert {*order(client)[:2], *order(client, similar)[:2]} == {"=size", "terms"}
    mark(client, "terms", "wrong")
    assert order(client)[-1] == "terms"
    assert "terms" in order(client, similar)[:2]
    scores = {row["id"]: row["score"] for row in nearest(client, text=similar)}
    assert mark(client, "track", "right", "=WHERE is my parcel")["n_marks"] == 2
    result = ok(client.post("/search", json={"text": QUERY}))
    assert [row["mark"] for row in result["neighbours"]] == ["right", None, None, None, "wrong"]
    assert result["marked_wrong"] == ["terms"]
    [voted] = (row for row in nearest(client, text=similar) if row["id"] == "track")
    assert voted["score"] > scores["track"] + 0.1
    mark(client, "terms", None), mark(client, "track", None)
    assert ranking(client) == before


def test_marks_outlast_a_restart_and_reach_the_model_and_fit(serve, client):
    mark(client, "track", "right"), mark(client, "=size", "wrong")
    Path("model.nw").write_bytes(client.get("/model").content)
    assert "\n=" not in Path("docs.marks.csv").read_text()
    assert ranking(serve("docs.csv", search=True)) == ranking(client)
    further = serve("docs.csv", model="model.nw", answers="more.csv")
    assert ranking(further) == ranking(client)
    mark(further, "close", "right")
    assert set(order(further)[:2]) == {"track", "close"}
    run("fit", "docs.marks.csv", "--documents", "docs.csv", "-o", "fitted.nw")
    assert nw.Index(nw.load("fitted.nw")).add([*PAGES.values()]).search([QUERY], 1)[1] == 0


def test_a_mark_stays_with_a_document_that_has_no_id(serve):
    Path("docs.txt").write_text("\n".join(PAGES.values()))
    mark(serve("docs.txt", search=True), 0, "right")
    Path("docs.txt").write_text("\n".join(reversed(PAGES.values())))
    assert order(serve("docs.txt", search=True))[0] == "4"


def test_a_bad_mark_or_file_changes_nothing(serve, client):
    mark(client, "track", "right")
    lines, given = (path := Path("docs.marks.csv")).read_text(), {"text": "a", "mark": "right"}
    assert refused(client.post("/marks", json=given | {"id": "gone"})).startswith("404")
    path.write_text(lines := lines + "how heavy,gone,1\n")
    assert "Another program" in refused(client.post("/marks", json=given | {"id": "reset"}))
    with pytest.warns(UserWarning, match="1 mark.* set aside"):
        mark(serve("docs.csv", search=True), "reset", "wrong")
    assert path.read_text().startswith(lines)
    path.write_text("a,b,answer\n0,1,same\n")
    with pytest.raises(ValueError, match="marks would not fit"):
        serve("docs.csv", search=True)


def test_a_model_that_stores_no_queries_takes_no_marks(serve, client):
    nw.save(nw.SearchAdapter(votes=False).fit([*PAGES.values()]), "m.nw")
    given = {"text": "a", "id": "track", "mark": "right"}
    assert refused(serve("docs.csv", model="m.nw").post("/marks", json=given)).startswith("409")
