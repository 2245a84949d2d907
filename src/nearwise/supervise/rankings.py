"""Retrieval measures: how well each query's ranked list finds the rows that are relevant to it."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

_WHOLE_LIST = 1500  # rows in the gallery of a measure that must rank them all for every query


class Hits:
    """Where the relevant rows stand in some queries' lists. Each measure has a value per query.

    `gains` has a row for each query, with the grade of each result in order, or True for a relevant
    one. `n_relevant` counts the relevant rows, listed or not. A query with none scores 0.
    """

    def __init__(self, gains: np.ndarray, n_relevant: np.ndarray) -> None:
        self._query, self._rank = np.nonzero(gains)
        self._gains = 1.0 if gains.dtype == bool else gains[self._query, self._rank]
        self._n_relevant = n_relevant

    def precision(self, depth: int) -> np.ndarray:
        return self._sums(self._query[self._rank < depth]) / depth

    def average_precision(self, *, within_r: bool = False) -> np.ndarray:
        """With `within_r` it is MAP@R, for which a list ends after as many rows as are relevant."""
        precisions = (_ranks(self._sums(self._query)) + 1) / (self._rank + 1)
        if within_r:
            precisions *= self._rank < self._n_relevant[self._query]
        return self._sums(self._query, precisions) / np.maximum(self._n_relevant, 1)

    def ndcg(self, depth: float = np.inf, grades: np.ndarray | float = 1.0) -> np.ndarray:
        """`grades` are those of all the relevant rows: query by query, and the highest first."""
        ideal = _ideal_dcg(self._n_relevant, grades, depth)
        found = _dcg(self._query, self._rank, self._gains, depth, len(ideal))
        return found / np.where(ideal > 0, ideal, 1)

    def _sums(self, query: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(query, values, len(self._n_relevant))


def _ranks(counts: np.ndarray) -> np.ndarray:
    """Count from 0 up to each of `counts` in turn."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


def _dcg(query: np.ndarray, rank: np.ndarray, gains: Any, depth: float, n: int) -> np.ndarray:
    return np.bincount(query, gains * (rank < depth) / np.log2(rank + 2), n)


def _ideal_dcg(counts: np.ndarray, grades: np.ndarray | float, depth: float) -> np.ndarray:
    if np.ndim(grades) == 0:  # A large class would otherwise be listed for each of its rows.
        counts = np.minimum(counts, depth).astype(int)
    return _dcg(np.arange(len(counts)).repeat(counts), _ranks(counts), grades, depth, len(counts))


def _highest_first(relevance: sparse.csr_array) -> np.ndarray:
    queries = np.arange(relevance.shape[0]).repeat(np.diff(relevance.indptr))
    return relevance.data[np.lexsort((-relevance.data, queries))]


def ideal_dcg(relevance: sparse.csr_array, depth: int) -> np.ndarray:
    """For each query, the divisor of its nDCG."""
    return _ideal_dcg(np.diff(relevance.indptr), _highest_first(relevance), depth)


def ndcg(found: np.ndarray, relevance: sparse.csr_array, depth: int) -> np.ndarray:
    """For each query's `found` rows, best first, where -1 is no row.

    As in trec_eval, a gain is the grade itself, and an unjudged row gains nothing.
    """
    found, queries, counts = found[:, :depth], np.arange(len(found)), np.diff(relevance.indptr)
    gains = relevance[np.repeat(queries, found.shape[1]), found.ravel()].reshape(found.shape)
    return Hits(gains * (found >= 0), counts).ndcg(depth, _highest_first(relevance))


class RankingMeasure(NamedTuple):
    name: str
    """As in `retrieval_scores`: "P", "MAP@R", "mAP" or "nDCG"."""
    depth: int | None = None
    most_relevant: int = 150
    """The most rows of one class in the gallery of MAP@R."""

    @classmethod
    def parse(cls, text: str) -> RankingMeasure | None:
        whole = {name.casefold(): name for name in ("MAP@R", "mAP", "nDCG")}
        if match := re.fullmatch(r"(p|precision|ndcg)@([1-9]\d{0,2})", key := text.casefold()):
            return cls(whole.get(match[1], "P"), int(match[2]))
        return cls(whole[key]) if key in whole else None

    def __str__(self) -> str:
        return self.name if self.depth is None else f"{self.name}@{self.depth}"

    def gallery(self, labels: np.ndarray) -> np.ndarray | None:
        """A fixed sample of the rows, if lists would otherwise be too long to rank quickly."""
        if self.depth is not None:
            return None
        n, largest = len(labels), np.bincount(labels).max()
        count = n * self.most_relevant // largest if self.name == "MAP@R" else _WHOLE_LIST
        return None if count >= n else np.sort(np.random.default_rng(0).permutation(n)[:count])

    def list_length(self, n_relevant: np.ndarray, n_rows: int) -> int:
        return self.depth or (max(1, int(n_relevant.max())) if self.name == "MAP@R" else n_rows)

    def score(self, hits: Hits) -> np.ndarray:
        if self.depth is not None:
            return hits.precision(self.depth) if self.name == "P" else hits.ndcg(self.depth)
        if self.name == "nDCG":
            return hits.ndcg()
        return hits.average_precision(within_r=self.name == "MAP@R")
