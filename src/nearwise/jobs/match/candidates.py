"""Blocking: the records that are worth comparing with each record, from an inverted index."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise.core.memory import require_memory
from nearwise.engine.blocks.runners import map_blocks
from nearwise.jobs.match.cells import Lists, incidence
from nearwise.jobs.match.records import Records

# The entries of the index that a search may read. The records share the first figure, so that a
# small table is searched nearly in full, and the time for a large one grows only linearly.
_ALL_POSTINGS = 200_000_000
_FEWEST_POSTINGS, _MOST_POSTINGS = 400, 10_000
_SHORTLIST = 3  # times the candidates are measured exactly, since the index ranks only roughly
_BLOCK = 2000  # queries in a task. Each task first clears an array as long as the records.


class _Index(NamedTuple):
    """An inverted index of one table's records, with what it takes to rank them exactly."""

    terms: Lists
    """Of each record, in either table."""
    postings: Lists
    """The records that have each term."""
    squares: np.ndarray
    """Each term's squared weight."""
    vectors: tuple[np.ndarray, np.ndarray, np.ndarray]
    """The tf-idf vectors, as the records' `Lists` and the weights."""
    lengths: np.ndarray
    budget: int

    def nearest(self, count: int, groups: np.ndarray, queries: np.ndarray) -> np.ndarray:
        from nearwise.jobs.match.kernels import nearest_listed, shortlists

        terms, postings, squares, vectors, lengths, budget = self
        most = _SHORTLIST * count
        listed = shortlists(terms, postings, squares, lengths, groups, queries, budget, most)
        return nearest_listed(*vectors, lengths, queries, listed, count)


@dataclass
class Searched:
    """What is known so far."""

    lists: np.ndarray
    is_known: np.ndarray
    pairs: np.ndarray
    """Some candidates, as `distinct_pairs`."""
    levels: np.ndarray
    """Theirs, with a row for each column."""


class Candidates:
    """Each record's nearest in the opposite table, or in its only one, found when first needed.

    They are sorted by the tf-idf cosine of trigrams, and a short list is padded with -1.
    A record reads a bounded number of postings, so a value that many share costs nothing more.
    """

    def __init__(self, records: Records, count: int) -> None:
        n = len(records)
        count = min(count, max(n, 10))
        require_memory(100 * n * count, f"{count} candidates for {n:,} records", "Ask for fewer.")
        self._records, self._offset, self.sources = records, records.offset, records.sources
        nothing = np.empty((0, 2), np.int32), np.empty((len(records.columns), 0), np.int8)
        self.searched = Searched(np.empty((n, count), np.int32), np.zeros(n, bool), *nothing)

    @cached_property
    def _indexes(self) -> list[_Index]:
        from nearwise.jobs.match.kernels import distinct_terms

        records, n, offset = self._records, len(self._records), self._offset
        budget = int(np.clip(_ALL_POSTINGS // n, _FEWEST_POSTINGS, _MOST_POSTINGS))
        trigrams, weights = _with_minor_values(records)
        has_term, squares = _search_terms(records, trigrams, len(weights), budget)
        ends, items, lengths = distinct_terms(*trigrams, weights, len(records.columns))
        terms, indexes = Lists.of(has_term), []
        for first, last in [(0, offset), (offset, n)] if offset else [(0, n)]:
            starts, holders = Lists.of(has_term[first:last].tocsc())
            postings = Lists(starts, holders + first)
            indexes.append(
                _Index(terms, postings, squares, (ends, items, weights), lengths, budget)
            )
        return indexes

    @property
    def count(self) -> int:
        return self.searched.lists.shape[1]

    def of(self, rows: np.ndarray) -> np.ndarray:
        """A row of candidates for each of these records."""
        lists, is_known = self.searched.lists, self.searched.is_known
        new = np.unique(rows[~is_known[rows]])
        lists[new] = self.nearest(new, self.count)
        is_known[new] = True
        return lists[rows]

    def nearest(self, rows: np.ndarray, count: int) -> np.ndarray:
        """As `of`, for any `count`. These lists are not kept."""
        groups = np.arange(len(self._records))
        if self.sources is not None:
            groups = np.where(self.sources < 0, groups, -1 - self.sources)
        return self._search(rows.astype(np.int32), groups, count)

    def _search(self, queries: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
        lists = np.empty((len(queries), count), np.int32)
        opposite = queries >= self._offset, queries < self._offset
        for side, asks in enumerate(opposite):
            if asks.any():
                nearest = partial(self._indexes[side].nearest, count, groups)
                lists[asks] = map_blocks(nearest, queries[asks], _BLOCK)
        return lists

    def outside(self, rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Each of these records with its nearest in other `groups`, as `distinct_pairs`."""
        lists = self._search(rows.astype(np.int32), groups.astype(np.int64), self.count)
        return listed_pairs(rows, lists)

    def pairs(self, rows: np.ndarray) -> np.ndarray:
        """Each of these records with each of its candidates, as `distinct_pairs`."""
        return listed_pairs(rows, self.of(rows))

    def hold(self, pairs: np.ndarray) -> np.ndarray:
        """Whether either record of each pair is a candidate of the other."""
        first, second = pairs.T
        return ((second == self.of(first).T) | (first == self.of(second).T)).any(axis=0)


def _with_minor_values(records: Records) -> tuple[Lists, np.ndarray]:
    """The trigrams and their weights, and one more term for each value of a minor column.

    The rows of a wide table all hold the same few numbers and words, in different columns.
    """
    if not any(column.is_minor for column in records.columns):
        return records.trigrams, records.trigram_weights
    ids = np.column_stack([values.ids for values in records.values])
    is_term = (ids > 0) & [column.is_minor for column in records.columns]
    counts = [values.counts.clip(2) for values in records.values]
    firsts = np.cumsum([len(records.trigram_weights), *map(len, counts)])[:-1]
    (starts, items), (cells,) = records.trigrams, np.nonzero(is_term.ravel())
    items = np.insert(items, starts[cells + 1], (ids + firsts).ravel()[cells])
    n = records.counts["records"] + 2
    weights = np.log(n / np.concatenate(counts)).clip(0) / np.log(n / 2)
    weights = np.r_[records.trigram_weights, weights].astype(np.float32)
    return Lists(starts + np.r_[0, np.cumsum(is_term)], items), weights


def _search_terms(
    records: Records, trigrams: Lists, n_trigrams: int, budget: int
) -> tuple[sparse.csr_array, np.ndarray]:
    """Each record's terms, numbered from the rarest, and their squared weights."""
    width = len(records.columns)
    parts = [
        _shared(by_record(trigrams, width, n_trigrams), budget),
        _shared(by_record(records.words, width, len(records.word_weights)), len(records)),
    ]
    if len(records) > budget:
        parts += [_shared(part, len(records)) for part in _value_pairs(records)]
    terms = sparse.hstack(parts, format="csr")
    counts = np.bincount(terms.indices, minlength=terms.shape[1])
    order = np.argsort(counts, kind="stable")
    terms.indices = np.argsort(order).astype(np.int32)[terms.indices]
    terms.has_sorted_indices = False
    terms.sum_duplicates()
    return terms, np.log((2 + len(records)) / counts[order]).astype(np.float32) ** 2


def by_record(cells: Lists, width: int, n_terms: int) -> sparse.csr_array:
    """A term that is in two cells of a record has two entries."""
    starts = cells.starts[::width].astype(np.int32 if len(cells.items) < 2**31 else np.int64)
    entries = np.ones(len(cells.items), bool), cells.items, starts
    return sparse.csr_array(entries, (len(starts) - 1, n_terms))


def _shared(terms: sparse.csr_array, most: int) -> sparse.csr_array:
    counts = np.zeros(terms.shape[1], np.int64)
    np.add.at(counts, terms.indices, 1)  # bincount would copy them all as int64.
    return terms[:, np.flatnonzero((counts > 1) & (counts <= most))]


def _value_pairs(records: Records) -> list[sparse.csr_array]:
    """Terms for nearby columns together, since John and Smith are common and John Smith is not."""
    ids = [values.ids.astype(np.int64) for values in records.values]
    keys = [
        np.where((first > 0) & (second > 0), first << 32 | second, 0)
        for step in (1, 2)
        for first, second in zip(ids, ids[step:], strict=False)
    ]
    parts = []
    for key in [*keys, records.keys]:
        rows = np.flatnonzero(key).astype(np.int32)
        codes, distinct = pd.factorize(key[rows])
        parts.append(incidence(rows, codes.astype(np.int32), (len(records), len(distinct))))
    return parts


def stable_order(numbers: np.ndarray) -> np.ndarray:
    """A stable argsort of numbers from 0 to 2**31. Sorting values is many times quicker."""
    return np.sort(numbers.astype(np.int64) << 32 | np.arange(len(numbers))) & 0xFFFFFFFF


def pair_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One number for each pair, whichever of its records comes first."""
    return np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second)


def distinct_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Each pair once, in order, with the earlier record first."""
    return pairs_of_keys(pair_keys(first, second))


def pairs_of_keys(keys: np.ndarray) -> np.ndarray:
    """As `distinct_pairs`. It sorts the `keys` in place."""
    keys.sort()
    keys = keys[np.r_[True, keys[1:] != keys[:-1]][: len(keys)]]
    return np.column_stack([(keys >> 32).astype(np.int32), (keys & 0xFFFFFFFF).astype(np.int32)])


def listed_pairs(rows: np.ndarray, lists: np.ndarray) -> np.ndarray:
    """Each record with those in its row of `lists`, as `distinct_pairs`."""
    return distinct_pairs(np.repeat(rows, (lists >= 0).sum(axis=1)), lists[lists >= 0])


def positions_among(pairs: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Where these are in some `distinct_pairs`, or -1."""
    keys, wanted = np.append(pair_keys(*pairs.T), np.iinfo(np.int64).max), pair_keys(first, second)
    positions = np.searchsorted(keys, wanted)
    return np.where(keys[positions] == wanted, positions, -1)
