"""The cases in which a learner leaves rows out."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from nearwise.core.notices import warn
from nearwise.core.rows import Rows
from nearwise.engine.blocks.checks import TALL, unblocked_if_short
from nearwise.engine.hashes import row_hashes
from nearwise.learn.fitting.data import TrainingSet
from nearwise.learn.fitting.run import Run

N_ANCHORS = 16_384
_FEWEST_ROWS = 2000


def for_search(data: TrainingSet, run: Run) -> TrainingSet:
    """The rows that a neighbour method should search, and the anchors among them."""
    if (y := data.y.row_values) is None:
        return data
    if (
        kept := rows_to_search(data.X, y if y.ndim == 1 else np.zeros(len(y), int), run)
    ) is not None:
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


def rows_to_search(X: Rows, labels: np.ndarray, run: Run) -> np.ndarray | None:
    """The rows left once bulk repeats and the time budget have had their say, if not all."""
    kept = without_bulk_repeats(X, labels)
    rows = np.arange(len(labels)) if kept is None else kept
    if (seconds := run.progress.seconds_left) == np.inf:
        return kept
    n_pairs = _affordable_pairs(min(X.shape), seconds, run.workers.count)
    count = int(n_pairs / N_ANCHORS) * run.settings.may_sample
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
    warn(
        f"{type(learner).__name__} used {count} of the {n} rows, to keep to "
        "time_budget. Raise it to use all.",
        ConvergenceWarning,
    )
    return np.sort(np.random.default_rng(0).choice(n, count, replace=False))


def seconds_per_product() -> float:
    """The time that one multiplication takes inside a float32 matrix product, here and now."""
    tile, best = np.ones((256, 256), np.float32), np.inf
    for _ in range(3):
        began = time.perf_counter()
        tile @ tile.copy()
        best = min(best, time.perf_counter() - began)
    return best / 256**3
