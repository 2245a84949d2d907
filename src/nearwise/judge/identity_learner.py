"""A learner for telling apart classes that it has never seen, such as new people."""

from typing import Self

import numpy as np

from nearwise.core.hints import MatrixLike, SupervisionLike
from nearwise.core.memory import require_within
from nearwise.core.registry import estimator
from nearwise.learn.base import LinearMetric
from nearwise.learn.fitting.data import check_data
from nearwise.learn.fitting.run import fitting
from nearwise.learn.geometry.directions import within_groups

MOST_COLUMNS = 4096  # Its map is square.
_SHRINKAGE = 0.2


@estimator
class WCCN(LinearMetric):
    """Within-class covariance normalisation (Hatch, Kajarekar and Stolcke 2006), then the cosine.

    It shrinks the directions in which one class varies, as `RCA` does. But it keeps all those in
    which the training rows do not vary, since new classes differ there too.
    """

    _is_centred = _is_cosine = True
    takes_dask = False

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        with fitting(self):
            data = check_data(self, X, y)
            ids, d = data.y.chunks()[0], data.X.shape[1]
            require_within(d, MOST_COLUMNS, "columns", 0, f"WCCN of {d:,} columns", "Use RCA.")
            rows = data.dense_rows().astype(float)
            self.mean_ = rows.mean(axis=0)
            rows = (rows[ids >= 0] - self.mean_) / np.ptp(rows, axis=0).max()
            residuals = within_groups(rows, np.unique(ids[ids >= 0], return_inverse=True)[1])
            if len(residuals) < d:
                _, lengths, axes = np.linalg.svd(residuals, full_matrices=False)
                variances = lengths**2
            else:
                variances, columns = np.linalg.eigh(residuals.T @ residuals)
                axes = columns.T
            floor = _SHRINKAGE * variances.sum() / d or 1.0
            factors = np.sqrt(floor / ((1 - _SHRINKAGE) * variances.clip(0) + floor))
            self.components_ = np.eye(d) + axes.T * (factors - 1) @ axes
        return self
