"""A Parquet file, or a folder of them, as one table."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearwise.auto.auto_metric import MOST_ROWS
from nearwise.io.folders import list_files
from nearwise.io.formats import check_size
from nearwise.notices import warn
from nearwise.runtime.memory import require_memory

SUFFIXES = ".parquet", ".pq"
_SAMPLE_ROWS, _MOST_CELLS = 200_000, 300_000_000


def is_parquet(path: Path) -> bool:
    return any(p.suffix.lower() in SUFFIXES for p in (path.rglob("*") if path.is_dir() else [path]))


def open_dataset(path: Path) -> Any:
    """Spark and Delta Lake keep what is not rows under names that start with an underscore."""
    from pyarrow import dataset

    if not (path := path.resolve()).is_dir():
        return dataset.dataset(path)
    files = [str(path / name) for name in list_files(path, SUFFIXES) if "/_" not in f"/{name}"]
    return dataset.dataset(files, partitioning="hive", partition_base_dir=str(path))


def read_parquet(path: Path, *, sample: bool | None = False) -> pd.DataFrame:
    """With `sample`, a fixed random part of many rows. None takes one only past the limits."""
    data = open_dataset(path)
    n, d = data.count_rows(), len(data.schema)
    is_past_limits = n > MOST_ROWS or n * d > _MOST_CELLS
    count = min(n, _SAMPLE_ROWS) if sample or (sample is None and is_past_limits) else n
    check_size(path, count, d)
    require_memory(24 * count * d, f"Reading {path}", "Use fewer of its rows.")
    if count == n:
        return as_frame(data.to_table())
    warn(f"Read a sample of {count:,} of the {n:,} rows of {path}.")
    return as_frame(data.take(np.sort(np.random.default_rng(0).choice(n, count, replace=False))))


def as_frame(table: Any) -> pd.DataFrame:
    """A column of lists is spread into columns."""
    frame = table.to_pandas()
    frame = frame.reset_index(drop=frame.index.names == [None])
    parts = []
    for name, column in frame.items():
        if column.dtype == object and any(
            isinstance(cell, np.ndarray) for cell in column.dropna()[:1]
        ):
            if len({np.shape(cell) for cell in column}) > 1:
                raise ValueError(f"the lists in column {name!r} differ in length")
            column = pd.DataFrame(np.stack(column.tolist())).add_prefix(f"{name}_")
        parts.append(column)
    return pd.concat(parts, axis=1)
