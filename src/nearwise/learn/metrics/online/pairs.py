"""POLA (Shalev-Shwartz, Singer and Ng 2004) and LEGO (Jain, Kulis, Dhillon and Grauman 2008).

Both keep a matrix that each pair nudges, in units that the first pairs fix.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from nearwise.core.hints import Estimator, MatrixLike, Seed, SupervisionLike
from nearwise.core.memory import require_within
from nearwise.core.notices import warn
from nearwise.core.parameters import NOT_NEGATIVE, count_map_rows
from nearwise.core.registry import estimator
from nearwise.core.rows import Rows, check_rows, densified
from nearwise.learn.base import LinearMetric, squared_lengths
from nearwise.learn.fitting.data import TrainingSet, usable
from nearwise.learn.fitting.run import Run, atomic_fit, fitting, store_map
from nearwise.learn.geometry.columns import share_a_unit
from nearwise.learn.geometry.directions import factor_of
from nearwise.learn.geometry.priors import class_whitening, usual_bounds
from nearwise.learn.metrics.online import passes
from nearwise.learn.metrics.online.passes import documented
from nearwise.supervise.tuples import Pairs

_OPENING = 256  # pairs: enough to fix the units, and few enough to keep
_MOST_COLUMNS = 4096  # Each step costs the square of this.

_RATE = 0.03  # Small, so that one noisy pair cannot undo the metric.


class Update(NamedTuple):
    """What sets one learner's steps apart."""

    start: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    """The opening differences, in working units -> the first `iterate_` and `levels_`."""
    kernel: Callable[..., float]
    setting: Callable[[np.ndarray], float]
    """The `levels_` -> the kernel's own parameter."""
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
            return cls(update, **passes.state_of(learner, cls))
        X, d, basis = data.X, data.X.shape[1], None
        if d > _MOST_COLUMNS and learner.n_components is not None:
            count = count_map_rows(learner.n_components, X.shape)
            d = len(basis := passes.main_directions(X, min(X.shape[0], count + 256)))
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
            new = np.column_stack([first - second, head.similar, head.weights])
            yield self._replay(np.vstack([self.opening_, new])) * len(new) / self.n_seen_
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
        mean_squares = np.mean((differences[:, varies] / largest[varies]) ** 2, axis=0)
        spread[varies] = largest[varies] * np.sqrt(mean_squares)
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
        for block, Z, index in passes.dense_blocks(rows, pairs.index, self.scale_):
            judgements = index, pairs.similar[block].copy(), pairs.weights[block].copy()
            state = M, total, self.levels_, self.n_seen_
            loss = self.update.kernel(
                *state, Z, *judgements, self.update.setting(self.levels_), room
            )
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
        vars(learner).update(passes.state_of(self, self))


def fit_pairs(learner: Any, X: Any, y: Any, run: Run) -> tuple[Pairs, np.ndarray]:
    """Make the passes of `fit`. Return the pairs of the last one, and their squared distances."""
    goes_on, update = learner.warm_start and passes.has_begun(learner), learner._update()
    data = usable(learner, check_rows(X, learner, reset=not goes_on), y)
    draw = partial(data.pairs, dissimilar=update.needs_both_kinds)
    if update.needs_both_kinds and data.y.labels is None:
        draw(run.rng()).of_both_kinds()
    stream = PairStream.of(learner, update, data, goes_on=goes_on)
    pairs = passes.take_passes(stream, data.X, draw, run, shuffle=learner.shuffle)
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
        (data, rng), update = passes.next_batch(self, X, y), self._update()
        stream = PairStream.of(self, update, data, goes_on=passes.has_begun(self))
        passes.take_batch(stream, data.X, data.pairs(rng, dissimilar=update.needs_both_kinds))
        self._store(stream)
        if not self.components_.any():
            warn(f"{type(self).__name__}'s metric is 0 until it gets more dissimilar pairs.")
    return self


@estimator
@documented
class POLA(LinearMetric):
    """Learn a metric and a threshold one pair at a time: pseudo-metric online learning.

    Use it on a stream of similar and dissimilar pairs, when you also want the distance that
    separates the two kinds. `partial_fit` takes a batch, and `fit` makes several passes.

    Parameters
    ----------
    gamma : float
        Damps the steps, for pairs that no metric separates. It is at least 0, and is divided by a
        pair's weight.
    {average}
    standardize : bool
        Whether to scale the columns as `units` says. The size of a step depends on their scale.
    {shuffle, n_components, units, max_iter, tol, time_budget, warm_start, random_state, verbose}

    Attributes
    ----------
    {components_}
    threshold_ : float
        Rows at this distance or less count as similar.
    objective_ : float
        The mean loss on the pairs of the last pass of `fit`. `partial_fit` removes it.
    {n_seen_, n_iter_, converged_, n_features_in_, feature_names_in_}
    {basis_, opening_, scale_, iterate_, levels_, snapshots_}

    See Also
    --------
    LEGO : An online learner whose steps are cheaper, and which starts from the identity.

    Notes
    -----
    **Objective.** Let D be a pair's squared distance and b the squared threshold, and let s be 1
    for a similar pair and -1 otherwise. The pair's loss is::

        max(0, s * (D - b) + 1)

    Each step makes the smallest change to ``M = L'L`` and b that removes this loss, and then
    projects M on the positive semidefinite matrices.

    **Cost.** For d columns, a step takes from O(d^2) to O(d^3) time. The memory is O(d^2),
    however long the stream is.

    References
    ----------
    Shalev-Shwartz, Singer and Ng (2004). Online and batch learning of pseudo-metrics.
    International Conference on Machine Learning.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from nearwise import POLA
    >>> X, y = load_wine(return_X_y=True)
    >>> metric = POLA().partial_fit(X[::4], y[::4]).partial_fit(X[2::4], y[2::4])
    >>> bool(metric.score(X[1::2], y[1::2]) > 0.9)
    True
    """

    takes_dask = False
    _own_rules: ClassVar = {"gamma": NOT_NEGATIVE}

    gamma: float = 1.0
    average: bool = True
    standardize: bool = True
    shuffle: bool = True
    n_components: int | None = None
    units: str = "auto"
    max_iter: int = 1000
    tol: float = 0.03
    time_budget: float | None = None
    warm_start: bool = False
    random_state: Seed = 0
    verbose: bool = False

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        """Pass over the pairs until their loss settles. From labels, each pass draws new ones.

        {fit_on_pairs}
        """
        with fitting(self) as run:
            pairs, D = fit_pairs(self, X, y, run)
            excess = D - self.threshold_**2
            losses = np.maximum(0, np.where(pairs.similar, excess, -excess) + 1)
            self.objective_ = float(np.average(losses, weights=pairs.weights))
        return self

    partial_fit = partial_fit

    def _update(self) -> Update:
        from nearwise.learn.solvers.online_kernels import pola

        def start(differences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return np.zeros((differences.shape[1],) * 2), np.array([1.0, 0.0])

        units, gamma = self.units if self.standardize else None, float(self.gamma)
        return Update(start, pola, lambda _: gamma, units, self.average, needs_both_kinds=True)

    def _store(self, stream: PairStream) -> None:
        stream.store(self)
        self.threshold_ = float(np.sqrt(stream.averaged(stream.levels_[1], stream.levels_[0])))


@estimator
@documented
class LEGO(LinearMetric):
    """Adjust a metric whenever a pair misses its bound: LogDet exact gradient online learning.

    It is the online counterpart of `ITML`. Use it on a stream of pairs, of either kind or both.
    `partial_fit` takes a batch, and `fit` makes several passes.

    Parameters
    ----------
    bounds : (float, float) or None
        The largest squared distance for a similar pair, and the smallest for a dissimilar one. If
        they are given, the columns are not scaled. By default they are the 5th and 95th percentiles
        of the first 256 pairs, on scaled columns.
    eta : float or None
        The learning rate. By default it is 0.03 over the product of the bounds.
    {average}
    {shuffle, n_components, units, max_iter, tol, time_budget, warm_start, random_state, verbose}

    Attributes
    ----------
    {components_}
    bounds_ : (float, float)
        The bounds that the steps use.
    objective_ : float
        The mean squared miss on the pairs of the last pass of `fit`. `partial_fit` removes it.
    {n_seen_, n_iter_, converged_, n_features_in_, feature_names_in_}
    {basis_, opening_, scale_, iterate_, levels_, snapshots_}

    See Also
    --------
    ITML : Solves for all pairs at once.
    POLA : An online learner that also finds a threshold.

    Notes
    -----
    **Objective.** The matrix ``M = L'L`` starts as the identity. For a pair of weight w whose
    squared distance D misses its bound, the step minimises::

        LogDet(M, the previous M) + eta * w / 2 * (D - bound) ** 2

    **Cost.** For d columns, a step takes O(d^2) time. The memory is O(d^2), however long the
    stream is.

    References
    ----------
    Jain, Kulis, Dhillon and Grauman (2008). Online metric learning and fast similarity search.
    Advances in Neural Information Processing Systems 21.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from nearwise import LEGO
    >>> X, y = load_wine(return_X_y=True)
    >>> metric = LEGO().partial_fit(X[::4], y[::4]).partial_fit(X[2::4], y[2::4])
    >>> bool(metric.score(X[1::2], y[1::2]) > 0.9)
    True
    """

    takes_dask = False

    bounds: tuple[float, float] | None = None
    eta: float | None = None
    average: bool = True
    shuffle: bool = True
    n_components: int | None = None
    units: str = "auto"
    max_iter: int = 1000
    tol: float = 0.03
    time_budget: float | None = None
    warm_start: bool = False
    random_state: Seed = 0
    verbose: bool = False

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        """Pass over the pairs until their loss settles. From labels, each pass draws new ones.

        {fit_on_chunks}
        """
        with fitting(self) as run:
            pairs, D = fit_pairs(self, X, y, run)
            most, least = self.bounds_
            misses = np.maximum(0, np.where(pairs.similar, D - most, least - D))
            self.objective_ = float(np.average(misses**2, weights=pairs.weights))
        return self

    partial_fit = partial_fit

    def _update(self) -> Update:
        from nearwise.learn.solvers.online_kernels import lego

        def start(differences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            squares = np.sum(differences**2, axis=1)
            bounds = usual_bounds(squares) if self.bounds is None else self.bounds
            return np.eye(differences.shape[1]), np.array(bounds, float)

        def eta(bounds: np.ndarray) -> float:
            return float(self.eta or _RATE / bounds.prod())

        return Update(start, lego, eta, self.units if self.bounds is None else None, self.average)

    def _store(self, stream: PairStream) -> None:
        stream.store(self)
        self.bounds_ = tuple(stream.levels_.tolist())
