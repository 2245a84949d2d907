"""What the large-margin methods share: target neighbours, and the objective over impostors."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nearwise.engine.interface import EdgeList, Engine, edge_scatter
from nearwise.geometry.columns import Columns
from nearwise.geometry.coordinates import Coordinates
from nearwise.losses.margin import MarginLoss
from nearwise.solvers.working_set import Objective
from nearwise.validation.rows import Rows

_START_LENGTH = 1.6  # the mean squared length of a target edge
FIRST_SMOOTHING = 0.3


def find_targets(
    X: Rows, labels: np.ndarray, k: int, engine_for: Callable[..., Engine]
) -> EdgeList:
    """Join each row to the `k` nearest of its class, in X as given."""
    Z = Coordinates(columns := Columns(X), columns.own_units).Z
    del columns
    k = min(k, np.bincount(labels).max() - 1)
    return engine_for(Z, labels).nearest(np.eye(Z.shape[1]), k, "same")


def whiten_targets(space: Coordinates, targets: EdgeList, engine: Engine) -> None:
    """Change coordinates so that the edges to the targets point every way alike."""
    n, d = engine.n_anchors, space.Z.shape[1]
    space.whiten(edge_scatter(engine, targets, d), shrinkage=max(1e-3, d / (n + d)))


def usual_slack(n_components: int) -> float:
    # Distances crowd together in many dimensions, where a little slack takes in many rows.
    return min(0.5, 1.5 / np.sqrt(n_components))


class SmoothedMargins(Objective):
    """The loss on the targets and on the impostors found so far, with its hinge smoothed."""

    def __init__(self, engine: Engine, targets: EdgeList, loss: MarginLoss) -> None:
        self._engine, self._targets, self._exact = engine, targets, loss
        self._smooth = replace(loss, smoothing=FIRST_SMOOTHING)
        self._width, self._lowest = 1.0, np.inf
        self._n_targets = sum(len(block.heads) for block in targets)
        self.floor = 0.01 * self._n_targets

    def _search(self, L: np.ndarray) -> None:
        raise NotImplementedError

    def _value(self, L: np.ndarray, loss: MarginLoss) -> float:
        raise NotImplementedError

    def renew(self, L: np.ndarray) -> float:
        self._search(L)
        value = self._value(L, self._exact)
        if value < 0.9 * self._lowest:
            self._width = max(1.0, self._width / 1.5)
        self._lowest = min(value, self._lowest)
        return value

    def widen(self) -> None:
        self._width *= 1.5

    def sharpen(self, L: np.ndarray, error: float) -> bool:
        cost = self._value(L, self._smooth) - self._value(L, self._exact)
        if cost <= 3 * error or self._smooth.smoothing < 1e-8:
            return False
        self._smooth = replace(self._smooth, smoothing=self._smooth.smoothing / 4)
        return True


class Margins(SmoothedMargins):
    """Under one map for all rows."""

    _edges: EdgeList | None = None

    def rescaled(self, L: np.ndarray) -> np.ndarray:
        total = self._engine.value(L, self._targets, lambda D, _: (float(D.sum()), D))
        return L * np.sqrt(_START_LENGTH * self._n_targets / total) if total else L

    def __call__(self, L: np.ndarray) -> tuple[float, np.ndarray]:
        return self._engine.evaluate(L, self._edges or [], self._smooth)

    def _search(self, L: np.ndarray) -> None:
        most = self._exact.n_impostors
        # Spares, since the steps change which impostors are the nearest.
        most = most and min(int((2 * most + 8) * min(self._width, 8)), self._engine.n_rows)
        slack = self._width * usual_slack(len(L))
        self._edges = self._engine.impostors(L, self._targets, slack, self._edges, most)

    def _value(self, L: np.ndarray, loss: MarginLoss) -> float:
        return self._engine.value(L, self._edges or [], loss)

    def n_sampled_rows(self, L: np.ndarray) -> float:
        return self._engine.value(
            L, self._edges or [], lambda D, block: (float((block.multiplicity > 1).sum()), D)
        )
