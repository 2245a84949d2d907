"""The SHREC'14 measures, and the protocol that trains on part of each class and ranks the rest."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from sklearn.base import clone

from nearwise.learners.neighbours.lmnn import LMNN
from nearwise.runtime.workers import spans
from nearwise.supervision.values import check_classes, number_classes
from nearwise.validation.parameters import COUNT, SHARE, check
from nearwise.validation.rows import check_rows, random_stream

_E_DEPTH = 32


def ranking_scores(
    vectors: ArrayLike, labels: Any, *, metric: str = "euclidean"
) -> dict[str, float]:
    """Let each row rank all the others, and return NN, first and second tier, E, DCG and mAP.

    `metric` is any of SciPy's `cdist`. A row alone in its class is ranked, but is no query. Where
    distances tie, the wrong row counts as the nearer.
    """
    E = check_rows(vectors)
    classes = number_classes(labels, len(E))
    check_classes(classes)
    n_relevant = np.where(classes < 0, 0, np.bincount(classes + 1)[classes + 1] - 1)
    queries, ranks, lines = np.flatnonzero(n_relevant), np.arange(1, len(E)), []
    gains = 1 / np.log2(np.maximum(ranks, 2))
    for block in spans(len(queries), 1 + (1 << 20) // len(E)):
        rows = queries[block]
        D, same, m = cdist(E[rows], E, metric), classes[rows, None] == classes, n_relevant[rows]
        D[range(len(rows)), rows] = -1
        right = np.take_along_axis(same, np.lexsort((same, D))[:, 1:], axis=1)
        found = right.cumsum(axis=1)
        tiers = [found[range(len(m)), np.minimum(t * m, len(ranks)) - 1] / m for t in (1, 2)]
        top = right[:, :_E_DEPTH].sum(axis=1)
        dcg, precision = right @ gains / gains.cumsum()[m - 1], (right * found) @ (1 / ranks) / m
        lines.append(
            [right[:, 0], *tiers, top / min(_E_DEPTH, len(ranks)), top / m, dcg, precision]
        )
    nn, first, second, precise, recalled, dcg, mean_precision = (
        np.hstack(lines).mean(axis=1).tolist()
    )
    e = 2 * precise * recalled / (precise + recalled or 1)
    return {
        "NN": nn,
        "first tier": first,
        "second tier": second,
        "E": e,
        "DCG": dcg,
        "mAP": mean_precision,
    }


def class_splits(
    labels: Any, share: float, count: int, seed: Any
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Train on `share` of each class, rounded up, and hold out the rest."""
    check("train_share", share, SHARE)
    check("n_splits", count, COUNT)
    classes, rng = number_classes(labels, len(labels)), random_stream(seed)
    check_classes(classes)
    sizes = np.bincount(classes + 1)[classes + 1]
    wanted, known = np.ceil(share * sizes - 1e-9), classes >= 0
    if wanted[known].max() < 2 or (sizes - wanted)[known].max() < 2:
        raise ValueError(
            f"A training share of {share:g} must leave 2 shapes of a class on each side, but the "
            f"largest class has {sizes[known].max()}."
        )
    for _ in range(count):
        trains = (
            pd.Series(rng.random_sample(len(classes))).groupby(classes).rank().to_numpy() <= wanted
        )
        yield np.flatnonzero(trains & known), np.flatnonzero(~trains & known)


def evaluate(
    vectors: ArrayLike,
    labels: Any,
    *,
    learner: Any = None,
    train_share: float = 0.4,
    n_splits: int = 5,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Return the mean `ranking_scores` of held-out shapes, "plain" and "learned" (by LMNN).

    They are ranked only against each other, since training shapes in the gallery would flatter.
    """
    E, y, lines = check_rows(vectors), np.asarray(labels, object), []
    for train, held in class_splits(y, train_share, n_splits, random_state):
        metric = clone(LMNN() if learner is None else learner).fit(E[train], y[train])
        lines += [ranking_scores(rows, y[held]) for rows in (E[held], metric.transform(E[held]))]
    return pd.DataFrame(lines, ["plain", "learned"] * n_splits).groupby(level=0, sort=False).mean()
