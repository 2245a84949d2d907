import gzip
import json

import numpy as np
import pandas as pd
import pytest

from nearwise.encode.tables.reading import UNSET
from nearwise.io.read.collection_files import Columns, read_collection
from nearwise.io.read.link_files import links_within, read_links, rows_of_themselves

TEXTS = ['Why is the "sky" blue?', "Where, and when, do swifts sleep?"]


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        content = text.encode()
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return tmp_path / name

    return write


def read(path, side="documents", **columns):
    return read_collection(path, side, Columns(**columns), UNSET)


BEIR = [
    {"_id": "007", "title": "Why is", "text": 'the "sky" blue?', "metadata": {"v": [0.5] * 9}},
    {"_id": "7", "title": "", "text": TEXTS[1], "metadata": {}},
]


@pytest.mark.parametrize(
    ("name", "text", "ids"),
    [
        ("a.jsonl.gz", "\n".join(map(json.dumps, BEIR)), ["007", "7"]),
        ("a.txt", "\n".join(TEXTS) + "\n\n", [0, 1]),
        ("a.txt", f"q1\t{TEXTS[0]}\nq2\t{TEXTS[1]}\n", ["q1", "q2"]),
        ("a.tsv", f"007\t{TEXTS[0]}\n7\t{TEXTS[1]}\n", ["007", "7"]),
        ("a.tsv", f"sky\t{TEXTS[0]}\nswift\t{TEXTS[1]}\n", ["sky", "swift"]),
        ("a.csv", pd.DataFrame({"Remark": TEXTS, "page_id": ["01", "1"]}), ["01", "1"]),
        ("a.csv", pd.DataFrame({"body": TEXTS}), [0, 1]),
    ],
)
def test_texts_and_ids_are_read_as_typed(write, name, text, ids):
    found = read(write(name, text if isinstance(text, str) else text.to_csv(index=False)))
    assert (found.texts, found.ids.tolist(), found.vectors) == (TEXTS, ids, None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("question\nhow do I pay\nwho is the boss\n", ["how do I pay", "who is the boss"]),
        ("q1\tthe answer, text, id\nq2\ta query\n", ["the answer, text, id", "a query"]),
        ("id,title,description\n1,Hat,red and warm\n", ["Hat red and warm"]),
    ],
)
def test_no_word_of_a_text_is_lost(write, text, expected):
    assert read(write("a.csv", text), "queries").texts == expected


def test_vectors_are_read_with_any_ids(tmp_path):
    X, ids = np.random.default_rng(0).normal(size=(3, 4)), ["01", "1", "b"]
    np.save(tmp_path / "a.npy", X)
    np.savez(tmp_path / "a.npz", documents=X, queries=-X, document_ids=ids, query_ids=[4, 5, 6])
    frame = pd.DataFrame({"id": ids, "embedding": list(X), "year": 2020})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    pd.DataFrame(X).to_csv(tmp_path / "a.csv", index=False, header=False)
    for suffix in "npy", "csv", "npz", "parquet", "jsonl":
        found = read(tmp_path / f"a.{suffix}")
        np.testing.assert_allclose(found.vectors, X, atol=1e-9)
        assert found.ids.tolist() == ([0, 1, 2] if suffix in ("npy", "csv") else ids)
    assert isinstance(read(tmp_path / "a.npy").vectors, np.memmap)
    assert read(tmp_path / "a.npz", "queries").ids.tolist() == ["4", "5", "6"]


@pytest.fixture
def sides(write):
    return (
        read(write("q.csv", "id,text\n1,first one\n01,second one\n"), "queries"),
        read(write("d.csv", "id,text\n7,an oak\n007,an elm\nx y,an ash\n")),
    )


@pytest.mark.parametrize(
    ("text", "grades"),
    [
        ("query-id\tcorpus-id\tscore\n01\t7\t2\n1\t007\t0\n", [2, 0]),
        ("score,corpus-id,query-id\n2,7,01\n0,007,1\n", [2, 0]),
        ("01 0  7\t2\n\n1\tQ0\t007 -2\n", [2, 0]),
        ("01,7,2\n1,007,0\n", [2, 0]),
        ("01 7\n1 007\n", [1, 1]),
        ("doc,qid\n7,01\n007,1\n", [1, 1]),
        ("question,answer\nsecond one,an oak\nfirst one,an elm\n", [1, 1]),
    ],
)
def test_each_form_of_links_names_the_same_rows(write, sides, text, grades):
    links = read_links(write("links.txt", text), *sides)
    assert links.to_dict("list") == {"query": [1, 0], "document": [0, 1], "grade": grades}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("query-id,corpus-id\n1,7\n\n1,07\n", r"line 4, .*links.txt names '07', but .*d.csv"),
        ("1 0 7 1\n\n2 0 7 1\n", r"line 3, .*links.txt names '2', but .*q.csv"),
        ("3,8\n1,7\n", r"line 1, .*names '3'"),
        ("1 0 7 1\n1 0 7\n", "Line 2 .* has 3 cells"),
        ("1\tx y\t1\n1\t7\thigh\n", "line 2, .* grade 'high'"),
        ("1 Q0 7 1 0.9 run\n", "has 6 columns"),
    ],
)
def test_a_bad_link_is_named_with_its_line(write, sides, text, message):
    with pytest.raises(ValueError, match=message):
        read_links(write("links.txt", text), *sides)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'id,text\na,"two\nlines"\na,again\n'),
        ("a.jsonl", '\n{"_id": "a", "text": "x"}\n\n{"_id": "a", "text": "y"}\n'),
    ],
)
def test_a_repeated_id_is_named_with_both_lines(write, name, text):
    with pytest.raises(ValueError, match=f"{name} has the id 'a' on line 2 and again on line 4"):
        read(write(name, text))


def test_equal_answers_are_one_document_and_a_repeated_question_is_one_query(write):
    path = write("a.csv", "Question,Answer\nwhy,oak\nhow,oak\nwhy,elm\nwho,\n")
    queries, documents = read(path, "queries"), read(path)
    assert (documents.texts, documents.ids.tolist()) == (["oak", "elm"], [0, 2])
    links = links_within(queries, documents, None)[["query", "document"]]
    assert sorted(links.to_numpy().tolist()) == [[0, 0], [0, 1], [1, 0]]


def test_a_query_is_a_document_only_if_id_and_text_agree(write, sides):
    queries = read(write("q.csv", "id,text\n007,An elm.\n7,a birch\n8,an ash\n"), "queries")
    assert rows_of_themselves(queries, sides[1]).tolist() == [1, -1, -1]
