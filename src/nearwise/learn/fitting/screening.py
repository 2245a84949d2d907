"""Leaving rows and columns out, where one step on all of them would overrun the `time_budget`.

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

from nearwise.core.notices import warn
from nearwise.core.rows import Rows
from nearwise.engine.blocks.matrix import at_rows, is_on_cluster
from nearwise.learn.fitting.data import TrainingSet
from nearwise.learn.fitting.run import Run
from nearwise.learn.fitting.sampling import seconds_per_product, some_rows
from nearwise.learn.geometry.columns import Columns
from nearwise.supervise.base import Supervision
from nearwise.supervise.labels import Labels

_FEWEST_COLUMNS = 32
_SHARE = 0.6  # of the budget, so that the rest is left for steps
_JUDGED = 2000  # rows, or the ends of comparisons
_HEADS = 2000  # The work on a row's edges grows no further than with this many rows.


class Cost(NamedTuple):
    """The measured work of a learner's preparation and first step, which it cannot cut short."""

    products: float
    """As many float32 products of the rows with a square matrix."""
    sweeps: float = 0.0
    """As many searches among the embedded rows."""

    def seconds(self, data: TrainingSet, n: int, width: int, pace: float) -> float:
        """For `n` of the rows and `width` of the columns, at `pace` seconds a product."""
        X: Rows = data.X
        rank = min(n, width)
        # A product with sparse rows passes over their zeros, but is far slower for each cell.
        cells = min(width, n + 30 * X.nnz / X.shape[0]) if sparse.issparse(X) else width
        pairs = n * min(n, _HEADS) * (min(data.n_components or rank, rank) + 24)
        return pace * (self.products * n * cells * rank + self.sweeps * pairs)


def for_budget(data: TrainingSet, run: Run, cost: Cost) -> TrainingSet:
    """`data`, with as many rows as the time that is left allows, and then as many columns."""
    if run.settings.time_budget is None or data.X.shape[1] <= _FEWEST_COLUMNS:
        return data
    cost, seconds = cost._replace(sweeps=cost.sweeps / run.workers.count), run.progress.seconds_left
    if (rows := _affordable_rows(data, seconds, cost, run.rng())) is not None:
        run.progress.sampled = len(rows), (run.progress.sampled or (0, len(data.y)))[1]
        data = data.take(rows)
    if (count := affordable_columns(data, seconds, cost)) is None:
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


def _affordable_rows(
    data: TrainingSet, seconds: float, cost: Cost, rng: np.random.RandomState
) -> np.ndarray | None:
    (n, d), values = data.X.shape, data.y.row_values
    if values is None or data.anchors is not None or is_on_cluster(data.X):
        return None
    if (needed := cost.seconds(data, n, d, seconds_per_product())) <= seconds:
        return None
    return some_rows(_classes(values), int(n * _SHARE * seconds / needed), rng)


def _classes(values: np.ndarray) -> np.ndarray:
    return values if values.ndim == 1 else np.zeros(len(values), int)


def affordable_columns(data: TrainingSet, seconds: float, cost: Cost) -> int | None:
    """How many columns fit in `seconds`, unless that is all of them."""
    n, d = data.X.shape
    if seconds == np.inf or d <= _FEWEST_COLUMNS:
        return None
    # More rows than this are there because they suit the budget, or are read only once.
    needed = partial(cost.seconds, data, min(n, 2 * _JUDGED), pace=seconds_per_product())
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
    X, y = data.y.usable(X) if data.y.row_values is None else (X, data.y)
    return replace(data, X=X, y=y)


def _relevance(X: Rows, y: Supervision) -> np.ndarray:
    rng, n = np.random.RandomState(0), len(y)
    if (values := y.row_values) is not None:
        rows = some_rows(_classes(values), _JUDGED, rng)
        rows = np.arange(n) if rows is None else rows
        return at_rows(X, rows, partial(_explained_variance, values[rows]))
    with suppress(ValueError):  # Pairs of one kind alone make no comparisons.
        ends = rng.permutation(y.comparisons(rng).index)[: _JUDGED // 4]
        return at_rows(X, ends.ravel(), _mean_margin)
    return at_rows(X, rng.permutation(n)[:_JUDGED], _spread)


def _explained_variance(truth: np.ndarray, X: Rows) -> np.ndarray:
    """The share of each column's variance that lies between classes, or a target's quartiles."""
    columns, n, explained = Columns(X), len(truth), 0.0
    for groups in [truth] if truth.ndim == 1 else [_quartiles(target) for target in truth.T]:
        shares = sparse.csr_array((np.bincount(groups)[groups] ** -0.5, (groups, np.arange(n))))
        explained += ((shares @ columns.rows) ** 2).sum(axis=0) / n - columns.rows.mean(axis=0) ** 2
    return _for_all(columns, explained)


def _quartiles(target: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.sort(target), target) * 4 // len(target)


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
