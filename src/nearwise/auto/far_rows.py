"""New rows that are unlike every training row, so that no neighbour speaks for them."""

import numpy as np

from nearwise.engine.hashes import row_hashes
from nearwise.engine.lookup import Lookup

_USUAL_SHARE, _MARGIN, _LEAST_SHARE = 0.995, 1.1, 0.25
_FEWEST_ROWS, _PROBES = 20, 2000


def usual_reach(nearest: np.ndarray, E: np.ndarray) -> float:
    """How far a row may lie from all of the rows `E`, given some other rows' `nearest` distances.

    In few dimensions rows lie so densely that any gap would stand out, so there is a least reach.
    """
    spread = np.sqrt(E.var(axis=0).sum())
    return float(max(_MARGIN * np.quantile(nearest, _USUAL_SHARE), _LEAST_SHARE * spread))


def reach_among(E: np.ndarray) -> float:
    """`usual_reach`, from the rows' own nearest others. A few rows cannot tell what is usual."""
    E = E[np.unique(row_hashes(E), return_index=True)[1]]
    if len(E) < _FEWEST_ROWS:
        return np.inf
    return usual_reach(Lookup(E, None).nearest(E[:: 1 + len(E) // _PROBES], 2)[0][:, 1], E)


def usual_range(numbers: np.ndarray) -> np.ndarray:
    """Each column's lowest and highest value, moved outward by the width between them.

    A distance that ignores a column cannot tell that a row is far out in it.
    """
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    with np.errstate(over="ignore"):
        width = np.where(high > low, high - low, np.inf)
        return np.array([low - width, high + width])


def are_outside(numbers: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return ((numbers < limits[0]) | (numbers > limits[1])).any(axis=1)


def far_notice(names: list[int] | list[str], n_rows: int) -> str:
    shown = ", ".join(map(str, names[:5])) + " and more" * (len(names) > 5)
    return (
        f"{len(names)} of {n_rows} row(s) lie far from all training rows, so do not trust their "
        f"predictions: {shown}."
    )
