"""Keywords and votes as sparse vectors, which any engine can score.

The first `N_TERMS` columns are the hashes of keywords. The next marks a judged passage, and each
one after that stands for a slot of the votes. Deployed vectors depend on this, so it never changes.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearwise.encode.text.bm25 import Keywords
from nearwise.encode.text.passages import Passages
from nearwise.encode.text.words import N_TERMS
from nearwise.use.hybrid import Queries
from nearwise.use.votes import Votes

WIDTH = 2 * N_TERMS  # pgvector takes up to a billion.


class HybridDocuments(NamedTuple):
    """An entry for each passage."""

    document: np.ndarray
    text: list[str] | None
    dense: np.ndarray
    sparse: sparse.csr_array


def of_queries(queries: Queries, keywords: Keywords | None) -> sparse.csr_array:
    n, words, votes = len(queries.E), None, None
    if queries.texts is not None and keywords:
        words = queries.blend * _fixed(keywords).of_queries(list(queries.texts))
    if queries.bonuses is not None:
        handicaps = sparse.csr_array(np.full((n, 1), -queries.handicap))
        votes = sparse.hstack([handicaps, queries.bonuses], "csr")
    return _side_by_side(n, words, votes)


def of_documents(
    E: np.ndarray, passages: Passages | None, keywords: Keywords | None, votes: Votes | None
) -> HybridDocuments:
    words = _fixed(keywords).of_documents(passages.texts) if keywords and passages else None
    marks = None
    if votes:
        rows = np.flatnonzero((slots := votes.slots_of(E)) >= 0)
        cells = np.tile(rows, 2), np.concatenate([np.zeros_like(rows), 1 + slots[rows]])
        marks = sparse.csr_array((np.ones(2 * len(rows)), cells), (len(E), 1 + len(votes.keys)))
    owners, texts = (passages.owners, passages.texts) if passages else (np.arange(len(E)), None)
    return HybridDocuments(owners, texts, E, _side_by_side(len(E), words, marks))


def _side_by_side(
    n: int, words: sparse.csr_array | None, votes: sparse.csr_array | None
) -> sparse.csr_array:
    halves = [
        sparse.csr_array((n, N_TERMS))
        if half is None
        else sparse.csr_array((half.data, half.indices, half.indptr), (n, N_TERMS))
        for half in (words, votes)
    ]
    whole = sparse.hstack(halves, "csr", np.float32)
    whole.eliminate_zeros()
    return whole.sorted_indices()


def _fixed(keywords: Keywords) -> Keywords:
    if not keywords.are_fixed:
        raise ValueError(
            "This adapter was saved in format version 1, whose keyword scores depend on the whole "
            "collection and so have no sparse vectors. Fit it again."
        )
    return keywords
