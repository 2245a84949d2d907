"""A column's different values, and the kind of value that they show it to hold."""

import re
from collections.abc import Collection
from itertools import compress
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from nearwise.encode.tables import dates, numbers
from nearwise.encode.tables.numbers import Numbers
from nearwise.encode.tables.reading import OddCellError
from nearwise.encode.tables.spelling import (
    MISSING,
    MISSING_NUMBER,
    SPREADSHEET_ERROR,
    TO_ASCII,
    name_key,
)

MOSTLY = 0.8  # A column with this share of one kind is meant to hold nothing else.
_FEW_VALUES = 10  # As categories, so few lose nothing that a learner cannot find again.
_MOST_SLIPS = 3  # More odd cells than a user would correct are the way that a column is written.
_FIRST_INEXACT = 2.0**53
_QUALIFIED = re.compile(r"[<>≤≥~≈= $€£¥]*[-+]?[\d.,]*\d ?(\D{0,12})")


def distinct_text(
    column: pd.Series | np.ndarray, keep: Collection[str] = ()
) -> tuple[np.ndarray, list[str]]:
    """Each cell's place among the column's different values, or -1, and those values as keys.

    The usual marks for empty are no values, but for those in `keep`.
    """
    (codes, values), missing = pd.factorize(column), MISSING.difference(keep)
    cells = (int(v) if isinstance(v, float) and v % 1 == 0 else v for v in values.tolist())
    known: dict[str, int] = {}
    places = [
        -1 if key in missing else known.setdefault(key, len(known))
        for key in map(name_key, map(str, cells))
    ]
    return np.array([*places, -1])[codes], list(known)


def refuse_cell(name: str, column: pd.Series, row: Any, kind: str) -> NoReturn:
    keeper = "mixed" if kind == "number" else "category"
    raise OddCellError(
        f"Column {name!r} has {str(column.iloc[row])[:40]!r} in row {row} (counting from 0), "
        f"where a {kind} belongs. Correct or empty that cell, or keep it with "
        f"kinds={{COL: '{keeper}'}}. To treat such cells as empty, pass missing=MARK to read_table."
    )


def filled_text(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    """As `distinct_text`, for numbers and dates, which have more ways to be empty."""
    codes, text = distinct_text(cells)
    is_empty = np.array([*(key in MISSING_NUMBER for key in text), True])
    return np.where(is_empty[codes], -1, codes), [key.translate(TO_ASCII) for key in text]


def spellings(cells: pd.Series) -> tuple[list[str], np.ndarray]:
    codes, text = filled_text(cells)
    return text, np.bincount(codes[codes >= 0], minlength=len(text))


def marks_for_empty(text: list[str], counts: np.ndarray, words_too: bool) -> np.ndarray:
    """Signs such as ** and a spreadsheet's errors, or else one or two words that recur."""
    signs = np.array(
        [bool(SPREADSHEET_ERROR.fullmatch(key)) or not re.search(r"\w", key) for key in text], bool
    )
    if not words_too or np.count_nonzero(~signs) > 2:
        return signs
    return signs | ((counts >= 3) & [not re.search(r"\d|^[-+]?inf", key) for key in text])


def guess_kind(cells: pd.Series, parsed: Numbers) -> str:
    """How to read a column that is not stored as dates. `parsed` are its cells as numbers.

    "category" stands for any text, which a `Profile` then tells apart. A column's name plays no
    part, and nor does whether it came from a file.
    """
    n_numbers, n_odd = parsed.is_number.sum(), parsed.is_odd.sum()
    is_typed = isinstance(cells.dtype, pd.CategoricalDtype)
    if not n_odd:
        return "category" if is_typed else _kind_of_numbers(cells, parsed.point)
    text, counts = spellings(cells[parsed.is_odd])
    n_values = len(np.unique(parsed.under(parsed.decimal)))
    are_marks = marks_for_empty(text, counts, n_values > _FEW_VALUES)
    n_words = counts[~are_marks].sum()
    n_serials = np.isfinite(dates.from_serials(parsed.point)).sum()
    for kind, test, others in (
        ("date", dates.look_like_dates, n_serials),
        ("duration", numbers.look_like_durations, 0),
    ):
        count = counts[test(text)].sum()
        if count and count + others >= MOSTLY * (n_numbers + n_words):
            return kind
    if is_typed:
        return "category"
    total, n_distinct = n_numbers + n_odd, n_values + len(text)
    are_few = n_numbers > 0 and n_odd <= max(1, (1 - MOSTLY) * total) - (total < 3)
    if n_numbers and not n_words:  # Among few values, a sign such as + may be one more.
        return "number" if are_few or n_values > 5 else "category"
    if n_distinct <= _FEW_VALUES and total >= 3 * n_distinct:  # such as 1, 2, 3 and "4 or more"
        return "category"
    if are_few and n_words <= _MOST_SLIPS:
        return "number"
    words = list(compress(text, ~are_marks))
    if n_distinct > _FEW_VALUES and (
        are_few or _are_qualified(words, counts[~are_marks], n_numbers)
    ):
        return "mixed"
    return "category"


def _are_qualified(text: list[str], counts: np.ndarray, n_numbers: int) -> bool:
    """Whether most cells are numbers, with one of a few signs or units, as "<5" and "4 cm" are."""
    found = [*map(_QUALIFIED.fullmatch, text)]
    n_qualified, suffixes = counts[[*map(bool, found)]].sum(), {m[1] for m in found if m}
    are_most = n_numbers + n_qualified >= MOSTLY * (n_numbers + counts.sum()) > 0
    return are_most and len(suffixes) <= _FEW_VALUES


def may_be_codes(columns: np.ndarray) -> np.ndarray:
    """For each row of floats, whether `guess_kind` could take it for anything but numbers."""
    low, high = np.fmin.reduce(columns, axis=-1), np.fmax.reduce(columns, axis=-1)
    return (np.fmax(-low, high) >= _FIRST_INEXACT) | ((low > 1800_00_00) & (high < 2200_00_00))


def _kind_of_numbers(cells: pd.Series, values: np.ndarray) -> str:
    if not may_be_codes(values):
        return "number"
    text = [key for key in filled_text(cells)[1] if key not in MISSING_NUMBER]
    if len(text) > 2 and all(map(dates.COMPACT.fullmatch, text)):
        return "date"
    # Long whole numbers that floats cannot tell apart are codes.
    are_merged = len(np.unique(values[~np.isnan(values)])) < len(text)
    return "category" if are_merged and all(map(str.isdecimal, text)) else "number"
