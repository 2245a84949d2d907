"""BM25 scores of texts, which are the products of sparse vectors with fixed scales."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise.core.registry import register
from nearwise.encode.text.ngrams import positions
from nearwise.encode.text.words import N_TERMS, Language

_SATURATION, _LENGTH_WEIGHT = 1.5, 0.75  # k1 and b


class WordCounts(NamedTuple):
    """How often each of some texts has each keyword."""

    terms: np.ndarray
    """The keywords' hashes, which rise."""
    counts: sparse.csc_array
    lengths: np.ndarray

    @classmethod
    def of(cls, texts: list[str], language: Language) -> Self:
        lists = language.terms(texts)
        lengths = np.array([len(own) for own in lists], np.intp)
        columns, terms = pd.factorize(np.fromiter(chain.from_iterable(lists), np.int32), sort=True)
        rows = np.arange(len(texts), dtype=np.int32).repeat(lengths)
        cells = np.ones(len(columns), np.float32), (rows, columns.astype(np.int32))
        return cls(terms, sparse.csc_array(cells, (len(texts), len(terms))), lengths)

    @classmethod
    def joined(cls, parts: Sequence["WordCounts"], kept: np.ndarray) -> Self:
        """The `kept` texts of all the parts, none of which is read again."""
        terms = np.unique(np.concatenate([part.terms for part in parts]))
        counts = sparse.vstack([part.columns(terms) for part in parts], "csr")[kept].tocsc()
        used = np.flatnonzero(np.diff(counts.indptr))
        return cls(terms[used], counts[:, used], np.concatenate([p.lengths for p in parts])[kept])

    def columns(self, terms: np.ndarray) -> sparse.csc_array:
        """The counts of these terms, which the texts need not have."""
        found = positions(terms, self.terms)
        known = self.counts[:, found[found >= 0]]
        sizes = np.zeros(len(terms) + 1, known.indptr.dtype)
        sizes[1:][found >= 0] = np.diff(known.indptr)
        starts, shape = sizes.cumsum(dtype=sizes.dtype), (len(self.lengths), len(terms))
        return sparse.csc_array((known.data, known.indices, starts), shape)

    def state(self) -> dict[str, np.ndarray]:
        own = {"counts": self.counts.data, "rows": self.counts.indices}
        return own | {"starts": self.counts.indptr, "terms": self.terms}

    @classmethod
    def from_state(cls, state: dict[str, np.ndarray], n_texts: int) -> Self:
        shape = n_texts, len(state["terms"])
        counts = sparse.csc_array((state["counts"], state["rows"], state["starts"]), shape)
        counts.check_format()
        return cls(state["terms"], counts, counts.sum(axis=1).astype(np.intp))


@register
@dataclass(frozen=True, eq=False)
class Keywords:
    """What a fit learned of a collection's words. No later document changes any score."""

    code: str | None
    stop_words: tuple[str, ...]
    n_texts: int
    usual_length: float
    terms: np.ndarray
    """Those that several texts had. Any other counts as being in one."""
    holders: np.ndarray
    """How many texts had each."""

    @classmethod
    def of(cls, words: WordCounts, language: Language) -> Self:
        holders, usual = np.diff(words.counts.indptr), float(words.lengths.mean()) or 1.0
        shared = holders > 1
        return cls(*language, len(words.lengths), usual, words.terms[shared], holders[shared])

    @property
    def language(self) -> Language:
        return Language(self.code, self.stop_words)

    @property
    def are_fixed(self) -> bool:
        """Format version 1 stored no such facts, and took them from the searched texts."""
        return self.code is not None

    def query_weights(self, asked: WordCounts) -> sparse.csr_array:
        """Over `asked.terms`. A query's weights have length 1, as its dense vector has."""
        holders = np.append(self.holders, 1)[positions(asked.terms, self.terms)]
        weights = asked.counts.tocsr()
        weights.data *= _rarity(holders, self.n_texts)[weights.indices]
        rows = np.arange(weights.shape[0]).repeat(np.diff(weights.indptr))
        weights.data /= np.sqrt(np.bincount(rows, weights.data**2))[rows].astype(np.float32)
        return weights

    def scorer(self, documents: list[str]) -> "BM25":
        return BM25([WordCounts.of(documents, self.language)], self)

    def of_queries(self, texts: list[str]) -> sparse.csr_array:
        asked = WordCounts.of(texts, self.language)
        return _by_hash(self.query_weights(asked), asked.terms)

    def of_documents(self, texts: list[str]) -> sparse.csr_array:
        words = WordCounts.of(texts, self.language)
        counts, damping = words.counts, _damping(words.lengths, self.usual_length)
        counts.data /= counts.data + damping[counts.indices]
        return _by_hash(counts.tocsr(), words.terms)


class BM25:
    """The keyword scores of the documents of all `parts`. A new part costs the others nothing."""

    def __init__(
        self, parts: Sequence[WordCounts], keywords: Keywords, alive: np.ndarray | None = None
    ) -> None:
        lengths = np.concatenate([part.lengths for part in parts])
        self._parts, self._keywords = parts, keywords
        self._alive = np.ones(len(lengths), bool) if alive is None else alive
        usual = keywords.usual_length if keywords.are_fixed else lengths[self._alive].mean() or 1
        self._damping = _damping(lengths, usual)

    def scores(self, queries: list[str]) -> np.ndarray:
        """A row for each query, and a column for each document."""
        from nearwise.encode.text.bm25_kernel import add_scores  # Opening a model needs no numba.

        asked = WordCounts.of(queries, self._keywords.language)
        scores, start = np.zeros((len(queries), len(self._alive)), np.float32), 0
        if not len(asked.terms):
            return scores
        weights = (
            self._keywords.query_weights(asked) if self._keywords.are_fixed else self._live(asked)
        )
        for part in self._parts:
            counts, damping = part.counts, self._damping[start : start + len(part.lengths)]
            columns = positions(asked.terms, part.terms)[weights.indices]
            postings = counts.indptr, counts.indices, counts.data
            add_scores(weights.indptr, columns, weights.data, postings, damping, scores, start)
            start += len(damping)
        if self._keywords.are_fixed:
            return scores
        scores *= self._alive
        return scores / np.maximum(scores.max(axis=1, keepdims=True), 1e-30)

    def _live(self, asked: WordCounts) -> sparse.csr_array:
        """The weights of format version 1, by how rare the words are among these documents."""
        found = sparse.vstack([part.columns(asked.terms) for part in self._parts], "csc")
        holders, weights = self._alive.astype(int) @ (found > 0), asked.counts.tocsr()
        weights.data *= _rarity(holders, int(self._alive.sum()))[weights.indices]
        return weights


def _rarity(holders: np.ndarray, n_texts: int) -> np.ndarray:
    """Lucene's inverse document frequency."""
    return np.log1p((n_texts - holders + 0.5) / (holders + 0.5)).astype(np.float32)


def _damping(lengths: np.ndarray, usual: float) -> np.ndarray:
    damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * lengths / usual)
    return damping.astype(np.float32)


def _by_hash(weights: sparse.csr_array, terms: np.ndarray) -> sparse.csr_array:
    cells = weights.data, terms[weights.indices], weights.indptr
    return sparse.csr_array(cells, (weights.shape[0], N_TERMS))
