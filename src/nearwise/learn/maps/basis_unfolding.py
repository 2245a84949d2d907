"""MVU for many rows: solve it in a few smooth functions on the graph, then free every row.

The first part follows Weinberger, Sha, Zhu and Saul (2006). The second is an augmented Lagrangian
on a few coordinates (Burer and Monteiro 2003), with the graph's Laplacian as preconditioner, which
carries a pull from one end of the graph to the other in a single step.
"""

import numpy as np
from scipy import optimize, sparse

from nearwise.learn.maps.graph import Graph
from nearwise.learn.maps.laplacian import inverse_of, smoothest
from nearwise.learn.solvers.lbfgs import LBFGS
from nearwise.learn.solvers.progress import Progress

_BASIS, _SPARE_COLUMNS = 20, 4
_ROUND, _STIFFENING = 50, 2.0  # steps between updates of the tensions; the penalty's growth
_FIRST_STRAIN = 0.1
_SHORTEST = 1e-4  # of the mean squared length


def unfold_in_basis(
    graph: Graph, squares: np.ndarray, n_components: int, progress: Progress
) -> np.ndarray:
    n, m = graph.n_rows, len(squares)
    signs = np.tile([1.0, -1.0], m) / np.repeat(np.sqrt(np.maximum(squares, _SHORTEST)), 2)
    # Each line of ``stretch @ Y`` is an edge over its length in X.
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
        progress.converged = (
            worst <= progress.tol and abs(trace - last_trace) <= progress.tol / 10 * trace
        )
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
    whitening = np.linalg.inv(
        np.linalg.cholesky(U.T @ U / len(U) + 1e-12 * np.eye(size) * np.mean(U**2))
    ).T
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
