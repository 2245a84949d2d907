"""The judged queries of one fit, with their documents, splits and scores."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise.core.rows import as_texts
from nearwise.encode.text.bm25 import BLEND_DEPTH, BM25, WordCounts
from nearwise.engine.hashes import duplicate_groups
from nearwise.engine.lookup import Lookup
from nearwise.jobs.search.maps import Maps, keys_of
from nearwise.jobs.search.training import MOST_UNMINED, Examples
from nearwise.jobs.search.vectors import COSINE, Measure, best_rows, gathered, read_block, unit
from nearwise.jobs.search.vectors import whole as read_whole
from nearwise.supervise.links import Links
from nearwise.supervise.rankings import ndcg
from nearwise.supervise.row_info import RowInfo
from nearwise.supervise.sampling import linked_groups
from nearwise.supervise.validation import Scores

DEPTH, _FINE_DEPTH = 10, 30  # of the usual measure, and of one that tells candidates apart sooner
_POOL, _MOST_POSITIVES = 80_000, 20  # documents, in all and of a query, which bound a fit's cost
_FEWEST_QUERIES = 8  # Both the race and the test must hold out two.
_MOST_WITHHELD = 0.3  # of the training links, to make other queries' documents unseen


class Texts(NamedTuple):
    queries: list[str]
    documents: list[str]

    @classmethod
    def of(cls, queries: Any, documents: Any) -> "Texts | None":
        """None unless both sides are text."""
        asked, written = as_texts(queries), as_texts(documents)
        return cls(asked, written) if asked and written else None


class Fold(NamedTuple):
    train: np.ndarray
    held: np.ndarray
    withheld: np.ndarray | None = None
    """Documents whose training links are left out, so that they count as unseen."""


class Problem:
    """Of a large collection, learning and the race see a pool: the judged and near documents."""

    def __init__(
        self,
        given: Any,
        documents: Any,
        links: Links,
        texts: Texts | None,
        info: RowInfo,
        rng: np.random.RandomState,
        measure: Measure = COSINE,
    ) -> None:
        self.queries = queries = read_whole(given, "queries", measure)
        self.documents, self.texts, self.measure = documents, texts, measure
        self._links, self.relevance = links, links.relevance()
        if (n_judged := links.is_known.sum()) < _FEWEST_QUERIES:
            raise ValueError(
                f"Only {n_judged} of the queries have a relevant document. A fit needs at least "
                f"{_FEWEST_QUERIES}, and works best with a few hundred."
            )
        paraphrases = near_duplicates(queries)
        if info.groups is not None:
            n = len(queries)
            joined = [
                np.column_stack([np.arange(n), _firsts(g)]) for g in (paraphrases, info.groups)
            ]
            info = info._replace(groups=linked_groups(np.vstack(joined), n))
        self.validation = links.validation(info._replace(copies=paraphrases), rng)
        rows, n_documents = self.validation.rows, documents.shape[0]
        self._pool_rows, self._plain = np.arange(n_documents), None
        self._learned = self.relevance
        if n_documents > max(MOST_UNMINED, _POOL // 4):
            self._plain = np.full((len(queries), _FINE_DEPTH + 1), -1)
            self._plain[rows] = best_rows(queries[rows], documents, _FINE_DEPTH + 1, None, measure)
            self._learned = _at_most(self.relevance, _MOST_POSITIVES, rng)
            near = pd.unique(self._plain[rows].T.ravel())[:_POOL]  # The best ranks come first.
            refused = rng.permutation(links.index[links.grades == 0, 1])[: _POOL // 4]
            others = rng.randint(n_documents, size=_POOL // 16)
            self._pool_rows = np.unique(np.r_[near, self._learned.indices, refused, others])
        self.pool = gathered(documents, self._pool_rows, measure)
        pool = zip(self._pool_rows, self.pool, strict=True)
        self._itself = own_documents(links, texts, given, pool, measure)

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, sparse.csr_array]:
        """The pool without copies, and a matrix that takes a document to its row there."""
        groups = duplicate_groups(self.pool)
        first = np.unique(groups, return_index=True)[1]
        shape = self.documents.shape[0], len(first)
        to_distinct = sparse.csr_array((np.ones(len(groups)), (self._pool_rows, groups)), shape)
        return self.pool if len(first) == len(groups) else self.pool[first], to_distinct

    def examples(self, fold: Fold) -> Examples:
        (documents, to_distinct), links = self._distinct, self._links
        relevant = self._learned
        if fold.withheld is not None:
            relevant = sparse.csr_array(relevant * ~fold.withheld)
            relevant.eliminate_zeros()
        rows = fold.train[np.diff(relevant.indptr)[fold.train] > 0]

        def marked(pairs: np.ndarray) -> sparse.csr_array:
            return sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), relevant.shape)

        own = np.column_stack([np.arange(len(self.queries)), self._itself])[self._itself >= 0]
        matrices = relevant, marked(links.index[links.grades == 0]), self.relevance + marked(own)
        weights = self.validation.weights[rows]
        return Examples(
            self.queries[rows], weights, documents, *(m[rows] @ to_distinct for m in matrices)
        )

    def are_unseen(self, fold: Fold) -> np.ndarray:
        """Which held-out queries have no document, or copy of one, that a training query had."""
        had = self._with_copies(self.relevance[fold.train].sum(axis=0) > 0)
        return self.relevance[fold.held] @ had == 0

    def _with_copies(self, marks: np.ndarray) -> np.ndarray:
        to_distinct = self._distinct[1]
        return marks | (to_distinct @ (marks @ to_distinct) > 0)

    def with_unseen_documents(self, fold: Fold, rng: np.random.RandomState) -> Fold:
        """Withhold the documents of as many held-out queries as the training links can spare."""
        uses = np.bincount(self.relevance[fold.train].indices, minlength=self.relevance.shape[1])
        withheld, left = np.zeros(len(uses), bool), _MOST_WITHHELD * uses.sum()
        starts, documents = self.relevance.indptr, self.relevance.indices
        for row in rng.permutation(fold.held):
            own = documents[starts[row] : starts[row + 1]]
            if (cost := uses[own[~withheld[own]]].sum()) <= left:
                withheld[own], left = True, left - cost
        is_unseen = self.relevance[fold.held] @ ~withheld == 0
        return Fold(fold.train, fold.held[is_unseen], self._with_copies(withheld))

    @cached_property
    def _bm25(self) -> BM25:
        assert self.texts is not None
        return BM25([WordCounts.of(self.texts.documents)])

    def rankings(
        self, rows: np.ndarray, maps: Maps, blends: list[float], *, whole: bool
    ) -> list[np.ndarray]:
        """For each weight of BM25, these queries' best documents, in the `whole` or in the pool."""
        queries, k = maps.of_queries(self.queries[rows]), _FINE_DEPTH + 1
        measure, unchanged = self.measure, self.measure.unchanged
        if any(blends):
            assert self.texts is not None
            documents = self.documents
            if measure.keeps_lengths:  # Otherwise the encoder has scaled them.
                documents = read_block(documents, "documents", 0, measure)
            documents = maps.of_documents(documents)
            found = best_rows(queries, documents, BLEND_DEPTH, None, unchanged)
            asked = [self.texts.queries[row] for row in rows]
            proposals = self._bm25.proposals(asked, queries, documents.__getitem__, found)
            lists = [proposals.best(blend, min(k, len(documents)))[1] for blend in blends]
        elif not whole:
            lists = [
                self._pool_rows[best_rows(queries, self.pool, k, maps.of_documents, unchanged)]
            ]
        elif self._plain is not None and maps.queries is None:
            lists = [self._plain[rows]]
        else:
            lists = [best_rows(queries, self.documents, k, maps.of_documents, measure)]
        return [without(found, self._itself[rows]) for found in lists]

    def scores(self, rows: np.ndarray, found: np.ndarray) -> Scores:
        relevance, validation = self.relevance[rows], self.validation
        values, finer = (ndcg(found, relevance, depth) for depth in (DEPTH, _FINE_DEPTH))
        return Scores(
            values, (values + finer) / 2, validation.weights[rows], validation.groups[rows]
        )


def without(found: np.ndarray, unwanted: np.ndarray) -> np.ndarray:
    """Each list without its `unwanted` row, and with a -1 at the end in its place."""
    is_unwanted = found == unwanted[:, None]
    order = np.argsort(is_unwanted, axis=1, kind="stable")
    return np.take_along_axis(np.where(is_unwanted, -1, found), order, 1)


def near_duplicates(queries: np.ndarray) -> np.ndarray:
    """Number the groups of queries that say nearly the same, and must not part at a split."""
    n, centred = len(queries), unit(queries - queries.mean(axis=0))
    copies = np.column_stack([np.arange(n), _firsts(duplicate_groups(queries))])
    near = Lookup(keys_of(centred), None).nearest_others(min(3, n - 1))[1]
    cosines = np.column_stack([np.vecdot(centred, centred[rank]) for rank in near.T])
    # In few dimensions, or among templates, such links would chain most queries together.
    for least in 0.9, 0.95, 0.99:
        rows, ranks = np.nonzero(cosines > least)
        groups = linked_groups(np.vstack([copies, np.column_stack([rows, near[rows, ranks]])]), n)
        if np.bincount(groups).max() <= max(8, n / 20) and groups.max() > n / 6:
            return groups
    return linked_groups(copies, n)


def _firsts(groups: np.ndarray) -> np.ndarray:
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return first[inverse]


def _at_most(
    relevance: sparse.csr_array, most: int, rng: np.random.RandomState
) -> sparse.csr_array:
    """Each query's best links, so that the pool stays small."""
    links = relevance.tocoo()
    order = np.lexsort((rng.random_sample(links.nnz), -links.data, links.row))
    kept = order[np.arange(links.nnz) - relevance.indptr[links.row] < most]
    return sparse.csr_array((links.data[kept], (links.row[kept], links.col[kept])), links.shape)


def own_documents(
    links: Links,
    texts: Texts | None,
    queries: Any,
    documents: Iterable[tuple[int, np.ndarray]],
    measure: Measure,
) -> np.ndarray:
    """The document that is each query itself, or -1. It is no answer, unless judged to be one."""
    asked: list[Hashable]
    written: list[tuple[int, Hashable]]
    if texts:
        asked, written = [text or None for text in texts.queries], [*enumerate(texts.documents)]
    else:
        asked = [hash(vector.tobytes()) for vector in read_whole(queries, "documents", measure)]
        written = [(row, hash(vector.tobytes())) for row, vector in documents]
    firsts = {key: row for row, key in reversed(written)}  # Of several copies, it ranks first.
    found = np.array([firsts.get(key, -1) for key in asked])
    found[links.relevance()[np.arange(len(found)), found] > 0] = -1
    return np.where(links.itself >= 0, links.itself, found)
