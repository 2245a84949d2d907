"""Rows from all the parts of a table, brought together by their buckets.

On one machine DuckDB sorts them, and spills what does not fit. On a cluster Dask shuffles them.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from nearwise.core.workers import Workers, spans
from nearwise.engine.blocks.partitions import MOST_COPIED, Partitioned, Task
from nearwise.engine.blocks.runners import current_client, map_tasks, on_worker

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


def _by_bucket(schema: pa.Schema, count: int, job: tuple[Task, Producer]) -> list[pa.Table]:
    buckets = (table := _produced(schema, job))[BUCKET].to_numpy()
    # NumPy sorts such short numbers by their digits, in linear time.
    order = np.argsort(buckets.astype(np.min_scalar_type(count)), kind="stable")
    cuts = np.append(0, np.cumsum(np.bincount(buckets, minlength=count)))
    table = table.drop_columns(BUCKET).combine_chunks()
    return [table.take(order[a:b]) for a, b in pairwise(cuts)]


def _in_memory(
    work: Sequence[tuple[Task, Producer]], schema: pa.Schema, consume: Consumer, extras: Any
) -> list[Any]:
    pieces = map_tasks(partial(_by_bucket, schema, len(extras)), work, here=True)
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
    """Dask makes again whatever a lost worker held.

    Its bags pass whole Arrow tables on, where its data frames would copy them several times.
    """
    from dask import bag, config

    jobs = [(piece, produce) for task, produce in work for piece in task.pieces()]
    numbered = list(enumerate(extras))
    sources = [
        partial(_labelled, schema, len(extras), job, numbered[turn :: len(jobs)])
        for turn, job in enumerate(jobs)
    ]
    pieces = bag.from_sequence(sources, partition_size=1).map(on_worker).flatten()
    results = pieces.groupby(itemgetter(0), shuffle="tasks")
    # The graph holds the numbers of the wanted rows, and none of their cells.
    with config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        found = dict(results.map(partial(on_worker, _gathered, schema, consume)).compute())
    return [found[bucket] for bucket in range(len(extras))]


def _labelled(
    schema: pa.Schema, count: int, job: tuple[Task, Producer], extras: list[tuple[int, Any]]
) -> list[tuple[int, Any]]:
    """Some buckets' extras travel with the rows."""
    return [piece for piece in enumerate(_by_bucket(schema, count, job)) if len(piece[1])] + extras


def _gathered(schema: pa.Schema, consume: Consumer, group: tuple[int, Any]) -> tuple[int, Any]:
    bucket, pieces = group[0], [piece for _, piece in group[1]]
    [extra] = [piece for piece in pieces if not isinstance(piece, pa.Table)]
    tables = [piece for piece in pieces if piece is not extra]
    return bucket, consume(
        pa.concat_tables([schema.empty_table().drop_columns(BUCKET), *tables]), extra
    )
