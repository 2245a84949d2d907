"""LMNN's loss: pull targets in, and push impostors a unit margin beyond them."""

from dataclasses import dataclass

import numpy as np

from nearwise.engine.interface import Array, Edges
from nearwise.learn.losses import margin_arrays


@dataclass(frozen=True)
class MarginLoss:
    """The loss on edges that list each anchor's targets first and then its impostors.

    With `smoothing` e > 0 the hinge is a parabola on (-e/2, e/2), at most e/8 above the true one.
    With `n_impostors`, only that many of an anchor's impostors count, the nearest.
    """

    n_targets: int
    pull_weight: float
    smoothing: float = 0.0
    n_impostors: int | None = None

    def __call__(self, D: Array, edges: Edges) -> tuple[float, Array]:
        if not isinstance(D, np.ndarray):
            return self.plain(D, edges)
        from nearwise.learn.losses.kernels import margin_loss

        weights = np.empty_like(D)
        settings = float(self.pull_weight), self._width, int(self.n_impostors or 0)
        return margin_loss(D, *edges, *settings, weights), weights

    @property
    def _width(self) -> float:
        return max(self.smoothing, 1e-30)

    def plain(self, D: Array, edges: Edges) -> tuple[float, Array]:
        """The same loss in array operations, for any array library."""
        settings = self.n_targets, self.pull_weight, self._width, self.n_impostors
        return margin_arrays.margin_loss(D, edges, *settings)
