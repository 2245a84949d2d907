"""The compiled loop of BM25."""

import numpy as np

from nearwise.core.jit import kernel


@kernel
def add_scores(
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    postings: tuple[np.ndarray, np.ndarray, np.ndarray],
    damping: np.ndarray,
    scores: np.ndarray,
    first: int,
) -> None:
    """Each query has a run of `columns` of the `postings`, in which -1 is a word that they lack."""
    ends, rows, counts = postings
    for query in range(len(starts) - 1):
        for term in range(starts[query], starts[query + 1]):
            column = columns[term]
            if column >= 0:
                for cell in range(ends[column], ends[column + 1]):
                    share = counts[cell] / (counts[cell] + damping[rows[cell]])
                    scores[query, first + rows[cell]] += weights[term] * share
