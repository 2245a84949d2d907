"""Minimise a convex function with kinks over w >= 0, by rounding the kinks less and less."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import Bounds, minimize

from nearwise.learn.solvers.progress import Progress

_STALL_STEPS = 10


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
