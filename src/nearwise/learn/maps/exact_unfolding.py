"""MVU's semidefinite programme, by a primal-dual interior-point method.

With K = Q A Q' and a unit vector u for each edge: maximise tr(A) with ``u'Au <= b`` and A
positive semidefinite. The dual minimises b'w with w >= 0 and ``Z = sum(w uu') - I`` positive
semidefinite. Each constraint has rank 1, so the Newton system is a product of two small matrices,
entry by entry. The direction is HKM's, with Mehrotra's corrector.
"""

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve, cholesky, eigvalsh, helmert, lapack

from nearwise.learn.solvers.progress import Progress


def unfold_exactly(
    edges: np.ndarray, squares: np.ndarray, n: int, progress: Progress
) -> tuple[np.ndarray, float]:
    """Return coordinates, and a bound on the best trace. Every step is feasible on both sides."""
    Q = helmert(n).T
    U, b = (Q[edges[:, 0]] - Q[edges[:, 1]]) / np.sqrt(2), np.maximum(squares, 1e-9) / 2
    identity, m = np.eye(n - 1), len(b)
    # The dual starts feasible. The primal starts large, and reaches its edges on the way.
    w = np.full(m, 2 / eigvalsh(U.T @ U, subset_by_index=(0, 0))[0])
    A, slack = identity * b.mean() * np.sqrt(n), np.full(m, b.mean() * np.sqrt(n))
    while True:
        trace, bound, excess = np.trace(A), b @ w, np.vecdot(U @ A, U) - b
        error = max(abs(bound - trace) / bound, (excess / np.maximum(b, 1e-4)).max())
        progress.converged = error <= progress.tol
        if progress.converged or not progress.may_step():
            break
        try:
            A, slack, w = _step(U, b, A, slack, w)
        except LinAlgError:  # Rounding has the last word.
            progress.stuck = True
            break
        progress.record(float(np.trace(A)))
    values, vectors = np.linalg.eigh(A)
    return Q @ (vectors * np.sqrt(np.maximum(values, 0))), float(bound)


def _step(
    U: np.ndarray, b: np.ndarray, A: np.ndarray, slack: np.ndarray, w: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    Z = U.T * w @ U - np.eye(len(A))
    root_A, root_Z = (cholesky(matrix, lower=True) for matrix in (A, Z))
    under_A, under_Z = (lapack.dtrtri(root, lower=1)[0] for root in (root_A, root_Z))
    inverse, P, R = under_Z.T @ under_Z, U @ root_A, U @ under_Z.T
    system = P @ P.T
    system *= R @ R.T
    system[np.diag_indices_from(system)] *= 1 + 1e-13
    system[np.diag_indices_from(system)] += slack / w
    factor = cho_factor(system.T, overwrite_a=True, check_finite=False)

    def direction(target: np.ndarray, slack_target: np.ndarray) -> tuple[np.ndarray, ...]:
        dw = cho_solve(factor, np.vecdot(U @ target, U) + slack_target - b, check_finite=False)
        dZ = U.T * dw @ U
        dA = target - A - A @ dZ @ inverse
        return (dA + dA.T) / 2, slack_target - slack - slack * dw / w, dZ, dw

    def reach(under: np.ndarray, dM: np.ndarray, v: np.ndarray, dv: np.ndarray) -> float:
        """How far a step can go before it leaves the cone."""
        lowest = eigvalsh(under @ dM @ under.T, subset_by_index=(0, 0))[0]
        return 1 / max(-lowest, -(dv / v).min(), 1e-9)

    dA, ds, dZ, dw = direction(np.zeros_like(A), np.zeros_like(w))
    primal, dual = min(1, reach(under_A, dA, slack, ds)), min(1, reach(under_Z, dZ, w, dw))
    gap = np.vdot(A, Z) + slack @ w
    hoped = np.vdot(A + primal * dA, Z + dual * dZ) + (slack + primal * ds) @ (w + dual * dw)
    mu = min(1, hoped / gap) ** 2 * gap / (len(A) + len(w))
    share = 0.9 + 0.08 * min(primal, dual)
    dA, ds, dZ, dw = direction(mu * inverse - dA @ dZ @ inverse, (mu - ds * dw) / w)
    primal = min(1, share * reach(under_A, dA, slack, ds))
    dual = min(1, share * reach(under_Z, dZ, w, dw))
    return A + primal * dA, slack + primal * ds, w + dual * dw
