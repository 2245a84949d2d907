"""What POLA and LEGO share: a matrix that each pair nudges, in units that the first pairs fix."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearwise.core.docstrings import documented
from nearwise.core.hints import Estimator, MatrixLike, SupervisionLike
from nearwise.core.memory import require_within
from nearwise.core.notices import warn
from nearwise.core.parameters import count_map_rows
from nearwise.core.rows import Rows, check_rows, densified
from nearwise.learn.fitting.data import TrainingSet, usable
from nearwise.learn.fitting.run import Run, atomic_fit, store_map
from nearwise.learn.geometry.columns import share_a_unit
from nearwise.learn.geometry.directions import factor_of
from nearwise.learn.geometry.pairs import squared_lengths
from nearwise.learn.geometry.priors import class_whitening
from nearwise.learn.metrics.online.passes import (
    dense_blocks,
    has_begun,
    main_directions,
    next_batch,
    state_of,
    take_batch,
    take_passes,
)
from nearwise.supervise.tuples import Pairs

_OPENING = 256  # pairs
_MOST_COLUMNS = 4096


class Update(NamedTuple):
    """What sets one learner's steps apart."""

    start: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    """The opening differences, in working units -> the first `iterate_` and `levels_`."""
    steps: Callable[..., float]
    """The arguments of an online kernel, but for its own setting -> their loss."""
    units: str | None
    """None leaves the columns as they are."""
    average: bool
    needs_both_kinds: bool = False


@dataclass
class PairStream:
    """The opening pairs are kept and learned anew until there are enough of them to fix the units.

    So the model does not depend on how the stream is cut into batches.
    """

    update: Update
    basis_: np.ndarray | None
    opening_: np.ndarray
    n_seen_: int = 0
    scale_: Any = None
    iterate_: Any = None  # the latest M, in working units
    levels_: Any = None  # the thresholds or bounds that the kernel works with
    snapshots_: Any = None

    @classmethod
    def of(cls, learner: Any, update: Update, data: TrainingSet, *, goes_on: bool) -> PairStream:
        if goes_on:
            return cls(update, **state_of(learner, cls))
        X, d, basis = data.X, data.X.shape[1], None
        if d > _MOST_COLUMNS and learner.n_components is not None:
            count = count_map_rows(learner.n_components, X.shape)
            d = len(basis := main_directions(X, min(X.shape[0], count + 256)))
        remedy = "Set n_components, to learn within the rows' main directions."
        require_within(d, _MOST_COLUMNS, "columns", 48 * d * d, f"A {d} x {d} matrix", remedy)
        count_map_rows(learner.n_components, X.shape)
        if basis is None and update.units == "auto":
            basis = class_whitening(X, data.y.labels)
        return cls(update, basis, np.empty((0, d + 2)))

    def prepared(self, X: Rows) -> Rows:
        return X if self.basis_ is None else X @ self.basis_.T

    def take(self, rows: Rows, pairs: Pairs) -> Iterator[float]:
        if self.n_seen_ < _OPENING and len(pairs.index):
            head = pairs.subset(slice(_OPENING - self.n_seen_))
            pairs = pairs.subset(slice(_OPENING - self.n_seen_, None))
            first, second = (densified(rows[ends]).astype(float) for ends in head.index.T)
            lines = np.column_stack([first - second, head.similar, head.weights])
            yield self._replay(np.vstack([self.opening_, lines])) * len(lines) / self.n_seen_
        yield from self._run(rows, pairs)

    def _replay(self, opening: np.ndarray) -> float:
        m, differences = len(opening), opening[:, :-2]
        self.opening_, self.n_seen_ = opening if m < _OPENING else opening[:0].copy(), 0
        self.scale_ = self._units(differences)
        self.iterate_, self.levels_ = self.update.start(differences * self.scale_)
        self.snapshots_ = np.zeros_like(self.iterate_)
        from_origin = np.column_stack([np.arange(m), np.full(m, m)])
        pairs = Pairs(from_origin, opening[:, -2], n_rows=m + 1, weights=opening[:, -1])
        return sum(self._run(np.pad(differences, ((0, 1), (0, 0))), pairs))

    def _units(self, differences: np.ndarray) -> np.ndarray:
        """Factors for the columns that bring the mean squared length of a difference to 1."""
        if (units := self.update.units) is None:
            return np.ones(differences.shape[1])
        largest = np.abs(differences).max(axis=0)
        varies = largest > 0
        spread = np.ones(len(largest))
        spread[varies] = largest[varies] * np.sqrt(
            np.mean((differences[:, varies] / largest[varies]) ** 2, axis=0)
        )
        is_shared = share_a_unit(spread[varies]) if units == "auto" else units == "own"
        if is_shared or self.basis_ is not None:
            spread[:] = spread[varies].max()
        spread[~varies] = np.median(spread[varies])
        return 1 / spread / np.sqrt(np.sum((differences / spread) ** 2) / len(differences))

    def _run(self, rows: Rows, pairs: Pairs) -> Iterator[float]:
        from nearwise.engine.cpu.simd import padded_rows
        from nearwise.engine.cpu.sketch import as_padded

        d = len(self.iterate_)
        M, total = as_padded(self.iterate_), as_padded(self.snapshots_)
        room = padded_rows(d + 2, d, float)
        self.iterate_, self.snapshots_, self.levels_ = M[:, :d], total[:, :d], self.levels_.copy()
        for block, Z, index in dense_blocks(rows, pairs.index, self.scale_):
            judgements = index, pairs.similar[block].copy(), pairs.weights[block].copy()
            loss = self.update.steps(M, total, self.levels_, self.n_seen_, Z, *judgements, room)
            self.n_seen_ += len(index)
            yield loss

    def averaged(self, snapshots: Any, latest: Any) -> Any:
        """The mean of the states so far, each weighted by the number of pairs before it."""
        from nearwise.learn.solvers.online_kernels import SNAPSHOT_EVERY

        if not self.update.average:
            return latest
        count, since = divmod(self.n_seen_, SNAPSHOT_EVERY)
        weight = self.n_seen_ * since / SNAPSHOT_EVERY
        return (snapshots + weight * latest) / (SNAPSHOT_EVERY * count * (count + 1) / 2 + weight)

    def store(self, learner: Any) -> None:
        """Hand over the state, and the `components_` that it stands for."""
        M = self.averaged(self.snapshots_, self.iterate_)
        if not np.isfinite(M).all():
            raise ValueError("The steps overflow float64. Bring the columns of X nearer to 1.")
        count = learner.n_components or len(M)
        L = factor_of(M)[:count] * self.scale_
        L = L if self.basis_ is None else L @ self.basis_
        learner.components_ = np.pad(L, ((0, count - len(L)), (0, 0)))
        vars(learner).update(state_of(self, self))


def fit_pairs(learner: Any, X: Any, y: Any, run: Run) -> tuple[Pairs, np.ndarray]:
    """Make the passes of `fit`. Return the pairs of the last one, and their squared distances."""
    goes_on, update = learner.warm_start and has_begun(learner), learner._update()
    data = usable(learner, check_rows(X, learner, reset=not goes_on), y)
    draw = partial(data.pairs, dissimilar=update.needs_both_kinds)
    if update.needs_both_kinds and data.y.labels is None:
        draw(run.rng()).of_both_kinds()
    stream = PairStream.of(learner, update, data, goes_on=goes_on)
    pairs = take_passes(stream, data.X, draw, run, shuffle=learner.shuffle)
    learner._store(stream)
    store_map(learner, learner.components_)
    return pairs, squared_lengths(data.X @ learner.components_.T, pairs.index)


@documented
def partial_fit(self: Estimator, X: MatrixLike, y: SupervisionLike) -> Estimator:
    """Take one step for each judgement in `y`, in order, going on from any earlier fit.

    Labels are turned into judgements among these rows alone.

    {fit_on_pairs}
    """
    with atomic_fit(self):
        (data, rng), update = next_batch(self, X, y), self._update()
        stream = PairStream.of(self, update, data, goes_on=has_begun(self))
        take_batch(stream, data.X, data.pairs(rng, dissimilar=update.needs_both_kinds))
        self._store(stream)
        if not self.components_.any():
            warn(f"{type(self).__name__}'s metric is 0 until it gets more dissimilar pairs.")
    return self
