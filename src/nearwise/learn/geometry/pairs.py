"""Distances and inner products along listed pairs of embedded rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nearwise.core.workers import spans
from nearwise.engine.blocks.matrix import Blocked, at_rows


def squared_lengths(E: Any, pairs: np.ndarray) -> np.ndarray:
    if isinstance(E, Blocked):
        own = np.arange(pairs.size).reshape(-1, 2)
        return at_rows(E, pairs.ravel(), partial(squared_lengths, pairs=own))
    return _by_pair(lambda a, b: np.vecdot(gap := E[a] - E[b], gap), pairs, E.shape[1])


def products(queries: np.ndarray, rows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return _by_pair(lambda a, b: np.vecdot(queries[a], rows[b]), pairs, rows.shape[1])


def _by_pair(function: Callable[..., np.ndarray], pairs: np.ndarray, width: int) -> np.ndarray:
    values = np.empty(len(pairs))
    for block in spans(len(pairs), 1 + (1 << 16) // width):
        values[block] = function(*pairs[block].T)
    return values


def usual_bounds(D: np.ndarray) -> tuple[float, float]:
    """The 5th and 95th percentiles of the squared distances between different rows."""
    low, high = np.percentile(D[1e-20 * D.max() < D], [5, 95]).tolist()
    return (low, high) if low < high else (low / 2, 2 * high)
