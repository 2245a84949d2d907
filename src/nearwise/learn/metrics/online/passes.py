"""`fit` as repeated passes of the step that `partial_fit` takes once."""

from collections.abc import Callable, Iterator
from dataclasses import fields
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from nearwise.core.docstrings import documented_with
from nearwise.core.memory import require_memory
from nearwise.core.rows import Rows, check_rows, random_stream
from nearwise.core.workers import spans
from nearwise.engine.hashes import row_hashes
from nearwise.learn.fitting.data import TrainingSet, usable
from nearwise.learn.fitting.run import Run
from nearwise.learn.geometry.columns import column_range, varying_columns
from nearwise.supervise.base import Supervision
from nearwise.supervise.judgements import Tuples

_PATIENCE = 3  # passes
_BLOCK_WORK = 1 << 28  # products between looks at the clock and at Ctrl-C

documented = documented_with("""
average : bool
    Whether to return a running mean of the metrics so far, which is steadier than the latest.
shuffle : bool
    Whether each pass of `fit` takes the judgements in a new random order.
n_components : int or None
    The number of dimensions to keep: those that the metric weighs most. By default all are
    kept. Above 4,096 columns it must be given, and the fit works in the rows' main directions.
units : {"auto", "equal", "own"}
    How the first 256 pairs scale the columns. "equal" standardises them, and "own" keeps their
    proportions. "auto" standardises them unless there are 32 or more of similar spread. Given
    labels of 30 or more classes, it whitens them by the covariance within classes instead, if
    there are enough rows to estimate it.
max_iter : int
    The largest number of passes that `fit` makes. A fit that stops there warns.
tol : float
    `fit` stops when three passes lower the mean loss by less than this fraction of it.
time_budget : float or None
    The seconds that `fit` may take, not counting compilation. A fit that stops there warns.
    None sets no limit.
n_seen_ : int
    The number of judgements taken so far, over all passes and batches.
n_iter_ : int
    The number of passes that `fit` made. `partial_fit` removes it.
converged_ : bool
    Whether `fit` reached `tol`. If it did not, it also warned. `partial_fit` removes it.
basis_ : ndarray or None
    The linear map that is applied to the rows before any step, if there is one.
opening_ : ndarray
    The first pairs, which are kept until there are enough of them to fix the units.
scale_ : ndarray
    The factor that brings each column to the working units.
iterate_ : ndarray
    The latest matrix M, in the working units.
levels_ : ndarray
    The threshold or the bounds with which the steps work.
snapshots_ : ndarray
    The weighted sum of earlier matrices, from which `average` is computed.
""")


class Stream(Protocol):
    """A few matrices, however many judgements they have taken.

    A learner keeps the fields that end in an underscore as its own attributes.
    """

    n_seen_: int

    def prepared(self, X: Rows) -> Rows:
        """The rows as `take` wants them."""

    def take(self, rows: Rows, judgements: Any) -> Iterator[float]:
        """Step through the judgements, and yield the loss of each block of them."""


def has_begun(learner: Any) -> bool:
    return "n_seen_" in vars(learner)


def state_of(holder: Any, kind: Any) -> dict[str, Any]:
    """What a stream of this `kind` and its learner hand to each other. An old model has less."""
    names = {f.name for f in fields(kind) if f.name.endswith("_")}
    return {name: value for name, value in vars(holder).items() if name in names}


def next_batch(learner: Any, X: Any, y: Any) -> tuple[TrainingSet, np.random.RandomState]:
    """Check the arguments of `partial_fit`, and give the random stream to draw judgements by."""
    X = check_rows(X, learner, reset=not has_begun(learner))
    rng = random_stream(learner.random_state)
    for stale in "objective_", "n_iter_", "converged_":
        vars(learner).pop(stale, None)
    if not has_begun(learner):
        return usable(learner, X, y), rng
    # Labels that teach nothing are no fault by now. A new seed keeps batches from one pattern.
    y = Supervision.of(y, X.shape[0], learner)
    rng = np.random.RandomState([rng.randint(2**31), learner.n_seen_ % 2**32])
    return TrainingSet(*(y.usable(X) if y.labels is None else (X, y))), rng


def take_batch(stream: Stream, X: Rows, judgements: Tuples) -> None:
    if not stream.n_seen_:
        _require_some(X, judgements)
    sum(stream.take(stream.prepared(X), judgements))


def take_passes(
    stream: Stream,
    X: Rows,
    draw: Callable[[np.random.RandomState], Any],
    run: Run,
    *,
    shuffle: bool,
) -> Any:
    """Pass over judgements until their loss settles, and return those of the last pass."""
    progress, rng = run.progress, run.rng()
    _require_some(X, judgements := draw(rng))
    rows = stream.prepared(X)
    losses: list[float] = []
    while progress.may_step() and not progress.converged:
        if losses:
            judgements = draw(rng)
        if shuffle:
            judgements = judgements.subset(rng.permutation(len(judgements.index)))
        total = 0.0
        for loss in stream.take(rows, judgements):
            total += loss
            if progress.seconds_left < 0:
                break
        losses.append(total / judgements.weights.sum())
        progress.record(losses[-1])
        progress.converged = progress.seconds_left >= 0 and _settled(losses, progress.tol)
    return judgements


def _require_some(X: Rows, judgements: Tuples) -> None:
    if len(judgements.index) == 0 or np.ptp(row_hashes(X)) == 0:
        varying_columns(*column_range(X))
    judgements.require_some()


def _settled(losses: list[float], tol: float) -> bool:
    if len(losses) <= _PATIENCE:
        return False
    before, lately = min(losses[:-_PATIENCE]), min(losses[-_PATIENCE:])
    return before - lately <= tol * max(before, 0.1 * losses[0])


def dense_blocks(
    rows: Rows, index: np.ndarray, units: Any = 1.0
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Yield runs of `index`, each with padded rows times `units` and its own numbers for them."""
    from nearwise.engine.cpu.sketch import as_padded

    n, d = rows.shape
    shared = n <= index.size and (n * d <= 1 << 24 or not sparse.issparse(rows))

    def padded(part: Rows) -> np.ndarray:
        part = part.toarray() if sparse.issparse(part) else part
        return as_padded(np.multiply(part, units, dtype=float))

    Z = padded(rows) if shared else np.empty(0)
    for block in spans(len(index), int(np.clip(_BLOCK_WORK // (d * d * 32), 8, 1 << 15))):
        if shared:
            yield block, Z, np.ascontiguousarray(index[block])
        else:
            used, local = np.unique(index[block], return_inverse=True)
            yield block, padded(rows[used]), local.reshape(-1, index.shape[1])


def main_directions(X: Rows, count: int) -> np.ndarray:
    """Orthonormal rows that hold most of the rows' length, in which a wide stream is learned."""
    n_bytes = 40 * count * sum(X.shape)
    require_memory(n_bytes, f"Finding {count} directions", "Set n_components lower.")
    return randomized_svd(X.astype(float) / (abs(X).max() or 1), count, n_iter=4, random_state=0)[2]
