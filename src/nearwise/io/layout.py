"""Where the table lies in a grid: its header, its rows, and why each other line is skipped."""

import re
from collections.abc import Collection
from itertools import islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise.io.grid import Grid
from nearwise.tasks.tables import numbers
from nearwise.tasks.tables.spelling import (
    MEASUREMENT,
    MISSING_NUMBER,
    SPREADSHEET_ERROR,
    TO_ASCII,
    column_key,
    name_key,
)

EMPTY = "empty"
_HEAD, _HEAD_CELLS = 200, 20_000  # rows or columns, and cells, that the header is found by
_NUMBER = re.compile(r"[-+(]?[$€£]?[\d.,]*\d(e[-+]?\d+)?[%)]?")
_UNIT = re.compile(r"[\[(]?(?:[^\W\d_]|[°%/$€£])(?:\D|(?<=\D)-?[123]){0,15}")
_NOTE = re.compile(r"(?i)[#*`©(]|(source|note|total|end)s?\b|.*(: |\.$)|(\S+ ){4}")
_HAS_LETTER = re.compile(r"[^\d.,+e-]|^e")
_TOTALS = {"total", "totals", "grand total", "sum"}


class Layout(NamedTuple):
    header: int
    """Its line, or 0."""
    names: list[str]
    units: list[str]
    rows: np.ndarray
    skipped: dict[str, np.ndarray]
    """For each cause, the records. With the header and `rows` they are all of the grid."""


def find_layout(
    grid: Grid, header: int | None, expected: Collection[str], had_none: bool
) -> Layout:
    """`header` is a line, 0 for none, or None to find it. `expected` names help with that, and
    so does knowing that the fitted file `had_none`.
    """
    header = grid.reading.header if header is None else header
    counts, ends = grid.filled()
    causes = np.where(counts == 0, EMPTY, "").astype(object)
    for record in np.flatnonzero(counts == 1):
        causes[record] = "comment" * grid.cells(record)[0].startswith("# ")
    kept = np.flatnonzero(causes == "")
    for record in kept[:_HEAD]:  # A comment above the table may hold the separator.
        is_on_rows = len(kept) < 2 or any(map(_is_number, grid.cells(kept[1])))
        is_header = is_on_rows and ends[record] >= np.median(ends[kept])  # as NumPy writes one
        if is_header or not grid.cells(record)[0].startswith("# "):
            break
        causes[record], kept = "comment", kept[1:]
    if not len(kept):
        raise ValueError("it is empty")
    top = None
    if header:
        top = int(np.searchsorted(grid.lines, header, side="right")) - 1
        if top >= len(counts) or not counts[top]:
            raise ValueError(f"line {header}, which --header names, is empty")
        kept = np.r_[top, kept[kept > top]]
    kept = kept[: max(22, min(_HEAD, _HEAD_CELLS // ends.max()))]
    head = [grid.cells(record) for record in kept]
    start, has_header = (0, True) if header else _find_start(head, expected, header == 0, had_none)
    causes[: kept[start]][causes[: kept[start]] == ""] = "title"
    names, units = [str(place) for place in range(ends[kept[start:]].max())], []
    if has_header:
        top, names = kept[start], head[start]
        rest = [cells for cells in head[start + 2 :] if cells != names and any(cells[1:])]
        if rest and (units := _units(head[start + 1], rest)):
            causes[kept[start + 1]] = "units"
        causes[top], below = "header", head[start + 1 + bool(units) :]
        is_shifted = all(len(cells) == len(names) + 1 for cells in below if any(cells[1:]))
        if len(names) > 1 and is_shifted and any(cells[-1] for cells in below if any(cells[1:])):
            names = ["", *names]  # R leaves its column of row names out of the header.
        width = max(ends[causes == ""].max(initial=0), max(i + 1 for i, n in enumerate(names) if n))
        names = [name or f"unnamed {place}" for place, name in enumerate(names[:width])]
    _mark_non_rows(grid, causes, counts, top, len(names))
    rows = np.flatnonzero(causes == "")
    for record in rows[ends[rows] > len(names)][:1]:
        raise ValueError(
            f"its rows do not line up: line {grid.lines[record]} has {ends[record]} cells, but "
            f"there are {len(names)} columns; check its quotes, or pass --separator or --header"
        )
    skipped = {cause: np.flatnonzero(causes == cause) for cause in pd.unique(causes) if cause}
    skipped.pop("header", None)
    return Layout(0 if top is None else int(grid.lines[top]), names, units, rows, skipped)


def _find_start(
    head: list[list[str]], expected: Collection[str], headless: bool, had_none: bool
) -> tuple[int, bool]:
    """The table's first record, and whether that is a header."""
    sizes = [sum(map(bool, cells)) for cells in head]
    full = [record for record, size in enumerate(sizes) if size > max(sizes) / 2]
    hits = count_names(head, expected)
    hits = [n * (n > 1 or record in full or max(sizes) == 1) for record, n in enumerate(hits)]
    if any(hits) and not headless:
        return int(np.argmax(hits)), True
    first = full[0]
    # Names of groups, or details of the export, can fill much of a line above the header.
    for later in full[1:6]:
        rest = [head[record] for record in full if record > later]
        if headless or not rest or _is_data(head[later], rest) is not False:
            break
        if len(set(head[later]) - {""}) > len(set(head[first]) - {""}) and not _units(
            head[later], rest
        ):
            first = later
    rest = [head[record] for record in full if record > first]
    is_data = _is_data(head[first], rest)
    if had_none and is_data is not False and head[first][:3] != ["0", "1", "2"]:
        headless = True
    if headless or (is_data and not _are_headings(head[first], rest)):
        # Short rows of numbers above it are data too.
        return next(r for r in range(first + 1) if r == first or _is_data(head[r], rest)), False
    return first, True


def count_names(records: list[list[str]], expected: Collection[str]) -> list[int]:
    """For each of the first records, how many of the `expected` names it has. Numbers are none."""
    keys = {column_key(name) for name in expected if not _is_number(name)}
    words = (filter(_HAS_LETTER.search, cells if keys else ()) for cells in records[:20])
    return [len(keys.intersection(map(column_key, cells))) for cells in words]


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.translate(TO_ASCII).lower()))


def _is_blank(cell: str) -> bool:
    key = cell.casefold()
    return key in MISSING_NUMBER or bool(SPREADSHEET_ERROR.fullmatch(key)) or not key.strip("*")


def _above_numbers(first: list[str], rest: list[list[str]]) -> dict[int, tuple[str, list[str]]]:
    """By place, the cell of `first` and the cells below it, for each column of numbers."""
    found = {}
    columns = zip_longest(first, *(rest or [first]), fillvalue="")
    for place, (top, *cells) in enumerate(islice(columns, _HEAD)):
        below = [cell for cell in cells if not _is_blank(cell)]
        if not all(map(_is_number, below[:1])):  # Above plain numbers, "5yr" is a name.
            bare = (re.fullmatch(MEASUREMENT, cell.lower()) for cell in [top, *below])
            top, *below = (m[1] if m else cell for m, cell in zip(bare, [top, *below], strict=True))
        if below and sum(map(_is_number, below)) >= 0.9 * len(below):
            found[place] = top, below
    return found


def _is_data(first: list[str], rest: list[list[str]]) -> bool | None:
    """Whether it has numbers wherever the rest do. None if they have none."""
    tops = [top for top, _ in _above_numbers(first, rest).values()]
    if not tops:
        return None
    return any(map(_is_number, tops)) and all(_is_number(top) or _is_blank(top) for top in tops)


def _are_headings(first: list[str], rest: list[list[str]]) -> bool:
    """Whether the numbers in `first` name their columns, as years and wavelengths do."""
    places = [place for place, (top, _) in _above_numbers(first, rest).items() if _is_number(top)]
    tops = [first[place] for place in places]
    if len(tops) > 2 and tops == [str(place) for place in range(len(tops))]:
        return True
    if not rest:
        return False
    cells = [row[place] if place < len(row) else "" for row in [first, *rest] for place in places]
    parsed = numbers.parse(pd.Series(cells, dtype="string"))
    table = parsed.under(parsed.decimal).reshape(-1, len(places))
    top, below, steps = table[0], table[1:], np.diff(table)
    is_year = (table % 1 == 0) & (table >= 1800) & (table <= 2100)
    if is_year[0].all() and is_year[1:].mean() < (0.5 if len(top) > 2 else 0.2):
        return True
    is_sorted: Any = (steps > 0).all(axis=1) | (steps < 0).all(axis=1)
    if len(top) < 2 or not is_sorted[0]:
        return False
    is_even: Any = np.isclose(steps, steps[:, :1], rtol=0.02).all(axis=1)
    if len(top) >= 8 and not is_sorted[1:].any():
        return True
    if (
        is_year[0].all()
        and is_even[0]
        and abs(steps[0, 0]) in (1, 5, 10)
        and (steps[1:, 0] != steps[0, 0]).mean() > 0.8
    ):
        if len(top) > 2:
            return True
        raise ValueError(
            f"its first line, with {' and '.join(tops)}, could be a header or a row; pass "
            "--header 1 or --header none"
        )
    if len(top) < 3 or not is_even[0] or is_even[1:].mean() > 0.5 or (top % 1).any():
        return False
    is_outside = (top > np.fmax.reduce(below)) | (top < np.fmin.reduce(below))
    return not first[0] or (len(below) > 4 and (is_outside.all() or (below % 1 > 0).mean() > 0.5))


def _units(cells: list[str], rest: list[list[str]]) -> list[str]:
    """The units, if this record holds no number and gives one to most columns of numbers."""
    columns = _above_numbers(cells, rest)
    tops = [top for top, _ in columns.values() if not _is_blank(top)]
    texts = zip_longest(cells, *rest, fillvalue="")
    is_seen_again = any(not _is_blank(top) and top in below for top, *below in texts)
    # One long word beside other words is more likely a row whose number is missing.
    is_word = len(tops) == 1 and tops[0].isalpha() and len(tops[0]) > 4
    if is_word and sum(not _is_blank(cell) for cell in cells) > 1:
        return []
    if not tops or is_seen_again or not all(map(_UNIT.fullmatch, tops)):
        return []
    return [
        cell.strip("[]()") * ((place in columns or place >= _HEAD) and not _is_blank(cell))
        for place, cell in enumerate(cells)
    ]


def _mark_non_rows(
    grid: Grid, causes: np.ndarray, counts: np.ndarray, top: int | None, width: int
) -> None:
    """Notes, the header again, and a last row of totals."""
    rows = np.flatnonzero(causes == "")
    if not len(rows):
        raise ValueError("it has no rows under its header")
    firsts = pd.Series(grid.column(rows, 0)).astype("string").fillna("").set_axis(rows)
    if top is not None and width > 1:
        names = grid.cells(top)
        for record in rows[(firsts == names[0]).to_numpy(bool) & (counts[rows] == counts[top])]:
            causes[record] = "repeated header" * (grid.cells(record) == names)
    is_lone = (counts[rows] == 1) & (firsts != "").to_numpy(bool) & (width > 1)
    usual = firsts[~is_lone][:_HEAD].tolist()
    are_numbers = 2 * sum(map(_is_number, usual)) > len(usual)
    are_sentences = 4 * sum(map(bool, map(_NOTE.match, usual))) > len(usual)
    for record, cell in firsts[is_lone].items():
        if _is_number(cell) or _is_blank(cell) or re.fullmatch(MEASUREMENT, cell.lower()):
            continue
        is_short = width > 2 and grid.starts[record + 1] - grid.starts[record] == 1
        if are_numbers or is_short or (_NOTE.match(cell) and not are_sentences):
            causes[record] = "note"
    rows = np.flatnonzero(causes == "")
    if len(rows) > 2 and _TOTALS & {name_key(cell).rstrip(":") for cell in grid.cells(rows[-1])}:
        parsed = (numbers.parse(pd.Series(grid.column(rows, place))) for place in range(width))
        columns = (column.under(mark) for column in parsed for mark in ".,")
        if any(v[-1] and np.isclose(v[-1], np.nansum(v[:-1]), rtol=1e-3) for v in columns):
            causes[rows[-1]] = "row of totals"
