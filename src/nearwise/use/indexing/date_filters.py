"""Filters on a column of dates or times, in which a day stands for all of its moments."""

import datetime
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa


class Times:
    """The cells of such a column. A value without a time zone is read in the column's own."""

    def __init__(self, column: Any) -> None:
        self._has_times = pa.types.is_timestamp(column.type)
        cells = column if self._has_times else column.cast(pa.timestamp("ms"))
        self._moments = pd.DatetimeIndex(cells.to_pandas())
        self._local = self._moments.tz_localize(None)
        self._days = self._local.to_numpy().astype("datetime64[D]")

    def between(self, low: Any, high: Any) -> np.ndarray:
        passes = self._moments.notna()
        if low is not None:
            passes &= self._compared(operator.ge, low, end=0)
        if high is not None:
            passes &= self._compared(operator.le, high, end=-1)
        return passes

    def among(self, values: list[Any]) -> np.ndarray:
        days: list[np.datetime64] = []
        passes = np.zeros(len(self._days), bool)
        for value in values:
            if (own := self._days_of(value)) is None:
                passes |= self._compared(operator.eq, value, end=0)
            else:
                days.extend(own)
        return passes | np.isin(self._days, np.array(days, "datetime64[D]"))

    def _compared(self, test: Callable[[Any, Any], Any], value: Any, end: int) -> np.ndarray:
        """`end` chooses among the days that the value covers."""
        if (days := self._days_of(value)) is not None:
            return test(self._days, days[end])
        if (moment := pd.Timestamp(value)).tz is None:
            return test(self._local, moment)
        return test(self._moments, moment.tz_convert(self._moments.tz))

    def _days_of(self, value: Any) -> np.ndarray | None:
        """The days of a day, a month or a year, or None for a moment."""
        if pd.api.types.is_number(value):
            raise TypeError("A number is no date.")
        if isinstance(value, datetime.datetime):
            if self._has_times:
                return None
            value = value.date()
        period = pd.Period(str(value)) if not isinstance(value, pd.Period) else value
        if pd.isna(period):
            raise ValueError("This is no date.")
        if self._has_times and period.freqstr[0] not in "DWMQY":
            return None
        first, last = (period.asfreq("D", how).ordinal for how in ("start", "end"))
        return np.arange(first, last + 1).astype("datetime64[D]")
