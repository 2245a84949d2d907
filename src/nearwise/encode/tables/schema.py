"""The columns of a fitted `TableEncoder`, and where they lie among the encoded ones."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise.core import workers
from nearwise.core.memory import require_memory
from nearwise.core.rows import as_pandas
from nearwise.encode.tables import categories, dates, numeric, texts
from nearwise.encode.tables.bends import Blocks, Layout
from nearwise.encode.tables.frames import as_frame, from_records, read_columns, selected
from nearwise.encode.tables.spelling import Names

_FEW_ROWS = 32  # Up to here, cells are quicker to take all at once than by column.
NUMERIC = "number", "date", "mixed"


class Span(NamedTuple):
    """A column's encoded columns: any number and its cycles, and from `labels` on the rest."""

    part: dict[str, Any]
    start: int
    labels: int
    stop: int


class Schema(NamedTuple):
    """A view of a fitted encoder, which finds its columns in a table, reads and encodes them.

    A method that takes `X` takes whatever `transform` does. One that takes a `frame` needs the
    result of `matched`. A column's position is its index in `columns`.
    """

    columns: dict[str, dict[str, Any]]
    """The encoder's own `columns_`, and no copy."""
    dropped: Collection[str]
    n_inputs: int
    input_names: np.ndarray | None
    """Those of all the table's columns, or None if the fit was on an array."""
    standardize: bool

    def texts(self) -> dict[str, dict[str, Any]]:
        """The columns of free text."""
        return {name: part for name, part in self.columns.items() if part["kind"] == "text"}

    def categories(self) -> dict[str, dict[str, Any]]:
        """The columns that are categories, or that have some beside their number."""
        return {
            name: part
            for name, part in self.columns.items()
            if part["kind"] in ("category", "mixed") or part.get("is_code")
        }

    def spans(self) -> list[Span]:
        """One for each column, in order."""
        found, start = [], 0
        for part in self.columns.values():
            labels = start + (part["kind"] in NUMERIC) + 2 * len(part.get("cycles", ()))
            width = len(part.get("values", ())) + part.get("n_bits", 0) + part.get("n_columns", 0)
            found.append(Span(part, start, labels, labels + width))
            start = labels + width
        return found

    def text_blocks(self) -> Blocks:
        """Where each text's encoded columns start and stop."""
        return tuple((s.start, s.stop) for s in self.spans() if s.part["kind"] == "text")

    def text_columns(self) -> np.ndarray:
        """The indices of all the encoded columns that come from texts."""
        return np.array([i for block in self.text_blocks() for i in range(*block)], int)

    def sources(self) -> np.ndarray:
        """For each encoded column, the position of the column that it comes from."""
        return np.repeat(np.arange(len(self.columns)), [s.stop - s.start for s in self.spans()])

    def layout(self) -> Layout:
        """Which encoded columns are numbers, one-hot categories and hashed categories."""
        spans = self.spans()
        return Layout(
            tuple(s.start for s in spans if s.part["kind"] in NUMERIC),
            tuple(
                (s.labels, s.stop) for s in spans if s.part.get("values") and "rare" not in s.part
            ),
            tuple((s.labels, s.stop) for s in spans if "rare" in s.part),
        )

    def of_numbers(self, key: str, default: Any) -> np.ndarray:
        """For each encoded column, what was measured of it if it is a number or a date."""
        spans = self.spans()
        found = np.full((spans[-1].stop, *np.shape(default)), default, float)
        for span in spans:
            if span.part["kind"] in NUMERIC:
                found[span.start] = span.part.get(key, default)
        return found

    def spreads(self) -> np.ndarray:
        """What standardising divides each encoded column by."""
        spans = self.spans()
        spreads = np.ones(spans[-1].stop)
        for part, start, labels, stop in spans:
            if part["kind"] == "text":
                spreads[start:stop] = part["spread"]
            elif part["kind"] in NUMERIC:
                spreads[start] = part["spread"]
                spreads[start + 1 : labels] = dates.CYCLE_SPREAD
        return spreads

    def as_table(self, X: Any) -> Any:
        """A model of one text column also takes a plain sequence of texts."""
        if len(self.columns) == 1 and self.texts():
            column = texts.as_column(X, *self.columns)
            return as_pandas(X) if column is None else column
        return as_pandas(X)

    def _with_names(self, X: Any) -> pd.DataFrame:
        """All of its columns. Those of an array get the names that they had in the fit."""
        given = from_records(as_pandas(X), self.columns)
        frame, names = as_frame(X := self.as_table(given)), self.input_names
        if X is not given or (isinstance(X, pd.DataFrame) and names is not None):
            return frame
        if frame.shape[1] != self.n_inputs:
            raise ValueError(
                f"X has {frame.shape[1]} features, but TableEncoder is expecting "
                f"{self.n_inputs} features as input."
            )
        return frame.set_axis([*map(str, range(self.n_inputs))] if names is None else names, axis=1)

    def named(self, X: Any) -> pd.DataFrame:
        """The columns that are used, under their fitted names."""
        return selected(self._with_names(X), list(self.columns))

    def matched(self, X: Any) -> pd.DataFrame:
        """The columns that are used, with their text read as numbers and dates."""
        return read_columns(self.named(X), self.columns)[0]

    def read_whole(self, X: Any) -> pd.DataFrame:
        """As `fit_and_read` returns it: the columns that are used are read, beside the rest."""
        frame = self._with_names(X)
        used, finder = self.matched(frame), Names(frame.columns.tolist())
        rest = {name: frame[found].array for name in self.dropped if (found := finder.find(name))}
        return pd.concat([used, pd.DataFrame(rest, used.index)], axis=1)

    def labels(self, name: str, frame: pd.DataFrame) -> pd.Series:
        """The cells that name the categories of such a column."""
        is_mixed = self.columns[name]["kind"] == "mixed"
        return numeric.mixed_words(frame[name]) if is_mixed else frame[name]

    def blocks(self, frame: pd.DataFrame) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The positions of some columns at a time, and a row of floats for each of them.

        A category gives its index and a text 0. NaN is an empty cell or an unseen category.
        """
        yield from numeric.blocks(frame, self.columns)
        names, parts = list(self.columns), list(self.columns.values())
        positions = np.flatnonzero([part["kind"] == "category" for part in parts])
        for some in workers.spans(len(positions), 1 + numeric.BLOCK_CELLS // len(frame)):
            found = [categories.indices(frame[names[i]], parts[i]) for i in positions[some]]
            yield positions[some], np.where(np.less(found, 0), np.nan, found)
        for name, part in self.texts().items():
            filled = texts.is_filled(frame[name], part)
            yield np.array([names.index(name)]), np.where(filled, 0.0, np.nan)[None]

    def numbers(self, X: Any) -> np.ndarray:
        """The numbers and dates, in the order of the `layout`, with NaN where a cell is empty."""
        frame, found = self.matched(X), dict[int, np.ndarray]()
        for positions, block in numeric.blocks(frame, self.columns):
            found.update(zip(positions, block, strict=True))
        return np.reshape([found[position] for position in sorted(found)], (-1, len(frame))).T

    def encode(self, X: Any, before: np.ndarray | None = None) -> np.ndarray:
        """`before` is these rows' text columns as encoded before, which need no embedding again."""
        frame, spans = self.matched(X), self.spans()
        n, d = len(frame), spans[-1].stop
        require_memory(16 * n * d, f"{n} rows of {d} encoded columns", "Leave some columns out.")
        encoded, starts = np.zeros((n, d)), np.array([span.start for span in spans])
        # For a few rows, pandas takes longer to hand out each column than to give all the cells.
        cells = frame.to_numpy(object).T if n <= _FEW_ROWS else None
        for positions, block in numeric.blocks(frame, self.columns, cells):
            parts, first = [spans[i].part for i in positions.tolist()], spans[positions[0]]
            if cycles := first.part.get("cycles"):  # A date is a block by itself.
                encoded[:, first.start + 1 : first.labels] = dates.encode_cycles(block[0], cycles)
            fill = np.array([part["fill"] for part in parts])[:, None]
            block = np.where(np.isnan(block), fill, numeric.within_limits(block, parts))
            encoded[:, starts[positions]] = block.T
        for position, (name, part) in enumerate(self.columns.items()):
            out = encoded[:, spans[position].labels : spans[position].stop]
            if "values" in part and cells is not None and part["kind"] != "mixed":
                categories.encode(cells[position], part, out)
            elif "values" in part:
                categories.encode(self.labels(name, frame), part, out)
            elif part["kind"] == "text" and before is None:
                texts.encode(frame[name], part, out)
        if before is not None:
            encoded[:, self.text_columns()] = before
        if self.standardize:
            encoded -= self.of_numbers("mean", 0.0)
            encoded /= self.spreads()
        return encoded
