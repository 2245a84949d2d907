"""The two solvers of MVU's semidefinite programme."""

import numpy as np
from scipy import optimize, sparse
from scipy.linalg import LinAlgError, cho_factor, cho_solve, cholesky, eigvalsh, helmert, lapack

from nearwise.learn.maps.graph import Graph, inverse_of, smoothest
from nearwise.learn.solvers.lbfgs import LBFGS
from nearwise.learn.solvers.progress import Progress

# A few smooth functions give the coarse shape, and spare columns let a fold open out.
_BASIS, _SPARE_COLUMNS = 20, 4
_ROUND, _STIFFENING = 50, 2.0  # steps between updates of the tensions; the penalty's growth
_FIRST_STRAIN = 0.1
_SHORTEST = 1e-4  # of the mean squared length


def unfold_exactly(
    edges: np.ndarray, squares: np.ndarray, n: int, progress: Progress
) -> tuple[np.ndarray, float]:
    """Return coordinates and a bound on the best trace, by a primal-dual interior-point method.

    With K = Q A Q' and a unit vector u for each edge: maximise tr(A) with ``u'Au <= b`` and A
    positive semidefinite. The dual minimises b'w with w >= 0 and ``Z = sum(w uu') - I`` positive
    semidefinite. Each constraint has rank 1, so the Newton system is a product of two small
    matrices, entry by entry. The direction is HKM's, with Mehrotra's corrector.
    """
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

    def longest_step(under: np.ndarray, dM: np.ndarray, v: np.ndarray, dv: np.ndarray) -> float:
        """How far a step can go before it leaves the cone."""
        lowest = eigvalsh(under @ dM @ under.T, subset_by_index=(0, 0))[0]
        return 1 / max(-lowest, -(dv / v).min(), 1e-9)

    dA, ds, dZ, dw = direction(np.zeros_like(A), np.zeros_like(w))
    primal, dual = (
        min(1, longest_step(under_A, dA, slack, ds)),
        min(1, longest_step(under_Z, dZ, w, dw)),
    )
    gap = np.vdot(A, Z) + slack @ w
    hoped = np.vdot(A + primal * dA, Z + dual * dZ) + (slack + primal * ds) @ (w + dual * dw)
    mu = min(1, hoped / gap) ** 2 * gap / (len(A) + len(w))
    share = 0.9 + 0.08 * min(primal, dual)
    dA, ds, dZ, dw = direction(mu * inverse - dA @ dZ @ inverse, (mu - ds * dw) / w)
    primal = min(1, share * longest_step(under_A, dA, slack, ds))
    dual = min(1, share * longest_step(under_Z, dZ, w, dw))
    return A + primal * dA, slack + primal * ds, w + dual * dw


def unfold_in_basis(
    graph: Graph, squares: np.ndarray, n_components: int, progress: Progress
) -> np.ndarray:
    """For many rows: solve in a few smooth functions on the graph, then free every row.

    The first part follows Weinberger, Sha, Zhu and Saul (2006). The second is an augmented
    Lagrangian on a few coordinates (Burer and Monteiro 2003), with the graph's Laplacian as
    preconditioner, which carries a pull from one end of the graph to the other in a single step.
    """
    n, m = graph.n_rows, len(squares)
    signs = np.tile([1.0, -1.0], m) / np.repeat(np.sqrt(np.maximum(squares, _SHORTEST)), 2)
    # Each row of ``stretch @ Y`` is an edge over its length in X.
    stretch = sparse.csr_array((signs, graph.edges.ravel(), np.arange(0, 2 * m + 1, 2)), (m, n))
    allowed, gather = np.minimum(squares / _SHORTEST, 1), stretch.T.tocsr()
    Y = _smooth_start(graph, stretch, allowed, n_components + _SPARE_COLUMNS)
    laplacian = gather @ stretch
    degrees = laplacian.diagonal()
    solve = inverse_of(laplacian + sparse.diags_array(1e-11 * degrees))

    def precondition(G: np.ndarray) -> np.ndarray:
        step = solve(G) if solve else G / degrees[:, None]
        return step - step.mean(axis=0)

    # At the optimum, the tensions in the edges add up to the trace.
    tensions, stiffness = np.zeros(m), np.vdot(Y, Y) / m / _FIRST_STRAIN

    def strains(Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        edges = stretch @ Y
        return edges, np.einsum("ij,ij->i", edges, edges) - allowed

    def lagrangian(Y: np.ndarray) -> tuple[float, np.ndarray]:
        edges, strain = strains(Y)
        pull = np.maximum(tensions + stiffness * strain, 0)
        edges *= pull[:, None]
        return pull @ pull / (2 * stiffness) - np.vdot(Y, Y), 2 * (gather @ edges - Y)

    solver, trace, worst = LBFGS(lagrangian, Y, precondition=precondition), np.inf, np.inf
    while not progress.converged and progress.may_step():
        for _ in range(_ROUND):
            moved = solver.step()
            progress.record(float(np.vdot(solver.x, solver.x)))
            if not (moved and progress.may_step()):
                break
        Y, (last_trace, last_worst) = solver.x, (trace, worst)
        strain = strains(Y)[1]
        trace, worst = np.vdot(Y, Y), strain.max()
        is_steady = abs(trace - last_trace) <= progress.tol / 10 * trace
        progress.converged = worst <= progress.tol and is_steady
        tensions = np.maximum(tensions + stiffness * strain, 0)
        if worst > max(progress.tol, last_worst / 2):
            stiffness *= _STIFFENING
        solver.follow(lagrangian, Y)
    return Y


def _smooth_start(
    graph: Graph, stretch: sparse.csr_array, allowed: np.ndarray, count: int
) -> np.ndarray:
    """Trade the trace against squared strain, among maps in the span of a few eigenvectors."""
    size = min(graph.n_rows - 1, max(_BASIS, count))
    Q = smoothest(graph.matrix(np.ones(len(allowed))), size)[1]
    Q -= Q.mean(axis=0)
    sample = slice(None, None, 1 + len(allowed) // 30_000)
    U, allowed = stretch[sample] @ Q, allowed[sample]
    scatter = U.T @ U / len(U) + 1e-12 * np.eye(size) * np.mean(U**2)
    whitening = np.linalg.inv(np.linalg.cholesky(scatter)).T
    U, Q = U @ whitening, Q @ whitening
    spread = Q.T @ Q
    spread *= _FIRST_STRAIN / np.linalg.eigvalsh(spread)[-1]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        B = flat.reshape(size, size)
        edges = U @ B
        strain = np.vecdot(edges, edges) - allowed
        value = strain @ strain / (2 * len(U)) - np.vdot(B, spread @ B)
        return value, 2 * (U.T @ (edges * strain[:, None]) / len(U) - spread @ B).ravel()

    options = {"maxiter": 200}
    start = np.eye(size).ravel() / np.sqrt(size)
    B = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    axes, lengths, _ = np.linalg.svd(Q @ B.reshape(size, size), full_matrices=False)
    # A column that starts at 0 would stay there.
    return axes[:, :count] * np.maximum(lengths[:count], 1e-3 * lengths[0])
