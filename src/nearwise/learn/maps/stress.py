"""Lower the stress of a map: by majorisation (SMACOF) at first, and then by L-BFGS.

With ``R'R`` the Laplacian of the weights, a step of SMACOF is half a gradient step in ``Z = R Y``.
L-BFGS runs in the same coordinates, and reaches SMACOF's stress in about a third of its steps.
"""

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from nearwise.core.workers import spans
from nearwise.learn.fitting.run import Run
from nearwise.learn.solvers.lbfgs import LBFGS, new_memory

_PLAIN_STEPS = 8  # They are safe while the map still changes its shape.
_STALL_STEPS = 3


def minimise_stress(
    Y: np.ndarray, D: np.ndarray, W: np.ndarray, run: Run
) -> tuple[np.ndarray, float]:
    """Return the map and its stress. One line of weights `W` stands for equal ones."""
    from nearwise.learn.maps.stress_kernels import pull_pairs, pull_pairs_in_plane

    pull = pull_pairs_in_plane if Y.shape[1] == 2 else pull_pairs
    n, progress = len(D), run.progress
    # The constant makes the Laplacian definite, and adds nothing while the map is centred.
    R = None if len(W) == 1 else cholesky(np.diag(W.sum(axis=1)) - W + W.mean())
    blocks = spans(n, max(1 + (1 << 19) // n, n // 64))

    def solved(A: np.ndarray, trans: str) -> np.ndarray:
        return A / np.sqrt(n) if R is None else solve_triangular(R, A, trans, check_finite=False)

    def stress(Z: np.ndarray) -> tuple[float, np.ndarray]:
        Y = np.ascontiguousarray(solved(Z, "N"))
        anchors = Y.T.copy()
        parts = run.workers.map(lambda b: pull(Y, anchors, D, W, b.start, b.stop), blocks)
        forces = np.sum([part for _, part in parts], axis=0).T
        return sum(value for value, _ in parts), 2 * (Z - solved(forces, "T"))

    Y, memory = Y - Y.mean(axis=0), new_memory()
    solver = LBFGS(stress, np.sqrt(n) * Y if R is None else R @ Y, memory)
    values, rounding = [solver.value], 1e-26 * n * W.sum() / len(W)
    while not progress.converged and progress.may_step():
        if len(values) <= _PLAIN_STEPS or not solver.step():
            before = solver.gradient
            solver.follow(stress, solver.x - before / 2)
            s, y = -before / 2, solver.gradient - before
            if np.vdot(s, y) > 0 and len(values) > _PLAIN_STEPS // 2:
                memory.append((s, y, float(np.vdot(s, y))))
        values.append(solver.value)
        progress.record(solver.value)
        recent = values[-1 - _STALL_STEPS :]
        gain = (recent[0] - recent[-1]) / (len(recent) - 1)
        progress.converged = gain <= progress.tol * solver.value + rounding
    return solved(solver.x, "N"), solver.value
