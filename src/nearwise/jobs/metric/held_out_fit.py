"""A fitted AutoMetric's method, run again on part of the rows, to show it on the others."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils.extmath import randomized_svd

from nearwise.core import clock
from nearwise.core.notices import quiet
from nearwise.core.rows import Rows, check_rows, densified, random_stream
from nearwise.jobs.metric.auto_metric import AutoMetric
from nearwise.judge.folds import Fold, Folds, read_row_info
from nearwise.judge.neighbours import HeldOut
from nearwise.judge.plans import Fitted, Plan
from nearwise.supervise.base import Supervision
from nearwise.supervise.validation import N_FOLDS, Split

_MOST_TRAINING, _MOST_HELD = 8000, 2500
_FEW_ROWS = 3000  # Up to here, every row takes a turn at being held out.
_USUAL_SECONDS = 30.0  # for the fits, if the model has no time budget


class HeldOutFit:
    """A metric flatters the rows that it learned from, so what is said of it needs other rows."""

    def __init__(
        self,
        model: AutoMetric,
        X: Any,
        y: Any,
        per_row: tuple[Any, Any, Any],
        seconds: float | None,
    ) -> None:
        rng = random_stream(model.random_state)
        rows = model.encoder_.schema.read_whole(X) if model.encoder_ else check_rows(X, model)
        self.y = Supervision.of(
            y, rows.shape[0], model, task="real" if model.task_ == "real" else "classes"
        )
        with quiet():  # The model's own fit gave these.
            self._data = Folds(model, rows, self.y, read_row_info(len(self.y), *per_row), rng)
        self.y, self.validation, self._model = self._data.y, self._data.validation, model
        count = N_FOLDS if len(self.validation.rows) <= _FEW_ROWS else 1
        self._splits = self._data.test_splits(count, _MOST_TRAINING, _MOST_HELD, rng)
        self.deadline = np.inf if seconds is None else clock.now() + seconds
        self._seconds = (seconds or 2 * _USUAL_SECONDS) / 2
        self.split, self._first = self._splits[0], self._fitted(self._splits[0])

    def _fitted(self, split: Split) -> tuple[Fold, Fitted]:
        fold, count = self._data.fold(split), self._model.n_components
        settings: dict[str, Any] = {} if count is None else {"n_components": count}
        settings |= {"time_budget": self._seconds, "verbose": self._model.verbose}
        with quiet():
            return fold, fold.views.fit(Plan(**self._model.plan_), split.y_train, settings)

    def folds(self) -> Iterator[tuple[Fold, Fitted]]:
        """The first, and as many more as the time allows."""
        yield self._first
        for split in self._splits[1:]:
            if clock.now() + self._seconds / 2 < self.deadline:
                yield self._fitted(split)

    @cached_property
    def plain(self) -> tuple[Rows, Rows]:
        fold, plan = self._first[0], Plan(self._model.verdict_.plain_metric)
        return _embedded(fold, fold.views.fit(plan, self.split.y_train, {}))

    @cached_property
    def learned(self) -> tuple[Rows, Rows]:
        return _embedded(*self._first)

    def by_dimension(self, train: Rows, held: Rows) -> dict[int, float]:
        """The held-out score when only the main directions of these embedded rows are kept."""
        most, rows = min(256, *train.shape), densified(train[:: 1 + train.shape[0] // 2000])
        axes = randomized_svd(rows - rows.mean(axis=0), most, n_iter=2, random_state=0)[2].T
        train, held, most = train @ axes, held @ axes, axes.shape[1]
        sizes = [size for size in 2 ** np.arange(9) if size < most / 1.2] + [most]
        return {
            int(size): self.validation.score(
                self.split, HeldOut(None, train[:, :size], held[:, :size])
            ).mean()
            for size in sizes
        }


def _embedded(fold: Fold, fitted: Fitted) -> tuple[Rows, Rows]:
    train, held = fold.sides(fitted)
    if fitted.learner is None:
        return train, held
    return np.asarray(fitted.learner.transform(train)), np.asarray(fitted.learner.transform(held))
