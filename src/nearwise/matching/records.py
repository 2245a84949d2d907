"""One or two tables as arrays of values, words and trigrams. The second follows the first.

Saved matchers depend on these terms and their hashes, so they never change.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from nearwise.matching import cells
from nearwise.matching.columns import AMOUNTS, Column, columns_of
from nearwise.runtime.memory import require_memory
from nearwise.tasks.text.ngrams import UNSPACED

PLAIN, NUMBER, CODE = range(3)
"""A word has only letters, only digits, or both."""
_MOST_SAVED = 1 << 16  # counts of each sort of term
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Lists(NamedTuple):
    """List i is ``items[starts[i] : starts[i + 1]]``."""

    starts: np.ndarray
    items: np.ndarray

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "Lists":
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False))


class Values(NamedTuple):
    """One column. All but `places` have an entry for each different value, and 0 is empty."""

    places: np.ndarray
    letters: Any
    """Arrow strings, without spaces and signs."""
    lengths: np.ndarray
    amounts: np.ndarray
    counts: np.ndarray
    """Of different records, in a table as long as that of the fit."""


@dataclass(frozen=True)
class Records:
    columns: list[Column]
    sizes: list[int]
    """Of each table."""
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
    copies: np.ndarray
    """How many earlier records of its table are equal to each."""
    counts: dict[str, Any]
    """How common each term is, to be saved with a model."""

    def __len__(self) -> int:
        return sum(self.sizes)

    @property
    def offset(self) -> int:
        """What turns a row of `to` into a record."""
        return len(self) - self.sizes[-1]

    @property
    def is_worded(self) -> np.ndarray:
        """For each column, whether its cells are words, and not amounts."""
        return np.array([column.kind not in AMOUNTS for column in self.columns])

    def smaller_table(self) -> np.ndarray:
        """Its records, which more often have a match."""
        return min(np.split(np.arange(len(self)), self.sizes[:-1]), key=len)

    def own_keys(self) -> np.ndarray:
        """What an answer knows a record by. The copies within a table each have their own."""
        return self.keys * _MIX + self.copies


def read_records(
    tables: list[pd.DataFrame], columns: list[Column], fitted: dict[str, Any] | None = None
) -> Records:
    """`fitted` are the `counts` of the fit, so that a few new records are weighed as it was."""
    from nearwise.matching import kernels

    sizes, n = [len(table) for table in tables], sum(map(len, tables))
    require_memory(200 * n * len(columns), f"Matching {n:,} records", "Use fewer of them.")
    sides = [columns_of(table, columns, side) for side, table in enumerate(tables)]
    read = [_stacked(own, sizes, column) for column, *own in zip(columns, *sides, strict=True)]
    firsts = np.cumsum([0, *(len(column.text) for column in read)])
    in_values, vocabulary = _words(pa.concat_arrays([column.text for column in read]))
    in_words, spellings, trigram_keys = _trigrams(vocabulary)
    word_keys, weigher = _hashes(vocabulary), _Weigher(n, fitted)
    places = (np.column_stack([c.places for c in read]) + firsts[:-1]).astype(np.int32)
    words = Lists.of(in_values[places.ravel()])
    trigrams = Lists.of((in_values @ in_words)[places.ravel()])
    word_weights, trigram_weights = (
        weigher.weights(name, keys, kernels.count_records(*terms, len(columns), len(keys)))
        for name, keys, terms in (("words", word_keys, words), ("trigrams", trigram_keys, trigrams))
    )
    bags = in_values.astype(np.uint64) @ word_keys  # A sum is the same in any order of the words.
    merged = list(map(_values, read, np.split(bags, firsts[1:-1])))
    keys = reduce(lambda key, part: key * _MIX + part, (own[v.places] for v, own in merged))
    copies = pd.Series(keys).groupby([np.arange(n) < sizes[0], keys], sort=False).cumcount()
    values = [
        own._replace(counts=weigher.counts(f"column {number}", hashes, own.places[copies == 0]))
        for number, (own, hashes) in enumerate(merged)
    ]
    return Records(
        columns, sizes, values, words, trigrams, spellings, word_keys, _word_kinds(vocabulary),
        word_weights, trigram_weights, keys, copies.to_numpy(np.uint64), weigher.saved,
    )  # fmt: skip


def _stacked(sides: list[pd.Series | None], sizes: list[int], column: Column) -> cells.Cells:
    parts = [
        cells.read_cells(pd.Series([None] * size) if own is None else own, column.kind, order)
        for own, size, order in zip(sides, sizes, column.date_orders, strict=False)
    ]
    firsts = np.cumsum([0, *(len(part.text) for part in parts)])
    return cells.Cells(
        np.concatenate([part.places + first for part, first in zip(parts, firsts, strict=False)]),
        pa.concat_arrays([part.text for part in parts]),
        np.concatenate([part.amounts for part in parts]),
    )


def _values(column: cells.Cells, bags: np.ndarray) -> tuple[Values, np.ndarray]:
    """Values with the same words become one. Also returns their hashes."""
    hashes, first, places = np.unique(bags, return_index=True, return_inverse=True)
    letters = cells.letters_only(column.text.take(first))
    places = places[column.places].astype(np.int32)
    lengths = pc.utf8_length(letters).to_numpy().astype(np.int16)
    return Values(places, letters, lengths, column.amounts[first], np.empty(0)), hashes


def _split(text: Any) -> tuple[sparse.csr_array, Any]:
    """Which of the different tokens each text has, and those tokens."""
    lists = pc.utf8_split_whitespace(text)
    tokens = lists.flatten()
    is_real = pc.greater(pc.binary_length(tokens), 0)
    owners = pc.list_parent_indices(lists).filter(is_real).to_numpy().astype(np.int32)
    coded = tokens.filter(is_real).dictionary_encode()
    entries = np.ones(len(owners), bool), (owners, coded.indices.to_numpy())
    return sparse.csr_array(entries, (len(text), len(coded.dictionary))), coded.dictionary


def _words(text: Any) -> tuple[sparse.csr_array, Any]:
    """KTC-D320 gives ktcd320, ktc and d320. Chinese gives its letters, and each pair of them."""
    in_text, tokens = _split(text)
    is_unspaced = pc.match_substring_regex(tokens, UNSPACED.pattern)
    forms = cells.letters_only(tokens), cells.letters_only(tokens, " ")
    spaced = pc.binary_join_element_wise(*forms, pa.scalar(" ", cells.TEXT))
    runs = [
        " ".join([*run, *map(str.__add__, run, run[1:])])
        for run in forms[0].filter(is_unspaced).to_pylist()
    ]
    in_tokens, words = _split(pc.replace_with_mask(spaced, is_unspaced, pa.array(runs, cells.TEXT)))
    return in_text @ in_tokens, words


def _trigrams(words: Any) -> tuple[sparse.csr_array, Lists, np.ndarray]:
    """Those of each word with a space at either end, those inside it, and their keys."""
    lengths = pc.utf8_length(words).to_numpy()
    text = f" {' '.join(words.to_pylist())} "
    signs = np.frombuffer(text.encode("utf-32-le"), np.uint32).astype(np.uint64)
    keys = (signs[:-2] << 42 | signs[1:-1] << 21 | signs[2:])[signs[1:-1] != ord(" ")]
    places, keys = pd.factorize(keys)
    places, starts = places.astype(np.int32), np.append(0, np.cumsum(lengths))
    is_inside = (keys >> 42 != ord(" ")) & (keys & 0x1FFFFF != ord(" "))
    inside = Lists(np.append(0, np.cumsum((lengths - 2).clip(0))), places[is_inside[places]])
    entries = np.ones(len(places), bool), places, starts.astype(np.int32)
    return sparse.csr_array(entries, (len(words), len(keys))), inside, keys


def _hashes(words: Any) -> np.ndarray:
    return pd.util.hash_array(words.to_numpy(zero_copy_only=False), categorize=False)


def _word_kinds(words: Any) -> np.ndarray:
    only, some = (
        pc.match_substring_regex(words, pattern).to_numpy(zero_copy_only=False)
        for pattern in (r"^\d+$", r"\d")
    )
    return np.select([only, some], [NUMBER, CODE], PLAIN).astype(np.uint8)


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
        return np.maximum(
            found * self._scale, np.append(counts, 0)[pd.Index(known).get_indexer(keys)]
        )

    def weights(self, name: str, keys: np.ndarray, found: np.ndarray) -> np.ndarray:
        counts = self._counted(name, keys, found).clip(2)
        return (np.log((self.n + 2) / counts) / np.log((self.n + 2) / 2)).astype(np.float32)

    def counts(self, name: str, keys: np.ndarray, places: np.ndarray) -> np.ndarray:
        found = np.bincount(places, minlength=len(keys)) * (keys != 0)
        return self._counted(name, keys, found)
