"""Leaving columns out, where even one step on all of them would overrun the `time_budget`.

A column is left out by making it constant, which every fit already knows how to pass over.
"""

from bisect import bisect_right
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from nearwise.engine.blocks.matrix import at_rows
from nearwise.fitting.data import TrainingSet
from nearwise.fitting.run import Run
from nearwise.fitting.sampling import seconds_per_product, some_rows
from nearwise.geometry.columns import Columns
from nearwise.notices import warn
from nearwise.supervision.base import Supervision
from nearwise.supervision.labels import Labels
from nearwise.validation.rows import Rows

_FEWEST_COLUMNS = 32
_SHARE = 0.6  # of the budget, so that the rest is left for steps
_JUDGED = 2000  # rows, or the ends of comparisons


class Cost(NamedTuple):
    """The measured work of a learner's preparation and first step, which it cannot cut short."""

    products: float
    """As many float32 products of the rows with a square matrix."""
    sweeps: float = 0.0
    """As many searches among the embedded rows."""


def for_budget(data: TrainingSet, run: Run, cost: Cost) -> TrainingSet:
    """`data`, with as many columns as the time that is left allows."""
    cost = cost._replace(sweeps=cost.sweeps / run.workers.count)
    if (count := affordable_columns(data, run.progress.seconds_left, cost)) is None:
        return data
    run.progress.screened = count, data.X.shape[1]
    return with_best_columns(data, count)


def columns_for_formula(X: Rows, labels: np.ndarray, learner: Any) -> Rows:
    """`for_budget`, for a learner that takes a covariance and no steps."""
    data, seconds = TrainingSet(X, Labels(labels)), learner.time_budget or np.inf
    if (count := affordable_columns(data, seconds, Cost(products=3))) is None:
        return X
    warn(
        f"{type(learner).__name__} used {count} of the {X.shape[1]} columns, to keep to "
        "time_budget. Raise it to use all.",
        ConvergenceWarning,
    )
    return with_best_columns(data, count).X


def affordable_columns(data: TrainingSet, seconds: float, cost: Cost) -> int | None:
    """How many columns fit in `seconds`, unless that is all of them."""
    n, d = data.X.shape
    if seconds == np.inf or d <= _FEWEST_COLUMNS:
        return None
    # A product with sparse rows passes over their zeros, but is far slower for each cell.
    most_cells = n + 30 * data.X.nnz / n if sparse.issparse(data.X) else d
    # More rows than this are already sampled to suit the budget.
    n_rows, pace = min(n, 2 * _JUDGED), seconds_per_product()

    def needed(width: int) -> float:
        rank = min(n, width)
        products = max(n_rows, rank) * min(width, most_cells) * rank
        pairs = min(n, _JUDGED) ** 2 * (min(data.n_components or rank, rank) + 64)
        return pace * (cost.products * products + cost.sweeps * pairs)

    least = 1.25 * needed(_FEWEST_COLUMNS)  # To save less than this, no column is given up.
    if needed(d) <= max(seconds, least):
        return None
    return bisect_right(range(d), max(_SHARE * seconds, least), key=needed) - 1


def with_best_columns(data: TrainingSet, count: int) -> TrainingSet:
    """Keep the `count` columns that, each by itself, agree best with the supervision."""
    is_kept = np.zeros(data.X.shape[1], np.float32)
    is_kept[np.argsort(-_relevance(data.X, data.y), kind="stable")[:count]] = 1
    is_sparse = sparse.issparse(data.X)
    X = data.X @ sparse.diags_array(is_kept, format="csr") if is_sparse else data.X * is_kept
    # Some judgements may now join equal rows.
    X, y = data.y._usable(X) if data.y._values is None else (X, data.y)
    return replace(data, X=X, y=y)


def _relevance(X: Rows, y: Supervision) -> np.ndarray:
    rng, n = np.random.RandomState(0), len(y)
    if (values := y._values) is not None:
        rows = some_rows(values if values.ndim == 1 else np.zeros(n, int), _JUDGED, rng)
        rows = np.arange(n) if rows is None else rows
        return at_rows(X, rows, partial(_explained_variance, values[rows]))
    with suppress(ValueError):  # Pairs of one kind alone make no comparisons.
        ends = rng.permutation(y.comparisons(rng).index)[: _JUDGED // 4]
        return at_rows(X, ends.ravel(), _mean_margin)
    return at_rows(X, rng.permutation(n)[:_JUDGED], _spread)


def _explained_variance(truth: np.ndarray, X: Rows) -> np.ndarray:
    """The share of each column's variance that lies between classes, or a target's quartiles."""
    columns, n, explained = Columns(X), len(truth), 0.0
    quartiles = [np.searchsorted(np.sort(t), t) * 4 // n for t in truth.T] if truth.ndim > 1 else []
    for groups in quartiles or [truth]:
        shares = sparse.csr_array((np.bincount(groups)[groups] ** -0.5, (groups, np.arange(n))))
        explained += ((shares @ columns.rows) ** 2).sum(axis=0) / n - columns.rows.mean(axis=0) ** 2
    return _for_all(columns, explained)


def _mean_margin(ends: Rows) -> np.ndarray:
    """How much more each column differs along the far pair of a comparison than along the near."""
    columns = Columns(ends)
    a, b, c, d = (columns.rows[end::4] for end in range(4))
    return _for_all(columns, (abs(c - d) - abs(a - b)).mean(axis=0))


def _spread(X: Rows) -> np.ndarray:
    return _for_all(columns := Columns(X), columns.spread)


def _for_all(columns: Columns, scores: np.ndarray | float) -> np.ndarray:
    whole = np.full(columns.n_features, -np.inf)
    whole[columns.kept] = scores
    return whole
