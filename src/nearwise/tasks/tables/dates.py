"""Dates as people write them, read as days since 1970."""

import numpy as np
import pandas as pd

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _TIME = r"\d{1,2}(?:st|nd|rd|th)?", r"(?:[ t,]+\d{1,2}:\d\d.*)?"
_EITHER_WAY = r"(\d{1,2})([-/.])(\d{1,2})\2(?:\d{4}|\d{2})" + _TIME
_ONE_WAY = (
    rf"(?:\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}|{_DAY}\.?[- ]{_MONTH}[-, ]+(?:\d{{4}}|\d{{2}})"
    rf"|{_MONTH} {_DAY},? \d{{4}}){_TIME}"
)


def look_like_dates(text: pd.Series) -> pd.Series:
    """`text` holds lower-case strings, as Python objects."""
    return text.str.fullmatch(_ONE_WAY) | text.str.fullmatch(_EITHER_WAY)


def day_comes_first(text: pd.Series, name: str, known: bool | None) -> bool | None:
    """How to read 01/02/2024 in this column, by its other cells or else by `known`."""
    parts = text.str.extract(f"^{_EITHER_WAY}$").dropna()
    first, second = parts[0].astype(int), parts[2].astype(int)
    if (first > 12).any() and (second > 12).any():
        examples = text[first.idxmax()], text[second.idxmax()]
        raise ValueError(
            f"Column {name!r} has the day first in {examples[0]!r} and the month first in "
            f"{examples[1]!r}. Write its dates as 2024-12-31."
        )
    if (first > 12).any() or (second > 12).any():
        return bool((first > 12).any())
    if known is None and (first != second).any():
        raise ValueError(
            f"In column {name!r}, {text[(first != second).idxmax()]!r} could have the day or the "
            "month first, and no other date settles it. Write its dates as 2024-12-31."
        )
    return known


def read_days(text: pd.Series, day_first: bool | None) -> np.ndarray:
    """NaN where a cell is no date."""
    days = np.full(len(text), np.nan)
    for pattern, flipped in (_ONE_WAY, False), (_EITHER_WAY, bool(day_first)):
        matches = text.str.fullmatch(pattern).to_numpy(bool)
        options = {"format": "mixed", "dayfirst": flipped, "utc": True, "errors": "coerce"}
        days[matches] = as_days(pd.to_datetime(text[matches].str.upper(), **options))
    return days


def as_days(moments: pd.Series) -> np.ndarray:
    if moments.dtype.kind == "M":
        moments = pd.to_datetime(moments, utc=True).dt.tz_localize(None).dt.as_unit("ms")
        moments = moments - np.datetime64(0, "ms")
    return (moments.dt.total_seconds() / 86_400).to_numpy(float, na_value=np.nan)
