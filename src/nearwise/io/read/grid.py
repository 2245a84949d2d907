"""The cells of a text file or a sheet, before it is known where the table lies among them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nearwise.encode.tables.reading import Reading
from nearwise.io.writing import as_typed


class Grid(NamedTuple):
    """A record is a line, or several where a quoted cell holds a line break."""

    text: Any
    """All cells in one Arrow array, trimmed, and null where empty."""
    starts: np.ndarray
    """Each record's first offset in `text`, and then the end."""
    lines: np.ndarray
    """The line on which each record starts, from 1, and then the one after the last."""
    reading: Reading
    stored: np.ndarray | None = None
    """For a sheet, its numbers and dates in the order of `text`."""

    @classmethod
    def of(cls, records: Any, lines: Any, reading: Reading, stored: Any = None) -> "Grid":
        """`records` is an Arrow array of lists of strings."""
        text = pc.utf8_trim_whitespace(records.flatten().cast(pa.large_string()))
        text = as_typed(text) if stored is None else text
        text = pc.if_else(pc.equal(text, ""), None, text)
        return cls(text, np.array(records.offsets, np.int64), np.array(lines), reading, stored)

    def cells(self, record: Any) -> list[str]:
        part = self.text[self.starts[record] : self.starts[record + 1]]
        return part.fill_null("").to_pylist()

    def filled(self) -> tuple[np.ndarray, np.ndarray]:
        """For each record, how many cells are filled, and the column after the last of them."""
        offsets = np.flatnonzero(self.text.is_valid())
        edges = np.searchsorted(offsets, self.starts)
        counts = np.diff(edges)
        last = offsets[edges[1:] - 1] if len(offsets) else 0
        return counts, np.where(counts, last + 1 - self.starts[:-1], 0)

    def column(self, records: np.ndarray, column: int) -> Any:
        offsets = self.starts[records] + column
        text = self.text.take(pa.array(offsets, mask=offsets >= self.starts[records + 1]))
        if self.stored is None:
            return pd.arrays.ArrowStringArray(text)
        stored = self.stored[np.minimum(offsets, len(self.stored) - 1)]
        return pd.Series(np.where(np.array(text.is_valid()), stored, None), dtype=object)
