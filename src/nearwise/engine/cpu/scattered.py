"""The nearest of some scattered rows to one query, found without copying them all out."""

import numpy as np

from nearwise.core.jit import summing_kernel
from nearwise.engine.cpu.edge_kernels import measure_pairs
from nearwise.engine.cpu.simd import prefetch_row
from nearwise.engine.cpu.sketch import as_padded

_AHEAD = 8  # rows, which arrive from memory while the earlier ones are measured
_ROUNDING = 1e-9  # of a sum's terms, which is more than float64 loses in any order


def nearest_at(
    rows: np.ndarray, positions: np.ndarray, query: np.ndarray, k: int, *, by_product: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The distances, or the products with a minus sign, and the `positions` of the `k` best."""
    query, (least, most) = np.ascontiguousarray(query, float), np.empty((2, len(positions)))
    _bounds(rows, positions, query, by_product, least, most)
    able = positions[~(least > np.partition(most, k - 1)[k - 1])]  # A NaN rules nothing out.
    # These are measured again as other searches measure them, so that equal rows tie.
    if by_product:
        gaps = -np.vecdot(query, rows[able].astype(float))
    else:
        pairs = np.column_stack([np.zeros(len(able), int), 1 + np.arange(len(able))])
        measure_pairs(as_padded(np.vstack([query, rows[able]])), pairs, gaps := np.empty(len(able)))
    best = np.argsort(gaps, kind="stable")[:k]
    return gaps[best] if by_product else np.sqrt(gaps[best]), able[best]


@summing_kernel
def _bounds(
    rows: np.ndarray,
    positions: np.ndarray,
    query: np.ndarray,
    by_product: bool,
    least: np.ndarray,
    most: np.ndarray,
) -> None:
    """Of each row's squared distance, or of its product with a minus sign."""
    for place in range(len(positions)):
        prefetch_row(rows, positions[min(place + _AHEAD, len(positions) - 1)])
        row, gap, size = rows[positions[place]], 0.0, 0.0
        if by_product:
            for column in range(len(query)):
                gap -= row[column] * query[column]
                size += abs(row[column] * query[column])
        else:
            for column in range(len(query)):
                gap += (row[column] - query[column]) ** 2
            size = gap
        least[place], most[place] = gap - _ROUNDING * size, gap + _ROUNDING * size
