"""An automatic model's distance, learned again on part of the rows, to show it on the others."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted

from nearwise.core import clock
from nearwise.core.notices import quiet
from nearwise.core.rows import Rows, as_pandas, check_rows, densified, random_stream
from nearwise.encode.tables.encoder import TableEncoder
from nearwise.encode.tables.frames import from_records
from nearwise.jobs.metric.auto_metric import AutoMetric, require_tested
from nearwise.jobs.predict.predictor import Predictor, with_gaps_as_frame
from nearwise.judge.folds import Folds, read_row_info
from nearwise.judge.neighbours import HeldOut
from nearwise.judge.plans import Plan
from nearwise.judge.reading import PerRow
from nearwise.supervise.base import Supervision
from nearwise.supervise.validation import N_FOLDS, Split

_MOST_TRAINING, _MOST_HELD = 8000, 2500  # Pictures need no more, and the refit stays quick.
_FEW_ROWS = 3000  # Up to here, every row takes a turn at being held out.
_USUAL_SECONDS = 30.0  # for the fits, if the model has no time budget


class Refit(NamedTuple):
    """The encoded rows of a split, and the distance that was learned from its training side."""

    split: Split
    train: Rows
    held: Rows
    encoder: TableEncoder | None
    sources: np.ndarray
    """As in `Stages`."""
    mapped: Callable[[Rows], Rows]
    learner: Any = None
    """What is left to apply to the `mapped` rows."""

    def embedded(self) -> tuple[Rows, Rows]:
        train, held = self.mapped(self.train), self.mapped(self.held)
        if self.learner is None:
            return train, held
        return np.asarray(self.learner.transform(train)), np.asarray(self.learner.transform(held))


class HeldOutFit:
    """A metric flatters the rows that it learned from, so what is said of it needs other rows."""

    def __init__(
        self, model: Any, X: Any, y: Any, per_row: PerRow, seconds: float | None = None
    ) -> None:
        if not isinstance(model, AutoMetric | Predictor):
            raise TypeError(
                "This needs the held-out score of a distance between rows. Fit a predictor, or "
                "AutoMetric(learner=...), to get one."
            )
        check_is_fitted(model)
        self.verdict = require_tested(model, "A score on held-out rows")
        rng, self._given = random_stream(model.random_state), (X, y)
        self.task = model.task_ if isinstance(model, AutoMetric) else model.task
        rows = model.encoder_.schema.read_whole(X) if model.encoder_ else check_rows(X, model)
        self.y = Supervision.of(
            y, rows.shape[0], model, task="real" if self.task == "real" else "classes"
        )
        with quiet():  # The model's own fit gave these.
            self._data = Folds(model, rows, self.y, read_row_info(len(self.y), *per_row[:3]), rng)
        self.y, self.validation, self.model = self._data.y, self._data.validation, model
        count = N_FOLDS if len(self.validation.rows) <= _FEW_ROWS else 1
        self._splits = self._data.test_splits(count, _MOST_TRAINING, _MOST_HELD, rng)
        self.deadline = np.inf if seconds is None else clock.now() + seconds
        self._seconds = (seconds or 2 * _USUAL_SECONDS) / 2
        self.split, self._first = self._splits[0], self._refit(self._splits[0])

    def _refit(self, split: Split) -> Refit:
        model = self.model
        if isinstance(model, AutoMetric):
            settings: dict[str, Any] = {"time_budget": self._seconds, "verbose": model.verbose}
            if model.n_components is not None:
                settings["n_components"] = model.n_components
            return self._planned(split, Plan(**model.plan_), settings)
        # A predictor keeps no plan, so it chooses its distance again.
        X, y = (
            with_gaps_as_frame(from_records(as_pandas(self._given[0]))),
            as_pandas(self._given[1]),
        )
        info, rows = self.validation.info, split.train
        groups, order, weights = (
            None if part is None else part[rows] for part in (info.groups, info.times, info.weights)
        )
        X_train, y_train, X_held = map(_safe_indexing, (X, y, X), (rows, rows, split.held))
        with quiet():
            again = clone(model).fit(
                X_train, y_train, groups=groups, order=order, sample_weight=weights
            )
        encoder, encode, embed, sources = again.stages
        return Refit(split, encode(X_train), encode(X_held), encoder, sources, embed)

    def _planned(self, split: Split, plan: Plan, settings: dict[str, Any]) -> Refit:
        fold = self._data.fold(split)
        with quiet():
            fitted = fold.views.fit(plan, split.y_train, settings)
        encoder, width = fold.encoder, fold.train.shape[1]
        sources = np.arange(width) if encoder is None else encoder.schema.sources()
        return Refit(
            split, fold.train, fold.held, encoder, sources, fitted.map.apply, fitted.learner
        )

    def refits(self) -> Iterator[Refit]:
        """The first, and as many more as the time allows."""
        yield self._first
        for split in self._splits[1:]:
            if clock.now() + self._seconds / 2 < self.deadline:
                yield self._refit(split)

    @cached_property
    def plain(self) -> tuple[Rows, Rows]:
        view = self.verdict.plain_metric.removesuffix(" k-NN")
        return self._planned(self.split, Plan(view), {}).embedded()

    @cached_property
    def learned(self) -> tuple[Rows, Rows]:
        return self._first.embedded()

    def spaces(self) -> dict[str, tuple[Rows, Rows]]:
        """Both sides under the plain distance and, if there is one, under the learned one."""
        name = self.verdict.plain_metric
        plain = {f"plain ({name})": self.plain}
        return plain if self.model.method_ == name else plain | {"learned": self.learned}

    def by_dimension(self) -> dict[str, dict[int, float]]:
        """Each space's held-out score when only its main directions are kept."""
        return {name: self._shortened(*sides) for name, sides in reversed(self.spaces().items())}

    def _shortened(self, train: Rows, held: Rows) -> dict[int, float]:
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
