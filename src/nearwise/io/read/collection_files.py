"""Queries or documents in a file: their texts or vectors, and their ids."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise.core.notices import quiet, warn
from nearwise.encode.tables.reading import Reading
from nearwise.encode.tables.spelling import column_key
from nearwise.encode.text.ngrams import UNSPACED
from nearwise.io.read import parquet
from nearwise.io.read.arrays import check_arrays
from nearwise.io.read.documents import SUFFIXES, read_documents
from nearwise.io.read.folders import walk
from nearwise.io.read.tables import Table, errors_of
from nearwise.io.read.text import format_of, read_text

QUERIES, DOCUMENTS = "queries", "documents"
FILE = "file"
"""What the ids of a folder's documents are called."""
TEXT_NAMES = {
    QUERIES: ("question", "query", "questions", "queries"),
    DOCUMENTS: ("answer", "document", "passage", "response", "answers", "documents"),
}
ID_NAMES = {
    QUERIES: ("query id", "question id", "q id"),
    DOCUMENTS: (
        "corpus id", "doc id", "document id", "passage id", "answer id", "p id", "doc no",
    ),
}  # fmt: skip
_BODY_NAMES = "text", "body", "content", "contents", "abstract"
_KNOWN = (*sum([*TEXT_NAMES.values(), *ID_NAMES.values()], ()), *_BODY_NAMES, "id", "title")
_SHORTEST_BESIDE_TEXT = 8  # Fewer numbered columns are more likely ratings than an embedding.


class Columns(NamedTuple):
    """Those that the user named. Each counts in the files that have it."""

    id: str | None = None
    query: str | None = None
    document: str | None = None
    grade: str | None = None


class Collection(NamedTuple):
    path: Path
    ids: np.ndarray
    """Strings, or else the numbers of the rows."""
    texts: list[str] | None
    vectors: np.ndarray | None
    table: Table | None = None
    id_column: str | None = None
    text_column: str | None = None
    has_answers: bool = False
    """Whether the file has a question and its answer on each row."""

    def at(self, rows: np.ndarray) -> "Collection":
        """These rows. The table stays whole."""
        return self._replace(
            ids=self.ids[rows],
            texts=self.texts and [self.texts[row] for row in rows],
            vectors=None if self.vectors is None else self.vectors[rows],
        )

    def content(self, *, prefer_vectors: bool) -> Any:
        is_vectors = self.texts is None or (prefer_vectors and self.vectors is not None)
        return self.vectors if is_vectors else self.texts


def read_collection(path: Path, side: str, columns: Columns, reading: Reading) -> Collection:
    """Of a table of questions and answers, the documents are the different answers."""
    if is_folder_of_documents(path):
        texts = read_documents(path, encoding=reading.encoding)
        return Collection(
            path, np.array(list(texts), object), list(texts.values()), None, None, FILE
        )
    if format_of(path) in (".npy", ".npz"):
        return _from_arrays(path, side, columns)
    if format_of(path) == ".txt" and reading.separator is None and reading.header is None:
        with errors_of(path):
            lines = read_text(path, reading.encoding).content.rstrip().split("\n")
            if lines == [""]:
                raise ValueError("it is empty")
        if 2 * sum("\t" in line.strip() for line in lines) <= sum(map(bool, lines)):
            return Collection(path, np.arange(len(lines)), [*map(str.strip, lines)], None)
        reading = replace(reading, separator="\t", quote=reading.quote or "")
    return _from_table(_table(path, columns, reading), side, columns)


def is_folder_of_documents(path: Path) -> bool:
    """Otherwise a folder is a Parquet table, which may have a README."""
    if not path.is_dir():
        return False
    suffixes = [Path(name).suffix.lower() for name, _ in walk(path)]
    n_parts = sum(suffix in parquet.SUFFIXES for suffix in suffixes)
    return not n_parts or sum(suffix in SUFFIXES for suffix in suffixes) > n_parts + 1


def has_questions_and_answers(path: Path, reading: Reading) -> bool:
    with quiet():
        return path.is_file() and all(_pair(_table(path, Columns(), reading), Columns()))


def plain_name(name: str) -> str:
    """What "query-id", "Query_ID" and "queryId" have in common."""
    return re.sub("[- ]", "", column_key(name))


def find_column(table: Table, given: str | None, usual: Iterable[str] = ()) -> str | None:
    if given and (name := table.find(given)):
        return name
    names = {plain_name(name): name for name in reversed(table.names)}
    return next((names[key] for key in map(plain_name, usual) if key in names), None)


def check_ids(collection: Collection, rows: np.ndarray) -> None:
    """`rows` are those of its table that the collection holds."""
    if not (table := collection.table) or not collection.id_column:
        return
    ids, path = pd.Index(collection.ids), collection.path
    if len(empty := rows[ids == ""]):
        raise ValueError(f"{path} has no id on {table.place(empty[0])}. Give every row one.")
    if ids.has_duplicates:
        repeated = ids[ids.duplicated()][0]
        first, second = map(table.place, rows[ids == repeated][:2])
        raise ValueError(
            f"{path} has the id {repeated!r} on {first} and again on {second}. Give each row its "
            "own, or name another column with id_column=."
        )


def _table(path: Path, columns: Columns, reading: Reading) -> Table:
    # No names are `expected`: they are common words, which sentences would seem to hold too.
    table = Table(path, reading)
    if table.reading.separator == " " != reading.separator and _is_text(table, table.names[-1]):
        table = Table(path, reading := replace(reading, separator="\t"))  # Spaces part its words.
    is_named = find_column(table, None, [*filter(None, columns), *_KNOWN])
    if is_named or reading.header is not None or not table.lines.get("header"):
        return table
    # Where every cell is text, `Table` takes the first line for a header, as "q1<TAB>Why?".
    is_numbered = len(table.names) == 2 and re.search(r"\d", table.names[0])
    if is_numbered or any(len(name.split()) > 3 or name.endswith("?") for name in table.names):
        return Table(path, replace(reading, header=0))
    return table


def _pair(table: Table, columns: Columns) -> tuple[str | None, str | None]:
    question = find_column(table, columns.query, TEXT_NAMES[QUERIES])
    answer = find_column(table, columns.document, TEXT_NAMES[DOCUMENTS])
    return (question, answer) if question != answer else (None, None)


def _from_table(table: Table, side: str, columns: Columns) -> Collection:
    pair, given = _pair(table, columns), columns.query if side == QUERIES else columns.document
    has_answers, id_column = all(pair), _id_column(table, side, columns.id)
    named = pair[0 if side == QUERIES else 1] if has_answers else find_column(table, given)
    body = named or find_column(table, None, [*_BODY_NAMES, *TEXT_NAMES[side]])
    # Beside both a question and an answer, only a vector's name can tell whose it is.
    numbered = _vector_columns(table, id_column, str(body) if has_answers else "")
    taken = {id_column, *numbered}
    others = [name for name in table.names if name not in taken]
    if body is None:
        body, id_column = _guessed_columns(table, others, id_column, bool(numbered))
    if body and len(numbered) < _SHORTEST_BESIDE_TEXT:
        numbered = []
    elif not (body or numbered):
        numbered = [name for name in others if name != id_column and table.text(name).any()]
    if not body and len(numbered) < 2:
        raise ValueError(f"{table.path} has neither a column of text nor vectors.")
    texts = None if body is None else table.text(body)
    if body and not named and (title := find_column(table, None, ["title"])) not in (None, body):
        texts = (table.text(str(title)) + " " + texts).str.strip()
    rows = np.arange(len(table))
    collection = Collection(
        table.path,
        table.text(id_column).to_numpy(object) if id_column else rows,
        None if texts is None else texts.tolist(),
        table.values(numbered, allow_text=False).to_numpy(float) if numbered else None,
        table, id_column, body, has_answers,
    )  # fmt: skip
    if has_answers and side == QUERIES:  # Its ids may well be those of the answers.
        return collection
    if has_answers and texts is not None:
        rows = np.flatnonzero(~texts.duplicated() & (texts != ""))
        if not len(rows):
            raise ValueError(f"Column {body!r} of {table.path} is empty.")
        collection = collection.at(rows)
    check_ids(collection, rows)
    return collection


def _id_column(table: Table, side: str, given: str | None) -> str | None:
    usual = [name + plural for name in (*ID_NAMES[side], "id") for plural in ("", "s")]
    if name := find_column(table, given, ["_id", *usual] if "_id" in table.names else usual):
        return name
    alike = (name for name in table.names if re.fullmatch(r"[^.]+([-_ ][iI][dD]|Id|ID)", name))
    known = set(map(plain_name, _KNOWN))
    return next((n for n in alike if plain_name(n) not in known and table.text(n).is_unique), None)


def _vector_columns(table: Table, id_column: str | None, prefix: str) -> list[str]:
    """The longest run of numbers such as `embedding_0`, which is what a list becomes."""
    runs = defaultdict(list)
    for name in (name for name in table.names if name.startswith(prefix)):
        if name != id_column and name[-1:].isdecimal() and not name.startswith("metadata"):
            runs[name.rstrip("0123456789")].append(name)
    longest = max(runs.values(), key=len, default=[])
    return longest if len(longest) > 1 and _is_numbers(table, longest[-1]) else []


def _is_text(table: Table, name: str) -> bool:
    """By its filled cells, since a catalogue may give a product further rows for its pictures."""
    cells = table.text(name)
    return bool(
        cells[cells != ""].head(200).str.contains(r"[^\d\s.,eE+-]").astype(float).mean() > 0.5
    )


def _is_numbers(table: Table, name: str) -> bool:
    """A vector has them in most of its rows, and a catalogue's spare columns do not."""
    return bool((table.text(name).head(200) != "").mean() > 0.5) and not _is_text(table, name)


def _guessed_columns(
    table: Table, names: list[str], id_column: str | None, has_vectors: bool
) -> tuple[str | None, str | None]:
    """The text and the id, where no name tells."""
    first = table.names[0]
    if first == "0" and not id_column and len(table.names) > 1:  # as in TREC's id<TAB>text
        is_word = not table.text(first).str.contains(" ").any()
        is_pair = len(table.names) == 2 and _is_text(table, table.names[1])
        id_column = first if is_word and is_pair else None
    texts = [n for n in names if n != id_column and not n.startswith("metadata")]
    if not (texts := [name for name in texts if _is_text(table, name)]):
        return None, id_column
    # Addresses and codes can be long too, but they have no spaces.
    body = max(texts, key=lambda name: _prose(table.text(name)))
    if has_vectors and not table.text(body).str.contains(" ").any():
        return None, id_column
    if set(texts) - {body, find_column(table, None, ["title"])}:
        warn(
            f"Column {body!r} of {table.path} is used as the text. To use another, pass "
            "query_column= or document_column=."
        )
    return body, id_column


def _prose(cells: pd.Series) -> tuple[float, float]:
    lengths = cells.str.len()
    is_prose = cells.str.contains(" ") | cells.str.contains(UNSPACED.pattern)
    return lengths[is_prose].sum(), lengths.sum()


def _from_arrays(path: Path, side: str, columns: Columns) -> Collection:
    with errors_of(path):
        if format_of(path) == ".npy":
            arrays = {side: np.load(path, mmap_mode="r", allow_pickle=False)}
        else:
            check_arrays(path)
            with path.open("rb") as file:
                arrays = dict(np.load(file, allow_pickle=False))
    matrices = [name for name, a in arrays.items() if a.ndim == 2 and a.dtype.kind in "fiu"]
    given = columns.query if side == QUERIES else columns.document
    chosen = [name for name in (given, side, "X") if name in matrices][:1] or matrices
    if len(chosen) != 1:
        shapes = ", ".join(f"{name} is {array.shape}" for name, array in arrays.items())
        raise ValueError(
            f"{path} must hold one matrix of numbers, or one named {side!r}, but {shapes}."
        )
    vectors = arrays[chosen[0]]
    rows = np.arange(len(vectors))
    beside = {
        name: a.astype(str) if a.dtype.kind == "S" else a
        for name, a in arrays.items()
        if a.shape == rows.shape
    }
    if not beside:
        return Collection(path, rows, None, vectors)
    table = Table(path, frame=pd.DataFrame(beside))
    id_column = _id_column(table, side, columns.id)
    ids = table.text(id_column).to_numpy(object) if id_column else rows
    check_ids(collection := Collection(path, ids, None, vectors, table, id_column), rows)
    return collection
