"""BoostMetric's objective, and its two solvers."""

import numpy as np
from scipy.special import expit

from nearwise.engine.interface import EdgeList, Engine, pair_scatter
from nearwise.learn.geometry.directions import factor_of
from nearwise.learn.losses.pairwise import NEAR_LESS_FAR, RankingLoss
from nearwise.learn.objectives.edges import EdgeObjective, Penalty
from nearwise.learn.solvers.boosting import LOSS_FLOOR, boost
from nearwise.learn.solvers.progress import Progress
from nearwise.learn.solvers.working_set import Objective, minimise


class Ranking(Objective):
    """The softplus of the objective: the same minimum, but bounded when all can be met."""

    floor = LOSS_FLOOR

    def __init__(self, engine: Engine, edges: EdgeList, trace_weight: float) -> None:
        self._engine, self._edges, self._trace_weight = engine, edges[0], trace_weight
        self._loss = RankingLoss(np.log(edges[0].weights))
        self._plain = EdgeObjective(engine, edges, self._loss, Penalty(trace_weight))

    def value(self, L: np.ndarray) -> float:
        """The objective itself."""
        return self._plain(L)[0]

    def __call__(self, L: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self._plain(L)
        return float(np.logaddexp(0, value)), expit(value) * gradient

    def _margins(self, L: np.ndarray) -> np.ndarray:
        near, far = self._edges.by_judgement(self._engine.lengths(L, self._edges.pairs))
        return far - near

    def refit(self, rank: int, last: np.ndarray | None, progress: Progress) -> np.ndarray:
        start = np.eye(rank) / np.sqrt(np.abs(self._margins(np.eye(rank))).max() or 1.0)
        if last is not None:
            start = factor_of(last + 1e-6 * start**2)
        L, value = minimise(self, start, progress)
        return L if value < np.log(2) or not progress.converged else 0 * L

    def boost(self, rank: int, last: np.ndarray | None, progress: Progress) -> np.ndarray:
        def scatter(shares: np.ndarray) -> np.ndarray:
            slopes = self._edges.by_pair(NEAR_LESS_FAR * shares)
            return pair_scatter(self._engine, self._edges.pairs, slopes, rank)

        start = np.zeros((1, rank)) if last is None else factor_of(last)
        emphasis = self._loss.emphasis
        return factor_of(
            boost(emphasis, self._margins, scatter, start, self._trace_weight, progress)
        )
