"""A query's target: from a predictor, or from its nearest rows under the learned metric."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nearwise.jobs.metric.auto_metric import AutoMetric
from nearwise.judge.conformal import error_bound
from nearwise.serve.dataset import Fit, Ranking
from nearwise.serve.inputs import Asked, Inputs
from nearwise.serve.rows import Rows
from nearwise.serve.schemas import Evidence, Prediction, PredictQuery
from nearwise.supervise.labels import CLASS_VOTERS
from nearwise.supervise.targets import REAL_VOTERS
from nearwise.supervise.values import vote

_NO_INTERVAL = (
    "The field coverage is for a target that is a number. For classes, the probability says how "
    "sure a prediction is."
)


def by_predictor(
    can_explain: Callable[[], bool], inputs: Inputs, fit: Fit, asked: Asked, query: PredictQuery
) -> Prediction:
    model, located = fit.model, fit.model._locate(asked.X, warns=False)
    if model.task == "real":
        result = Prediction(prediction=model._values(located)[0])
        if query.coverage:
            result.interval = tuple(model._intervals(located, query.coverage)[0].tolist())
    elif query.coverage:
        raise ValueError(_NO_INTERVAL)
    else:
        [chances] = model._chances(located)
        result = Prediction(
            prediction=str(model.classes_[chances.argmax()]), probability=max(chances)
        )
    result.far = bool(located.is_far[0])
    if query.explain:
        if not can_explain():
            raise ValueError(
                "The model was not fitted on these rows, so they cannot explain its predictions."
            )
        [rows], [weights] = model._evidence(located, min(query.k, model.n_rows_))
        result.evidence = _evidence(inputs.rows, rows, weights)
    return result


@dataclass(frozen=True)
class ByNeighbours:
    rows: Rows
    targets: pd.Series
    """Floats or the names of classes, and missing where they are unknown."""

    def __call__(self, fit: Fit, asked: Asked, query: PredictQuery) -> Prediction:
        is_real = self.targets.dtype.kind == "f"
        usual = REAL_VOTERS if is_real else CLASS_VOTERS
        k = query.k if "k" in query.model_fields_set else usual
        voters = self._voters(fit.ranking, asked, k)
        if is_real:
            result = Prediction(prediction=(mean := self.targets.iloc[voters].mean()))
            if query.coverage:
                reach = error_bound(_held_out_errors(fit.model, k), query.coverage)
                result.interval = mean - reach, mean + reach
        elif query.coverage:
            raise ValueError(_NO_INTERVAL)
        else:
            votes, names = pd.factorize(self.targets.iloc[voters])
            [winner] = vote(votes[None])
            result = Prediction(prediction=str(names[winner]), probability=np.mean(votes == winner))
        if query.explain:
            result.evidence = _evidence(self.rows, voters, np.full(len(voters), 1 / len(voters)))
        return result

    def _voters(self, ranking: Ranking, asked: Asked, k: int) -> np.ndarray:
        """The search goes deeper until it has `k` rows with a target, or has seen all."""
        depth, known = k, np.empty(0, int)
        while len(known) < k and depth < 8 * max(len(self.rows), k):
            rows = ranking.nearest(asked, depth, explain=False).rows
            depth, known = 8 * depth, rows[self.targets.iloc[rows].notna()]
        if not len(known):
            raise ValueError("No other row has a target to predict from.")
        return known[:k]


def _held_out_errors(model: Any, k: int) -> np.ndarray:
    errors = vars(model).get("errors_") if isinstance(model, AutoMetric) else None
    if errors is None or k != REAL_VOTERS:
        raise ValueError(
            "An interval needs the errors that were measured when the model was tested. Serve a "
            "model that was fitted on this target, with no answers, and leave out k."
        )
    return errors


def _evidence(served: Rows, rows: np.ndarray, weights: np.ndarray) -> list[Evidence]:
    shown = zip(served.shown(rows), weights.tolist(), strict=True)
    return [Evidence(**dict(row), weight=weight) for row, weight in shown]
