"""The rows of a Parquet table, or a sample of them, as a data frame."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nearwise.core.notices import warn
from nearwise.core.rows import exact_frame
from nearwise.io.read.limits import check_memory, check_size
from nearwise.io.read.nested import flattened
from nearwise.io.read.parquet_datasets import open_dataset
from nearwise.judge.reading import MOST_CELLS, MOST_ROWS, SAMPLE_ROWS

_BATCH_CELLS = 1 << 21
_CELL_BYTES = 24  # in Arrow, in pandas and as a float
_STORED_ONCE = 16  # bytes for each row of a column of text, below which its values must repeat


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
