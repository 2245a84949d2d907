"""The served rows under one distance: the nearest to a query, why they are near, and the map."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise.core.notices import quiet
from nearwise.encode.images.encoder import ImageEncoder, layer_widths
from nearwise.encode.steps import take_rows
from nearwise.encode.text.encoder import TextEncoder
from nearwise.jobs.match.applying import linker_of
from nearwise.jobs.match.explanation import explanations
from nearwise.jobs.match.linking import Linker
from nearwise.jobs.match.matcher import Matcher
from nearwise.jobs.match.similarities import compare
from nearwise.learn.base import is_similarity
from nearwise.learn.maps.classical_mds import ClassicalMDS
from nearwise.serve.rows import Asked, Inputs, Regions
from nearwise.serve.schemas import Measure, Place, Reason
from nearwise.use.explanation import Rarity, column_savings, parts_of
from nearwise.use.index import Index

_MOST_POINTS = 1500  # on the map, which every refit draws again
_CHART_WIDTH = 32  # components of the records' n-grams, which are enough for a plane
# A note under a neighbour is one line, so it leaves out the small shares, and the small log-odds.
_MOST_SHARES, _LEAST_SHARE, _MOST_EFFECTS, _LEAST_EFFECT = 4, 0.03, 5, 0.05
# A note embeds the typical rows once for each column, while a request waits.
_MOST_COLUMNS, _N_USUAL = 200, 48
_N_TEXTS = 5000  # are enough to tell common words from rare ones.

Run = Callable[..., Any]
"""Calls a function with some arguments, perhaps in another process."""
Why = Callable[[Asked, np.ndarray], list[list[Reason]]]
"""Takes a query and the numbers of its neighbours."""


class Found(NamedTuple):
    rows: np.ndarray
    scores: np.ndarray
    reasons: list[list[Reason]]
    places: list[Place]
    """The query's, and then those of the rows."""


def _sample_of(n_rows: int, most: int = _MOST_POINTS) -> np.ndarray:
    """The same rows every time, in a random order."""
    return np.random.default_rng(0).choice(n_rows, min(n_rows, most), replace=False)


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
    """The rows as the vectors `E`. `embed` gives those of new rows."""

    def __init__(
        self,
        E: np.ndarray,
        embed: Callable[[Any], np.ndarray],
        why: Why | None,
        by_similarity: Index | None = None,
        run: Run = operator.call,
    ) -> None:
        """`by_similarity` takes the queries themselves, and ranks in place of the distance."""
        self.E, self._embed, self._why = E, embed, why
        self.measure: Measure = "distance" if by_similarity is None else "similarity"
        self._index = Index().add(E) if by_similarity is None else by_similarity
        self.chart = Chart(sample := _sample_of(len(E)), E[sample], run)

    def nearest(self, asked: Asked, k: int, *, explain: bool) -> Found:
        """At most `k` rows, without the query itself."""
        point = np.asarray(self._embed(asked.X)) if asked.row is None else self.E[[asked.row]]
        query = point if self.measure == "distance" else asked.X
        [scores], [rows] = self._index.search(query, min(k + 1, len(self.E)))
        others = np.flatnonzero(rows != asked.row)[:k]
        rows, scores = rows[others], scores[others]
        reasons = self._why(asked, rows) if explain and self._why else [[] for _ in rows]
        return Found(rows, scores, reasons, self.chart.places(np.vstack([point, self.E[rows]])))


def space_of(model: Any, inputs: Inputs) -> Space:
    """Under a metric, a similarity, a search adapter or a predictor."""
    if is_similarity(model):
        why, index = by_words(inputs), Index(model).add(inputs.X)
        return Space(model.transform_documents(inputs.X), model.transform_queries, why, index)
    return Space(np.asarray(model.transform(inputs.X)), model.transform, reasons_for(model, inputs))


def reasons_for(model: Any, inputs: Inputs) -> Why | None:
    """None for many unnamed columns, which would cost much and say nothing."""
    if inputs.texts:
        return by_words(inputs)
    parts, X = parts_of(model, inputs.X), inputs.X
    if inputs.regions:
        parts = parts._replace(names=inputs.regions[0], sources=inputs.regions[1])
    if len(parts.names) > _MOST_COLUMNS:
        return None
    usual = parts.encode(take_rows(X, _sample_of(len(X), _N_USUAL)))

    def why(asked: Asked, rows: np.ndarray) -> list[list[Reason]]:
        query, near = parts.encode(asked.X), parts.encode(take_rows(X, rows))
        return [_weightiest(parts.names, row) for row in column_savings(parts, query, near, usual)]

    return why


@lru_cache(maxsize=1)
def by_words(inputs: Inputs) -> Why | None:
    """The words that two texts share, the rarest first. No refit changes them."""
    if not (texts := inputs.texts):
        return None
    shared = Rarity([texts[row] for row in _sample_of(len(texts), _N_TEXTS)]).shared
    return lambda asked, rows: [_weightiest(*shared(asked.text or "", texts[row])) for row in rows]


def _weightiest(names: Iterable[str], weights: np.ndarray) -> list[Reason]:
    shares = sorted(zip(names, weights / (weights.sum() or 1), strict=True), key=lambda s: -s[1])
    return [Reason(name=n, weight=s) for n, s in shares[:_MOST_SHARES] if s >= _LEAST_SHARE]


def pixel_regions(shape: tuple[int, ...]) -> Regions:
    down, across = (np.arange(side) * 3 // side for side in shape[1:])
    names = [f"{y} {x}" for y in ("top", "middle", "bottom") for x in ("left", "centre", "right")]
    return names, np.broadcast_to(3 * down[:, None] + across, shape).ravel()


def layer_regions(encoder: ImageEncoder) -> Regions:
    count = len(widths := layer_widths(encoder))
    names = ["first layer", *(f"layer {number}" for number in range(2, count)), "last layer"]
    return names[-count:], np.repeat(np.arange(count), widths)


def _strongest(effects: pd.Series) -> list[Reason]:
    effects = effects[effects.abs() >= _LEAST_EFFECT].sort_values(key=abs, ascending=False)
    return [Reason(name=name, weight=size) for name, size in effects.iloc[:_MOST_EFFECTS].items()]


class Tables:
    """A matcher gives no coordinates, so the map is that of the records' n-grams."""

    def __init__(self, left: pd.DataFrame, right: pd.DataFrame | None) -> None:
        self.left, self.right, self.searched = left, right, left if right is None else right
        texts = _texts(left.iloc[sample := _sample_of(len(left))])
        with quiet():
            self._encoder = TextEncoder(n_components=_CHART_WIDTH).fit(texts)
            self.chart = Chart(sample, self._encoder.transform(texts))

    def ranked_by(self, matcher: Matcher) -> "MatchRanking":
        return MatchRanking(
            matcher, linker_of(matcher, self.left, self.right, whole=True), self, self.chart
        )

    def places(self, query: pd.DataFrame, rows: np.ndarray) -> list[Place]:
        texts = _texts(query) + _texts(self.searched.iloc[rows])
        return self.chart.places(self._encoder.transform(texts))


def _texts(records: pd.DataFrame) -> list[str]:
    return [" ".join(map(str, cells)) for cells in records.to_numpy(object, na_value="")]


@dataclass(frozen=True)
class MatchRanking:
    """Each record's candidates: by their probability, or else by their plain cosine."""

    matcher: Matcher
    linker: Linker
    tables: Tables
    chart: Chart
    measure: Measure = "probability"

    def nearest(self, asked: Asked, k: int, *, explain: bool) -> Found:
        row, left, linker = asked.row, self.tables.left, self.linker
        if row is None:
            row, left, linker = (
                0,
                asked.X,
                linker_of(self.matcher, asked.X, self.tables.searched, whole=True),
            )
        rows, scores = linker.ranked(row, by_cosine=self.measure == "similarity")
        rows, scores = rows[:k], scores[:k]
        reasons: list[list[Reason]] = [[] for _ in rows]
        if explain and len(rows):
            reasons = self._reasons(linker, left, np.column_stack([np.full_like(rows, row), rows]))
        rows = rows - linker.records.row_shift[1]
        return Found(rows, scores, reasons, self.tables.places(asked.X, rows))

    def _reasons(self, linker: Linker, left: Any, pairs: np.ndarray) -> list[list[Reason]]:
        """`pairs` are of rows."""
        records = linker.whole.records
        if self.measure == "similarity":
            names = [column.label for column in records.columns]
            cosines = compare(records, records.of_rows[pairs]).cosines[:-1]
            return [_weightiest(names, by_column) for by_column in cosines.T]
        tables = [left, self.tables.searched][: len(records.sizes)]
        found = explanations(linker.whole, tables, pairs)
        return [_strongest(why["effect"].iloc[:-1]) for why in found]  # without the prior


Ranking = Space | MatchRanking
"""It never changes, so threads share it."""
