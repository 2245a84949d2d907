"""A guess at the curvature of a loss on edges, as one matrix on each side of the map."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

_LEFT_DAMPING, _RIGHT_DAMPING = 1.0, 0.1  # shares of the mean eigenvalue


class Curvature(NamedTuple):
    """With S the scatter of the edges that bear a force, it is about ``G -> L S L' G S``.

    The fields are the inverses of the two factors, damped.
    """

    left: np.ndarray
    right: np.ndarray

    @classmethod
    def of(cls, L: np.ndarray, moments: np.ndarray) -> Curvature | None:
        """From a square map and any multiple of ``L @ S``; None if rounding hides S."""
        inverse_metric = _damped_inverse(L.T @ L, 1e-9)
        if inverse_metric is None:
            return None
        left = _damped_inverse(moments @ L.T, _LEFT_DAMPING)
        right = _damped_inverse(inverse_metric @ (L.T @ moments), _RIGHT_DAMPING)
        if left is None or right is None:
            return None
        return cls(left.astype(np.float32), right.astype(np.float32))

    def undo(self, gradient: np.ndarray) -> np.ndarray:
        size = np.abs(gradient).max() or 1.0  # Divided out, as float32 is twice as quick.
        return size * (self.left @ (gradient / size).astype(np.float32) @ self.right).astype(float)


def _damped_inverse(A: np.ndarray, damping: float) -> np.ndarray | None:
    """Up to scale, or None unless the damped matrix is positive definite."""
    if not 0 < (mean := np.trace(A) / len(A)) < np.inf:
        return None
    factor, failed = lapack.dpotrf((A + A.T) / (2 * mean) + damping * np.eye(len(A)))
    if failed:
        return None
    root = lapack.dtrtri(factor)[0]
    return root @ root.T
