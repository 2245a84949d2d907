"""Coordinates in which a prior metric is the identity."""

from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, cholesky
from sklearn.utils.validation import check_array

from nearwise.core.devices import on_host
from nearwise.core.rows import Rows
from nearwise.learn.geometry.columns import Columns
from nearwise.learn.geometry.coordinates import Coordinates
from nearwise.learn.geometry.directions import leading
from nearwise.learn.geometry.shrinkage import invertible_covariance


class UnderPrior:
    """Coordinates, `space`, in which the prior is the identity.

    "auto" is the identity on the scaled columns, and "covariance" the inverse covariance.
    """

    def __init__(self, X: Rows, labels: np.ndarray | None, prior: Any, units: str) -> None:
        self.root = None if isinstance(prior, str) else root_of(prior, X.shape[1])
        self._name = prior if self.root is None else "identity"
        columns = Columns(X if self.root is None else X @ self.root)
        is_given = self._name == "identity"
        self.space = Coordinates(
            columns, columns.spread if is_given else columns.weights(units, labels)
        )
        if self._name == "covariance":
            self.space.whiten(invertible_covariance(self.space.Z), 0.0)

    def to_input(self, L: np.ndarray, count: int) -> np.ndarray:
        if count == self.space.n_features and self._name != "covariance":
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
