"""The different records of one or two tables, as arrays of values, words and trigrams."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from scipy import sparse

from nearwise.jobs.match import cells
from nearwise.jobs.match.cells import Lists
from nearwise.jobs.match.columns import AMOUNTS, Column
from nearwise.jobs.match.sheets import Sheet

_MOST_SAVED = 1 << 16  # counts of each sort of term, which bounds the size of a saved matcher


class Values(NamedTuple):
    """One column. All but `ids` have an entry for each different value, and 0 is empty."""

    ids: np.ndarray
    """The number of each record's value."""
    letters: Any
    """Arrow strings, without spaces and signs."""
    lengths: np.ndarray
    amounts: np.ndarray
    counts: np.ndarray
    """Of different records, in a table as long as that of the fit."""
    items: sparse.csr_array | None
    """Which items each list has."""
    numerals: sparse.csr_array | None
    """Which numbers stand among its words. The first stands for a sign, as in "Nova+"."""


@dataclass(frozen=True)
class Records:
    """Those of the second table follow those of the first. Equal rows are one record."""

    columns: list[Column]
    sizes: list[int]
    """The records of each table."""
    row_sizes: list[int]
    of_rows: np.ndarray
    """Each row's record."""
    rows: np.ndarray
    """A row of each record."""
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

    def __len__(self) -> int:
        return sum(self.sizes)

    @property
    def offset(self) -> int:
        """The first record of `to`, or 0 if there is one table."""
        return len(self) - self.sizes[-1]

    @property
    def row_shift(self) -> np.ndarray:
        """What turns a row of `X` and a row of `to` into positions among all the rows."""
        return np.array([0, sum(self.row_sizes[:-1])])

    @property
    def n_copies(self) -> np.ndarray:
        """The rows of each record."""
        return np.bincount(self.of_rows)

    @property
    def is_worded(self) -> np.ndarray:
        """For each column, whether its cells are words, and not amounts."""
        return np.array([column.kind not in AMOUNTS for column in self.columns])

    def rows_of(self, pairs: np.ndarray) -> np.ndarray:
        """For each pair of different records, a row of `X` and a later one, or one of `to`."""
        return np.sort(self.rows[pairs], axis=-1) - self.row_shift

    def smaller_table(self) -> np.ndarray:
        """Its records, which more often have a match."""
        return min(np.split(np.arange(len(self)), self.sizes[:-1]), key=len)


def records_of(
    sheet: Sheet,
    columns: list[Column],
    fitted: dict[str, Any] | None = None,
    entities: np.ndarray | None = None,
) -> Records:
    """`fitted` are the `counts` of the fit, so that a few new records are weighed as it was.

    `entities` are as for `Sheet.distinct`.
    """
    from nearwise.jobs.match import kernels

    rows, of_rows = sheet.distinct(entities)
    sizes = np.bincount(sheet.sides[rows]).tolist()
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
        values.append(Values(ids, letters, lengths, amounts, counts, items, numbered))
    words = Lists.of(sheet.in_values[in_sheet.ravel()])
    trigrams = Lists.of((sheet.in_values @ in_words)[in_sheet.ravel()])
    word_weights, trigram_weights = (
        weigher.weights(name, keys, kernels.count_records(*lists, len(columns), len(keys)))
        for name, keys, lists in (("words", word_keys, words), ("trigrams", trigram_keys, trigrams))
    )
    return Records(
        columns, sizes, sheet.sizes, of_rows, rows, values, words,
        trigrams, spellings, word_keys, cells.kinds_of(sheet.words), word_weights, trigram_weights,
        sheet.keys[rows], weigher.saved | {"sizes": sizes},
    )  # fmt: skip


def _numerals(in_values: sparse.csr_array, words: np.ndarray) -> sparse.csr_array:
    """The columns of these `words`, of which -1 is one that no value has."""
    (known,) = np.nonzero(words >= 0)
    return in_values @ cells.incidence(words[known], known, (in_values.shape[1], len(words)))


class _Weigher:
    """Counts of terms on the scale of the fit: as saved, or as found here if that is more."""

    def __init__(self, n_records: int, fitted: dict[str, Any] | None) -> None:
        self._fitted = fitted or {}
        self.n = self._fitted.get("records", n_records)
        self._scale = min(1, self.n / n_records)
        self.saved: dict[str, Any] = {"records": n_records}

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
