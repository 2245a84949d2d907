"""The served rows under one distance: the nearest to a query, and the map."""

import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from nearwise.core.notices import quiet
from nearwise.core.rows import sample_of
from nearwise.learn.base import is_similarity
from nearwise.learn.maps.classical_mds import ClassicalMDS
from nearwise.serve.queries import Asked, Inputs
from nearwise.serve.reasons import Why, by_columns, by_words
from nearwise.serve.schemas import Measure, Place, Reason
from nearwise.use.by_columns import ByColumns
from nearwise.use.explanation import parts_of
from nearwise.use.index import Index

MOST_POINTS = 1500  # on the map, which every refit draws again

Run = Callable[..., Any]
"""Calls a function with some arguments, perhaps in another process."""


class Found(NamedTuple):
    rows: np.ndarray
    scores: np.ndarray
    reasons: list[list[Reason]]
    places: list[Place]
    """The query's, and then those of the rows."""
    passages: list[str] | None = None
    """Those by which long documents were found."""


class Chart:
    """The map: a sample of the rows in a plane."""

    def __init__(self, rows: np.ndarray, vectors: np.ndarray, run: Run = operator.call) -> None:
        """`vectors` are those of the sample, `rows`. `run` keeps the fit from stalling requests."""
        with quiet():  # Rows on a line are drawn as a line.
            self._map = run(ClassicalMDS().fit, vectors) if np.ptp(vectors, axis=0).any() else None
        self.rows, self.points = rows, self.places(vectors)

    def places(self, vectors: np.ndarray) -> list[Place]:
        plane = self._map.transform(vectors) if self._map else np.zeros((len(vectors), 2))
        return [(x, y) for x, y in plane.tolist()]


class Space:
    """The rows as the vectors `E`. `embed` gives those of new rows. Threads share it."""

    def __init__(
        self,
        E: np.ndarray,
        embed: Callable[[Any], np.ndarray],
        why: Why | None,
        *,
        columns: ByColumns | None = None,
        by_similarity: Index | None = None,
        run: Run = operator.call,
    ) -> None:
        """`by_similarity` takes the queries themselves, and ranks in place of the distance."""
        self.E, self._embed, self._why, self._columns = E, embed, why, columns
        self.measure: Measure = "distance" if by_similarity is None else "similarity"
        self.index = Index().add(E) if by_similarity is None else by_similarity
        self.chart = Chart(sample := sample_of(len(E), MOST_POINTS), E[sample], run)

    def index_for(self, asked: Asked) -> Index:
        """A query that lacks some columns is measured on the others."""
        if asked.gaps and self._columns:
            return _index_without(self._columns, asked.gaps)
        return self.index

    def nearest(self, asked: Asked, k: int, *, explain: bool) -> Found:
        """At most `k` rows, without the query itself."""
        index, count, passages = self.index_for(asked), min(k + 1, len(self.E)), None
        if self._columns and index is not self.index:
            point = self._columns.embed(asked.X, asked.gaps)
        else:
            point = np.asarray(self._embed(asked.X)) if asked.row is None else self.E[[asked.row]]
        if self.measure == "distance":
            [scores], [rows] = index.search(point, count)
            kept = np.flatnonzero(rows != asked.row)[:k]
            rows, scores = rows[kept], scores[kept]
        else:
            found = index.lookup(asked.X, count)
            found = found[found["id"] != asked.row][:k]
            rows, scores = found["id"].to_numpy(), found["score"].to_numpy()
            passages = found["passage"].tolist() if "passage" in found else None
        reasons = self._why(asked, rows, passages) if explain and self._why else [[] for _ in rows]
        if index is not self.index:  # Such a query has no place of its own.
            point = self.E[rows].mean(axis=0)
        places = self.chart.places(np.vstack([point, self.E[rows]]))
        return Found(rows, scores, reasons, places, passages)


@lru_cache(maxsize=4)
def _index_without(columns: ByColumns, gaps: frozenset[str]) -> Index:
    return Index().add(columns.rows_without(gaps))


def space_of(
    model: Any,
    inputs: Inputs,
    E: np.ndarray | None = None,
    run: Run = operator.call,
    *,
    is_plain: bool = False,
) -> Space:
    """Under a metric, a similarity, a search adapter or a predictor. `E` spares a transform."""
    if is_similarity(model):
        E, index = model.transform_documents(inputs.X), Index(model).add(inputs.X)
        return Space(E, model.transform_queries, by_words(inputs), by_similarity=index)
    E = np.asarray(model.transform(inputs.X)) if E is None else E
    if inputs.texts:
        return Space(E, model.transform, by_words(inputs), run=run)
    parts = parts_of(model, inputs.X)
    if inputs.regions:
        parts = parts._replace(names=inputs.regions[0], sources=inputs.regions[1])
    columns = ByColumns(parts, inputs.X, inputs.are_filled_in, is_plain=is_plain)
    return Space(E, model.transform, by_columns(columns), columns=columns, run=run)
