"""Parquet tables that need not fit in memory: opened in parts, and written from them."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import dataset, parquet

from nearwise.core.atomic import check_parent, drafted_folder, replace_folder, replacing
from nearwise.core.hints import ColumnLike, FilePath, TableLike
from nearwise.engine.blocks.partitions import FRAME_ROWS, Part, Partitioned
from nearwise.io.read.nested import distinct_names
from nearwise.io.read.parquet import as_frame, open_dataset
from nearwise.io.read.tables import errors_of
from nearwise.io.writing import table_format, write_table

_PART_NAME = re.compile(r"nearwise-\d{12}\.parquet")
_INDEX_NAME = re.compile(r"__index_level_\d+__|__null_dask_index__")
_FRAME_CELLS = 1 << 21  # so that a wide table's frames take no more memory than a narrow one's
_PROFILED = 10_000  # rows, which show the columns that records and lists become


def open_parquet(path: FilePath) -> Partitioned:
    """Open a Parquet table that may be larger than memory, for a `Matcher` to read in parts.

    Parameters
    ----------
    path : str or path
        A Parquet file, a folder of them, or a Delta table. While a Dask client is active, its
        workers read the files, so they must see them at the same path.

    Returns
    -------
    Partitioned
        The table, of which no row has been read yet. `len` counts its rows, and ``take(rows)``
        reads some of them as a data frame.

    See Also
    --------
    write_parquet : Write such a table with its entities.

    Examples
    --------
    >>> import tempfile
    >>> import pandas as pd
    >>> from nearwise import open_parquet
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pd.DataFrame({"name": ["Ash", "Elm"]}).to_parquet(f"{folder}/trees.parquet")
    ...     len(open_parquet(folder))
    2
    """
    with errors_of(path := Path(path)):
        if not path.exists():
            raise FileNotFoundError(2, "No such file or directory", str(path))
        data = open_dataset(path)
        names = [name for name in data.schema.names if not _INDEX_NAME.fullmatch(name)]
        if not (names and data.count_rows()):
            raise ValueError("it has no rows")
        nested = [name for name in names if _is_nested(data.schema.field(name).type)]
        flat = list(as_frame(data.head(_PROFILED, columns=nested))) if nested else []
        groups = [own for file in data.get_fragments() for own in file.split_by_row_group()]
        read, parts = partial(_frames, path, data.schema, names, flat), list[Part]()
        for pieces in _packed(groups):
            parts.append(Part(sum(map(_n_rows, pieces)), partial(read, pieces)))
    return Partitioned(parts, _frame(data.schema.empty_table().select(names), flat))


def _n_rows(piece: Any) -> int:
    return int(piece.row_groups[0].num_rows)


def _packed(groups: list[Any]) -> Iterator[list[Any]]:
    """Small row groups together, since every part has a fixed cost."""
    pieces, count = list[Any](), 0
    for group in filter(_n_rows, groups):
        if pieces and count + _n_rows(group) > FRAME_ROWS:
            yield pieces
            pieces, count = [], 0
        pieces.append(group)
        count += _n_rows(group)
    yield pieces


def _frames(
    path: Path, schema: pa.Schema, names: list[str], flat: list[str], pieces: list[Any]
) -> Iterator[pd.DataFrame]:
    size, held = min(FRAME_ROWS, 1 + _FRAME_CELLS // len(names)), list[pa.RecordBatch]()
    options = {
        "batch_size": size,
        "fragment_scan_options": dataset.ParquetFragmentScanOptions(
            pre_buffer=False, use_buffered_stream=True, buffer_size=1 << 18
        ),
        "batch_readahead": 0,
        "use_threads": False,
    }
    with errors_of(path):
        for batch in (b for own in pieces for b in own.to_batches(schema, names, **options)):
            if held and sum(map(len, held)) + len(batch) > size:
                yield _frame(pa.Table.from_batches(held), flat)
                held = []
            held.append(batch)
        yield _frame(pa.Table.from_batches(held), flat)


def _frame(table: pa.Table, flat: list[str]) -> pd.DataFrame:
    """Its types follow from the schema alone, so all parts agree. Nested columns become `flat`."""
    columns, table = {}, table.replace_schema_metadata()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if _lists_texts(column.type):
            column = _joined(column.combine_chunks())
        if _is_text(column.type):
            columns[name.strip()] = pd.array(column, "string[pyarrow]")
        elif not pa.types.is_nested(column.type):
            columns[name.strip()] = pd.arrays.ArrowExtensionArray(column)
    frame = pd.DataFrame(columns, index=range(len(table)), copy=False)
    nested = [field.name for field in table.schema if _is_nested(field.type)]
    if not nested:
        return frame
    flattened = as_frame(table.select(nested)).astype("string")
    if lost := [name for name in flattened if name not in flat and flattened[name].notna().any()]:
        raise ValueError(f"its column {lost[0]!r} has another layout in later rows; flatten it")
    return frame.join(flattened.reindex(columns=flat).astype("string[pyarrow]"))


def _is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _lists_texts(kind: pa.DataType) -> bool:
    return (pa.types.is_list(kind) or pa.types.is_large_list(kind)) and _is_text(kind.value_type)


def _is_nested(kind: pa.DataType) -> bool:
    """In a way that takes `as_frame`, which is slow."""
    return pa.types.is_nested(kind) and not _lists_texts(kind)


def _joined(lists: Any) -> Any:
    """As `as_frame` writes lists of texts."""
    items = lists.flatten().cast(pa.large_string())
    is_filled = pc.fill_null(pc.not_equal(items, ""), False).to_numpy(zero_copy_only=False)
    ends = np.cumsum(pc.list_value_length(lists).fill_null(0).to_numpy())
    offsets = np.append(0, np.cumsum(is_filled))[np.append(0, ends)]
    filled = pa.LargeListArray.from_arrays(offsets, items.filter(is_filled))
    joined = pc.binary_join(filled, pa.scalar("|", items.type))
    return pc.if_else(np.diff(offsets) > 0, joined, None)


def write_parquet(table: TableLike, path: FilePath, **columns: ColumnLike) -> None:
    """Write a table with some more columns as a folder of Parquet files, a part at a time.

    Parameters
    ----------
    table : data frame or the result of open_parquet
        The rows, whose order and types are kept.
    path : str or path
        The folder. One that this function wrote before is replaced, once the new one is whole.
    **columns : array-like
        Each has a value for every row, such as ``entity=matcher.cluster(table)``.

    Examples
    --------
    >>> import tempfile
    >>> import pandas as pd
    >>> from nearwise import write_parquet
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_parquet(pd.DataFrame({"name": ["Ash", "Ash"]}), f"{folder}/out", entity=[0, 0])
    ...     pd.read_parquet(f"{folder}/out").columns.tolist()
    ['name', 'entity']
    """
    if not isinstance(table, pd.DataFrame | Partitioned):
        raise ValueError("The table must be a data frame, or the result of open_parquet.")
    own = {name: np.asarray(column) for name, column in columns.items()}
    if wrong := [name for name, column in own.items() if column.shape != (len(table),)]:
        raise ValueError(f"{wrong[0]} must hold one value for each of the {len(table):,} rows.")
    with writing_parts(Path(path), as_folder=True) as folder:
        write_rows(Partitioned.of(table), own, folder)


def write_rows(table: Partitioned, columns: Mapping[str, np.ndarray], folder: Path) -> None:
    """A new column whose name is taken gets a number, as in "entity.1"."""
    names = distinct_names([*table, *columns])[table.shape[1] :]
    table.map(partial(_write_rows, names, folder), None, *columns.values())


def _write_rows(
    names: list[str], folder: Path, frame: pd.DataFrame, rows: np.ndarray, *columns: np.ndarray
) -> None:
    write_part(frame.assign(**dict(zip(names, columns, strict=True))), folder, rows[0])


def write_part(frame: pd.DataFrame, folder: Path, number: int) -> None:
    """Parts are read in the order of their numbers. A task that is run again overwrites its own."""
    table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
    parquet.write_table(table, folder / f"nearwise-{number:012}.parquet")


def check_folder(path: Path) -> None:
    check_parent(path)
    if path.exists() and not path.is_dir():
        raise OSError(f"Cannot write the folder {path}: a file has that name. Choose another.")
    if others := [file.name for file in path.glob("*") if not _PART_NAME.fullmatch(file.name)]:
        raise OSError(
            f"Cannot write {path}: it holds {others[0]}, which is not part of an earlier result. "
            "Choose a new name."
        )


@contextmanager
def writing_parts(path: Path, *, as_folder: bool) -> Iterator[Path]:
    """A folder for `write_part`. It takes the place of `path`, or else is joined into that file."""
    if as_folder:
        check_folder(path)
    with drafted_folder(path) as draft:
        draft.mkdir()
        yield draft
        files = sorted(draft.iterdir())
        if as_folder:
            check_folder(path)
            replace_folder(draft, path)
        elif table_format(path) == ".parquet":
            schema = parquet.read_schema(files[0])
            with replacing(path) as file, parquet.ParquetWriter(file, schema) as writer:
                for part in files:
                    writer.write_table(parquet.read_table(part))
        else:
            frames = (pd.read_parquet(part, dtype_backend="numpy_nullable") for part in files)
            write_table(pd.concat(frames, ignore_index=True), path)
