"""BoostMetric (Shen, Kim, Wang and van den Hengel 2012)."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy.special import expit

from nearwise.engine.interface import Engine, pair_scatter
from nearwise.learners.columns import Columns
from nearwise.learners.constraints.comparisons import comparisons_or_labels, neighbour_comparisons
from nearwise.learners.coordinates import Coordinates
from nearwise.learners.directions import factor_of, leading
from nearwise.learners.inputs import Rows
from nearwise.learners.iterative import IterativeMetric
from nearwise.losses.pairwise import RankingLoss
from nearwise.solvers.boosting import LOSS_FLOOR, boost
from nearwise.solvers.progress import Progress
from nearwise.solvers.working_set import Objective, minimise


class BoostMetric(IterativeMetric):
    """Put comparisons in order by adding up one-directional metrics.

    With D the squared learned distance, and the trace taken on scaled columns, it minimises::

        log(sum(w * exp(D_near - D_far))) + trace_weight * tr(M)

    It takes `Triplets`, `Quadruplets`, `Pairs` of both kinds, or labels, from which each row's
    nearest classmates are set against its nearest strangers. The loss is exponential, so a few
    wrong judgements weigh heavily. If all can be met it has no minimum, and the fit stops once
    the mean of the exponentials has all but vanished.

    Parameters
    ----------
    corrective : bool
        False is the stagewise method, in which a weight never shrinks. True reaches the optimum
        of the totally corrective method, by refitting all directions and weights together.
    n_neighbors : int
        With labels, the classmates and the strangers that each row is compared with.
    trace_weight : float
    n_components, max_iter, tol, time_budget, warm_start, random_state, n_jobs, verbose
        The same for all learners; see docs/learners.md.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    objective_, n_iter_, converged_
    """

    def __init__(
        self,
        *,
        corrective: bool = False,
        n_neighbors: int = 3,
        trace_weight: float = 1e-7,
        n_components: int | None = None,
        max_iter: int = 1000,
        tol: float = 1e-3,
        time_budget: float | None = None,
        warm_start: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.corrective = corrective
        self.n_neighbors = n_neighbors
        self.trace_weight = trace_weight
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.time_budget = time_budget
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learn(self, X: Rows, y: Any) -> np.ndarray:
        count, d = self._count_components(X), X.shape[1]
        X, given, labels = comparisons_or_labels(X, y, self)
        columns = Columns(X)
        space = Coordinates(columns, columns.better_units(labels))
        rank, last = space.Z.shape[1], self._last_matrix(space, d)
        with self._open(space.Z, labels) as engine:
            given = given or neighbour_comparisons(engine, rank, self.n_neighbors, self.n_neighbors)
            index, weights = given.index, given.weights
            objective = _Ranking(engine, RankingLoss(index, weights), self.trace_weight)
            solve = objective.refit if self.corrective else objective.boost
            if not (L := solve(rank, last, self._progress)).any():
                warnings.warn(
                    "BoostMetric found no direction that favours the comparisons, so it kept the "
                    "plain distance on scaled columns. Check y, or try a Kernelized learner.",
                    stacklevel=5,
                )
                L = np.eye(rank)
            L = leading(L, space.Z, count)
            self.objective_ = objective.loss(L)[0] + float(np.log(weights.sum()))
        return space.to_input(L, count)


class _Ranking(Objective):
    """The softplus of the objective: the same minimum, but bounded when all can be met."""

    floor = LOSS_FLOOR

    def __init__(self, engine: Engine, loss: RankingLoss, trace_weight: float) -> None:
        self._engine, self._loss, self._trace_weight = engine, loss, trace_weight

    def loss(self, L: np.ndarray) -> tuple[float, np.ndarray]:
        value, slopes = self._loss(self._engine.lengths(L, self._loss.pairs))
        return value + self._trace_weight * float(np.vdot(L, L)), slopes

    def __call__(self, L: np.ndarray) -> tuple[float, np.ndarray]:
        value, slopes = self.loss(L)
        gradient = self._engine.gradient(L, self._loss.pairs, slopes) + 2 * self._trace_weight * L
        return float(np.logaddexp(0, value)), expit(value) * gradient

    def _margins(self, L: np.ndarray) -> np.ndarray:
        return self._loss.margins(self._engine.lengths(L, self._loss.pairs))

    def refit(self, rank: int, last: np.ndarray | None, progress: Progress) -> np.ndarray:
        start = np.eye(rank) / np.sqrt(np.abs(self._margins(np.eye(rank))).max() or 1.0)
        if last is not None:
            start = factor_of(last + 1e-6 * start**2)
        L, value = minimise(self, start, progress)
        return L if value < np.log(2) or not progress.converged else 0 * L

    def boost(self, rank: int, last: np.ndarray | None, progress: Progress) -> np.ndarray:
        def scatter(shares: np.ndarray) -> np.ndarray:
            return pair_scatter(self._engine, self._loss.pairs, self._loss.by_pair(shares), rank)

        start = np.zeros((1, rank)) if last is None else factor_of(last)
        emphasis = self._loss.emphasis
        return factor_of(
            boost(emphasis, self._margins, scatter, start, self._trace_weight, progress)
        )
