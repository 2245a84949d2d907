"""Keys by which a row with no id is found again, though its table was sorted or gained a column.

A key is "k", a hash of the row, and a hash of the column names. Then come a few of its cells, each
as a hash of its column's name and one of its value. Files hold keys, so this never changes.
"""

import re
from collections import Counter
from functools import cached_property
from hashlib import blake2b

import numpy as np
import pandas as pd

from nearwise.io.read.tables import Table

KEY = re.compile(r"k([0-9a-f]{12})([0-9a-f]{4})((?:[0-9a-f]{10})*)")
# A key must fit in a cell, so it holds only the columns that differ most in a sample of rows.
_MOST_CELLS, _SAMPLE = 6, 1000


def _hash(text: str, length: int) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=6).hexdigest()[:length]


def _plain(cells: pd.Series) -> list[str]:
    """A spreadsheet may save 1.50 as 1.5, and true as TRUE."""
    zeros = r"^([-+]?\d+)(?:\.0*|(\.\d*[1-9])0+)$"
    return cells.str.replace(zeros, r"\1\2", regex=True).str.lower().tolist()


class RowKeys:
    def __init__(self, table: Table) -> None:
        self._table, self._layout = table, _hash("\0".join(table.names), 4)
        self._names = {_hash(name.lower(), 4): name for name in table.names}
        self._holders: dict[str, dict[str, np.ndarray]] = {}

    @cached_property
    def _telling(self) -> list[str]:
        rows = np.arange(0, len(self._table), 1 + len(self._table) // _SAMPLE)
        counts = {tag: self._table.text(name, rows).nunique() for tag, name in self._names.items()}
        return sorted(counts, key=lambda tag: -counts[tag])[:_MOST_CELLS]

    def _wholes(self, rows: np.ndarray) -> list[str]:
        columns = (_plain(self._table.text(name, rows)) for name in self._table.names)
        return [_hash("\0".join(cells), 12) for cells in zip(*columns, strict=True)]

    def _cells(self, tag: str, rows: np.ndarray | None = None) -> list[str]:
        return [_hash(cell, 6) for cell in _plain(self._table.text(self._names[tag], rows))]

    def of(self, rows: np.ndarray) -> list[str]:
        cells = ([tag + cell for cell in self._cells(tag, rows)] for tag in self._telling)
        parts = zip(self._wholes(rows), *cells, strict=True)
        return [f"k{whole}{self._layout}{''.join(rest)}" for whole, *rest in parts]

    def find(self, keys: list[str], numbers: np.ndarray) -> np.ndarray:
        """The row that has each key now, or -1. `numbers` say where each was."""
        asked = list(zip(keys, numbers.tolist(), strict=True))
        wanted = list(dict.fromkeys(asked))
        old = np.array([number for _, number in wanted], int).clip(0, len(self._table) - 1)
        found = {
            (key, number): row
            for (key, number), row, whole in zip(wanted, old, self._wholes(old), strict=True)
            if row == number and key[1:13] == whole
        }
        moved = {key: self._holding(key) for key, number in wanted if (key, number) not in found}
        alike = np.unique(np.concatenate([old[:0], *moved.values()]))
        wholes = dict(zip(alike.tolist(), self._wholes(alike), strict=True))
        taken, turns, guessed = set(found.values()), Counter[str](), []
        for key, number in (pair for pair in wanted if pair not in found):
            rows = [row for row in moved[key].tolist() if wholes[row] == key[1:13]]
            if not rows and key[13:17] != self._layout and len({*map(wholes.get, moved[key])}) == 1:
                rows = moved[key].tolist()  # With other columns, only the few cells can tell.
                guessed.append((key, number))
            if rows := [row for row in rows if row not in taken] or rows:
                found[key, number] = rows[turns[key] % len(rows)]  # Copies stay different rows.
                turns[key] += 1
        if 2 * len(found) <= len(wanted):  # In another table, a few cells may agree by chance.
            found = {pair: row for pair, row in found.items() if pair not in guessed}
        return np.array([found.get(pair, -1) for pair in asked], int)

    def _holding(self, key: str) -> np.ndarray:
        """The rows with its cells, if the table still has at least half of their columns."""
        cells = re.findall("(.{4})(.{6})", key[17:])
        known = [(tag, cell) for tag, cell in cells if tag in self._names]
        if not known or 2 * len(known) < len(cells):
            return np.empty(0, int)
        for tag in {tag for tag, _ in known} - set(self._holders):
            hashes = self._cells(tag)
            self._holders[tag] = pd.Series(hashes).groupby(np.array(hashes)).indices
        rows, *others = sorted(
            (self._holders[tag].get(cell, np.empty(0, int)) for tag, cell in known), key=len
        )
        for other in others:
            rows = rows[other[np.searchsorted(other, rows).clip(max=len(other) - 1)] == rows]
        return rows
