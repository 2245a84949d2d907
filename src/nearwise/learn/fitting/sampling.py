"""Leaving rows and columns out: repeats, and whatever the `time_budget` cannot afford.

A column is left out by making it constant, which every fit already knows how to pass over.
"""

import time
from bisect import bisect_right
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from nearwise.core.notices import warn
from nearwise.core.rows import Rows
from nearwise.engine.blocks.checks import TALL, unblocked_if_short
from nearwise.engine.blocks.matrix import at_rows, is_on_cluster
from nearwise.engine.hashes import row_hashes
from nearwise.learn.fitting.data import TrainingSet, check_data
from nearwise.learn.fitting.problem import Problem, prepare
from nearwise.learn.fitting.run import Run
from nearwise.learn.geometry.columns import Columns
from nearwise.supervise.base import Supervision
from nearwise.supervise.labels import Labels

N_ANCHORS = 16_384  # Far more than most maps have cells, yet few enough to search all rows for.
_FEWEST_ROWS = 2000  # A smaller sample would save little time, and learn much less.

_FEWEST_COLUMNS = 32  # So few cost less than the work on the rows.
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


def for_search(data: TrainingSet, run: Run) -> TrainingSet:
    """The rows that a neighbour method should search, and the anchors among them."""
    if (y := data.y.row_values) is None:
        return data
    if (kept := rows_to_search(data.X, _classes(y), run)) is not None:
        data = data.take(kept)
    if (short := unblocked_if_short(data.X)) is not data.X:
        X, sorted_y = data.y.usable(short)
        data = replace(data, X=X, y=sorted_y)
    n, settings = len(data.y), run.settings
    if not settings.may_sample or n <= (TALL if settings.exact == "auto" else N_ANCHORS):
        return data
    run.progress.tol *= 4  # Finer steps would only fit the luck of the sample.
    rng = np.random.default_rng(run.rng().randint(2**31))
    return replace(data, anchors=rng.choice(n, N_ANCHORS, replace=False))


def prepare_search(
    learner: Any, X: Any, y: Any, run: Run, cost: Cost, needs: str | None = None
) -> Problem:
    """Check and prepare the data of a neighbour method, keeping no other copy of the rows."""
    data = for_search(check_data(learner, X, y, needs=needs), run)
    return prepare(for_budget(data, run, cost), run)


def rows_to_search(X: Rows, labels: np.ndarray, run: Run) -> np.ndarray | None:
    """The rows left once bulk repeats and the time budget have had their say, if not all."""
    kept = without_bulk_repeats(X, labels)
    rows = np.arange(len(labels)) if kept is None else kept
    if (seconds := run.progress.seconds_left) == np.inf:
        return kept
    n_pairs = _affordable_pairs(min(X.shape), seconds, run.workers.count)
    count = int(n_pairs / N_ANCHORS) if run.settings.may_sample else 0
    if count <= TALL:
        count = int(np.sqrt(2 * n_pairs))  # A search meets each pair once, for both of its ends.
    if (sample := some_rows(labels[rows], count, run.rng())) is None:
        return kept
    run.progress.sampled = len(sample), len(rows)
    return rows[sample]


def without_bulk_repeats(X: Rows, labels: np.ndarray) -> np.ndarray | None:
    """If most rows come in several copies, list the rows left when all counts are divided down.

    Otherwise each row's neighbours would be its own copies, which teach nothing.
    """
    hashes = row_hashes(X)
    if len(pd.unique(hashes)) > len(hashes) / 1.75:
        return None
    if isinstance(X, np.ndarray):
        hashes = np.unique(X, axis=0, return_inverse=True)[1].ravel()
    groups = pd.Series(hashes).groupby([labels, hashes])
    copies = int(np.quantile(groups.size(), 0.25, method="lower"))
    kept = np.flatnonzero(groups.cumcount() % copies == 0)
    return kept if copies > 1 and np.bincount(labels[kept]).max() > 1 else None


def _affordable_pairs(n_columns: int, seconds: float, n_threads: int) -> float:
    """How many pairs a search may meet, if a few searches are to fit in `seconds`."""
    # A pair costs a product, and about 64 columns' worth of other work.
    return max(seconds, 0) / 8 / (seconds_per_product() * (n_columns + 64) / n_threads)


def some_rows(labels: np.ndarray, count: int, rng: np.random.RandomState) -> np.ndarray | None:
    """List about `count` of the rows, unless that is all of them."""
    n, count = len(labels), max(count, _FEWEST_ROWS)
    if count >= n:
        return None
    # Whole runs, so that small classes keep enough rows to be each other's neighbours.
    order = np.lexsort((rng.random_sample(n), labels))
    runs = rng.permutation(-(-n // 4))[np.arange(n) // 4]
    return np.sort(order[runs < count // 4])


def rows_for_formula(X: Rows, learner: Any) -> np.ndarray | None:
    """If the covariance of all rows would overrun the `time_budget`, list a fixed sample."""
    n, d = X.shape
    if n <= _FEWEST_ROWS or learner.time_budget is None:
        return None
    # A few float64 products, and passes over the cells that cost as much as 1000 columns more.
    seconds_per_row = seconds_per_product() * d * (4 * min(n, d) + 1000)
    count = int(np.clip(learner.time_budget / seconds_per_row, _FEWEST_ROWS, n))
    if count == n:
        return None
    _warn_of_cut(learner, f"{count} of the {n} rows")
    return np.sort(np.random.default_rng(0).choice(n, count, replace=False))


def _warn_of_cut(learner: Any, part: str) -> None:
    message = f"{type(learner).__name__} used {part}, to keep to time_budget. Raise it to use all."
    warn(message, ConvergenceWarning)


def seconds_per_product() -> float:
    """The time that one multiplication takes inside a float32 matrix product, here and now."""
    tile, best = np.ones((256, 256), np.float32), np.inf
    for _ in range(3):
        began = time.perf_counter()
        tile @ tile.copy()
        best = min(best, time.perf_counter() - began)
    return best / 256**3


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
    _warn_of_cut(learner, f"{count} of the {X.shape[1]} columns")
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
