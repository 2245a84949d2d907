"""Mahalanobis metric for clustering (Xing, Ng, Jordan and Russell 2002)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearwise.base import LinearMetric, Problem, TrainingSet, check_data, fitting, store
from nearwise.engine.blocks.matrix import at_rows
from nearwise.engine.interface import PairEdges, pair_scatter, pair_slopes
from nearwise.fitting.problem import prepare_in, store_map
from nearwise.fitting.screening import Cost, for_budget
from nearwise.geometry.columns import Columns
from nearwise.geometry.coordinates import Coordinates
from nearwise.geometry.directions import factor_of, leading
from nearwise.geometry.shrinkage import rank_of
from nearwise.losses.pairwise import spread_loss
from nearwise.registry import estimator
from nearwise.runtime.memory import require_memory
from nearwise.solvers.multiplicative import maximise
from nearwise.solvers.progress import Progress
from nearwise.solvers.working_set import Solution
from nearwise.validation.rows import Rows

_RIDGE = 0.01
_FRESH_SHARE = 1e-9  # of a warm start, since a step cannot revive a weight of 0


@estimator
class MMC(LinearMetric):
    """Spread the dissimilar pairs as far as a fixed budget for the similar ones allows.

    With D the squared learned distance, it maximises ``sum(w * sqrt(D))`` over the dissimilar
    pairs, subject to ``sum(w * D) = 1`` over the similar ones. It takes labels or `Pairs`.

    The optimum often has very low rank. That suits clustering of classes that are one blob each,
    and usually harms nearest-neighbour search. If the similar pairs leave a direction free there
    is no optimum, so their scatter is then moved 1% of the way to a sphere.

    Parameters
    ----------
    diagonal : bool
        Only weigh the columns. With `n_components`, the heaviest ones are kept.
    tol : float
        The fit stops once it has proved that the optimum is at most this share higher.
    n_components, max_iter, units, time_budget, warm_start, random_state, n_jobs, device, verbose
        The same for all learners; see docs/learners.md.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    objective_ : float
        The sum that is maximised.
    n_iter_, converged_
    """

    diagonal: bool = False
    n_components: int | None = None
    units: str = "auto"
    max_iter: int = 1000
    tol: float = 1e-6
    time_budget: float | None = None
    warm_start: bool = False
    random_state: Any = 0
    n_jobs: int | None = None
    device: Any = None
    verbose: bool = False

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        with fitting(self, X) as run:
            data = check_data(self, X, y, square=self.diagonal)
            if not self.diagonal:
                data = for_budget(data, run, Cost(products=32))
            columns, pairs = (
                Columns(data.X),
                data.pairs(run.rng(), dissimilar=True)._of_both_kinds(),
            )
            near, far = (pairs._subset(kind).edges()[0] for kind in (pairs.similar, ~pairs.similar))
            if self.diagonal:
                L, self.objective_ = _diagonal(columns, near, far, data, run.progress)
                store_map(self, L)
            else:
                problem = prepare_in(Coordinates(columns, columns.weights(self.units)), data, run)
                store(self, problem, *_full(problem, near, far))
        return self


def _full(problem: Problem, near: PairEdges, far: PairEdges) -> Solution:
    rank = problem.Z.shape[1]
    budget = pair_scatter(problem.engine(), near.pairs, near.weights, rank)
    problem.space.whiten(budget, _RIDGE * (rank_of(budget) < rank))
    engine, start = problem.engine(), np.eye(rank)
    if (last := problem._last_matrix()) is not None:
        start = factor_of(last / np.trace(last) + _FRESH_SHARE * start)

    def gain(B: np.ndarray) -> tuple[float, np.ndarray]:
        value, slopes = pair_slopes(engine, B, far, spread_loss)
        return -value, pair_scatter(engine, far.pairs, -2 * slopes, rank)

    L = leading(maximise(gain, start, problem.run.progress), problem.Z, problem.n_components)
    L /= np.linalg.norm(L)
    return Solution(L, gain(L)[0])


def _diagonal(
    columns: Columns, near: PairEdges, far: PairEdges, data: TrainingSet, progress: Progress
) -> Solution:
    near, squares = _squared_differences(columns.rows, near)
    count, budget = data.n_components, near.weights @ squares
    far, squares = _squared_differences(columns.rows, far)
    if budget.min() <= 1e-11 * budget.max():
        budget = (1 - _RIDGE) * budget + _RIDGE * budget.mean()
    unit = np.sqrt(budget) * columns.spread

    def gain(b: np.ndarray) -> tuple[float, np.ndarray]:
        value, slopes = spread_loss(squares @ (b**2 / budget), far)
        return -value, -2 * slopes @ squares / budget

    b = np.ones(len(budget))
    if data.previous is not None and data.previous.shape[1] == columns.n_features:
        last = np.sum((data.previous[:, columns.kept] * unit) ** 2, axis=0)
        b = np.sqrt(last / (last.sum() or 1) + _FRESH_SHARE)
    b = maximise(gain, b, progress)
    heaviest = np.sort(np.argsort(-(b**2) / budget, kind="stable")[:count])
    b[np.setdiff1d(np.arange(len(b)), heaviest)] = 0
    b /= np.linalg.norm(b)
    L, kept = np.zeros((count, columns.n_features)), columns.kept[heaviest]
    L[kept if count == columns.n_features else np.arange(len(kept)), kept] = (b / unit)[heaviest]
    return Solution(L, gain(b)[0])


def _squared_differences(rows: Rows, edges: PairEdges) -> tuple[PairEdges, Rows]:
    """The distinct pairs, each with its whole weight, and a line of squares for each."""
    pairs, places = np.unique(np.sort(edges.pairs), axis=0, return_inverse=True)
    cells = len(pairs) * rows.size / rows.shape[0]
    require_memory(24 * cells, f"Comparing {len(pairs)} pairs column by column", "Use fewer pairs.")
    squares = at_rows(rows, pairs.ravel(), lambda ends: (ends[::2] - ends[1::2]) ** 2)
    return PairEdges(pairs, np.bincount(places.ravel(), edges.weights)), squares
