"""A column's different values, and the kind of value that they show it to hold."""

import re
from collections.abc import Collection
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from nearwise.tasks.tables import dates, numbers
from nearwise.tasks.tables.numbers import Numbers
from nearwise.tasks.tables.spelling import (
    MISSING,
    MISSING_NUMBER,
    SPREADSHEET_ERROR,
    TO_ASCII,
    name_key,
)

_MOSTLY = 0.8  # A column with this share of one kind is meant to hold nothing else.
DATE_NAME = re.compile(r"(?i:(?<![a-z])(date|datum|dob|born|birthday)(?![a-z]))|[a-z]Date")
CODE_NAME = re.compile(r"(?i)zip|post|code|phone|plz|fips")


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
    raise ValueError(
        f"Column {name!r} has {str(column.iloc[row])[:40]!r} in row {row} (counting from 0), "
        f"where a {kind} belongs. Correct or empty that cell. On the command line, --missing MARK "
        "treats such cells as empty, and --kind COL=category keeps them as text."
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


def guess_kind(name: str, cells: pd.Series, parsed: Numbers, *, from_file: bool) -> str:
    """For a column that is not stored as dates. `parsed` are its cells as numbers."""
    n_numbers, n_odd = parsed.is_number.sum(), parsed.is_odd.sum()
    if not from_file and cells.dtype.kind not in "fiub":
        is_truth = pd.api.types.infer_dtype(cells) == "boolean"
        if not n_odd and (is_truth or isinstance(cells.dtype, pd.CategoricalDtype)):
            return "category"
    if not n_odd:
        return _kind_of_numbers(name, cells, parsed.point) if from_file and n_numbers else "number"
    text, counts = spellings(cells[parsed.is_odd])
    are_marks = marks_for_empty(text, counts, len(np.unique(parsed.under(parsed.decimal))) > 10)
    n_words = counts[~are_marks].sum()
    n_serials = np.isfinite(dates.from_serials(parsed.point)).sum()
    for kind, test, others in (
        ("date", dates.look_like_dates, n_serials),
        ("duration", numbers.look_like_durations, 0),
    ):
        count = counts[test(text)].sum()
        if count and count + others >= _MOSTLY * (n_numbers + n_words):
            return kind
    if not n_numbers or isinstance(cells.dtype, pd.CategoricalDtype):
        return "category"
    total = n_numbers + n_odd
    are_few = n_odd <= max(1, (1 - _MOSTLY) * total) - (total < 3)
    if not n_words:  # Among few values, a sign such as + may be one more.
        is_varied = len(np.unique(parsed.under(parsed.decimal))) > 5
        return "number" if are_few or is_varied else "category"
    return "number" if are_few and from_file else "category"


def _kind_of_numbers(name: str, cells: pd.Series, values: np.ndarray) -> str:
    if DATE_NAME.search(name) and (np.isnan(dates.from_serials(values)) == np.isnan(values)).all():
        return "date"
    is_code = CODE_NAME.search(name) and cells.astype("string").str.fullmatch(r"0\d+").any()
    return "category" if is_code else "number"
