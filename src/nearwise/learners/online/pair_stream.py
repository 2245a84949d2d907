"""What POLA and LEGO share: a matrix that each pair nudges, in units that the first pairs fix."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from nearwise.engine.memory import require_within
from nearwise.learners.base import LinearMetric
from nearwise.learners.columns import share_a_unit
from nearwise.learners.directions import factor_of
from nearwise.learners.inputs import Rows, densified
from nearwise.learners.judged import Judged, for_pairs
from nearwise.learners.online.passes import Online, dense_blocks, main_directions
from nearwise.learners.scoring import squared_lengths
from nearwise.supervision.tuples import Pairs

_OPENING = 256  # pairs
_MOST_COLUMNS = 4096


class PairStream(Online, LinearMetric):
    """The opening pairs are kept and learned anew until there are enough of them to fix the units.

    So the model does not depend on how the stream is cut into batches.
    """

    average: bool
    iterate_: np.ndarray  # the latest M, in working units
    levels_: np.ndarray  # the thresholds or bounds that the kernel works with

    def _rescales(self) -> bool:
        raise NotImplementedError

    def _restart(self, differences: np.ndarray) -> None:
        """Set `iterate_` and `levels_`, given the opening differences in working units."""
        raise NotImplementedError

    def _steps(self, *arguments: Any) -> float:
        raise NotImplementedError

    def _losses(self, D: np.ndarray, similar: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _judged(self, X: Rows, y: Any) -> Judged:
        return for_pairs(X, y, self)

    def _draw(self, judged: Judged, rng: np.random.RandomState) -> Pairs:
        return judged.pairs(rng)

    def _begin(self, X: Rows) -> None:
        d, self.n_seen_, self.basis_ = X.shape[1], 0, None
        if d > _MOST_COLUMNS and self.n_components is not None:
            self.basis_ = main_directions(X, min(X.shape[0], self._count_components(X) + 256))
            d = len(self.basis_)
        remedy = "Set n_components, to learn within the rows' main directions."
        require_within(d, _MOST_COLUMNS, "columns", 48 * d * d, f"A {d} x {d} matrix", remedy)
        self._count_components(X)
        self.opening_ = np.empty((0, d + 2))

    def _prepared(self, X: Rows) -> Rows:
        return X if self.basis_ is None else X @ self.basis_.T

    def _take(self, rows: Rows, pairs: Pairs) -> Iterator[float]:
        if self.n_seen_ < _OPENING and len(pairs.index):
            head = pairs._subset(slice(_OPENING - self.n_seen_))
            pairs = pairs._subset(slice(_OPENING - self.n_seen_, None))
            first, second = (densified(rows[ends]).astype(float) for ends in head.index.T)
            lines = np.column_stack([first - second, head.similar, head.weights])
            yield self._replay(np.vstack([self.opening_, lines])) * len(lines) / self.n_seen_
        yield from self._run(rows, pairs)

    def _replay(self, opening: np.ndarray) -> float:
        m, differences = len(opening), opening[:, :-2]
        self.opening_, self.n_seen_ = opening if m < _OPENING else opening[:0].copy(), 0
        self.scale_ = self._units(differences)
        self._restart(differences * self.scale_)
        self.snapshots_ = np.zeros_like(self.iterate_)
        from_origin = np.column_stack([np.arange(m), np.full(m, m)])
        pairs = Pairs(from_origin, opening[:, -2], n_rows=m + 1, weights=opening[:, -1])
        return sum(self._run(np.pad(differences, ((0, 1), (0, 0))), pairs))

    def _units(self, differences: np.ndarray) -> np.ndarray:
        """Factors for the columns that bring the mean squared length of a difference to 1."""
        if not self._rescales():
            return np.ones(differences.shape[1])
        largest = np.abs(differences).max(axis=0)
        varies = largest > 0
        spread = np.ones(len(largest))
        spread[varies] = largest[varies] * np.sqrt(
            np.mean((differences[:, varies] / largest[varies]) ** 2, axis=0)
        )
        if share_a_unit(spread[varies]) or self.basis_ is not None:
            spread[:] = spread[varies].max()
        spread[~varies] = np.median(spread[varies])
        return 1 / spread / np.sqrt(np.sum((differences / spread) ** 2) / len(differences))

    def _run(self, rows: Rows, pairs: Pairs) -> Iterator[float]:
        from nearwise.engine.simd import padded_rows
        from nearwise.engine.sketch import as_padded

        d = len(self.iterate_)
        M, total = as_padded(self.iterate_), as_padded(self.snapshots_)
        room = padded_rows(d + 2, d, float)
        self.iterate_, self.snapshots_, self.levels_ = M[:, :d], total[:, :d], self.levels_.copy()
        for block, Z, index in dense_blocks(rows, pairs.index, self.scale_):
            judgements = index, pairs.similar[block].copy(), pairs.weights[block].copy()
            loss = self._steps(M, total, self.levels_, self.n_seen_, Z, *judgements, room)
            self.n_seen_ += len(index)
            yield loss

    def _averaged(self, snapshots: Any, latest: Any) -> Any:
        """The mean of the states so far, each weighted by the number of pairs before it."""
        from nearwise.solvers.online_kernels import SNAPSHOT_EVERY

        if not self.average:
            return latest
        count, since = divmod(self.n_seen_, SNAPSHOT_EVERY)
        weight = self.n_seen_ * since / SNAPSHOT_EVERY
        return (snapshots + weight * latest) / (SNAPSHOT_EVERY * count * (count + 1) / 2 + weight)

    def _publish(self) -> None:
        M = self._averaged(self.snapshots_, self.iterate_)
        if not np.isfinite(M).all():
            raise ValueError("The steps overflow float64. Bring the columns of X nearer to 1.")
        count = self.n_components or len(M)
        L = factor_of(M)[:count] * self.scale_
        L = L if self.basis_ is None else L @ self.basis_
        self.components_ = np.pad(L, ((0, count - len(L)), (0, 0)))

    def _mean_loss(self, X: Rows, pairs: Pairs) -> float:
        self._keep(self.components_)
        D = squared_lengths(X @ self.components_.T, pairs.index)
        return float(np.average(self._losses(D, pairs.similar), weights=pairs.weights))
