"""A query's target: from a predictor, or from its nearest rows under the learned metric."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nearwise.jobs.metric.prediction import held_out_errors
from nearwise.serve.rankings import Ranking
from nearwise.serve.rows import Asked, Inputs, Rows
from nearwise.serve.schemas import Evidence, Prediction, PredictQuery
from nearwise.serve.teaching import Fit
from nearwise.use.predictions import Predictions, by_voters, count_voters


def by_predictor(
    can_explain: Callable[[], bool], inputs: Inputs, fit: Fit, asked: Asked, query: PredictQuery
) -> Prediction:
    if query.explain and not can_explain():
        raise ValueError(
            "The model was not fitted on these rows, so they cannot explain its predictions."
        )
    k = min(query.k, fit.model.n_rows_) if query.explain else None
    found = fit.model.predict_details(asked.X, coverage=query.coverage, k=k)
    result = _answer(found, inputs.rows, explain=query.explain)
    if found.sets is not None:
        result.classes = [*map(str, fit.model.classes_[found.sets[0]])]
    if found.n_half is not None:
        result.n_half = int(found.n_half[0])
    return result


@dataclass(frozen=True)
class ByNeighbours:
    rows: Rows
    targets: pd.Series
    """Floats or the names of classes, and missing where they are unknown."""
    is_own_target: bool
    """Whether the model's held-out errors may be those of these targets."""

    def __call__(self, fit: Fit, asked: Asked, query: PredictQuery) -> Prediction:
        asked_k = query.k if "k" in query.model_fields_set else None
        k = count_voters(asked_k, is_real=self.targets.dtype.kind == "f")
        voters = self._voters(fit.ranking, asked, k)
        errors = held_out_errors(fit.model) if self.is_own_target else None
        found = by_voters(self.targets.to_numpy(), voters[None], query.coverage, errors)
        return _answer(found, self.rows, explain=query.explain)

    def _voters(self, ranking: Ranking, asked: Asked, k: int) -> np.ndarray:
        """The search goes deeper until it has `k` rows with a target, or has seen all."""
        depth, known = k, np.empty(0, int)
        while len(known) < k and depth < 8 * max(len(self.rows), k):
            rows = ranking.nearest(asked, depth, explain=False).rows
            depth, known = 8 * depth, rows[self.targets.iloc[rows].notna()]
        if not len(known):
            raise ValueError("No other row has a target to predict from.")
        return known[:k]


def _answer(found: Predictions, served: Rows, *, explain: bool) -> Prediction:
    if found.probability is None:
        result = Prediction(prediction=found.prediction[0])
    else:
        result = Prediction(prediction=str(found.prediction[0]), probability=found.probability[0])
    if found.interval is not None:
        result.interval = tuple(found.interval[0].tolist())
    if found.is_far is not None:
        result.far = bool(found.is_far[0])
    if explain and found.rows is not None and found.weights is not None:
        shown = zip(served.shown(found.rows[0]), found.weights[0].tolist(), strict=True)
        result.evidence = [Evidence(**dict(row), weight=weight) for row, weight in shown]
    return result
