"""The `where` of a lookup: which rows' metadata pass."""

import operator
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nearwise.tasks.indexing.records import ID, METADATA, column_of


def passing(records: pa.Table, schema: pa.Schema, where: Mapping[str, Any]) -> np.ndarray:
    """`schema` has the columns of the whole index."""
    if not isinstance(where, Mapping):
        raise ValueError(
            f"where must be a dict from columns to values, such as {{'country': 'DE'}}, but it is "
            f"{where!r}."
        )
    marks = []
    for name, wanted in where.items():
        column = column_of(records, _field(schema, name))
        try:
            passes = _passes(column, wanted)
        except (pa.ArrowException, TypeError, ValueError) as error:
            raise ValueError(
                f"Column {name!r} holds {column.type}, and cannot be filtered by {wanted!r}."
            ) from error
        marks.append(pc.fill_null(passes, False).to_numpy(zero_copy_only=False))
    return reduce(operator.and_, marks)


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
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        found = pc.list_parent_indices(column).filter(_passes(pc.list_flatten(column), wanted))
        return pa.array(np.bincount(found.to_numpy(), minlength=len(column)) > 0)
    if isinstance(wanted, slice):
        if wanted.step is not None:
            raise ValueError("A range has no step.")
        if pa.types.is_null(column.type):
            return pc.is_valid(column)
        ends = (pc.greater_equal, wanted.start), (pc.less_equal, wanted.stop)
        tests = [test(column, _like(column, [end])[0]) for test, end in ends if end is not None]
        return reduce(pc.and_, tests, pc.is_valid(column))
    values = list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]
    given = [value for value in values if not pd.isna(value)]
    passes = pc.is_null(column) if len(given) < len(values) else pa.repeat(False, len(column))
    if not given or pa.types.is_null(column.type):
        return passes
    options = _like(column, given)
    first = pc.equal(column, options[0])  # Unlike is_in, this never takes 7 for "7".
    return pc.or_kleene(passes, pc.is_in(column, options) if len(given) > 1 else first)


def _like(column: Any, values: list[Any]) -> pa.Array:
    """Dates may be given as texts. Decimals are rounded as the column's own were."""
    if pa.types.is_timestamp(kind := column.type) or pa.types.is_date(kind):
        if any(map(pd.api.types.is_number, values)):
            raise TypeError("A number is no date.")
        times, zone = pd.DatetimeIndex(values), getattr(kind, "tz", None)
        return pa.array(times if times.tz else times.tz_localize(zone)).cast(kind, safe=False)
    array = pa.array([v.item() if isinstance(v, np.generic) else v for v in values])
    return (
        array.cast(kind)
        if pa.types.is_floating(kind) and pa.types.is_floating(array.type)
        else array
    )
