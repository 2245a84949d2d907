"""Laplacian eigenmaps (Belkin and Niyogi 2003; new rows: Bengio and others 2003)."""

from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from nearwise.core.hints import MatrixLike
from nearwise.core.parameters import FINITE
from nearwise.core.registry import estimator
from nearwise.learn.fitting.run import atomic_fit
from nearwise.learn.geometry.directions import signs_of
from nearwise.learn.maps.base import documented
from nearwise.learn.maps.graph import Graph, GraphEmbedding, smoothest

_LIGHTEST = 1e-8  # of the heaviest edge's weight


@estimator
@documented
class LaplacianEigenmaps(GraphEmbedding):
    """Keep near rows near, by the smoothest functions on the graph of neighbours.

    Use it to show clusters or order in many rows. It does not keep distances, and on a long thin
    surface the later columns are only waves along the first.

    Parameters
    ----------
    {n_components, n_neighbors}
    bandwidth : float or None
        An edge of length d weighs ``exp(-d**2 / bandwidth)``, but at least 1e-8 of the heaviest, so
        that the graph holds together. With None, every edge weighs 1.
    {n_jobs}

    Attributes
    ----------
    {embedding_}
    eigenvalues_ : ndarray of shape (n_components,)
        The eigenvalue of each column, smallest first.
    affinity_matrix_ : sparse array of shape (n_distinct, n_distinct)
        The weights W between the distinct rows, in the order in which they first appear.
    edges_ : ndarray of shape (n_edges, 2)
        The ends of each edge, as numbers in `rows_`.
    weights_ : ndarray of shape (n_edges,)
        The weight of each edge.
    {rows_, distinct_, n_neighbors_, n_features_in_, feature_names_in_}

    See Also
    --------
    Isomap : Also keeps the distances along the surface.

    Notes
    -----
    **Objective.** With W the edge weights and Deg their sums by row, each column f minimises
    ``sum(W_ij * (f_i - f_j) ** 2)`` subject to ``f' Deg f = 1``, and is orthogonal under Deg to the
    constant and the earlier columns. So it solves ``(Deg - W) f = eigenvalue * Deg f``.

    **Cost.** It takes one neighbour search and one sparse eigenvalue problem, with O(n k) entries
    for n rows and k neighbours.

    References
    ----------
    Belkin and Niyogi (2003). Laplacian eigenmaps for dimensionality reduction and data
    representation. Neural Computation 15.

    Examples
    --------
    >>> import numpy as np
    >>> from nearwise import LaplacianEigenmaps
    >>> X = [[0.0], [2.1], [1.0], [4.6], [3.3]]
    >>> places = LaplacianEigenmaps(n_components=1, n_neighbors=1).fit_transform(X)
    >>> int(np.abs(places).argmin())  # The middle of the chain
    1
    """

    _own_rules: ClassVar = GraphEmbedding._own_rules | {"bandwidth": FINITE.or_(None)}

    n_components: int = 2
    n_neighbors: int | None = None
    bandwidth: float | None = None
    n_jobs: int | None = None

    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Place the rows on a map.

        {fit_on_nothing}
        """
        with atomic_fit(self):
            copies = self._keep_distinct(X)
            self.embedding_ = self._embed_graph(self._connected_graph())[copies]
        return self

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
        weights /= weights.sum(axis=1, keepdims=True)
        means = np.einsum("ik,ikp->ip", weights, self.embedding_[self.distinct_[near]])
        # The formula blows up toward an eigenvalue of 1, where the neighbours' mean must serve.
        return means / np.where(self.eigenvalues_ < 0.5, 1 - self.eigenvalues_, 1)
