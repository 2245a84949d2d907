"""Classes for unlabelled rows, spread over a graph of neighbours (Zhou and others, 2004)."""

import numpy as np
from scipy import sparse

from nearwise.core.notices import quiet
from nearwise.engine.lookup import Lookup
from nearwise.learn.geometry.columns import unit_rows
from nearwise.learn.metrics.closed_form.lda import LDA
from nearwise.supervise.values import UNLABELLED

MOST_ROWS = 20_000
"""Unlabelled ones. More would cost time, and hardly change which class a region gets."""
MANY_CLASSES = 10
"""From here, the directions between the classes' means make a whole space."""
_NEIGHBOURS, _KEPT, _STEPS = 24, 0.95, 30  # A label keeps this share of its weight at each step.
_ROUNDS, _LEARNED_SHARE = 2, 0.7  # A learned graph repeats mistakes, which the first one checks.
_MOST_LABELLED, _MOST_CLASSES = 5000, 1000  # With more labels, unlabelled rows add little.


def may_help(labels: np.ndarray, n_unlabelled: int) -> bool:
    """Whether there are few of these `labels`, beside many other rows."""
    n_classes = len(np.unique(labels))
    return len(labels) <= min(n_unlabelled / 2, _MOST_LABELLED) and n_classes <= _MOST_CLASSES


def spread_labels(E: np.ndarray, labels: np.ndarray, *, by_angle: bool) -> np.ndarray:
    """The `labels`, with a class for each unlabelled row that a path joins to a labelled one.

    With many classes, the first answers teach a distance, over whose graph they are spread again.
    """
    E, is_known = E - E.mean(axis=0), labels != UNLABELLED
    classes, codes = np.unique(labels[is_known], return_inverse=True)
    seeds = np.zeros((len(E), len(classes)), np.float32)
    seeds[is_known, codes] = 1

    def spread(graph: sparse.csr_array) -> np.ndarray:
        scores = seeds
        for _ in range(_STEPS):
            scores = _KEPT * (graph @ scores) + seeds
        # Each class keeps its share, or one whose examples lie in a crowd would take it all.
        scores *= seeds.sum(axis=0) / scores.sum(axis=0)
        found = np.where(scores.any(axis=1), classes[scores.argmax(axis=1)], UNLABELLED)
        return np.where(is_known, labels, found)

    found = spread(graph := _graph(E, by_angle))
    if len(classes) < MANY_CLASSES:
        return found
    for _ in range(_ROUNDS):
        with quiet():
            learned = LDA(units="own", shrinkage=0.05).fit(E[found >= 0], found[found >= 0])
        second = _graph(E @ learned.components_.T, by_angle)
        found = spread(_LEARNED_SHARE * second + (1 - _LEARNED_SHARE) * graph)
    return found


def _graph(E: np.ndarray, by_angle: bool) -> sparse.csr_array:
    """Each row is joined to its neighbours, by one over their rank. The degrees normalise that."""
    k = min(_NEIGHBOURS, len(E) - 1)
    nearest = Lookup(unit_rows(E) if by_angle else E, None).nearest_others(k)[1]
    weights = np.tile(1 / np.arange(1, k + 1, dtype=np.float32), len(E))
    parts = weights, nearest.ravel(), np.arange(0, nearest.size + 1, k)
    edges = sparse.csr_array(parts, (len(E), len(E)))
    edges = edges + edges.T
    scaling = sparse.diags_array(edges.sum(axis=1) ** -0.5)
    return scaling @ edges @ scaling
