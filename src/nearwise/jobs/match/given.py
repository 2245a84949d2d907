"""Tables, with what the answers and the rules say about their rows."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nearwise.engine.blocks.partitions import Frame, Partitioned
from nearwise.jobs.match.answers import Known
from nearwise.jobs.match.bars import Rules
from nearwise.jobs.match.columns import Column
from nearwise.jobs.match.large.hashing import HashedTable, rows_of
from nearwise.jobs.match.records import RowHashes, Sheet, read_sheet, records_of
from nearwise.jobs.match.rules import Ruling
from nearwise.jobs.match.similarities import cosines_of


@dataclass(frozen=True)
class Given:
    tables: list[Frame]
    keys: np.ndarray
    """Equal for equal rows. They are those of the `sheet`, or without one of `row_keys`."""
    sheet: Sheet | None
    known: Known
    rules: Rules
    labels: np.ndarray
    """They tell apart the equal rows of which the answers or the rules say different things."""
    sources: np.ndarray | None
    """As in `Numbering`, for each row."""
    hashes: list[HashedTable] = field(default_factory=list)
    """Of the tables that a user gave."""

    @classmethod
    def of(
        cls,
        tables: list[Frame],
        read: Sheet | np.ndarray,
        known: Known,
        ruling: Ruling,
        sources: np.ndarray | None,
    ) -> "Given":
        keys, sheet = (read.keys, read) if isinstance(read, Sheet) else (read, None)
        labels = labels_of(known, sources, ruling.labels)
        return cls(tables, keys, sheet, known, ruling.rules, labels, sources)

    @property
    def sizes(self) -> list[int]:
        return [len(table) for table in self.tables]

    def take(self, rows: np.ndarray) -> "Given":
        """These sorted rows, in memory."""
        tables, known, rules = (
            rows_of(self.tables, rows),
            self.known.take(rows),
            self.rules.take(rows),
        )
        sources = None if self.sources is None else self.sources[rows]
        return Given(tables, self.keys[rows], None, known, rules, self.labels[rows], sources)


def labels_of(known: Known, sources: np.ndarray | None, ruled: np.ndarray | int = 0) -> np.ndarray:
    """`ruled` are the labels of a `Ruling`."""
    hashes = np.int64(0) + ruled + (0 if sources is None else sources + 1)
    return hashes << 32 | known.entities + 1


def in_memory(tables: list[Frame]) -> list[pd.DataFrame]:
    return [table.whole() if isinstance(table, Partitioned) else table for table in tables]


def likeness_among(
    tables: list[Frame], columns: list[Column], counts: dict[str, Any], pairs: np.ndarray,
    without: Column,
) -> np.ndarray:  # fmt: skip
    """A `Likeness`, once it has the first three arguments."""
    rows, ends = np.unique(pairs, return_inverse=True)
    kept = [column for column in columns if column.names != without.names]
    if not kept:
        return np.ones(len(pairs))
    sheet = read_sheet(rows_of(tables, rows), kept)
    records = records_of(sheet, kept, {name: counts[name] for name in _OF_ALL_COLUMNS})
    return cosines_of(records, records.of_rows[ends.reshape(-1, 2)])


_OF_ALL_COLUMNS = "records", "words", "trigrams", "sizes"


def answer_hashes(tables: list[Frame], columns: list[Column], is_wanted: np.ndarray) -> RowHashes:
    """As a sheet of the tables would have them, with 0 for the rows that are not wanted."""
    keys, first = np.zeros(len(is_wanted), np.uint64), 0
    for table in tables:
        (rows,) = np.nonzero(is_wanted[first : first + len(table)])
        parts = Partitioned.of(table).map(partial(_sheet_keys, columns), rows)
        keys[first + rows], first = np.concatenate([keys[:0], *parts]), first + len(table)
        columns = [
            c._replace(left=c.right, right=c.left, date_orders=c.date_orders[::-1]) for c in columns
        ]
    return RowHashes([len(table) for table in tables], keys)


def _sheet_keys(columns: list[Column], frame: pd.DataFrame, _: np.ndarray) -> np.ndarray:
    return read_sheet([frame], columns).keys
