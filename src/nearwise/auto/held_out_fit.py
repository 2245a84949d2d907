"""A fitted AutoMetric's method, run again on part of the rows, to show it on the others."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils.extmath import randomized_svd

from nearwise.auto.auto_metric import AutoMetric
from nearwise.auto.folds import Folds
from nearwise.auto.neighbours import HeldOut
from nearwise.auto.plans import Fitted, Plan
from nearwise.supervision.base import Supervision
from nearwise.validation.rows import Rows, check_rows, densified, random_stream

_MOST_TRAINING, _MOST_HELD = 8000, 2500


class HeldOutFit:
    """A metric flatters the rows that it learned from, so pictures of it need other rows."""

    def __init__(self, model: AutoMetric, X: Any, y: Any) -> None:
        rng, rows = random_stream(model.random_state), X if model.encoder_ else check_rows(X, model)
        self.y = Supervision.of(y, rows.shape[0], model, task=model.task)
        data = Folds(rows, self.y, model.encoder_, model.new_classes, rng)
        self._validation = data.validation
        self.split = data.verdict_split(_MOST_TRAINING, _MOST_HELD, rng)
        fold, settings = data.fold(self.split), model._selection().settings()
        if model.time_budget is not None:
            settings["time_budget"] = model.time_budget / 4

        def sides(plan: Plan) -> tuple[Rows, Rows]:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                fitted = fold.views.fit(plan, self.split.y_train, settings)
            return _embedded(fitted, fold.views.X), _embedded(fitted, fold.held)

        self.plain = sides(Plan(model.verdict_.plain_metric))
        self.learned = sides(Plan(**model.plan_))

    def by_dimension(self, train: Rows, held: Rows) -> dict[int, float]:
        """The held-out score when only the main directions of these embedded rows are kept."""
        most = min(256, *train.shape)
        axes = randomized_svd(densified(train) - train.mean(axis=0), most, random_state=0)[2].T
        train, held = train @ axes, held @ axes
        sizes = [size for size in 2 ** np.arange(9) if size < most / 1.2] + [most]
        return {
            int(size): self._validation.score(
                self.split, HeldOut(None, train[:, :size], held[:, :size])
            ).mean()
            for size in sizes
        }


def _embedded(fitted: Fitted, X: Rows) -> Rows:
    E = fitted.map.apply(X)
    return E if fitted.learner is None else np.asarray(fitted.learner.transform(E))
