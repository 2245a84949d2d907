"""A saved model, and the columns of a file that it needs."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, NamedTuple

import pandas as pd
import typer

from nearwise.auto.table_metric import TableMetric
from nearwise.cli.output import note
from nearwise.io.model_file import load
from nearwise.io.tables import Table
from nearwise.learners.base import Metric

ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model.")]
IdColumn = Annotated[
    str | None,
    typer.Option("--id", metavar="COL", help="The column of row ids, if not the model's own."),
]


class ModelInput(NamedTuple):
    X: Any
    ids: pd.Series | None
    labels: pd.Series | None


def load_metric(path: Path) -> Metric:
    model = load(path)
    if not isinstance(model, Metric):
        raise ValueError(f"{path} holds a {type(model).__name__}, and a metric is needed here.")
    return model


def read_for(model: Metric, path: Path, id_column: str | None = None) -> ModelInput:
    """Match columns by name. A model fitted on an array takes the numeric ones, in order."""
    features = list(getattr(model, "feature_names_in_", []))
    wanted = [id_column or getattr(model, "id_column", None), getattr(model, "target", None)]
    table = Table(path, expected=features, verbatim=[name for name in wanted if name])
    ids, target = (name and table.find(name, by_position=False) for name in wanted)
    if id_column:
        ids = table.require(id_column)
    if features:
        # By name alone: a number that fell back on a position could take the wrong column.
        names = [table.require(name, by_position=False) for name in features]
        X = table.values(names, allow_text=False).set_axis(features, axis=1)
    else:
        names = [name for name in table.names if name != ids]
        X = table.values(names, allow_text=True).select_dtypes("number").to_numpy()
        if X.shape[1] != model.n_features_in_:
            raise ValueError(
                f"The model was fitted on {model.n_features_in_} unnamed columns, but {path} has "
                f"{X.shape[1]} columns of numbers. Keep only the model's, in their order."
            )
    if isinstance(model, TableMetric):
        note_empty_cells(X)
    return ModelInput(X, *(table.text(name) if name else None for name in (ids, target)))


def note_empty_cells(features: pd.DataFrame) -> None:
    if count := int(features.isna().sum().sum()):
        note(f"Filled {count} empty cell(s) with their column's median in the training rows.")
