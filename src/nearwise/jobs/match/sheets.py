"""One or two tables as numbered values, row by row. The second table follows the first.

The frequencies of those values show each column's placeholders, its scale and its worth.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from nearwise.core.memory import require_memory
from nearwise.jobs.match.cells import Cells, hashes_of, read_cells, with_signs_spelled, words_in
from nearwise.jobs.match.columns import Column, columns_of

_MIX = np.uint64(0x9E3779B97F4A7C15)  # The usual multiplier of Fibonacci hashing.

_QUANTILES = np.linspace(0, 1, 101)
_MOST_MAJOR = 24  # columns that get weights of their own. Each adds a dozen or more to a fit.
# A placeholder, such as 1900-01-01, is one of a few values that each have several holders, and are
# this many times as common as the next.
_MOST_PLACEHOLDERS, _FEWEST_HOLDERS, _GAP = 4, 8, 3
_VARIED = 0.05  # Records that agree in a column less often than this are not one entity.
_RARELY = 0.01  # The share of pairs that agree in a column which nearly identifies a row.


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
    def sides(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def answer_keys(self) -> np.ndarray:
        """What an answer knows a row by. The copies within a table each have their own."""
        copies = pd.Series(self.keys).groupby([self.sides, self.keys], sort=False).cumcount()
        return self.keys * _MIX + copies.to_numpy(np.uint64)

    def distinct(self, entities: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """A row for each record, and each row's record. Their order depends on the values alone.

        Equal rows of a table are one record, unless the answers say different things of them.
        `entities` are then those of `Known`, for each row.
        """
        entities = np.full(len(self.keys), -1) if entities is None else entities
        order = np.lexsort((entities, self.keys, self.ranks, self.sides))
        keys, sides, entities = self.keys[order], self.sides[order], entities[order]
        is_new = (keys[1:] != keys[:-1]) | (sides[1:] != sides[:-1])
        is_new = np.r_[True, is_new | (entities[1:] != entities[:-1])]
        records = np.empty(len(order), np.int32)
        records[order] = np.cumsum(is_new) - 1
        return order[is_new], records


def read_sheet(tables: list[pd.DataFrame], columns: list[Column]) -> Sheet:
    sizes, n = [len(table) for table in tables], sum(map(len, tables))
    require_memory(200 * n * len(columns), f"Matching {n:,} records", "Use fewer of them.")
    sides = [columns_of(table, columns, side) for side, table in enumerate(tables)]
    read = [_stacked(both, sizes, column) for column, *both in zip(columns, *sides, strict=True)]
    in_values, words = words_in(pa.concat_arrays([column.text for column in read]))
    ends = np.cumsum([len(column.text) for column in read])
    bags = np.split(in_values.astype(np.uint64) @ hashes_of(words), ends[:-1])
    by_row = [hashes[column.ids] for hashes, column in zip(bags, read, strict=True)]
    keys = reduce(lambda key, part: key * _MIX + part, by_row)
    return Sheet(sizes, read, bags, in_values, words, keys, reduce(np.add, by_row))


def _stacked(sides: list[pd.Series | None], sizes: list[int], column: Column) -> Cells:
    parts = [
        read_cells(pd.Series([None] * size) if side is None else side, column.kind, order)
        for side, size, order in zip(sides, sizes, column.date_orders, strict=False)
    ]
    firsts = np.cumsum([0, *(len(part.text) for part in parts)])
    text = pa.concat_arrays([part.text for part in parts])
    ids = np.concatenate([part.ids + first for part, first in zip(parts, firsts, strict=False)])
    amounts = np.concatenate([part.amounts for part in parts])
    return Cells(ids, with_signs_spelled(text) if column.has_signs else text, amounts)


def with_frequencies(sheet: Sheet, columns: list[Column]) -> list[Column]:
    """The columns with their placeholders and quantiles, and with the least telling made minor."""
    rows = sheet.distinct()[0]
    values = [bags[cells.ids[rows]] for bags, cells in zip(sheet.bags, sheet.cells, strict=True)]
    suspects, usual_counts = zip(*map(_far_commoner, values), strict=True)
    chances = np.array([chance_of_agreeing(counts) for counts in usual_counts])
    worth = -np.log(chances) * [counts.sum() for counts in usual_counts]
    is_minor = np.zeros(len(columns), bool)
    is_minor[np.argsort(-worth, kind="stable")[_MOST_MAJOR:]] = True
    telling = np.flatnonzero((chances < max(_RARELY, 4 / len(rows))) & ~is_minor)
    found = []
    for number, (column, cells) in enumerate(zip(columns, sheet.cells, strict=True)):
        keys, others = values[number], [values[other] for other in telling if other != number]
        suspected = suspects[number] if number in telling else []
        placeholders = [key for key in suspected if _are_strangers(keys == key, others)]
        hashes = tuple(map(int, placeholders))
        amounts = cells.amounts[cells.ids[rows][~np.isin(keys, placeholders)]]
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
