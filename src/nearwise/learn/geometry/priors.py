"""Coordinates in which a prior metric is the identity.

Two random classes of many lie far apart, so random pairs say little about the nearest classes. The
spread within classes sets the finer scale, so with many classes the usual prior makes it 1.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import LinAlgError, cholesky
from sklearn.utils.validation import check_array

from nearwise.core.devices import on_host
from nearwise.core.rows import Rows
from nearwise.engine.blocks.matrix import gram
from nearwise.learn.geometry.columns import Columns, Coordinates
from nearwise.learn.geometry.directions import invertible_covariance, leading, within_groups

_MANY = 30  # classes of two rows or more
_MOST_CELLS = 1 << 24


class UnderPrior:
    """Coordinates, `space`, in which the prior is the identity.

    "covariance" is the inverse covariance. "auto" is the identity on the scaled columns or, with
    many classes, the inverse covariance within them.
    """

    def __init__(self, X: Rows, labels: np.ndarray | None, prior: Any, units: str) -> None:
        self.root = None if isinstance(prior, str) else root_of(prior, X.shape[1])
        self._name = prior if self.root is None else "identity"
        columns = Columns(X if self.root is None else X @ self.root)
        weights = columns.spread if self._name == "identity" else columns.weights(units, labels)
        self.space = Coordinates(columns, weights)
        self._is_whitened = self._name == "covariance"
        if self._is_whitened:
            self.space.whiten(invertible_covariance(self.space.Z), 0.0)
        elif self._name == units == "auto" and labels is not None:
            freedom = _degrees_of_freedom(labels, X.shape[1])
            self._is_whitened = freedom > 0 and _whiten(self.space, labels, freedom)

    def to_input(self, L: np.ndarray, count: int) -> np.ndarray:
        if count == self.space.n_features and not self._is_whitened:
            L = self.space.completed(L, float(self._name == "identity"))
        else:
            L = self.space.to_input(leading(L, self.space.Z, count), count)
        return L if self.root is None else L @ self.root.T


def checked_symmetric(name: str, value: Any, d: int, rtol: float = 0.0) -> np.ndarray:
    M = check_array(on_host(value), input_name=name)
    if M.shape != (d, d) or not np.allclose(M, M.T, rtol=rtol, atol=1e-8 * np.abs(M).max()):
        raise ValueError(f"{name} must be a symmetric {d} x {d} matrix, as X has {d} features.")
    return M


def root_of(prior: Any, d: int) -> np.ndarray:
    try:
        return cholesky(checked_symmetric("prior", prior, d), lower=True)
    except LinAlgError:
        raise ValueError("prior must be positive definite. Add a little to its diagonal.") from None


def _degrees_of_freedom(labels: np.ndarray, n_columns: int) -> int:
    """Those of the spread within classes, or 0 if the classes or their rows are too few."""
    counts = np.bincount(labels)
    if len(sizes := counts[counts > 1]) < _MANY:
        return 0
    return count if (count := int(np.sum(sizes - 1))) > n_columns else 0


def _whiten(space: Coordinates, labels: np.ndarray, freedom: int) -> bool:
    within = gram(within_groups(space.Z, labels)) / freedom
    if np.trace(within) < 1e-20:  # Each class is one repeated row.
        return False
    # Ledoit and Wolf's shrinkage would blur the tightest directions, which matter most here.
    space.whiten(within, max((len(within) / freedom) ** 2, 1e-6))
    return True


def class_whitening(X: Rows, labels: np.ndarray | None) -> np.ndarray | None:
    """The square map to these coordinates, if it applies. `X` is sorted by its `labels`."""
    n, d = X.shape
    if labels is None or (sparse.issparse(X) and n * d > _MOST_CELLS):  # It would fill the rows.
        return None
    if n * d > _MOST_CELLS:  # Runs of rows, so that small classes keep several.
        rows = np.flatnonzero(np.arange(n) // 8 % -(-n * d // _MOST_CELLS) == 0)
        X, labels = X[rows], np.unique(labels[rows], return_inverse=True)[1]
    if not (freedom := _degrees_of_freedom(labels, d)):
        return None
    space = Coordinates.of(X, "auto", labels)
    return space.to_input(np.eye(space.Z.shape[1]), d) if _whiten(space, labels, freedom) else None


def usual_bounds(D: np.ndarray) -> tuple[float, float]:
    """The 5th and 95th percentiles of the squared distances between different rows."""
    low, high = np.percentile(D[1e-20 * D.max() < D], [5, 95]).tolist()
    return (low, high) if low < high else (low / 2, 2 * high)
