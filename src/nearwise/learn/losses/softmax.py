"""Losses on the softmax over each anchor's neighbours. All anchors have equally many."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from array_api_compat import array_namespace
from scipy import sparse

from nearwise.engine.interface import Array, Edges, Grid

_NARROWEST_COMPILED = 0.1  # The kernel's exponential ends at 2 ** -58, and D reaches 4.


def by_anchor(D: Array, edges: Edges | Grid) -> Array:
    """Lay the edges' values out with one row for each anchor."""
    return array_namespace(D).reshape(D, (edges.rows.stop - edges.rows.start, -1))


def at_heads(edges: Edges | Grid, width: int) -> Array:
    """Each head's `y`, in a shape that broadcasts against `by_anchor`."""
    xp = array_namespace(edges.y)
    return xp.reshape(xp.take(edges.y, edges.heads, axis=0), (-1, width, *edges.y.shape[1:]))


def same_class(D: Array, grid: Grid) -> Array:
    """1 where an edge joins two different rows of one class, and 0 elsewhere."""
    same = at_heads(grid, D.shape[1]) == grid.y[grid.rows][:, None]
    return array_namespace(D).astype(same & (D < 1e37), D.dtype)  # No other row is that far.


def closeness(D: Array) -> tuple[Array, Array]:
    """Return ``exp(nearest - D)``, and `nearest`, the least of each row."""
    xp = array_namespace(D)
    nearest = xp.min(D, axis=1, keepdims=True)
    # The floor keeps float32 clear of subnormal numbers, which are very slow.
    floor = xp.full_like(D[:1, :], -40.0)
    return xp.exp(xp.maximum(nearest - D, floor)), nearest


def without_negligible(weights: Array, edges: Edges | Grid, negligible: float) -> Array:
    """Zero the tiny derivatives of listed edges, which spares the engine most of them."""
    if isinstance(edges, Grid):
        return weights
    xp = array_namespace(weights)
    weights = xp.reshape(weights, (-1,))
    return weights * xp.astype(xp.abs(weights) > negligible, weights.dtype)


def _has_kernel(D: Array, edges: Edges | Grid) -> bool:
    """A small fit works in float64, and would spend longer loading a kernel than it saved."""
    return isinstance(D, np.ndarray) and D.dtype == np.float32 and edges.y.size == len(edges.y)


def _compiled(D: np.ndarray, edges: Edges | Grid, negligible: float) -> tuple[float, np.ndarray]:
    from nearwise.learn.losses.softmax_kernels import list_loss

    lists, y = by_anchor(D, edges), edges.y.ravel()
    own = y[edges.rows].astype(D.dtype, copy=False)
    theirs = y.take(edges.heads).astype(D.dtype, copy=False).reshape(-1, lists.shape[1])
    weights, cut = np.empty_like(lists), 0.0 if isinstance(edges, Grid) else float(negligible)
    return list_loss(lists, own, theirs, edges.y.ndim > 1, cut, weights), weights.reshape(D.shape)


def _grid_kernel(_: Any, E: np.ndarray, grid: Grid) -> Callable[..., Any] | None:
    """The loss and its products in one pass, for `engine.cpu.grids`."""
    if not _has_kernel(E, grid):
        return None
    from nearwise.learn.losses.softmax_kernels import CLASSES, REAL, grid_loss

    own, theirs = (grid.y[rows].ravel().astype(E.dtype) for rows in (grid.rows, grid.heads))
    return partial(grid_loss, own, theirs, REAL if grid.y.ndim > 1 else CLASSES)


def _collapsing(
    own: np.ndarray,
    theirs: np.ndarray,
    A: np.ndarray,
    B: np.ndarray,
    positions: np.ndarray,
    factors: tuple[np.ndarray, ...],
) -> tuple[float, np.ndarray, np.ndarray]:
    """`grid_loss` for MCML. Its pull toward a row's class needs only the sums of each class."""
    from nearwise.learn.losses.softmax_kernels import LOG_SUM, grid_loss

    n_classes, n_heads, p = max(own.max(), theirs.max()) + 1, *B.shape
    parts = [factor for factor in factors if factor.size]
    terms = np.column_stack([B, np.vecdot(B, B), *parts, np.ones(n_heads)])
    members = sparse.csr_array((np.ones(n_heads), (theirs, range(n_heads))), (n_classes, n_heads))
    is_head = positions >= 0
    sums = (members @ terms)[own]
    sums[is_head] -= terms[positions[is_head]]
    has_class = sums[:, -1] > 0
    shares = has_class / np.maximum(sums[:, -1], 1)
    means = sums * shares[:, None]

    weights, no_class = has_class.astype(A.dtype), np.full(n_heads, -1, A.dtype)
    value, products, by_head = grid_loss(weights, no_class, LOG_SUM, A, B, positions, factors)
    value += means[:, p].sum() - 2 * np.vdot(A, means[:, :p]) + np.log(shares[has_class]).sum()
    products += means[:, p + 1 :]
    by_head += np.bincount(own, shares, n_classes)[theirs]
    by_head[positions[is_head]] -= shares[is_head]
    return value, products, by_head


@dataclass(frozen=True)
class NCALoss:
    """Minus the expected number of anchors whose random neighbour shares their class."""

    negligible: float = 0.0
    grid_kernel = _grid_kernel

    def __call__(self, D: Array, edges: Edges | Grid) -> tuple[float, Array]:
        if _has_kernel(D, edges):
            return _compiled(D, edges, self.negligible)
        xp = array_namespace(D)
        P, _ = closeness(by_anchor(D, edges))
        P /= xp.sum(P, axis=1, keepdims=True)
        same = at_heads(edges, P.shape[1]) == edges.y[edges.rows][:, None]
        gain = xp.astype(same, D.dtype)
        correct = xp.vecdot(P, gain)
        gain -= correct[:, None]
        P *= gain
        value = -float(xp.sum(correct, dtype=xp.float64))
        return value, without_negligible(P, edges, self.negligible)


@dataclass(frozen=True)
class MCMLLoss:
    """The divergence of each anchor's softmax from an even choice among the rows of its class."""

    def grid_kernel(self, E: np.ndarray, grid: Grid) -> Callable[..., Any] | None:
        if not _has_kernel(E, grid):
            return None
        return partial(_collapsing, *(grid.y[rows].astype(int) for rows in (grid.rows, grid.heads)))

    def __call__(self, D: Array, grid: Grid) -> tuple[float, Array]:
        xp = array_namespace(D)
        Q = same_class(D, grid)
        n_positive = xp.sum(Q, axis=1, keepdims=True)
        counts = xp.astype(n_positive > 0, D.dtype)
        n_positive = n_positive + (1 - counts)
        Q *= 1 / n_positive
        P, nearest = closeness(D)
        total = xp.sum(P, axis=1, keepdims=True)
        values = xp.vecdot(Q, D)[:, None] + counts * (xp.log(total / n_positive) - nearest)
        P *= counts / total
        Q -= P
        return float(xp.sum(values, dtype=xp.float64)), Q


@dataclass(frozen=True)
class MLKRLoss:
    """The squared error of each anchor's softmax-weighted mean of its neighbours' targets."""

    negligible: float = 0.0
    grid_kernel = _grid_kernel

    def __call__(self, D: Array, edges: Edges | Grid) -> tuple[float, Array]:
        if _has_kernel(D, edges):
            return _compiled(D, edges, self.negligible)
        xp = array_namespace(D)
        P, _ = closeness(by_anchor(D, edges))
        total = xp.sum(P, axis=1, keepdims=True)
        theirs = at_heads(edges, P.shape[1])
        is_grid = isinstance(edges, Grid)
        guess = (P @ theirs[0, ...] if is_grid else (P[:, None, :] @ theirs)[:, 0, :]) / total
        error = guess - edges.y[edges.rows, :]
        slope = 2 * error / total
        pull = xp.vecdot(slope, guess)[:, None] - slope[:, :1] * theirs[..., 0]
        for target in range(1, slope.shape[1]):
            pull -= slope[:, target : target + 1] * theirs[..., target]
        P *= pull
        value = float(xp.sum(error**2, dtype=xp.float64))
        return value, without_negligible(P, edges, self.negligible)


@dataclass(frozen=True)
class CosineLoss:
    """Minus the log of each anchor's chance to pick a row of its class, if its grid has one."""

    temperature: float

    def __call__(self, D: Array, grid: Grid) -> tuple[float, Array]:
        xp, width = array_namespace(D), 2 * self.temperature  # D is 2 less twice the cosine.
        if isinstance(D, np.ndarray) and D.dtype == np.float32 and width >= _NARROWEST_COMPILED:
            from nearwise.learn.losses.softmax_kernels import cosine_loss

            own, theirs = (grid.y[rows].astype(np.int32) for rows in (grid.rows, grid.heads))
            return cosine_loss(D, own, theirs, width, slopes := np.empty_like(D)), slopes
        P = xp.min(D, axis=1, keepdims=True) - D
        # The floor keeps float32 clear of subnormal numbers, which are very slow.
        P = xp.maximum(P, xp.full_like(D[:1, :], -60 * width))
        P *= 1 / width
        P = xp.exp(P)
        positive = same_class(D, grid)
        positive *= P
        right, total = (xp.sum(A, axis=1, keepdims=True) for A in (positive, P))
        counts = xp.astype(right > 0, D.dtype)
        right, total = right + (1 - counts), counts * total + (1 - counts)
        positive *= 1 / (width * right)
        P *= counts / (width * total)
        positive -= P
        return float(xp.sum(xp.log(total / right), dtype=xp.float64)), positive
