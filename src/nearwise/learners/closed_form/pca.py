"""Principal component analysis (Pearson 1901; Hotelling 1933)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearwise.fitting.problem import store_map
from nearwise.fitting.run import atomic_fit
from nearwise.fitting.sampling import rows_for_formula
from nearwise.geometry.principal import principal_spread
from nearwise.learners.base import LinearMetric
from nearwise.registry import estimator
from nearwise.validation.blocks import check_blocks


@estimator
class PCA(LinearMetric):
    """Keep the directions in which the rows vary most. It uses no labels.

    Parameters
    ----------
    n_components : int, optional
        How many directions to keep. By default, all.
    whiten : bool
        Scale each direction to variance 1. One with no variance gets weight 0.
    time_budget : float, optional
        Seconds. If all rows would take longer, a sample is used, with a warning.
    warm_start : bool
        A formula needs no start, so the answer is the same either way.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    mean_ : array of shape (n_features,)
        `transform` subtracts it.
    explained_variance_, explained_variance_ratio_ : arrays of shape (n_components,)
        The variance along each direction, with divisor n - 1, and its share of the whole.
    """

    _needs_y, _is_centred = False, True

    n_components: int | None = None
    whiten: bool = False
    time_budget: float | None = None
    warm_start: bool = False

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        with atomic_fit(self):
            X = check_blocks(X, self, reset=True, keep_sparse=True)
            if (kept := rows_for_formula(X, self)) is not None:
                X = X[kept]
            spread = principal_spread(X, self.n_components)
            store_map(self, spread.whitened() if self.whiten else spread.axes)
            self.mean_, self.explained_variance_ratio_ = spread.mean, spread.ratios
            with np.errstate(over="ignore"):
                self.explained_variance_ = spread.deviation**2
        return self
