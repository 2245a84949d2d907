"""The columns of a fitted `TableEncoder`, and where they lie among the encoded ones."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise.core import workers
from nearwise.core.memory import require_memory
from nearwise.core.rows import as_pandas, feature_names
from nearwise.encode.tables import categories, dates, numeric, texts
from nearwise.encode.tables.bends import Blocks, Layout
from nearwise.encode.tables.frames import as_frame, from_records, read_columns, selected
from nearwise.encode.tables.spelling import Names

_FEW_ROWS = 32  # Up to here, cells are quicker to take all at once than by column.
NUMERIC = "number", "date", "mixed"


class _Span(NamedTuple):
    """A column's encoded columns: any number and its cycles, and from `labels` on the rest."""

    start: int
    labels: int
    stop: int


class Schema:
    def __init__(self, encoder: Any) -> None:
        self._encoder, self.columns = encoder, encoder.columns_

    def texts(self) -> dict[str, dict[str, Any]]:
        return {name: part for name, part in self.columns.items() if part["kind"] == "text"}

    def text_blocks(self) -> Blocks:
        """Where each text's encoded columns start and stop."""
        found = zip(self.columns.values(), self.spans(), strict=True)
        return tuple((span.start, span.stop) for part, span in found if part["kind"] == "text")

    def text_columns(self) -> np.ndarray:
        return np.array([i for block in self.text_blocks() for i in range(*block)], int)

    def spans(self) -> list[_Span]:
        found, start = [], 0
        for part in self.columns.values():
            labels = start + (part["kind"] in NUMERIC) + 2 * len(part.get("cycles", ()))
            width = len(part.get("values", ())) + part.get("n_bits", 0) + part.get("n_columns", 0)
            found.append(_Span(start, labels, labels + width))
            start = labels + width
        return found

    def sources(self) -> np.ndarray:
        """For each encoded column, its place in `columns`."""
        widths = [span.stop - span.start for span in self.spans()]
        return np.repeat(np.arange(len(widths)), widths)

    def layout(self) -> Layout:
        found = list(zip(self.columns.values(), self.spans(), strict=True))
        labelled = [(part, (span.labels, span.stop)) for part, span in found if part.get("values")]
        return Layout(
            tuple(span.start for part, span in found if part["kind"] in NUMERIC),
            tuple(block for part, block in labelled if "rare" not in part),
            tuple((span.labels, span.stop) for part, span in found if "rare" in part),
        )

    def categories(self) -> dict[str, dict[str, Any]]:
        """The columns that are categories, or that have some beside their number."""
        return {
            name: part
            for name, part in self.columns.items()
            if part["kind"] in ("category", "mixed") or part.get("is_code")
        }

    def of_numbers(self, key: str, default: Any) -> np.ndarray:
        """For each encoded column, what was measured of it if it is a number or a date."""
        spans = self.spans()
        found = np.full((spans[-1].stop, *np.shape(default)), default, float)
        for part, span in zip(self.columns.values(), spans, strict=True):
            if part["kind"] in NUMERIC:
                found[span.start] = part.get(key, default)
        return found

    def spreads(self) -> np.ndarray:
        spans = self.spans()
        spreads = np.ones(spans[-1].stop)
        for part, span in zip(self.columns.values(), spans, strict=True):
            if part["kind"] == "text":
                spreads[span.start : span.stop] = part["spread"]
            elif part["kind"] in NUMERIC:
                spreads[span.start] = part["spread"]
                spreads[span.start + 1 : span.labels] = dates.CYCLE_SPREAD
        return spreads

    def as_table(self, X: Any) -> Any:
        """A model of one text column also takes a plain sequence of texts."""
        if len(self.columns) == 1 and self.texts():
            column = texts.as_column(X, *self.columns)
            return as_pandas(X) if column is None else column
        return as_pandas(X)

    def _with_names(self, X: Any) -> pd.DataFrame:
        given = from_records(as_pandas(X), self.columns)
        frame, names = as_frame(X := self.as_table(given)), feature_names(self._encoder)
        if X is given and not (isinstance(X, pd.DataFrame) and names is not None):
            if frame.shape[1] != self._encoder.n_features_in_:
                raise ValueError(
                    f"X has {frame.shape[1]} features, but TableEncoder is expecting "
                    f"{self._encoder.n_features_in_} features as input."
                )
            unnamed = [str(place) for place in range(frame.shape[1])]
            frame = frame.set_axis(unnamed if names is None else names, axis=1)
        return frame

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
        rest = {
            name: frame[own].array for name in self._encoder.dropped_ if (own := finder.find(name))
        }
        return pd.concat([used, pd.DataFrame(rest, used.index)], axis=1)

    def labels(self, name: str, frame: pd.DataFrame) -> pd.Series:
        """The cells that name the categories of such a column."""
        is_mixed = self.columns[name]["kind"] == "mixed"
        return numeric.mixed_words(frame[name]) if is_mixed else frame[name]

    def _cells(self, name: str, frame: pd.DataFrame) -> np.ndarray:
        """A column's places among its categories, or NaN."""
        places = categories.places(frame[name], self.columns[name])
        return np.where(places < 0, np.nan, places)

    def blocks(self, frame: pd.DataFrame) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """All columns as floats, some lines at a time, with their places in `columns`."""
        yield from numeric.blocks(frame, self.columns)
        names = list(self.columns)
        places = np.flatnonzero([part["kind"] == "category" for part in self.columns.values()])
        for span in workers.spans(len(places), 1 + numeric.BLOCK_CELLS // len(frame)):
            yield places[span], np.array([self._cells(names[i], frame) for i in places[span]])
        for name, part in self.texts().items():  # Only whether a cell is empty.
            filled = texts.is_filled(frame[name], part)
            yield np.array([names.index(name)]), np.where(filled, 0.0, np.nan)[None]

    def numbers(self, X: Any) -> np.ndarray:
        """The numbers and dates, in the order of the `layout`, with NaN where a cell is empty."""
        frame = self.matched(X)
        found = {
            place: line
            for block in numeric.blocks(frame, self.columns)
            for place, line in zip(*block, strict=True)
        }
        return np.reshape([found[place] for place in sorted(found)], (-1, len(frame))).T

    def encode(self, X: Any, before: np.ndarray | None = None) -> np.ndarray:
        """`before` is these rows' text columns as encoded before, which need no embedding again."""
        frame, spans = self.matched(X), self.spans()
        n, d = len(frame), spans[-1].stop
        require_memory(16 * n * d, f"{n} rows of {d} encoded columns", "Leave some columns out.")
        encoded, parts = np.zeros((n, d)), list(self.columns.values())
        starts = np.array([span.start for span in spans])
        # For a few rows, pandas takes longer to hand out each column than to give all the cells.
        cells = frame.to_numpy(object).T if n <= _FEW_ROWS else None
        for places, block in numeric.blocks(frame, self.columns, cells):
            own = [parts[place] for place in places.tolist()]
            if own[0].get("cycles"):  # A date is a block by itself.
                span = spans[places[0]]
                encoded[:, span.start + 1 : span.labels] = dates.encode_cycles(
                    block[0], own[0]["cycles"]
                )
            fill = np.array([part["fill"] for part in own])[:, None]
            block = np.where(np.isnan(block), fill, numeric.within_limits(block, own))
            encoded[:, starts[places]] = block.T
        for place, (name, part) in enumerate(self.columns.items()):
            out = encoded[:, spans[place].labels : spans[place].stop]
            if "values" in part and cells is not None and part["kind"] != "mixed":
                categories.encode(cells[place], part, out)
            elif "values" in part:
                categories.encode(self.labels(name, frame), part, out)
            elif part["kind"] == "text" and before is None:
                texts.encode(frame[name], part, out)
        if before is not None:
            encoded[:, self.text_columns()] = before
        if self._encoder.standardize:
            encoded -= self.of_numbers("mean", 0.0)
            encoded /= self.spreads()
        return encoded
