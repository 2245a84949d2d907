"""The objective of methods that let each row pick a neighbour by softmax."""

import numpy as np
from array_api_compat import array_namespace

from nearwise.engine.interface import Array, EdgeList, Edges, Engine, Loss
from nearwise.learn.geometry.directions import principal_directions
from nearwise.learn.losses.softmax import by_anchor
from nearwise.learn.objectives.edges import Penalty
from nearwise.learn.solvers.progress import Progress
from nearwise.learn.solvers.working_set import Objective, minimise

# A softmax usually rests on few rows. One that needs more than the longest list runs over a grid.
_FIRST_LENGTH, _LAST_LENGTH = 32, 128
_ALL_PAIRS_UP_TO = 400  # rows
_NARROW = 4  # In so few dimensions, each step brings new rows into a list.
_GRID_PAIRS, _FEWEST_HEADS = 1 << 23, 512
EXACT_PAIRS = 1 << 30
_WIDEST_TRIAL = 64  # columns
# At the start, a typical row's squared distance to its nearest row is at most the first of these,
# and to the last of a short list at most the second.
_NEAREST_AT_START, _FARTHEST_AT_START = 2.0, 8.0


class NeighbourLists(Objective):
    """A softmax loss over each row's nearest rows, plus a `penalty`.

    The lists double in length while their farther halves still matter. A softmax too broad for
    any list runs over all rows, or over a fixed sample of them.
    """

    def __init__(
        self,
        engine: Engine,
        loss: Loss,
        n_components: int,
        grid_pairs: int = _GRID_PAIRS,
        *,
        exact: bool = False,
    ) -> None:
        self._engine, self._loss = engine, loss
        self._n_rows = n = engine.n_rows
        self._length: int | None = _FIRST_LENGTH
        self._n_heads = n if exact else max(_FEWEST_HEADS, grid_pairs // engine.n_anchors)
        self._edges: EdgeList | None = None
        self._searched_at: np.ndarray | None = None
        self.floor = float(engine.n_anchors)
        self.penalty = Penalty()
        if n <= _ALL_PAIRS_UP_TO or n_components <= _NARROW:
            self.give_up_lists()

    @property
    def is_sampled(self) -> bool:
        return not self._length and self._n_heads < self._n_rows

    def rescaled(self, L: np.ndarray) -> np.ndarray:
        """Scale `L` so that a typical row's choice is neither certain nor spread over all."""
        edges = self._search(L)
        last = min(_FIRST_LENGTH - 1, self._n_rows // 16)
        nearest, farthest = (self._typical_distance(L, edges, rank) for rank in (0, last))
        size = max(nearest / _NEAREST_AT_START, farthest / _FARTHEST_AT_START)
        self._searched_at = L / np.sqrt(size or 1.0)
        return self._searched_at

    def better_narrow_start(self, L: np.ndarray, Z: np.ndarray, seconds: float) -> np.ndarray:
        """Return `L`, or the main axes of a short fit at full rank if those score better.

        A narrow map cannot see what it projects away, so it would never find concentric rings.
        """
        if not len(L) < Z.shape[1] <= _WIDEST_TRIAL:
            return L
        lists = NeighbourLists(self._engine, self._loss, Z.shape[1])
        trial = Progress(max_iter=16, tol=1e-3, time_budget=seconds)
        full = minimise(lists, lists.rescaled(np.eye(Z.shape[1])), trial).L

        def value(L: np.ndarray) -> float:
            lists = NeighbourLists(self._engine, self._loss, len(L))
            return lists.renew(lists.rescaled(L))

        return min(L, principal_directions(Z @ full.T, len(L)) @ full, key=value)

    def _typical_distance(self, L: np.ndarray, edges: EdgeList, rank: int) -> float:
        """The squared distance to the neighbour of this rank, averaged so that outliers fade."""

        def roots(D: Array, block: Edges) -> tuple[float, Array]:
            xp = array_namespace(D)
            lists = xp.sort(by_anchor(D, block), axis=1, stable=False)
            # Rounding would otherwise count for much, through the root, where rows are equal.
            return float(xp.sum(xp.clip(lists[:, rank], min=1e-8) ** 0.25)), D

        return (self._engine.value(L, edges, roots) / self._engine.n_anchors) ** 4

    def __call__(self, L: np.ndarray) -> tuple[float, np.ndarray]:
        assert self._edges is not None
        value, gradient = self._engine.evaluate(L, self._edges, self._loss)
        return value + self.penalty.value(L), gradient + self.penalty.gradient(L)

    def renew(self, L: np.ndarray) -> float:
        return self._engine.value(L, self._search(L), self._loss) + self.penalty.value(L)

    def _search(self, L: np.ndarray) -> EdgeList:
        if self._length and (self._edges is None or L is not self._searched_at):
            self._edges = self._engine.nearest(L, self._length, "all", self._edges)
            self._searched_at = L
        assert self._edges is not None
        return self._edges

    def widen(self) -> None:
        if self._length == _LAST_LENGTH:
            self.give_up_lists()
        elif self._length:
            # Among many rows a search costs the same at any length, and the lists are small.
            is_tall = self._engine.n_anchors < self._n_rows
            self._length, self._edges = _LAST_LENGTH if is_tall else 2 * self._length, None

    def give_up_lists(self) -> None:
        self._length, self._edges = None, self._engine.grids(self._n_heads)

    def too_narrow(self, L: np.ndarray, error: float) -> bool:
        loss = self._loss  # The function may be sent to a worker, and `self` must stay here.

        def effect_of_far_half(D: Array, edges: Edges) -> tuple[float, Array]:
            xp = array_namespace(D)
            lists = by_anchor(D, edges)
            middle = xp.sort(lists, axis=1, stable=False)[:, lists.shape[1] // 2, None]
            near = xp.reshape(xp.where(lists > middle, lists + 100, lists), (-1,))
            return loss(D, edges)[0] - loss(near, edges)[0], D

        if not self._length:
            return False
        if self._n_heads < self._n_rows:  # A sample of all rows would miss about as much.
            error = max(error, 1e-3 * self.floor)
        # What lies beyond the lists matters several times less than their far half.
        return abs(self._engine.value(L, self._search(L), effect_of_far_half)) > 2 * error

    def loss_at(self, L: np.ndarray, value: float) -> float:
        """The loss over all rows, given the objective's `value` at `L`."""
        if not self.is_sampled:
            return (value - self.penalty.value(L)) * self._n_rows / self._engine.n_anchors
        return loss_over_all_rows(self._engine, L, self._loss)


def loss_over_all_rows(
    engine: Engine, L: np.ndarray, loss: Loss, n_pairs: int = EXACT_PAIRS
) -> float:
    """Exact up to `n_pairs`, and beyond that estimated from an even sample of anchors."""
    grids = engine.grids(n := engine.n_rows)
    grids = grids[:: -(-engine.n_anchors * len(grids[0].heads) // n_pairs)]
    return engine.value(L, grids, loss) * n / sum(g.rows.stop - g.rows.start for g in grids)
