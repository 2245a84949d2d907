"""metric-learn's arguments: their descriptions, and what they stand for in nearwise."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.datasets import make_spd_matrix
from typing_extensions import TypeAliasType

from nearwise.compat.metric_learn.exceptions import NonPSDError
from nearwise.core.docstrings import documented_with
from nearwise.core.hints import MatrixLike
from nearwise.core.notices import warn
from nearwise.core.parameters import MATRIX, check
from nearwise.core.rows import random_stream
from nearwise.learn.geometry.priors import checked_symmetric
from nearwise.learn.metrics.closed_form.pca import Covariance

Preprocessor = TypeAliasType("Preprocessor", "MatrixLike | Callable[..., object] | None")

DEPRECATED = "deprecated"
RENAMED = {
    "k": "n_neighbors",
    "num_constraints": "n_constraints",
    "num_chunks": "n_chunks",
    "convergence_threshold": "tol",
}

documented = documented_with("""
X : array-like of shape (n_points, n_features)
    The points. With a preprocessor, it may be a vector of their indicators.
y : array-like of shape (n_points,)
    The class of each point, as a whole number. Any negative number marks an unknown class.
pairs : array-like of shape (n_pairs, 2, n_features)
    The pairs of points. With a preprocessor, it may be indicators of shape (n_pairs, 2).
triplets : array-like of shape (n_triplets, 3, n_features)
    The triplets (a, b, c), where a should be nearer to b than to c. With a preprocessor, it
    may be indicators of shape (n_triplets, 3).
quadruplets : array-like of shape (n_quadruplets, 4, n_features)
    The quadruplets (a, b, c, d), where a should be nearer to b than c is to d. With a
    preprocessor, it may be indicators of shape (n_quadruplets, 4).
calibration_params : dict or None
    The arguments of `calibrate_threshold`, which then runs on the training pairs.
bounds : array-like of two numbers, or None
    The largest squared distance of a similar pair, and the least of a dissimilar one. None
    takes both from the squared distances under the prior.
preprocessor : array-like, callable or None
    What turns indicators into points: an array whose rows they number, or a function of a
    vector of them. With None, every method needs the points themselves.
n_components : int or None
    The number of dimensions of the learned space. None keeps one for each feature.
init : {"auto", "pca", "lda", "identity", "random"} or array of shape (n_components, n_features)
    The linear map at which the fit starts. "auto" is "lda" if there are more classes than
    dimensions, or else "pca" if dimensions are dropped, or else "identity".
prior : {"identity", "covariance", "random"} or array of shape (n_features, n_features)
    The positive definite matrix M0 that the metric stays close to. "covariance" is the
    inverse covariance of the points.
n_constraints : int or None
    The number of similar pairs to draw, and also of dissimilar ones. None draws 20 times the
    square of the number of classes.
num_constraints : int or "deprecated"
    The old name of `n_constraints`. Using it warns.
num_chunks : int or "deprecated"
    The old name of `n_chunks`. Using it warns.
convergence_threshold : float or "deprecated"
    The old name of `tol`. Using it warns.
random_state : int, numpy.random.RandomState or None
    The seed of all random choices. None gives a new seed each time.
threshold_ : float
    The largest distance, not squared, at which `predict` calls a pair similar.
bounds_ : ndarray of shape (2,)
    The bounds on squared distances that the fit used.
w_ : ndarray of shape (n_quadruplets,)
    The weights of the quadruplets, scaled to a sum of 1.
A_ : ndarray of shape (n_features, n_features)
    The learned matrix M, as `get_mahalanobis_matrix` returns it.
preprocessor_ : callable or None
    The function that turns indicators into points.
""")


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
