"""Predictions from the nearest known rows, under any fitted metric."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from nearwise.core.hints import ColumnLike, Estimator, TableLike
from nearwise.core.parameters import check, one_of
from nearwise.core.rows import as_pandas
from nearwise.encode.steps import first_encoder
from nearwise.encode.tables.encoder import TableEncoder
from nearwise.jobs.metric.auto_metric import AutoMetric
from nearwise.jobs.predict.possible import possible_answers
from nearwise.judge import far_rows
from nearwise.learn.base import is_similarity
from nearwise.supervise.base import Supervision
from nearwise.supervise.targets import REAL_VOTERS
from nearwise.supervise.task import guess_task
from nearwise.use.index import Index
from nearwise.use.predictions import Predictions, by_voters, count_voters

_MOST_LEFT_OUT = 2000  # rows, which settle a quantile of the errors


def predict_by_neighbors(
    metric: Estimator,
    X: TableLike,
    y: ColumnLike,
    queries: TableLike,
    *,
    k: int | None = None,
    coverage: float | None = None,
    task: str = "auto",
) -> Predictions:
    """Predict each query's target from its nearest known rows, under a metric that you have.

    A class is the commonest among those rows, and the nearest settles a tie. A number is their
    mean. `AutoClassifier` and `AutoRegressor` are usually more accurate.

    Parameters
    ----------
    metric : fitted estimator
        A metric or a similarity, or a pipeline that ends in one.
    X : array-like, data frame or list of str
        The known rows, in any form that the metric takes.
    y : array-like of shape (n_rows,) or (n_rows, n_targets)
        Their classes or numbers. A row with None or NaN is left out.
    queries : array-like, data frame or list of str
        The rows to predict.
    k : int or None
        The number of neighbours. By default it is 3 for classes and 5 for numbers.
    coverage : float or None
        The fraction of the true numbers that the intervals should hold, such as 0.9. Their width
        comes from the test rows of the fit, so the metric must be an `AutoMetric` that was fitted
        on this same target, and `k` must keep its default.
    task : {"auto", "classes", "real"}
        What a `y` of numbers stands for. "auto" decides as `AutoMetric` does.

    Returns
    -------
    named tuple
        Arrays with an entry for each query, or None where they do not apply. `prediction` is the
        class or the number, `probability` the share of the neighbours that have that class, and
        `interval` the low and the high end. `is_far` marks the queries that are unlike all known
        rows. `rows` holds the neighbours' positions in `X`, and `weights` their equal weights.

    Examples
    --------
    >>> from nearwise import PCA, predict_by_neighbors
    >>> X, y = [[0], [1], [2], [8], [9]], ["low", "low", None, "high", "high"]
    >>> found = predict_by_neighbors(PCA().fit(X), X, y, [[7]])
    >>> found.prediction.tolist(), found.rows.tolist()
    (['high'], [[3, 4, 1]])
    """
    check("task", task, one_of("auto", "classes", "real"))
    X, y, queries = map(as_pandas, (X, y, queries))
    is_real = (guess_task(y, X) if task == "auto" else task) == "real"
    n_rows = len(X) if isinstance(X, list) else X.shape[0]
    given = Supervision.of(y, n_rows, metric, task="real" if is_real else "classes")
    known, k = np.flatnonzero(given.is_known), count_voters(k, is_real=is_real)
    if len(known) < k:
        raise ValueError(f"Only {len(known)} row(s) have a target, which is fewer than k={k}.")
    index = Index(metric).add(_safe_indexing(X, known))
    distances, nearest = index.search(queries, k)
    targets = given.targets() if is_real else given.classes()
    found = by_voters(targets, known[nearest], coverage, held_out_errors(metric))
    if not is_real:
        found = found._replace(prediction=np.asarray(given.class_names)[found.prediction])
    found = within_possible(found, targets[known])
    is_far = are_out_of_range(metric, X, queries)
    if not is_similarity(metric):
        is_far |= distances[:, 0] > reach_of(metric, index.vectors())
    return found._replace(is_far=is_far)


def within_possible(found: Predictions, targets: np.ndarray) -> Predictions:
    """An interval ends where the known `targets` show that the scale does, such as at 0."""
    if found.interval is None:
        return found
    return found._replace(
        interval=possible_answers(targets, may_drift=True).clipped(found.interval)
    )


def reach_of(metric: Any, E: np.ndarray) -> float:
    """How far a usual query may lie from all of the known rows `E`."""
    relative = vars(metric).get("reach_", 0.0) if isinstance(metric, AutoMetric) else 0.0
    return far_rows.reach_among(E, relative)


class Jackknife:
    """The errors of predicting some rows from the others.

    They hold for new rows only if the coordinates `E` were not learned from the targets.
    """

    def __init__(self, E: np.ndarray, targets: np.ndarray) -> None:
        rows = np.random.default_rng(0).permutation(len(E))[:_MOST_LEFT_OUT]
        nearest = Index().add(E).search(E[rows], min(REAL_VOTERS + 1, len(E)))[1]
        # Among many copies a row may not find itself, and then the last one is left out.
        order = np.argsort(nearest == rows[:, None], axis=1, kind="stable")[:, :-1]
        votes = targets[np.take_along_axis(nearest, order, axis=1)]
        errors, spreads = np.abs(votes.mean(axis=1) - targets[rows]), votes.std(axis=1)
        self._usual = spreads.mean() or 1.0  # Five targets may agree by chance.
        self._relative = np.sort(errors / (spreads + self._usual))

    def errors(self, votes: np.ndarray) -> np.ndarray:
        """Sorted, for a query with these neighbours' targets. Those that disagree err more."""
        return self._relative * (votes.std() + self._usual)


def held_out_errors(metric: Any) -> np.ndarray | None:
    """An early model file may lack them."""
    return vars(metric).get("errors_") if isinstance(metric, AutoMetric) else None


def are_out_of_range(metric: Any, X: Any, queries: Any) -> np.ndarray:
    """For each query, whether one of its numbers lies far outside those of the known rows."""
    return range_test(first_encoder(metric), X)(queries)


def range_test(encoder: TableEncoder | None, X: Any) -> Callable[[Any], np.ndarray]:
    """`are_out_of_range`, for queries that come one by one."""

    def numbers(rows: Any) -> np.ndarray:
        if encoder is not None:
            return encoder.schema.numbers(rows)
        by_name = isinstance(X, pd.DataFrame) and isinstance(rows, pd.DataFrame)
        return np.asarray(rows[X.columns] if by_name else rows)

    if (known := numbers(X)).ndim != 2 or known.dtype.kind not in "fiu":
        # Texts and sparse rows have no range.
        return lambda queries: np.zeros(np.shape(queries)[0], bool)
    limits = far_rows.usual_range(known, encoder)
    return lambda queries: far_rows.are_outside(numbers(queries).astype(float), limits)
