"""The served rows under a distance that gives them coordinates."""

import operator
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from nearwise.learn.base import is_similarity
from nearwise.serve.charts import Chart, sample_of
from nearwise.serve.dataset import Found, Run
from nearwise.serve.inputs import Asked, Inputs
from nearwise.serve.reasons import Regions, Why, by_words, reasons_for
from nearwise.use.index import Index


class Space:
    """A `Ranking` of the vectors `E`. `embed` gives those of new rows."""

    measure: Literal["distance", "similarity", "probability"]

    def __init__(
        self,
        E: np.ndarray,
        embed: Callable[[Any], np.ndarray],
        why: Why | None,
        by_similarity: Index | None = None,
        run: Run = operator.call,
    ) -> None:
        """`by_similarity` takes the queries themselves, and ranks in place of the distance.

        `run` fits the map, whose decomposition would keep other threads waiting.
        """
        self.E, self._embed, self._why = E, embed, why
        self.measure = "distance" if by_similarity is None else "similarity"
        self._index = Index().add(E) if by_similarity is None else by_similarity
        self.chart: Chart = run(Chart, sample := sample_of(len(E)), E[sample])

    def nearest(self, asked: Asked, k: int, *, explain: bool) -> Found:
        point = self._embed(asked.X) if asked.row is None else self.E[[asked.row]]
        query = point if self.measure == "distance" else asked.X
        [scores], [rows] = self._index.search(query, min(k + 1, len(self.E)))
        others = np.flatnonzero(rows != asked.row)[:k]
        rows, scores = rows[others], scores[others]
        reasons = self._why(asked, rows) if explain and self._why else [[] for _ in rows]
        return Found(rows, scores, reasons, self.chart.places(np.vstack([point, self.E[rows]])))


def space_of(model: Any, inputs: Inputs, regions: Regions | None = None) -> Space:
    """Under a metric, a similarity, a search adapter or a predictor."""
    if is_similarity(model):
        why, index = by_words(inputs), Index(model).add(inputs.X)
        return Space(model.transform_documents(inputs.X), model.transform_queries, why, index)

    def embed(X: Any) -> np.ndarray:
        return np.asarray(model.transform(X))

    return Space(embed(inputs.X), embed, reasons_for(model, inputs, regions))
