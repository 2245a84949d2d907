"""The documents of a fit as passages, with their vectors and their keywords."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise.core.workers import Workers, spans
from nearwise.encode.text.bm25 import BM25, Keywords, WordCounts
from nearwise.encode.text.passages import Passages
from nearwise.encode.text.words import Language
from nearwise.engine.hashes import row_hashes
from nearwise.engine.lookup import nearest_of
from nearwise.jobs.search import vectors
from nearwise.jobs.search.vectors import Measure
from nearwise.use.hybrid import Collection, Queries
from nearwise.use.votes import Votes

# Keywords' usual weights beside a pretrained model's vectors and beside n-grams. Anything from
# half to twice as much did about as well, on five collections.
USUAL_BLEND, NGRAM_BLEND = 0.4, 1.0
_LAST_RESORT = 100.0  # more than any passage scores
_MOST_SCANNED, _BLOCK = 10_000, 128  # For so few passages, a bare product beats a search.


@dataclass(frozen=True, eq=False)
class Corpus:
    documents: Any
    """A vector for each whole document, as it was given or embedded."""
    passages: Any
    """The same, unless some documents were cut."""
    owners: np.ndarray
    measure: Measure
    texts: list[str] | None = None
    """Those of the whole documents."""
    keywords: Keywords | None = None
    words: WordCounts | None = None

    @classmethod
    def of_vectors(cls, documents: Any, measure: Measure) -> "Corpus":
        return cls(documents, documents, np.arange(documents.shape[0]), measure)

    @property
    def is_cut(self) -> bool:
        return len(self.owners) > self.documents.shape[0]

    @cached_property
    def bm25(self) -> BM25 | None:
        return BM25([self.words], self.keywords) if self.words and self.keywords else None

    @cached_property
    def members(self) -> sparse.csr_array:
        """From each document to its passages."""
        n = len(self.owners)
        return sparse.csr_array((np.ones(n), (self.owners, np.arange(n))))


def best_passages(
    links: sparse.csr_array,
    queries: np.ndarray,
    texts: list[str] | None,
    E: np.ndarray,
    owners: np.ndarray,
    bm25: BM25 | None,
) -> sparse.csr_array:
    """Each link to a document, as one to the passage of it that suits the query best.

    One that other documents have too, such as a footer, is a last resort: votes would reach all.
    """
    copies = pd.Series(owners).groupby(row_hashes(E))
    is_shared = (copies.transform("min") < copies.transform("max")).to_numpy()
    found, collection = links.tocoo(), in_memory(E, owners, None, vectors.COSINE, bm25)
    collection = replace(collection, slots=np.where(is_shared, 0, -1))
    words = np.array(texts, object) if texts else None
    asked = Queries(queries, words, USUAL_BLEND, handicap=_LAST_RESORT)
    rows = collection.rescored(asked, found.row, found.col)[1]
    return sparse.csr_array((found.data, (found.row, rows)), (links.shape[0], len(E)))


def best_in_blocks(
    queries: Queries, documents: Any, k: int, transform: vectors.Transform, measure: Measure
) -> np.ndarray:
    """Each query's `k` best documents by vectors and votes. They are never all in memory."""
    best: list[tuple[np.ndarray, np.ndarray]] = []
    for start, block in vectors.blocks(documents, "documents", measure):
        collection = in_memory(
            transform(block), np.arange(len(block)), queries.votes, measure, None
        )
        scores, rows = collection.search(queries, min(k, len(block)))
        best = [nearest_of([*best, (-scores, start + rows)], k)]
    return best[0][1]


def keywords_of(passages: Passages) -> tuple[Keywords, WordCounts]:
    language = Language.of(passages.texts)
    words = WordCounts.of(passages.texts, language)
    return Keywords.of(words, language), words


def in_memory(
    E: np.ndarray, owners: np.ndarray, votes: Votes | None, measure: Measure, bm25: BM25 | None
) -> Collection:
    """`E` are the passages' vectors as they are searched."""

    def nearest(queries: np.ndarray, k: int) -> np.ndarray:
        """In no order."""
        if k >= len(E):
            return np.tile(np.arange(len(E)), (len(queries), 1))
        if len(E) > _MOST_SCANNED:
            return vectors.best_rows(queries, E, k, None, measure.unchanged)
        with Workers(None) as workers:
            blocks = workers.map(
                lambda block: np.argpartition(queries[block] @ E.T, -k, axis=1)[:, -k:].copy(),
                spans(len(queries), _BLOCK),
            )
        return np.vstack(blocks)

    slots = votes.slots_of(E) if votes else np.full(len(E), -1)
    return Collection([E], nearest, owners, slots, bm25)
