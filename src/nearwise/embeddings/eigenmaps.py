"""Laplacian eigenmaps (Belkin and Niyogi 2003; new rows: Bengio and others 2003)."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from nearwise.embeddings.base import Embedding, signs_of
from nearwise.embeddings.graph import Graph, connected_graph, keep_distinct, place_by_neighbours
from nearwise.embeddings.laplacian import smoothest
from nearwise.fitting.run import atomic_fit
from nearwise.registry import estimator
from nearwise.validation.parameters import FINITE

_LIGHTEST = 1e-8  # of the heaviest edge's weight


@estimator
class LaplacianEigenmaps(Embedding):
    """Keep near rows near, by the smoothest functions on the graph of neighbours.

    With W the edge weights and Deg their sums by row, the columns f solve
    ``(Deg - W) f = eigenvalue * Deg f`` with ``f' Deg f = 1``. Distances are not kept, and on a
    long thin surface the later columns are only waves along the first.

    Parameters
    ----------
    n_components, n_neighbors, n_jobs
        As for `Isomap`.
    bandwidth : float, optional
        An edge of length d weighs ``exp(-d**2 / bandwidth)``, but at least 1e-8 of the heaviest,
        so that the graph holds together. By default every edge weighs 1.

    Attributes
    ----------
    embedding_ : array of shape (n_rows, n_components)
    eigenvalues_ : array of shape (n_components,)
    affinity_matrix_ : sparse array
        W, among the different rows in the order they first appear.
    """

    _own_rules: ClassVar = Embedding._own_rules | {"bandwidth": FINITE.or_(None)}

    n_components: int = 2
    n_neighbors: int | None = None
    bandwidth: float | None = None
    n_jobs: int | None = None

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Place the rows of `X`."""
        with atomic_fit(self):
            copies = keep_distinct(self, X)
            self.embedding_ = self._embed_graph(connected_graph(self))[copies]
        return self

    _place = place_by_neighbours

    def _embed_graph(self, graph: Graph) -> np.ndarray:
        if self.n_components >= graph.n_rows:
            raise ValueError(
                f"n_components={self.n_components} is over the limit of {graph.n_rows - 1}, one "
                "less than the different rows."
            )
        weights = np.exp(-(graph.lengths**2) / (self.bandwidth or np.inf))
        if np.median(weights) <= _LIGHTEST * weights.max() or weights.max() < 1e-100:
            raise ValueError(
                f"bandwidth={self.bandwidth} leaves most edges with no weight. Their typical "
                f"squared length is {np.median(graph.lengths) ** 2:.3g}; try that."
            )
        self.edges_, self.weights_ = graph.edges, np.maximum(weights, _LIGHTEST * weights.max())
        self.eigenvalues_, Y = smoothest(self.affinity_matrix_, self.n_components)
        return Y * signs_of(Y)

    @property
    def affinity_matrix_(self) -> sparse.csr_array:
        return Graph(self.edges_, self.weights_, len(self.rows_)).matrix(self.weights_)

    def _extend(self, X: np.ndarray, distances: np.ndarray, near: np.ndarray) -> np.ndarray:
        weights = np.exp((distances[:, :1] ** 2 - distances**2) / (self.bandwidth or np.inf))
        means = np.einsum(
            "ik,ikp->ip", weights / weights.sum(1)[:, None], self.embedding_[self.distinct_[near]]
        )
        # The formula blows up toward an eigenvalue of 1, where the neighbours' mean must serve.
        return means / np.where(self.eigenvalues_ < 0.5, 1 - self.eigenvalues_, 1)
