from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

from nearwise.auto.far_rows import far_notice
from nearwise.cli import model_input
from nearwise.cli.model_input import IdColumn, ModelInput, ModelPath
from nearwise.cli.output import AsJson, Output, check_table_output, emit, refuse_flags
from nearwise.cli.predictions import Evidence, Request, by_neighbours, by_predictor
from nearwise.cli.saved_models import load_model
from nearwise.cli.training_input import Target
from nearwise.io.writing import table_format
from nearwise.notices import warn
from nearwise.prediction.predictor import Predictor
from nearwise.tasks.tables.reading import UNSET, Reading


def predict(
    model: ModelPath,
    data: Annotated[
        Path | None,
        typer.Argument(
            metavar="[DATA]",
            help="Rows whose target is known. A predictor needs them only for --explain.",
        ),
    ] = None,
    *,
    query: Annotated[Path, typer.Option(metavar="FILE", help="The rows to predict.")],
    k: Annotated[
        int | None,
        typer.Option(
            "-k",
            min=1,
            help="Neighbours to use: by default 3 for classes and 5 for real targets. For a "
            "predictor, the rows that --explain names: by default 3.",
        ),
    ] = None,
    interval: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE", help="Add a range that holds this share of true values, such as 0.9."
        ),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the rows of DATA behind each prediction.")
    ] = False,
    target: Target = None,
    id_column: IdColumn = None,
    output: Output = None,
    as_json: AsJson = False,
    reading: Reading = UNSET,
) -> None:
    """Predict the class or the real target of new rows from the known rows that are like them."""
    check_table_output(output, model, data, query)
    if interval is not None and not 0 < interval < 1:
        raise ValueError(f"--interval is a share between 0 and 1, such as 0.9, not {interval:g}.")
    if is_predictor := isinstance(fitted := load_model(model), Predictor):
        refuse_flags("A predictor", target=target and model_input.source_of(fitted))
        if k and not explain:
            raise ValueError("A predictor chooses its own neighbours, so -k needs --explain.")
    else:
        fitted = model_input.as_metric(fitted, model)
    rows = None
    if explain or not is_predictor:
        if data is None:
            raise ValueError("Name the file of known rows after the model: predict MODEL DATA.")
        rows = model_input.read_for(fitted, data, reading, id_column, target)
    queries, request = model_input.read_for(fitted, query, reading), Request(k, interval, explain)
    if rows is None or is_predictor:
        found = by_predictor(fitted, rows, queries, request)
    else:
        found = by_neighbours(fitted, rows, queries, request, is_own_target=not target)

    names = [queries.name(row) for row in range(len(queries.X))]
    table = pd.DataFrame({"query": names, **found.columns})
    if output and table_format(output) == ".npy" and not found.is_real:
        raise ValueError(f"{output} cannot hold the names of classes. Use .csv, .tsv or .parquet.")
    if found.is_far.any():
        warn(far_notice(table["query"][found.is_far].tolist(), len(table)))
    if is_predictor or interval or explain:
        table["far"] = found.is_far
    if rows is not None and found.evidence is not None:
        table = pd.concat([table, _evidence_columns(found.evidence, rows)], axis=1)
    emit(table, output, as_json)


def _evidence_columns(evidence: Evidence, rows: ModelInput) -> pd.DataFrame:
    """Each row's name, its target as the file has it, and its weight."""
    columns: dict[str, object] = {}
    for rank, (found, weights) in enumerate(
        zip(evidence.rows.T, evidence.weights.T, strict=True), 1
    ):
        columns[f"row {rank}"] = [*map(rows.name, found)]
        for name in rows.targets:
            key = f"{name} {rank}" if rows.targets[1:] else f"target {rank}"
            columns[key] = rows.table.text(name).to_numpy()[found]
        columns[f"weight {rank}"] = np.round(weights, 4)
    return pd.DataFrame(columns)
