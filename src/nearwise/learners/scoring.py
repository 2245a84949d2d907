"""How well a distance or a similarity agrees with each kind of supervision."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.utils import gen_batches

from nearwise.engine.lookup import Lookup, ProductLookup
from nearwise.supervision.labels import check_length, number_classes
from nearwise.supervision.tuples import Chunks, Judgements, Pairs, Triplets, Tuples


def squared_lengths(E: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return _by_pair(lambda a, b: np.vecdot(gap := E[a] - E[b], gap), pairs, E.shape[1])


def products(queries: np.ndarray, rows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return _by_pair(lambda a, b: np.vecdot(queries[a], rows[b]), pairs, rows.shape[1])


def _by_pair(function: Callable[..., np.ndarray], pairs: np.ndarray, width: int) -> np.ndarray:
    values = np.empty(len(pairs))
    for block in gen_batches(len(pairs), 1 + (1 << 16) // width) if len(pairs) else ():
        values[block] = function(*pairs[block].T)
    return values


def score_embedding(E: np.ndarray, y: Any, n_jobs: int | None) -> float:
    def nearest(rows: np.ndarray) -> np.ndarray:
        return Lookup(E[rows], n_jobs).nearest_others(1)[1][:, 0]

    return _score(lambda pairs: squared_lengths(E, pairs), nearest, y, len(E))


def score_similarity(queries: np.ndarray, rows: np.ndarray, y: Any) -> float:
    def nearest(known: np.ndarray) -> np.ndarray:
        _, best = ProductLookup(rows[known], partial(Lookup, n_jobs=None)).nearest(
            queries[known], 2
        )
        return np.where(best[:, 0] == np.arange(len(best)), best[:, 1], best[:, 0])

    return _score(lambda pairs: -products(queries, rows, pairs), nearest, y, len(rows))


def _score(
    gaps: Callable[[np.ndarray], np.ndarray],
    nearest: Callable[[np.ndarray], np.ndarray],
    y: Any,
    n_rows: int,
) -> float:
    if isinstance(y, Judgements):
        check_length(y, n_rows)
    if isinstance(y, Tuples):
        return score_tuples(gaps, y)
    labels = y.ids if isinstance(y, Chunks) else number_classes(y, n_rows)
    known = np.flatnonzero(labels >= 0)
    if len(known) < 2:
        raise ValueError("A score needs at least 2 labelled rows.")
    return float(np.mean(labels[known][nearest(known)] == labels[known]))


def score_tuples(gaps: Callable[[np.ndarray], np.ndarray], y: Tuples) -> float:
    if not y.weights.any():
        raise ValueError(f"There are no {type(y).__name__} among these rows to score.")
    if isinstance(y, Pairs):
        if len(np.unique(y.similar[y.weights > 0])) < 2:
            raise ValueError("A score needs both similar and dissimilar pairs among these rows.")
        return float(roc_auc_score(y.similar, -gaps(y.index), sample_weight=y.weights))
    return float(np.average(in_order(gaps, y), weights=y.weights))


def in_order(gaps: Callable[[np.ndarray], np.ndarray], y: Tuples) -> np.ndarray:
    """For each triplet or quadruplet: 1 if it comes out right, 0 if wrong and a half if tied."""
    far = gaps(y.index[:, [0, 2] if isinstance(y, Triplets) else [2, 3]])
    return (1 + np.sign(far - gaps(y.index[:, :2]))) / 2
