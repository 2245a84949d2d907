"""A loss on a fixed list of edges, and the penalty that may be added to any loss."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearwise.engine.interface import EdgeList, Engine, Loss
from nearwise.solvers.working_set import Objective


class Penalty(NamedTuple):
    """``strength * |L - centre|^2``, which keeps a map from overfitting."""

    strength: float = 0.0
    centre: Any = 0.0

    @classmethod
    def toward(cls, L: np.ndarray, alpha: float) -> Penalty:
        """Return the penalty that costs `alpha` for each row of `L` when the map is 0."""
        return cls(alpha * len(L) / float(np.sum(L**2)), L)

    def value(self, L: np.ndarray) -> float:
        """Return the penalty at `L`."""
        return self.strength * float(np.sum((L - self.centre) ** 2))

    def gradient(self, L: np.ndarray) -> np.ndarray:
        """Return its gradient at `L`."""
        return 2 * self.strength * (L - self.centre)


@dataclass
class EdgeObjective(Objective):
    """A loss summed over fixed edges, as a function of the map L.

    Parameters
    ----------
    engine : from `Problem.engine`
    edges : from ``Pairs.edges()`` and the like, or from the engine's `nearest` or `grids`
    loss : function
        It takes the squared distances along a block of edges, and that block. It returns the
        block's loss, and the derivative in each distance.
    penalty : Penalty, optional
    floor : float
        `tol` is a share of the value, or of this once the value is smaller.
    """

    engine: Engine
    edges: EdgeList
    loss: Loss
    penalty: Penalty | None = None
    floor: float = 1.0

    def __call__(self, L: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self.engine.evaluate(L, self.edges, self.loss)
        if self.penalty is None:
            return value, gradient
        return value + self.penalty.value(L), gradient + self.penalty.gradient(L)
