"""A predictor's verdict: against plain nearest neighbours, and against gradient boosting."""

from dataclasses import dataclass, replace

import numpy as np

from nearwise.core.rows import Rows, densified
from nearwise.core.workers import one_openmp_thread
from nearwise.encode.tables.as_given import Given
from nearwise.jobs.predict import baselines
from nearwise.judge.plans import VIEWS, Views
from nearwise.judge.race import Entry, best_of
from nearwise.judge.verdict import Verdict, judge
from nearwise.supervise.validation import Scores, Validation

BOOSTING = "gradient boosting"
PLAIN_NAMES = {view: f"{view} k-NN" for view in VIEWS}
_MOST_HISTOGRAMS = 4000  # columns times trees in a round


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
    """The baselines learn `Y` from the rows `train`, and are scored on the rows `held`.

    They see the table as it was `given`. If there is none, the user gave the array `X` itself.
    """

    validation: Validation
    X: Rows
    given: Given | None
    Y: np.ndarray
    are_classes: bool
    train: np.ndarray
    held: np.ndarray

    def boosting(self, deadline: float = np.inf) -> Scores | str:
        """Its scores, or why there are none."""
        X, n_categories = (self.X, 0) if self.given is None else self.given.for_trees()
        if X.shape[1] * self.Y.shape[1] > _MOST_HISTOGRAMS:
            return "It would take too long on so many columns and classes."
        Y, weights = self.Y[self.train], self.validation.weights[self.train]
        try:
            with one_openmp_thread():
                train, held = densified(X[self.train]), densified(X[self.held])
                facts = n_categories, Y, weights, self.are_classes, deadline
                return self._skill(baselines.boosted(train, held, *facts))
        except ValueError as error:
            return str(error)

    def neighbours(self, views: Views, view: str) -> Scores:
        """`views` are those of the rows `train`. Plain neighbours get the better of two tables."""
        given = self.given
        tables = [[*map(views.plain(view).apply, (views.X, self.X[self.held]))]]
        if given is not None and not given.is_as_encoded:
            tables.append(given.standardised(self.train, self.held))
        Y, weights = self.Y[self.train], self.validation.weights[self.train]
        means = (
            own
            for train, held in tables
            for own in baselines.neighbour_means(train, held, Y, weights)
        )
        return best_of([Entry(None, self._skill(own)) for own in means]).scores

    def verdict(
        self, guesses: np.ndarray, plain: Scores, view: str, boosting: Scores | str
    ) -> Verdict:
        measure = "Brier skill score" if self.are_classes else "R squared"
        ours, given, reason = self._skill(guesses), self.given, ""
        verdict = judge(plain, ours, measure, PLAIN_NAMES[view])
        if isinstance(boosting, str):
            reason += f" Gradient boosting was not compared: {boosting}"
        else:
            verdict = replace(verdict, boosting=judge(boosting, ours, measure, BOOSTING))
        outcomes = [own.outcome for own in (verdict, verdict.boosting) if own]
        if given is not None and "harmed" in outcomes:
            reason += f" {given.advice()}"
        return replace(verdict, reason=reason.strip())

    def _skill(self, guesses: np.ndarray) -> Scores:
        return skill(self.validation, self.Y, self.held, guesses)
