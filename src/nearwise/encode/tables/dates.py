"""Dates as people write them, read as days since 1970, and their cycles.

The hour, the weekday and the season are each encoded as a point on a circle.
"""

import re
from datetime import date

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from nearwise.encode.tables.reading import OddCellError

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _TIME = r"\d{1,2}(?:st|nd|rd|th)?", r"(?:[ t,]+\d{1,2}:\d\d.*)?"
_EITHER_WAY = re.compile(rf"(\d{{1,2}})([-/.])(\d{{1,2}})\2(\d{{4}}|\d{{2}})({_TIME})")
_ONE_WAY = re.compile(
    rf"(?:\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}|{_DAY}\.?[- ]{_MONTH}[-, ]+(?:\d{{4}}|\d{{2}})"
    rf"|{_MONTH} {_DAY},? \d{{4}}){_TIME}"
)
_SHORT_YEAR = re.compile(
    rf"(\d{{1,2}}[-/.]\d{{1,2}}[-/.]|{_DAY}\.?[- ]{_MONTH}[-, ]+)(\d\d)({_TIME})"
)
COMPACT = re.compile(r"(?:1[89]|2[01])\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])")
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_EIGHT_DIGITS = re.compile(r"\d{8}")
_PLAIN_FORMAT = r"(%d.%m.|%m.%d.|%d.%[bB].|%[bB] %d,? )%Y( %H:%M(:%S)?)?"
_SERIAL_1970 = 25_569  # a spreadsheet's number for 1 January 1970
_SERIALS = 10_000, 80_000  # 1927 to 2119. A smaller number is more likely a year or a count.
_PERIODS = {"hour": 1.0, "weekday": 7.0, "season": 365.2425}  # days
CYCLE_SPREAD = np.sqrt(len(_PERIODS))
"""Divided by this, all the circles together weigh as much as one standardised number."""
_NEARLY_WHOLE = 0.8  # of a period. Within less, the date itself says as much.


def look_like_dates(text: list[str]) -> np.ndarray:
    """`text` holds lower-case strings."""
    return _matches(text, _ONE_WAY) | _matches(text, _EITHER_WAY)


def _matches(text: list[str], pattern: re.Pattern[str]) -> np.ndarray:
    return np.fromiter(map(bool, map(pattern.fullmatch, text)), bool, len(text))


def from_serials(numbers: np.ndarray) -> np.ndarray:
    """A spreadsheet's day numbers, or NaN."""
    is_serial = (numbers >= _SERIALS[0]) & (numbers < _SERIALS[1])
    return np.where(is_serial, numbers - _SERIAL_1970, np.nan)


def possible_orders(text: list[str], name: str) -> tuple[list[str], str | None]:
    """Which of "dmy", "mdy" and "ymd" fit all cells, and a cell that the first two read apart."""
    found = list(filter(None, map(_EITHER_WAY.fullmatch, text)))
    first, second, third = (np.array([int(m[group]) for m in found]) for group in (1, 3, 4))
    fits = {
        "dmy": (first <= 31) & (second <= 12),
        "mdy": (first <= 12) & (second <= 31),
        "ymd": (second <= 12) & (third <= 31),
    }
    is_impossible = ~np.any(list(fits.values()), axis=0)  # Such a cell is refused by itself.
    if not (orders := [order for order, fit in fits.items() if (fit | is_impossible).all()]):
        raise OddCellError(
            f"Column {name!r} has the day first in {found[first.argmax()].string!r} and the month "
            f"first in {found[second.argmax()].string!r}. Write its dates as 2024-12-31."
        )
    return orders, next((m.string for m in found if int(m[1]) != int(m[3])), None)


def read_days(
    text: list[str], order: str | None, last_year: int | None
) -> tuple[np.ndarray, list[int]]:
    """NaN where a cell is no date. Also the years that two digits were taken for."""
    if order == "ymd":
        text = [
            f"{m[4]}/{m[3]}/{m[1]:0>2}{m[5]}" if (m := _EITHER_WAY.fullmatch(key)) else key
            for key in text
        ]
    short = list(map(_SHORT_YEAR.fullmatch, text))
    digits = {int(m[2]) for m in short if m}
    last = last_year or _last_year(digits)
    years = {two: last - (last - two) % 100 for two in digits}
    text = [
        f"{m[1]}{years[int(m[2])]}{m[3]}" if m else key for m, key in zip(short, text, strict=True)
    ]
    days, cells = np.full(len(text), np.nan), pd.Series([key.upper() for key in text], dtype=object)
    for pattern, day_first in (_ONE_WAY, False), (_EITHER_WAY, order != "mdy"):
        if (matches := _matches(text, pattern)).any():
            days[matches] = _parse(cells[matches], day_first)
    if (matches := _matches(text, _EIGHT_DIGITS)).any():
        days[matches] = as_days(pd.to_datetime(cells[matches], format="%Y%m%d", errors="coerce"))
    return days, sorted(years.values())


def _last_year(digits: set[int]) -> int:
    """Dates lie in the past, but for a short run of years that goes on from this one."""
    last = now = date.today().year
    for year in range(now + 1, now + 31):
        if year % 100 in digits and year - last <= 5:
            last = year
    return last if last <= now + 25 else now


def last_year_around(days: np.ndarray) -> int:
    """The end of the hundred years that have these dates in their middle."""
    low, high = (1970 + int(end // 365.2425) for end in (np.nanmin(days), np.nanmax(days)))
    return high + max(99 - (high - low), 0) // 2


def _parse(cells: pd.Series, day_first: bool) -> np.ndarray:
    def read(some: pd.Series, form: str) -> np.ndarray:
        options = {"format": form, "dayfirst": day_first, "utc": True, "errors": "coerce"}
        return as_days(pd.to_datetime(some, **options))

    # One format for all is many times quicker than a guess for each, unless the year comes first.
    first = cells.iloc[0]
    if _matches(cells.tolist(), _ISO).all():  # A guess would be slow at every mistyped one.
        return read(cells, "%Y-%m-%d")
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


def cycles_in(days: np.ndarray) -> list[str]:
    """Those that these dates go round, and in which they differ."""
    days = np.unique(days[~np.isnan(days)])
    return [
        cycle
        for cycle, period in _PERIODS.items()
        if len(days) > 2 and np.ptp(days) >= _NEARLY_WHOLE * period and _differ(days, cycle)
    ]


def _differ(days: np.ndarray, cycle: str) -> bool:
    """By more than a leap day, or summer time at midnight, would make them."""
    return bool(np.ptp(encode_cycles(days, [cycle]), axis=0).max() > 0.3)


def encode_cycles(days: np.ndarray, cycles: list[str]) -> np.ndarray:
    """A sine and a cosine for each cycle. An empty date lies at the centre of every circle."""
    turns = np.column_stack(
        [(days if cycle == "hour" else np.floor(days)) / _PERIODS[cycle] % 1 for cycle in cycles]
    )
    points = np.stack([np.sin(2 * np.pi * turns), np.cos(2 * np.pi * turns)], axis=2)
    return np.nan_to_num(points).reshape(len(days), -1)


def cycle_names(name: str, cycles: list[str]) -> list[str]:
    return [f"{name}#{cycle}_{part}" for cycle in cycles for part in ("sin", "cos")]
