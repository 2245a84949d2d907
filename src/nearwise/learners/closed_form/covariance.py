"""The Mahalanobis distance (Mahalanobis 1936)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.utils import Tags

from nearwise.fitting.problem import store_map
from nearwise.fitting.run import atomic_fit
from nearwise.geometry.principal import principal_spread
from nearwise.learners.base import LinearMetric
from nearwise.registry import register
from nearwise.validation.blocks import check_blocks


@register
@dataclass(eq=False, repr=False, kw_only=True)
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

    n_components: int | None = None

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn from the rows `X`."""
        with atomic_fit(self):
            X = check_blocks(X, self, reset=True, keep_sparse=True)
            store_map(self, principal_spread(X, self.n_components).whitened())
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags
