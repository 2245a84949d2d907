"""The graph of each row's nearest rows, its Laplacian, and the embeddings that start from it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import eigh
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import LinearOperator, eigsh, splu
from scipy.spatial import KDTree

from nearwise.core.notices import warn
from nearwise.core.workers import Workers
from nearwise.engine.hashes import row_hashes
from nearwise.engine.lookup import Lookup
from nearwise.learn.maps.base import Embedding
from nearwise.supervise.sampling import linked_groups

_USUAL_NEIGHBOURS = 10  # Fewer would split the graph, and more would cut across folds.
_TREE_COLUMNS = 8  # Up to here a tree beats the engine's search of all pairs.

_DENSE_UP_TO = 400  # rows, up to which a dense solver is as quick as an iterative one
_WIDEST_FRONT = 3000  # rows, whose dense block of the factor takes about 70 MB


class Graph(NamedTuple):
    """Each edge once, from the earlier row to the later."""

    edges: np.ndarray
    lengths: np.ndarray
    n_rows: int

    def matrix(self, values: np.ndarray) -> sparse.csr_array:
        half = sparse.coo_array((values, tuple(self.edges.T)), shape=(self.n_rows,) * 2)
        return sparse.csr_array(half + half.T)


class GraphEmbedding(Embedding):
    """A map that is drawn from the graph, and places new rows by their neighbours."""

    def _keep_distinct(self, X: Any) -> np.ndarray:
        """Set `rows_`, `distinct_` and `n_neighbors_`, and return each row's index in `rows_`.

        Repeated rows count once, or they would be each other's only neighbours.
        """
        X = self._rows(X, reset=True)
        self.distinct_, copies = _distinct(X)
        self.rows_, n = X[self.distinct_], len(self.distinct_)
        self.n_neighbors_ = self.n_neighbors or min(_USUAL_NEIGHBOURS, n - 1)
        if self.n_neighbors_ >= n:
            rows = "different rows" if n < len(X) else "rows"
            raise ValueError(
                f"n_neighbors={self.n_neighbors} is too many: X has {n} {rows}, so each has "
                f"{n - 1} others."
            )
        return copies

    def _connected_graph(self) -> Graph:
        X, k, n = self.rows_, self.n_neighbors_, len(self.rows_)
        distances, near = _nearest(X, X, k + 1, self.n_jobs)
        edges = np.column_stack([np.repeat(np.arange(n), k + 1), near.ravel()])
        lengths, parts = distances.ravel(), linked_groups(edges, n)
        if parts.any():
            sizes = sorted(np.bincount(parts).tolist(), reverse=True)
            listed = ", ".join(map(str, sizes[:-1][:5])) + (", ..." if len(sizes) > 6 else "")
            warn(
                f"The neighbour graph has {len(sizes)} components, of {listed} and {sizes[-1]} "
                f"rows. {type(self).__name__} joined them by their shortest links, so do not trust "
                f"how they lie to each other. Raise n_neighbors above {k}, or embed each by itself."
            )
        while parts.any():
            links, spans = _shortest_links(X, parts, self.n_jobs)
            edges, lengths = np.vstack([edges, links]), np.concatenate([lengths, spans])
            parts = linked_groups(parts[links], parts.max() + 1)[parts]
        edges.sort(axis=1)
        first = np.unique(edges[:, 0] * n + edges[:, 1], return_index=True)[1]
        first = first[edges[first, 0] < edges[first, 1]]
        # A sparse matrix would drop an edge whose length underflowed.
        lengths = np.maximum(lengths[first], 1e-14 * lengths.max())
        return Graph(edges[first].astype(np.int32), lengths, n)

    def _place(self, X: Any) -> np.ndarray:
        """A subclass's `_extend` takes new rows, and their neighbours' distances and numbers."""
        X = self._rows(X)
        distances, near = _nearest(self.rows_, X, self.n_neighbors_, self.n_jobs)
        places, new = self.embedding_[self.distinct_[near[:, 0]]], distances[:, 0] > 0
        if new.any():
            places[new] = self._extend(X[new], distances[new], near[new])
        return places


def _distinct(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first of each kind of row, and each row's index among those."""
    kinds = pd.factorize(row_hashes(X))[0]
    if kinds.max() + 1 < len(X):
        kinds = pd.factorize(np.unique(X, axis=0, return_inverse=True)[1].ravel())[0]
    return np.unique(kinds, return_index=True)[1], kinds


def _nearest(
    rows: np.ndarray, queries: np.ndarray, k: int, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    if rows.shape[1] > _TREE_COLUMNS:
        return Lookup(rows, n_jobs).nearest(queries, k)
    with Workers(n_jobs) as workers:
        return KDTree(rows).query(queries, range(1, k + 1), workers=workers.count)


def _shortest_links(
    X: np.ndarray, parts: np.ndarray, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The shortest edge out of each part but the largest, and its length."""
    asking = parts != np.bincount(parts).argmax()
    lengths, heads = np.full(len(X), np.inf), np.zeros(len(X), int)
    # The numbers of any two parts differ in some bit, so a few searches cover every pair of them.
    for bit in range(int(parts.max()).bit_length()):
        for side in (has_bit := (parts >> bit) % 2 == 1), ~has_bit:
            queries, others = np.flatnonzero(side & asking), np.flatnonzero(~side)
            if len(queries):
                gaps, near = (found[:, 0] for found in _nearest(X[others], X[queries], 1, n_jobs))
                closer = gaps < lengths[queries]
                lengths[queries[closer]] = gaps[closer]
                heads[queries[closer]] = others[near[closer]]
    tails = pd.Series(lengths)[asking].groupby(parts[asking]).idxmin().to_numpy()
    return np.column_stack([tails, heads[tails]]), lengths[tails]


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
