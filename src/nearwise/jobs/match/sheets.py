"""One or two tables as numbered values, row by row. The second table follows the first."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from nearwise.core.memory import require_memory
from nearwise.jobs.match import cells
from nearwise.jobs.match.columns import Column, columns_of
from nearwise.jobs.match.terms import hashes_of, words_in

_MIX = np.uint64(0x9E3779B97F4A7C15)


class Sheet(NamedTuple):
    sizes: list[int]
    """The rows of each table."""
    cells: list[cells.Cells]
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

    def own_keys(self) -> np.ndarray:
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
    read = [_stacked(own, sizes, column) for column, *own in zip(columns, *sides, strict=True)]
    in_values, words = words_in(pa.concat_arrays([column.text for column in read]))
    ends = np.cumsum([len(column.text) for column in read])
    bags = np.split(in_values.astype(np.uint64) @ hashes_of(words), ends[:-1])
    by_row = [own[column.places] for own, column in zip(bags, read, strict=True)]
    keys = reduce(lambda key, part: key * _MIX + part, by_row)
    return Sheet(sizes, read, bags, in_values, words, keys, reduce(np.add, by_row))


def _stacked(sides: list[pd.Series | None], sizes: list[int], column: Column) -> cells.Cells:
    parts = [
        cells.read_cells(pd.Series([None] * size) if own is None else own, column.kind, order)
        for own, size, order in zip(sides, sizes, column.date_orders, strict=False)
    ]
    firsts = np.cumsum([0, *(len(part.text) for part in parts)])
    text = pa.concat_arrays([part.text for part in parts])
    return cells.Cells(
        np.concatenate([part.places + first for part, first in zip(parts, firsts, strict=False)]),
        cells.with_signs_spelled(text) if column.has_signs else text,
        np.concatenate([part.amounts for part in parts]),
    )
