"""`fit` as repeated passes of the step that `partial_fit` takes once."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from nearwise.engine.memory import require_memory
from nearwise.engine.workers import spans
from nearwise.learners.columns import column_range, varying_columns
from nearwise.learners.inputs import Rows, check_given, check_rows, random_stream
from nearwise.learners.judged import Judged, require_some
from nearwise.learners.stepwise import Stepwise
from nearwise.learners.thinning import row_marks
from nearwise.supervision.labels import number_classes
from nearwise.supervision.tuples import Judgements

_PATIENCE = 3  # passes
_BLOCK_WORK = 1 << 28  # products between looks at the clock and at Ctrl-C


class Online(Stepwise):
    """A learner whose state is a few matrices, however long the stream of judgements."""

    shuffle: bool
    warm_start: bool
    n_seen_: int

    def _judged(self, X: Rows, y: Any) -> Judged:
        raise NotImplementedError

    def _draw(self, judged: Judged, rng: np.random.RandomState) -> Any:
        raise NotImplementedError

    def _begin(self, X: Rows) -> None:
        """Set the state that comes before any judgement."""
        raise NotImplementedError

    def _prepared(self, X: Rows) -> Rows:
        """The rows as `_take` wants them."""
        raise NotImplementedError

    def _take(self, rows: Rows, judgements: Any) -> Iterator[float]:
        """Step through the judgements, and yield the loss of each block of them."""
        raise NotImplementedError

    def _publish(self) -> None:
        """Derive the model from the state."""

    def _mean_loss(self, X: Rows, judgements: Any) -> float:
        raise NotImplementedError

    def partial_fit(self, X: ArrayLike, y: Any) -> Self:
        """Take one step for each judgement in `y`, in order, going on from any earlier fit.

        Labels are turned into judgements among these rows alone.
        """
        with self._all_or_nothing():
            is_first = not hasattr(self, "n_seen_")
            X = check_rows(X, self, reset=is_first)
            check_given(y, self)
            judged = self._judged(X, y) if is_first else self._later_batch(X, y)
            rng = random_stream(self.random_state)
            if not is_first:  # Or every batch would be sampled in the same pattern.
                rng = np.random.RandomState([rng.randint(2**31), self.n_seen_ % 2**32])
            judgements = self._draw(judged, rng)
            if is_first:
                _require_lessons(judged, judgements, self)
                self._begin(judged.X)
            sum(self._take(self._prepared(judged.X), judgements))
            self._publish()
            for stale in "objective_", "n_iter_", "converged_":
                self.__dict__.pop(stale, None)
        return self

    def _later_batch(self, X: Rows, y: Any) -> Judged:
        """A batch that teaches nothing is no fault, once a stream has begun."""
        if isinstance(y, Judgements):
            return self._judged(X, y)
        return Judged(X, None, number_classes(y, X.shape[0]))

    def _fit(self, X: Any, y: Any) -> None:
        with self._stepping() as progress:
            goes_on = self.warm_start and hasattr(self, "n_seen_")
            judged = self._judged(check_rows(X, self, reset=not goes_on), y)
            rng = random_stream(self.random_state)
            judgements = self._draw(judged, rng)
            _require_lessons(judged, judgements, self)
            if goes_on:  # Steps change the state in place, and a failed fit must leave it whole.
                self.__dict__.update(
                    {k: v.copy() for k, v in vars(self).items() if isinstance(v, np.ndarray)}
                )
            else:
                self._begin(judged.X)
            rows = self._prepared(judged.X)
            losses: list[float] = []
            while progress.may_step() and not progress.converged:
                if losses:
                    judgements = self._draw(judged, rng)
                if self.shuffle:
                    judgements = judgements._subset(rng.permutation(len(judgements.index)))
                total = 0.0
                for loss in self._take(rows, judgements):
                    total += loss
                    if progress.seconds_left < 0:
                        break
                losses.append(total / judgements.weights.sum())
                progress.record(losses[-1])
                progress.converged = progress.seconds_left >= 0 and _settled(losses, self.tol)
            self._publish()
            self.objective_ = self._mean_loss(judged.X, judgements)


def _require_lessons(judged: Judged, judgements: Any, learner: Online) -> None:
    if len(judgements.index) == 0 or np.ptp(row_marks(judged.X)) == 0:
        varying_columns(*column_range(judged.X))
    require_some(judgements, learner)


def _settled(losses: list[float], tol: float) -> bool:
    if len(losses) <= _PATIENCE:
        return False
    before, lately = min(losses[:-_PATIENCE]), min(losses[-_PATIENCE:])
    return before - lately <= tol * max(before, 0.1 * losses[0])


def dense_blocks(
    rows: Rows, index: np.ndarray, units: Any = 1.0
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Yield runs of `index`, each with padded rows times `units` and its own numbers for them."""
    from nearwise.engine.sketch import as_padded

    n, d = rows.shape
    shared = n <= index.size and (n * d <= 1 << 24 or not sparse.issparse(rows))

    def padded(part: Rows) -> np.ndarray:
        return as_padded(
            np.multiply(part.toarray() if sparse.issparse(part) else part, units, dtype=float)
        )

    Z = padded(rows) if shared else np.empty(0)
    for block in spans(len(index), int(np.clip(_BLOCK_WORK // (d * d * 32), 8, 1 << 15))):
        if shared:
            yield block, Z, np.ascontiguousarray(index[block])
        else:
            used, places = np.unique(index[block], return_inverse=True)
            yield block, padded(rows[used]), places.reshape(-1, index.shape[1])


def main_directions(X: Rows, count: int) -> np.ndarray:
    """Orthonormal rows that hold most of the rows' length, in which a wide stream is learned."""
    require_memory(
        40 * count * sum(X.shape), f"Finding {count} directions", "Set n_components lower."
    )
    return randomized_svd(X.astype(float) / (abs(X).max() or 1), count, n_iter=4, random_state=0)[2]
