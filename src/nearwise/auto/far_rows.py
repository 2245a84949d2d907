"""New rows that are unlike every training row, so that no neighbour speaks for them."""

import numpy as np

from nearwise.geometry.columns import column_range
from nearwise.validation.rows import Rows

_USUAL_SHARE, _MARGIN, _LEAST_SHARE = 0.995, 1.1, 0.25


def usual_reach(nearest: np.ndarray, E: np.ndarray) -> float:
    """How far a row may lie from all of the rows `E`, given some other rows' `nearest` distances.

    In few dimensions rows lie so densely that any gap would stand out, so there is a least reach.
    """
    spread = np.sqrt(E.var(axis=0).sum())
    return float(max(_MARGIN * np.quantile(nearest, _USUAL_SHARE), _LEAST_SHARE * spread))


def usual_range(X: Rows) -> np.ndarray:
    """Each column's lowest and highest value, moved outward by the width between them.

    A distance that ignores a column cannot tell that a row is far out in it.
    """
    low, high = column_range(X)
    with np.errstate(over="ignore"):
        width = np.where(high > low, high - low, np.inf)
        return np.array([low - width, high + width])


def are_far(X: Rows, limits: np.ndarray, nearest: np.ndarray, reach: float) -> np.ndarray:
    is_far = nearest > reach
    if isinstance(X, np.ndarray):
        is_far |= ((limits[0] > X) | (limits[1] < X)).any(axis=1)
    return is_far


def far_notice(names: list[int] | list[str], n_rows: int) -> str:
    shown = ", ".join(map(str, names[:5])) + " and more" * (len(names) > 5)
    return (
        f"{len(names)} of {n_rows} row(s) lie far from all training rows, so do not trust their "
        f"predictions: {shown}."
    )
