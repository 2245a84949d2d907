"""The objective of methods that let each row pick a neighbour by softmax."""

from __future__ import annotations

import numpy as np
from array_api_compat import array_namespace

from nearwise.engine.interface import Array, EdgeList, Edges, Engine, Loss
from nearwise.learners.directions import principal_directions
from nearwise.solvers.progress import Progress
from nearwise.solvers.working_set import Objective, minimise

_FIRST_LENGTH = 32
_ALL_PAIRS_UP_TO = 400  # rows
_WIDEST_TRIAL = 64  # columns
_MOST_EDGES = 4_000_000
# At the start, a typical row's squared distance to its nearest row is at most the first of these,
# and to the last of a short list at most the second.
_NEAREST_AT_START, _FARTHEST_AT_START = 2.0, 8.0


class NeighbourLists(Objective):
    """A softmax loss over each row's nearest rows, plus a pull toward the start.

    The lists double in length while their farther halves still matter to the value.
    """

    def __init__(self, engine: Engine, loss: Loss) -> None:
        self._engine, self._loss = engine, loss
        self._n_rows = n = engine.labels.shape[0]
        self._length = n - 1 if n <= _ALL_PAIRS_UP_TO else _FIRST_LENGTH
        self._longest = min(n - 1, max(_FIRST_LENGTH, _MOST_EDGES // n))
        self._edges: EdgeList | None = None
        self._searched_at: np.ndarray | None = None
        self.floor = float(n)
        self._rest, self._strength = np.zeros(()), 0.0

    def pull_toward(self, L: np.ndarray, alpha: float) -> None:
        self._rest, self._strength = L, alpha * len(L) / float(np.sum(L**2))

    def penalty(self, L: np.ndarray) -> float:
        return self._strength * float(np.sum((L - self._rest) ** 2))

    def rescaled(self, L: np.ndarray) -> np.ndarray:
        """Scale `L` so that a typical row's choice is neither certain nor spread over all."""
        edges = self._search(L)
        last = min(_FIRST_LENGTH - 1, self._n_rows // 16)
        nearest, farthest = (self._typical_distance(L, edges, rank) for rank in (0, last))
        size = max(nearest / _NEAREST_AT_START, farthest / _FARTHEST_AT_START)
        self._searched_at = L / np.sqrt(size or 1.0)
        return self._searched_at

    def _typical_distance(self, L: np.ndarray, edges: EdgeList, rank: int) -> float:
        """The squared distance to the neighbour of this rank, averaged so that outliers fade."""

        def roots(D: Array, _: Edges) -> tuple[float, Array]:
            xp = array_namespace(D)
            lists = xp.sort(xp.reshape(D, (-1, self._length)), axis=1, stable=False)
            return float(xp.sum(lists[:, rank] ** 0.25)), D

        return (self._engine.value(L, edges, roots) / self._n_rows) ** 4

    def __call__(self, L: np.ndarray) -> tuple[float, np.ndarray]:
        assert self._edges is not None
        value, gradient = self._engine.evaluate(L, self._edges, self._loss)
        return value + self.penalty(L), gradient + 2 * self._strength * (L - self._rest)

    def renew(self, L: np.ndarray) -> float:
        return self._engine.value(L, self._search(L), self._loss) + self.penalty(L)

    def _search(self, L: np.ndarray) -> EdgeList:
        complete = self._length == self._n_rows - 1
        if self._edges is None or not (complete or L is self._searched_at):
            self._edges = self._engine.nearest(L, self._length, "all", self._edges)
            self._searched_at = L
        return self._edges

    def widen(self) -> None:
        if self._length < self._longest:
            self._length, self._edges = min(2 * self._length, self._longest), None

    def too_narrow(self, L: np.ndarray, error: float) -> bool:
        if self._length == self._longest:
            return False

        def effect_of_far_half(D: Array, edges: Edges) -> tuple[float, Array]:
            xp = array_namespace(D)
            lists = xp.reshape(D, (-1, self._length))
            middle = xp.sort(lists, axis=1, stable=False)[:, self._length // 2, None]
            near = xp.reshape(xp.where(lists > middle, lists + 100, lists), (-1,))
            return self._loss(D, edges)[0] - self._loss(near, edges)[0], D

        # What lies beyond the lists matters several times less than their far half.
        return abs(self._engine.value(L, self._search(L), effect_of_far_half)) > 2 * error


def better_narrow_start(
    L: np.ndarray, Z: np.ndarray, engine: Engine, loss: Loss, progress: Progress
) -> np.ndarray:
    """Return `L`, or the main axes of a short fit at full rank if those score better.

    A narrow map cannot see what it projects away, so it would never find concentric rings.
    """
    if not len(L) < Z.shape[1] <= _WIDEST_TRIAL:
        return L
    lists = NeighbourLists(engine, loss)
    trial = Progress(max_iter=16, tol=1e-3, time_budget=progress.seconds_left / 3)
    full = minimise(lists, lists.rescaled(np.eye(Z.shape[1])), trial).L

    def value(L: np.ndarray) -> float:
        lists = NeighbourLists(engine, loss)
        return lists.renew(lists.rescaled(L))

    return min(L, principal_directions(Z @ full.T, len(L)) @ full, key=value)
