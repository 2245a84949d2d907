"""The Mahalanobis distance (Mahalanobis 1936)."""

from typing import Any, Self

from numpy.typing import ArrayLike

from nearwise.fitting.problem import store_map
from nearwise.fitting.run import atomic_fit
from nearwise.geometry.principal import principal_spread
from nearwise.learners.base import LinearMetric
from nearwise.registry import estimator
from nearwise.validation.blocks import check_blocks


@estimator
class Covariance(LinearMetric):
    """Make the rows vary alike in every direction. It uses no labels.

    M is the inverse of the covariance, with divisor n - 1. A direction in which no row varies gets
    weight 0. This is `PCA(whiten=True)` without the centring.

    Parameters
    ----------
    n_components : int, optional
        Keep only the directions in which the rows vary most.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    """

    _needs_y = False

    n_components: int | None = None

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        with atomic_fit(self):
            X = check_blocks(X, self, reset=True, keep_sparse=True)
            store_map(self, principal_spread(X, self.n_components).whitened())
        return self
