"""What --scheduler adds to a fit: its last step runs on a Dask cluster, on all of the rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from nearwise.cli.terminal import note
from nearwise.cli.training_input import Source
from nearwise.cli.whole_table import all_targets
from nearwise.core import extras
from nearwise.io.read.parquet import as_frame, is_parquet, open_dataset
from nearwise.jobs.metric.auto_metric import AutoMetric
from nearwise.learn.base import LinearMetric
from nearwise.learn.metrics.neighbours.mlkr import MLKR

_CONNECT_SECONDS, _MOST_KEPT = 10, 100_000


def check_cluster_job(data: Path, learner: Any, *, has_others: bool) -> None:
    if not is_parquet(data):
        raise ValueError(f"{data} is neither a Parquet file nor a folder of them.")
    if has_others:
        raise ValueError(
            "--pairs, --triplets, --weight, --device, --bend and tags do not work with --scheduler."
        )
    if learner is not None and not (isinstance(learner, LinearMetric) and learner.takes_dask):
        raise ValueError(
            f"{type(learner).__name__} cannot be fitted on a cluster. Try nca or lmnn."
        )


@contextmanager
def connected(scheduler: str | None) -> Iterator[None]:
    if scheduler is None:
        yield
        return
    distributed = extras.require("distributed", "dask")
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS)
    except OSError:
        raise ValueError(f"No Dask scheduler answers at {scheduler}.") from None
    with client:
        yield


def refit_on_cluster(model: AutoMetric, source: Source, keep_case: bool) -> None:
    """Each worker reads and encodes its own row groups. Only the targets come to this process."""
    if model.plan_["learner"] is None:
        note("No learner beat the plain distance, so there is nothing to fit on the cluster.")
        return
    import dask.array

    dataset, encoder = open_dataset(source.table.path), model.encoder_
    assert encoder is not None

    def encoded(part: Any) -> np.ndarray:
        return encoder.schema.encode(as_frame(part.to_table(schema=schema)))

    schema, width = dataset.schema, len(encoder.schema.sources())
    parts = [part for file in dataset.get_fragments() for part in file.split_by_row_group()]
    blocks = [
        dask.array.from_delayed(dask.delayed(encoded)(part), (n_rows, width), float)
        for part in parts
        if (n_rows := part.row_groups[0].num_rows)
    ]
    y = all_targets(dataset, source, model.task_, keep_case)
    model._refit(source.features, dask.array.concatenate(blocks), y)
    if isinstance(learner := model.learner_, MLKR):  # A model file is no place for all of the rows.
        every = slice(None, None, 1 + len(learner.targets_) // _MOST_KEPT)
        learner.embedding_ = np.asarray(learner.embedding_[every])
        learner.targets_ = learner.targets_[every]
