"""A learner of column weights alone, which needs the fewest labels."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import expit

from nearwise.core.hints import MatrixLike
from nearwise.core.registry import estimator
from nearwise.engine.interface import PairEdges
from nearwise.learn.base import LinearMetric
from nearwise.learn.fitting.data import check_data
from nearwise.learn.fitting.problem import Problem, prepare_in, store
from nearwise.learn.fitting.run import fitting
from nearwise.learn.fitting.sampling import for_search
from nearwise.learn.geometry.columns import Columns, Coordinates
from nearwise.learn.losses.pairwise import NEAR_LESS_FAR
from nearwise.learn.losses.softmax import MLKRLoss, NCALoss
from nearwise.learn.objectives.edges import EdgeObjective, Penalty
from nearwise.learn.objectives.softmax import NeighbourLists
from nearwise.learn.solvers.working_set import Objective, minimise
from nearwise.supervise.targets import Targets

# Each pull is worth about one row or judgement, so that it decides only where the data do not.
_CLASS_PULL, _TARGET_PULL, _JUDGEMENT_PULL = 0.5, 0.3, 1.0


@estimator
class ColumnWeights(LinearMetric):
    """Weigh each column, by the loss of NCA, of MLKR or of logistic ranking, as `y` allows.

    `blocks` start and stop the runs of columns that share one weight.
    """

    task: str = "classes"
    max_iter: int = 200
    tol: float = 3e-3
    time_budget: float | None = None
    random_state: Any = 0
    blocks: tuple[tuple[int, int], ...] = ()

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        with fitting(self) as run:
            data = check_data(
                self, X, y, needs="real" if self.task == "real" else None, square=True
            )
            if data.X.shape[1] > data.X.shape[0]:
                raise ValueError("Column weights need more rows than columns.")
            if self.task == "real":
                scaled = Columns(data.y.row_values).rows
                data = replace(data, y=Targets(scaled / np.sqrt(scaled.shape[1])))
            data = for_search(data, run)
            columns, shared = Columns(data.X), np.arange(data.X.shape[1])
            for first, stop in self.blocks:
                shared[first:stop] = first
            shared = np.unique(shared[columns.kept], return_inverse=True)[1]
            # At a mean variance of 1 for each weight, however many columns share it.
            units = columns.weights("own") * np.sqrt((shared.max() + 1) / len(shared))
            problem = prepare_in(Coordinates(columns, units), data, run)
            pose = _on_judgements if data.y.row_values is None else _on_neighbours
            objective, start = pose(problem, shared)
            weights, value = minimise(objective, start, run.progress)
            store(self, problem, np.diag(np.abs(weights[shared])), value)
        return self


def _on_neighbours(problem: Problem, shared: np.ndarray) -> tuple[Objective, np.ndarray]:
    d, is_real = problem.Z.shape[1], problem.y.labels is None
    loss = MLKRLoss(negligible=1e-6) if is_real else NCALoss(negligible=1e-5)
    lists = NeighbourLists(problem.engine(resolution=0.1), loss, d, grid_pairs=1 << 21)
    start = lists.rescaled(np.eye(d)).diagonal()[: shared.max() + 1].copy()
    penalty = Penalty(_TARGET_PULL) if is_real else Penalty.toward(start, _CLASS_PULL)
    if is_real:
        lists.floor /= 10
    return _Diagonal(lists, shared, penalty), start


def _on_judgements(problem: Problem, shared: np.ndarray) -> tuple[Objective, np.ndarray]:
    given, d = problem.y.comparisons(problem.run.rng()), shared.max() + 1
    edges, start = given.edges(), np.ones(d) / np.sqrt(d)
    # Comparisons that are made from pairs repeat them, so the distinct pairs are the evidence.
    count = len(edges[0].pairs) / 2

    def logistic_loss(D: np.ndarray, block: PairEdges) -> tuple[float, np.ndarray]:
        excess, weights = D[0] - D[1], count * block.weights
        return float(weights @ np.logaddexp(0, excess)), NEAR_LESS_FAR * weights * expit(excess)

    whole = EdgeObjective(problem.engine(), edges, logistic_loss)
    return _Diagonal(whole, shared, Penalty.toward(start, _JUDGEMENT_PULL)), start


class _Diagonal(Objective):
    """Another objective, as a function of the weights on its map's diagonal, plus their penalty.

    `shared` holds the index of each column's weight.
    """

    def __init__(self, whole: Objective, shared: np.ndarray, penalty: Penalty) -> None:
        self._whole, self._shared, self._penalty, self.floor = whole, shared, penalty, whole.floor

    def __call__(self, L: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self._whole(np.diag(L[self._shared]))
        gradient = np.bincount(self._shared, gradient.diagonal())
        return value + self._penalty.value(L), gradient + self._penalty.gradient(L)

    def renew(self, L: np.ndarray) -> float:
        return self._whole.renew(np.diag(L[self._shared])) + self._penalty.value(L)

    def widen(self) -> None:
        self._whole.widen()

    def too_narrow(self, L: np.ndarray, error: float) -> bool:
        return self._whole.too_narrow(np.diag(L[self._shared]), error)
