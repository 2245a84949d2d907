"""Files that say which documents answer which queries, by their ids or their texts."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from nearwise.core.notices import quiet, warn
from nearwise.encode.tables.reading import Reading
from nearwise.io.read import workbooks
from nearwise.io.read.collection_files import (
    DOCUMENTS,
    ID_NAMES,
    QUERIES,
    TEXT_NAMES,
    Collection,
    check_ids,
    find_column,
    plain_name,
)
from nearwise.io.read.tables import Table, as_floats, errors_of, first_of, has_grid
from nearwise.io.read.text import format_of, read_text

_GRADE_NAMES = "score", "grade", "relevance", "rel", "relevant", "label"
_HEADINGS = (
    (*ID_NAMES[QUERIES], *TEXT_NAMES[QUERIES], "topic"),
    (*ID_NAMES[DOCUMENTS], *TEXT_NAMES[DOCUMENTS], "doc"),
    _GRADE_NAMES,
)
_TREC = re.compile(r"\s*[^\s,;]+[ \t]+(Q0|[\d.]+)[ \t]+\S+[ \t]+-?[\d.]+[ \t]*(\n|$)")
# Short of equal, since a document may add a title to the same text. Equal ids alone prove nothing.
_SAME_WORDS, _SAME_DIRECTION = 0.8, 0.95

_Place = Callable[[int], str]
"""The number of a link -> where it stands in its file."""


def read_links(path: Path, queries: Collection, documents: Collection) -> pd.DataFrame:
    """The row of a `query`, that of a `document`, and a `grade`, for each line."""
    check_ids(queries, np.arange(len(queries.ids)))
    usual = Reading(encoding=queries.table.reading.encoding if queries.table else None)
    cells, place = _trec_cells(path, usual) or _table_cells(path, usual, queries, documents)
    return pd.DataFrame(
        {
            "query": _rows(cells[0], queries, path, place),
            "document": _rows(cells[1], documents, path, place),
            "grade": _grades(cells[2], path, place) if 2 in cells else 1.0,
        }
    )


def links_within(
    queries: Collection, documents: Collection, given: str | None
) -> pd.DataFrame | None:
    """As `read_links`, where each query's own row holds its answer, or that document's id.

    None says that no column holds answers.
    """
    usual = _telling_id(documents), *_HEADINGS[1]
    if not (table := queries.table) or not (name := find_column(table, given, usual)):
        return None
    if queries.path.samefile(documents.path):
        name = documents.text_column or name
    asked = table.text(queries.text_column) if queries.text_column else pd.Series(range(len(table)))
    rows = np.flatnonzero((table.text(name) != "") & (asked != ""))

    def place(link: int) -> str:
        return table.place(rows[link])

    # A score beside an answer is as often its votes, so only these names count.
    grade = find_column(table, None, ["grade", "relevance"])
    links = pd.DataFrame(
        {
            "query": rows,
            "text": asked.to_numpy()[rows],
            "document": _rows(table.text(name).iloc[rows], documents, queries.path, place),
            "grade": _grades(table.text(grade).iloc[rows], queries.path, place) if grade else 1.0,
        }
    )
    # Each copy of a question has all of its answers, or they would be each other's negatives.
    return links[["query", "text"]].merge(links.drop(columns="query").drop_duplicates())


def rows_of_themselves(queries: Collection, documents: Collection) -> np.ndarray:
    """For each query, the document with its id and nearly its text or vector, or else -1."""
    found = np.full(len(queries.ids), -1)
    is_one_file = queries.path.samefile(documents.path) and format_of(queries.path) != ".npz"
    if documents.has_answers or not (is_one_file or (queries.id_column and documents.id_column)):
        return found
    alike = pd.Index(documents.ids).get_indexer(queries.ids)
    for row in np.flatnonzero(alike >= 0):
        if queries.texts and documents.texts:
            texts = queries.texts[row], documents.texts[alike[row]]
            a, b = (set(re.findall(r"\w+", text.casefold())) for text in texts)
            found[row] = alike[row] if len(a & b) > _SAME_WORDS * len(a | b) else -1
        elif queries.vectors is not None and documents.vectors is not None:
            u, v = queries.vectors[row].astype(float), documents.vectors[alike[row]].astype(float)
            if len(u) == len(v) and u @ v > _SAME_DIRECTION * np.sqrt((u @ u) * (v @ v)):
                found[row] = alike[row]
    return found


def _trec_cells(path: Path, usual: Reading) -> tuple[pd.DataFrame, _Place] | None:
    """TREC's lines of query, round, document and grade, which any white space may part."""
    if not has_grid(path) or format_of(path) in workbooks.SUFFIXES:
        return None
    with errors_of(path), quiet():  # If it is a table, it is read again.
        text = read_text(path, usual=usual.encoding).content
    if not (first := _TREC.match(text)) or first[0].count("\t") == 2:  # or an id with a space
        return None
    lines = {n: line.split() for n, line in enumerate(text.split("\n"), 1) if line.strip()}
    if odd := next((number for number, cells in lines.items() if len(cells) != 4), None):
        raise ValueError(
            f"Line {odd} of {path} has {len(lines[odd])} cells. Each line of TREC qrels has "
            "four: a query, 0, a document and a grade."
        )
    cells = pd.DataFrame(lines.values()).drop(columns=1).set_axis(range(3), axis=1)
    return cells, lambda link: f"line {list(lines)[link]}"


def _table_cells(
    path: Path, fitted: Reading, queries: Collection, documents: Collection
) -> tuple[pd.DataFrame, _Place]:
    """The columns are put in the order of query, document and any grade."""
    table = Table(path, Reading(header=0), fitted)
    cells = table.all_text()
    cells = cells.set_axis(range(cells.shape[1]), axis=1)
    if cells.shape[1] < 2:
        raise ValueError(f"{path} has one column, and each line needs a query and a document.")
    first = [plain_name(cell) for cell in cells.iloc[0]]
    id_names = [_telling_id(queries), _telling_id(documents)]
    id_names = ["", ""] if id_names[0] == id_names[1] else id_names
    named = [
        next((first.index(key) for key in map(plain_name, usual) if key and key in first), None)
        for usual in ((id_names[0], *_HEADINGS[0]), (id_names[1], *_HEADINGS[1]), _HEADINGS[2])
    ]
    has_header = len(cells) > len(table) or named != [None] * 3
    if not has_header and not any(map(str.isdecimal, first)):
        sides = enumerate([queries, documents])
        if has_header := all((_found(cells[n][:1], side) < 0).all() for n, side in sides):
            warn(
                f"{table.place(0).capitalize()} of {path} was read as a header, because it names "
                "no known id."
            )
    rest = [column for column in cells if column not in named]
    if None in named[:2] and len(cells.columns) > 3:
        raise ValueError(
            f"{path} has {cells.shape[1]} columns. Keep a query, a document and a grade, or give "
            "them the header query-id, corpus-id, score."
        )
    if None not in named[:2] and named[2] is None and rest:
        warn(f"{path} has no column named score or grade, so every link counts as relevant.")
        rest = []
    order = [rest.pop(0) if n is None and rest else n for n in named]
    if None in order[:2]:
        raise ValueError(f"{path} needs a column of queries and one of documents.")
    cells = cells.iloc[int(has_header) :][[n for n in order if n is not None]]
    skipped = len(table) - len(cells)
    return cells.set_axis(range(cells.shape[1]), axis=1), lambda link: table.place(link + skipped)


def _telling_id(collection: Collection) -> str:
    """The name of its ids, if that says whose they are, as "page_id" does."""
    name = plain_name(collection.id_column or "")
    return "" if name in ("id", "ids") else name


def _found(cells: pd.Series, collection: Collection) -> np.ndarray:
    """Rows by id, or by text if more are known that way. -1 is unknown."""
    keys, table = [collection.ids.astype(str).tolist(), collection.texts], collection.table
    if table and collection.text_column and len(table) == len(collection.ids):
        keys.append(table.text(collection.text_column).tolist())  # without any title
    best = np.full(len(cells), -1)
    for names in filter(None, keys):
        if (best < 0).any():
            rows = dict(zip(reversed(names), reversed(range(len(names))), strict=True)) | {"": -1}
            found = np.array([rows.get(cell, -1) for cell in cells.tolist()])
            best = found if (found >= 0).sum() > (best >= 0).sum() else best
    return best


def _rows(cells: pd.Series, collection: Collection, path: Path, place: _Place) -> np.ndarray:
    rows, last = _found(cells, collection), len(collection.ids) - 1
    numbers = f"has no ids, so its rows are numbered from 0 to {last}"
    if len(unknown := np.flatnonzero(rows < 0)):
        cell = cells.iloc[unknown[0]]
        cause = (
            f"has no such {'text' if ' ' in cell else 'id'}. Correct the line, or check id_column="
        )
        if not collection.id_column and " " not in cell:
            is_array = format_of(collection.path) in (".npy", ".npz")
            mend = "save them as ids in a .npz file" if is_array else "pass id_column=COL"
            cause = f"{numbers}. To use names, {mend}"
        more = f" {len(unknown) - 1} more links have the same problem." if len(unknown) > 1 else ""
        raise ValueError(
            f"On {place(unknown[0])}, {path} names {cell[:80]!r}, but {collection.path} "
            f"{cause}.{more}"
        )
    if not collection.id_column and cells.str.isdecimal().all() and rows.all():
        warn(
            f"{collection.path} {numbers}. No link names row 0, so check that the links do not "
            "count from 1."
        )
    return rows


def _grades(cells: pd.Series, path: Path, place: _Place) -> np.ndarray:
    """TREC marks spam and broken pages by grades below 0."""
    text = cells.str.lower().replace({"true": "1", "yes": "1", "false": "0", "no": "0"})
    grades = as_floats(text.str.replace(",", "."))
    if (link := first_of(~np.isfinite(grades))) is not None:
        raise ValueError(
            f"On {place(link)}, {path} has the grade {cells.iloc[link][:40]!r}. Write a number, "
            "with 0 for a document that is not relevant."
        )
    return np.maximum(grades, 0)
