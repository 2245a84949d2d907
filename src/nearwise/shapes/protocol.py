"""The SHREC'14 measures, and the protocol that trains on part of each class and ranks the rest."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.base import clone

from nearwise.core.docstrings import documented
from nearwise.core.hints import ColumnLike, Estimator, MatrixLike, Seed
from nearwise.core.parameters import COUNT, SHARE, check
from nearwise.core.rows import check_rows, random_stream
from nearwise.core.workers import spans
from nearwise.learn.metrics.neighbours.lmnn import LMNN
from nearwise.supervise.values import check_classes, number_classes

_E_DEPTH = 32  # The rank at which SHREC'14 takes its E-measure.


def new_learner(learner: Estimator | None) -> Estimator:
    """A class has few meshes, so LMNN overfits them unless it is held a little toward its start."""
    return LMNN(penalty_weight=0.2) if learner is None else clone(learner)


def ranking_scores(
    vectors: MatrixLike, labels: ColumnLike, *, metric: str = "euclidean"
) -> dict[str, float]:
    """Let each shape rank all the others, and score the rankings by the measures of SHREC'14.

    A shape that is alone in its class is ranked, but is not a query. Where distances tie, the shape
    of another class counts as the nearer.

    Parameters
    ----------
    vectors : array-like of shape (n_shapes, n_values)
        A vector for each shape, as from `SpectralDescriptor`.
    labels : array-like of shape (n_shapes,)
        The class of each shape. None or NaN marks a shape with no class.
    metric : str
        Any distance that ``scipy.spatial.distance.cdist`` knows.

    Returns
    -------
    dict
        Six scores from 0 to 1, where higher is better. With m other shapes in the query's class,
        "NN" says how often the first match is right, and "first tier" and "second tier" are the
        fractions of the m that are among the first m and 2m matches. "E" is the F-measure at rank
        32, "DCG" the normalised discounted cumulative gain, and "mAP" the mean average precision.

    Examples
    --------
    >>> from nearwise.shapes import ranking_scores
    >>> ranking_scores([[0], [1], [1.5], [4]], ["a", "a", "b", "b"])["NN"]
    0.5
    """
    E = check_rows(vectors)
    classes = number_classes(labels, len(E))
    check_classes(classes)
    n_relevant = np.where(classes < 0, 0, np.bincount(classes + 1)[classes + 1] - 1)
    queries, ranks, scores = np.flatnonzero(n_relevant), np.arange(1, len(E)), []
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
        precise, recalled = top / min(_E_DEPTH, len(ranks)), top / m
        scores.append([right[:, 0], *tiers, precise, recalled, dcg, precision])
    nn, first, second, precise, recalled, dcg, ap = np.hstack(scores).mean(axis=1).tolist()
    e = 2 * precise * recalled / (precise + recalled or 1)
    return {"NN": nn, "first tier": first, "second tier": second, "E": e, "DCG": dcg, "mAP": ap}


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
        ranks = pd.Series(rng.random_sample(len(classes))).groupby(classes).rank()
        trains = ranks.to_numpy() <= wanted
        yield np.flatnonzero(trains & known), np.flatnonzero(~trains & known)


@documented
def evaluate(
    vectors: MatrixLike,
    labels: ColumnLike,
    *,
    learner: Estimator | None = None,
    train_share: float = 0.4,
    n_splits: int = 5,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Score how well held-out shapes find their class, before and after learning a metric.

    Each split learns from part of every class. The other shapes are ranked only against each other,
    since training shapes among the matches would flatter the scores.

    Parameters
    ----------
    vectors : array-like of shape (n_shapes, n_values)
        A vector for each shape, as from `SpectralDescriptor`.
    labels : array-like of shape (n_shapes,)
        The class of each shape. None or NaN marks a shape with no class.
    learner : estimator or None
        What learns the metric. None uses ``LMNN(penalty_weight=0.2)``.
    train_share : float
        The fraction of each class, rounded up, that is learned from.
    n_splits : int
        The number of random splits to average over.
    {random_state}

    Returns
    -------
    pandas.DataFrame
        The mean `ranking_scores` over the splits, in the rows "plain" and "learned".

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from nearwise.shapes import evaluate
    >>> scores = evaluate(*load_wine(return_X_y=True), n_splits=1)
    >>> bool(scores.loc["learned", "mAP"] > scores.loc["plain", "mAP"])
    True
    """
    E, y, scores = check_rows(vectors), np.asarray(labels, object), []
    for train, held in class_splits(y, train_share, n_splits, random_state):
        metric = new_learner(learner).fit(E[train], y[train])
        scores += [ranking_scores(rows, y[held]) for rows in (E[held], metric.transform(E[held]))]
    return pd.DataFrame(scores, ["plain", "learned"] * n_splits).groupby(level=0, sort=False).mean()
