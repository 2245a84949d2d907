"""The last fit of a large table takes more rows for as long as that helps on held-out ones."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearwise.core import clock
from nearwise.core.memory import TooLargeError
from nearwise.jobs.metric.many_rows import WholeTable, some_of
from nearwise.judge.folds import Fold, Folds
from nearwise.judge.plans import Fitted, Plan
from nearwise.judge.race import Budget, Entry, clearly_beats
from nearwise.learn.metrics.closed_form.lda import LDA
from nearwise.learn.metrics.closed_form.rca import RCA
from nearwise.supervise.validation import Split

_FACTOR = 4  # Each step halves the sampling error, and all earlier ones cost a third of the last.
_MOST_COPIED = 40_000_000  # cells, for a learner that does not read its rows in blocks


class Grown(NamedTuple):
    fitted: Fitted
    n_rows: int
    reason: str


def grow(
    data: Folds,
    outer: Split,
    table: WholeTable,
    plan: Plan,
    fit: Callable[..., Fitted],
    start: np.ndarray | None,
    budget: Budget,
    rng: np.random.RandomState,
) -> Grown:
    """Fit on the training rows of `outer`, and then on four times as many at each step.

    `fit` is `Fitter.fit`, and `start` the verdict's matrix. The verdict is already made, so its
    rows are free to guide this.
    """
    views = data.views(outer.train)
    fold = Fold(outer, views.X, data.X[outer.held], views, outer.y_train)
    y = table.read_y()
    known = np.flatnonzero(y.is_known)

    def fitted_on(rows: np.ndarray) -> Fitted:
        budget.show(f"Fitting on {len(rows)} rows: {plan.name}")
        return fit(views, plan, y[rows], instead=partial(table.mapped, rows))

    def entry(fitted: Fitted) -> Entry:
        return Entry(plan, fold.score(data.validation, fitted))

    budget.show(f"Fitting on {len(outer.train)} rows: {plan.name}")
    began, count = clock.now(), len(outer.train)
    fitted = fit(views, plan, outer.y_train, start=start)
    most = _most_rows(plan.learner, len(known), len(views.before(plan).matrix))
    try:
        if isinstance(plan.learner, LDA | RCA) and budget.seconds is None:  # One pass does it.
            return Grown(fitted_on(known), len(known), "")
        unheld = np.setdiff1d(known, table.sample[outer.held], assume_unique=True)
        seconds, fewer = clock.now() - began, None
        while count < most and clock.now() + 2 * _FACTOR * seconds < budget.deadline(1.0):
            if fewer is None:
                rows = data.validation.sample(outer.train, count // _FACTOR, rng)
                fewer = entry(fit(data.views(rows), plan, data.y[rows]))
            if not clearly_beats(now := entry(fitted), fewer):
                cause = "a quarter as many did about as well on the held-out rows."
                return Grown(fitted, count, _left_out(count, len(known), cause))
            size = most if most <= 2 * _FACTOR * count else _FACTOR * count
            rows = known if size == len(known) else some_of(y, unheld, size, rng)
            began, fitted = clock.now(), fitted_on(rows)
            seconds, fewer, count = clock.now() - began, now, len(rows)
    except TooLargeError as error:
        return Grown(fitted, count, _left_out(count, len(known), f"more did not fit. {error}"))
    cause = "time_budget left no time for more." if count < most else "more would not fit."
    return Grown(fitted, count, _left_out(count, len(known), cause))


def _most_rows(learner: Any, n_rows: int, n_columns: int) -> int:
    reads_blocks = isinstance(learner, LDA | RCA) or hasattr(learner, "exact")
    return n_rows if reads_blocks else min(n_rows, _MOST_COPIED // n_columns)


def _left_out(count: int, n_rows: int, cause: str) -> str:
    if count >= n_rows:
        return ""
    return f" It learned from {count:,} of the {n_rows:,} rows, since {cause}"
