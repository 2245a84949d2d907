"""Coordinates for learning from random pairs among many classes.

Two random classes of many lie far apart, so such pairs say little about the nearest classes. The
spread within classes sets the finer scale, so these coordinates make it 1 in every direction.
"""

from typing import Any

import numpy as np
from scipy import sparse

from nearwise.core.rows import Rows
from nearwise.engine.blocks.matrix import gram
from nearwise.learn.geometry.coordinates import Coordinates
from nearwise.learn.geometry.directions import leading, within_groups
from nearwise.learn.geometry.priors import UnderPrior

_MANY = 30  # classes of two rows or more
_MOST_CELLS = 1 << 24


def _degrees_of_freedom(labels: np.ndarray | None, n_columns: int) -> int:
    """Those of the spread within classes, or 0 if the classes or their rows are too few."""
    if labels is None or len(sizes := (counts := np.bincount(labels))[counts > 1]) < _MANY:
        return 0
    return count if (count := int(np.sum(sizes - 1))) > n_columns else 0


def _whiten(space: Coordinates, labels: np.ndarray, freedom: int) -> bool:
    within = gram(within_groups(space.Z, labels)) / freedom
    if np.trace(within) < 1e-20:  # Each class is one repeated row.
        return False
    # Ledoit and Wolf's shrinkage would blur the tightest directions, which matter most here.
    space.whiten(within, max((len(within) / freedom) ** 2, 1e-6))
    return True


class UnderAutoPrior(UnderPrior):
    """As `UnderPrior`, but with many classes "auto" is the inverse covariance within them."""

    def __init__(self, X: Rows, labels: np.ndarray | None, prior: Any, units: str) -> None:
        super().__init__(X, labels, prior, units)
        self._is_whitened = False
        is_auto = isinstance(prior, str) and prior == units == "auto"
        if is_auto and (freedom := _degrees_of_freedom(labels, X.shape[1])):
            assert labels is not None
            self._is_whitened = _whiten(self.space, labels, freedom)

    def to_input(self, L: np.ndarray, count: int) -> np.ndarray:
        if not self._is_whitened:
            return super().to_input(L, count)
        return self.space.to_input(leading(L, self.space.Z, count), count)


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
