"""Files that say which documents answer which queries, by their ids or their texts."""

import re
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from nearwise.core.notices import quiet, warn
from nearwise.encode.tables.reading import Reading
from nearwise.engine.hashes import firsts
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
from nearwise.io.read.grades import CLICK_NAMES, GRADE_NAMES, WANTED_NAMES, Place, read_grades
from nearwise.io.read.tables import Table, errors_of, has_grid
from nearwise.io.read.text import format_of, read_text
from nearwise.use.votes import names_of

_HEADINGS = (
    (*ID_NAMES[QUERIES], *TEXT_NAMES[QUERIES], "topic"),
    (*ID_NAMES[DOCUMENTS], *TEXT_NAMES[DOCUMENTS], "doc"),
    (*GRADE_NAMES, *CLICK_NAMES, "label", *WANTED_NAMES),
)
_TREC = re.compile(r"\s*[^\s,;]+[ \t]+(Q0|[\d.]+)[ \t]+\S+[ \t]+-?[\d.]+[ \t]*(\n|$)")
# Short of equal, since a document may add a title to the same text. Equal ids alone prove nothing.
_SAME_WORDS, _SAME_DIRECTION = 0.8, 0.95

_MOST_ABSENT = 0.05  # of the links. Published collections lack a few, and more are a mistake.


def read_links(
    path: Path, queries: Collection, documents: Collection, grade: str | None = None
) -> pd.DataFrame:
    """The row of a `query`, that of a `document`, and a `grade`, for each link."""
    check_ids(queries, np.arange(len(queries.ids)))
    usual = Reading(encoding=queries.table.reading.encoding if queries.table else None)
    cells, place = _trec_cells(path, usual) or _table_cells(path, usual, queries, documents, grade)
    asked = _rows(cells.iloc[:, 0], queries, path, place)
    return _graded(asked, cells.iloc[:, 1], cells.iloc[:, 2:], documents, path, place, grade)


def links_within(
    queries: Collection, documents: Collection, given: str | None, grade: str | None = None
) -> pd.DataFrame | None:
    """As `read_links`, where each query's own row holds its answer, or that document's id.

    The first row of a repeated query takes the links of all. None says that no column has answers.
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

    heads = first_copies(queries)[rows]
    # A score beside an answer is as often its votes, so that name does not count here.
    taken = {name, queries.text_column, queries.id_column}
    taken |= {None if grade else find_column(table, None, ["score"])}
    taken |= {n for n in table.names if queries.vectors is not None and n[-1:].isdecimal()}
    others = pd.DataFrame(
        {n: table.text(n, rows).array for n in table.names if n not in taken}, rows
    )
    return _graded(
        heads, table.text(name).iloc[rows], others, documents, queries.path, place, grade
    )


def first_copies(queries: Collection) -> np.ndarray:
    """For each query, the first row that has the same text."""
    if not queries.texts:
        return np.arange(len(queries.ids))
    return firsts(names_of(queries.texts, len(queries.texts)))


def _graded(
    queries: np.ndarray,
    named: pd.Series,
    others: pd.DataFrame,
    documents: Collection,
    path: Path,
    place: Place,
    grade: str | None,
) -> pd.DataFrame:
    """`named` holds the document of each line, and `others` the rest of its cells."""
    found = _rows(named, documents, path, place, most_absent=_MOST_ABSENT)
    index, is_there = np.column_stack([queries, found]), found >= 0
    grades = read_grades(others, queries, path, place, grade)
    index, values = grades.of_links(index, is_there, len(documents.ids))
    return pd.DataFrame({"query": index[:, 0], "document": index[:, 1], "grade": values})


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


def _trec_cells(path: Path, usual: Reading) -> tuple[pd.DataFrame, Place] | None:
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
    cells = pd.DataFrame(lines.values()).drop(columns=1).set_axis([0, 1, "grade"], axis=1)
    return cells, lambda link: f"line {list(lines)[link]}"


def _table_cells(
    path: Path, fitted: Reading, queries: Collection, documents: Collection, grade: str | None
) -> tuple[pd.DataFrame, Place]:
    """The query and the document come first. The other columns have their names, or "grade"."""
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
    is_unnamed = None in named[:2]
    order = [rest.pop(0) if n is None and rest else n for n in named[:2]]
    if None in order:
        raise ValueError(f"{path} needs a column of queries and one of documents.")
    rest = [column for column in cells if column not in order]
    names = [cells.iloc[0][column] for column in rest]
    if named[2] is None and is_unnamed:
        names = ["grade"] * len(rest)
    elif named[2] is not None and first[named[2]] == "label":
        names[rest.index(named[2])] = "grade"
    elif named[2] is None and rest and not grade:
        warn(f"{path} has no column named score or grade, so every link counts as relevant.")
    cells = cells.iloc[int(has_header) :][order + rest].set_axis([0, 1, *names], axis=1)
    skipped = len(table) - len(cells)
    return cells, lambda link: table.place(link + skipped)


def _telling_id(collection: Collection) -> str:
    """The name of its ids, if that says whose they are, as "page_id" does."""
    name = plain_name(collection.id_column or "")
    return "" if name in ("id", "ids") else name


def _found(cells: pd.Series, collection: Collection) -> np.ndarray:
    """Rows by id, or by text if more are known that way. -1 is unknown."""
    keys, table = [collection.ids.astype(str).tolist(), collection.texts], collection.table
    if table and collection.text_column and len(table) == len(collection.ids):
        keys.append(table.text(collection.text_column).tolist())  # without any title
    if collection.path.is_dir() and not table:  # A file may go by less than its whole path.
        paths = [PurePosixPath(name) for name in collection.ids]
        short = (
            [str(p.with_suffix("")) for p in paths],
            [p.name for p in paths],
            [p.stem for p in paths],
        )
        keys += [names for names in short if len(set(names)) == len(names)]
        cells = cells.str.replace("\\", "/").str.removeprefix("./")
        keys.append([f"{collection.path.resolve().name}/{path}" for path in paths])
    best = np.full(len(cells), -1)
    for names in filter(None, keys):
        if (best < 0).any():
            rows = dict(zip(reversed(names), reversed(range(len(names))), strict=True)) | {"": -1}
            found = np.array([rows.get(cell, -1) for cell in cells.tolist()])
            best = found if (found >= 0).sum() > (best >= 0).sum() else best
    return best


def _rows(
    cells: pd.Series, collection: Collection, path: Path, place: Place, most_absent: float = 0.0
) -> np.ndarray:
    """Up to the share `most_absent` of the cells may name nothing, and get -1."""
    rows, last = _found(cells, collection), len(collection.ids) - 1
    numbers = f"has no ids, so its rows are numbered from 0 to {last}"
    unknown = np.flatnonzero(rows < 0)
    # A row number that is too high more likely shows that the links count from 1.
    if 0 < len(unknown) <= most_absent * len(rows) and (
        collection.id_column or not cells.str.isdecimal().all()
    ):
        warn(
            f"Left out {len(unknown)} of the {len(rows)} links, whose documents are not in "
            f"{collection.path}. The first is {cells.iloc[unknown[0]][:80]!r}, on "
            f"{place(unknown[0])} of {path}."
        )
    elif len(unknown):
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
