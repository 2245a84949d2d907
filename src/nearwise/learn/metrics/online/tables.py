"""Rows of a table, moved to where their directions from the origin tell them apart."""

import numpy as np
from scipy import sparse

from nearwise.core.rows import Rows, densified
from nearwise.learn.geometry.columns import column_range, share_a_unit, unit_rows

_FEWEST_ROWS, _MOST_ROWS = 32, 4096
_CROWDED = 0.4  # the mean cosine between rows
_LOUD = 10.0  # a column's spread over the median
_HEIGHT = 0.5  # of the constant column, where the others have a mean squared length of 1


def table_units(X: Rows, *, always: bool) -> tuple[np.ndarray, np.ndarray] | None:
    """The columns' centres and factors, or None if the rows are best left as they are.

    Only columns that are mostly not 0 are centred, so sparse rows stay sparse.
    """
    X = X[:: 1 + X.shape[0] // _MOST_ROWS].astype(float)
    n, counts = X.shape[0], _sums(X != 0)
    if not always and (n < _FEWEST_ROWS or not np.any(counts > n / 2)):
        return None
    # Each column's largest magnitude is divided out, so that no square overflows.
    largest = np.abs(column_range(X)).max(axis=0)
    largest[largest < 1e-300] = 1
    Z, is_full = _times(X, 1 / largest), counts > n / 2
    center, squares = np.where(is_full, _sums(Z) / n, 0), _sums(Z * Z)
    squares[is_full] = np.sum((densified(Z[:, is_full]) - center[is_full]) ** 2, axis=0)
    if not np.any(varies := squares > 1e-28 * n):
        return None
    # A rare column is scaled by the values that it has, or its few rows would be all that count.
    spread = largest * np.sqrt(squares / np.where(is_full, n, np.maximum(counts, 1)))
    typical = np.median(spread[varies])
    is_crowded = np.sum((_sums(unit_rows(X)) / n) ** 2) > _CROWDED
    if not (always or is_crowded or spread[is_full].max() / _LOUD > typical):
        return None
    if share_a_unit(spread[varies]):
        spread[:] = typical
    spread[~varies] = np.maximum(typical, largest[~varies] * is_full[~varies])
    length = np.sqrt(np.sum((squares / n * largest / spread * largest / spread)[varies]))
    return center * largest, 1 / spread / length


def standardized(X: Rows, center: np.ndarray, scale: np.ndarray) -> Rows:
    """With a constant column, so that a row's direction also tells how far out it lies."""
    height = np.full((X.shape[0], 1), _HEIGHT)
    if not sparse.issparse(X):
        return np.hstack([X * scale - center * scale, height])
    shift = sparse.csr_array(height / _HEIGHT) @ sparse.csr_array([center * scale])
    return sparse.hstack([_times(X, scale) - shift, sparse.csr_array(height)], format="csr")


def _sums(X: Rows) -> np.ndarray:
    return np.asarray(X.sum(axis=0)).ravel()


def _times(X: Rows, factors: np.ndarray) -> Rows:
    return sparse.csr_array(X) @ sparse.diags_array(factors) if sparse.issparse(X) else X * factors
