"""Two numbers for each training row, by which a predictor knows the row and its target again."""

import numpy as np

from nearwise.core.rows import Rows

_ROUNDING = 2.0**-23  # A table may have been float32 in the fit, and text since.
_NOISE = 1e-4  # of a column's spread, since an embedding differs a little between machines


def record(
    X: Rows, spreads: np.ndarray, rows: np.ndarray, targets: np.ndarray
) -> dict[str, np.ndarray]:
    """`targets` are those of the `rows`."""
    probe = np.random.default_rng(0).uniform(1, 2, X.shape[1]) / np.where(spreads > 0, spreads, 1)
    return {"probe": probe, "sums": (X @ probe)[rows], "targets": targets}


def are_same_rows(seen: dict[str, np.ndarray], X: Rows) -> bool:
    slack = _NOISE + _ROUNDING * (abs(X) @ seen["probe"])
    return bool(np.all(np.abs(X @ seen["probe"] - seen["sums"]) <= slack))


def are_same_targets(seen: np.ndarray, targets: np.ndarray) -> bool:
    return np.allclose(targets, seen, rtol=_ROUNDING, atol=0)
