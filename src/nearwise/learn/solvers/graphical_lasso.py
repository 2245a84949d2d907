"""The graphical lasso by ADMM. Unlike scikit-learn's, it takes an indefinite matrix."""

import numpy as np
from scipy.linalg import lapack

from nearwise.learn.solvers.progress import Progress


def sparse_inverse(
    K: np.ndarray, penalty: float, progress: Progress
) -> tuple[np.ndarray, float] | None:
    """Minimise ``tr(K M) - logdet(M) + penalty * sum(|M_ij|, i != j)``, and return M and the value.

    None means that there is no minimum. The fit has converged when a dual point proves that the
    value is within `tol` for each column.
    """
    if K.diagonal().min() <= 0:
        return None
    d, scale = len(K), np.outer(*[K.diagonal() ** -0.5] * 2)
    K, prices = K * scale, penalty * scale * (1 - np.eye(d))
    offset = -np.log(scale.diagonal()).sum()

    def linear(M: np.ndarray) -> float:
        return float(np.vdot(K, M) + np.vdot(prices, np.abs(M)))

    dual = np.clip(-K, -prices, prices)
    Z = np.linalg.inv(K + dual) if np.isfinite(_log_determinant(K + dual)) else np.eye(d)
    best, lowest, rho = np.eye(d), float(d), 1.0
    while progress.may_step():
        values, axes = np.linalg.eigh(rho * Z - dual - K)
        roots = np.sqrt(values**2 + 4 * rho)
        sizes = np.where(values > 0, (values + roots) / (2 * rho), 2 / (roots + np.abs(values)))
        M = axes * sizes @ axes.T
        if linear(M) <= 0:  # Every multiple of M is then better than the last.
            return None
        shifted, before = rho * M + dual, Z
        dual = np.clip(shifted, -prices, prices)
        Z = (shifted - dual) / rho
        if (value := linear(Z) - _log_determinant(Z)) < lowest:
            best, lowest = Z, value
        progress.record(lowest + offset)
        if lowest - _log_determinant(K + dual) - d <= progress.tol * d:
            progress.converged = True
            break
        primal = np.linalg.norm(M - Z) / np.linalg.norm(M)
        moved = rho * np.linalg.norm(Z - before) / np.linalg.norm(K + dual)
        rho *= 2 if primal > 5 * moved else 0.5 if moved > 5 * primal else 1
    return (best + best.T) / 2 * scale, lowest + offset


def _log_determinant(M: np.ndarray) -> float:
    """Minus infinity unless `M` is positive definite."""
    factor, failed = lapack.dpotrf(M)
    return -np.inf if failed else 2 * float(np.log(factor.diagonal()).sum())
