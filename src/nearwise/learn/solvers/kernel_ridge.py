"""Kernel ridge regression on landmarks, and the recursive feature machine that is built on it.

The kernel is Laplace's, exp(-distance). With every row a landmark it is the exact method.
Otherwise memory is linear in the rows.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.spatial.distance import cdist
from scipy.special import expit, logit

from nearwise.core.workers import Workers, spans

SPREAD = 0.5
"""The root mean square distance between rows that suits the kernel."""
USUAL_PENALTY = 0.3  # near the middle of the range below, by ratio
# The error changes slowly with the penalty, so long steps do. The range runs from nearly
# interpolating to nearly constant.
_PENALTY_STEP, _PENALTY_RANGE = 4.0, (1e-3, 50.0)
# Sizes that keep the kernel in the cache, the products efficient and the partial sums few.
_CACHE_CELLS, _BLOCK_ROWS, _MOST_PARTS = 1 << 16, 2048, 8
_LEAST_CURVATURE = 0.004  # Or a sure row that is wrong would get a huge target.
_COINCIDING = 1 - 1e-4  # the kernel of two landmarks

# A sample gives the mean product well, in blocks that stay in the cache.
_GRADIENT_ROWS, _GRADIENT_BLOCK = 2048, 256
_SAME_PLACE = 1e-5  # Distances by product are too rough below this.
_SETTLED = 2.0  # a factor by which the penalty changes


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
    sides, rows = np.zeros((E.shape[1] + 2, K.shape[1])), np.ones((len(E), E.shape[1] + 2))
    sides[:-2, :-1], sides[-2, :-1] = -2 * landmarks.T, 1
    sides[-1, :-1] = np.vecdot(landmarks, landmarks)
    rows[:, :-2], rows[:, -2] = E, np.vecdot(E, E)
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
    # With few landmarks for the rows, no leverage is so near 1 that float32 would lose the rest.
    rough = K.astype(np.float32 if len(E) > 3 * len(landmarks) else float, copy=False)
    halves = rough[: len(K) // 2], rough[len(K) // 2 :]

    def solved(penalty: float) -> tuple[Ridge, np.ndarray]:
        whitener = whitener_of(gram + penalty * norm)
        ridge = Ridge(landmarks, whitener.T @ (whitener @ right), whitener, penalty)
        factor = whitener.astype(rough.dtype, copy=False)
        leverage = np.concatenate(workers.map(lambda half: _squares(half, factor), halves))
        kept = np.maximum(1 - weights[probe.rows] * leverage, 1e-9)[:, None]
        return ridge, (Y[probe.rows] - K @ ridge.coefficients) / kept

    return solved(_least_penalty(lambda p: probe.error(solved(p)[1]), start) if len(K) else start)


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
    K = kernel_features(np.vstack([landmarks, landmarks[:1]]), landmarks)
    K[-1] = K[:, -1] = 0
    np.fill_diagonal(K[:-1], 1)
    # Products get a distance near 0 only to 1e-8, which would leave the matrix indefinite.
    close = np.flatnonzero(np.count_nonzero(K > _COINCIDING, axis=1) > 1)
    K[np.ix_(close, close)] = np.exp(-cdist(landmarks[close], landmarks[close]))
    return K


def whitener_of(matrix: np.ndarray) -> np.ndarray:
    """The lower triangular W whose W'W is the inverse of `matrix`, which is overwritten."""
    matrix[np.diag_indices_from(matrix)] += 1e-13 * matrix.trace()  # Landmarks may coincide.
    return lapack.dtrtri(np.linalg.cholesky(matrix).T, overwrite_c=1)[0].T


def _squares(K: np.ndarray, whitener: np.ndarray) -> np.ndarray:
    """The squared length of each row of `K @ whitener.T`, passing over most of the zeros."""
    parts = spans(len(whitener), 192)
    products = (K[:, : part.stop] @ whitener[part, : part.stop].T for part in parts)
    return np.sum([np.vecdot(product, product) for product in products], axis=0)


def _least_penalty(error_at: Callable[[float], float], start: float) -> float:
    """Step downhill until a penalty beats both its neighbours, and take their parabola's foot.

    So the answer moves smoothly with the data, and does not jump from one step to the next.
    """
    error_of = cache(lambda step: error_at(start * _PENALTY_STEP**step))
    step, direction = 0, 1 if error_of(1) < error_of(0) else -1
    while error_of(step + direction) < error_of(step):
        step += direction
        if not _PENALTY_RANGE[0] < (penalty := start * _PENALTY_STEP**step) < _PENALTY_RANGE[1]:
            return penalty
    below, middle, above = map(error_of, (step - 1, step, step + 1))
    shift = (below - above) / (2 * (below + above - 2 * middle) or 1)
    return start * _PENALTY_STEP ** (step + shift)


def first_log_odds(shares: np.ndarray) -> np.ndarray:
    """A start from which Newton's method for log loss does not overshoot."""
    return logit((shares + 0.5) / 2)


def newton_problem(log_odds: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The targets and weights whose least squares are one Newton step on the log loss."""
    chances = expit(log_odds)
    curvature = chances * (1 - chances) + _LEAST_CURVATURE
    return log_odds + (shares - chances) / curvature, curvature[:, 0]


def fit_log_odds(
    E: np.ndarray,
    shares: np.ndarray,
    weights: np.ndarray,
    landmarks: np.ndarray,
    workers: Workers,
    penalty: float,
) -> tuple[Ridge, np.ndarray]:
    """Kernel logistic regression by a few of Newton's steps, and the log odds that it gives."""
    log_odds = first_log_odds(shares)
    for _ in range(5):
        targets, curvature = newton_problem(log_odds, shares)
        ridge, _ = fit_ridge(E, targets, weights * curvature, landmarks, workers, penalty)
        log_odds = ridge.predict(E, workers)
    return ridge, log_odds


class Round(NamedTuple):
    """A map `L`, and the regression that was fitted on the rows `E` that it gives."""

    L: np.ndarray
    E: np.ndarray
    ridge: Ridge


class FeatureMachine(NamedTuple):
    """The rows `Z` are centred, distinct, and in random order, so the first make a fair sample."""

    Z: np.ndarray
    Y: np.ndarray
    weights: np.ndarray
    n_landmarks: int
    workers: Workers
    n_probed: int = 0
    """The rows that tune each round's penalty. With none, it stays the usual one."""
    most_directions: int | None = None

    def fit(self, L: np.ndarray, penalty: float = USUAL_PENALTY) -> Round:
        """`L` is first brought to the kernel's scale."""
        E = self.Z @ L.T
        E *= (scale := scale_for_kernel(E))
        probe = Probe(np.arange(len(E))[: self.n_probed], self.weights[: self.n_probed])
        landmarks = E[: self.n_landmarks]
        ridge, _ = fit_ridge(E, self.Y, self.weights, landmarks, self.workers, penalty, probe)
        return Round(scale * L, E, ridge)

    def next_map(self, last: Round, power: float, *, diagonal: bool) -> np.ndarray:
        """An L whose L'L is the mean outer product of the last fit's gradients, to this power."""
        rows = slice(_GRADIENT_ROWS)
        inner = gradient_products(last.E[rows], self.weights[rows], last.ridge, self.workers)
        if diagonal:
            values = np.sum(last.L * (inner @ last.L), axis=0)
            axes = np.eye(len(values))
        elif 2 * len(last.L) < last.L.shape[1]:  # The gradients lie in the span of its few rows.
            span, small = np.linalg.qr(last.L.T)
            values, axes = np.linalg.eigh(small @ inner @ small.T)
            axes = span @ axes
        else:
            values, axes = np.linalg.eigh(last.L.T @ inner @ last.L)
        values = np.where(values > 1e-12 * values.max(), values, 0)
        order = np.argsort(-values, kind="stable")[: self.most_directions]
        return (axes * values ** (power / 2)).T[np.sort(order) if diagonal else order]

    def rounds(self, last: Round, power: float, *, diagonal: bool) -> Iterator[Round]:
        """The penalty is tuned until it settles, since tuning takes half of a round's time."""
        machine = self
        while True:
            penalty = last.ridge.penalty
            last = machine.fit(self.next_map(last, power, diagonal=diagonal), penalty)
            if 1 / _SETTLED < last.ridge.penalty / penalty < _SETTLED:
                machine = self._replace(n_probed=0)
            yield last


def gradient_products(
    E: np.ndarray, weights: np.ndarray, ridge: Ridge, workers: Workers
) -> np.ndarray:
    """Sum the weighted outer products of each target's gradient at each of the rows `E`.

    A gradient is the sum over landmarks c of ``a * exp(-d) / d * (c - e)``.
    """
    C, A = ridge.landmarks, ridge.coefficients[:-1]
    is_narrow = (A.shape[1] - 1) * C.shape[1] <= 2 * len(C)
    overlap = None if is_narrow else A @ A.T

    def of_block(rows: slice) -> np.ndarray:
        D, own, root = distances(E[rows], C), E[rows], np.sqrt(weights[rows, None])
        # The kernel has a corner at a landmark, and no gradient there.
        W = root * np.exp(-D) / np.where(D > _SAME_PLACE, D, np.inf)
        if overlap is None:
            gradients = np.vstack([W @ (a[:, None] * C) - (W @ a)[:, None] * own for a in A.T])
            return gradients.T @ gradients
        # Multiplied out, the sum costs no more for many targets than for one.
        mixed = W * (W @ overlap)
        cross = own.T @ (mixed @ C)
        spread = own.T @ (mixed.sum(axis=1, keepdims=True) * own)
        return C.T @ (overlap * (W.T @ W)) @ C - cross - cross.T + spread

    size = _GRADIENT_BLOCK if is_narrow else 4 * _GRADIENT_BLOCK
    return np.sum(workers.map(of_block, spans(len(E), size)), axis=0)
