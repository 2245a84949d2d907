"""Which of a table's first records name its columns, and which give their units."""

import re
from collections.abc import Collection
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from nearwise.encode.tables import numbers
from nearwise.encode.tables.spelling import (
    MEASUREMENT,
    MISSING_NUMBER,
    SPREADSHEET_ERROR,
    TO_ASCII,
    column_key,
)

HEAD = 200  # rows or columns that a header is found by
_NUMBER = re.compile(r"[-+(]?[$€£]?[\d.,]*\d(e[-+]?\d+)?[%)]?")
_UNIT = re.compile(r"[\[(]?(?:[^\W\d_]|[°%/$€£])(?:\D|(?<=\D)-?[123]){0,15}")
_PHRASE = re.compile(r"[^\W\d_]{2} [^\W\d_]{4}")
_HAS_LETTER = re.compile(r"[^\d.,+e-]|^e")
# What Qualtrics and SurveyMonkey write under the names.
_IMPORT_ID = re.compile(r"""\{["']ImportId["']:""")
_NO_OPTION = "Response", "Open-Ended Response"


def find_start(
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
        if is_fuller and not units_in(head[later], rest):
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


def is_blank(cell: str) -> bool:
    key = cell.casefold()
    return key in MISSING_NUMBER or bool(SPREADSHEET_ERROR.fullmatch(key)) or not key.strip("*")


def _above_numbers(first: list[str], rest: list[list[str]]) -> dict[int, tuple[str, list[str]]]:
    """By place, the cell of `first` and the cells below it, for each column of numbers."""
    found = {}
    columns = zip_longest(first, *(rest or [first]), fillvalue="")
    for place, (top, *cells) in enumerate(islice(columns, HEAD)):
        below = [cell for cell in cells if not is_blank(cell)]
        if not all(map(is_number, below[:1])):  # Above plain numbers, "5yr" is a name.
            bare = (re.fullmatch(MEASUREMENT, cell.lower()) for cell in [top, *below])
            top, *below = (m[1] if m else cell for m, cell in zip(bare, [top, *below], strict=True))
        if below and sum(map(is_number, below)) >= 0.9 * len(below):
            found[place] = top, below
    return found


def _is_data(first: list[str], rest: list[list[str]]) -> bool | None:
    """Whether it has numbers wherever the rest do. None if they have none."""
    tops = [top for top, _ in _above_numbers(first, rest).values()]
    if not tops:
        return None
    return any(map(is_number, tops)) and all(is_number(top) or is_blank(top) for top in tops)


def _are_headings(first: list[str], rest: list[list[str]]) -> bool:
    """Whether the numbers in `first` name their columns, as years and wavelengths do."""
    places = [place for place, (top, _) in _above_numbers(first, rest).items() if is_number(top)]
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
            "header=1 or header='none'"
        )
    if len(top) < 3 or not is_even[0] or is_even[1:].mean() > 0.5 or (top % 1).any():
        return False
    is_outside = (top > np.fmax.reduce(below)) | (top < np.fmin.reduce(below))
    return not first[0] or (len(below) > 4 and (is_outside.all() or (below % 1 > 0).mean() > 0.5))


def units_in(cells: list[str], rest: list[list[str]]) -> list[str]:
    """The units, if this record holds no number and gives one to most columns of numbers."""
    columns = _above_numbers(cells, rest)
    tops = [top for top, _ in columns.values() if not is_blank(top)]
    texts = zip_longest(cells, *rest, fillvalue="")
    is_seen_again = any(not is_blank(top) and top in below for top, *below in texts)
    # Words beside a cell of text are more likely a row whose numbers are missing, or questions.
    is_word = len(tops) == 1 and tops[0].isalpha() and len(tops[0]) > 4
    are_phrases = all(_PHRASE.search(top) for top in tops)
    if (is_word or are_phrases) and sum(not is_blank(cell) for cell in cells) > len(tops):
        return []
    if any(top.endswith("?") for top in tops):
        return []
    if not tops or is_seen_again or not all(map(_UNIT.fullmatch, tops)):
        return []
    return [
        cell.strip("[]()") * ((place in columns or place >= HEAD) and not is_blank(cell))
        for place, cell in enumerate(cells)
    ]


def continues_header(names: list[str], cells: list[str], rest: list[list[str]]) -> bool:
    """Whether this record under the `names` holds a survey's questions, options or ids.

    A row of data may lack a number or two, so words above numbers are not enough.
    """
    if any(map(_IMPORT_ID.match, cells)):
        return True
    columns = zip_longest(cells, *rest, fillvalue="")
    is_new = [not is_blank(top) and top not in below for top, *below in columns]
    if any(new and cell in _NO_OPTION for new, cell in zip(is_new, cells, strict=False)):
        return True
    if not rest or any(map(is_number, cells)):
        return False
    if any(map(_IMPORT_ID.match, rest[0])):
        return True
    tops = {place: top for place, (top, _) in _above_numbers(cells, rest).items()}
    words = [top for place, top in tops.items() if is_new[place]]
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


def joined_names(names: list[str], options: list[str]) -> list[str]:
    """A name that spans several columns is told apart by the `options` under it."""
    spanning = [""]
    for name, option in zip_longest(names, options, fillvalue=""):
        spanning.append(name or (spanning[-1] if option else ""))
    return [
        f"{name} {option}".strip() if not name or spanning.count(name) > 1 else name
        for name, option in zip_longest(spanning[1:], options, fillvalue="")
    ]
