"""Isomap (Tenenbaum, de Silva and Langford 2000; landmarks: de Silva and Tenenbaum 2002)."""

from typing import Self

import numpy as np
from scipy.sparse.csgraph import dijkstra

from nearwise.core.hints import MatrixLike, Seed
from nearwise.core.memory import require_memory
from nearwise.core.registry import estimator
from nearwise.core.workers import spans
from nearwise.learn.fitting.run import atomic_fit
from nearwise.learn.maps.base import documented
from nearwise.learn.maps.distances import choose_landmarks, scale, warn_of_empty_columns
from nearwise.learn.maps.graph import Graph, GraphEmbedding

_USUAL_LANDMARKS = 128  # Each costs a search of the whole graph, and a map needs few.


@estimator
@documented
class Isomap(GraphEmbedding):
    """Keep the distances along the data's surface, measured by paths between near rows.

    Use it to flatten data that lie on a curved sheet. One edge that cuts across a fold spoils the
    map, and holes in the sheet distort it.

    Parameters
    ----------
    {n_components, n_neighbors}
    n_landmarks : int, "auto" or None
        The number of random rows from which paths are measured. None takes all rows. "auto" does so
        up to 4,000 rows, and takes 128 beyond that.
    {random_state, n_jobs}

    Attributes
    ----------
    {embedding_, eigenvalues_}
    geodesics_ : ndarray of shape (n_distinct, n_landmarks)
        The length of the shortest path from each distinct row to each landmark.
    landmarks_ : ndarray of int
        The numbers of the landmarks in `rows_`.
    projection_ : ndarray of shape (n_landmarks, n_components)
        The matrix that maps a row's squared path lengths to its place.
    offset_ : ndarray of shape (n_components,)
        What is added to that product.
    {rows_, distinct_, n_neighbors_, n_features_in_, feature_names_in_}

    See Also
    --------
    MVU : Keeps only the distances between neighbours, so holes distort it less.

    Notes
    -----
    **Objective.** It is that of `ClassicalMDS`, on the lengths of the shortest paths in the graph
    that joins each row to its neighbours.

    **Cost.** For n rows, k neighbours and r landmarks, it takes one neighbour search, O(r n (k +
    log n)) time for the paths, and O(r n) memory.

    References
    ----------
    Tenenbaum, de Silva and Langford (2000). A global geometric framework for nonlinear
    dimensionality reduction. Science 290.

    de Silva and Tenenbaum (2002). Global versus local methods in nonlinear dimensionality
    reduction. NIPS.

    Examples
    --------
    The ends of a half circle of radius 1 are 2 apart, but about 3.1 apart along it.

    >>> import numpy as np
    >>> from nearwise import Isomap
    >>> angles = np.linspace(0, np.pi, 30)
    >>> X = np.column_stack([np.cos(angles), np.sin(angles)])
    >>> places = Isomap(n_components=1, n_neighbors=2).fit_transform(X)
    >>> round(float(np.ptp(places)), 1)
    3.1
    """

    n_components: int = 2
    n_neighbors: int | None = None
    n_landmarks: int | str | None = "auto"
    random_state: Seed = 0
    n_jobs: int | None = None

    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Place the rows on a map.

        {fit_on_nothing}
        """
        with atomic_fit(self):
            copies = self._keep_distinct(X)
            n = len(self.rows_)
            self.landmarks_ = choose_landmarks(self, n, _USUAL_LANDMARKS, n_tables=3)
            m = len(self.landmarks_)
            require_memory(8 * n * m, f"Paths from {m} rows to {n}", "Set n_landmarks lower.")
            self.embedding_ = self._embed_graph(self._connected_graph())[copies]
            cause = " Path lengths need not be Euclidean, so some are negative."
            warn_of_empty_columns(self, cause)
        return self

    def _embed_graph(self, graph: Graph) -> np.ndarray:
        n, marks, lengths = graph.n_rows, self.landmarks_, graph.matrix(graph.lengths)
        self.geodesics_ = paths = np.empty((n, len(marks)))
        for part in spans(len(marks), 1 + (1 << 21) // n):
            paths[:, part] = dijkstra(lengths, indices=marks[part]).T
        scaling = scale(paths if len(marks) == n else paths[marks], self.n_components)
        Y = np.vstack([paths[rows] ** 2 @ scaling.projection for rows in self._blocks(n)])
        turned = scaling.turned_to(Y + scaling.offset)
        self.projection_, self.offset_, self.eigenvalues_ = turned
        return np.vstack([self._project(paths[rows]) for rows in self._blocks(n)])

    def _extend(self, X: np.ndarray, distances: np.ndarray, near: np.ndarray) -> np.ndarray:
        def paths(rows: slice) -> np.ndarray:
            return (self.geodesics_[near[rows]] + distances[rows, :, None]).min(axis=1)

        return np.vstack([self._project(paths(rows)) for rows in self._blocks(len(X))])

    def _project(self, paths: np.ndarray) -> np.ndarray:
        return paths**2 @ self.projection_ + self.offset_

    def _blocks(self, n: int) -> list[slice]:
        return spans(n, 1 + (1 << 20) // (len(self.landmarks_) * self.n_neighbors_))
