"""A column as its distinct values, so that a filter tests each of them once and not each row."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_MOST_LEVELS = 1 << 16  # With more, the codes take more room and save less.


class Levels(NamedTuple):
    values: Any
    """In order, so that those in a range lie side by side."""
    codes: np.ndarray | None = None
    """Each row's position among the `values`. None if they are the rows' own."""

    @classmethod
    def of(cls, column: Any) -> "Levels":
        try:
            # The first rows spare a column of ids the search of them all.
            for rows in column[: 2 * _MOST_LEVELS], column:
                if len(values := pc.unique(rows)) > _MOST_LEVELS:
                    return cls(column)
            codes = pc.index_in(column, values := values.sort()).to_numpy()
        except pa.ArrowNotImplementedError:  # Lists, among others, have no order.
            return cls(column)
        return cls(values, codes.astype(np.min_scalar_type(len(values) - 1)))

    def for_rows(self, marks: np.ndarray) -> np.ndarray:
        """Give each row the mark of its value."""
        if self.codes is None:
            return marks
        marked = np.flatnonzero(marks)
        if len(marked) and marked[-1] - marked[0] < len(marked):
            # One run is compared many times as fast as the marks are looked up.
            return (self.codes >= int(marked[0])) & (self.codes <= int(marked[-1]))
        return marks.take(self.codes)
