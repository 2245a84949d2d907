"""An automatic fit on a file, of which a large Parquet table is never read all at once."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from nearwise.core import extras
from nearwise.core.hints import Estimator, FilePath
from nearwise.encode.tables.reading import reading_of
from nearwise.io import file_rows
from nearwise.io.file_rows import FileRows
from nearwise.io.read.parquet import as_frame, is_parquet, open_dataset, read_rows, sampled_rows
from nearwise.io.read.tables import Table
from nearwise.jobs.metric.auto_metric import AutoMetric, fit_metric, refit_on_cluster
from nearwise.jobs.metric.many_rows import WholeTable
from nearwise.jobs.predict.predictor import Predictor, fit_predictor
from nearwise.judge.plans import Plan
from nearwise.judge.reading import PerRow, task_for
from nearwise.learn.base import LinearMetric
from nearwise.supervise.base import Supervision
from nearwise.supervise.labels import Labels
from nearwise.supervise.targets import Targets
from nearwise.supervise.tuples import Pairs, Triplets

_CONNECT_SECONDS = 10  # A running scheduler answers at once, and a wrong address should not hang.


def fit_file(
    model: Estimator,
    path: FilePath,
    target: str | Sequence[str],
    *,
    id_column: str | None = None,
    ignore: Sequence[str] = (),
    group: str | None = None,
    time: str | None = None,
    weight: str | None = None,
    keep_case: bool = False,
    scheduler: str | None = None,
    **conventions: object,
) -> Estimator:
    """Fit a model on a file as ``nearwise fit`` does, even on a Parquet table too large to read.

    Of such a table it reads 200,000 rows, on which the model is chosen and tested. The last fit of
    an `AutoMetric` then takes more rows, a block at a time, for as long as that helps. The model
    notes how the file was read, so the commands know its target and id once it is saved.

    Parameters
    ----------
    model : AutoMetric, AutoClassifier or AutoRegressor
        The model with its settings. It is cloned.
    path : str or path
        Any file that `read_table` takes, or a folder of Parquet files.
    target : str or list of str
        The column of classes or numbers. An `AutoMetric` also takes several columns of numbers.
    id_column : str or None
        The column that names each row.
    ignore : list of str
        Columns to leave out.
    group, time, weight : str or None
        The columns that hold the `groups`, the `order` and the `sample_weight` of the fit.
    keep_case : bool
        Whether labels such as a and A are two classes.
    scheduler : str or None
        The address of a Dask cluster. A metric is then chosen on the sample, and fitted to all
        rows of a Parquet table on the cluster. Each stage gets half of any time budget.
    **conventions : object
        How the file is written, as for `read_table`.

    Returns
    -------
    estimator
        A fitted copy of `model`.

    Examples
    --------
    >>> import tempfile
    >>> from sklearn.datasets import load_wine
    >>> from nearwise import LDA, AutoMetric, fit_file
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     load_wine(as_frame=True).frame.to_parquet(f"{folder}/part-0.parquet")
    ...     metric = fit_file(AutoMetric(learner=LDA()), folder, "target")
    >>> metric.n_rows_, metric.task_
    (178, 'classes')
    """
    if not isinstance(model, AutoMetric | Predictor):
        raise TypeError(
            "fit_file takes an AutoMetric, an AutoClassifier or an AutoRegressor. To fit one "
            "learner, pass AutoMetric(learner=...)."
        )
    if not (targets := [target] if isinstance(target, str) else list(target)):
        raise ValueError("target must name at least one column.")
    path, given = Path(path).expanduser(), dict[str, Any](conventions)
    reading, sample = reading_of(**given), True if scheduler else None
    rows = file_rows.read_file_rows(
        path, reading, targets, id_column, ignore, model.keep, (group, time, weight), sample
    )
    if (task := model.task) == "auto" and len(targets) > 1:
        task = "real"
    elif task == "auto" and (model.new_classes or model.measure != "auto"):
        task = task_for(model, rows.X, rows.table.labels(rows.targets[0]))
    elif task == "auto":
        task, _ = file_rows.column_task(rows.table, rows.targets[0], rows.X)
    y = file_rows.read_targets(rows, task, keep_case)
    return fit_rows(model, rows, y, task, keep_case=keep_case, scheduler=scheduler)


def fit_rows(
    model: Any, rows: FileRows, y: Any, task: str, *, keep_case: bool, scheduler: str | None = None
) -> Any:
    """`fit_file`, once the file is read. `y` may also be tags or judgements, with no `task`."""
    kinds = (rows.kinds or {}) | dict(model.kinds or {})
    model = clone(model).set_params(keep=rows.keep, kinds=kinds or None)
    # The model never sees the id and the ignored columns, which may yet show groups.
    others = pd.DataFrame({name: rows.table.text(name) for name in rows.left_out})
    given = file_rows.read_per_row(rows.table, rows.per_row)
    per_row, digest = PerRow(**given, others=others if rows.left_out else None), None
    if scheduler:
        _check_cluster_fit(model, rows, task)
        model.set_params(task=task, time_budget=model.time_budget and model.time_budget / 2)
        with connected(scheduler):
            fit_metric(model, rows.X, y, per_row, None)
            if Plan(**model.plan_).learns and model.verdict_:
                _refit_on_all_rows(model, rows, keep_case)
    elif isinstance(model, Predictor):
        if task == "classes":  # They keep the file's own spelling, since the model gives them back.
            y = rows.table.spelled(rows.targets[0], y)
        fit_predictor(model, rows.X, y, per_row)
        digest = file_rows.file_digest(rows.table.path)
    else:
        whole = _whole_table(rows, task, keep_case) if rows.table.is_sample else None
        fit_metric(model.set_params(task=task), rows.X, y, per_row, whole)
    columns = model.encoder_.columns_ if model.encoder_ else []
    taught = y.index if isinstance(y, Pairs | Triplets) else np.empty(0, int)
    source = rows.source(columns, keep_case=keep_case, digest=digest)
    source.with_taught(rows.names, taught).attach(model)
    return model


def connected(scheduler: str | None) -> AbstractContextManager[object]:
    if scheduler is None:
        return nullcontext()
    try:
        return extras.require("distributed", "dask").Client(scheduler, timeout=_CONNECT_SECONDS)
    except OSError:
        raise ValueError(f"No Dask scheduler answers at {scheduler}.") from None


def _check_cluster_fit(model: Any, rows: FileRows, task: str) -> None:
    if not is_parquet(rows.table.path):
        raise ValueError(f"{rows.table.path} is neither a Parquet file nor a folder of them.")
    *_, weight = rows.per_row
    if isinstance(model, Predictor) or task == "auto" or weight or model.device or model.bend:
        raise ValueError(
            "Predictors, judgements, tags, weight=, device= and bend=True do not work with "
            "scheduler=."
        )
    learner = model.learner
    if learner is not None and not (isinstance(learner, LinearMetric) and learner.takes_dask):
        raise ValueError(
            f"{type(learner).__name__} cannot be fitted on a cluster. Try NCA or LMNN."
        )


def _whole_table(sample: FileRows, task: str, keep_case: bool) -> WholeTable:
    dataset = open_dataset(sample.table.path)

    def frames(rows: np.ndarray) -> Iterator[pd.DataFrame]:
        return map(as_frame, read_rows(dataset, rows))

    n, read_y = dataset.count_rows(), partial(_all_targets, dataset, sample, task, keep_case)
    return WholeTable(n, sampled_rows(n), read_y, frames)


def _refit_on_all_rows(model: Any, sample: FileRows, keep_case: bool) -> None:
    """Each worker reads and encodes its own row groups. Only the targets come to this process."""
    import dask.array

    dataset, encoding = open_dataset(sample.table.path), model.encoder_.schema

    def encoded(part: Any) -> np.ndarray:
        return encoding.encode(as_frame(part.to_table(schema=stored)))

    stored, width = dataset.schema, len(encoding.sources())
    parts = [part for file in dataset.get_fragments() for part in file.split_by_row_group()]
    blocks = [
        dask.array.from_delayed(dask.delayed(encoded)(part), (n_rows, width), float)
        for part in parts
        if (n_rows := part.row_groups[0].num_rows)
    ]
    y = _all_targets(dataset, sample, model.task_, keep_case)
    refit_on_cluster(model, sample.X, dask.array.concatenate(blocks), y)


def _all_targets(dataset: Any, sample: FileRows, task: str, keep_case: bool) -> Supervision:
    # A target such as "a.b" or "a_0" lies within the stored column "a".
    targets, path, reading = sample.targets, sample.table.path, sample.table.reading
    names = [n for n in dataset.schema.names if any(t.startswith(n.strip()) for t in targets)]
    frame = as_frame(dataset.to_table(names).replace_schema_metadata())
    if task == "real":
        values = Table(path, reading, frame=frame).values(targets, allow_text=False)
        return Targets(values.squeeze(axis=1).to_numpy(float))
    # Each different cell is read as a label once, and not once for each of millions of rows.
    codes, cells = pd.factorize(frame.rename(columns=str.strip)[targets[0]], use_na_sentinel=False)
    table = Table(path, reading, frame=cells.to_frame(name=targets[0]))
    return Labels(pd.factorize(table.labels(targets[0], keep_case=keep_case))[0][codes])
