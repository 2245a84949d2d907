"""The rows that resemble some anchors, from one pass over a table against an index of those."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearwise.jobs.match.cells import Lists, incidence
from nearwise.jobs.match.large.hashing import Hashed, HashedTable

_TERM_BITS = 20  # Terms that share these are taken for one, which adds only a little noise.
_FEW_WORDS = 5  # One slip would hide much of such a row, so runs of letters are terms too.
_POSTINGS = 60  # that a row reads on average. An anchor keeps its rarest terms up to that.
_LEAST_SHARE = 0.3  # of the weight of those, for a row to be a neighbour


class _Index(NamedTuple):
    has_grams: bool
    holders: sparse.coo_array
    """From terms to anchors."""
    weights: np.ndarray
    """Of each entry."""
    n_kept: int

    def nearest(self, read: Hashed) -> tuple[Any, ...]:
        """Anchors, merits and rows, and the count of the rows."""
        from nearwise.jobs.match.large.kernels import nearest_rows

        holders = self.holders
        weights = np.zeros(holders.shape[0], np.float32)
        weights[holders.row] = self.weights
        floors = _LEAST_SHARE * np.bincount(holders.col, self.weights, holders.shape[1])
        postings = holders.tocsr()
        merits, found = nearest_rows(
            _terms(read, self.has_grams), read.keys, (postings.indptr, postings.indices), weights,
            floors.astype(np.float32), self.n_kept,
        )  # fmt: skip
        return np.nonzero(merits)[0], merits[merits > 0], found[merits > 0], len(read.keys)


def _terms(read: Hashed, has_grams: bool) -> Lists:
    starts, terms = read.terms(words=True, grams=has_grams)
    return Lists(starts, terms >> (32 - _TERM_BITS))


def neighbours(anchors: Hashed, table: HashedTable, count: int) -> np.ndarray:
    """Pairs of an anchor and one of the `count` different rows that share most with it."""
    n = len(anchors.keys)
    has_grams = len(anchors.terms(words=True, grams=False).items) < _FEW_WORDS * n
    starts, terms = _terms(anchors, has_grams)
    owners = np.repeat(np.arange(n, dtype=np.int32), np.diff(starts))
    held = incidence(owners, terms.astype(np.int32), (n, 1 << _TERM_BITS)).tocoo()
    counts = np.bincount(held.col)[held.col]
    order = np.lexsort((held.col, counts, held.row))
    owners, terms, counts = held.row[order], held.col[order], counts[order]
    before = np.cumsum(counts) - counts
    # A term that one anchor alone has may be a slip, and a long text has many.
    is_kept = before - before[np.searchsorted(owners, owners)] < _POSTINGS
    entries = np.ones(is_kept.sum(), bool), (terms[is_kept], owners[is_kept])
    weights = np.log((n + 1) / counts[is_kept]).astype(np.float32)
    holders = sparse.coo_array(entries, shape=(1 << _TERM_BITS, n))
    index = _Index(has_grams, holders, weights, count)
    *parts, sizes = zip(*table.map(index.nearest), strict=True)
    owners, merits, rows = map(np.concatenate, parts)
    rows = rows + np.repeat(np.cumsum(sizes) - sizes, list(map(len, parts[0])))
    order = np.lexsort((-merits, owners))
    order = order[
        (np.diff(merits[order], prepend=-1) != 0) | (np.diff(owners[order], prepend=-1) != 0)
    ]
    owners = owners[order]
    is_near = np.arange(len(order)) - np.searchsorted(owners, owners) < count
    return np.column_stack([owners, rows[order]])[is_near]
