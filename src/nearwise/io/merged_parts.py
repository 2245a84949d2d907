"""The merged rows of a table that need not fit in memory."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from nearwise.engine.blocks.partitions import FRAME_ROWS, Partitioned
from nearwise.engine.blocks.shuffle import BUCKET, regroup
from nearwise.io.parquet_parts import write_part
from nearwise.jobs.match.survivorship import Layout, Preference, merged_rows


def write_merged(
    table: Partitioned,
    entities: np.ndarray,
    layout: Layout,
    preference: Preference,
    folder: Path,
) -> None:
    """Each part has whole entities, in the order of their numbers."""
    cuts = np.unique(np.sort(entities)[FRAME_ROWS::FRAME_ROWS])
    cuts = cuts[cuts > entities.min()]
    buckets = np.searchsorted(cuts, entities, side="right").astype(np.int32)
    types = pa.Schema.from_pandas(table.empty, preserve_index=False).types
    schema = pa.schema(
        {f"c{number}": kind for number, kind in enumerate(types)}
        | {"row": pa.int64(), "entity": pa.int64(), BUCKET: pa.int32()}
    )
    work = [(task, partial(_rows, schema)) for task in table.tasks(None, entities, buckets)]
    merge = partial(_merge, schema, table.empty, layout, preference, folder)
    regroup(work, schema, merge, range(len(cuts) + 1), [table])


def _rows(schema: pa.Schema, frame: pd.DataFrame, *numbers: np.ndarray) -> pa.Table:
    columns = pa.Table.from_pandas(frame, preserve_index=False).columns
    return pa.table([*columns, *numbers], schema=schema)


def _merge(
    schema: pa.Schema,
    empty: pd.DataFrame,
    layout: Layout,
    preference: Preference,
    folder: Path,
    table: pa.Table,
    bucket: int,
) -> None:
    frame = pd.DataFrame(
        {
            name: pd.array(table[field.name].cast(field.type), empty[name].dtype)
            for name, field in zip(empty, schema, strict=False)
        }
    )
    entities, rows = table["entity"].to_numpy(), table["row"].to_numpy()
    write_part(merged_rows(frame, entities, rows, layout, preference), folder, bucket)
