"""A loss over a cosine `Grid`, for arrays of any library."""

from array_api_compat import array_namespace, device

from nearwise.engine.interface import Array, Grid, Loss
from nearwise.runtime.workers import spans


def cosine_forces(E: Array, grid: Grid, loss: Loss, tile_cells: int) -> tuple[float, Array]:
    """Return the loss, and half of its derivative in each of the grid's embedded rows."""
    xp, U, value = array_namespace(E), E[grid.rows], 0.0
    lengths = xp.sqrt(xp.vecdot(U, U) + 1e-30)[:, None]
    U = U / lengths
    D, own = U @ (-2 * U.T), xp.arange(len(U), device=device(U))
    D[own, own] = xp.finfo(D.dtype).max / 4
    for tile in spans(len(U), 1 + tile_cells // len(U)):
        rows = slice(grid.rows.start + tile.start, grid.rows.start + tile.stop)
        part, D[tile] = loss(D[tile] + 2, grid._replace(rows=rows))
        value += part
    D[own, own] = 0
    forces = D @ U + D.T @ U
    return value, (U * xp.vecdot(forces, U)[:, None] - forces) / lengths
