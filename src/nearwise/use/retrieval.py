"""How well nearest-first lists find each query's class."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from nearwise.core.docstrings import documented
from nearwise.core.hints import ColumnLike, Estimator, TableLike
from nearwise.core.parameters import COUNT, check
from nearwise.core.workers import Workers, spans
from nearwise.supervise.rankings import Hits, RankingMeasure
from nearwise.supervise.values import check_length, number_classes
from nearwise.use.index import Index

_BLOCK_CELLS = 1 << 19  # 4 MB of distances for each worker to sort


@documented
def retrieval_scores(
    X: TableLike,
    y: ColumnLike,
    queries: TableLike | None = None,
    query_labels: ColumnLike | None = None,
    *,
    metric: Estimator | None = None,
    k: int | Sequence[int] = (1, 5, 10),
    n_jobs: int | None = None,
) -> dict[str, float]:
    """Measure how well a nearest-neighbour search finds the rows of each query's class.

    The rows of `X` are ranked for each query, and a row is relevant if it has the query's label.
    Queries with no label, or with no relevant row, are left out.

    Parameters
    ----------
    X : array-like, data frame or list of str
        The rows to search, in any form that the metric takes.
    y : array-like of shape (n_rows,)
        The label of each of those rows.
    queries : array-like, data frame, list of str or None
        The rows to search with. By default, each row of `X` is a query against all the others.
    query_labels : array-like of shape (n_queries,) or None
        The label of each query. Give it together with `queries`.
    metric : fitted transformer or None
        A metric, or a similarity such as `OASIS`. None means Euclidean distance.
    k : int or sequence of int
        The numbers of first results over which precision is measured.
    {n_jobs}

    Returns
    -------
    dict of str to float
        Means over the queries, each from 0 to 1, where higher is better. "P@k", for each k, is the
        fraction of the first k rows that are relevant. "MAP@R" is the average precision over the
        first R rows, for a query that has R relevant rows. "mAP" is the average precision, and
        "nDCG" the normalised discounted cumulative gain, both over the whole ranking.

    Notes
    -----
    **Cost.** For m queries and n rows in d dimensions, it takes O(m n (d + log n)) time. The
    queries are ranked a few at a time, so the m by n table of distances is never stored.

    References
    ----------
    Musgrave, Belongie and Lim (2020). A metric learning reality check. European Conference on
    Computer Vision.

    Examples
    --------
    >>> from nearwise import retrieval_scores
    >>> retrieval_scores([[0], [1], [3], [9]], ["a", "a", "b", "b"], k=1)["P@1"]
    0.75
    """
    depths = list(k) if isinstance(k, Sequence | np.ndarray) else [k]
    for depth in depths:
        check("k", depth, COUNT)
    measures = [RankingMeasure("P", depth) for depth in depths]
    measures += map(RankingMeasure, ("MAP@R", "mAP", "nDCG"))
    if (queries is None) != (query_labels is None):
        raise ValueError("Give queries and query_labels together, or neither.")
    index = Index(metric, n_jobs=n_jobs).add(X)
    rows, asked = index.vectors(), index._queries(X if queries is None else queries).E
    named = [y] if queries is None else [y, query_labels]
    for labels, vectors in zip(named, (rows, asked), strict=False):
        check_length(labels, len(vectors))
    joined = np.concatenate([np.asarray(labels, object) for labels in named])
    numbers = number_classes(joined, len(joined))
    labels, wanted = numbers[: len(rows)], numbers[-len(asked) :]
    class_sizes = np.bincount(labels[labels >= 0], minlength=numbers.max() + 2)
    n_relevant = class_sizes[wanted] - (queries is None)  # No row is its own answer.
    scored = np.flatnonzero(n_relevant > 0)
    if not len(scored):
        raise ValueError(
            "No query shares its label with another row, so there is nothing to score."
        )

    squares, method = np.zeros(len(rows)), index._method()
    if not method.is_similarity:
        centre = np.median(rows[:: 1 + len(rows) // 128], axis=0)
        rows, asked = rows - centre, asked - centre
        squares = np.vecdot(rows, rows)

    def score(block: slice) -> np.ndarray:
        own = scored[block]
        if method.is_manhattan:
            gaps = cdist(asked[own], rows, "cityblock")
        else:
            gaps = squares - 2 * asked[own] @ rows.T
        if queries is None:
            gaps[np.arange(len(own)), own] = np.inf
        order = np.argsort(gaps, axis=1, kind="stable")[:, : len(rows) - (queries is None)]
        hits = Hits(labels[order] == wanted[own, None], n_relevant[own])
        return np.array([measure.score(hits).sum() for measure in measures])

    with Workers(n_jobs) as workers:
        sums = workers.map(score, spans(len(scored), 1 + _BLOCK_CELLS // len(rows)))
    return dict(zip(map(str, measures), (np.sum(sums, axis=0) / len(scored)).tolist(), strict=True))
