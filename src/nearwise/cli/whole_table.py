"""All the rows of a Parquet table, of which a command has read only a sample."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nearwise.cli.training_input import Source
from nearwise.io.read.parquet import as_frame, open_dataset, read_rows, sampled_rows
from nearwise.io.read.tables import Table
from nearwise.jobs.metric.many_rows import WholeTable
from nearwise.supervise.base import Supervision
from nearwise.supervise.labels import Labels
from nearwise.supervise.targets import Targets


def whole_table(source: Source, task: str, keep_case: bool) -> WholeTable | None:
    """None if the `source` has all of its rows."""
    if not source.table.is_sample:
        return None
    dataset = open_dataset(source.table.path)

    def frames(rows: np.ndarray) -> Iterator[pd.DataFrame]:
        return map(as_frame, read_rows(dataset, rows))

    n, read_y = dataset.count_rows(), partial(all_targets, dataset, source, task, keep_case)
    return WholeTable(n, sampled_rows(n), read_y, frames)


def all_targets(dataset: Any, source: Source, task: str, keep_case: bool) -> Supervision:
    # A target such as "a.b" or "a_0" lies within the stored column "a".
    targets = source.targets
    names = [n for n in dataset.schema.names if any(t.startswith(n.strip()) for t in targets)]
    frame = as_frame(dataset.to_table(names).replace_schema_metadata())
    if task == "real":
        table = Table(source.table.path, source.table.reading, frame=frame)
        return Targets(table.values(targets, allow_text=False).squeeze(axis=1).to_numpy(float))
    # Each different cell is read as a label once, and not once for each of millions of rows.
    codes, cells = pd.factorize(frame.rename(columns=str.strip)[targets[0]], use_na_sentinel=False)
    table = Table(source.table.path, source.table.reading, frame=cells.to_frame(name=targets[0]))
    return Labels(pd.factorize(table.labels(targets[0], keep_case=keep_case))[0][codes])
