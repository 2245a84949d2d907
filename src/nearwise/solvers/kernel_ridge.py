"""Kernel ridge regression on landmarks, with the Laplace kernel exp(-distance).

With every row a landmark it is the exact method. Otherwise memory is linear in the rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit, logit

from nearwise.runtime.workers import Workers, spans

SPREAD = 0.5
"""The root mean square distance between rows that suits the kernel."""
USUAL_PENALTY = 0.3
_PENALTY_STEP, _PENALTY_RANGE = 3.0, (1e-4, 100.0)
_CACHE_CELLS, _BLOCK_ROWS, _MOST_PARTS = 1 << 16, 2048, 8
_LEAST_CURVATURE = 0.004


class Ridge(NamedTuple):
    landmarks: np.ndarray
    coefficients: np.ndarray
    """A row for each landmark, then one for the intercept, and a column for each target."""
    whitener: np.ndarray
    """The inverse of the Cholesky factor of the normal equations."""
    penalty: float

    def predict(self, E: np.ndarray, workers: Workers) -> np.ndarray:
        return kernel_product(E, self.landmarks, self.coefficients, workers)


class Probe(NamedTuple):
    """The rows by which a penalty is chosen. Each is predicted as if the fit had left it out."""

    rows: np.ndarray
    weights: np.ndarray

    def error(self, residuals: np.ndarray) -> float:
        return float(self.weights @ np.vecdot(residuals, residuals))


NO_PROBE = Probe(np.arange(0), np.zeros(0))


def scale_for_kernel(E: np.ndarray) -> float:
    if not (variance := E.var(axis=0).sum()) > 0:
        raise ValueError("No column says anything of the target.")
    return float(SPREAD / np.sqrt(2 * variance))


def distances(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    D = A @ (-2 * B.T)
    D += np.vecdot(A, A)[:, None]
    D += np.vecdot(B, B)
    return np.sqrt(np.abs(D, out=D), out=D)


def kernel_features(E: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Each row's kernel with each landmark, and then a 1."""
    K = np.empty((len(E), len(landmarks) + 1))
    # The squared lengths ride along in the product. A last landmark of zeros gives the 1.
    sides = np.column_stack([-2 * landmarks, np.ones(len(landmarks)), np.vecdot(*[landmarks] * 2)])
    sides = np.pad(sides, ((0, 1), (0, 0))).T
    rows = np.column_stack([E, np.vecdot(E, E), np.ones(len(E))])
    for span in spans(len(E), 32 + _CACHE_CELLS // K.shape[1]):
        part = np.matmul(rows[span], sides, out=K[span])
        for step in np.abs, np.sqrt, np.negative, np.exp:
            step(part, out=part)
    return K


def kernel_product(
    E: np.ndarray, landmarks: np.ndarray, matrix: np.ndarray, workers: Workers
) -> np.ndarray:
    blocks = spans(len(E), _BLOCK_ROWS // 4)
    return np.vstack(workers.map(lambda rows: kernel_features(E[rows], landmarks) @ matrix, blocks))


def fit_ridge(
    E: np.ndarray,
    Y: np.ndarray,
    weights: np.ndarray,
    landmarks: np.ndarray,
    workers: Workers,
    start: float,
    probe: Probe = NO_PROBE,
) -> tuple[Ridge, np.ndarray]:
    """Return the fit whose leave-one-out error on the probe is least, and those residuals.

    It minimises the weighted squared error plus the penalty times the function's squared norm.
    The search for a penalty begins at `start`, and with no probe it ends there.
    """
    gram, right = _normal_equations(E, Y, weights, landmarks, workers)
    norm, K = _norm_matrix(landmarks), kernel_features(E[probe.rows], landmarks)
    halves = slice(len(K) // 2), slice(len(K) // 2, None)

    def solved(penalty: float) -> tuple[float, Ridge, np.ndarray]:
        whitener = whitener_of(gram + penalty * norm)
        ridge = Ridge(landmarks, whitener.T @ (whitener @ right), whitener, penalty)
        reach = np.concatenate(workers.map(lambda rows: _squares(K[rows], whitener), halves))
        kept = np.maximum(1 - weights[probe.rows] * reach, 1e-9)[:, None]
        residuals = (Y[probe.rows] - K @ ridge.coefficients) / kept
        return probe.error(residuals), ridge, residuals

    return _downhill(solved, start) if len(K) else solved(start)[1:]


def _normal_equations(
    E: np.ndarray, Y: np.ndarray, weights: np.ndarray, landmarks: np.ndarray, workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    def of_part(part: slice) -> np.ndarray:
        total = 0.0
        for block in spans(part.stop - part.start, _BLOCK_ROWS):
            K, root = kernel_features(E[part][block], landmarks), np.sqrt(weights[part][block])
            K *= root[:, None]
            total += np.hstack([K.T @ K, K.T @ (root[:, None] * Y[part][block])])
        return np.asarray(total)

    # The parts do not depend on the threads, so neither does the rounding.
    count = 2 if len(E) < _MOST_PARTS * _BLOCK_ROWS else _MOST_PARTS
    both = np.sum(workers.map(of_part, spans(len(E), -(-len(E) // count))), axis=0)
    return both[:, : len(both)], both[:, len(both) :]


def _norm_matrix(landmarks: np.ndarray) -> np.ndarray:
    """The intercept is free, so that the weights of the training rows always sum to 1."""
    return np.pad(kernel_features(landmarks, landmarks)[:, :-1], (0, 1))


def whitener_of(matrix: np.ndarray) -> np.ndarray:
    """The lower triangular W whose W'W is the inverse of `matrix`, which is overwritten."""
    matrix[np.diag_indices_from(matrix)] += 1e-13 * matrix.trace()  # Landmarks may coincide.
    return lapack.dtrtri(np.linalg.cholesky(matrix).T, overwrite_c=1)[0].T


def _squares(K: np.ndarray, whitener: np.ndarray) -> np.ndarray:
    """The squared length of each row of `K @ whitener.T`, passing over most of the zeros."""
    parts = spans(len(whitener), 192)
    products = (K[:, : part.stop] @ whitener[part, : part.stop].T for part in parts)
    return np.sum([np.vecdot(product, product) for product in products], axis=0)


def _downhill(
    solved: Callable[[float], tuple[float, Ridge, np.ndarray]], start: float
) -> tuple[Ridge, np.ndarray]:
    """Step the penalty up, or else down, for as long as that lowers the error noticeably."""
    best, (lowest, highest) = solved(start), _PENALTY_RANGE
    for factor in _PENALTY_STEP, 1 / _PENALTY_STEP:
        while lowest <= (penalty := best[1].penalty * factor) <= highest:
            if (trial := solved(penalty))[0] >= best[0]:
                break
            best, gain = trial, 1 - trial[0] / best[0]
            if gain < 0.003:
                break
        if best[1].penalty != start:
            break
    return best[1:]


def first_log_odds(shares: np.ndarray) -> np.ndarray:
    """A start from which Newton's method for log loss does not overshoot."""
    return logit((shares + 0.5) / 2)


def newton_problem(log_odds: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The targets and weights whose least squares are one Newton step on the log loss."""
    chances = expit(log_odds)
    curvature = chances * (1 - chances) + _LEAST_CURVATURE
    return log_odds + (shares - chances) / curvature, curvature[:, 0]


def fit_log_odds(
    E: np.ndarray, shares: np.ndarray, weights: np.ndarray, landmarks: np.ndarray, penalty: float
) -> np.ndarray:
    """The coefficients of kernel logistic regression. It holds rows x landmarks numbers."""
    K, norm = kernel_features(E, landmarks), penalty * _norm_matrix(landmarks)
    log_odds = first_log_odds(shares)
    for _ in range(5):
        targets, curvature = newton_problem(log_odds, shares)
        root = np.sqrt(weights * curvature)[:, None]
        scaled = K * root
        whitener = whitener_of(scaled.T @ scaled + norm)
        coefficients = whitener.T @ (whitener @ (scaled.T @ (root * targets)))
        log_odds = K @ coefficients
    return coefficients
