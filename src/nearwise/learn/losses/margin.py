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
        from nearwise.learn.losses.margin_kernel import margin_loss

        weights = np.empty_like(D)
        settings = float(self.pull_weight), self._width, int(self.n_impostors or 0)
        return margin_loss(D, *edges, *settings, weights), weights

    @property
    def _width(self) -> float:
        return max(self.smoothing, 1e-30)

    def plain(self, D: Array, edges: Edges) -> tuple[float, Array]:
        """The same in any array library. Most edges lie beyond every margin, and are seen once."""
        xp, where, starts, width = array_namespace(D), device(D), edges.starts, self._width

        slots = starts[:-1] + xp.arange(self.n_targets, device=where)[:, None]
        exists, slots = slots < starts[1:], xp.where(slots < starts[1:], slots, 0)
        is_target = exists & (edges.y[edges.heads[slots]] == edges.y[edges.rows])
        margins = xp.where(is_target, D[slots] + (1 + width / 2), -1.0)
        outermost, n_anchors = xp.max(margins, axis=0), starts.shape[0] - 1
        anchors = xp.repeat(xp.arange(n_anchors, device=where), starts[1:] - starts[:-1])
        is_inside = _take(outermost, anchors) >= D  # Each target lies inside its own margin.
        (inside,) = xp.nonzero(is_inside)
        anchors, runs = _take(anchors, inside), xp.searchsorted(inside, starts)
        positions = inside - _take(starts, anchors)
        is_pulled = positions < _take(xp.count_nonzero(is_target, axis=0), anchors)
        near, edge = _take(D, inside), _take(outermost, anchors)
        value = self.pull_weight * xp.sum(xp.where(is_pulled, near, 0.0), dtype=xp.float64)
        near = xp.where(is_pulled, edge, near)  # At the outermost margin, nothing is pushed.
        rates = xp.astype((1 - self.pull_weight) * edges.multiplicity, D.dtype)
        push = _take(rates, anchors)
        if self.n_impostors:
            order = xp.argsort(near)
            order = _take(order, xp.argsort(_take(anchors, order)))
            near = xp.where(xp.argsort(order) - _take(runs, anchors) < self.n_impostors, near, edge)

        excess = xp.stack([_take(margins[k, :], anchors) for k in range(self.n_targets)]) - near
        slopes = xp.minimum(xp.maximum(excess / width, xp.zeros_like(D[0])), xp.ones_like(D[0]))
        hinges = xp.sum(slopes * (excess - slopes * (width / 2)), axis=0)
        value += xp.sum(push * hinges, dtype=xp.float64)
        # In whole numbers, since a GPU's running sum of floats differs from run to run.
        scale = 2.0 ** (62 - inside.shape[0].bit_length())
        whole = xp.astype(slopes * scale, xp.int64)
        running = xp.cumulative_sum(whole, axis=1, include_initial=True)
        pulls = xp.astype(xp.diff(xp.take(running, runs, axis=1)), D.dtype) / scale
        pulls = self.pull_weight + rates * pulls
        cells = xp.where(is_pulled, positions, 0) * n_anchors + anchors
        pulls = _take(xp.reshape(pulls, (-1,)), cells)
        weights = xp.zeros_like(D)
        weights[is_inside] = xp.where(is_pulled, pulls, -push * xp.sum(slopes, axis=0))
        return float(value), weights


def _take(values: Array, indices: Array) -> Array:
    # The standard `take` allows for negative indices, which costs more than the rest does.
    return values.index_select(0, indices) if hasattr(values, "index_select") else values[indices]
