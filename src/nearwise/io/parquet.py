"""A Parquet file, or a folder of them, as one table."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from nearwise.auto.reading import MOST_CELLS, MOST_ROWS, SAMPLE_ROWS
from nearwise.io import delta_log
from nearwise.io.folders import chosen_files, walk
from nearwise.io.limits import check_size
from nearwise.io.nested import distinct_names, flattened
from nearwise.notices import warn
from nearwise.runtime.memory import require_memory

SUFFIXES = ".parquet", ".pq"
_BATCH_CELLS = 1 << 21
# What Spark, Hadoop, Dask and Delta Lake keep beside the rows.
_BOOKKEEPING = (
    r"_(temporary|delta_log|change_data|SUCCESS|(common_|spark_)?metadata|(started|committed)_.*)"
)


def is_parquet(path: Path) -> bool:
    found = walk(path, _is_bookkeeping) if path.is_dir() else [(path.name, "")]
    return any(Path(name).suffix.lower() in SUFFIXES for name, _ in found)


def open_dataset(path: Path) -> Any:
    return _dataset(path, _files(path))


def read_parquet(path: Path, *, sample: bool | None = False) -> pd.DataFrame:
    """With `sample`, a fixed random part of many rows. None takes one only past the limits."""
    files = _files(path)
    data = _renamed(path, files) if _repeats_names(files[0]) else _dataset(path, files)
    n, d = data.count_rows(), len(data.schema)
    is_past_limits = n > MOST_ROWS or n * d > MOST_CELLS
    count = min(n, SAMPLE_ROWS) if sample or (sample is None and is_past_limits) else n
    check_size(path, count, d)
    require_memory(24 * count * d, f"Reading {path}", "Use fewer of its rows.")
    if count == n:
        return as_frame(data.to_table())
    from pyarrow import concat_tables

    warn(f"Read a sample of {count:,} of the {n:,} rows of {path}.")
    frame = as_frame(concat_tables(read_rows(data, sampled_rows(n))))
    frame.attrs["is_sample"] = True
    return frame


def sampled_rows(n_rows: int) -> np.ndarray:
    """The rows that `read_parquet` takes as its sample."""
    return np.sort(np.random.default_rng(0).choice(n_rows, SAMPLE_ROWS, replace=False))


def read_rows(data: Any, rows: np.ndarray) -> Iterator[Any]:
    """These sorted rows of a dataset, as small Arrow tables.

    `Dataset.take` reads ahead without limit, and so holds gigabytes of a large table.
    """
    from pyarrow import Table, dataset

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
                yield Table.from_batches([batch.take(rows[start:stop] - first)], data.schema)
            first += len(batch)


def as_frame(table: Any) -> pd.DataFrame:
    frame = table.to_pandas(maps_as_pydicts="strict")
    return flattened(frame.reset_index(drop=frame.index.names == [None], allow_duplicates=True))


def _is_bookkeeping(name: str) -> bool:
    return re.fullmatch(_BOOKKEEPING, name) is not None


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path.resolve()]
    found = dict(walk(path, _is_bookkeeping))
    for name in found:
        if re.search(r"(^|/)_[^/=]*(/|$)", name):  # Spark's rule, which spares "_year=2020".
            found[name] = "its name starts with _, so it holds no rows"
    for place in {place for name in found for place in PurePosixPath(name).parents}:
        if (path / place / delta_log.LOG).is_dir():
            found = _in_latest_version(path, place, found)
    return [path.resolve() / name for name in chosen_files(path, SUFFIXES, found.items())]


def _in_latest_version(path: Path, table: PurePosixPath, found: dict[str, str]) -> dict[str, str]:
    log = {str(table / name): now for name, now in delta_log.is_current(path / table).items()}
    if lost := [name for name, now in log.items() if now and name not in found]:
        raise ValueError(f"its Delta log lists {lost[0]!r}, which is not in the folder")
    strays = {
        name: "not in the Delta log"
        for name in found
        if any(log.values()) and name not in log and PurePosixPath(name).is_relative_to(table)
    }
    return {name: fault for name, fault in found.items() if log.get(name, True)} | strays


def _dataset(path: Path, files: list[Path]) -> Any:
    from pyarrow import dataset, unify_schemas

    if _repeats_names(files[0]):
        raise ValueError(f"Columns of {path} share a name. Give each its own.")
    if not path.is_dir():
        return dataset.dataset(files[0])
    names, top = list(map(str, files)), str(path.resolve())
    data = dataset.dataset(names, partitioning="hive", partition_base_dir=top)
    # By itself, Arrow takes the columns of the first file for those of all.
    schemas = [data.schema, *(file.physical_schema for file in data.get_fragments())]
    schema = unify_schemas(schemas, promote_options="permissive")
    return dataset.dataset(names, schema, partitioning="hive", partition_base_dir=top)


def _repeats_names(file: Path) -> bool:
    from pyarrow import parquet

    names = parquet.read_schema(file).names
    return len(set(names)) < len(names)


def _renamed(path: Path, files: list[Path]) -> Any:
    """Arrow's datasets find columns by name, so files that repeat one are read whole."""
    from pyarrow import dataset, parquet

    if path.is_dir() and any("=" in str(f.parent.relative_to(path.resolve())) for f in files):
        raise ValueError("its columns share a name; give each its own")
    tables = []
    for file in files:
        with parquet.ParquetFile(file) as content:
            size = content.metadata.num_rows * content.metadata.num_columns
            require_memory(24 * size, f"Reading {path}", "Use fewer of its rows.")
            table = content.read()
        tables.append(table.rename_columns(distinct_names(table.column_names)))
    return dataset.dataset(tables)
