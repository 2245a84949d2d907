"""metric-learn's arguments, as nearwise's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.datasets import make_spd_matrix
from typing_extensions import TypeAliasType

from nearwise.compat.metric_learn.exceptions import NonPSDError
from nearwise.core.hints import MatrixLike
from nearwise.core.notices import warn
from nearwise.core.parameters import MATRIX, check
from nearwise.core.rows import random_stream
from nearwise.learn.geometry.priors import checked_symmetric
from nearwise.learn.metrics.closed_form.covariance import Covariance

Preprocessor = TypeAliasType("Preprocessor", "MatrixLike | Callable[..., object] | None")

DEPRECATED = "deprecated"
RENAMED = {
    "k": "n_neighbors",
    "num_constraints": "n_constraints",
    "num_chunks": "n_chunks",
    "convergence_threshold": "tol",
}


def newer(value: Any, old_name: str, old_value: Any) -> Any:
    """`value`, unless the argument was given under its old name."""
    if isinstance(old_value, str) and old_value == DEPRECATED:
        return value
    message = f"{old_name} is now called {RENAMED[old_name]}."
    warn(message, FutureWarning)
    return old_value


def start_matrix(
    name: str, value: Any, points: np.ndarray, random_state: Any, *, definite: bool = True
) -> np.ndarray:
    """The d x d matrix that a `prior`, or the `init` of MMC, stands for."""
    check(name, value, MATRIX.or_("identity", "covariance", "random"))
    d = points.shape[1]
    if not isinstance(value, str):
        M = checked_symmetric(name, value, d, rtol=1e-5)
    elif value == "covariance":
        M = Covariance().fit(np.unique(points, axis=0)).get_mahalanobis_matrix()
    elif value == "random":
        return make_spd_matrix(d, random_state=random_stream(random_state))
    else:
        return np.eye(d)
    units = np.sqrt(np.abs(M.diagonal())) + (M.diagonal() == 0)
    least = np.linalg.eigvalsh(M / np.outer(units, units))[0]
    if least < -1e-12 * d:
        raise NonPSDError(f"{name} is not positive semidefinite.")
    if definite and least < 1e-14 * d:
        raise np.linalg.LinAlgError(f"{name} is singular, and must be strictly positive definite.")
    return M


def triangular(L: np.ndarray) -> np.ndarray:
    """The same metric, as the upper Cholesky factor that metric-learn gives."""
    R = np.linalg.qr(L).R
    return R * np.where(R.diagonal() < 0, -1, 1)[:, None]
