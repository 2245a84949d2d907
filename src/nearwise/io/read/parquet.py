"""A Parquet file, a folder of them, or a Delta table: its files and columns, and its rows."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nearwise.core import extras
from nearwise.core.notices import warn
from nearwise.core.rows import exact_frame
from nearwise.io.read.folders import list_files, walk
from nearwise.io.read.limits import check_memory, check_size
from nearwise.io.read.nested import distinct_names, flattened
from nearwise.judge.reading import MOST_CELLS, MOST_ROWS, SAMPLE_ROWS

SUFFIXES = ".parquet", ".pq"
_DELTA_LOG = "_delta_log"
# What Spark, Hadoop, Dask and Delta Lake keep beside the rows.
_BOOKKEEPING = (
    r"_(temporary|delta_log|change_data|SUCCESS|(common_|spark_)?metadata|(started|committed)_.*)"
)
# Spark's INT96 timestamps reach 9999-12-31, and nanoseconds wrap around in 2262.
_TIMES = {"coerce_int96_timestamp_unit": "us"}
_BATCH_CELLS = 1 << 21  # 16 MB of floats, however wide the table is
_CELL_BYTES = 24  # in Arrow, in pandas and as a float
_STORED_ONCE = 16  # bytes for each row of a column of text, below which its values must repeat


def is_parquet(path: Path) -> bool:
    found = walk(path, _is_bookkeeping) if path.is_dir() else [(path.name, "")]
    return any(Path(name).suffix.lower() in SUFFIXES for name, _ in found)


def open_dataset(path: Path, *, may_read: bool = False) -> Any:
    """An Arrow dataset. Files that repeat a column's name must be read whole, if they `may` be."""
    from pyarrow import dataset, parquet

    if (path / _DELTA_LOG).is_dir():
        return _delta_table(path)
    files = _files(path)
    names = parquet.read_schema(files[0]).names
    if len(set(names)) < len(names):
        if not may_read or _partition_keys(path, files):
            raise ValueError(f"Columns of {path} share a name. Give each its own.")
        return dataset.dataset([_renamed(file) for file in files])
    form, sources = dataset.ParquetFileFormat(**_TIMES), list(map(str, files))
    # By itself, Arrow takes the columns of the first file for those of all.
    fragments = dataset.dataset(sources, format=form).get_fragments()
    schemas = [file.physical_schema for file in fragments]
    schema = pa.unify_schemas(list(map(_without_views, schemas)), promote_options="permissive")
    # polars also stores the keys in the files. Others stay text, so that 007 differs from 7.
    keys = [
        schema.field(key) if key in schema.names else pa.field(key, pa.string())
        for key in _partition_keys(path, files)
        if not all(key in stored.names for stored in schemas)
    ]
    if not keys:
        return dataset.dataset(sources, schema, form)
    return dataset.dataset(
        sources,
        pa.unify_schemas([schema, pa.schema(keys)]),
        form,
        partitioning=dataset.partitioning(pa.schema(keys), flavor="hive"),
        partition_base_dir=str(path.resolve()),
    )


def _is_bookkeeping(name: str) -> bool:
    return re.fullmatch(_BOOKKEEPING, name) is not None


def _delta_table(path: Path) -> Any:
    from pyarrow import dataset, fs

    deltalake = extras.require("deltalake", "delta")
    return deltalake.DeltaTable(path.resolve()).to_pyarrow_dataset(
        filesystem=fs.SubTreeFileSystem(str(path.resolve()), fs.LocalFileSystem()),
        parquet_read_options=dataset.ParquetReadOptions(**_TIMES),
    )


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path.resolve()]
    found = dict(walk(path, _is_bookkeeping))
    for name in found:
        if re.search(r"(^|/)_[^/=]*(/|$)", name):  # Spark's rule, which spares "_year=2020".
            found[name] = "its name starts with _, so it holds no rows"
    files = [path.resolve() / name for name in list_files(path, SUFFIXES, found.items())]
    for folder in sorted({folder for file in files for folder in file.parents}):
        if (folder / _DELTA_LOG).is_dir():
            raise ValueError(
                f"its files belong to the Delta table {folder}, whose folders also keep the rows "
                "of old versions; give that table itself"
            )
    return files


def _partition_keys(path: Path, files: list[Path]) -> list[str]:
    folders = (file.parent.relative_to(path.resolve()) for file in files if path.is_dir())
    parts = (part for folder in folders for part in folder.parts)
    return list(dict.fromkeys(unquote(part.partition("=")[0]) for part in parts if "=" in part))


def _without_views(schema: Any) -> Any:
    """Arrow cannot take rows from its view types."""
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    fields = [field.with_type(plain.get(field.type, field.type)) for field in schema]
    return pa.schema(fields, schema.metadata)


def _renamed(file: Path) -> Any:
    """Arrow's datasets find columns by name."""
    from pyarrow import parquet

    with parquet.ParquetFile(file, **_TIMES) as content:
        check_memory(file, 24 * content.metadata.num_rows * content.metadata.num_columns)
        table = content.read()
    return table.rename_columns(distinct_names(table.column_names))


def read_parquet(path: Path, *, sample: bool | None = False) -> pd.DataFrame:
    """With `sample`, a fixed random part of many rows. None takes one only past the limits."""
    data = open_dataset(path, may_read=True)
    n, d = data.count_rows(), len(data.schema)
    is_past_limits = n > MOST_ROWS or n * d > MOST_CELLS
    count = min(n, SAMPLE_ROWS) if sample or (sample is None and is_past_limits) else n
    check_size(path, count, d)
    if n:
        _check_growth(path, data, count * d, count / n)
    if count == n:
        return as_frame(data.to_table())
    warn(f"Read a sample of {count:,} of the {n:,} rows of {path}.")
    frame = as_frame(pa.concat_tables(read_rows(data, sampled_rows(n))))
    frame.attrs["is_sample"] = True
    return frame


def _check_growth(path: Path, data: Any, n_cells: int, share: float) -> None:
    """Parquet stores a repeated value once, so a small file may hold very many, or long ones."""
    from pyarrow import dataset, parquet

    if not isinstance(data, dataset.FileSystemDataset):
        return
    stored = sum(info.size for info in data.filesystem.get_file_info(data.files))
    n_values, n_bytes, repeating = 0, 0, dict[str, set[str]]()
    for file in data.get_fragments():
        for group in map(file.metadata.row_group, range(file.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                n_values += chunk.num_values
                n_bytes += chunk.total_uncompressed_size
                is_short = chunk.total_uncompressed_size < _STORED_ONCE * chunk.num_values
                if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page and is_short:
                    repeating.setdefault(file.path, set()).add(chunk.path_in_schema)
    size = _CELL_BYTES * max(n_cells, share * n_values) + 2 * share * n_bytes
    check_memory(path, size, stored)
    for name, columns in repeating.items() if share == 1 else ():
        with data.filesystem.open_input_file(name) as file:
            table = parquet.ParquetFile(file, read_dictionary=columns).read(list(columns))
        size += 2 * sum(_text_bytes(chunk) for column in table for chunk in column.chunks)
        check_memory(path, size, stored)


def _text_bytes(array: Any) -> int:
    """What the dictionaries inside an array would take once they are written out."""
    if pa.types.is_dictionary(array.type):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if pa.types.is_struct(array.type):
        return sum(map(_text_bytes, array.flatten()))
    return _text_bytes(array.values) if pa.types.is_nested(array.type) else 0


def sampled_rows(n_rows: int) -> np.ndarray:
    """The rows that `read_parquet` takes as its sample."""
    return np.sort(np.random.default_rng(0).choice(n_rows, SAMPLE_ROWS, replace=False))


def read_rows(data: Any, rows: np.ndarray) -> Iterator[Any]:
    """These sorted rows of a dataset, as small Arrow tables.

    `Dataset.take` reads ahead without limit, and so holds gigabytes of a large table.
    """
    from pyarrow import dataset

    options = {
        "batch_size": 1 + _BATCH_CELLS // len(data.schema),
        "fragment_scan_options": dataset.ParquetFragmentScanOptions(pre_buffer=False),
        "batch_readahead": 0,
        "use_threads": False,
    }
    first = 0
    for file in data.get_fragments():
        for batch in file.to_batches(data.schema, **options):
            start, stop = np.searchsorted(rows, [first, first + len(batch)])
            if start < stop:
                yield pa.Table.from_batches([batch.take(rows[start:stop] - first)], data.schema)
            first += len(batch)


def as_frame(table: Any) -> pd.DataFrame:
    frame = exact_frame(table, maps_as_pydicts="strict")
    return flattened(frame.reset_index(drop=frame.index.names == [None], allow_duplicates=True))
