"""Dates as people write them, read as days since 1970."""

import re

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _TIME = r"\d{1,2}(?:st|nd|rd|th)?", r"(?:[ t,]+\d{1,2}:\d\d.*)?"
_EITHER_WAY = r"(\d{1,2})([-/.])(\d{1,2})\2(?:\d{4}|\d{2})" + _TIME
_ONE_WAY = (
    rf"(?:\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}|{_DAY}\.?[- ]{_MONTH}[-, ]+(?:\d{{4}}|\d{{2}})"
    rf"|{_MONTH} {_DAY},? \d{{4}}){_TIME}"
)
_PLAIN_FORMAT = r"(%d.%m.|%m.%d.|%d.%[bB].|%[bB] %d,? )%Y( %H:%M(:%S)?)?"


def look_like_dates(text: list[str]) -> np.ndarray:
    """`text` holds lower-case strings."""
    return _matches(text, _ONE_WAY) | _matches(text, _EITHER_WAY)


def _matches(text: list[str], pattern: str) -> np.ndarray:
    return np.fromiter(map(bool, map(re.compile(pattern).fullmatch, text)), bool, len(text))


def day_comes_first(text: list[str], name: str, known: bool | None) -> bool | None:
    """How to read 01/02/2024 in this column, by its other cells or else by `known`."""
    found = list(filter(None, map(re.compile(_EITHER_WAY).fullmatch, text)))
    first, second = (np.array([int(match[group]) for match in found]) for group in (1, 3))
    if (first > 12).any() and (second > 12).any():
        examples = found[first.argmax()].string, found[second.argmax()].string
        raise ValueError(
            f"Column {name!r} has the day first in {examples[0]!r} and the month first in "
            f"{examples[1]!r}. Write its dates as 2024-12-31."
        )
    if (first > 12).any() or (second > 12).any():
        return bool((first > 12).any())
    if known is None and (first != second).any():
        example = found[(first != second).argmax()].string
        raise ValueError(
            f"In column {name!r}, {example!r} could have the day or the "
            "month first, and no other date settles it. Write its dates as 2024-12-31."
        )
    return known


def read_days(text: list[str], day_first: bool | None) -> np.ndarray:
    """NaN where a cell is no date."""
    days, cells = np.full(len(text), np.nan), pd.Series([key.upper() for key in text], dtype=object)
    for pattern, flipped in (_ONE_WAY, False), (_EITHER_WAY, bool(day_first)):
        if (matches := _matches(text, pattern)).any():
            days[matches] = _parse(cells[matches], flipped)
    return days


def _parse(cells: pd.Series, day_first: bool) -> np.ndarray:
    def read(some: pd.Series, form: str) -> np.ndarray:
        options = {"format": form, "dayfirst": day_first, "utc": True, "errors": "coerce"}
        return as_days(pd.to_datetime(some, **options))

    # One format for all is many times quicker than a guess for each, unless the year comes first.
    first = cells.iloc[0]
    form = None if first[:4].isdigit() else guess_datetime_format(first.title(), day_first)
    if not (form and re.fullmatch(_PLAIN_FORMAT, form)):
        return read(cells, "mixed")
    days = read(cells, form).copy()
    if (left := np.isnan(days)).any():
        days[left] = read(cells[left], "mixed")
    return days


def as_days(moments: pd.Series) -> np.ndarray:
    if moments.dtype.kind == "M":
        moments = pd.to_datetime(moments, utc=True).dt.tz_localize(None).dt.as_unit("ms")
        moments = moments - np.datetime64(0, "ms")
    return (moments.dt.total_seconds() / 86_400).to_numpy(float, na_value=np.nan)
