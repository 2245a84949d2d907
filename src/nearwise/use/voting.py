"""What the neighbour classifiers share: named classes, and the vote."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from nearwise.core.devices import on_host
from nearwise.core.hints import ColumnLike, Estimator, TableLike
from nearwise.core.rows import as_pandas
from nearwise.supervise.base import Supervision
from nearwise.supervise.values import UNLABELLED, as_values, check_classes, number_classes, vote


def read_classes(classifier: Any, y: Any, n_rows: int) -> np.ndarray:
    """Set `classes_`, and return each row's position in it, or -1."""
    y = as_pandas(y)
    check_classes(labels := Supervision.of(y, n_rows, classifier).classes())
    if (values := as_values(on_host(y))).ndim == 2:
        column_or_1d(labels[:, None], warn=True)
    names = pd.unique(values.ravel()[labels != UNLABELLED])
    if len(kinds := set(map(type, names))) == 1 and not hasattr(y, "__array__"):
        names = np.array(names.tolist())
    is_mixed = str in kinds and len(kinds) > 1
    order = np.argsort(names.astype(str) if is_mixed else names, kind="stable")
    classifier.classes_ = names[order]
    return np.where(labels == UNLABELLED, UNLABELLED, np.argsort(order)[labels])


def labelled_accuracy(
    self: Estimator, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None
) -> float:
    """Measure the accuracy of `predict`, over the rows that have a label.

    Parameters
    ----------
    X : array-like or data frame of shape (n_rows, n_features)
        The rows to classify.
    y : array-like of shape (n_rows,)
        Their true classes. A row whose label is None or NaN is left out.
    sample_weight : array-like of shape (n_rows,) or None
        The weight of each row. By default, all rows count equally.

    Returns
    -------
    float
        The fraction of the labelled rows that are classified correctly.
    """
    guesses, y = self.predict(X), as_pandas(y)
    known = number_classes(y, len(guesses)) != UNLABELLED
    weights = known * (1.0 if sample_weight is None else np.asarray(sample_weight))
    right = np.zeros(len(known))
    right[known] = np.asarray(y, object).ravel()[known] == guesses[known]
    return float(np.average(right, weights=weights))


def vote_shares(neighbours: np.ndarray, n_classes: int) -> np.ndarray:
    """Each class's share of the votes, with a hair more for the winner of a tie."""
    shares, rows = np.zeros((len(neighbours), n_classes)), np.arange(len(neighbours))
    for column in neighbours.T:
        shares[rows, column] += 1
    shares[rows, vote(neighbours)] += 1e-9
    return shares / shares.sum(axis=1, keepdims=True)
