"""Isomap (Tenenbaum, de Silva and Langford 2000; landmarks: de Silva and Tenenbaum 2002)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import dijkstra

from nearwise.embeddings.base import Embedding
from nearwise.embeddings.distances import choose_landmarks
from nearwise.embeddings.graph import Graph, connected_graph, keep_distinct, place_by_neighbours
from nearwise.embeddings.scaling import scale, warn_of_empty_columns
from nearwise.fitting.run import atomic_fit
from nearwise.registry import estimator
from nearwise.runtime.memory import require_memory
from nearwise.runtime.workers import spans

_USUAL_LANDMARKS = 128


@estimator
class Isomap(Embedding):
    """Keep the distances along the data's surface, measured by paths between near rows.

    With r landmarks, memory is O(r n) and the paths take O(r n (k + log n)) time. One edge that
    cuts across a fold spoils the map, and holes distort it.

    Parameters
    ----------
    n_components : int
    n_neighbors : int, optional
        Each row is joined to this many. By default 10, or all the others if they are fewer.
    n_landmarks : int, "auto" or None
        Measure paths only from this many random rows. None takes all rows. "auto" does so up
        to 4,000, and takes 128 beyond.
    random_state, n_jobs
        See docs/learners.md.

    Attributes
    ----------
    embedding_ : array of shape (n_rows, n_components)
    eigenvalues_ : array
        The largest ones, for the landmarks. A column with none above 0 is 0, with a warning.
    geodesics_ : array of shape (different rows, landmarks)
    """

    n_components: int = 2
    n_neighbors: int | None = None
    n_landmarks: int | str | None = "auto"
    random_state: Any = 0
    n_jobs: int | None = None

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Place the rows of `X`."""
        with atomic_fit(self):
            copies = keep_distinct(self, X)
            self.landmarks_ = choose_landmarks(
                self, n := len(self.rows_), _USUAL_LANDMARKS, n_tables=3
            )
            count = len(self.landmarks_)
            require_memory(
                8 * n * count, f"Paths from {count} rows to {n}", "Set n_landmarks lower."
            )
            self.embedding_ = self._embed_graph(connected_graph(self))[copies]
            warn_of_empty_columns(
                self, " Path lengths need not be Euclidean, so some are negative."
            )
        return self

    _place = place_by_neighbours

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
