"""The `where` of a lookup: which rows' metadata pass."""

import operator
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nearwise.use.indexing.column_types import is_list
from nearwise.use.indexing.date_filters import Times
from nearwise.use.indexing.records import ID, METADATA, column_of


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


def passing(records: pa.Table, schema: pa.Schema, conditions: dict[str, Any]) -> np.ndarray:
    """`schema` has the columns of the whole index."""
    marks = []
    for name, wanted in conditions.items():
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
