"""Linear discriminant analysis (Fisher 1936; Rao 1948)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearwise.engine.blocks.matrix import gram
from nearwise.engine.blocks.runners import persisted
from nearwise.fitting.data import usable
from nearwise.fitting.problem import store_map
from nearwise.fitting.run import atomic_fit
from nearwise.fitting.sampling import rows_for_formula
from nearwise.fitting.screening import columns_for_formula
from nearwise.geometry.coordinates import Coordinates
from nearwise.geometry.directions import discriminant_directions, with_fixed_signs, within_groups
from nearwise.geometry.shrinkage import choose_shrinkage, shrunk
from nearwise.learners.base import LinearMetric
from nearwise.registry import estimator
from nearwise.validation.blocks import check_blocks
from nearwise.validation.parameters import count_components


@estimator
class LDA(LinearMetric):
    """Make each class round, and keep the directions that part the class means.

    Parameters
    ----------
    n_components : int, optional
        At most the number of classes less 1, which is the default.
    shrinkage : "auto", float from 0 to 1, or None
        How far the within-class covariance of the scaled columns moves toward a sphere.
        "auto" is the Ledoit-Wolf estimate. None or 0 is the classical method, which overfits
        when there are few rows per column.
    time_budget : float, optional
        Seconds. If all rows would take longer, a sample is used, with a warning.
    warm_start : bool
        A formula needs no start, so the answer is the same either way.
    units
        The same for all learners; see docs/learners.md.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    shrinkage_ : float
    explained_variance_ratio_ : array of shape (n_components,)
        Each direction's share of the variance between classes.
    """

    n_components: int | None = None
    units: str = "auto"
    shrinkage: float | str | None = "auto"
    time_budget: float | None = None
    warm_start: bool = False

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        with atomic_fit(self):
            X, y = persisted(X, y)
            data = usable(self, check_blocks(X, self, reset=True), y)
            X, labels = data.X, data.y.classes()
            n_classes, d = labels.max() + 1, X.shape[1]
            limit = min(n_classes - 1, d)
            reason = (
                f"LDA finds at most classes - 1, and there are {n_classes} classes and {d} features"
            )
            count = count_components(self.n_components, limit, reason, limit)
            if (kept := rows_for_formula(X, self)) is not None:
                # With each class's first row, so that none is lost.
                kept = np.union1d(kept, np.unique(labels, return_index=True)[1])
                X, labels = X[kept], labels[kept]
            X = columns_for_formula(X, labels, self)
            space = Coordinates.of(X, self.units, labels)
            residuals = within_groups(space.Z, labels)
            within = gram(residuals) / len(labels)
            self.shrinkage_ = choose_shrinkage(self.shrinkage, residuals, within)
            within = shrunk(within, self.shrinkage_)
            L, variances = discriminant_directions(space.Z, labels, within, count)
            if variances.sum() < 1e-20:
                raise ValueError(
                    "All classes have the same mean, so LDA cannot part them. Try NCA."
                )
            self.explained_variance_ratio_ = np.pad(variances, (0, count))[:count] / variances.sum()
            store_map(self, with_fixed_signs(space.to_input(L, count)))
        return self
