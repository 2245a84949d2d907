"""Mahalanobis metric for clustering (Xing, Ng, Jordan and Russell 2002)."""

from __future__ import annotations

from typing import Any

import numpy as np

from nearwise.engine.interface import pair_scatter
from nearwise.engine.memory import require_memory
from nearwise.learners.columns import Columns
from nearwise.learners.coordinates import Coordinates, rank_of
from nearwise.learners.directions import factor_of, leading
from nearwise.learners.inputs import Rows, random_stream
from nearwise.learners.iterative import IterativeMetric
from nearwise.learners.judged import for_pairs, require_both_kinds
from nearwise.losses.pairwise import spread_of
from nearwise.solvers.multiplicative import maximise
from nearwise.supervision.tuples import Pairs

_RIDGE = 0.01
_FRESH_SHARE = 1e-9  # of a warm start, since a step cannot revive a weight of 0


class MMC(IterativeMetric):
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
    n_components, max_iter, time_budget, warm_start, random_state, n_jobs, device, verbose
        The same for all learners; see docs/learners.md.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    objective_ : float
        The sum that is maximised.
    n_iter_, converged_
    """

    def __init__(
        self,
        *,
        diagonal: bool = False,
        n_components: int | None = None,
        max_iter: int = 1000,
        tol: float = 1e-6,
        time_budget: float | None = None,
        warm_start: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        device: Any = None,
        verbose: bool = False,
    ) -> None:
        self.diagonal = diagonal
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.time_budget = time_budget
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device
        self.verbose = verbose

    def _learn(self, X: Rows, y: Any) -> np.ndarray:
        count, judged = self._count_components(X, square=self.diagonal), for_pairs(X, y, self)
        columns, pairs = Columns(judged.X), judged.pairs(random_stream(self.random_state))
        require_both_kinds(pairs, self)
        near, far = pairs._subset(pairs.similar), pairs._subset(~pairs.similar)
        return (self._diagonal if self.diagonal else self._full)(columns, near, far, count)

    def _full(self, columns: Columns, near: Pairs, far: Pairs, count: int) -> np.ndarray:
        space = Coordinates(columns, columns.better_units(None))
        rank = space.Z.shape[1]
        with self._open(space.Z) as engine:
            budget = pair_scatter(engine, near.index, near.weights, rank)
        space.whiten(budget, _RIDGE * (rank_of(budget) < rank))
        start = np.eye(rank)
        if (last := self._last_matrix(space, columns.n_features)) is not None:
            start = factor_of(last / np.trace(last) + _FRESH_SHARE * start)
        with self._open(space.Z) as engine:

            def gain(B: np.ndarray) -> tuple[float, np.ndarray]:
                value, slopes = spread_of(engine.lengths(B, far.index), far.weights)
                return value, pair_scatter(engine, far.index, 2 * slopes, rank)

            L = leading(maximise(gain, start, self._progress), space.Z, count)
            L /= np.linalg.norm(L)
            self.objective_ = gain(L)[0]
        return space.to_input(L, count)

    def _diagonal(self, columns: Columns, near: Pairs, far: Pairs, count: int) -> np.ndarray:
        weights, squares = _squared_differences(columns.rows, near)
        budget = weights @ squares
        weights, squares = _squared_differences(columns.rows, far)
        if budget.min() <= 1e-11 * budget.max():
            budget = (1 - _RIDGE) * budget + _RIDGE * budget.mean()
        unit = np.sqrt(budget) * columns.spread

        def gain(b: np.ndarray) -> tuple[float, np.ndarray]:
            value, slopes = spread_of(squares @ (b**2 / budget), weights)
            return value, 2 * slopes @ squares / budget

        b = np.ones(len(budget))
        if self.warm_start and getattr(self, "components_", b).shape[1:] == (columns.n_features,):
            last = np.sum((self.components_[:, columns.kept] * unit) ** 2, axis=0)
            b = np.sqrt(last / (last.sum() or 1) + _FRESH_SHARE)
        b = maximise(gain, b, self._progress)
        heaviest = np.sort(np.argsort(-(b**2) / budget, kind="stable")[:count])
        b[np.setdiff1d(np.arange(len(b)), heaviest)] = 0
        b /= np.linalg.norm(b)
        self.objective_ = gain(b)[0]
        L, kept = np.zeros((count, columns.n_features)), columns.kept[heaviest]
        L[kept if count == columns.n_features else np.arange(len(kept)), kept] = (b / unit)[
            heaviest
        ]
        return L


def _squared_differences(rows: Rows, pairs: Pairs) -> tuple[np.ndarray, Rows]:
    """For each distinct pair, its whole weight and a line of squares."""
    index, places = np.unique(np.sort(pairs.index), axis=0, return_inverse=True)
    cells = len(index) * rows.size / rows.shape[0]
    require_memory(24 * cells, f"Comparing {len(index)} pairs column by column", "Use fewer pairs.")
    return np.bincount(places.ravel(), pairs.weights), (rows[index[:, 0]] - rows[index[:, 1]]) ** 2
