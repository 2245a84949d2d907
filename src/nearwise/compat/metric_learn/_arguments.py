"""metric-learn's arguments: their descriptions, and what they stand for in nearwise."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, dataclass_transform

import numpy as np
from scipy.sparse import issparse
from scipy.spatial.distance import cdist
from typing_extensions import TypeAliasType

import nearwise as nw
from nearwise.core.docstrings import documented_with
from nearwise.core.hints import MatrixLike
from nearwise.core.notices import warn
from nearwise.core.parameters import RULES, check, count_map_rows
from nearwise.core.registry import Kind
from nearwise.core.rows import random_stream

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

_SAMPLE_ROWS = 64  # enough for a median
_WIDEST_RATIO = 10  # of the columns' deviations
# In squared distances: over the first, a softmax sees one neighbour; under the second, all alike.
_FARTHEST_NEIGHBOUR, _LEAST_SPREAD = 16.0, 0.01


@dataclass_transform(eq_default=False)
def estimator(kind: Kind) -> Kind:
    """Give a class a constructor that takes its fields in order, and fill in its docstrings."""
    dataclass(eq=False, repr=False)(kind)
    return documented(kind)


def newer(value: Any, old_name: str, old_value: Any) -> Any:
    """`value`, unless the argument was given under its old name."""
    if isinstance(old_value, str) and old_value == DEPRECATED:
        return value
    message = f"{old_name} is now called {RENAMED[old_name]}."
    warn(message, FutureWarning)
    return old_value


def start_of(model: Any, X: Any, labels: Any = None) -> dict[str, Any]:
    """Return the `init`, `units` and `n_components` that start NCA or MLKR as metric-learn does.

    Their losses are not convex, so another start ends at another optimum. nearwise's own starts are
    on scaled columns, and serve here only where metric-learn's would stall.
    """
    init, count = model.init, model.n_components
    check("n_components", count, RULES["n_components"])
    if isinstance(init, str) and not issparse(X):
        L = _named(init, X, labels, count_map_rows(count, X.shape), model.random_state)
        if L is not None and _has_slope(X @ L.T):
            init = L
    units = "auto" if isinstance(init, str) else "own"
    return {"init": init, "units": units, "n_components": count}


def _named(init: str, X: np.ndarray, labels: Any, count: int, seed: Any) -> np.ndarray | None:
    if not len(spread := X.std(axis=0)[np.ptp(X, axis=0) > 0]):
        return None
    if init in ("auto", "lda") and labels is not None:
        try:
            return nw.LDA(n_components=count, shrinkage=None).fit(X, labels).components_
        except ValueError:  # There are too few classes, or their means are equal.
            pass
    if spread.max() > _WIDEST_RATIO * spread.min():  # The fit would overlook the small columns.
        return None
    if init == "auto":
        init = "pca" if count < min(X.shape) else "identity"
    if init == "pca" and count <= len(X):
        return nw.PCA(n_components=count).fit(X).components_
    if init == "random":
        return random_stream(seed).standard_normal((count, X.shape[1]))
    return np.eye(count, X.shape[1]) if init == "identity" else None


def _has_slope(E: np.ndarray) -> bool:
    D = cdist(E[:: -(-len(E) // _SAMPLE_ROWS)], E, "sqeuclidean")
    nearest = D.min(axis=1, where=D > 0, initial=np.inf)
    return bool(np.median(nearest) <= _FARTHEST_NEIGHBOUR and np.median(D) >= _LEAST_SPREAD)
