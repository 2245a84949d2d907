from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

from nearwise.auto.auto_metric import AutoMetric
from nearwise.cli import model_input
from nearwise.cli.model_input import IdColumn, ModelInput, ModelPath
from nearwise.cli.output import AsJson, Output, check_table_output, emit
from nearwise.cli.training_input import Target
from nearwise.io.writing import table_format
from nearwise.supervision.labels import CLASS_VOTERS
from nearwise.supervision.targets import REAL_VOTERS
from nearwise.supervision.values import vote
from nearwise.tasks.index import Index
from nearwise.tasks.tables.reading import UNSET, Reading


def predict(
    model: ModelPath,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="Rows whose target is known.")],
    *,
    query: Annotated[Path, typer.Option(metavar="FILE", help="The rows to predict.")],
    k: Annotated[
        int | None,
        typer.Option(
            "-k", min=1, help="Neighbours to use: by default 3 for classes and 5 for real targets."
        ),
    ] = None,
    target: Target = None,
    id_column: IdColumn = None,
    output: Output = None,
    as_json: AsJson = False,
    reading: Reading = UNSET,
) -> None:
    """Predict the class or the real target of new rows from their nearest rows in DATA."""
    check_table_output(output, model, data, query)
    metric = model_input.load_metric(model)
    rows, queries = (
        model_input.read_for(metric, data, reading, id_column, target),
        model_input.read_for(metric, query, reading),
    )
    if not rows.targets:
        raise ValueError(
            f"{data} lacks the column to predict. Add it, or name one with --target COL."
        )
    table, first = rows.table, rows.targets[0]
    labels = table.labels(first, keep_case=model_input.source_of(metric).get("keep_case", False))
    is_real = len(rows.targets) > 1 or (labels.dtype.kind == "f" and bool((labels % 1).any()))
    if not target and isinstance(metric, AutoMetric):
        is_real = metric.task_ == "real"
    if output and table_format(output) == ".npy" and not is_real:
        raise ValueError(f"{output} cannot hold the names of classes. Use .csv, .tsv or .parquet.")
    has_own_rule = hasattr(metric, "predict") and k is None and not target
    columns: dict[str, Any] = {"query": [queries.name(row) for row in range(len(queries.X))]}
    if is_real:
        values = table.values(rows.targets, allow_text=False).to_numpy()
        if has_own_rule:
            guesses = metric.predict(queries.X).reshape(len(queries.X), -1)
        else:
            guesses = values[
                _nearest(metric, rows, ~np.isnan(values).any(axis=1), queries, k or REAL_VOTERS)
            ].mean(axis=1)
        names = (
            [f"predicted {name}" for name in rows.targets]
            if guesses.shape[1] > 1
            else ["prediction"]
        )
        columns |= dict(zip(names, guesses.T, strict=True))
    elif has_own_rule:
        spellings = dict(zip(labels, table.spelled(first, labels), strict=True))
        columns["prediction"] = [
            spellings.get(name, name) for name in metric.predict(queries.X).tolist()
        ]
    else:
        numbers, spellings = pd.factorize(table.spelled(first, labels))
        voters = numbers[_nearest(metric, rows, numbers >= 0, queries, k or CLASS_VOTERS)]
        winners = vote(voters)
        columns |= {
            "prediction": spellings[winners],
            "agreement": np.mean(voters == winners[:, None], axis=1),
        }
    emit(pd.DataFrame(columns), output, as_json)


def _nearest(
    metric: Any, rows: ModelInput, known: np.ndarray, queries: ModelInput, k: int
) -> np.ndarray:
    if known.sum() < k:
        raise ValueError(
            f"{rows.table.path} has {known.sum()} row(s) with a target, fewer than -k {k}."
        )
    return np.flatnonzero(known)[Index(metric).add(rows.X[known]).search(queries.X, k)[1]]
