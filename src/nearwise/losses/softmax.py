"""Losses on the softmax over each anchor's neighbours. All anchors have equally many."""

from __future__ import annotations

from dataclasses import dataclass

from array_api_compat import array_namespace

from nearwise.engine.interface import Array, Edges


def neighbour_probabilities(D: Array) -> Array:
    """Return the softmax of ``-D`` along each row."""
    xp = array_namespace(D)
    # The floor keeps float32 clear of subnormal numbers, which are very slow.
    P = xp.exp(xp.clip(xp.min(D, axis=1, keepdims=True) - D, min=-40.0))
    return P / xp.sum(P, axis=1, keepdims=True)


@dataclass(frozen=True)
class NCALoss:
    """Minus the expected number of anchors whose random neighbour shares their class.

    Derivatives below `negligible` become 0, which spares the engine most of the edges.
    """

    labels: Array
    negligible: float = 0.0

    def __call__(self, D: Array, edges: Edges) -> tuple[float, Array]:
        xp = array_namespace(D)
        own = self.labels[edges.rows][:, None]
        shape = (own.shape[0], -1)
        P = neighbour_probabilities(xp.reshape(D, shape))
        same = xp.astype(xp.reshape(xp.take(self.labels, edges.heads), shape) == own, D.dtype)
        correct = xp.vecdot(P, same)
        weights = xp.reshape(P * (same - correct[:, None]), (-1,))
        weights *= xp.astype(xp.abs(weights) > self.negligible, D.dtype)
        return -float(xp.sum(correct, dtype=xp.float64)), weights
