"""Relevant component analysis (Bar-Hillel, Hertz, Shental and Weinshall 2005)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearwise.base import LinearMetric, check_data
from nearwise.engine.blocks.matrix import each, gram
from nearwise.fitting.problem import store_map
from nearwise.fitting.run import atomic_fit
from nearwise.geometry.coordinates import Coordinates
from nearwise.geometry.directions import leading, within_groups
from nearwise.geometry.shrinkage import choose_shrinkage, rank_of
from nearwise.notices import warn
from nearwise.registry import estimator


@estimator
class RCA(LinearMetric):
    """Shrink the directions in which rows that are alike still differ.

    M is the inverse of the covariance within chunks. A chunk is a class, one of `Chunks`, or the
    rows that similar `Pairs` link, at their mean weight. Dissimilar pairs are not used.

    Parameters
    ----------
    n_components : int, optional
        Keep the directions in which the chunks lie farthest apart.
    shrinkage : float from 0 to 1, "auto" or None
        How far that covariance moves toward a sphere. "auto" is the Ledoit-Wolf estimate, which
        helps with few rows per column. None uses it only if there is no inverse, and warns if
        that is for want of rows.
    units
        The same for all learners; see docs/learners.md.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    shrinkage_ : float
    """

    n_components: int | None = None
    units: str = "auto"
    shrinkage: float | str | None = None

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        with atomic_fit(self):
            data = check_data(self, X, y, tall=True)
            ids, weights = data.y.chunks()
            space, rows = (
                Coordinates.of(data.X, self.units, data.y.labels),
                np.flatnonzero(ids >= 0),
            )
            ids = np.unique(ids[rows], return_inverse=True)[1]
            factors = np.sqrt(weights / weights[rows].mean())[rows, None]
            residuals = each(within_groups(space.Z[rows], ids), np.multiply, factors)
            within, setting = gram(residuals) / len(rows), self.shrinkage
            if not setting and (rank := rank_of(within)) < len(within):
                setting = "auto"
                if len(rows) - (ids.max() + 1) < len(within):
                    warn(
                        f"The spread within chunks has rank {rank} of {len(within)}, so RCA shrank "
                        "it toward a sphere. Give more rows that are alike, or set shrinkage."
                    )
            self.shrinkage_ = choose_shrinkage(setting, residuals, within)
            space.whiten(within, self.shrinkage_)
            assigned = space.Z[rows] - space.Z[rows].mean(axis=0)
            L = leading(np.eye(len(within)), assigned, data.n_components)
            store_map(self, space.to_input(L, data.n_components))
        return self
