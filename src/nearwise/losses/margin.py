"""LMNN's loss: pull targets in, and push impostors a unit margin beyond them."""

from dataclasses import dataclass

import numpy as np
from array_api_compat import array_namespace, device

from nearwise.engine.interface import Array, Edges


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
        from nearwise.losses.kernels import margin_loss

        weights = np.empty_like(D)
        settings = float(self.pull_weight), self._width, int(self.n_impostors or 0)
        return margin_loss(D, *edges, *settings, weights), weights

    @property
    def _width(self) -> float:
        return max(self.smoothing, 1e-30)

    def plain(self, D: Array, edges: Edges) -> tuple[float, Array]:
        """The same loss in array operations, for any array library."""
        xp, where = array_namespace(D), device(D)
        n_edges, sizes = D.shape[0], edges.starts[1:] - edges.starts[:-1]
        anchor = xp.repeat(xp.arange(sizes.shape[0], device=where), sizes)
        is_target = xp.take(edges.y, edges.heads) == xp.take(edges.y[edges.rows], anchor)
        begin, end = xp.take(edges.starts, anchor), xp.take(edges.starts, anchor + 1)
        rate = (1 - self.pull_weight) * xp.take(edges.multiplicity, anchor)
        push, scale = rate * xp.astype(~is_target, rate.dtype), 2.0 ** (62 - n_edges.bit_length())
        if self.n_impostors:
            order = xp.argsort(xp.where(is_target, xp.full_like(D, xp.inf), D))
            order = xp.take(order, xp.argsort(xp.take(anchor, order)))
            push = push * xp.astype(xp.argsort(order) - begin < self.n_impostors, push.dtype)

        weights = self.pull_weight * xp.astype(is_target, push.dtype)
        value = float(xp.sum(weights * D))
        for rank in range(self.n_targets):
            target = xp.clip(begin + rank, max=n_edges - 1)
            exists = xp.astype((begin + rank < end) & xp.take(is_target, target), push.dtype)
            excess = 1 + xp.take(D, target) - D + self._width / 2
            slope = xp.clip(excess / self._width, 0, 1)
            value += float(xp.sum(push * exists * slope * (excess - slope * self._width / 2)))
            force = push * exists * slope
            # In whole numbers, since a GPU's running sum of floats differs from run to run.
            ticks = xp.astype(xp.astype(force > 0, push.dtype) * slope * scale, xp.int64)
            running = xp.cumulative_sum(ticks, include_initial=True)
            ticks = xp.take(running, end) - xp.take(running, begin)
            on_target = rate * xp.astype(ticks, push.dtype) / scale
            is_this_target = xp.arange(n_edges, device=where) == begin + rank
            weights = weights - force + on_target * xp.astype(is_this_target, push.dtype)
        return value, xp.astype(weights, D.dtype)
