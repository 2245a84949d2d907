"""A graph's Laplacian: its inverse where that is affordable, and its smoothest eigenvectors."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import LinearOperator, eigsh, splu

_DENSE_UP_TO = 400  # rows
_WIDEST_FRONT = 3000  # rows


def inverse_of(A: sparse.csr_array) -> Callable[[np.ndarray], np.ndarray] | None:
    """A solver for the positive definite `A`, unless its factor would fill in too much.

    The factor is dense across the graph's widest cut, which a breadth-first front estimates.
    """
    hops = dijkstra(abs(A), indices=0, unweighted=True).astype(int)
    if np.bincount(hops).max() > _WIDEST_FRONT:
        return None
    options = {"SymmetricMode": True}
    return splu(A.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).solve


def smoothest(W: sparse.csr_array, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` lowest pairs of ``Lap(W) f = value Deg f`` after the constant one."""
    n, roots = W.shape[0], np.sqrt(W.sum(axis=1))
    identity, scaled = sparse.eye_array(n, format="csr"), sparse.diags_array(1 / roots)
    A, constant = identity - scaled @ W @ scaled, roots / np.linalg.norm(roots)

    def varying(v: np.ndarray) -> np.ndarray:
        return v - constant * (constant @ v)

    if n <= _DENSE_UP_TO or count > n / 4:
        dense = A.toarray() + 3 * np.outer(constant, constant)  # The others are at most 2.
        vectors = eigh(dense, subset_by_index=(0, count - 1))[1]
    else:
        # Long graphs have crowded eigenvalues and cheap factors. Compact ones have neither.
        apply = inverse_of(A + 1e-10 * identity) or (2 * identity - A).dot
        operator = LinearOperator((n, n), lambda v: varying(apply(varying(v))), dtype=float)
        start = varying(np.random.default_rng(0).normal(size=n))
        vectors = eigsh(operator, count, which="LA", v0=start, ncv=2 * count + 20, tol=1e-10)[1]
    values = np.sum(vectors * (A @ vectors), axis=0)
    order = np.argsort(values, kind="stable")
    return values[order], vectors[:, order] / roots[:, None]
