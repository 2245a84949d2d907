"""Where the table lies in a grid: its header, its rows, and why each other line is skipped."""

import re
from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from nearwise.encode.tables import dates, numbers
from nearwise.encode.tables.spelling import MEASUREMENT, name_key
from nearwise.io.read.grid import Grid
from nearwise.io.read.headers import (
    HEAD,
    continues_header,
    find_start,
    is_blank,
    is_number,
    joined_names,
    units_in,
)

_HEAD_CELLS = 20_000  # that the header is found by
_MOST_HEADER_LINES = 3
_LABELLED_NOTE = re.compile(r"(?i)(data )?(source|note)s?\s*:|[©*†]+\s|```")
_SENTENCE = re.compile(r".*: |(\S+ ){4}|\(\d+ rows?\b")
_TOTALS = {"total", "totals", "grand total", "sum"}


class Skip(StrEnum):
    EMPTY = "empty"
    COMMENT = "comment"
    TITLE = "title"
    UNITS = "units"
    MORE_HEADER = "further header"
    REPEATED_HEADER = "repeated header"
    NOTE = "note"
    TOTALS = "row of totals"


_ROW, _HEADER = "", "header"


class Layout(NamedTuple):
    header: int
    """Its line, or 0."""
    names: list[str]
    units: list[str]
    rows: np.ndarray
    skipped: dict[Skip, np.ndarray]
    """For each cause, the records. With the header and `rows` they are all of the grid."""


def find_layout(
    grid: Grid, header: int | None, expected: Collection[str], had_none: bool
) -> Layout:
    """`header` is a line, 0 for none, or None to find it. `expected` names help with that, and
    so does knowing that the fitted file `had_none`.
    """
    header = grid.reading.header if header is None else header
    counts, ends = grid.filled()
    causes = np.full(len(counts), _ROW, object)
    causes[counts == 0] = Skip.EMPTY
    kept = np.flatnonzero(counts)
    is_one_text = grid.reading.header == 0  # Every line of such a file is a row.
    for record in () if is_one_text else kept[:HEAD]:  # A comment may hold the separator.
        is_on_rows = len(kept) < 2 or any(map(is_number, grid.cells(kept[1])))
        is_header = is_on_rows and counts[record] > 1 and ends[record] >= np.median(ends[kept])
        if is_header or not grid.cells(record)[0].startswith("# "):  # NumPy's header has a #.
            break
        causes[record], kept = Skip.COMMENT, kept[1:]
    if not len(kept):
        raise ValueError("it is empty")
    top = None
    if header:
        top = int(np.searchsorted(grid.lines, header, side="right")) - 1
        if top >= len(counts) or not counts[top]:
            raise ValueError(f"line {header}, which header= names, is empty")
        kept = np.r_[top, kept[kept > top]]
    kept = kept[: max(22, min(HEAD, _HEAD_CELLS // ends.max()))]
    head = [grid.cells(record) for record in kept]
    start, has_header = (0, True) if header else find_start(head, expected, header == 0, had_none)
    causes[: kept[start]][causes[: kept[start]] == _ROW] = Skip.TITLE
    names, units = [str(place) for place in range(ends[kept[start:]].max())], list[str]()
    if has_header:
        top = kept[start]
        names, units, more = _read_header(head[start:])
        causes[kept[start : start + 1 + len(more)]] = [_HEADER, *more]
        last_named = max(place for place, name in enumerate(names) if name)
        width = max(ends[causes == _ROW].max(initial=0), last_named + 1)
        names = [name or f"unnamed {place}" for place, name in enumerate(names[:width])]
    _mark_non_rows(grid, causes, counts, top, len(names))
    rows = np.flatnonzero(causes == _ROW)
    if len(long := rows[ends[rows] > len(names)]):
        raise ValueError(
            f"its rows do not line up: line {grid.lines[long[0]]} has {ends[long[0]]} cells, but "
            f"there are {len(names)} columns; check its quotes, or pass separator= or header="
        )
    found = (cause for cause in pd.unique(causes) if cause not in (_ROW, _HEADER))
    skipped = {Skip(cause): np.flatnonzero(causes == cause) for cause in found}
    return Layout(0 if top is None else int(grid.lines[top]), names, units, rows, skipped)


def _read_header(records: list[list[str]]) -> tuple[list[str], list[str], list[Skip]]:
    """From the header and the records below it: names, units, and what the next records are."""
    names, units, more = records[0], list[str](), list[Skip]()
    for place, cells in enumerate(records[1:_MOST_HEADER_LINES], 1):
        rest = [other for other in records[place + 1 :] if other != records[0] and any(other[1:])]
        if cells == records[0]:
            break
        has_own_names = len(set(names)) == len(names)
        found = units_in(cells, rest) if rest and not units else []
        if not (found and has_own_names) and continues_header(names, cells, rest):
            names = names if more else joined_names(names, cells)
            more.append(Skip.MORE_HEADER)
        elif found:
            units = found
            more.append(Skip.UNITS)
        else:
            break
    below = [cells for cells in records[1 + len(more) :] if any(cells[1:])]
    is_shifted = all(len(cells) == len(names) + 1 for cells in below)
    if len(names) > 1 and is_shifted and any(cells[-1] for cells in below):
        names = ["", *names]  # R leaves its column of row names out of the header.
    return names, units, more


def _mark_non_rows(
    grid: Grid, causes: np.ndarray, counts: np.ndarray, top: int | None, width: int
) -> None:
    """Notes, the header again, and a last row of totals."""
    rows = np.flatnonzero(causes == _ROW)
    if not len(rows):
        raise ValueError("it has no rows under its header")
    if width == 1:
        return
    firsts = pd.Series(grid.column(rows, 0)).astype("string").fillna("").set_axis(rows)
    if top is not None:
        names = grid.cells(top)
        for record in rows[(firsts == names[0]).to_numpy(bool) & (counts[rows] == counts[top])]:
            if grid.cells(record) == names:
                causes[record] = Skip.REPEATED_HEADER
    is_lone = (counts[rows] == 1) & (firsts != "").to_numpy(bool)
    if is_lone.any() and not is_lone.all():
        _mark_notes(grid, causes, firsts, is_lone)
    rows = np.flatnonzero(causes == _ROW)
    if len(rows) > 2 and _TOTALS & {name_key(cell).rstrip(":") for cell in grid.cells(rows[-1])}:
        parsed = (numbers.parse(pd.Series(grid.column(rows, place))) for place in range(width))
        columns = (column.under(mark) for column in parsed for mark in ".,")
        if any(v[-1] and np.isclose(v[-1], np.nansum(v[:-1]), rtol=1e-3) for v in columns):
            causes[rows[-1]] = Skip.TOTALS


def _mark_notes(grid: Grid, causes: np.ndarray, firsts: pd.Series, is_lone: np.ndarray) -> None:
    """A row with only its first cell is a record, unless that cell cannot belong to its column.

    So it is a note if it is words among numbers or dates. Among other text, it must follow the
    last fuller row, and either call itself a note or be a sentence that is set off from the table.
    """
    usual = firsts[~is_lone & (firsts != "")][:HEAD].tolist()
    are_values = 2 * sum(map(_is_value, usual)) > len(usual)
    are_sentences = 4 * sum(map(bool, map(_SENTENCE.match, usual))) > len(usual)
    last_full, widths = firsts.index[~is_lone][-1], np.diff(grid.starts)
    gaps = last_full + np.flatnonzero(causes[last_full:] == Skip.EMPTY)
    for record, cell in firsts[is_lone].items():
        is_bare = grid.stored is None and widths[record] == 1  # It has no separators.
        is_set_off = is_bare or (len(gaps) > 0 and gaps[0] < record)
        is_sentence = bool(_SENTENCE.match(cell)) and not are_sentences
        if cell.startswith("# ") and (is_bare or are_values):
            causes[record] = Skip.COMMENT
        elif are_values:
            if not (_is_value(cell) or is_blank(cell) or _is_code(cell)):
                causes[record] = Skip.NOTE
        elif record > last_full and (_LABELLED_NOTE.match(cell) or (is_set_off and is_sentence)):
            causes[record] = Skip.NOTE


def _is_value(cell: str) -> bool:
    key = cell.lower()
    return is_number(cell) or bool(
        re.fullmatch(MEASUREMENT, key) or dates.look_like_dates([key])[0]
    )


def _is_code(cell: str) -> bool:
    """Such as A17, which may be an id among numbered ones."""
    return " " not in cell and any(map(str.isdigit, cell))
