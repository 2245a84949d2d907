"""Candidates, cross-validated on the same folds of the training rows."""

from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from nearwise.core import clock
from nearwise.core.notices import quiet
from nearwise.core.rows import Rows
from nearwise.judge.far_rows import relative_reach
from nearwise.judge.neighbours import HeldOut
from nearwise.judge.plans import Fitted, Plan, Views
from nearwise.judge.verdict import paired_gain
from nearwise.learn.geometry.columns import unit_rows
from nearwise.supervise.base import Supervision
from nearwise.supervise.validation import Scores, Split, Validation

NO_TIME = "time_budget left no time for it."


class Fold(NamedTuple):
    """Candidates learn from `views` and `y`, and the `held` rows then search those of `train`."""

    split: Split
    train: Rows
    held: Rows
    views: Views
    y: Supervision
    encoder: Any = None

    def sides(self, fitted: Fitted) -> list[Rows]:
        return [fitted.map.apply(rows) for rows in (self.train, self.held)]

    def score(self, validation: Validation, fitted: Fitted) -> Scores:
        return validation.score(self.split, HeldOut(fitted.learner, *self.sides(fitted)))

    def reach(self, fitted: Fitted) -> float:
        """See `relative_reach`. It is 0 for a similarity, which has no coordinates."""
        sides = self.sides(fitted)
        if fitted.learner is None:
            return relative_reach(*sides) if isinstance(sides[0], np.ndarray) else 0.0
        if not hasattr(fitted.learner, "transform"):
            return 0.0
        return relative_reach(*(np.asarray(fitted.learner.transform(rows)) for rows in sides))


class Entry(NamedTuple):
    plan: Any
    """What was raced. It has a `name`."""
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
        self.skipped: dict[str, str] = {}
        """Why each candidate that has no entry has none."""
        self._deadline, self._show = deadline, show

    def run(
        self, plan: Plan, *, also_cosine: bool = False, required: bool = False, **rough: Any
    ) -> Entry | None:
        """Enter `plan`, if there is time and its learner can take these rows, and return it.

        The `rough` settings make the learner cheaper, in the race alone.
        """
        if any(entry.plan.name == plan.name for entry in self.entries):
            return None
        settings, left = self.settings | rough, self._deadline - clock.now()
        sharing = [list(folds) for _, folds in groupby(self.folds, lambda fold: id(fold.views))]
        if np.isfinite(left):
            settings["time_budget"] = max(left / 2 / len(sharing), 1e-3)
        variants: dict[bool, list[Scores]] = {False: [], **({True: []} if also_cosine else {})}
        for folds in sharing:
            if not required and clock.now() >= self._deadline:
                self.skipped[plan.name] = NO_TIME
                return None
            try:
                with quiet():  # The held-out score is the judge of any fault.
                    fitted = folds[0].views.fit(plan, folds[0].y, settings)
            except ValueError as error:
                if required:
                    raise
                self.skipped[plan.name] = str(error)
                self._show(f" failed  {plan.name}: {error}")
                return None
            if not has_room_for_cosine(len(fitted.map.matrix)):
                variants.pop(True, None)
            for fold in folds:
                plain = fold.sides(fitted)
                for normalize, scores in variants.items():
                    sides = HeldOut(
                        fitted.learner, *(map(unit_rows, plain) if normalize else plain)
                    )
                    scores.append(self.validation.score(fold.split, sides))
        entries = [
            Entry(replace(plan, normalize=normalize), Scores.joined(scores))
            for normalize, scores in variants.items()
        ]
        self.entries += entries
        entry = best_of(entries)
        self._show(f"{entry.scores.mean():7.2%}  {entry.plan.name}")
        return entry

    def run_again(self, entry: Entry, folds: list[Fold]) -> Entry | None:
        """Replace an `entry` by its scores on other `folds` of the same splits."""
        again = Race(self.validation, folds, self.settings, self._deadline, self._show)
        if (
            again.run(replace(entry.plan, normalize=False), also_cosine=entry.plan.normalize)
            is None
        ):
            return None
        self.entries = [again.entries[-1] if e is entry else e for e in self.entries]
        return again.entries[-1]


def has_room_for_cosine(n_dimensions: int) -> bool:
    """In one or two dimensions, scaling to length 1 would leave next to nothing."""
    return n_dimensions > 2


def best_of(entries: list[Entry]) -> Entry:
    """The earliest, of those that tie."""
    return max(entries, key=lambda entry: round(entry.merit, 9))


def clearly_beats(challenger: Entry, holder: Entry, confidence: float = 0.95) -> bool:
    """By the measure itself or, if it is no worse by that, by the finer score."""
    gain = paired_gain(holder.scores, challenger.scores)
    fine = paired_gain(holder.scores.smoothed(), challenger.scores.smoothed(), doubt=0.25)
    return gain.mean > gain.reach(confidence) or (
        gain.mean >= 0 and fine.mean > fine.reach(confidence)
    )


def leads(challenger: Entry, holder: Entry, doubt: float = 0.05) -> bool:
    """By one standard error. The verdict, on other rows, is what must be sure."""
    gain = paired_gain(holder.scores.smoothed(), challenger.scores.smoothed(), doubt)
    return gain.mean > gain.error


def retrieves_better(challenger: Entry, holder: Entry, *, exchange: float = 0.0) -> bool:
    """Whether it is clearly ahead by MAP@R, and within one standard error by the measure.

    It may also be behind by `exchange` times its lead in MAP@R, up to 0.01, if that may be luck.
    """
    if challenger.scores.retrieval is None or holder.scores.retrieval is None:
        return False
    gain = paired_gain(holder.scores, challenger.scores)
    deep = paired_gain(holder.scores.by_retrieval(), challenger.scores.by_retrieval())
    allowed = max(gain.error, min(exchange * deep.mean, gain.reach(0.99), 0.01))
    return gain.mean > -allowed and deep.mean > deep.reach(0.99)
