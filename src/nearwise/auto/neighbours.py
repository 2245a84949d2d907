"""Held-out rows' neighbours and gaps, under whatever a candidate turns out to be."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.extmath import row_norms

from nearwise.learners.inputs import Rows
from nearwise.learners.scoring import products, squared_lengths
from nearwise.tasks.index import Index


def nearest_rows(learner: Any, rows: Rows, queries: Rows, k: int) -> np.ndarray:
    """`learner` is what is left to apply to the rows, or None."""
    k = min(k, rows.shape[0])
    if learner is None and sparse.issparse(rows):
        search = NearestNeighbors(n_neighbors=k, algorithm="brute").fit(rows)
        return search.kneighbors(queries, return_distance=False)
    return Index(learner).add(rows).search(queries, k)[1]


def gaps(learner: Any, rows: Rows, pairs: np.ndarray) -> np.ndarray:
    """For each pair, a number that rises as the rows grow less alike."""
    if hasattr(learner, "paired_similarities"):
        return -products(learner._as_queries(rows), learner._as_rows(rows), pairs)
    E = rows if learner is None else np.asarray(learner.transform(rows))
    if sparse.issparse(E):
        return row_norms(E[pairs[:, 0]] - E[pairs[:, 1]], squared=True)
    return squared_lengths(E, pairs)
