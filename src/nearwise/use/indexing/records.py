"""What an index knows of its rows besides their coordinates, as Arrow tables."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from nearwise.core.devices import on_host
from nearwise.core.rows import as_pandas, exact_frame

ID, METADATA, TEXT, EMPTY, CUT = "id", "metadata.", "text", "empty", "cut"
_COLUMN, _WHOLE = "column.", "row"  # of the rows that are kept for a rebuild
_LONGEST_EXACT = 2**53  # of the whole numbers in a float


def _column(values: Any, name: str) -> pa.Array:
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError) as error:
        raise ValueError(
            f"{name} must hold values of one type, such as numbers or texts: {error}."
        ) from None
    chunks = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
    array = pa.concat_arrays(chunks)  # a copy, in one piece
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_floating(array.type):  # Another Arrow array may still hold NaN.
        array = pa.array(array.to_numpy(zero_copy_only=False), from_pandas=True)
    if array.null_count == len(array):  # It suits any kind that other rows have.
        return pa.nulls(len(array))
    return array.cast(pa.large_string()) if pa.types.is_string(array.type) else array


def read_ids(ids: Any, kind: pa.DataType | None, *, distinct: bool) -> pa.Array:
    """Whole numbers or texts, of the `kind` that the index already has."""
    ids = as_pandas(on_host(ids))
    is_array = isinstance(ids, np.ndarray | pd.Series | pd.Index) and ids.ndim
    array = _column(
        ids if is_array else list(ids) if pd.api.types.is_list_like(ids) else [ids], "ids"
    )
    if not len(array):
        return pa.array([], kind)
    if array.null_count:
        raise ValueError(f"Every row needs an id, but {array.null_count} of the ids are missing.")
    if pa.types.is_integer(array.type) and (array.to_numpy() < 2**63).all():
        array = array.cast(pa.int64())
    elif not pa.types.is_large_string(array.type):
        raise ValueError(
            f"ids must be texts or whole numbers below 2**63, not {array.type}. Pass them as str."
        )
    if kind is not None and array.type != kind:
        noun = "whole numbers" if kind == pa.int64() else "texts"
        raise ValueError(
            f"The ids of this index are {noun}, but {array[0].as_py()!r} is not one of those."
        )
    if distinct and len(array.unique()) < len(array):
        repeated = (values := array.to_pandas())[values.duplicated()].tolist()[0]
        raise ValueError(f"ids must all differ, but {repeated!r} is given more than once.")
    return array


def read_records(ids: pa.Array, metadata: Any, kept: dict[str, pa.Array], n_rows: int) -> pa.Table:
    if len(ids) != n_rows:
        raise ValueError(f"There are {len(ids)} ids for {n_rows} rows.")
    columns = {ID: ids, **kept}
    if metadata is not None:
        if len(frame := _metadata_frame(metadata, n_rows)) != n_rows:
            raise ValueError(f"metadata has {len(frame)} rows, and X has {n_rows}.")
        columns |= _columns(frame, METADATA, "metadata")
    return pa.table(columns)


def _metadata_frame(metadata: Any, n_rows: int) -> pd.DataFrame:
    if isinstance(given := as_pandas(metadata), pd.DataFrame):
        return given
    if isinstance(given, Mapping):
        own = {name: _cells(values) for name, values in given.items()}
        given = own if any(map(pd.api.types.is_list_like, own.values())) else [own] * n_rows
    elif isinstance(given, Iterator):
        given = list(given)
    frame = pd.DataFrame(given)
    # Beside a gap or a fraction, pandas has rounded long whole numbers to floats.
    if doubted := [
        n for n, c in frame.select_dtypes(float).items() if c.abs().max() >= _LONGEST_EXACT
    ]:
        frame[doubted] = pd.DataFrame(given, dtype=object)[doubted]
    return frame


def _cells(values: Any) -> Any:
    """Series go by position, as the rows do, and not by their index."""
    series = as_pandas(values)
    if series is not values and isinstance(series, pd.Series) and series.dtype.kind == "f":
        series = exact_frame(pa.table({"cells": values}))["cells"]
    return list(series) if isinstance(series, Iterator) else getattr(series, "array", series)


def _columns(frame: pd.DataFrame, prefix: str, owner: str) -> dict[str, pa.Array]:
    if (names := frame.columns.map(str)).has_duplicates:
        raise ValueError(f"{owner} has two columns named {names[names.duplicated()][0]!r}.")
    return {
        f"{prefix}{name}": _column(cells, f"Column {name!r} of {owner}")
        for name, cells in frame.items()
    }


def check_same_form(schema: pa.Schema, other: pa.Schema) -> None:
    if _WHOLE in (names := schema.names + other.names) and any(
        n.startswith(_COLUMN) for n in names
    ):
        raise ValueError(
            "With keep_rows=True, the rows must always be added as data frames, or never."
        )


def joined(tables: Iterable[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="default").combine_chunks()


def column_of(records: pa.Table, wanted: pa.Field, positions: pa.Array | None = None) -> Any:
    """Its cells at these `positions`, or all. Rows from before a column are empty in it."""
    if records.schema.get_field_index(wanted.name) < 0:
        return pa.nulls(len(records if positions is None else positions), wanted.type)
    column = records[wanted.name]
    column = column if positions is None else column.take(positions).combine_chunks()
    return column if column.type == wanted.type else column.cast(wanted.type)


def with_rows(records: pa.Table, kept: dict[str, pa.Array]) -> pa.Table:
    """The ids and the metadata, and beside them only what is `kept`."""
    names = [name for name in records.column_names if name == ID or name.startswith(METADATA)]
    return pa.table({name: records[name] for name in names} | kept)


def kept_rows(X: Any) -> dict[str, pa.Array]:
    """Columns from which `restored_rows` gives `X` back."""
    if isinstance(X := as_pandas(on_host(X)), pd.DataFrame):
        return _columns(X, _COLUMN, "X")
    if sparse.issparse(X):
        raise ValueError("keep_rows cannot keep a sparse matrix. Add its rows to a new index.")
    if (rows := np.atleast_1d(X)).ndim == 1:
        return {_WHOLE: _column(rows, "X")}
    array = _column(rows.ravel(), "X")
    for size in rows.shape[:0:-1]:
        array = pa.FixedSizeListArray.from_arrays(array, size)
    return {_WHOLE: array}


def kept_texts(texts: list[str] | None) -> dict[str, pa.Array]:
    """For BM25, to which half a surrogate pair is no part of any word."""
    if not texts:
        return {}
    return {TEXT: pa.array([text.encode(errors="replace") for text in texts], pa.large_string())}


def restored_rows(records: pa.Table) -> Any:
    if _WHOLE not in records.column_names:
        names = [name for name in records.column_names if name.startswith(_COLUMN)]
        frame = exact_frame(records.select(names)).rename(columns=lambda n: n.removeprefix(_COLUMN))
        numbered = pd.RangeIndex(len(names))
        return (
            frame.set_axis(numbered, axis=1) if frame.columns.equals(numbered.map(str)) else frame
        )
    array, shape = records[_WHOLE].combine_chunks(), [len(records)]
    while pa.types.is_fixed_size_list(array.type):
        array, shape = array.flatten(), [*shape, array.type.list_size]
    return array.to_numpy(zero_copy_only=False).reshape(shape)


def to_bytes(records: pa.Table) -> np.ndarray:
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), records.schema) as writer:
        writer.write_table(records)
    return np.frombuffer(sink.getvalue(), np.uint8)


def from_bytes(content: np.ndarray) -> pa.Table:
    """The table shares the memory of `content`, which may be a map of a file."""
    records = pa.ipc.open_stream(pa.py_buffer(content)).read_all().replace_schema_metadata()
    records.validate(full=True)
    return records
