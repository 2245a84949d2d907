"""A search adapter's whole score: the product of vectors, with keywords and votes added."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearwise.core.workers import spans
from nearwise.encode.text.bm25 import BM25, Keywords
from nearwise.encode.text.inputs import texts_of
from nearwise.encode.text.passages import Passages
from nearwise.learn.base import Learner
from nearwise.use.votes import Ballots, Votes

_DEPTH = 100  # passages that each part of the score proposes, at the least
_SAME_QUERY = 10.0  # For its own answer, a stored query gives this many times the other weights.
_BLOCK_CELLS = 1 << 22  # 32 MB of float64 at a time
_ROWS_PER_GATHER = 25  # A matrix product is about this many times quicker than gathering rows.


@dataclass(frozen=True)
class Queries:
    E: np.ndarray
    texts: np.ndarray | None = None
    blend: float = 0.0
    """The weight of the texts' BM25 score."""
    bonuses: sparse.csr_array | None = None
    """What each query adds to the document of each slot."""
    handicap: float = 0.0
    """What every document that has a slot loses, so that the others get a fair chance."""
    votes: Votes | None = None
    """Those whose slots are meant."""

    def __getitem__(self, rows: Any) -> "Queries":
        if np.array_equal(every := np.arange(len(self.E)), every[rows]):
            return self  # Cutting a sparse matrix is slow, beside a search for one query.
        texts, bonuses = (
            None if part is None else part[rows] for part in (self.texts, self.bonuses)
        )
        return replace(self, E=self.E[rows], texts=texts, bonuses=bonuses)


class HybridScorer(Learner):
    """What an `Index` needs of a search adapter."""

    blend_: float
    keywords_: Keywords | None
    votes_: Votes | None
    passage_length_: int | None

    def _asked(self, X: Any) -> Queries:
        raise NotImplementedError


def scored_texts(scorer: HybridScorer, X: Any) -> list[str] | None:
    """None for vectors, which are refused if the scorer needs words."""
    if (texts := texts_of(X)) is None and scorer.blend_:
        raise ValueError(
            "This adapter also scores keywords with BM25, so it searches texts and not "
            "vectors. To score vectors alone, use transform_queries and transform_documents."
        )
    return texts


def passages_for(scorer: HybridScorer, documents: Any) -> Passages | None:
    texts = scored_texts(scorer, documents)
    return Passages.of(texts, scorer.passage_length_) if texts else None


def bonuses_of(ballots: Ballots, vote_weight: float, blend: float) -> sparse.csr_array:
    same = ballots.same * np.float32(_SAME_QUERY * (1 + blend))
    return same + ballots.similar * np.float32(vote_weight) if vote_weight else same


class Proposals(NamedTuple):
    """For each query, the passages that some part of the score puts first, in their order."""

    rows: np.ndarray
    """A passage may be repeated."""
    keywords: np.ndarray
    bonuses: np.ndarray


@dataclass(frozen=True, eq=False)
class Collection:
    """Passages, numbered from 0. A short document is one passage."""

    parts: list[np.ndarray]
    """Their vectors, in runs."""
    nearest: Callable[[np.ndarray, int], np.ndarray]
    """The `allowed` passages of the highest products with some vectors, or all if they are few."""
    owners: np.ndarray
    """The number of each one's document. They never fall."""
    slots: np.ndarray
    bm25: BM25 | None = None
    allowed: np.ndarray | None = None

    def search(self, queries: Queries, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The scores and the best passages of the `k` best documents. There must be so many."""
        scores, rows = np.empty((len(queries.E), k)), np.empty((len(queries.E), k), np.intp)
        asked, depth = np.arange(len(rows)), max(k, _DEPTH)
        while len(asked):  # All of a query's passages may come from too few documents.
            for block in spans(len(asked), 1 + _BLOCK_CELLS // (8 * depth)):
                own = queries[asked[block]]
                found = self.proposals(own, self.nearest(own.E, depth), depth)
                sums = self.products(own.E, found.rows) + self._added(own, found)
                scores[asked[block]], rows[asked[block]] = self.best(sums, found.rows, k)
            asked, depth = asked[(rows[asked, -1] < 0) & (depth < len(self.owners))], 4 * depth
        return scores, rows

    def proposals(self, queries: Queries, found: np.ndarray, k: int) -> Proposals:
        """To those that were `found` by their vectors, add `k` by words and `k` by votes."""
        parts = []
        for block in self._blocks(queries):
            keywords, bonuses = self._sparse_scores(queries[block])
            lists = [first := found[block]]
            if keywords is not None:
                allowed = keywords if self.allowed is None else keywords * self.allowed
                lists.append(_highest(allowed, np.arange(len(self.owners)), k, first))
            if bonuses is not None and len(self._judged):
                lists.append(_highest(bonuses[:, self.slots[self._judged]], self._judged, k, first))
            rows = np.sort(np.hstack(lists), axis=1)
            parts.append(self._at(keywords, bonuses, np.arange(len(rows))[:, None], rows))
        return Proposals(*map(np.concatenate, zip(*parts, strict=True)))

    def products(self, E: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Of each vector with its own `rows`."""
        is_small = len(self.parts) == 1 and len(self.owners) <= _ROWS_PER_GATHER * rows.shape[1]
        if is_small and len(E) > _ROWS_PER_GATHER:
            blocks = spans(len(E), 1 + _BLOCK_CELLS // len(self.owners))
            found = [np.take_along_axis(E[b] @ self.parts[0].T, rows[b], 1) for b in blocks]
        else:
            blocks = spans(len(E), 1 + _BLOCK_CELLS // (rows.shape[1] * E.shape[1]))
            found = [np.vecdot(self._vectors(rows[b]), E[b, None]) for b in blocks]
        return np.concatenate(found)

    def best(self, scores: np.ndarray, rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The best passage of each of the `k` best documents. A short list ends in -1."""
        owners = self.owners[rows]
        is_first = np.ones(rows.shape, bool)
        is_first[:, 1:] = owners[:, 1:] != owners[:, :-1]
        if (~is_first[:, 1:] & (rows[:, 1:] != rows[:, :-1])).any():
            order = np.lexsort((-scores, owners))
            scores, rows = np.take_along_axis(scores, order, 1), np.take_along_axis(rows, order, 1)
        gaps = np.where(is_first, -scores, np.inf)
        order = np.argsort(gaps, axis=1, kind="stable")[:, :k]
        gaps, rows = np.take_along_axis(gaps, order, 1), np.take_along_axis(rows, order, 1)
        return -gaps, np.where(np.isinf(gaps), -1, rows)

    def rescored(
        self, queries: Queries, askers: np.ndarray, documents: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The score and the best passage of each document for its query. `askers` never fall."""
        scores, best = np.empty(len(askers)), np.empty(len(askers), np.intp)
        for block in self._blocks(queries):
            own = slice(*askers.searchsorted([block.start, block.stop]))
            starts, ends = (self.owners.searchsorted(documents[own], s) for s in ("left", "right"))
            pairs, firsts = np.arange(len(starts)).repeat(ends - starts), np.cumsum(ends - starts)
            firsts -= ends - starts
            rows, asked = np.arange(len(pairs)) + (starts - firsts)[pairs], askers[own][pairs]
            found = self._at(*self._sparse_scores(queries[block]), asked - block.start, rows)
            sums = self._added(queries, found).astype(float)
            for some in spans(len(rows), 1 + _BLOCK_CELLS // queries.E.shape[1]):
                sums[some] += np.vecdot(self._vectors(rows[some]), queries.E[asked[some]])
            winners = np.lexsort((-sums, pairs))[firsts]
            scores[own], best[own] = sums[winners], rows[winners]
        return scores, best

    def _added(self, queries: Queries, found: Proposals) -> np.ndarray:
        handicaps = np.float32(queries.handicap) * (self.slots[found.rows] >= 0)
        return queries.blend * found.keywords + found.bonuses - handicaps

    def _blocks(self, queries: Queries) -> list[slice]:
        width = len(self.owners if queries.texts is not None else self._judged)
        width += 1 if queries.bonuses is None else queries.bonuses.shape[1] + 1
        return spans(len(queries.E), 1 + _BLOCK_CELLS // width)

    def _sparse_scores(self, queries: Queries) -> tuple[np.ndarray | None, np.ndarray | None]:
        """For all passages, and for all slots. The slot -1 gets a last column of zeros."""
        keywords = bonuses = None
        if queries.texts is not None and self.bm25 is not None:
            keywords = self.bm25.scores(list(queries.texts))
        if queries.bonuses is not None:
            bonuses = np.pad(queries.bonuses.toarray(), ((0, 0), (0, 1)))
        return keywords, bonuses

    def _at(self, keywords: Any, bonuses: Any, askers: np.ndarray, rows: np.ndarray) -> Proposals:
        nothing = np.zeros(rows.shape, np.float32)
        return Proposals(
            rows,
            nothing if keywords is None else keywords[askers, rows],
            nothing if bonuses is None else bonuses[askers, self.slots[rows]],
        )

    def _vectors(self, rows: np.ndarray) -> np.ndarray:
        if len(self.parts) == 1:
            return self.parts[0][rows]
        E, start = np.empty((*rows.shape, self.parts[0].shape[1])), 0
        for part in self.parts:
            is_here = (start <= rows) & (rows < start + len(part))
            E[is_here], start = part[rows[is_here] - start], start + len(part)
        return E

    @cached_property
    def _judged(self) -> np.ndarray:
        return np.flatnonzero((self.slots >= 0) & (True if self.allowed is None else self.allowed))


def _highest(scores: np.ndarray, rows: np.ndarray, k: int, found: np.ndarray) -> np.ndarray:
    """The best `k` of the `rows`. One that scores nothing gives way to a repeat of one `found`."""
    k = min(k, len(rows))
    best = np.argpartition(scores, -k, axis=1)[:, -k:]
    return np.where(np.take_along_axis(scores, best, 1) > 0, rows[best], found[:, :1])
