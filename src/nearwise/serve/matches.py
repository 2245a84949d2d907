"""Records under a matcher: each one's likeliest partners, and all the matches."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise.core.notices import quiet
from nearwise.core.rows import sample_of
from nearwise.encode.text.encoder import TextEncoder
from nearwise.jobs.match.applying import linker_of
from nearwise.jobs.match.doubts import doubtful_pairs
from nearwise.jobs.match.explanation import explanations
from nearwise.jobs.match.linking import Linkage, Linker, Scored
from nearwise.jobs.match.matcher import Matcher
from nearwise.jobs.match.similarities import compare
from nearwise.serve.queries import Asked
from nearwise.serve.rankings import MOST_POINTS, Chart, Found
from nearwise.serve.reasons import weightiest
from nearwise.serve.schemas import Measure, Place, Reason

_CHART_WIDTH = 32  # components of the records' n-grams, which are enough for a plane
_MOST_EFFECTS, _LEAST_EFFECT = 5, 0.05  # A note under a neighbour leaves out the small log-odds.


class Matched(NamedTuple):
    """The rows of a second table are numbered after those of the first."""

    linkage: Linkage
    doubts: Scored
    """As `doubtful_pairs` gives them."""


def matched_by(matcher: Matcher, left: pd.DataFrame, right: pd.DataFrame | None) -> Matched:
    """As the command `match` finds them."""
    linkage = (linker := linker_of(matcher, left, right)).link(one_to_one=False)
    return Matched(linkage._replace(scored=linkage.links), doubtful_pairs(linker, linkage))


class Tables:
    """A matcher gives no coordinates, so the map is that of the records' n-grams."""

    def __init__(self, left: pd.DataFrame, right: pd.DataFrame | None) -> None:
        self.left, self.right, self.searched = left, right, left if right is None else right
        texts = _texts(left.iloc[sample := sample_of(len(left), MOST_POINTS)])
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
            row, left = 0, asked.X
            linker = linker_of(self.matcher, left, self.tables.searched, whole=True)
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
            return [weightiest(names, by_column) for by_column in cosines.T]
        tables = [left, self.tables.searched][: len(records.sizes)]
        found = explanations(linker.whole, tables, pairs)
        return [_strongest(why.iloc[:-1]) for why in found]  # without the prior


def _strongest(why: pd.DataFrame) -> list[Reason]:
    """An empty cell is no reason. The last row, of the rivals, has no cells."""
    is_given = why[["left", "right"]].astype("string").fillna("").ne("").all(axis=1)
    effects = why["effect"][is_given | (np.arange(len(why)) == len(why) - 1)]
    effects = effects[effects.abs() >= _LEAST_EFFECT].sort_values(key=abs, ascending=False)
    return [Reason(name=name, weight=size) for name, size in effects.iloc[:_MOST_EFFECTS].items()]
