"""What a column holds: its different values, their kind, and its profile.

The encoder and the matcher measure a profile in one way. It depends on the cells alone: not on the
column's name, and not on the order of its rows.
"""

import re
from collections.abc import Collection
from enum import StrEnum
from itertools import compress
from typing import Any, NamedTuple, NoReturn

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
from nearwise.encode.text.ngrams import UNSPACED

MOSTLY = 0.8  # A column with this share of one kind is meant to hold nothing else.
_FEW_VALUES = 10  # As categories, so few lose nothing that a learner cannot find again.
_MOST_SLIPS = 3  # More odd cells than a user would correct are the way that a column is written.
_FIRST_INEXACT = 2.0**53
_QUALIFIED = re.compile(r"[<>≤≥~≈= $€£¥]*[-+]?[\d.,]*\d ?(\D{0,12})")
_SAMPLE = 2000  # cells
_NEARLY_ALL = 0.9
_SENTENCE, _PHRASE = 4.5, 2  # mean words of a text, and of a cell that is more than a label
_DIGITS = r"(?:\d{4,}|\+?[\d ()-]{9,})"
_NUMBERED = r"[^\d ]{0,8}[0-9]{1,15}"
_WORD = re.compile(r"\S{2,}")
# Row numbers may have gaps where rows were deleted. Measurements that lay so densely would be
# expected to repeat this often, so that none does is a chance of one in 20,000.
_WIDEST_GAPS, _EXPECTED_REPEATS = 10, 10
_YEARS = 1800, 2100


def distinct_text(
    column: pd.Series | np.ndarray, keep: Collection[str] = ()
) -> tuple[np.ndarray, list[str]]:
    """Each cell's index among the column's different values, or -1, and those values as keys.

    The usual marks for empty are no values, but for those in `keep`.
    """
    (codes, values), missing = pd.factorize(column), MISSING.difference(keep)
    cells = (int(v) if isinstance(v, float) and v % 1 == 0 else v for v in values.tolist())
    known: dict[str, int] = {}
    indices = [
        -1 if key in missing else known.setdefault(key, len(known))
        for key in map(name_key, map(str, cells))
    ]
    return np.array([*indices, -1])[codes], list(known)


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


class Reason(StrEnum):
    """Why a column is left out, in words that follow its name."""

    EMPTY = "is empty"
    CONSTANT = "is constant"
    ROW_NUMBER = "looks like an id or a row number"
    UNIQUE = "looks like an id, as it differs in nearly every row"
    OWN_OUTPUT = "was written by an earlier match"
    SOURCE = "names the source"
    UNPAIRED = "has no counterpart in the other table"

    @property
    def is_a_guess(self) -> bool:
        """Whether the user may know better, and keep the column."""
        return self in (Reason.ROW_NUMBER, Reason.UNIQUE)


class Profile(NamedTuple):
    """The shares and means are those of the filled cells."""

    n_rows: int
    n_filled: int
    n_distinct: int
    serial: float = 0.0
    """If the values number the rows, as 1, 2, 3 and A-001, A-002, A-003 do in any order, the share
    of the numbers in their range that occur. Otherwise 0."""
    dates: float = 0.0
    numbers: float = 0.0
    digit_strings: float = 0.0
    """Such as postcodes and telephone numbers, but also years and large amounts."""
    with_digits: float = 0.0
    n_words: float = 0.0
    n_plain_words: float = 0.0
    """Those without a digit, since "order 17" and "AB1 2CD" are codes."""

    @classmethod
    def of_both(cls, profiles: list["Profile"]) -> "Profile":
        """For one column in two tables. Each table has an equal say, however long it is."""
        filled = [profile for profile in profiles if profile.n_filled]
        counts, shares = np.split(np.array(filled, float), [3], axis=1)
        return cls._make([*counts.sum(axis=0).astype(int).tolist(), *shares.mean(axis=0).tolist()])

    @property
    def is_varied(self) -> bool:
        """Whether most cells differ, as names do and categories do not."""
        return self.n_distinct > max(4, self.n_filled / 2) or self.n_distinct == self.n_filled > 2

    @property
    def is_worded(self) -> bool:
        """Whether the cells say more by their words than by being equal."""
        are_many = self.n_words >= 4 and self.n_distinct > max(5, self.n_filled / 20)
        return self.n_plain_words >= _PHRASE and (self.is_varied or are_many)

    @property
    def kind(self) -> str:
        if self.dates >= MOSTLY:
            return "date"
        if self.digit_strings >= MOSTLY:
            return "code"
        if self.numbers >= MOSTLY:
            return "number"
        if self.n_words >= _SENTENCE:
            return "text"
        if self.n_words <= _PHRASE and self.with_digits >= 0.5:
            return "code"
        return "name" if self.is_varied else "category"

    @property
    def reason(self) -> Reason | None:
        """Why these cells of text give nothing to learn from. A gap is a value too."""
        if not self.n_filled:
            return Reason.EMPTY
        if self.n_distinct == 1 and self.n_filled == self.n_rows:
            return Reason.CONSTANT
        if self.serial:
            return Reason.ROW_NUMBER
        is_unique = self.is_varied and self.n_distinct >= _NEARLY_ALL * self.n_filled
        return Reason.UNIQUE if is_unique and not self.is_worded else None


def profile_of(cells: pd.Series, keep: Collection[str] = ()) -> Profile:
    """`keep` are the usual marks for empty that are values in this column."""
    codes, distinct = pd.factorize(cells)
    counts = np.bincount(codes[codes >= 0], minlength=len(distinct))
    text = pd.Series(distinct).astype("string[pyarrow]")
    if len(text) <= _SAMPLE:  # Among more, a few other spellings change no share.
        indices, keys = distinct_text(pd.Series(distinct), keep)
        counts = np.bincount(indices[indices >= 0], counts[indices >= 0], len(keys)).astype(int)
        text = pd.Series(keys, dtype="string[pyarrow]")
    else:
        is_filled = ~text.str.strip().str.lower().isin(MISSING.difference(keep)).to_numpy(bool)
        text, counts = text[is_filled], counts[is_filled]
    n_filled = int(counts.sum())
    if not n_filled:
        return Profile(len(cells), 0, 0)
    # Evenly spaced cells in the values' own order, which is the same for any order of the rows.
    order = text.argsort().to_numpy()
    ranks = np.linspace(0, n_filled - 1, min(n_filled, _SAMPLE))
    sample = text.iloc[order[np.searchsorted(np.cumsum(counts[order]), ranks, side="right")]]
    sample = sample.str.slice(0, _SAMPLE).str.strip().str.lower()
    plain = sample.tolist()
    n_unspaced = len(UNSPACED.findall("".join(plain))) / 3  # letters of about a word
    n_plain = sum(not re.search(r"\d", word) for cell in plain for word in cell.split())
    is_date = dates.look_like_dates(plain) | sample.str.fullmatch(dates.COMPACT.pattern)
    return Profile(
        n_rows=len(cells),
        n_filled=n_filled,
        n_distinct=len(text),
        serial=serial_share(text, sample) if len(text) == n_filled else 0.0,
        dates=float(is_date.mean()),
        numbers=float(numbers.parse(sample).is_number.mean()),
        digit_strings=float(sample.str.fullmatch(_DIGITS).mean()),
        with_digits=float(sample.str.contains(r"[\d@]").mean()),
        n_words=(len(_WORD.findall(" ".join(plain))) + n_unspaced) / len(plain),
        n_plain_words=(n_plain + n_unspaced) / len(plain),
    )


def serial_share(text: pd.Series, sample: pd.Series) -> float:
    if not all(part.str.fullmatch(_NUMBERED).all() for part in (sample, text)):
        return 0.0
    serials = text.str.replace(r"\D", "", regex=True).astype("int64[pyarrow]").to_numpy(float)
    return len(serials) / (np.ptp(serials) + 1) if are_serial(serials) else 0.0


def are_serial(values: np.ndarray) -> bool:
    """Whether these are whole numbers that were handed out once each, and are not years."""
    values = values[~np.isnan(values)]
    if not (n := len(values)) or not may_be_serial(values.min(), values.max(), n):
        return False
    is_dense = n * n >= 2 * _EXPECTED_REPEATS * (np.ptp(values) + 1)
    return bool(is_dense and not (values % 1).any() and len(np.unique(values)) == n)


def may_be_serial(low: Any, high: Any, n_rows: int) -> Any:
    """By their ends alone, for many columns at once."""
    are_years = (low >= _YEARS[0]) & (high <= _YEARS[1])
    is_narrow = high / 2 - low / 2 < _WIDEST_GAPS * n_rows / 2
    return (low >= 0) & (low % 1 == 0) & (high - _EXPECTED_REPEATS > low) & is_narrow & ~are_years
