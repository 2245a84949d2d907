"""`nearwise fit` on Parquet files that stay with the workers of a Dask cluster."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nearwise import extras
from nearwise.auto.cluster_verdict import fit_and_judge
from nearwise.cli.methods import learner_for
from nearwise.cli.output import note
from nearwise.cli.training_input import task_of
from nearwise.io.parquet_folder import class_numbers, open_parquet

_METHODS = "lmnn", "nca", "mcml", "mlkr", "pca", "lda", "rca", "lfda", "gmml", "covariance"
_CONNECT_SECONDS, _MOST_KEPT = 10, 100_000


class Job(NamedTuple):
    data: Path
    targets: list[str]
    id_column: str | None
    ignore: list[str]
    method: str | None
    task: str
    keep_case: bool
    seed: int


class Outcome(NamedTuple):
    model: Any
    n_rows: int
    dropped: dict[str, str]


def fit_parquet(job: Job, scheduler: str | None, **settings: Any) -> Outcome:
    if not job.targets:
        raise ValueError("Give --target COL.")
    if job.method and job.method.lower() not in _METHODS:
        raise ValueError(f"On a folder of Parquet files, --method is one of {', '.join(_METHODS)}.")
    frame, header = open_parquet(job.data)
    targets = [*dict.fromkeys(map(header.require, job.targets))]
    dropped = {header.require(name): "was ignored" for name in job.ignore}
    if id_column := job.id_column and header.require(job.id_column):
        dropped[id_column] = "is the id"
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf" and name not in (*targets, *dropped):
            dropped[name] = "does not hold numbers"
            note(f"Left out {name!r}, which does not hold numbers.")
    if not (features := [name for name in header.names if name not in (*targets, *dropped)]):
        raise ValueError(f"No column of {job.data} is left to learn from.")
    with _connected(scheduler):
        table = frame[[*features, *targets]].astype(dict.fromkeys(features, float)).persist()
        y, task = _supervision(table[targets].compute(), job)
        method = job.method or ("mlkr" if task == "real" else "nca")
        if task == "real" and method.lower() not in ("mlkr", "pca", "covariance"):
            raise ValueError(f"The target is real, and {method} needs classes. Use mlkr.")
        model = learner_for(method, y, task, job.seed, verbose=True, **settings)
        model.verdict_ = fit_and_judge(model, table[features], y, job.seed)
        if hasattr(model, "embedding_"):  # A model file is no place for all of the rows.
            every = slice(None, None, 1 + len(model.targets_) // _MOST_KEPT)
            model.embedding_ = np.asarray(model.embedding_[every])
            model.targets_ = model.targets_[every].squeeze()
    model.source_ = {"targets": targets, "id": id_column, "keep_case": job.keep_case}
    n_known = (y >= 0).sum() if y.ndim == 1 else (~np.isnan(y).any(axis=1)).sum()
    return Outcome(model, int(n_known) - model.verdict_.n_held_out, dropped)


def _supervision(targets: Any, job: Job) -> tuple[np.ndarray, str]:
    first, task = targets.iloc[:, 0], job.task
    is_numeric = all(dtype.kind in "iuf" for dtype in targets.dtypes)
    if task == "auto" and (targets.shape[1] > 1 or (job.method or "").lower() == "mlkr"):
        task = "real"
    elif task == "auto":
        task = task_of(first.astype(float)) if is_numeric else "classes"
    if task == "classes" and targets.shape[1] > 1:
        raise ValueError("Classes come from one column. Give --target once.")
    if task == "classes":
        return class_numbers(first, keep_case=job.keep_case), task
    if not is_numeric:
        raise ValueError("Real targets must be columns of numbers.")
    return targets.to_numpy(float, na_value=np.nan), task


@contextmanager
def _connected(scheduler: str | None) -> Iterator[None]:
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
