import numpy as np
import pandas as pd

from nearwise.cli import model_input
from nearwise.cli.arguments.using import Predict
from nearwise.cli.model_input import ModelInput
from nearwise.cli.output import check_table_output, emit, refuse_flags
from nearwise.cli.predictions import Evidence, Request, by_neighbours, by_predictor
from nearwise.cli.saved_models import load_model
from nearwise.core.notices import warn
from nearwise.io.writing import table_format
from nearwise.jobs.predict.predictor import Predictor
from nearwise.judge.far_rows import far_notice


def predict(args: Predict) -> None:
    check_table_output(args.output, args.model, args.data, args.query)
    if args.interval is not None and not 0 < args.interval < 1:
        raise ValueError(
            f"--interval is a share between 0 and 1, such as 0.9, not {args.interval:g}."
        )
    if is_predictor := isinstance(fitted := load_model(args.model), Predictor):
        refuse_flags("A predictor", target=args.target and model_input.source_of(fitted))
        if args.k and not args.explain:
            raise ValueError("A predictor chooses its own neighbours, so -k needs --explain.")
    else:
        fitted = model_input.as_metric(fitted, args.model)
    rows = None
    if args.explain or not is_predictor:
        if args.data is None:
            raise ValueError(
                "This model needs the known rows. Name their file after it, as in 'nearwise "
                "predict MODEL DATA --query FILE'."
            )
        rows = model_input.read_for(fitted, args.data, args.reading, args.id_column, args.target)
    queries = model_input.read_for(fitted, args.query, args.reading)
    request = Request(args.k, args.interval, args.explain)
    if rows is None or is_predictor:
        found = by_predictor(fitted, rows, queries, request)
    else:
        found = by_neighbours(fitted, rows, queries, request, is_own_target=not args.target)

    names = [queries.name(row) for row in range(len(queries.X))]
    table = pd.DataFrame({"query": names, **found.columns})
    if args.output and table_format(args.output) == ".npy" and not found.is_real:
        raise ValueError(
            f"{args.output} cannot hold the names of classes. Use .csv, .tsv or .parquet."
        )
    if found.is_far.any():
        warn(far_notice(table["query"][found.is_far].tolist(), len(table)))
    if is_predictor or args.interval or args.explain:
        table["far"] = found.is_far
    if rows is not None and found.evidence is not None:
        table = pd.concat([table, _evidence_columns(found.evidence, rows)], axis=1)
    emit(table, args.output, args.as_json)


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
