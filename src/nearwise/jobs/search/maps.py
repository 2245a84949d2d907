"""What an adapter does to queries and to documents."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from nearwise.jobs.search.vectors import unit

# Rounding a vector moves its key by less than this radius, and another document by far more.
_KEY_LENGTH, KEY_RADIUS = 32, 0.01


@dataclass(frozen=True, eq=False)
class Maps:
    """Each side is multiplied by its matrix, if it has one, and is scaled to length 1 again."""

    queries: np.ndarray | None = None
    documents: np.ndarray | None = None
    moves: np.ndarray | None = None
    """Added to the documents that have these `keys`, before that scaling."""
    keys: np.ndarray | None = None
    keeps_lengths: bool = False
    """Whether the documents skip that scaling."""

    def of_queries(self, Q: np.ndarray) -> np.ndarray:
        return Q if self.queries is None else unit(Q @ self.queries.T)

    def of_documents(self, D: np.ndarray) -> np.ndarray:
        if self.documents is None and self.moves is None:
            return D
        E = D.copy() if self.documents is None else D @ self.documents.T
        if self.moves is not None:
            gaps, found = self._key_tree.query(keys_of(D), distance_upper_bound=KEY_RADIUS)
            E[np.isfinite(gaps)] += self.moves[found[np.isfinite(gaps)]]
        return E if self.keeps_lengths else unit(E)

    @cached_property
    def _key_tree(self) -> KDTree:
        return KDTree(self.keys)


def keys_of(D: np.ndarray) -> np.ndarray:
    """A short projection, by which a document is known again in any order and after rounding.

    Saved adapters depend on it. RandomState's stream never changes.
    """
    probes = np.random.RandomState(0).normal(size=(D.shape[1], _KEY_LENGTH)) / _KEY_LENGTH**0.5
    return D @ probes.astype(np.float32)
