"""`search` with no model, on folders and on tables as people keep them."""

import json
import os
from pathlib import Path

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from PIL import Image

import nearwise as nw
from nearwise.cli.arguments.exploring import Serve
from nearwise.cli.serve_input import read_dataset
from nearwise.encode.text import ngrams
from nearwise.io.read import documents
from nearwise.serve.app import create_app
from searches import random_texts

FILLER = "Our office is open on weekdays, and the canteen serves soup. " * 60


def write_pdf(path, text):
    figure = matplotlib.figure.Figure()
    figure.text(0.1, 0.5, text)
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(path)


@pytest.fixture
def folder(run, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("docs/staff").mkdir(parents=True)
    Path("docs/staff/leave.md").write_text(f"# Leave\n\n{FILLER}\n\nParents get sixteen weeks off.")
    Path("docs/Keys.TXT").write_bytes("A lost key costs twenty euros.".encode("utf-16"))
    Path("docs/bikes.html").write_text(
        "<title>Bikes</title><script>var parents</script><p><b>Cycles</b> stand in the caf&eacute;."
    )
    write_pdf("docs/fire.pdf", "In a fire, use the stairs.")
    for number in range(9):
        Image.new("RGB", (4, 4)).save(f"docs/staff/screenshot{number}.png")
    return Path("docs")


def best(run, line):
    return json.loads(run(f"search {line} -k 1 --json").out)[0]


def test_each_kind_of_file_is_found_by_its_name_and_shows_its_passage(run, folder):
    for question, (name, words) in {
        "parents": ("staff/leave.md", "sixteen weeks"),
        "keys": ("Keys.TXT", "twenty euros"),
        "cycle": ("bikes.html", "Cycles stand in the café."),
        "stairs": ("fire.pdf", "use the stairs"),
    }.items():
        found = best(run, f"docs {question}")
        assert (found["id"], words in found["text"], len(found["text"]) <= 1000) == (
            name,
            True,
            True,
        )
    shown = run("search docs parents").out
    assert (shown.startswith("1. staff/leave.md"), "sixteen" in shown.split("\n2. ")[0]) == (
        True,
        True,
    )
    Path("asked.txt").write_text("stairs\nparents\n")
    found = json.loads(run("search docs --query asked.txt -k 1 --json").out)
    assert [(row["query"], row["id"]) for row in found] == [(0, "fire.pdf"), (1, "staff/leave.md")]


def test_a_second_search_reads_only_the_files_that_changed(run, folder, monkeypatch):
    first, read, embedded = best(run, "docs key"), [], []
    text_of, embed = documents._text_of, ngrams.embed
    monkeypatch.setattr(documents, "_text_of", lambda p, e: read.append(p.name) or text_of(p, e))
    monkeypatch.setattr(ngrams, "embed", lambda texts, f: embedded.extend(texts) or embed(texts, f))
    assert (best(run, "docs key"), read, embedded) == (first, [], ["key"])

    before = (path := folder / "Keys.TXT").stat()
    path.write_bytes("A lost key costs ninety euros.".encode("utf-16"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    (folder / "fire.pdf").unlink()
    assert ("ninety" in best(run, "docs key")["text"], read) == (True, ["Keys.TXT"])
    kept = sorted(Path("cache/nearwise/folders").iterdir())
    assert (len(kept), kept[0].parent.stat().st_mode & 0o077) == (2, 0)
    assert not any(b"stairs" in path.read_bytes() for path in kept)
    for path in kept:
        path.write_bytes(b"damaged")
    assert "ninety" in best(run, "docs key")["text"]


def test_a_bad_file_is_named_and_the_others_are_searched(run, folder):
    (folder / "torn.pdf").write_bytes(b"%PDF-1.4 and no more")
    write_pdf(folder / "scan.pdf", "")
    (folder / "plan.docx").touch()
    result = run("search docs stairs")
    assert all(name in result.err for name in ("torn.pdf", "scan.pdf", "plan.docx"))
    assert "screenshot" not in result.err
    assert result.out.startswith("1. fire.pdf")
    for line, words in {
        "search docs lost key": "in quotes",
        "search docs": "either a question",
        "search docs/staff key --id name": "takes no --id",
        "search gone.nw docs key": "gone.nw",
        "search gone key": "gone",
    }.items():
        result = run(line)
        assert (result.code, words in result.err) == (1, True), result.err


def test_pages_are_not_taken_for_their_screenshots(run, folder):
    (folder / "travel.md").write_text("Take the train.")
    result = run("fit docs -o m.nw")
    assert (result.code, "'nearwise search'" in result.err) == (1, True)
    with pytest.warns(UserWarning, match="utf-16"):
        dataset = read_dataset(Serve(data=folder))
    client = TestClient(create_app("docs", dataset, None, None), "http://localhost:8000")
    found = client.post("/search", json={"text": "stairs", "k": 1}).json()
    assert "fire.pdf" in json.dumps(found)


def test_judgements_name_the_files_of_a_folder(run, folder):
    rows = [("Where do I park?", "bikes"), ("A baby is due", "leave"), ("Locked out", "Keys")]
    pd.DataFrame(rows, columns=["question", "document"]).to_csv("asked.csv", index=False)
    assert "3 queries and 4 documents" in run("fit asked.csv --documents docs -o m.nw").out
    Path("new.txt").write_text("a baby is due\nwhere can I park\n")
    found = json.loads(run("search m.nw docs --query new.txt -k 1 --json").out)
    assert [row["id"] for row in found] == ["staff/leave.md", "bikes.html"]
    with pytest.warns(UserWarning, match="utf-16"):
        assert list(nw.read_documents("docs")) == [
            "bikes.html",
            "fire.pdf",
            "Keys.TXT",
            "staff/leave.md",
        ]


def test_a_question_in_the_file_finds_its_answer_with_or_without_a_fit(run):
    rng = np.random.default_rng(0)
    faq = pd.DataFrame({"question": random_texts(rng, 20, 10), "answer": random_texts(rng, 20, 20)})
    faq[:19].to_csv("faq.csv", index=False)
    run("fit faq.csv -o faq.nw")
    faq.to_csv("faq.csv", index=False)
    for model in "faq.nw", "":
        found = json.loads(run(f"search {model} faq.csv --query faq.csv -k 1 --json").out)
        assert [row["text"] for row in found] == faq["answer"].tolist()


def test_a_catalogue_with_empty_columns_and_rows_is_searched_by_its_text(run):
    rows = []
    for name in "oak", "elm", "ash":
        rows += [{"Title": f"{name} lamp", "Body (HTML)": f"A lamp of {name}."}, {}, {}]
    table = pd.DataFrame(rows).assign(**{f"Label {n}": None for n in range(12)})
    table["Image Src"] = [f"https://example.org/a/long/path/to/{n}.jpg" for n in range(9)]
    table.to_csv("shop.csv", index=False)
    assert best(run, "shop.csv elm")["text"] == "elm lamp A lamp of elm."
