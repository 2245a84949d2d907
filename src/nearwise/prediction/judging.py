"""A predictor's verdict: against plain nearest neighbours, and against gradient boosting."""

from dataclasses import dataclass, replace

import numpy as np

from nearwise.auto.plans import Views
from nearwise.auto.race import Entry, best_of
from nearwise.auto.verdict import Verdict, judge
from nearwise.prediction import baselines
from nearwise.runtime.workers import one_openmp_thread
from nearwise.supervision.validation import Scores, Validation
from nearwise.tasks.tables.bends import Blocks
from nearwise.validation.rows import Rows

BOOSTING = "gradient boosting"


def skill(validation: Validation, Y: np.ndarray, held: np.ndarray, guesses: np.ndarray) -> Scores:
    """The share of the variance of `Y` that is explained: R squared, or the Brier skill score."""
    truth, weights = Y[held], validation.weights[held]
    variance = np.average((truth - np.average(truth, 0, weights)) ** 2, 0, weights).sum()
    if not np.ptp(truth, axis=0).any():
        variance = Y[validation.rows].var(axis=0).sum()
    values = 1 - np.sum((guesses - truth) ** 2, axis=1) / variance
    return Scores(values, values, weights, validation.groups[held])


@dataclass(frozen=True)
class Comparison:
    """The baselines learn `Y` from the rows `train` of `X`, and are scored on the rows `held`."""

    validation: Validation
    X: Rows
    Y: np.ndarray
    are_classes: bool
    train: np.ndarray
    held: np.ndarray

    def boosting(self, categories: Blocks, deadline: float = np.inf) -> Scores | str:
        """Its scores, or why there are none."""
        train, held, Y = self.X[self.train], self.X[self.held], self.Y[self.train]
        weights = self.validation.weights[self.train]
        try:
            with one_openmp_thread():
                facts = categories, Y, weights, self.are_classes, deadline
                return self._skill(baselines.boosted(train, held, *facts))
        except ValueError as error:
            return str(error)

    def verdict(
        self, guesses: np.ndarray, views: Views, view: str, boosting: Scores | str, reason: str
    ) -> Verdict:
        """`views` are those of the rows `train`."""
        measure = "Brier skill score" if self.are_classes else "R squared"
        ours = self._skill(guesses)
        train, held = map(views.plain(view).apply, (views.X, self.X[self.held]))
        weights = self.validation.weights[self.train]
        means = baselines.neighbour_means(train, held, self.Y[self.train], weights)
        plain = best_of([Entry(None, self._skill(own)) for own in means]).scores
        verdict = judge(plain, ours, measure, f"{view} k-NN")
        if isinstance(boosting, str):
            reason += f" Gradient boosting was not compared: {boosting}"
            return replace(verdict, reason=reason.strip())
        return replace(verdict, reason=reason, boosting=judge(boosting, ours, measure, BOOSTING))

    def _skill(self, guesses: np.ndarray) -> Scores:
        return skill(self.validation, self.Y, self.held, guesses)
