import warnings
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import pandas as pd
import typer
from sklearn.pipeline import make_pipeline

from nearwise.cli import training_input as given
from nearwise.cli.model_input import load_metric, read_for
from nearwise.cli.output import (
    AsJson,
    Output,
    check_output,
    check_table_output,
    emit,
    note,
    print_json,
)
from nearwise.cli.profiles import describe, profiles
from nearwise.geometry.columns import share_a_unit
from nearwise.io.judgement_files import read_pairs
from nearwise.io.model_file import save
from nearwise.io.tables import Table
from nearwise.learners.constraints.itml import ITML
from nearwise.tasks.clustering import ConstrainedKMeans
from nearwise.tasks.tables.encoder import TableEncoder
from nearwise.tasks.tables.reading import UNSET, Reading

Model = Annotated[
    Path | None, typer.Option("--model", metavar="MODEL", help="Start from this saved metric.")
]
_MOST_NAMED = 20


class EmbeddedRows(NamedTuple):
    E: Any
    ids: pd.Series | None
    cells: pd.DataFrame
    features: Any
    encoder: TableEncoder | None
    """With no saved metric, this gives rows at the same distances as `E`."""
    table: Table


def embedded_rows(
    data: Path,
    model: Path | None,
    id_column: str | None,
    ignore: list[str] | None,
    keep: list[str] | None,
    reading: Reading,
) -> EmbeddedRows:
    """The rows under a saved metric or else standardised, with their ids and their cells."""
    if model is None:
        source = given.read_source(data, None, id_column, ignore, keep, reading)
        encoder = TableEncoder(keep=source.keep, kinds=source.kinds).fit(source.features)
        E, ids, table = encoder._encode(source.features), source.ids, source.table
        if share_a_unit(encoder._spreads()):
            E, encoder.standardize = E * encoder._spreads(), False
        hidden, features = source.left_out, source.features[list(encoder.columns_)]
    else:
        metric = load_metric(model, coordinates=True)
        rows = read_for(metric, data, reading, id_column)
        E, ids, table = metric.transform(rows.X), rows.ids, rows.table
        hidden = dict.fromkeys(map(table.require, ignore or []), "")
        features, encoder = rows.X, None
    cells = pd.DataFrame({name: table.text(name) for name in table.names if name not in hidden})
    return EmbeddedRows(E, ids, cells, features, encoder, table)


def cluster(
    data: given.Data,
    *,
    n_clusters: Annotated[int, typer.Option("--clusters", "-k", min=1, help="How many clusters.")],
    pairs: given.PairsFile = None,
    model: Model = None,
    id_column: given.Id = None,
    ignore: given.Ignore = None,
    keep: given.Keep = None,
    seed: given.Seed = 0,
    output: Output = None,
    save_model: Annotated[
        Path | None,
        typer.Option("--save-model", metavar="FILE", help="Save the metric that --pairs taught."),
    ] = None,
    as_json: AsJson = False,
    reading: Reading = UNSET,
) -> None:
    """Cluster the rows, honouring any answers. Without --model, the answers also teach a metric."""
    check_table_output(output, data, pairs, model)
    check_output(save_model, data, pairs, model)
    if output and save_model and output.resolve() == save_model.resolve():
        raise ValueError("The table and the model need different names.")
    if save_model and (model or not pairs):
        raise ValueError("A metric is learned, and can be saved, only with --pairs and no --model.")
    rows = embedded_rows(data, model, id_column, ignore, keep, reading)
    E, ids = rows.E, rows.ids
    answers = None if pairs is None else read_pairs(pairs, ids, len(E))
    learns = model is None and answers is not None and answers.weights.any()
    if save_model and not learns:
        raise ValueError(f"{pairs} holds no answer to learn from, so there is no metric to save.")
    learner = ITML(tol=1e-4, n_components=min(E.shape), random_state=seed) if learns else None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\d+ dissimilar pair")  # They are named below, by id.
        result = ConstrainedKMeans(n_clusters, learner=learner, random_state=seed).fit(E, answers)
    names = pd.Series(range(len(E)), name="row") if ids is None else ids.rename("id")
    faults = {
        name: names.to_numpy()[getattr(result, f"{name}_")].tolist()
        for name in ("contradictions", "unmet")
    }
    for name, cause in (
        ("contradictions", "contradicts a chain of 'same' answers"),
        ("unmet", f"could not be honoured with {n_clusters} clusters"),
    ):
        for first, second in faults[name][:_MOST_NAMED]:
            note(f"Warning: the answer that {first} and {second} are different {cause}.")
        if len(faults[name]) > _MOST_NAMED:
            note(f"There are {len(faults[name]) - _MOST_NAMED} more like it; --json lists them.")
    table = pd.DataFrame({names.name: names, "cluster": result.labels_})
    if output or not as_json:
        emit(table, output, as_json=False)
    clusters = profiles(rows.features, result.labels_)
    if as_json:
        print_json({"rows": table.to_dict("records"), **faults, "clusters": clusters})
    else:
        for profile in clusters:
            note(describe(profile))
    if save_model:
        _save_metric(rows, result.learner_, save_model)


def _save_metric(rows: EmbeddedRows, learner: Any, path: Path) -> None:
    metric = make_pipeline(rows.encoder, learner)
    metric.source_ = {
        "id": None if rows.ids is None else rows.ids.name,
        **given.how_read(rows.table, rows.features),
    }
    save(metric, path)
    note(f"Saved {path}. Its metric was not tested on held-out answers; 'nearwise fit' does that.")
