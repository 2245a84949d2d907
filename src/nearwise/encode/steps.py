"""Any model as a list of steps, whether or not it is a pipeline, and the rows that it takes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from nearwise.core.rows import Rows, as_pandas, check_rows, feature_names
from nearwise.encode.tables.encoder import TableEncoder
from nearwise.encode.tables.frames import from_records


class Stages(NamedTuple):
    """A distance in two stages: from the user's rows to encoded ones, and then to coordinates.

    A model that encodes tables for itself has these as its property `stages`.
    """

    encoder: TableEncoder | None
    """None if the user's rows are numbers already."""
    encode: Callable[[Any], Rows]
    embed: Callable[[Rows], np.ndarray]
    sources: np.ndarray
    """For each encoded column, the position of the user's column that it came from."""


def steps_of(model: Any) -> list[Any]:
    """The steps that do something, with pipelines inside pipelines opened."""
    if not isinstance(model, Pipeline):
        return [] if model is None or isinstance(model, str) else [model]
    return [inner for _, step in model.steps for inner in steps_of(step)]


def has_stages(model: Any) -> bool:
    """Such models lie in a higher layer. Their class is asked, since they may not be fitted."""
    return hasattr(type(model), "stages")


def first_encoder(model: Any) -> TableEncoder | None:
    """The encoder that reads the user's own table, if the model starts with one."""
    first = steps_of(model)[0]
    if has_stages(first):
        return first.stages.encoder
    return first if isinstance(first, TableEncoder) else None


def rows_to_fit(task: Any, learner: Any, X: Any) -> Any:
    """A table if the learner encodes tables, or else numbers. It notes the columns on `task`."""
    if not (isinstance(X := from_records(as_pandas(X)), pd.DataFrame) and _encodes_tables(learner)):
        return check_rows(X, task, reset=True)
    task.n_features_in_ = X.shape[1]
    task.feature_names_in_ = np.array([str(name) for name in X.columns], dtype=object)
    return X


def rows_to_use(task: Any, X: Any) -> Any:
    """A learner that was fitted on a table matches the columns itself."""
    if _encodes_tables(task.learner_) and (names := feature_names(task.learner_)) is not None:
        X = from_records(as_pandas(X), list(names))
        return X if hasattr(X, "shape") else np.array(X, dtype=object)
    return check_rows(X, task)


def take_rows(X: Any, rows: np.ndarray) -> Any:
    return X.iloc[rows] if isinstance(X, pd.DataFrame | pd.Series) else X[rows]


def _encodes_tables(learner: Any) -> bool:
    if isinstance(learner, Pipeline):
        return _encodes_tables(learner.steps[0][1])
    return isinstance(learner, TableEncoder | ColumnTransformer) or has_stages(learner)
