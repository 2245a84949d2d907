"""Linear discriminant analysis (Fisher 1936; Rao 1948)."""

from __future__ import annotations

from typing import Any

import numpy as np

from nearwise.engine.blocks import gram, largest, summed
from nearwise.learners.base import LinearMetric
from nearwise.learners.columns import Columns
from nearwise.learners.coordinates import Coordinates, shrunk
from nearwise.learners.directions import discriminant_directions, with_fixed_signs, within_groups
from nearwise.learners.inputs import Rows, labelled_rows
from nearwise.learners.parameters import count_components
from nearwise.learners.thinning import rows_for_formula

_LEAST_SHRINKAGE = 1e-12  # keeps a column that is constant within classes, the best of all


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

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    shrinkage_ : float
    explained_variance_ratio_ : array of shape (n_components,)
        Each direction's share of the variance between classes.
    """

    _takes_blocks = True

    def __init__(
        self,
        *,
        n_components: int | None = None,
        shrinkage: float | str | None = "auto",
        time_budget: float | None = None,
        warm_start: bool = False,
    ) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.time_budget = time_budget
        self.warm_start = warm_start

    def _learn(self, X: Rows, y: Any) -> np.ndarray:
        X, labels = labelled_rows(X, y, self)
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
        columns = Columns(X)
        space = Coordinates(columns, columns.better_units(labels))
        residuals = within_groups(space.Z, labels)
        within = gram(residuals) / len(labels)
        self.shrinkage_ = choose_shrinkage(self.shrinkage, residuals, within)
        within = shrunk(within, self.shrinkage_)
        L, variances = discriminant_directions(space.Z, labels, within, count)
        if variances.sum() < 1e-20:
            raise ValueError("All classes have the same mean, so LDA cannot part them. Try NCA.")
        self.explained_variance_ratio_ = np.pad(variances, (0, count))[:count] / variances.sum()
        return with_fixed_signs(space.to_input(L, count))


def choose_shrinkage(setting: float | str | None, residuals: Rows, covariance: np.ndarray) -> float:
    if setting != "auto":
        return max(float(setting or 0), _LEAST_SHRINKAGE)
    n, d = residuals.shape
    if largest(residuals) < 1e-10:  # only rounding: each group is one repeated row
        return 1.0
    # Ledoit and Wolf: the covariance's sampling variance, over its squared distance from a sphere.
    fourths = summed(residuals, lambda rows: np.sum(np.vecdot(rows, rows) ** 2)) / n
    size = np.vdot(covariance, covariance)
    distance = size - np.trace(covariance) ** 2 / d
    estimate = (fourths - size) / n / distance if distance > 1e-12 * size else 0.0
    # The estimate fails toward 0 on a handful of rows, just where shrinkage matters most.
    return float(np.clip(estimate, min(0.1, d / n**2 + 1e-6), 1))
