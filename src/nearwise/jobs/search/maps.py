"""What an adapter does to queries and to documents."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from nearwise.jobs.search.vectors import unit
from nearwise.use.votes import keys_of, matching_keys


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

    def of_queries_weakened(self, Q: np.ndarray, share: float) -> np.ndarray:
        """As `weakened` would map them, without making its matrix."""
        if self.queries is None or share == 1:
            return self.of_queries(Q)
        usual = Q if self.documents is None else Q @ self.documents.T
        return unit(usual + np.float32(share) * (Q @ self.queries.T - usual))

    def of_documents(self, D: np.ndarray) -> np.ndarray:
        if self.documents is None and self.moves is None:
            return D
        E = D.copy() if self.documents is None else D @ self.documents.T
        if self.moves is not None:
            found = matching_keys(self._key_tree, keys_of(D))
            E[found >= 0] += self.moves[found[found >= 0]]
        return E if self.keeps_lengths else unit(E)

    def weakened(self, share: float) -> "Maps":
        """With a `share` of 0, a query is mapped like a document, and with 1 as it was learned."""
        if self.queries is None or not share:
            return replace(self, queries=self.documents)
        usual = np.eye(len(self.queries), dtype="f") if self.documents is None else self.documents
        return replace(self, queries=usual + np.float32(share) * (self.queries - usual))

    def balanced(self, Q: np.ndarray) -> "Maps":
        """The same, but the two matrices make these queries equally long, so that they mix well."""
        assert self.queries is not None
        sample = Q[:: 1 + len(Q) // 500]
        usual = sample if self.documents is None else sample @ self.documents.T
        scale = np.linalg.norm(usual) / (np.linalg.norm(sample @ self.queries.T) or 1.0)
        return replace(self, queries=np.float32(scale or 1) * self.queries)

    @cached_property
    def _key_tree(self) -> KDTree:
        return KDTree(self.keys)
