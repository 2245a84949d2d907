"""The rows that a task hands to its learner: a table if it encodes tables, or else numbers."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from nearwise.core.rows import as_pandas, check_rows, feature_names
from nearwise.encode.steps import has_stages
from nearwise.encode.tables.encoder import TableEncoder
from nearwise.encode.tables.frames import from_records


def rows_to_fit(task: Any, learner: Any, X: Any) -> Any:
    """Also notes the columns on `task`."""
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
    return getattr(X, "iloc", X)[rows]


def _encodes_tables(learner: Any) -> bool:
    if isinstance(learner, Pipeline):
        return _encodes_tables(learner.steps[0][1])
    return isinstance(learner, TableEncoder | ColumnTransformer) or has_stages(learner)
