"""BM25 scores of texts, and their blend with the scores of vectors."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise.core.workers import spans

BLEND_DEPTH = 100
"""How many documents each of the two scores proposes, at the least."""
_SATURATION, _LENGTH_WEIGHT = 1.5, 0.75  # k1 and b
# Chinese and Japanese have no spaces, so each of their signs counts as a word.
_WORD = r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]{2,}"


class Proposals(NamedTuple):
    """For each query, the documents that either score puts first, in the order of their rows."""

    rows: np.ndarray
    dense: np.ndarray
    """Minus infinity for a repeat."""
    lexical: np.ndarray

    def best(self, weight: float, k: int) -> tuple[np.ndarray, np.ndarray]:
        scores = self.dense + weight * self.lexical
        order = np.argsort(-scores, axis=1, kind="stable")[:, :k]
        return np.take_along_axis(scores, order, 1), np.take_along_axis(self.rows, order, 1)


class WordCounts(NamedTuple):
    """How often each of some texts has each word, without English stop words and endings."""

    words: pd.Index
    counts: sparse.csc_array
    lengths: np.ndarray

    @classmethod
    def of(cls, texts: list[str]) -> Self:
        lists = _words(texts)
        lengths = np.array([len(words) for words in lists], np.intp)
        columns, words = pd.factorize(np.array([w for words in lists for w in words], object))
        cells = np.ones(len(columns), np.float32), (np.arange(len(texts)).repeat(lengths), columns)
        counts = sparse.csc_array(cells, (len(texts), len(words)))
        return cls(pd.Index(words, object), counts, lengths)

    @classmethod
    def joined(cls, parts: Sequence["WordCounts"], kept: np.ndarray) -> Self:
        """The `kept` texts of all the parts, none of which is read again."""
        words = pd.Index(pd.unique(np.concatenate([part.words for part in parts])), object)
        counts = sparse.vstack([part.columns(words) for part in parts], "csr")[kept].tocsc()
        used = np.flatnonzero(np.diff(counts.indptr))
        return cls(words[used], counts[:, used], np.concatenate([p.lengths for p in parts])[kept])

    def columns(self, words: pd.Index) -> sparse.csc_array:
        """The counts of these words, which the texts need not have."""
        found = self.words.get_indexer(words)
        known, sizes = self.counts[:, found[found >= 0]], np.zeros(len(words) + 1, np.intp)
        sizes[1:][found >= 0] = np.diff(known.indptr)
        shape = len(self.lengths), len(words)
        return sparse.csc_array((known.data, known.indices, sizes.cumsum()), shape)


class BM25:
    """Lucene's BM25 over the documents of all `parts`, of which only those that are `alive` count.

    Words are weighed when they are asked for, so a new part costs nothing in the others.
    """

    def __init__(self, parts: Sequence[WordCounts], alive: np.ndarray | None = None) -> None:
        lengths = np.concatenate([part.lengths for part in parts])
        self._parts, self._count = parts, len(lengths)
        self._alive = np.ones(self._count, bool) if alive is None else alive
        self._n_alive, usual = np.count_nonzero(self._alive), lengths[self._alive].mean() or 1
        damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * lengths / usual)
        self._damping = damping.astype(np.float32)

    def scores(self, queries: list[str]) -> np.ndarray:
        """A row for each query, scaled so that its best document has 1."""
        asked = WordCounts.of(queries)
        if not len(asked.words):
            return np.zeros((len(queries), self._count), np.float32)
        parts = [part.columns(asked.words) for part in self._parts]
        found = parts[0] if len(parts) == 1 else sparse.vstack(parts, "csc")
        if self._n_alive < self._count:
            found.data *= self._alive[found.indices]
            found.eliminate_zeros()
        holders = np.diff(found.indptr)
        rarity = np.log1p((self._n_alive - holders + 0.5) / (holders + 0.5)).astype(np.float32)
        found.data *= rarity.repeat(holders) / (found.data + self._damping[found.indices])
        scores = (asked.counts.tocsr() @ found.T).toarray()
        return scores / np.maximum(scores.max(axis=1, keepdims=True), 1e-30)

    def proposals(
        self,
        texts: list[str],
        queries: np.ndarray,
        vectors_of: Callable[[np.ndarray], np.ndarray],
        found: np.ndarray,
        allowed: np.ndarray | None = None,
    ) -> Proposals:
        """Add as many `allowed` documents by their words as were `found` by their vectors."""
        k, parts = found.shape[1], []
        for span in spans(len(texts), 1 + (1 << 22) // max(self._count, 2 * k * queries.shape[1])):
            scores = self.scores(texts[span])
            ranks = -scores if allowed is None else np.where(allowed, -scores, np.inf)
            rows = np.hstack([found[span], np.argpartition(ranks, k - 1, axis=1)[:, :k]])
            rows.sort(axis=1)
            vectors = vectors_of(rows)
            dense = (vectors @ queries[span, :, None].astype(vectors.dtype))[..., 0]
            dense[:, 1:][rows[:, 1:] == rows[:, :-1]] = -np.inf
            parts.append((rows, dense, np.take_along_axis(scores, rows, 1)))
        return Proposals(*map(np.concatenate, zip(*parts, strict=True)))


def _words(texts: list[str]) -> list[list[str]]:
    import bm25s
    from Stemmer import Stemmer

    return bm25s.tokenize(
        texts, token_pattern=_WORD, stopwords="en", stemmer=Stemmer("english"), return_ids=False,
        show_progress=False,
    )  # fmt: skip
