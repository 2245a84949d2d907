"""Losses over every edge from some rows to some others, by matrix products on small tiles."""

import numpy as np
from sklearn.utils.extmath import row_norms

from nearwise.engine.cosine import cosine_forces
from nearwise.engine.interface import Grid, Loss
from nearwise.runtime.workers import spans

_TILE_PAIRS, _TASK_PAIRS = 1 << 17, 1 << 23


def grids(n_rows: int, n_heads: int, n_columns: int) -> list[Grid]:
    """Join every row to about `n_heads` rows, evenly spaced so that all classes take part."""
    stride = -(-n_rows // n_heads)
    heads = [np.arange(first, n_rows, stride) for first in range(stride)]
    size = min(n_rows // max(8, stride), _TASK_PAIRS * 64 // (n_columns + 64) // n_heads)
    return [
        Grid(rows, heads[number % stride])
        for number, rows in enumerate(spans(n_rows, max(size, 32, _TILE_PAIRS // n_heads)))
    ]


def sweep(E: np.ndarray, grid: Grid, loss: Loss, Z: np.ndarray | None) -> tuple[float, np.ndarray]:
    """Return the grid's loss and, given the rows `Z` behind `E`, half of its gradient in L."""
    if grid.cosine:
        value, forces = cosine_forces(E, grid, loss, _TILE_PAIRS)
        return value, np.zeros(()) if Z is None else forces.T @ Z[grid.rows]
    centre = np.median(E[grid.heads[:: 1 + len(grid.heads) // 64]], axis=0)
    # The two extra columns make one product yield whole distances, and another the weights' sums.
    A, B = (_with_ones(E[rows] - centre) for rows in (grid.rows, grid.heads))
    left = np.column_stack([-2 * A[:, :-1], row_norms(A[:, :-1], squared=True), A[:, -1]])
    right = np.column_stack([B, row_norms(B[:, :-1], squared=True)]).T.copy()
    on_anchors, on_heads, value = np.empty_like(A), np.zeros_like(B), 0.0
    for tile in spans(len(A), max(32, _TILE_PAIRS // len(B))):
        rows = slice(grid.rows.start + tile.start, grid.rows.start + tile.stop)
        D = left[tile] @ right
        own = np.arange(*np.searchsorted(grid.heads, [rows.start, rows.stop]))
        D[grid.heads[own] - rows.start, own] = np.finfo(D.dtype).max / 4
        part, weights = loss(D, grid._replace(rows=rows))
        value += part
        if Z is not None:
            weights[grid.heads[own] - rows.start, own] = 0
            on_anchors[tile] = weights @ B
            on_heads += weights.T @ A[tile]
    if Z is None:
        return value, np.zeros(())
    ends = (A, on_anchors, grid.rows), (B, on_heads, grid.heads)
    first, second = ((P * sums[:, -1:] - sums)[:, :-1].T @ Z[rows] for P, sums, rows in ends)
    return value, first + second


def _with_ones(E: np.ndarray) -> np.ndarray:
    return np.column_stack([E, np.ones(len(E), E.dtype)])
