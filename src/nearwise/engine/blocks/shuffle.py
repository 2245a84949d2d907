"""Rows from all the parts of a table, brought together by their buckets.

On one machine DuckDB sorts them, and spills what does not fit. On a cluster Dask shuffles them.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nearwise.core.workers import Workers, spans
from nearwise.engine.blocks.partitions import MOST_COPIED, Partitioned, Task
from nearwise.engine.blocks.runners import as_task, current_client, map_tasks

BUCKET = "bucket"
_SORTING_MEMORY = 500  # MB for each thread. With more, DuckDB spills less but is hardly quicker.

Producer = Callable[..., pa.Table]
"""A function for `Task.results`. Its tables have one schema, with the int32 column `BUCKET`."""
Consumer = Callable[[pa.Table, Any], Any]


def regroup(
    work: Sequence[tuple[Task, Producer]],
    schema: pa.Schema,
    consume: Consumer,
    extras: Sequence[Any],
    tables: Sequence[Partitioned],
) -> list[Any]:
    """``consume(rows, extras[bucket])`` for each bucket, whose rows come in no fixed order."""
    is_local, are_held = current_client() is None, all(own.frame is not None for own in tables)
    if are_held and (sum(map(len, tables)) <= MOST_COPIED or not is_local):
        return _in_memory(work, schema, consume, extras)
    if is_local:
        return _on_disk(work, schema, consume, extras)
    return _on_cluster(work, schema, consume, extras)


def _produced(schema: pa.Schema, job: tuple[Task, Producer]) -> pa.Table:
    task, produce = job
    return pa.concat_tables([schema.empty_table(), *task.results(produce)])


def _in_memory(
    work: Sequence[tuple[Task, Producer]], schema: pa.Schema, consume: Consumer, extras: Any
) -> list[Any]:
    def by_bucket(job: tuple[Task, Producer]) -> list[pa.Table]:
        buckets = (table := _produced(schema, job))[BUCKET].to_numpy()
        # NumPy sorts such short numbers by their digits, in linear time.
        order = np.argsort(buckets.astype(np.min_scalar_type(len(extras))), kind="stable")
        cuts = np.append(0, np.cumsum(np.bincount(buckets, minlength=len(extras))))
        table = table.drop_columns(BUCKET)
        return [table.take(order[a:b]) for a, b in pairwise(cuts)]

    pieces = map_tasks(by_bucket, work, here=True)
    tables = map(pa.concat_tables, zip(*pieces, strict=True))
    return map_tasks(partial(_consumed, consume), list(zip(tables, extras, strict=False)))


def _consumed(consume: Consumer, both: tuple[pa.Table, Any]) -> Any:
    return consume(*both)


def _on_disk(
    work: Sequence[tuple[Task, Producer]], schema: pa.Schema, consume: Consumer, extras: Any
) -> list[Any]:
    import duckdb

    with Workers(None) as workers:
        count = workers.count
    errors: list[Exception] = []

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            for wave in spans(len(work), count):
                for table in map_tasks(partial(_produced, schema), work[wave]):
                    yield from table.to_batches()
        except Exception as error:  # DuckDB would report only its text.
            errors.append(error)

    def of_bucket(bucket: int) -> Any:
        query = f"SELECT * EXCLUDE {BUCKET} FROM sorted WHERE {BUCKET} = {bucket}"
        with database.cursor() as own:
            table = own.sql(query).to_arrow_table()
        return consume(table, extras[bucket])

    settings: dict[str, Any] = {"threads": count, "memory_limit": f"{_SORTING_MEMORY * count}MB"}
    with (
        TemporaryDirectory(prefix="nearwise") as folder,
        duckdb.connect(Path(folder, "rows.duckdb"), config=settings) as database,
    ):
        database.execute("SET enable_progress_bar = false")
        database.register("given", pa.RecordBatchReader.from_batches(schema, batches()))
        try:
            database.execute(f"CREATE TABLE sorted AS SELECT * FROM given ORDER BY {BUCKET}")
        except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
            raise OSError(f"Cannot sort the rows in {folder}: {error}") from None
        if errors:
            raise errors[0]
        return map_tasks(of_bucket, range(len(extras)))


def _on_cluster(
    work: Sequence[tuple[Task, Producer]], schema: pa.Schema, consume: Consumer, extras: Any
) -> list[Any]:
    """Dask makes again whatever a lost worker held."""
    from dask import dataframe

    dask = sys.modules["dask"]
    settings = {
        "dataframe.convert-string": False,
        "distributed.admin.large-graph-warning-threshold": "100GB",  # It holds numbers of rows.
    }
    with dask.config.set(settings):
        jobs = [partial(_produced, schema, job) for job in work]
        rows = dataframe.from_map(_frame, jobs, meta=_as_pandas(schema.empty_table()))
        parts = rows.set_index(BUCKET, divisions=list(range(len(extras) + 1))).to_delayed()
        later = dask.delayed(_consumed_frame, pure=False)
        bound = (partial(_consumed_with, consume, extra) for extra in extras)
        return list(dask.compute(*map(later, parts, bound)))


def _as_pandas(table: pa.Table) -> pd.DataFrame:
    return table.to_pandas(types_mapper=pd.ArrowDtype).astype({BUCKET: np.int32})


def _frame(job: Callable[[], pa.Table]) -> pd.DataFrame:
    return _as_pandas(as_task(job))


def _consumed_with(consume: Consumer, extra: Any, table: pa.Table) -> Any:
    return consume(table, extra)


def _consumed_frame(frame: pd.DataFrame, bound: Callable[[pa.Table], Any]) -> Any:
    return as_task(bound, pa.Table.from_pandas(frame, preserve_index=False))
