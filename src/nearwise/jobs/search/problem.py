"""The judged queries of one fit, with their documents, splits and scores."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise.engine.hashes import duplicate_groups, firsts, hash_groups
from nearwise.engine.lookup import Lookup
from nearwise.jobs.search.corpus import Corpus, best_passages, in_memory
from nearwise.jobs.search.maps import Maps
from nearwise.jobs.search.mixing import Mix, Shortlists
from nearwise.jobs.search.training import MOST_UNMINED, Examples
from nearwise.jobs.search.vectors import Measure, best_rows, gathered, unit
from nearwise.jobs.search.vectors import whole as read_whole
from nearwise.supervise.links import Links
from nearwise.supervise.rankings import ideal_dcg, ndcg
from nearwise.supervise.row_info import RowInfo
from nearwise.supervise.sampling import linked_groups
from nearwise.supervise.validation import Scores
from nearwise.use.hybrid import Collection, Queries, bonuses_of
from nearwise.use.votes import Judged, Votes, copies_of, keys_of, names_of

DEPTH, _FINE_DEPTH = 10, 30  # of the usual measure, and of one that tells candidates apart sooner
_POOL, _MOST_POSITIVES = 80_000, 20  # passages, in all and of a query, which bound a fit's cost
_MOST_DROPPED = 0.3  # of the training queries, to make other queries' documents unseen


class Fold(NamedTuple):
    train: np.ndarray
    held: np.ndarray


class Ranker(NamedTuple):
    """All that a search needs, beside the collection."""

    maps: Maps = Maps()
    """As they were learned. The `mix` says how much of that of the queries is used."""
    mix: Mix = Mix()
    votes: Votes | None = None


class Problem:
    """Of a large collection, learning and the race see a pool: the judged and near passages."""

    def __init__(
        self,
        given: Any,
        texts: list[str] | None,
        corpus: Corpus,
        links: Links,
        info: RowInfo,
        rng: np.random.RandomState,
    ) -> None:
        self.corpus, self.measure = corpus, corpus.measure
        self.queries = queries = read_whole(given, "queries", self.measure)
        self._names = names_of(texts, len(queries))
        self._texts = np.array(texts, object) if texts and corpus.bm25 else None
        copies = copies_of(queries, self._names)
        if info.times is None and copies.max() + 1 < len(copies):
            links, info = _with_repeats_as_one(links, info, copies)
        self._links, self.relevance = links, links.relevance()
        paraphrases = near_duplicates(queries)
        if info.groups is not None:
            n = len(queries)
            joined = [
                np.column_stack([np.arange(n), firsts(g)]) for g in (paraphrases, info.groups)
            ]
            info = info._replace(groups=linked_groups(np.vstack(joined), n))
        self.validation = links.validation(info._replace(copies=paraphrases), rng)
        self._answers = self.relevance
        if corpus.is_cut:
            E = read_whole(corpus.passages, "documents", self.measure)
            self._answers = best_passages(
                self.relevance, queries, texts, E, corpus.owners, corpus.bm25
            )
        self._learned = self._answers
        self._pool_rows = np.arange(len(corpus.owners))
        self._plain: np.ndarray | None = None
        if len(corpus.owners) > max(MOST_UNMINED, _POOL // 4):
            self._choose_pool(rng)
        self.pool = gathered(corpus.passages, self._pool_rows, self.measure)
        pool = zip(corpus.owners[self._pool_rows], self.pool, strict=True)
        self._itself = own_documents(links, texts, corpus.texts, given, pool, self.measure)

    def _choose_pool(self, rng: np.random.RandomState) -> None:
        rows, corpus, links = self.validation.rows, self.corpus, self._links
        found = best_rows(self.queries[rows], corpus.passages, _FINE_DEPTH + 1, None, self.measure)
        if not corpus.is_cut:
            self._plain = np.full((len(self.queries), _FINE_DEPTH + 1), -1)
            self._plain[rows] = found
        self._learned = _at_most(self._answers, _MOST_POSITIVES, rng)
        near = pd.unique(found.T.ravel())[:_POOL]  # The best ranks come first.
        refused = rng.permutation(links.index[links.grades == 0, 1])[: _POOL // 4]
        others = rng.randint(len(corpus.owners), size=_POOL // 16)
        kept = near, self._learned.indices, corpus.owners.searchsorted(refused), others
        self._pool_rows = np.unique(np.concatenate(kept))

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, sparse.csr_array]:
        """The pool without copies, and a matrix that takes a passage to its row there."""
        groups = duplicate_groups(self.pool)
        first = np.unique(groups, return_index=True)[1]
        shape = len(self.corpus.owners), len(first)
        to_distinct = sparse.csr_array((np.ones(len(groups)), (self._pool_rows, groups)), shape)
        return self.pool if len(first) == len(groups) else self.pool[first], to_distinct

    @cached_property
    def _refused_and_ignored(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """For all queries, over the documents."""

        def marked(pairs: np.ndarray) -> sparse.csr_array:
            return sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), self.relevance.shape)

        own = np.column_stack([np.arange(len(self.queries)), self._itself])[self._itself >= 0]
        return marked(self._links.index[self._links.grades == 0]), self.relevance + marked(own)

    def examples(self, fold: Fold) -> Examples:
        (documents, to_distinct), rows = self._distinct, fold.train
        others = (whole[rows] @ self.corpus.members for whole in self._refused_and_ignored)
        matrices = self._learned[rows], *others
        weights = self.validation.weights[rows]
        return Examples(
            self.queries[rows], weights, documents, *(m @ to_distinct for m in matrices)
        )

    def votes(self, fold: Fold, maps: Maps) -> Votes:
        rows, links = fold.train, self._answers[fold.train]
        used = np.unique(links.indices)
        documents = maps.of_documents(gathered(self.corpus.passages, used, self.measure))
        judged = Judged(self.queries[rows], self._names[rows], documents, links[:, used])
        return Votes.of(judged, maps.queries)

    def are_unseen(self, fold: Fold) -> np.ndarray:
        """Which held-out queries have no document, or copy of one, that a training query had."""
        had = self._to_originals[fold.train].sum(axis=0) > 0
        return self._to_originals[fold.held] @ had == 0

    @cached_property
    def _to_originals(self) -> sparse.csr_array:
        """The links, with one column for all copies of a document."""
        if self.corpus.texts is not None:
            copies = pd.factorize(np.array(self.corpus.texts, object))[0]
        else:
            copies = np.arange(len(self.corpus.owners))
            copies[self._pool_rows] = self._pool_rows[firsts(self._distinct[1].indices)]
        links = self.relevance.tocoo()
        return sparse.csr_array((links.data, (links.row, copies[links.col])), links.shape)

    def with_unseen_documents(self, fold: Fold, rng: np.random.RandomState) -> Fold:
        """Some held-out queries, and the training queries that share no document with those."""
        shared = self._to_originals[fold.held] @ self._to_originals[fold.train].T
        is_dropped, left = np.zeros(len(fold.train), bool), _MOST_DROPPED * len(fold.train)
        for row in rng.permutation(len(fold.held)):
            own = shared.indices[shared.indptr[row] : shared.indptr[row + 1]]
            if (cost := np.count_nonzero(~is_dropped[own])) <= left:
                is_dropped[own], left = True, left - cost
        return Fold(fold.train[~is_dropped], fold.held[shared @ ~is_dropped == 0])

    def _collection(self, ranker: Ranker, more: np.ndarray | None = None) -> Collection:
        """All passages of texts. Of vectors, which may not fit in memory, the pool and `more`."""
        corpus, rows, E = self.corpus, self._pool_rows, self.pool
        if corpus.texts:
            rows = np.arange(len(corpus.owners))
        elif more is not None:
            rows = np.union1d(rows, more)
        if len(rows) > len(E):
            E = gathered(corpus.passages, rows, self.measure)
        E = ranker.maps.of_documents(E)
        return in_memory(E, corpus.owners[rows], ranker.votes, self.measure, corpus.bm25)

    def shortlists(self, rows: np.ndarray, ranker: Ranker) -> Shortlists:
        """For the race, in which the `ranker`'s mix is still open."""
        maps, collection, Q = ranker.maps, self._collection(ranker), self.queries[rows]
        sides = [Q if own is None else Q @ own.T for own in (maps.documents, maps.queries)]
        both = sides if maps.queries is not maps.documents else sides[:1]
        depth = _FINE_DEPTH * (2 if self.corpus.is_cut else 1)
        found = np.hstack([collection.nearest(unit(E), depth) for E in both])
        texts = None if self._texts is None else self._texts[rows]
        ballots = ranker.votes.cast(Q, self._names[rows]).similar if ranker.votes else None
        proposals = collection.proposals(Queries(Q, texts, 1.0, ballots), found, depth)
        plain, mapped = (collection.products(E, proposals.rows) for E in (both[0], both[-1]))
        documents = collection.owners[proposals.rows]
        is_skipped = documents == self._itself[rows, None]
        is_skipped[:, 1:] |= np.diff(proposals.rows) == 0
        relevance, depths = self.relevance[rows], (DEPTH, _FINE_DEPTH)
        askers = np.arange(len(rows)).repeat(documents.shape[1])
        return Shortlists(
            plain=plain,
            change=mapped - plain,
            keywords=proposals.keywords,
            votes=proposals.bonuses,
            is_judged=collection.slots[proposals.rows] >= 0,
            documents=documents,
            is_skipped=is_skipped,
            grades=relevance[askers, documents.ravel()].reshape(documents.shape),
            ideal=np.column_stack([ideal_dcg(relevance, depth) for depth in depths]),
            weights=self.validation.weights[rows],
            groups=self.validation.groups[rows],
            depths=depths,
        )

    def by_vectors(self, rows: np.ndarray, maps: Maps) -> np.ndarray:
        """These queries' best documents in the whole collection, by one vector for each."""
        if self._plain is not None and maps.queries is None:
            return without(self._plain[rows], self._itself[rows])
        queries, documents = maps.of_queries(self.queries[rows]), self.corpus.documents
        found = best_rows(queries, documents, _FINE_DEPTH + 1, maps.of_documents, self.measure)
        return without(found, self._itself[rows])

    def by_whole_score(self, rows: np.ndarray, ranker: Ranker) -> np.ndarray:
        """These queries' best documents in the whole collection, as an `Index` finds them."""
        maps, mix, Q = ranker.maps.weakened(ranker.mix.share), ranker.mix, self.queries[rows]
        is_pooled = len(self._pool_rows) < len(self.corpus.owners) and not self.corpus.texts
        more = self.by_vectors(rows, maps).clip(0) if is_pooled else None
        collection = self._collection(ranker, more)
        queries = Queries(maps.of_queries(Q), None, mix.blend, None, mix.handicap)
        if mix.blend and self._texts is not None:
            queries = replace(queries, texts=self._texts[rows])
        if ranker.votes:
            ballots = ranker.votes.cast(Q, self._names[rows])
            queries = replace(queries, bonuses=bonuses_of(ballots, mix.votes, mix.blend))
        k = min(_FINE_DEPTH + 1, len(np.unique(collection.owners)))
        return without(collection.owners[collection.search(queries, k)[1]], self._itself[rows])

    def scores(self, rows: np.ndarray, found: np.ndarray) -> Scores:
        relevance, validation = self.relevance[rows], self.validation
        values, finer = (ndcg(found, relevance, depth) for depth in (DEPTH, _FINE_DEPTH))
        return Scores(
            values, (values + finer) / 2, validation.weights[rows], validation.groups[rows]
        )


def _with_repeats_as_one(links: Links, info: RowInfo, copies: np.ndarray) -> tuple[Links, RowInfo]:
    """The first judged copy of a query takes the links of all, and the sum of any weights."""
    weights = np.ones(len(copies)) if info.weights is None else info.weights
    order = np.argsort(~(links.is_known & (weights > 0)), kind="stable")
    heads = order[np.unique(copies[order], return_index=True)[1]][copies]
    counts = weights[links.index[:, 0]] > 0
    index = np.column_stack([heads[links.index[:, 0]], links.index[:, 1]])[counts]
    merged = Links(index, links.to, links.grades[counts], n_rows=len(copies), itself=links.itself)
    if info.weights is not None:
        info = info._replace(weights=np.bincount(heads, weights, len(copies)))
    return merged, info


def without(found: np.ndarray, unwanted: np.ndarray) -> np.ndarray:
    """Each list without its `unwanted` row, and with a -1 at the end in its place."""
    is_unwanted = found == unwanted[:, None]
    order = np.argsort(is_unwanted, axis=1, kind="stable")
    return np.take_along_axis(np.where(is_unwanted, -1, found), order, 1)


def near_duplicates(queries: np.ndarray) -> np.ndarray:
    """Number the groups of queries that say nearly the same, and must not part at a split."""
    if len(queries) == 1:
        return np.zeros(1, np.intp)
    n, centred = len(queries), unit(queries - queries.mean(axis=0))
    copies = np.column_stack([np.arange(n), firsts(hash_groups(queries))])
    near = Lookup(keys_of(centred), None).nearest_others(min(3, n - 1))[1]
    cosines = np.column_stack([np.vecdot(centred, centred[rank]) for rank in near.T])
    # In few dimensions, or among templates, such links would chain most queries together.
    for least in 0.9, 0.95, 0.99:
        rows, ranks = np.nonzero(cosines > least)
        groups = linked_groups(np.vstack([copies, np.column_stack([rows, near[rows, ranks]])]), n)
        if np.bincount(groups).max() <= max(8, n / 20) and groups.max() > n / 6:
            return groups
    return linked_groups(copies, n)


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
    texts: list[str] | None,
    written_texts: list[str] | None,
    queries: Any,
    documents: Iterable[tuple[int, np.ndarray]],
    measure: Measure,
) -> np.ndarray:
    """The document that is each query itself, or -1. It is no answer, unless judged to be one."""
    asked: list[Hashable]
    written: list[tuple[int, Hashable]]
    if texts and written_texts:
        asked, written = [text or None for text in texts], [*enumerate(written_texts)]
    else:
        asked = [hash(vector.tobytes()) for vector in read_whole(queries, "documents", measure)]
        written = [(row, hash(vector.tobytes())) for row, vector in documents]
    earliest = {key: row for row, key in reversed(written)}  # Of several copies, it ranks first.
    found = np.array([earliest.get(key, -1) for key in asked])
    found[links.relevance()[np.arange(len(found)), found] > 0] = -1
    return np.where(links.itself >= 0, links.itself, found)
