"""Build M from one direction at a time, each with the weight that helps most."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import brentq

from nearwise.learn.solvers.progress import Progress

Emphasis = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""Margins -> the log of a mean of ``exp(-margin)``, and each term's share of it."""

LOSS_FLOOR = 0.01  # Below this mean, the comparisons are all but met.
_STALL_ROUNDS = 10
_WIDEST_STEP = 30.0  # in a typical margin, where a direction serves every comparison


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
