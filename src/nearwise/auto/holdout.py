"""Rows kept back for the verdict, and the scores taken on them."""

from __future__ import annotations

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from nearwise.engine.lookup import Lookup

MEASURE = "3-NN accuracy"
_ONE_IN, _MOST_HELD_OUT, _MOST_PROBES = 4, 10_000, 2000


def repeat_groups(X: np.ndarray) -> np.ndarray:
    """Give equal rows the same number."""
    return pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(X + 0.0), index=False))[0]


def hold_out(groups: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Mark a quarter of each class, keeping groups whole and two of each class for training."""
    classes = labels[np.unique(groups, return_index=True)[1]]
    order = np.lexsort((rng.random(len(classes)), classes))
    rank = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    held = order[rank % _ONE_IN == 2]
    if len(held) < 2:
        raise ValueError(
            "There are too few rows to hold some out: a class needs 3 different rows to spare "
            "one. If the target is an id or a measurement, choose a column of classes."
        )
    return np.isin(groups, rng.permutation(held)[:_MOST_HELD_OUT])


def _vote(neighbours: np.ndarray) -> np.ndarray:
    """The majority of three labels, or the nearest one's if all differ."""
    if neighbours.shape[1] < 3:
        return neighbours[:, 0]
    return np.where(neighbours[:, 1] == neighbours[:, 2], neighbours[:, 1], neighbours[:, 0])


def correct(E: np.ndarray, labels: np.ndarray, held: np.ndarray) -> np.ndarray:
    """For each held-out row, whether its nearest training rows vote for its class."""
    _, rows = Lookup(E[~held], None).nearest(E[held], min(3, int(np.sum(~held))))
    return _vote(labels[~held][rows]) == labels[held]


def plain_view(name: str, X: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Rows between which Euclidean distance ranks neighbours as the named plain metric does."""
    if name == "standardised":
        return X / spread
    return normalize(X) if name == "cosine" else X


def plain_scores(
    X: np.ndarray, labels: np.ndarray, spread: np.ndarray, rng: np.random.Generator
) -> dict[str, float]:
    """The leave-one-out accuracy of each plain metric, on distinct rows."""
    distinct = np.unique(repeat_groups(X), return_index=True)[1]
    X, labels = X[distinct], labels[distinct]
    probes = rng.permutation(len(X))[:_MOST_PROBES]
    scores = {}
    for name in ("standardised", "raw", "cosine"):
        _, rows = Lookup(plain_view(name, X, spread), None).nearest_others(
            min(3, len(X) - 1), probes
        )
        scores[name] = float(np.mean(_vote(labels[rows]) == labels[probes]))
    return scores
