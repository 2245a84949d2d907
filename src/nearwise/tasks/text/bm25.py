"""BM25 scores of texts, and their blend with the scores of vectors."""

from typing import Any, NamedTuple

import numpy as np

from nearwise.runtime.workers import spans

BLEND_DEPTH = 100
"""How many documents each of the two scores proposes, at the least."""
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


class BM25:
    """English stop words are left out, and words are stemmed as English ones."""

    def __init__(self, documents: list[str]) -> None:
        import bm25s

        words, self._count = _words(documents), len(documents)
        self._index: Any = bm25s.BM25() if any(words) else None
        if self._index:
            self._index.index(words, show_progress=False)

    def scores(self, queries: list[str]) -> np.ndarray:
        """A line for each query, scaled so that its best document has 1."""
        scores = np.zeros((len(queries), self._count), np.float32)
        for line, words in zip(scores, _words(queries), strict=True):
            if words and self._index:
                line[:] = self._index.get_scores(words)
        return scores / np.maximum(scores.max(axis=1, keepdims=True), 1e-30)

    def proposals(
        self,
        texts: list[str],
        queries: np.ndarray,
        documents: np.ndarray,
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
            dense = (documents[rows] @ queries[span, :, None].astype(documents.dtype))[..., 0]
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
