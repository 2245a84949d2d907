"""Losses over every edge from some rows to some others, by matrix products on small tiles."""

from collections.abc import Callable
from typing import Any

import numpy as np
from array_api_compat import array_namespace, device
from sklearn.utils.extmath import row_norms

from nearwise.core.workers import spans
from nearwise.engine.interface import Array, Grid, Loss

# A tile's distances stay in a core's cache, and a task is long enough to hide its overhead.
_TILE_PAIRS, _TASK_PAIRS = 1 << 17, 1 << 23
WIDEST_FOR_KERNEL = 64  # columns; past that, BLAS wins back the cost of its own passes


def grids(n_rows: int, n_heads: int, n_columns: int) -> list[Grid]:
    """Join every row to about `n_heads` rows, evenly spaced so that all classes take part."""
    stride = -(-n_rows // n_heads)
    heads = [np.arange(first, n_rows, stride) for first in range(stride)]
    size = min(n_rows // max(8, stride), _TASK_PAIRS * 64 // (n_columns + 64) // n_heads)
    return [
        Grid(rows, heads[number % stride])
        for number, rows in enumerate(spans(n_rows, max(size, 64, _TILE_PAIRS // n_heads)))
    ]


def sweep(E: np.ndarray, grid: Grid, loss: Loss, Z: np.ndarray | None) -> tuple[float, np.ndarray]:
    """Return the grid's loss and, given the rows `Z` behind `E`, half of its gradient in L."""
    if grid.cosine:
        value, forces = cosine_forces(E, grid, loss, _TILE_PAIRS)
        return value, np.zeros(()) if Z is None else forces.T @ Z[grid.rows]
    if (kernel := _kernel_for(E, grid, loss, (E if Z is None else Z).shape[1])) is not None:
        return _in_one_pass(kernel, *_centred(E, grid), grid, Z)
    value, on_anchors, on_heads = grid_forces(E, grid, loss, with_forces=Z is not None)
    if Z is None:
        return value, np.zeros(())
    return value, on_anchors.T @ Z[grid.rows] + on_heads.T @ Z[grid.heads]


def _kernel_for(E: np.ndarray, grid: Grid, loss: Loss, width: int) -> Callable[..., Any] | None:
    if width <= WIDEST_FOR_KERNEL and hasattr(loss, "grid_kernel"):
        return loss.grid_kernel(E, grid)
    return None


def _centred(E: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The anchors and the heads."""
    sample = np.sort(E[grid.heads[:: 1 + len(grid.heads) // 64]], axis=0)
    centre = sample[len(sample) // 2]
    return E[grid.rows] - centre, E.take(grid.heads, axis=0) - centre


def grid_forces(
    E: np.ndarray, grid: Grid, loss: Loss, *, with_forces: bool = True
) -> tuple[float, np.ndarray, np.ndarray]:
    """The loss, and half of its derivative in each embedded anchor and in each head."""
    # The two extra columns make one product yield whole distances, and another the weights' sums.
    A, B = map(_with_ones, _centred(E, grid))
    left = np.column_stack([-2 * A[:, :-1], row_norms(A[:, :-1], squared=True), A[:, -1]])
    right = np.column_stack([B, row_norms(B[:, :-1], squared=True)]).T.copy()
    on_anchors, on_heads, value = np.zeros_like(A), np.zeros_like(B), 0.0
    for tile in spans(len(A), max(32, _TILE_PAIRS // len(B))):
        rows = slice(grid.rows.start + tile.start, grid.rows.start + tile.stop)
        D = left[tile] @ right
        columns = np.arange(*np.searchsorted(grid.heads, [rows.start, rows.stop]))
        itself = grid.heads[columns] - rows.start, columns
        D[itself] = np.finfo(D.dtype).max / 4
        part, weights = loss(D, grid._replace(rows=rows))
        value += part
        if with_forces:
            weights[itself] = 0
            on_anchors[tile] = weights @ B
            on_heads += weights.T @ A[tile]
    first, second = (
        (P * sums[:, -1:] - sums)[:, :-1] for P, sums in [(A, on_anchors), (B, on_heads)]
    )
    return value, first, second


def _in_one_pass(
    kernel: Callable[..., Any], A: np.ndarray, B: np.ndarray, grid: Grid, Z: np.ndarray | None
) -> tuple[float, np.ndarray]:
    """`sweep` by a loss's own kernel, which multiplies the derivatives W from the right only."""
    anchors = np.arange(grid.rows.start, grid.rows.stop)
    positions = np.searchsorted(grid.heads, anchors).clip(max=len(B) - 1)
    positions[grid.heads[positions] != anchors] = -1
    if Z is None:
        return kernel(A, B, positions, (np.empty((0, 0), B.dtype),) * 2)[0], np.zeros(())
    ours, theirs, p = Z[grid.rows], Z.take(grid.heads, axis=0), B.shape[1]
    value, products, by_head = kernel(A, B, positions, (B, theirs))
    on_anchors = (A * products[:, -1:] - products[:, :p]).T @ ours
    return value, on_anchors + ((B.T * by_head) @ theirs - A.T @ products[:, p:-1])


def _with_ones(E: np.ndarray) -> np.ndarray:
    return np.column_stack([E, np.ones(len(E), E.dtype)])


def cosine_forces(E: Array, grid: Grid, loss: Loss, tile_cells: int) -> tuple[float, Array]:
    """Return the loss, and half of its derivative in each of the grid's embedded rows.

    `E` may be an array of any library.
    """
    xp, U, value = array_namespace(E), E[grid.rows], 0.0
    lengths = xp.sqrt(xp.vecdot(U, U) + 1e-30)[:, None]
    U = U / lengths
    across, pulls, index = -2 * U.T, xp.zeros_like(U), xp.arange(len(U), device=device(U))
    # Wide rows take larger tiles, since products then cost more than the loss does.
    for tile in spans(len(U), max(4 * U.shape[1], tile_cells // len(U))):
        D, itself = U[tile] @ across, (index[tile] - tile.start, index[tile])
        D += 2
        D[itself] = xp.finfo(D.dtype).max / 4
        rows = slice(grid.rows.start + tile.start, grid.rows.start + tile.stop)
        part, slopes = loss(D, grid._replace(rows=rows))
        slopes[itself] = 0
        if len(slopes) == len(U):  # One product then serves both ends of each edge.
            pulls = (slopes + slopes.T) @ U
        else:
            pulls[tile] += slopes @ U
            pulls += slopes.T @ U[tile]
        value += part
    return value, (U * xp.vecdot(pulls, U)[:, None] - pulls) / lengths
