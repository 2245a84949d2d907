"""How well embedded rows agree with each kind of supervision."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from nearwise.engine.lookup import Lookup
from nearwise.supervision.labels import check_length, number_classes
from nearwise.supervision.tuples import Chunks, Judgements, Pairs, Triplets, Tuples


def score_embedding(E: np.ndarray, y: Any, n_jobs: int | None) -> float:
    if isinstance(y, Judgements):
        check_length(y, len(E))
    if isinstance(y, Tuples):
        return _score_tuples(E, y)
    labels = y.ids if isinstance(y, Chunks) else number_classes(y, len(E))
    known = labels >= 0
    if known.sum() < 2:
        raise ValueError("A score needs at least 2 labelled rows.")
    _, nearest = Lookup(E[known], n_jobs).nearest_others(1)
    return float(np.mean(labels[known][nearest[:, 0]] == labels[known]))


def _score_tuples(E: np.ndarray, y: Tuples) -> float:
    def gap(a: int, b: int) -> np.ndarray:
        return np.linalg.norm(E[y.index[:, a]] - E[y.index[:, b]], axis=1)

    if not y.weights.any():
        raise ValueError(f"There are no {type(y).__name__} among these rows to score.")
    if isinstance(y, Pairs):
        if len(np.unique(y.similar[y.weights > 0])) < 2:
            raise ValueError("A score needs both similar and dissimilar pairs among these rows.")
        return float(roc_auc_score(y.similar, -gap(0, 1), sample_weight=y.weights))
    far = gap(0, 2) if isinstance(y, Triplets) else gap(2, 3)
    return float(np.average((1 + np.sign(far - gap(0, 1))) / 2, weights=y.weights))
