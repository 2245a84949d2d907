"""The records that may match a query, in the order of a matcher or of the plain cosine."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from nearwise.core.notices import quiet
from nearwise.encode.text.encoder import TextEncoder
from nearwise.jobs.match.explanation import explanations
from nearwise.jobs.match.linking import Linker
from nearwise.jobs.match.matcher import Matcher, linker_of
from nearwise.jobs.match.similarities import compare
from nearwise.serve.charts import Chart, sample_of
from nearwise.serve.dataset import Found
from nearwise.serve.inputs import Asked
from nearwise.serve.reasons import weightiest
from nearwise.serve.schemas import Place, Reason

_MOST_REASONS, _LEAST_EFFECT, _CHART_WIDTH = 5, 0.05, 32


class Tables:
    """A matcher gives no coordinates, so the map is that of the records' n-grams."""

    def __init__(self, left: pd.DataFrame, right: pd.DataFrame | None) -> None:
        self.left, self.right, self.searched = left, right, left if right is None else right
        texts = _texts(left.iloc[sample := sample_of(len(left))])
        with quiet():
            self._encoder = TextEncoder(n_components=_CHART_WIDTH).fit(texts)
            self.chart = Chart(sample, self._encoder.transform(texts))

    def places(self, query: pd.DataFrame, rows: np.ndarray) -> list[Place]:
        texts = _texts(query) + _texts(self.searched.iloc[rows])
        return self.chart.places(self._encoder.transform(texts))


def _texts(records: pd.DataFrame) -> list[str]:
    return [" ".join(map(str, line)) for line in records.to_numpy(object, na_value="")]


@dataclass
class Candidates:
    """A `Ranking` of each record's candidates: by probability, or else by their plain cosine."""

    matcher: Matcher
    linker: Linker
    tables: Tables
    chart: Chart
    measure: Literal["distance", "similarity", "probability"] = "probability"

    def nearest(self, asked: Asked, k: int, *, explain: bool) -> Found:
        row, left, linker = asked.row, self.tables.left, self.linker
        if row is None:
            row, left, linker = 0, asked.X, linker_of(self.matcher, asked.X, self.tables.searched)
        rows, scores = (
            part[:k] for part in linker.ranked(row, by_cosine=self.measure != "probability")
        )
        reasons: list[list[Reason]] = [[] for _ in rows]
        if explain and len(rows):
            reasons = self._reasons(linker, left, np.column_stack([np.full_like(rows, row), rows]))
        rows = rows - linker.records.row_shift[1]
        return Found(rows, scores, reasons, self.tables.places(asked.X, rows))

    def _reasons(self, linker: Linker, left: Any, pairs: np.ndarray) -> list[list[Reason]]:
        """`pairs` are of rows."""
        records = linker.records
        if self.measure != "probability":
            names = [column.label for column in records.columns]
            return [
                weightiest(names, own)
                for own in compare(records, records.of_rows[pairs]).cosines[:-1].T
            ]
        tables = [left, self.tables.searched][: len(records.sizes)]
        effects = (why["effect"].iloc[:-1] for why in explanations(linker.scorer, tables, pairs))
        return [
            [
                Reason(name=name, weight=effect)
                for name, effect in own.sort_values(key=abs, ascending=False).items()
                if abs(effect) >= _LEAST_EFFECT
            ][:_MOST_REASONS]
            for own in effects
        ]
