"""The Mahalanobis distance (Mahalanobis 1936)."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils import Tags

from nearwise.learners.base import LinearMetric
from nearwise.learners.closed_form.pca import PCA
from nearwise.learners.inputs import Rows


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

    _takes_blocks, _blocks_sparse_rows = True, False

    def __init__(self, *, n_components: int | None = None) -> None:
        self.n_components = n_components

    def _learn(self, X: Rows, y: Any) -> np.ndarray:
        return PCA(n_components=self.n_components, whiten=True)._learn(X, None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags
