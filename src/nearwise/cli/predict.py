"""`predict`: the answers of a predictor, or of a metric's nearest rows."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

import nearwise as nw
from nearwise.cli.arguments.using import Predict
from nearwise.cli.model_input import load_metric, predictor_targets, read_for
from nearwise.cli.output import check_outputs, emit, refuse
from nearwise.cli.training_input import read_task
from nearwise.cli.wording import printable
from nearwise.core.notices import quiet, warn
from nearwise.io.file_rows import FileRows, file_digest
from nearwise.io.source import TableSource
from nearwise.io.writing import table_format
from nearwise.jobs.metric.prediction import are_out_of_range
from nearwise.jobs.predict.predictor import Predictor, explainer
from nearwise.jobs.predict.reasons import Reasons
from nearwise.judge.far_rows import far_notice
from nearwise.use.predictions import Predictions

_SHOWN_ROWS = 3  # Each adds three columns to the result.


def predict(args: Predict) -> None:
    check_outputs(args.model, args.data, args.query, table=args.output)
    if args.interval is not None and not 0 < args.interval < 1:
        raise ValueError(
            f"--interval is a share between 0 and 1, such as 0.9, not {args.interval:g}."
        )
    model = load_metric(args.model)
    if is_predictor := isinstance(model, Predictor):
        if TableSource.of(model).targets:
            refuse(args, "A predictor", "target")
        if args.k and not args.explain:
            raise ValueError("A predictor chooses its own neighbours, so -k needs --explain.")
    else:
        refuse(args, "A model that was fitted without --predictor", "why")
    rows = _known_rows(model, args) if args.explain or args.why or not is_predictor else None
    queries = read_for(model, args.query, args.reading)
    if rows is None or is_predictor:
        k = (args.k or _SHOWN_ROWS) if args.explain else None
        found = model.predict_details(queries.X, coverage=args.interval, k=k)
    else:
        found = _by_neighbours(model, rows, queries, args)
    if args.output and table_format(args.output) == ".npy" and not _are_numbers(found):
        raise ValueError(
            f"{args.output} cannot hold the names of classes. Use .csv, .tsv or .parquet."
        )

    table = pd.DataFrame({"query": [*map(queries.name, range(len(queries.X)))]})
    if rows is not None and found.prediction.ndim > 1:
        table[[f"predicted {name}" for name in rows.targets]] = found.prediction
    else:
        table["prediction"] = found.prediction
    if found.probability is not None:
        table["probability" if is_predictor else "agreement"] = found.probability
    if found.interval is not None:
        table[["low", "high"]] = found.interval
    if found.sets is not None:
        table["classes"] = [" | ".join(map(str, model.classes_[kept])) for kept in found.sets]
    if far := table["query"][found.is_far].tolist():
        warn(far_notice(far, len(table)))
    if is_predictor or args.interval or args.explain:
        table["far"] = found.is_far
    if rows is not None and args.explain:
        table = pd.concat([table, _evidence_columns(found, rows)], axis=1)
    if rows is None or not args.why:
        emit(table, args.output, args.as_json)
        return
    reasons = _reasons(model, rows, queries)
    if args.output or args.as_json:
        emit(table.assign(**_reason_columns(reasons)), args.output, args.as_json)
        return
    emit(table, None, as_json=False)
    for name, own in zip(table["query"], reasons, strict=True):
        print("", *map(printable, f"Query {name}\n{own}".split("\n")), sep="\n")


def _reasons(model: Predictor, rows: FileRows, queries: FileRows) -> list[Reasons]:
    if not rows.targets:
        raise ValueError("--why needs the known rows with their target. Name it with --target COL.")
    explain = explainer(model, rows.X, predictor_targets(model, rows))
    with quiet():  # The far rows have had their warning.
        return [explain(_safe_indexing(queries.X, [row])) for row in range(len(queries.X))]


def _reason_columns(reasons: list[Reasons]) -> dict[str, Any]:
    effects = pd.DataFrame([own.columns["effect"] for own in reasons])
    effects = effects[effects.abs().mean().sort_values(ascending=False, kind="stable").index]
    return {
        "half rows": [len(own.rows) for own in reasons],
        "usual": [own.usual for own in reasons],
        **{f"effect of {name}": column.to_numpy() for name, column in effects.items()},
    }


def _are_numbers(found: Predictions) -> bool:
    return found.probability is None and found.prediction.dtype.kind == "f"


def _known_rows(model: Any, args: Predict) -> FileRows:
    if args.data is None:
        raise ValueError(
            "This model needs the known rows. Name their file after it, as in 'nearwise "
            "predict MODEL DATA --query FILE'."
        )
    rows = read_for(model, args.data, args.reading, args.id_column, args.target)
    if not isinstance(model, Predictor) and not rows.targets:
        raise ValueError(
            f"{args.data} lacks the column to predict. Add it, or name one with --target COL."
        )
    if isinstance(model, Predictor) and not is_training_file(model, rows):
        raise ValueError(
            f"The model was not fitted on {args.data} as it is now, so those rows cannot explain "
            "its predictions. Give the file that it was fitted on, or fit again."
        )
    return rows


def _by_neighbours(metric: Any, rows: FileRows, queries: FileRows, args: Predict) -> Predictions:
    table, first = rows.table, rows.targets[0]
    labels = table.labels(first, keep_case=TableSource.of(metric).keep_case)
    if not args.target and isinstance(metric, nw.AutoMetric):
        task = "real" if metric.task_ == "real" else "classes"
    else:
        task = "real" if len(rows.targets) > 1 else read_task(table, first, rows.X)
    if args.interval and args.target and task == "real":
        raise ValueError(
            "The intervals were measured for the model's own target. Leave out --target."
        )
    if task == "real":
        y = table.values(rows.targets, allow_text=False).squeeze(axis=1)
    else:
        y = table.spelled(first, labels)
    # A learner's own rule names no rows, and the intervals were not measured on it.
    if hasattr(metric, "predict") and not (args.target or args.k or args.interval or args.explain):
        guesses = metric.predict(queries.X).reshape(-1, *y.shape[1:])
        if task == "classes":
            written = dict(zip(labels, y, strict=True))
            guesses = np.array([written.get(label, label) for label in guesses.tolist()], object)
        return Predictions(guesses, is_far=are_out_of_range(metric, rows.X, queries.X))
    return nw.predict_by_neighbors(
        metric, rows.X, y, queries.X, k=args.k, coverage=args.interval, task=task
    )


def _evidence_columns(found: Predictions, known: FileRows) -> pd.DataFrame:
    """Each row's name, its target as the file has it, and its weight."""
    assert found.rows is not None
    assert found.weights is not None
    columns: dict[str, object] = {}
    for rank, (rows, weights) in enumerate(zip(found.rows.T, found.weights.T, strict=True), 1):
        columns[f"row {rank}"] = [*map(known.name, rows)]
        for name in known.targets:
            key = f"{name} {rank}" if known.targets[1:] else f"target {rank}"
            columns[key] = known.table.text(name).to_numpy()[rows]
        columns[f"weight {rank}"] = np.round(weights, 4)
    if found.n_half is not None:
        columns["half rows"] = found.n_half
    return pd.DataFrame(columns)


def is_training_file(model: Predictor, rows: FileRows) -> bool:
    """The cells are compared too, since a model may have no digest, or a file be read otherwise."""
    source = TableSource.of(model)
    if source.digest and file_digest(rows.table.path) not in (source.digest, None):
        return False
    # Any other column is shown only because the user asked for it.
    own = source.targets
    if not rows.targets or (own and rows.table.find(own[0], by_position=False) != rows.targets[0]):
        return model.was_fitted_on(rows.X)
    return model.was_fitted_on(rows.X, predictor_targets(model, rows))
