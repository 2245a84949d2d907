"""Does one column, all alone, give the target away?"""

import numpy as np
import pandas as pd

_FEWEST_ROWS, _MOST_ROWS = 30, 4000
_SURE, _SURE_RANKS = 0.97, 0.97


def leaks(values: np.ndarray, target: np.ndarray) -> bool:
    """`target` holds class numbers, or columns of real values. Missing cells are NaN or -1."""
    known = target >= 0 if target.ndim == 1 else ~np.isnan(target).any(axis=1)
    rows = np.flatnonzero(known)
    if len(rows) < _FEWEST_ROWS:
        return False
    # Shuffled, so that the table's own order cannot settle ties between equal cells.
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
    values, target = values[rows], target[rows]
    order = np.argsort(values, kind="stable")
    if target.ndim == 1:
        agree = np.mean(target[order[1:]] == target[order[:-1]])
        shares = np.bincount(target) / len(rows)
        by_chance, at_best = shares @ shares, 1 - (np.count_nonzero(shares) - 1) / len(rows)
        return bool(agree - by_chance > _SURE * (at_best - by_chance) > 0.02)
    ranks = pd.DataFrame(target).rank().to_numpy()
    jumps = np.mean(np.diff(ranks[order], axis=0) ** 2, axis=0) / 2
    return bool(np.any(jumps < (1 - _SURE_RANKS**2) * ranks.var(axis=0)))
