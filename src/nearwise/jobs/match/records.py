"""One or two tables as arrays of numbered values, words and trigrams.

A `Sheet` has them row by row, with the second table after the first. The frequencies of its values
show each column's placeholders, scale and worth. In `Records`, equal rows have become one.
"""

from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from nearwise.core.memory import require_memory
from nearwise.jobs.match import cells
from nearwise.jobs.match.cells import Cells, Lists
from nearwise.jobs.match.columns import AMOUNTS, Column, columns_of

MIX = np.uint64(0x9E3779B97F4A7C15)  # The usual multiplier of Fibonacci hashing.

_QUANTILES = np.linspace(0, 1, 101)
_MOST_MAJOR = 24  # columns that get weights of their own. Each adds about a dozen to a fit.
# A placeholder, such as 1900-01-01, is one of a few values that each have several holders, and are
# this many times as common as the next.
_MOST_PLACEHOLDERS, _FEWEST_HOLDERS, _GAP = 4, 8, 3
_VARIED = 0.05  # Records that agree in a column less often than this are not one entity.
_RARELY = 0.01  # The share of pairs that agree in a column which nearly identifies a row.

_MOST_SAVED = 1 << 16  # counts of each sort of term, which bounds the size of a saved matcher


class RowHashes(NamedTuple):
    sizes: list[int]
    keys: np.ndarray
    """As in `Sheet`."""

    @property
    def sides(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def answer_keys(self) -> np.ndarray:
        """What an answer knows a row by. The copies within a table each have their own."""
        copies = pd.Series(self.keys).groupby([self.sides, self.keys], sort=False).cumcount()
        return self.keys * MIX + copies.to_numpy(np.uint64)


class Sheet(NamedTuple):
    sizes: list[int]
    """The rows of each table."""
    cells: list[Cells]
    """For each column. Its values are in an order that does not depend on that of the rows."""
    bags: list[np.ndarray]
    """For each column, a hash of each value's words in any order, which is 0 if it has none."""
    in_values: sparse.csr_array
    """Which of the `words` each value has, column after column."""
    words: Any
    keys: np.ndarray
    """A hash of each row's values, which is 0 if it has none."""
    ranks: np.ndarray
    """Another, which the order of the columns does not change."""

    @property
    def hashes(self) -> RowHashes:
        return RowHashes(self.sizes, self.keys)

    def distinct(self, labels: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """A row for each record, and each row's record. Their order depends on the values alone.

        Equal rows of a table are one record, unless they have different `labels`.
        """
        labels, sides = np.zeros(len(self.keys)) if labels is None else labels, self.hashes.sides
        order = np.lexsort((labels, self.keys, self.ranks, sides))
        keys, sides, labels = self.keys[order], sides[order], labels[order]
        is_new = (keys[1:] != keys[:-1]) | (sides[1:] != sides[:-1])
        is_new = np.r_[True, is_new | (labels[1:] != labels[:-1])]
        records = np.empty(len(order), np.int32)
        records[order] = np.cumsum(is_new) - 1
        return order[is_new], records


def read_sheet(tables: list[pd.DataFrame], columns: list[Column]) -> Sheet:
    sizes, n = [len(table) for table in tables], sum(map(len, tables))
    require_memory(200 * n * len(columns), f"Matching {n:,} records", "Use fewer of them.")
    sides = [columns_of(table, columns, side) for side, table in enumerate(tables)]
    read = [_stacked(both, sizes, column) for column, *both in zip(columns, *sides, strict=True)]
    in_values, words = cells.words_in(pa.concat_arrays([column.text for column in read]))
    ends = np.cumsum([len(column.text) for column in read])
    bags = np.split(in_values.astype(np.uint64) @ cells.hashes_of(words), ends[:-1])
    by_row = [hashes[column.ids] for hashes, column in zip(bags, read, strict=True)]
    keys = reduce(lambda key, part: key * MIX + part, by_row)
    return Sheet(sizes, read, bags, in_values, words, keys, reduce(np.add, by_row))


def _stacked(sides: list[pd.Series | None], sizes: list[int], column: Column) -> Cells:
    parts = [
        cells.read_cells(pd.Series([None] * size) if side is None else side, column.kind, order)
        for side, size, order in zip(sides, sizes, column.date_orders, strict=False)
    ]
    firsts = np.cumsum([0, *(len(part.text) for part in parts)])
    text = pa.concat_arrays([part.text for part in parts])
    ids = np.concatenate([part.ids + first for part, first in zip(parts, firsts, strict=False)])
    amounts = np.concatenate([part.amounts for part in parts])
    return Cells(ids, cells.with_signs_spelled(text) if column.has_signs else text, amounts)


def with_frequencies(sheet: Sheet, columns: list[Column]) -> list[Column]:
    """The columns with their placeholders and quantiles, and with the least telling made minor."""
    rows = sheet.distinct()[0]
    values = [bags[read.ids[rows]] for bags, read in zip(sheet.bags, sheet.cells, strict=True)]
    suspects, usual_counts = zip(*map(_far_commoner, values), strict=True)
    chances = np.array([chance_of_agreeing(counts) for counts in usual_counts])
    worth = -np.log(chances) * [counts.sum() for counts in usual_counts]
    is_minor = np.zeros(len(columns), bool)
    is_minor[np.argsort(-worth, kind="stable")[_MOST_MAJOR:]] = True
    telling = np.flatnonzero((chances < max(_RARELY, 4 / len(rows))) & ~is_minor)
    found = []
    for number, (column, read) in enumerate(zip(columns, sheet.cells, strict=True)):
        keys, others = values[number], [values[other] for other in telling if other != number]
        suspected = suspects[number] if number in telling else []
        placeholders = [key for key in suspected if _are_strangers(keys == key, others)]
        hashes = tuple(map(int, placeholders))
        amounts = read.amounts[read.ids[rows][~np.isin(keys, placeholders)]]
        amounts = amounts[np.isfinite(amounts)]
        quantiles = np.quantile(amounts, _QUANTILES, method="nearest") if len(amounts) else amounts
        scaled = column._replace(quantiles=tuple(quantiles.tolist()), placeholders=hashes)
        found.append(scaled._replace(is_minor=bool(is_minor[number])))
    return found


def chance_of_agreeing(counts: np.ndarray) -> float:
    """For two records with a value, from how many have each. One more pair keeps it above 0."""
    total = float(counts.sum())
    return (float(counts @ (counts - 1.0)) + 1) / (total * (total - 1) + 1)


def _far_commoner(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The few values that a wide gap in counts parts from all others, and the others' counts."""
    keys, counts = np.unique(values[values != 0], return_counts=True)
    order = np.argsort(-counts, kind="stable")[: _MOST_PLACEHOLDERS + 1]
    top = counts[order]
    (gaps,) = np.nonzero((top[:-1] >= _GAP * top[1:]) & (top[:-1] >= _FEWEST_HOLDERS))
    common = order[: gaps.max(initial=-1) + 1]
    return keys[common], np.delete(counts, common)


def _are_strangers(holds: np.ndarray, others: list[np.ndarray]) -> bool:
    """Whether these records share little in two telling columns, and in a third of them all.

    The records of one large entity have a common value too, but they also agree elsewhere.
    """
    n_varied = 0
    for values in others:
        counts = np.unique(values[holds & (values != 0)], return_counts=True)[1]
        n_varied += counts.sum() >= _FEWEST_HOLDERS and chance_of_agreeing(counts) < _VARIED
    return n_varied >= max(2, len(others) / 3)


class Values(NamedTuple):
    """One column. All but `ids` have an entry for each different value, and 0 is empty."""

    ids: np.ndarray
    """The number of each record's value."""
    letters: np.ndarray
    """Strings, without spaces and signs."""
    lengths: np.ndarray
    amounts: np.ndarray
    counts: np.ndarray
    """Of different records, in a table as long as that of the fit."""
    items: sparse.csr_array | None
    """Which items each list has."""
    numerals: sparse.csr_array | None
    """Which numbers stand among its words. The first stands for a sign, as in "Nova+"."""


@dataclass(frozen=True)
class Numbering:
    """The records of the second table follow those of the first. Equal rows are one record."""

    sizes: list[int]
    """The records of each table."""
    row_sizes: list[int]
    of_rows: np.ndarray
    """Each row's record."""
    rows: np.ndarray
    """A row of each record."""
    sources: np.ndarray | None = field(default=None, kw_only=True)
    """For one table whose records are matched only across its sources, that of each, or -1."""

    def __len__(self) -> int:
        return sum(self.sizes)

    @property
    def offset(self) -> int:
        """The first record of `to`, or 0 if there is one table."""
        return len(self) - self.sizes[-1]

    @property
    def are_across(self) -> bool:
        """Whether matches join different tables or sources, and so have one record from each."""
        return bool(self.offset) or self.sources is not None

    def may_meet(self, pairs: np.ndarray) -> np.ndarray:
        """Whether each pair lies across the `sources`, if there are any."""
        if self.sources is None:
            return np.ones(len(pairs), bool)
        first, second = self.sources[pairs.T]
        return (first != second) | (first < 0)

    @property
    def row_shift(self) -> np.ndarray:
        """What turns a row of `X` and a row of `to` into positions among all the rows."""
        return np.array([0, sum(self.row_sizes[:-1])])

    @property
    def n_copies(self) -> np.ndarray:
        """The rows of each record."""
        return np.bincount(self.of_rows)

    def rows_of(self, pairs: np.ndarray) -> np.ndarray:
        """For each pair of different records, a row of `X` and a later one, or one of `to`."""
        return np.sort(self.rows[pairs], axis=-1) - self.row_shift

    def smaller_table(self) -> np.ndarray:
        """Its records, or those outside the largest source, which more often have a match."""
        if self.sources is not None:
            return np.flatnonzero(self.sources != np.bincount(self.sources + 1).argmax() - 1)
        return min(np.split(np.arange(len(self)), self.sizes[:-1]), key=len)


def numbering_of(
    row_sizes: list[int], keys: np.ndarray, labels: np.ndarray, sources: np.ndarray | None = None
) -> Numbering:
    """As `Sheet.distinct`, by one quick sort of the rows' hashes."""
    keys = (keys ^ (labels.astype(np.uint64) * MIX >> np.uint64(40))) >> np.uint64(1)
    keys[row_sizes[0] :] |= np.uint64(1 << 63)
    order = np.argsort(keys)
    is_new, of_rows = np.r_[True, np.diff(keys[order]) > 0], np.empty(len(keys), np.int32)
    of_rows[order] = np.cumsum(is_new, dtype=np.int32) - 1
    sizes = [np.count_nonzero(own) for own in np.split(is_new, row_sizes[:-1])]
    rows = order[is_new]
    own = None if sources is None else sources[rows]
    return Numbering(list(map(int, sizes)), row_sizes, of_rows, rows, sources=own)


@dataclass(frozen=True)
class Records(Numbering):
    columns: list[Column]
    values: list[Values]
    words: Lists
    """Of each cell, record by record."""
    trigrams: Lists
    """The same."""
    spellings: Lists
    """The trigrams inside each word."""
    word_keys: np.ndarray
    word_kinds: np.ndarray
    word_weights: np.ndarray
    trigram_weights: np.ndarray
    """Inverse document frequencies, from near 0 to 1."""
    keys: np.ndarray
    """A hash of each record's values, which is 0 if it has none."""
    counts: dict[str, Any]
    """How common each term is, to be saved with a model."""
    sampled: float
    """The share of the fit's records that its counts are from."""

    @property
    def is_worded(self) -> np.ndarray:
        """For each column, whether its cells are words, and not amounts."""
        return np.array([column.kind not in AMOUNTS for column in self.columns])


def records_of(
    sheet: Sheet,
    columns: list[Column],
    fitted: dict[str, Any] | None = None,
    labels: np.ndarray | None = None,
    sources: np.ndarray | None = None,
) -> Records:
    """`fitted` are the `counts` of the fit, so that a few new records are weighed as it was.

    `labels` are as for `Sheet.distinct`, and differ wherever the rows' `sources` do.
    """
    from nearwise.jobs.match import kernels

    rows, of_rows = sheet.distinct(labels)
    sizes = np.bincount(sheet.hashes.sides[rows], minlength=len(sheet.sizes)).tolist()
    firsts = np.cumsum([0, *(len(column.text) for column in sheet.cells)])
    in_words, spellings, trigram_keys = cells.trigrams_in(sheet.words)
    word_keys, weigher = cells.hashes_of(sheet.words), _Weigher(len(rows), fitted)
    is_numeral = cells.are_matching(sheet.words, f"^({cells.NUMERAL})$")
    numerals = np.r_[pc.index(sheet.words, cells.SIGN).as_py(), np.flatnonzero(is_numeral)]
    values, in_sheet = [], np.empty((len(rows), len(columns)), np.int32)
    for number, (column, read) in enumerate(zip(columns, sheet.cells, strict=True)):
        bags = sheet.bags[number]  # Values with the same words become one.
        hashes, first, merged = np.unique(bags, return_index=True, return_inverse=True)
        merged[np.isin(bags, np.array(column.placeholders, np.uint64))] = 0
        ids = merged[read.ids[rows]].astype(np.int32)
        in_sheet[:, number], text = firsts[number] + first[ids], read.text.take(first)
        letters, in_values = cells.letters_only(text), sheet.in_values[firsts[number] + first]
        lengths = pc.utf8_length(letters).to_numpy().astype(np.int16)
        amounts = cells.points_in(text) if column.is_point else read.amounts[first]
        counts = weigher.counts(f"column {number}", hashes, ids)
        items = cells.items_in(text, column.separator) if column.separator else None
        numbered = _numerals(in_values, numerals) if column.has_numerals else None
        letters = letters.to_numpy(zero_copy_only=False)
        values.append(Values(ids, letters, lengths, amounts, counts, items, numbered))
    words = Lists.of(sheet.in_values[in_sheet.ravel()])
    trigrams = Lists.of((sheet.in_values @ in_words)[in_sheet.ravel()])
    word_weights, trigram_weights = (
        weigher.weights(name, keys, kernels.count_records(*lists, len(columns), len(keys)))
        for name, keys, lists in (("words", word_keys, words), ("trigrams", trigram_keys, trigrams))
    )
    return Records(
        sizes, sheet.sizes, of_rows, rows, columns, values, words,
        trigrams, spellings, word_keys, cells.kinds_of(sheet.words), word_weights, trigram_weights,
        sheet.keys[rows], weigher.saved | {"sizes": sizes}, weigher.sampled,
        sources=None if sources is None else sources[rows],
    )  # fmt: skip


def _numerals(in_values: sparse.csr_array, words: np.ndarray) -> sparse.csr_array:
    """The columns of these `words`, of which -1 is one that no value has."""
    (known,) = np.nonzero(words >= 0)
    chosen = cells.incidence(words[known], known, (in_values.shape[1], len(words)))
    return (in_values @ chosen).sorted_indices()


class _Weigher:
    """Counts of terms on the scale of the fit: as saved, or as found here if that is more."""

    def __init__(self, n_records: int, fitted: dict[str, Any] | None) -> None:
        self._fitted = fitted or {}
        self.n = self._fitted.get("records", n_records)
        self._scale = min(1, self.n / n_records)
        self.saved: dict[str, Any] = {"records": n_records}
        self.sampled = min(1, self.n / sum(self._fitted.get("sizes", [self.n])))

    def _counted(self, name: str, keys: np.ndarray, found: np.ndarray) -> np.ndarray:
        common = np.argsort(-found, kind="stable")[: min(np.count_nonzero(found > 1), _MOST_SAVED)]
        self.saved[name] = keys[common], found[common].astype(np.int32)
        known, counts = self._fitted.get(name, self.saved[name])
        in_fit = np.append(counts, 0)[pd.Index(known).get_indexer(keys)]
        return np.maximum(found * self._scale, in_fit)

    def weights(self, name: str, keys: np.ndarray, found: np.ndarray) -> np.ndarray:
        counts = self._counted(name, keys, found).clip(2)
        return (np.log((self.n + 2) / counts) / np.log((self.n + 2) / 2)).astype(np.float32)

    def counts(self, name: str, keys: np.ndarray, ids: np.ndarray) -> np.ndarray:
        found = np.bincount(ids, minlength=len(keys)) * (keys != 0)
        return self._counted(name, keys, found)
