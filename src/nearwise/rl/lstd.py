"""Least-squares temporal differences (Bradtke and Barto 1996)."""

from typing import Any

import numpy as np
from scipy import sparse


def lstd(features: Any, discounted_next: Any, rewards: np.ndarray, ridge: float) -> np.ndarray:
    """The weights whose Bellman errors have no part along any feature. Both matrices are sparse.

    The ridge spares the first feature, the constant, so that a shift of all values costs nothing.
    """
    system = sparse.csr_array(features.T @ (features - discounted_next)).toarray()
    system[np.diag_indices_from(system)] += np.r_[0, np.full(len(system) - 1, ridge)]
    return np.linalg.lstsq(system, features.T @ rewards, rcond=1e-13)[0]
