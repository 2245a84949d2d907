from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

from nearwise.cli import training_input as given
from nearwise.cli.arguments.exploring import Ask, Cluster
from nearwise.cli.model_input import load_metric, read_for
from nearwise.cli.output import check_output, check_table_output, emit, print_json
from nearwise.cli.profiles import describe, profiles
from nearwise.cli.terminal import note
from nearwise.core.notices import ConflictWarning, quiet
from nearwise.encode.tables.encoder import TableEncoder
from nearwise.io.model.file import save
from nearwise.io.read.judgement_files import RowNames, read_pairs
from nearwise.io.read.tables import Table
from nearwise.io.taught_rows import with_taught
from nearwise.learn.geometry.columns import share_a_unit
from nearwise.learn.metrics.constraints.itml import ITML
from nearwise.use.clustering import ConstrainedKMeans

_MOST_NAMED = 20


class EmbeddedRows(NamedTuple):
    E: Any
    ids: pd.Series | None
    cells: pd.DataFrame
    features: Any
    encoder: TableEncoder | None
    """With no saved metric, this gives rows at the same distances as `E`."""
    table: Table


def embedded_rows(args: Ask | Cluster) -> EmbeddedRows:
    """The rows under a saved metric or else standardised, with their ids and their cells."""
    data, id_column, ignore, reading = args.data, args.id_column, args.ignore, args.reading
    if args.model is None:
        source = given.read_source(data, None, id_column, ignore, args.keep, reading)
        encoder = TableEncoder(keep=source.keep, kinds=source.kinds).fit(source.features)
        E, ids, table = encoder.schema.encode(source.features), source.ids, source.table
        if share_a_unit(encoder.schema.spreads()):
            E, encoder.standardize = E * encoder.schema.spreads(), False
        hidden, features = source.left_out, source.features[list(encoder.columns_)]
    else:
        metric = load_metric(args.model, coordinates=True)
        rows = read_for(metric, data, reading, id_column)
        E, ids, table = metric.transform(rows.X), rows.ids, rows.table
        hidden = dict.fromkeys(map(table.require, ignore or []), "")
        features, encoder = rows.X, None
    cells = pd.DataFrame({name: table.text(name) for name in table.names if name not in hidden})
    return EmbeddedRows(E, ids, cells, features, encoder, table)


def cluster(args: Cluster) -> None:
    check_table_output(args.output, args.data, args.pairs, args.model)
    check_output(args.save_model, args.data, args.pairs, args.model)
    if args.output and args.save_model and args.output.resolve() == args.save_model.resolve():
        raise ValueError("The table and the model need different names.")
    if args.save_model and (args.model or not args.pairs):
        raise ValueError(
            "A distance is learned, and can be saved, only with --pairs and no --model."
        )
    rows = embedded_rows(args)
    E, ids = rows.E, rows.ids
    answers = (
        None if args.pairs is None else read_pairs(args.pairs, RowNames.in_table(rows.table, ids))
    )
    learns = args.model is None and answers is not None and answers.weights.any()
    if args.save_model and not learns:
        raise ValueError(
            f"{args.pairs} holds no answer to learn from, so there is no distance to save."
        )
    learner = (
        ITML(gamma=1.0, tol=1e-4, n_components=min(E.shape), random_state=args.seed)
        if learns
        else None
    )
    with quiet(ConflictWarning):  # They are named below, by id.
        result = ConstrainedKMeans(args.n_clusters, learner=learner, random_state=args.seed)
        result.fit(E, answers)
    names = pd.Series(range(len(E)), name="row") if ids is None else ids.rename("id")
    faults = {
        name: names.to_numpy()[getattr(result, f"{name}_")].tolist()
        for name in ("contradictions", "unmet")
    }
    for name, cause in (
        ("contradictions", "contradicts a chain of 'same' answers"),
        ("unmet", f"cannot be satisfied with {args.n_clusters} clusters"),
    ):
        for first, second in faults[name][:_MOST_NAMED]:
            note(f"Warning: the answer that {first} and {second} are different {cause}.")
        if len(faults[name]) > _MOST_NAMED:
            note(f"There are {len(faults[name]) - _MOST_NAMED} more like it; --json lists them.")
    table = pd.DataFrame({names.name: names, "cluster": result.labels_})
    if args.output or not args.as_json:
        emit(table, args.output, as_json=False)
    clusters = profiles(rows.features, result.labels_)
    if args.as_json:
        print_json({"rows": table.to_dict("records"), **faults, "clusters": clusters})
    else:
        for profile in clusters:
            note(describe(profile))
    if args.save_model and answers is not None:
        _save_metric(rows, result.learner_, answers.index, args.save_model)


def _save_metric(rows: EmbeddedRows, learner: Any, judged: np.ndarray, path: Path) -> None:
    metric = make_pipeline(rows.encoder, learner)
    source = {
        "id": None if rows.ids is None else rows.ids.name,
        **given.how_read(rows.table, rows.features),
    }
    metric.source_ = with_taught(source, RowNames.in_table(rows.table, rows.ids), judged)
    save(metric, path)
    note(
        f"Saved {path}. Its distance has not been tested on answers that it did not learn from. "
        "'nearwise fit --pairs' does such a test."
    )
