"""A distance on known rows, for queries that have only some of the columns."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nearwise.core.rows import sample_of
from nearwise.encode.steps import take_rows
from nearwise.encode.tables import texts
from nearwise.use.explanation import Parts, column_effects

_N_USUAL = 48  # rows, which show how much a column usually sets two rows apart


class ByColumns:
    """`are_filled_in` is true for the cells of `X` that the model guesses, by their columns.

    A query's *gaps* are the names of the columns that it lacks. `is_plain` says that nothing was
    learned from the table's encoding.
    """

    def __init__(
        self, parts: Parts, X: Any, are_filled_in: pd.DataFrame, *, is_plain: bool = False
    ) -> None:
        self.names, self._parts, self._X = parts.names, parts, X
        self._are_filled_in, self._is_plain = are_filled_in, is_plain

    @cached_property
    def _usual(self) -> np.ndarray:
        return self._parts.encode(take_rows(self._X, sample_of(len(self._X), _N_USUAL)))

    @cached_property
    def _encoded(self) -> np.ndarray:
        return self._parts.encode(self._X)

    def are_given(self, rows: np.ndarray) -> np.ndarray:
        """For each of these rows, the columns in which its value is its own."""
        marks = self._are_filled_in.iloc[rows].reindex(columns=self.names, fill_value=False)
        return ~marks.to_numpy(bool)

    def savings(self, query: Any, gaps: Collection[str], rows: np.ndarray) -> np.ndarray:
        """How much nearer each column puts each of the `rows` to the query than it puts usual ones.

        A cell that was filled in, on either side, saves nothing.
        """
        near = self._parts.encode(take_rows(self._X, rows))
        others = self._levelled(np.vstack([near, self._usual]), gaps)
        own = self._levelled(self._encode(query, gaps), gaps).repeat(len(others), axis=0)
        effects = column_effects(self._parts, own, others).T
        savings = effects[len(near) :].mean(axis=0) - effects[: len(near)]
        return savings.clip(0) * self.are_given(rows)

    def embed(self, query: Any, gaps: Collection[str]) -> np.ndarray:
        """Its coordinates among those of `rows_without`."""
        if name := self._lone_text(gaps):
            return self._whole_texts(query, name)
        E = self._parts.embed(self._levelled(self._encode(query, gaps), gaps))
        return np.pad(E, ((0, 0), (0, 1)))

    def rows_without(self, gaps: Collection[str]) -> np.ndarray:
        """The coordinates of all rows, as if they agreed in those columns.

        A row that lacks one of the others must not pass for a match of a usual value. So a last
        coordinate adds what such a column usually does.
        """
        if name := self._lone_text(gaps):
            return self._whole_texts(self._X, name)
        lacking = self._are_filled_in.drop(columns=list(gaps), errors="ignore")
        usual = self._levelled(self._usual, gaps)
        others = np.where(self._of(lacking.columns), np.roll(usual, 1, axis=0), usual)
        halves = pd.Series(column_effects(self._parts, usual, others).mean(axis=1) / 2, self.names)
        added = lacking.to_numpy(float) @ halves.reindex(lacking.columns).to_numpy()
        return np.column_stack([self._parts.embed(self._levelled(self._encoded, gaps)), added**0.5])

    def _lone_text(self, gaps: Collection[str]) -> str | None:
        given, encoder = [name for name in self.names if name not in gaps], self._parts.encoder
        if self._is_plain and encoder and len(given) == 1 and given[0] in encoder.schema.texts():
            return given[0]
        return None

    def _whole_texts(self, X: pd.DataFrame, name: str) -> np.ndarray:
        """A table keeps only a text's main directions, which lack rare words such as a surname.

        An empty text is as far from any other as two unrelated ones are.
        """
        assert self._parts.encoder is not None
        part = self._parts.encoder.columns_[name]
        E = np.zeros((len(X), len(part["centre"]) + 1), np.float32)
        texts.encode(X[name], part | {"axes": None}, E)
        E[:, -1] = ~E.any(axis=1) * np.linalg.norm(E, axis=1).max()
        return E

    def _encode(self, query: Any, gaps: Collection[str]) -> np.ndarray:
        if gaps and self._parts.encoder is None:  # Only an encoder takes empty cells.
            query = query.assign(**dict.fromkeys(gaps, 0.0))
        return self._parts.encode(query)

    def _levelled(self, encoded: np.ndarray, gaps: Collection[str]) -> np.ndarray:
        return np.where(self._of(gaps), self._usual[0], encoded)

    def _of(self, names: Collection[str]) -> np.ndarray:
        """Which encoded columns come from these."""
        return pd.Index(self.names).isin(names)[self._parts.sources]
