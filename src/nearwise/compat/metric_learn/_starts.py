"""The map at which metric-learn starts NCA and MLKR.

Their losses are not convex, so another start ends at another optimum. nearwise's own starts are on
scaled columns, and serve here only where metric-learn's would stall.
"""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.spatial.distance import cdist

import nearwise as nw
from nearwise.core.parameters import RULES, check, count_map_rows
from nearwise.core.rows import random_stream

_SAMPLE_ROWS = 64
_WIDEST_RATIO = 10  # of the columns' deviations
# In squared distances: over the first, a softmax sees one neighbour; under the second, all alike.
_FARTHEST_NEIGHBOUR, _LEAST_SPREAD = 16.0, 0.01


def start_of(estimator: Any, X: Any, labels: Any = None) -> dict[str, Any]:
    """Return the `init`, `units` and `n_components` for nearwise's learner."""
    init, count = estimator.init, estimator.n_components
    check("n_components", count, RULES["n_components"])
    if isinstance(init, str) and not issparse(X):
        L = _named(init, X, labels, count_map_rows(count, X.shape), estimator.random_state)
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
