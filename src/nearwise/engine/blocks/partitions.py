"""A table in parts, of which only a few are in memory at once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise.core.workers import spans
from nearwise.engine.blocks.runners import map_tasks

FRAME_ROWS = 1 << 16
"""The most rows that are handled at once, which bounds the memory of a task."""
MOST_COPIED = 2_000_000
"""Of a table that is in memory, the rows for which a working copy may be kept there too."""


class Part(NamedTuple):
    n_rows: int
    frames: Callable[[], Iterator[pd.DataFrame]]
    """Reads its rows in order. It is sent to a worker in their place."""


class Task(NamedTuple):
    """A part, with what each of some rows of it brings along."""

    part: Part
    first: int
    rows: np.ndarray | None
    """In order, and maybe with repeats. None is all of them."""
    extras: Sequence[np.ndarray]

    def results(self, function: Callable[..., Any]) -> list[Any]:
        """Of ``function(frame, rows, *extras)``, where the rows are numbered in the whole table."""
        results, first = [], self.first
        for frame in self.part.frames():
            rows, own = np.arange(first, end := first + len(frame)), slice(None)
            if self.rows is None:
                own = slice(first - self.first, end - self.first)
            else:
                rows = self.rows[own := slice(*np.searchsorted(self.rows, [first, end]))]
                frame = frame.take(rows - first)
            if len(rows):
                results.append(function(frame, rows, *(extra[own] for extra in self.extras)))
            if self.rows is not None and end > self.rows[-1]:
                break
            first = end
        return results

    def pieces(self) -> list["Task"]:
        """Smaller tasks, each of which reads the part again up to its own rows."""
        rows = self.first + np.arange(self.part.n_rows) if self.rows is None else self.rows
        return [
            self._replace(rows=rows[own].astype(np.int32), extras=[e[own] for e in self.extras])
            for own in spans(len(rows), FRAME_ROWS)
        ]


@dataclass(frozen=True, eq=False)
class Partitioned:
    parts: list[Part]
    empty: pd.DataFrame
    """Its columns, with no row."""
    frame: pd.DataFrame | None = None
    """All the rows, if they are in memory."""

    @staticmethod
    def of(table: "pd.DataFrame | Partitioned") -> "Partitioned":
        if isinstance(table, Partitioned):
            return table
        frames = (table.iloc[span] for span in spans(len(table), FRAME_ROWS))
        parts = [Part(len(own), partial(iter, [own])) for own in frames]
        return Partitioned(parts, table.iloc[:0], table)

    def __len__(self) -> int:
        return sum(part.n_rows for part in self.parts)

    def __iter__(self) -> Iterator[str]:
        """The names of its columns, as for a data frame."""
        return iter(self.empty)

    def __contains__(self, name: object) -> bool:
        return name in self.empty

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.empty.shape[1]

    def tasks(self, rows: np.ndarray | None = None, *extras: np.ndarray) -> list[Task]:
        """`extras` have an entry for each of the sorted `rows`, or for every row."""
        firsts = np.cumsum([0, *(part.n_rows for part in self.parts)])
        cuts = firsts if rows is None else np.searchsorted(rows, firsts)
        return [
            Task(part, first, rows if rows is None else rows[a:b], [own[a:b] for own in extras])
            for part, first, a, b in zip(self.parts, firsts.tolist(), cuts, cuts[1:], strict=False)
            if a < b
        ]

    def map(
        self, function: Callable[..., Any], rows: np.ndarray | None = None, *extras: np.ndarray
    ) -> list[Any]:
        """As `Task.results`, for all parts. Rows that are in memory stay in this process."""
        run, tasks = partial(Task.results, function=function), self.tasks(rows, *extras)
        results = map_tasks(run, tasks, here=self.frame is not None)
        return [result for own in results for result in own]

    def take(self, rows: np.ndarray) -> pd.DataFrame:
        if self.frame is not None:
            return self.frame.take(rows).reset_index(drop=True)
        wanted, positions = np.unique(rows, return_inverse=True)
        frames = self.map(_frame, wanted) or [self.empty]
        return pd.concat(frames).take(positions).reset_index(drop=True)

    def whole(self) -> pd.DataFrame:
        if self.frame is not None:
            return self.frame
        return pd.concat(self.map(_frame), ignore_index=True)

    def changed(self, function: Callable[[pd.DataFrame], pd.DataFrame]) -> "Partitioned":
        """With a `function` applied to every frame as it is read. It must keep the rows."""
        if self.frame is not None:
            return Partitioned.of(function(self.frame))
        parts = [p._replace(frames=partial(_changed, function, p.frames)) for p in self.parts]
        return Partitioned(parts, function(self.empty))


def _frame(frame: pd.DataFrame, _: np.ndarray) -> pd.DataFrame:
    return frame


def _changed(
    function: Callable[[pd.DataFrame], pd.DataFrame], frames: Callable[[], Iterator[pd.DataFrame]]
) -> Iterator[pd.DataFrame]:
    return map(function, frames())


Frame = pd.DataFrame | Partitioned
"""A table, whether or not it is in memory."""
