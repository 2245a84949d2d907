"""Where the table lies in a grid: its header, its rows, and why each other line is skipped."""

import re
from collections.abc import Collection
from enum import StrEnum
from itertools import islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise.encode.tables import dates, numbers
from nearwise.encode.tables.spelling import (
    MEASUREMENT,
    MISSING_NUMBER,
    SPREADSHEET_ERROR,
    TO_ASCII,
    column_key,
    name_key,
)
from nearwise.io.read.grid import Grid

_HEAD_CELLS = 20_000  # that the header is found by
_MOST_HEADER_LINES = 3
_LABELLED_NOTE = re.compile(r"(?i)(data )?(source|note)s?\s*:|[©*†]+\s|```")
_SENTENCE = re.compile(r".*: |(\S+ ){4}|\(\d+ rows?\b")
_TOTALS = {"total", "totals", "grand total", "sum"}
_HEAD = 200  # rows or columns that a header is found by
_NUMBER = re.compile(r"[-+(]?[$€£]?[\d.,]*\d(e[-+]?\d+)?[%)]?")
_UNIT = re.compile(r"[\[(]?(?:[^\W\d_]|[°%/$€£])(?:\D|(?<=\D)-?[123]){0,15}")
_PHRASE = re.compile(r"[^\W\d_]{2} [^\W\d_]{4}")
_HAS_LETTER = re.compile(r"[^\d.,+e-]|^e")
# What Qualtrics and SurveyMonkey write under the names.
_IMPORT_ID = re.compile(r"""\{["']ImportId["']:""")
_NO_OPTION = "Response", "Open-Ended Response"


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
    for record in () if is_one_text else kept[:_HEAD]:  # A comment may hold the separator.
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
    kept = kept[: max(22, min(_HEAD, _HEAD_CELLS // ends.max()))]
    head = [grid.cells(record) for record in kept]
    start, has_header = (0, True) if header else _find_start(head, expected, header == 0, had_none)
    causes[: kept[start]][causes[: kept[start]] == _ROW] = Skip.TITLE
    names, units = [str(index) for index in range(ends[kept[start:]].max())], list[str]()
    if has_header:
        top = kept[start]
        names, units, more = _read_header(head[start:])
        causes[kept[start : start + 1 + len(more)]] = [_HEADER, *more]
        last_named = max(index for index, name in enumerate(names) if name)
        width = max(ends[causes == _ROW].max(initial=0), last_named + 1)
        names = [name or f"unnamed {index}" for index, name in enumerate(names[:width])]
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
    for index, cells in enumerate(records[1:_MOST_HEADER_LINES], 1):
        rest = [other for other in records[index + 1 :] if other != records[0] and any(other[1:])]
        if cells == records[0]:
            break
        has_own_names = len(set(names)) == len(names)
        found = _units_in(cells, rest) if rest and not units else []
        if not (found and has_own_names) and _continues_header(names, cells, rest):
            names = names if more else _joined_names(names, cells)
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
        parsed = (numbers.parse(pd.Series(grid.column(rows, index))) for index in range(width))
        columns = (column.under(mark) for column in parsed for mark in ".,")
        if any(v[-1] and np.isclose(v[-1], np.nansum(v[:-1]), rtol=1e-3) for v in columns):
            causes[rows[-1]] = Skip.TOTALS


def _mark_notes(grid: Grid, causes: np.ndarray, firsts: pd.Series, is_lone: np.ndarray) -> None:
    """A row with only its first cell is a record, unless that cell cannot belong to its column.

    So it is a note if it is words among numbers or dates. Among other text, it must follow the
    last fuller row, and either call itself a note or be a sentence that is set off from the table.
    """
    usual = firsts[~is_lone & (firsts != "")][:_HEAD].tolist()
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
            if not (_is_value(cell) or _is_blank(cell) or _is_code(cell)):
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
    if first and any(cell in _NO_OPTION for cell in head[first]) and not headless:
        return first - 1, True  # Questions with many options leave most of their line empty.
    # Names of groups, or details of the export, can fill much of a line above the header.
    for later in full[1:6]:
        rest = [head[record] for record in full if record > later]
        if headless or not rest or _is_data(head[later], rest) is not False:
            break
        if any(cell in _NO_OPTION or _IMPORT_ID.match(cell) for cell in head[later]):
            break
        is_fuller = len(set(head[later]) - {""}) > len(set(head[first]) - {""})
        if is_fuller and not _units_in(head[later], rest):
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
    keys = {column_key(name) for name in expected if not is_number(name)}
    words = (filter(_HAS_LETTER.search, cells if keys else ()) for cells in records[:20])
    return [len(keys.intersection(map(column_key, cells))) for cells in words]


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.translate(TO_ASCII).lower()))


def _is_blank(cell: str) -> bool:
    key = cell.casefold()
    return key in MISSING_NUMBER or bool(SPREADSHEET_ERROR.fullmatch(key)) or not key.strip("*")


def _above_numbers(first: list[str], rest: list[list[str]]) -> dict[int, tuple[str, list[str]]]:
    """By index, the cell of `first` and the cells below it, for each column of numbers."""
    found = {}
    columns = zip_longest(first, *(rest or [first]), fillvalue="")
    for index, (top, *cells) in enumerate(islice(columns, _HEAD)):
        below = [cell for cell in cells if not _is_blank(cell)]
        if not all(map(is_number, below[:1])):  # Above plain numbers, "5yr" is a name.
            bare = (re.fullmatch(MEASUREMENT, cell.lower()) for cell in [top, *below])
            top, *below = (m[1] if m else cell for m, cell in zip(bare, [top, *below], strict=True))
        if below and sum(map(is_number, below)) >= 0.9 * len(below):
            found[index] = top, below
    return found


def _is_data(first: list[str], rest: list[list[str]]) -> bool | None:
    """Whether it has numbers wherever the rest do. None if they have none."""
    tops = [top for top, _ in _above_numbers(first, rest).values()]
    if not tops:
        return None
    return any(map(is_number, tops)) and all(is_number(top) or _is_blank(top) for top in tops)


def _are_headings(first: list[str], rest: list[list[str]]) -> bool:
    """Whether the numbers in `first` name their columns, as years and wavelengths do."""
    indices = [index for index, (top, _) in _above_numbers(first, rest).items() if is_number(top)]
    tops = [first[index] for index in indices]
    if len(tops) > 2 and tops == [str(index) for index in range(len(tops))]:
        return True
    if not rest:
        return False
    cells = [row[index] if index < len(row) else "" for row in [first, *rest] for index in indices]
    parsed = numbers.parse(pd.Series(cells, dtype="string"))
    table = parsed.under(parsed.decimal).reshape(-1, len(indices))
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
            "header=1 or header='none'"
        )
    if len(top) < 3 or not is_even[0] or is_even[1:].mean() > 0.5 or (top % 1).any():
        return False
    is_outside = (top > np.fmax.reduce(below)) | (top < np.fmin.reduce(below))
    return not first[0] or (len(below) > 4 and (is_outside.all() or (below % 1 > 0).mean() > 0.5))


def _units_in(cells: list[str], rest: list[list[str]]) -> list[str]:
    """The units, if this record holds no number and gives one to most columns of numbers."""
    columns = _above_numbers(cells, rest)
    tops = [top for top, _ in columns.values() if not _is_blank(top)]
    texts = zip_longest(cells, *rest, fillvalue="")
    is_seen_again = any(not _is_blank(top) and top in below for top, *below in texts)
    # Words beside a cell of text are more likely a row whose numbers are missing, or questions.
    is_word = len(tops) == 1 and tops[0].isalpha() and len(tops[0]) > 4
    are_phrases = all(_PHRASE.search(top) for top in tops)
    if (is_word or are_phrases) and sum(not _is_blank(cell) for cell in cells) > len(tops):
        return []
    if any(top.endswith("?") for top in tops):
        return []
    if not tops or is_seen_again or not all(map(_UNIT.fullmatch, tops)):
        return []
    return [
        cell.strip("[]()") if (index in columns or index >= _HEAD) and not _is_blank(cell) else ""
        for index, cell in enumerate(cells)
    ]


def _continues_header(names: list[str], cells: list[str], rest: list[list[str]]) -> bool:
    """Whether this record under the `names` holds a survey's questions, options or ids.

    A row of data may lack a number or two, so words above numbers are not enough.
    """
    if any(map(_IMPORT_ID.match, cells)):
        return True
    columns = zip_longest(cells, *rest, fillvalue="")
    is_new = [not _is_blank(top) and top not in below for top, *below in columns]
    if any(new and cell in _NO_OPTION for new, cell in zip(is_new, cells, strict=False)):
        return True
    if not rest or any(map(is_number, cells)):
        return False
    if any(map(_IMPORT_ID.match, rest[0])):
        return True
    tops = {index: top for index, (top, _) in _above_numbers(cells, rest).items()}
    words = [top for index, top in tops.items() if is_new[index]]
    is_distinct = len(set(words)) == len(words) == len(tops) > 1
    asks = [word for word in words if word.endswith(("?", ":")) or word.count(" ") > 2]
    pairs = [(name, cell) for name, cell, new in zip(names, cells, is_new, strict=False) if new]
    repeats_a_name = any(_letters(name) == _letters(cell) for name, cell in pairs)
    is_grouped = "" in names[1:] or len(set(names)) < len(names)
    if words and len(words) == len(tops) and (asks or repeats_a_name):
        return True
    return (is_distinct and len(words) > 2) or (is_grouped and len(words) == len(tops) > 1)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _joined_names(names: list[str], options: list[str]) -> list[str]:
    """A name that spans several columns is told apart by the `options` under it."""
    spanning = [""]
    for name, option in zip_longest(names, options, fillvalue=""):
        spanning.append(name or (spanning[-1] if option else ""))
    return [
        f"{name} {option}".strip() if not name or spanning.count(name) > 1 else name
        for name, option in zip_longest(spanning[1:], options, fillvalue="")
    ]
