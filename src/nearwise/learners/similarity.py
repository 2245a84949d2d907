"""What a learned similarity can do. It is no distance, so it has no `transform`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearwise.engine.memory import require_memory
from nearwise.learners.base import Learner
from nearwise.learners.inputs import check_given, check_paired
from nearwise.learners.scoring import score_similarity


class Similarity(Learner):
    """The inner product of a query's vector and a row's. Higher is more alike."""

    def _as_queries(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def _as_rows(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def paired_similarities(self, A: ArrayLike, B: ArrayLike) -> np.ndarray:
        """Return the similarity of each query in `A` to the same row of `B`."""
        queries, rows = self._as_queries(A), self._as_rows(B)
        check_paired(queries, rows)
        return np.vecdot(queries, rows)

    def pairwise_similarities(self, A: ArrayLike, B: ArrayLike | None = None) -> np.ndarray:
        """Return the similarity of each query in `A` to each row of `B`, or of `A` itself."""
        queries, rows = self._as_queries(A), self._as_rows(A if B is None else B)
        job = f"A {len(queries)} x {len(rows)} table of similarities"
        require_memory(8 * len(queries) * len(rows), job, "Use Index to find only the best rows.")
        return queries @ rows.T

    def score(self, X: ArrayLike, y: Any) -> float:
        """As for a metric, with the most similar row in place of the nearest."""
        check_given(y, self)
        return score_similarity(self._as_queries(X), self._as_rows(X), y)
