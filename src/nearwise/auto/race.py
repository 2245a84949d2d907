"""Candidates, cross-validated on the same folds of the training rows."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nearwise.auto.neighbours import HeldOut
from nearwise.auto.plans import Fitted, Plan, Views
from nearwise.auto.verdict import paired_gain
from nearwise.geometry.columns import unit_rows
from nearwise.runtime import clock
from nearwise.supervision.validation import Scores, Split, Validation
from nearwise.validation.rows import Rows

_GOOD_EVIDENCE = 2.0  # standard errors


class Fold(NamedTuple):
    split: Split
    views: Views
    held: Rows

    def score(self, validation: Validation, fitted: Fitted) -> Scores:
        train, held = (fitted.map.apply(rows) for rows in (self.views.X, self.held))
        return validation.score(self.split, HeldOut(fitted.learner, train, held))


class Entry(NamedTuple):
    plan: Plan
    scores: Scores

    @property
    def merit(self) -> float:
        return self.scores.smoothed().mean()


class Race:
    def __init__(
        self,
        validation: Validation,
        folds: list[Fold],
        settings: dict[str, Any],
        deadline: float,
        show: Callable[[str], None],
    ) -> None:
        self.validation, self.folds, self.settings = validation, folds, settings
        self.entries: list[Entry] = []
        self._deadline, self._show = deadline, show

    def run(self, plan: Plan, *, also_cosine: bool = False, required: bool = False) -> Entry | None:
        """Enter `plan`, if there is time and its learner can take these rows, and return it."""
        left = self._deadline - clock.now()
        if (not required and left <= 0) or any(
            entry.plan.name == plan.name for entry in self.entries
        ):
            return None
        settings = dict(self.settings)
        if np.isfinite(left):
            settings["time_budget"] = max(left / 2 / len(self.folds), 1e-3)
        variants: dict[bool, list[Scores]] = {False: [], **({True: []} if also_cosine else {})}
        for fold in self.folds:
            if not required and clock.now() > self._deadline:
                return None
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # The held-out score is the judge of any fault.
                    fitted = fold.views.fit(plan, fold.split.y_train, settings)
            except ValueError:
                if required:
                    raise
                return None
            train, held = fitted.map.apply(fold.views.X), fitted.map.apply(fold.held)
            for normalize, scores in variants.items():
                sides = map(unit_rows, (train, held)) if normalize else (train, held)
                scores.append(self.validation.score(fold.split, HeldOut(fitted.learner, *sides)))
        entries = [
            Entry(
                replace(plan, normalize=normalize),
                Scores(*map(np.concatenate, zip(*scores, strict=True))),
            )
            for normalize, scores in variants.items()
        ]
        self.entries += entries
        entry = best_of(entries)
        self._show(f"{entry.scores.mean():7.2%}  {entry.plan.name}")
        return entry


def best_of(entries: list[Entry]) -> Entry:
    """The earliest, of those that tie."""
    return max(entries, key=lambda entry: round(entry.merit, 9))


def clearly_beats(challenger: Entry, holder: Entry) -> bool:
    gain, error, _ = paired_gain(holder.scores.smoothed(), challenger.scores.smoothed(), doubt=0.25)
    no_worse = challenger.scores.mean() >= holder.scores.mean()
    return no_worse and gain > _GOOD_EVIDENCE * error
