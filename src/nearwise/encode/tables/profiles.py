"""What a column holds, measured in one way for the encoder and the matcher.

A profile depends on the cells alone: not on the column's name, and not on the order of its rows.
"""

import re
from collections.abc import Collection
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise.encode.tables import dates, numbers
from nearwise.encode.tables.kinds import MOSTLY, distinct_text
from nearwise.encode.tables.spelling import MISSING
from nearwise.encode.text.ngrams import UNSPACED

_SAMPLE = 2000  # cells
_NEARLY_ALL = 0.9
_SENTENCE, _PHRASE = 4.5, 2  # mean words of a text, and of a cell that is more than a label
_DIGITS = r"\d{4,}|\+?[\d ()-]{9,}"
_NUMBERED = r"[^\d ]{0,8}[0-9]{1,15}"
_WORD = re.compile(r"\S{2,}")
# Row numbers may have gaps where rows were deleted. Measurements that lay so densely would be
# expected to repeat this often, so that none does is a chance of one in 20,000.
_WIDEST_GAPS, _EXPECTED_REPEATS = 10, 10
_YEARS = 1800, 2100


class Reason(StrEnum):
    """Why a column is left out, in words that follow its name."""

    EMPTY = "is empty"
    CONSTANT = "is constant"
    ROW_NUMBER = "looks like an id or a row number"
    UNIQUE = "looks like an id, as it differs in nearly every row"
    OWN_OUTPUT = "was written by an earlier match"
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
        places, keys = distinct_text(pd.Series(distinct), keep)
        counts = np.bincount(places[places >= 0], counts[places >= 0], len(keys)).astype(int)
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
        serial=_serial_share(text, sample) if len(text) == n_filled else 0.0,
        dates=float(is_date.mean()),
        numbers=float(numbers.parse(sample).is_number.mean()),
        digit_strings=float(sample.str.fullmatch(_DIGITS).mean()),
        with_digits=float(sample.str.contains(r"[\d@]").mean()),
        n_words=(len(_WORD.findall(" ".join(plain))) + n_unspaced) / len(plain),
        n_plain_words=(n_plain + n_unspaced) / len(plain),
    )


def _serial_share(text: pd.Series, sample: pd.Series) -> float:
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
