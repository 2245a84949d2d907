"""The `where` of a lookup: which rows' metadata pass."""

import datetime
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nearwise.use.indexing.column_types import is_list
from nearwise.use.indexing.records import ID, METADATA
from nearwise.use.indexing.segments import Segment

_PLAIN = {str, int, float, bool, type(None), np.str_, np.int64, np.int32}


def read_where(where: Any) -> dict[str, Any]:
    """The conditions, with a list for each collection of values."""
    if not isinstance(where, Mapping):
        raise ValueError(
            f"where must be a dict from columns to values, such as {{'country': 'DE'}}, but it is "
            f"{where!r}."
        )
    conditions = {}
    for name, wanted in where.items():
        if isinstance(wanted, Mapping):
            raise ValueError(
                f"Column {name!r} cannot be filtered by the dict {wanted!r}. Give a value, a list "
                "of values, a range as slice(low, high), or None for empty cells."
            )
        conditions[name] = list(wanted) if pd.api.types.is_list_like(wanted) else wanted
    return conditions


def key_of(conditions: dict[str, Any], schema: pa.Schema) -> str | None:
    """A text that only conditions with the same result share, or None if there is none."""
    for name, wanted in conditions.items():
        kind = _field(schema, name).type
        values = [wanted.start, wanted.stop] if isinstance(wanted, slice) else wanted
        is_plain = all(type(v) in _PLAIN for v in (values if type(values) is list else [values]))
        if not is_plain or pa.types.is_temporal(kind.value_type if is_list(kind) else kind):
            return None  # Another type's text may be cut short, and a date may be "now".
    return repr(conditions)


def passing(segment: Segment, schema: pa.Schema, conditions: dict[str, Any]) -> np.ndarray:
    """`schema` has the columns of the whole index."""
    marks = []
    for name, wanted in conditions.items():
        levels = segment.levels(_field(schema, name))
        try:
            passes = _passes(levels.values, wanted)
        except (pa.ArrowException, TypeError, ValueError) as error:
            raise ValueError(
                f"Column {name!r} holds {levels.values.type}, and cannot be filtered by {wanted!r}."
            ) from error
        marks.append(levels.for_rows(_as_marks(passes)))
    return segment.for_passages(reduce(operator.and_, marks))


def _as_marks(passes: Any) -> np.ndarray:
    """Empty cells fail. NumPy unpacks the bits many times as fast as Arrow's `to_numpy` does."""
    whole = pc.fill_null(passes, False)
    whole = whole.combine_chunks() if isinstance(whole, pa.ChunkedArray) else whole
    bits = np.unpackbits(np.frombuffer(whole.buffers()[1], np.uint8), bitorder="little")
    return bits[whole.offset :][: len(whole)].view(bool)


def _field(schema: pa.Schema, name: Any) -> pa.Field:
    if (own := f"{METADATA}{name}") in schema.names:
        return schema.field(own)
    if name == ID:
        return schema.field(ID)
    known = [own.removeprefix(METADATA) for own in schema.names if own.startswith(METADATA)]
    raise ValueError(
        f"where names the column {name!r}, but the index has only {', '.join([ID, *known])}."
    )


def _passes(column: Any, wanted: Any) -> Any:
    kind, values = column.type, wanted if isinstance(wanted, list) else [wanted]
    given = [value for value in values if not pd.isna(value)]
    wants_empty = len(given) < len(values)
    if is_list(kind):
        found = pc.list_parent_indices(column).filter(_passes(pc.list_flatten(column), wanted))
        passes = np.bincount(found.to_numpy(), minlength=len(column)) > 0
        is_empty = pc.fill_null(pc.list_value_length(column), 0).to_numpy() == 0
        return pa.array(passes | (is_empty & wants_empty))
    if isinstance(wanted, slice):
        return _in_range(column, wanted)
    passes = pc.is_null(column) if wants_empty else pa.repeat(False, len(column))
    if not given or pa.types.is_null(kind):
        return passes
    if _holds_dates(column):
        return pc.or_(passes, pa.array(Times(column).among(given)))
    options = _like(column, given)
    first = pc.equal(column, options[0])  # Unlike is_in, this never takes 7 for "7".
    return pc.or_kleene(passes, pc.is_in(column, options) if len(given) > 1 else first)


def _in_range(column: Any, wanted: slice) -> Any:
    if wanted.step is not None:
        raise ValueError("A range has no step.")
    if pa.types.is_null(column.type):
        return pc.is_valid(column)
    if _holds_dates(column):
        return pa.array(Times(column).between(wanted.start, wanted.stop))
    ends = (pc.greater_equal, wanted.start), (pc.less_equal, wanted.stop)
    tests = [test(column, _like(column, [end])[0]) for test, end in ends if end is not None]
    return reduce(pc.and_, tests, pc.is_valid(column))


def _holds_dates(column: Any) -> bool:
    return pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)


def _like(column: Any, values: list[Any]) -> pa.Array:
    """Decimals are rounded as the column's own were."""
    array = pa.array([v.item() if isinstance(v, np.generic) else v for v in values])
    are_floats = pa.types.is_floating(column.type) and pa.types.is_floating(array.type)
    return array.cast(column.type) if are_floats else array


class Times:
    """A column of dates or times, in which a day stands for all of its moments.

    A value without a time zone is read in the column's own.
    """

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
