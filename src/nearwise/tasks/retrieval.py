"""How well nearest-first lists find each query's class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearwise.learners.base import is_similarity
from nearwise.runtime.workers import Workers, spans
from nearwise.supervision.values import check_length, number_classes
from nearwise.tasks.index import Index
from nearwise.validation.parameters import COUNT, check

_BLOCK_CELLS = 1 << 19


def retrieval_scores(
    X: ArrayLike,
    y: Any,
    queries: ArrayLike | None = None,
    query_labels: Any = None,
    *,
    metric: Any = None,
    k: int | Sequence[int] = (1, 5, 10),
    n_jobs: int | None = None,
) -> dict[str, float]:
    """Rank the rows of `X` for each query, and score the lists, in memory that grows with `X`.

    A row is relevant if it has the query's label. Without `queries`, each row is a query against
    the others. Queries with no label, or no relevant row, are left out.

    Parameters
    ----------
    metric : fitted metric or similarity, optional
        By default, plain Euclidean distance.
    k : int or several
        The depths for precision.

    Returns
    -------
    dict with "P@k" for each k, "MAP@R", "mAP" and "nDCG", each from 0 to 1. MAP@R is average
    precision over the first R rows, where R rows are relevant. The last two use the whole list.

    Examples
    --------
    >>> retrieval_scores([[0], [1], [3], [9]], ["a", "a", "b", "b"], k=1)["P@1"]
    0.75
    """
    depths = list(k) if isinstance(k, Sequence | np.ndarray) else [k]
    for depth in depths:
        check("k", depth, COUNT)
    if (queries is None) != (query_labels is None):
        raise ValueError("Give queries and query_labels together, or neither.")
    index = Index(metric, n_jobs=n_jobs).add(X)
    rows, asked = index._vectors(), index._embed(X if queries is None else queries)
    named = [y] if queries is None else [y, query_labels]
    for labels, vectors in zip(named, (rows, asked), strict=False):
        check_length(labels, len(vectors))
    joined = np.concatenate([np.asarray(labels, object) for labels in named])
    numbers = number_classes(joined, len(joined))
    labels, wanted = numbers[: len(rows)], numbers[-len(asked) :]
    class_sizes = np.bincount(labels[labels >= 0], minlength=numbers.max() + 2)
    scored = np.flatnonzero(class_sizes[wanted] > (queries is None))  # No row is its own answer.
    if not len(scored):
        raise ValueError("No query has a relevant row, so there is nothing to score.")

    squares = np.zeros(len(rows))
    if not is_similarity(metric):
        centre = np.median(rows[:: 1 + len(rows) // 128], axis=0)
        rows, asked = rows - centre, asked - centre
        squares = np.vecdot(rows, rows)

    def score(block: slice) -> np.ndarray:
        own = scored[block]
        gaps = squares - 2 * asked[own] @ rows.T
        if queries is None:
            gaps[np.arange(len(own)), own] = np.inf
        order = np.argsort(gaps, axis=1, kind="stable")[:, : len(rows) - (queries is None)]
        return _sums(labels[order] == wanted[own, None], depths)

    with Workers(n_jobs) as workers:
        sums = workers.map(score, spans(len(scored), 1 + _BLOCK_CELLS // len(rows)))
    names = [*(f"P@{depth}" for depth in depths), "MAP@R", "mAP", "nDCG"]
    return dict(zip(names, (np.sum(sums, axis=0) / len(scored)).tolist(), strict=True))


def _sums(relevant: np.ndarray, depths: list[int]) -> np.ndarray:
    query, place = np.nonzero(relevant)
    found = np.arange(len(query)) - np.searchsorted(query, query)
    R = np.bincount(query)[query]
    precision = (found + 1) / (place + 1) / R
    gains = np.bincount(query, 1 / np.log2(place + 2)) / np.bincount(query, 1 / np.log2(found + 2))
    at_depths = [np.sum(place < depth) / depth for depth in depths]
    return np.array([*at_depths, precision[place < R].sum(), precision.sum(), gains.sum()])
