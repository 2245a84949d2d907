"""A query's target: from a predictor, or from its nearest rows under the learned metric."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from nearwise.core.rows import sample_of
from nearwise.encode.steps import take_rows
from nearwise.jobs.metric.prediction import Jackknife, range_test, reach_of, within_possible
from nearwise.jobs.predict.possible import Possible
from nearwise.serve.queries import Asked, Inputs
from nearwise.serve.rankings import Space
from nearwise.serve.rows import Rows
from nearwise.serve.schemas import Evidence, Prediction, PredictQuery
from nearwise.serve.teachers import Fit
from nearwise.use.index import Index
from nearwise.use.predictions import Predictions, by_voters, count_voters

_N_BLANKED = 300  # served rows, which show what the lack of some columns costs a predictor
_SELDOM = 0.02  # A predictor's own test covers a gap that more of the rows have.


@dataclass(frozen=True, eq=False)
class ByPredictor:
    inputs: Inputs
    can_explain: Callable[[], bool]
    """Whether these are the rows of its fit."""
    takes_coverage = True

    def __call__(self, fit: Fit, asked: Asked, query: PredictQuery) -> Prediction:
        if query.explain and not self.can_explain():
            raise ValueError(
                "The model was not fitted on these rows, so they cannot explain its predictions."
            )
        k = min(query.k, fit.model.n_rows_) if query.explain else None
        found = fit.model.predict_details(asked.X, coverage=query.coverage, k=k)
        lacking = self.inputs.are_filled_in.mean()
        unusual = asked.gaps.difference(lacking.index[lacking > _SELDOM])
        if unusual and query.coverage and found.interval is not None:
            shifts = _shifts(self.inputs, fit.model, unusual)
            found = _widened(found, shifts, query.coverage, fit.model)
        result = _answer(found, self.inputs.rows, explain=query.explain)
        if found.sets is not None:
            result.classes = [*map(str, fit.model.classes_[found.sets[0]])]
        if found.n_half is not None:
            result.n_half = int(found.n_half[0])
        result.notes = list(asked.notes)
        if unusual:
            result.notes.append(
                f"The predictor took usual values for {len(unusual)} empty cell(s). Fill them in "
                "for a surer answer."
            )
        return result


@lru_cache(maxsize=16)
def _shifts(inputs: Inputs, model: Any, gaps: frozenset[str]) -> np.ndarray:
    """How far the predictions of served rows move when they regain these columns."""
    whole = inputs.X.iloc[sample_of(len(inputs.X), _N_BLANKED)]
    return model.predict(whole) - model.predict(whole.assign(**dict.fromkeys(gaps)))


def _widened(found: Predictions, shifts: np.ndarray, coverage: float, model: Any) -> Predictions:
    """The interval was measured on whole rows. The two errors are taken to be independent."""
    assert found.interval is not None
    moved = np.quantile(shifts, [(1 - coverage) / 2, (1 + coverage) / 2])
    reach = np.hypot(found.interval - found.prediction[:, None], (moved * [-1, 1]).clip(0))
    interval = found.prediction[:, None] + reach * [-1, 1]
    return found._replace(interval=Possible(**model.possible_).narrowed(interval))


@dataclass(frozen=True, eq=False)
class ByNeighbours:
    inputs: Inputs
    targets: pd.Series
    """Floats or the names of classes, and missing where they are unknown."""
    errors: np.ndarray | None
    """Those of the given model's own test, if that was on these targets."""
    is_blind: bool
    """Whether the distance never saw the targets, so that the served rows can test it."""

    @property
    def takes_coverage(self) -> bool:
        return self._is_real and (self.is_blind or self.errors is not None)

    def can_explain(self) -> bool:
        return True

    @property
    def _is_real(self) -> bool:
        return self.targets.dtype.kind == "f"

    @cached_property
    def known(self) -> np.ndarray:
        return np.flatnonzero(self.targets.notna())

    @cached_property
    def _is_out_of_range(self) -> Callable[[Any], np.ndarray]:
        return range_test(self.inputs.encoder, take_rows(self.inputs.X, self.known))

    def __call__(self, fit: Fit, asked: Asked, query: PredictQuery) -> Prediction:
        asked_k = query.k if "k" in query.model_fields_set else None
        space, targets = fit.ranking, self.targets.to_numpy()
        voters, scores = self._voters(space, asked, count_voters(asked_k, is_real=self._is_real))
        errors = None
        if query.coverage and self.takes_coverage:
            errors = self._errors(space, asked, targets[voters])
        found = by_voters(targets, voters[None], query.coverage, errors)
        is_far = self._is_out_of_range(asked.X)
        if space.measure == "distance":
            is_far |= scores[0] > _reach(self, fit.model, space.index_for(asked))
        found = within_possible(found, targets[self.known])._replace(is_far=is_far)
        result = _answer(found, self.inputs.rows, explain=query.explain)
        result.notes = list(asked.notes)
        return result

    def _errors(self, space: Space, asked: Asked, votes: np.ndarray) -> np.ndarray:
        """The model's own test had whole rows, and fewer columns tell less."""
        index = space.index_for(asked)
        if self.errors is not None and index is space.index:
            return self.errors
        if len(self.known) <= len(votes):
            raise ValueError("Too few rows have a target to measure an interval on.")
        left_out = _jackknife(self, index).errors(votes)
        if self.errors is None:
            return left_out
        return np.maximum(self.errors, np.quantile(left_out, np.linspace(0, 1, len(self.errors))))

    def _voters(self, space: Space, asked: Asked, k: int) -> tuple[np.ndarray, np.ndarray]:
        """With their scores. The search goes deeper until it has `k` rows with a target."""
        depth = k
        while True:
            found = space.nearest(asked, depth, explain=False)
            known = np.flatnonzero(self.targets.iloc[found.rows].notna())[:k]
            if len(known) == k or depth >= len(self.targets):
                break
            depth *= 8
        if not len(known):
            raise ValueError("No other row has a target to predict from.")
        return found.rows[known], found.scores[known]


@lru_cache(maxsize=4)
def _reach(voting: ByNeighbours, model: Any, index: Index) -> float:
    return reach_of(model, index.vectors()[voting.known])


@lru_cache(maxsize=4)
def _jackknife(voting: ByNeighbours, index: Index) -> Jackknife:
    return Jackknife(index.vectors()[voting.known], voting.targets.to_numpy()[voting.known])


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
