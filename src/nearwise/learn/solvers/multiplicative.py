"""Maximise a concave g(M) of degree one half over positive semidefinite M of trace 1."""

from collections.abc import Callable

import numpy as np

from nearwise.learn.solvers.progress import Progress

_BOLDEST = 32.0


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
