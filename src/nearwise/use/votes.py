"""Judged queries, which vote for their own documents when a similar query is asked."""

from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from hashlib import blake2b
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.spatial import KDTree
from sklearn.preprocessing import normalize

from nearwise.core.registry import register
from nearwise.core.workers import Workers, spans
from nearwise.engine.hashes import hash_groups
from nearwise.supervise.links import highest

# Rounding a vector moves its key by less than this radius, and another document by far more.
_KEY_LENGTH, KEY_RADIUS = 32, 0.01
# These three did best over four collections, though twice or half of each does nearly as well.
_N_VOTERS, _RIDGE, _SHRINKAGE = 30, 0.3, 4.0
_SCATTER_ROWS = 4000  # More would hardly change the distance between queries.
_SAME = 1 - 1e-5  # a cosine that allows for rounding alone
_BLOCK_ROWS, _BLOCK_CELLS = 256, 1 << 22  # of the queries whose voters are found at once


class Judged(NamedTuple):
    """Queries, and the documents that answer them."""

    queries: np.ndarray
    names: np.ndarray
    """As `names_of` gives them."""
    documents: np.ndarray
    """As they are searched."""
    grades: sparse.csr_array


class Ballots(NamedTuple):
    """Each has a row for each query, and a column for each slot."""

    similar: sparse.csr_array
    same: sparse.csr_array
    """The grades of the stored query that this very one is, if any."""


@register
@dataclass(frozen=True, eq=False)
class Votes:
    """The stored queries. Each of their documents has a *slot*, which it keeps."""

    matrix: np.ndarray | None
    """The map under which queries are compared, once they are centred."""
    queries: np.ndarray
    names: np.ndarray
    keys: np.ndarray
    """Of the document in each slot."""
    starts: np.ndarray
    slots: np.ndarray
    grades: np.ndarray
    """With the two before, a sparse matrix from queries to slots. A query's best grade is 1, and
    a document that was marked as wrong for it has -1."""

    @classmethod
    def empty(cls, width: int, matrix: np.ndarray | None = None) -> Self:
        nothing, no_keys = np.empty(0, np.int64), np.empty((0, _KEY_LENGTH), np.float32)
        queries, starts = np.empty((0, width), np.float16), np.zeros(1, np.int64)
        return cls(matrix, queries, nothing, no_keys, starts, nothing, np.empty(0, np.float32))

    @classmethod
    def of(cls, judged: Judged, query_map: np.ndarray | None = None) -> Self:
        return cls.empty(judged.queries.shape[1], _learned_map(judged, query_map)).added(judged)

    def added(self, judged: Judged) -> Self:
        """The new judgements of a query replace its earlier ones."""
        keys, slots = self._with_slots(judged.documents, np.unique(judged.grades.indices))
        numbers = copies_of(judged.queries, judged.names)
        first, links = np.unique(numbers, return_index=True)[1], judged.grades.tocoo()
        shape = len(first), len(keys)
        new = highest(links.data, numbers[links.row], slots[links.col], shape)
        queries, names = judged.queries[first], judged.names[first]
        is_kept = ~np.isin(np.arange(len(self.queries)), self.stored_as(queries, names))
        old = sparse.csr_array((self.grades, self.slots, self.starts), (len(is_kept), len(keys)))
        is_answered = np.diff(new.indptr) > 0
        new = normalize(new, "max") if new.nnz else new
        grades = sparse.vstack([old[is_kept], new[is_answered]], "csr")
        return replace(
            self,
            queries=np.vstack([self.queries[is_kept], queries[is_answered].astype(np.float16)]),
            names=np.concatenate([self.names[is_kept], names[is_answered]]),
            keys=keys,
            starts=grades.indptr,
            slots=grades.indices,
            grades=grades.data.astype(np.float32),
        )

    def marked(self, judged: Judged, grade: float) -> Self:
        """The linked documents get this grade, and a query keeps its other ones.

        The queries must all differ.
        """
        keys, slots = self._with_slots(judged.documents, np.unique(judged.grades.indices))
        rows, links = self.stored_as(judged.queries, judged.names), judged.grades.tocoo()
        is_new = rows < 0
        rows[is_new] = len(self.queries) + np.arange(is_new.sum())
        shape, old = (len(self.queries) + is_new.sum(), len(keys)), self._grades.copy()
        old.resize(shape)
        is_marked = highest(np.ones(links.nnz), rows[links.row], slots[links.col], shape)
        grades = old - old * is_marked + grade * is_marked
        return replace(
            self,
            queries=np.vstack([self.queries, judged.queries[is_new].astype(np.float16)]),
            names=np.concatenate([self.names, judged.names[is_new]]),
            keys=keys,
            starts=grades.indptr,
            slots=grades.indices,
            grades=grades.data.astype(np.float32),
        )

    def _with_slots(self, documents: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The keys with those of the `used` documents, and each document's slot."""
        own, slots = keys_of(documents[used]), np.full(len(documents), -1)
        slots[used] = found = matching_keys(self._key_tree, own)
        new, numbers = own[found < 0], hash_groups(documents[used[found < 0]])
        heads = np.unique(numbers, return_index=True)[1]
        slots[used[found < 0]] = len(self.keys) + numbers
        return np.vstack([self.keys, new[heads]]) if len(new) else self.keys, slots

    def slots_of(self, documents: np.ndarray) -> np.ndarray:
        """-1 for a document that no query was linked to."""
        return matching_keys(self._key_tree, keys_of(documents))

    def cast(self, queries: np.ndarray, names: np.ndarray) -> Ballots:
        """Kernel ridge regression on each query's nearest voters, so that like ones count once."""
        shape = len(queries), len(self.queries)
        if not shape[1]:
            return Ballots(*[sparse.csr_array((shape[0], len(self.keys)), dtype=np.float32)] * 2)
        voters, cosines, weights = self._nearest(queries, min(_N_VOTERS, shape[1]))
        starts = np.arange(len(queries) + 1) * voters.shape[1]
        similar = sparse.csr_array((weights.ravel(), voters.ravel(), starts), shape)
        found = self._same_among(voters, cosines, names)
        rows = np.flatnonzero(found >= 0)
        starts = np.append(0, np.cumsum(found >= 0))
        same = sparse.csr_array((np.ones(len(rows), np.float32), found[rows], starts), shape)
        return Ballots(similar @ self._answers, same @ self._grades)

    def stored_as(self, queries: np.ndarray, names: np.ndarray) -> np.ndarray:
        """The stored query that each one is, or -1."""
        if not len(self.queries):
            return np.full(len(queries), -1)
        voters, cosines, _ = self._nearest(queries, 1)
        return self._same_among(voters, cosines, names)

    def _same_among(self, voters: np.ndarray, cosines: np.ndarray, names: np.ndarray) -> np.ndarray:
        """Two texts may share a vector, so where both have names, those decide."""
        nearest = voters[np.arange(len(voters)), cosines.argmax(axis=1)]
        is_same = (cosines.max(axis=1) > _SAME) & ((names == 0) | (self.names[nearest] == 0))
        named, rows = self._named
        by_name = np.append(rows, -1)[named.get_indexer(names)]
        return np.where((by_name < 0) & is_same, nearest, by_name)

    def _nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, ...]:
        """Each query's `k` voters, in no order, with their cosines and their weights."""
        stored = self._placed_queries

        def of_block(block: slice) -> tuple[np.ndarray, ...]:
            cosines = self._placed(queries[block]) @ stored.T
            voters = np.argpartition(cosines, -k, axis=1)[:, -k:].copy()
            cosines, near = np.take_along_axis(cosines, voters, 1), stored[voters]
            kernel = np.maximum(near @ near.mT, 0) ** 2 + np.float32(_RIDGE) * np.eye(k, dtype="f")
            weights = np.linalg.solve(kernel, np.maximum(cosines, 0)[..., None] ** 2)[..., 0]
            return voters, cosines, weights

        blocks = spans(len(queries), min(_BLOCK_ROWS, 1 + _BLOCK_CELLS // len(stored)))
        if len(blocks) == 1:
            return of_block(blocks[0])
        with Workers(None) as workers:
            return tuple(map(np.concatenate, zip(*workers.map(of_block, blocks), strict=True)))

    def _placed(self, queries: np.ndarray) -> np.ndarray:
        Z = (queries - self._centre) * queries.any(axis=1, keepdims=True)
        Z = Z if self.matrix is None else Z @ self.matrix.T
        return Z / np.maximum(np.sqrt(np.vecdot(Z, Z)), np.float32(1e-30))[:, None]

    @cached_property
    def _centre(self) -> np.ndarray:
        """Short of the mean, so that a lone query keeps a direction."""
        return (self.queries.sum(axis=0, dtype=float) / (len(self.queries) + 1)).astype(np.float32)

    @cached_property
    def _placed_queries(self) -> np.ndarray:
        return self._placed(self.queries.astype(np.float32))

    @cached_property
    def _named(self) -> tuple[pd.Index, np.ndarray]:
        return pd.Index(self.names[rows := np.flatnonzero(self.names)]), rows

    @cached_property
    def _grades(self) -> sparse.csr_array:
        shape = len(self.queries), len(self.keys)
        grades = sparse.csr_array((self.grades, self.slots, self.starts), shape)
        grades.check_format()  # They may come from a file.
        return grades

    @cached_property
    def _answers(self) -> sparse.csr_array:
        """What is wrong for one query is often right for a similar one, so that casts no vote."""
        return self._grades.maximum(0)

    @cached_property
    def _key_tree(self) -> KDTree:
        return KDTree(self.keys)

    def __getstate__(self) -> dict[str, Any]:
        return {part.name: vars(self)[part.name] for part in fields(self)}


def _learned_map(judged: Judged, query_map: np.ndarray | None) -> np.ndarray | None:
    """After the `query_map`, it shrinks the directions in which one document's queries differ."""
    rows = slice(None, None, 1 + len(judged.queries) // _SCATTER_ROWS)
    queries, grades = judged.queries[rows], judged.grades[rows]
    grades = grades[:, np.bincount(grades.indices, minlength=grades.shape[1]) > 1]
    if not grades.nnz:
        return query_map
    shares = sparse.csr_array(normalize(grades, "l1"), dtype=np.float32)
    Z = queries if query_map is None else queries @ query_map.T
    Z = Z - Z.mean(axis=0)
    spread = Z * np.sqrt(shares.sum(axis=1))[:, None]
    between = (shares.T @ Z) / np.sqrt(shares.sum(axis=0))[:, None]
    scatter, d = spread.T @ spread - between.T @ between, Z.shape[1]
    if (total := np.trace(scatter)) <= 1e-4 * np.vdot(spread, spread):
        return query_map  # Each document's queries are copies of each other.
    with Workers(1):  # Threads gain little on one small matrix, and lose much between libraries.
        root = linalg.cholesky(
            scatter * (d / total) + np.eye(d, dtype="f") * _SHRINKAGE, lower=True
        )
        first = np.eye(d, dtype="f") if query_map is None else query_map
        return np.ascontiguousarray(linalg.solve_triangular(root, first, lower=True), np.float32)


def names_of(texts: list[str] | None, n_queries: int) -> np.ndarray:
    """A hash of each text, whatever its case, spaces and closing mark. 0 stands for no text."""
    plain = [" ".join(text.casefold().split()).rstrip("?!. ") for text in texts or [""] * n_queries]
    hashes = (
        blake2b(text.encode(errors="replace"), digest_size=8).digest() if text else bytes(8)
        for text in plain
    )
    return np.frombuffer(b"".join(hashes), "<i8")


def copies_of(queries: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Give equal queries the same number, counting from 0."""
    return pd.factorize(names)[0] if names.any() else hash_groups(queries)


def keys_of(D: np.ndarray) -> np.ndarray:
    """A short projection, by which a document is known again in any order and after rounding.

    Saved adapters depend on it. RandomState's stream never changes.
    """
    return D @ _probes(D.shape[1])


@cache
def _probes(d: int) -> np.ndarray:
    probes = np.random.RandomState(0).normal(size=(d, _KEY_LENGTH)) / _KEY_LENGTH**0.5
    return probes.astype(np.float32)


def matching_keys(known: KDTree, keys: np.ndarray) -> np.ndarray:
    """The position of each key among the `known` ones, or -1."""
    gaps, found = known.query(keys, distance_upper_bound=KEY_RADIUS)
    return np.where(np.isfinite(gaps), found, -1)
