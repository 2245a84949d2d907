"""Solvers for convex problems whose structure L-BFGS on a map would not use."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import eigh, lapack
from scipy.optimize import Bounds, brentq, minimize

from nearwise.learn.solvers.progress import Progress

Emphasis = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""Margins -> the log of a mean of ``exp(-margin)``, and each term's share of it."""

LOSS_FLOOR = 0.01  # Below this mean, the comparisons are all but met.
_STALL_ROUNDS = 10  # A single round adds only one direction, and says little.
_WIDEST_STEP = 30.0  # in a typical margin, where a direction serves every comparison

_STALL_STEPS = 10  # Single steps along a kink gain too unevenly to judge by.

_BOLDEST = 32.0  # A higher power would leave little but the top direction.


def boost(
    emphasis: Emphasis,
    margins_of: Callable[[np.ndarray], np.ndarray],
    scatter_of: Callable[[np.ndarray], np.ndarray],
    start: np.ndarray,
    trace_weight: float,
    progress: Progress,
) -> np.ndarray:
    """Minimise ``emphasis + trace_weight * tr(M)`` from the factor `start`, and return M.

    `margins_of` takes a factor, and `scatter_of` gives the gradient in M for given shares.
    """
    M, margins = start.T @ start, margins_of(start)
    value, shares = emphasis(margins)
    losses = [value + trace_weight * np.trace(M)]
    while progress.may_step() and not progress.converged:
        lowest, direction = eigh(scatter_of(shares), subset_by_index=(0, 0))
        if is_useful := -lowest[0] > trace_weight + 1e-14:
            gains = margins_of(direction.T)
            weight = _best_weight(emphasis, margins, shares, gains, trace_weight)
            M += weight * direction @ direction.T
            margins += weight * gains
            value, shares = emphasis(margins)
        losses.append(value + trace_weight * np.trace(M))
        progress.record(losses[-1])
        earlier, now = np.exp(np.minimum([losses[-1 - _STALL_ROUNDS :][0], losses[-1]], 500))
        slow = len(losses) > _STALL_ROUNDS and earlier - now <= progress.tol * max(now, LOSS_FLOOR)
        progress.converged = bool(slow or not is_useful)
    return M


def _best_weight(
    emphasis: Emphasis, margins: np.ndarray, shares: np.ndarray, gains: np.ndarray, price: float
) -> float:
    known = {0.0: float(shares @ gains) - price}

    def profit(weight: float) -> float:
        if weight not in known:
            known[weight] = float(emphasis(margins + weight * gains)[1] @ gains) - price
        return known[weight]

    if known[0.0] <= 0:
        return 0.0
    most = _WIDEST_STEP / float(shares @ np.abs(gains))
    curvature = float(shares @ (gains - shares @ gains) ** 2)
    low, high = 0.0, min(most, 1.2 * known[0.0] / (curvature + 1e-300))
    while profit(high) > 0:
        if high == most:
            return most
        low, high = high, min(most, 2 * high)
    return brentq(profit, low, high, xtol=1e-9 * high)


def minimise_on_orthant(
    function: Callable[[np.ndarray, float], tuple[float, np.ndarray]],
    w: np.ndarray,
    progress: Progress,
) -> tuple[np.ndarray, float]:
    """`function` takes w and the width to round over. Return the best w and its true value."""
    best, lowest, width = w, function(w, 1e-30)[0], 1.0
    values: list[float] = []

    def after_step(intermediate_result: Any) -> None:
        values.append(intermediate_result.fun)
        progress.record(values[-1])
        gain = values[-1 - _STALL_STEPS] - values[-1] if len(values) > _STALL_STEPS else np.inf
        if gain <= progress.tol * values[-1] or not progress.may_step():
            raise StopIteration

    while progress.may_step():
        values.clear()
        options = {"maxiter": progress.max_iter, "ftol": 0, "gtol": 0, "maxcor": 30, "maxls": 40}
        w = minimize(
            function, w, args=(width,), method="L-BFGS-B", jac=True, bounds=Bounds(0),
            callback=after_step, options=options,
        ).x  # fmt: skip
        if (value := function(w, 1e-30)[0]) < lowest:
            best, lowest = w, value
        # Rounding widens each margin by up to half of the width.
        if width <= max(10 * progress.tol, 1e-7) and progress.may_step():
            progress.converged = True
            break
        width /= 10
    return best, lowest


def maximise(
    function: Callable[[np.ndarray], tuple[float, np.ndarray]], B: np.ndarray, progress: Progress
) -> np.ndarray:
    """Return a factor B of the best M. A vector stands for a diagonal matrix throughout.

    `function` gives g at ``B'B`` and F, twice its gradient. The step from B to ``B F`` never
    loses, and a higher power of F is tried while that keeps gaining. The optimum is at most
    ``sqrt(g * largest eigenvalue of F)``, which with a small last gain proves convergence.
    """
    B, power = B / np.linalg.norm(B), 1.0
    (value, F), gain = function(B), np.inf
    while True:
        spectrum, axes = (F, None) if B.ndim == 1 else np.linalg.eigh(F)
        progress.converged = bool(max(gain, np.sqrt(spectrum.max() / value)) - 1 <= progress.tol)
        if progress.converged or not progress.may_step():
            return B
        while True:
            growth = np.maximum(spectrum / spectrum.max(), 0) ** power
            # The floor lets a direction that was wrongly given up grow back.
            growth = np.maximum(growth, 1e-3) if power > 1 else growth
            trial = B * growth if axes is None else (B @ axes * growth) @ axes.T
            trial /= np.linalg.norm(trial)
            reached = function(trial)
            if power == 1 or reached[0] > value:
                break
            power = max(1.0, power / 4)
        gain = reached[0] / value
        B, (value, F), power = trial, reached, min(1.5 * power, _BOLDEST)
        progress.record(value)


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
