"""Keeping surplus copies of a row out of a search.

Equal rows tie, so each would be measured exactly, though only the first k can be among k nearest.
"""

import numpy as np
import pandas as pd

from nearwise.engine.cpu.tiles import Points
from nearwise.engine.hashes import row_hashes

_CROWD = 64  # Fewer copies than this cost less to measure than to find.


def earlier_copies(points: Points, labels: np.ndarray | None = None) -> np.ndarray | None:
    """For each row, how many earlier ones of its class are known to equal it; None if few do."""
    norms = points.halves[: len(points.exact)]
    ordered = np.sort(norms)
    crowded = ordered[_CROWD:][ordered[_CROWD:] == ordered[:-_CROWD]]
    if not len(crowded):
        return None
    suspects = np.flatnonzero(np.isin(norms, np.unique(crowded)))
    rows = points.exact[suspects]
    _, first, kinds = np.unique(row_hashes(rows), return_index=True, return_inverse=True)
    is_copy = (rows == rows[first[kinds]]).all(axis=1)
    copies, kinds = suspects[is_copy], kinds[is_copy]
    counts = np.zeros(len(points.halves), np.int32)
    keys = kinds if labels is None else [kinds, labels[copies]]
    counts[copies] = pd.Series(kinds).groupby(keys).cumcount()
    return counts


def first_copies(points: Points, earlier: np.ndarray | None, count: int) -> Points:
    """`points` as rows to be found, with the gates shut on all but `count` copies of each."""
    if earlier is None:
        return points
    return points._replace(halves=np.where(earlier < count, points.halves, np.float32(np.inf)))
