"""A loss over a cosine `Grid`, for arrays of any library."""

from array_api_compat import array_namespace, device

from nearwise.core.workers import spans
from nearwise.engine.interface import Array, Grid, Loss


def cosine_forces(E: Array, grid: Grid, loss: Loss, tile_cells: int) -> tuple[float, Array]:
    """Return the loss, and half of its derivative in each of the grid's embedded rows."""
    xp, U, value = array_namespace(E), E[grid.rows], 0.0
    lengths = xp.sqrt(xp.vecdot(U, U) + 1e-30)[:, None]
    U = U / lengths
    across, pulls, own = -2 * U.T, xp.zeros_like(U), xp.arange(len(U), device=device(U))
    # Wide rows take larger tiles, since products then cost more than the loss does.
    for tile in spans(len(U), max(4 * U.shape[1], tile_cells // len(U))):
        D, itself = U[tile] @ across, (own[tile] - tile.start, own[tile])
        D += 2
        D[itself] = xp.finfo(D.dtype).max / 4
        rows = slice(grid.rows.start + tile.start, grid.rows.start + tile.stop)
        part, slopes = loss(D, grid._replace(rows=rows))
        slopes[itself] = 0
        pulls[tile] += slopes @ U
        pulls += slopes.T @ U[tile]
        value += part
    return value, (U * xp.vecdot(pulls, U)[:, None] - pulls) / lengths
