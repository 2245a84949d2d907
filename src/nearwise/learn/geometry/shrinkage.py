"""Moving a covariance toward a sphere, so that it has an inverse."""

import numpy as np

from nearwise.core.rows import Rows
from nearwise.engine.blocks.matrix import gram, largest, summed

_LEAST_SHRINKAGE = 1e-12  # keeps a column that is constant within classes, the best of all


def rank_of(scatter: np.ndarray) -> int:
    spectrum = np.linalg.eigvalsh(scatter)
    return int(np.sum(spectrum > max(1e-11 * spectrum[-1], 1e-24)))


def shrunk(scatter: np.ndarray, shrinkage: float) -> np.ndarray:
    """Move a share of the way to the sphere of equal trace, or to the identity if that is 0."""
    result = (1 - shrinkage) * scatter
    result[np.diag_indices_from(result)] += shrinkage * (np.trace(scatter) / len(scatter) or 1.0)
    return result


def choose_shrinkage(setting: float | str | None, residuals: Rows, covariance: np.ndarray) -> float:
    if setting != "auto":
        return max(float(setting or 0), _LEAST_SHRINKAGE)
    n, d = residuals.shape
    if largest(residuals) < 1e-10:  # only rounding: each group is one repeated row
        return 1.0
    # Ledoit and Wolf: the covariance's sampling variance, over its squared distance from a sphere.
    # scikit-learn's function cannot take blocks, and forms two more products of all the columns.
    fourths = summed(residuals, lambda rows: np.sum(np.vecdot(rows, rows) ** 2)) / n
    size = np.vdot(covariance, covariance)
    distance = size - np.trace(covariance) ** 2 / d
    estimate = (fourths - size) / n / distance if distance > 1e-12 * size else 0.0
    # The estimate fails toward 0 on a handful of rows, just where shrinkage matters most.
    return float(np.clip(estimate, min(0.1, d / n**2 + 1e-6), 1))


def invertible_covariance(Z: np.ndarray) -> np.ndarray:
    """The covariance of centred rows, shrunk a little if it is singular."""
    covariance = gram(Z) / (len(Z) - 1)
    return shrunk(covariance, 0.01 * (rank_of(covariance) < len(covariance)))
