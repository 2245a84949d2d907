"""Plans, scored on the same folds: on all of them at once, or after a first round."""

from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from nearwise.core import clock
from nearwise.core.notices import quiet
from nearwise.judge.folds import Fold
from nearwise.judge.neighbours import HeldOut
from nearwise.judge.plans import Fitted, Plan, Views
from nearwise.judge.race import Entry, Race, best_of, clearly_beats
from nearwise.learn.geometry.columns import unit_rows
from nearwise.supervise.validation import Scores, Validation

FEWEST_FOR_COSINE = 3  # dimensions. In fewer, scaling to length 1 leaves next to nothing.
# A first round has about so many cases, and passes on so many fits. It drops one that lies behind
# its leader with this confidence, which is low since a near second would be as good a choice.
_FIRST_CASES, _MOST_FINALISTS, _BEHIND = 300, 3, 0.7


class Trained(NamedTuple):
    fitted: Fitted
    views: Views
    """Those that it was fitted on, which may be a fold's principal coordinates."""


@dataclass
class CrossValidation:
    """Enters plans in a race, each by its scores on the same folds of the training rows."""

    race: Race
    validation: Validation
    folds: list[Fold]
    settings: dict[str, Any]
    shares_work: bool = False
    """Whether plans run on a fold's principal coordinates, and their fits are kept."""
    _trained: dict[tuple[str, Views], Trained] = field(default_factory=dict)
    _rough: dict[str, dict[str, Any]] = field(default_factory=dict)

    def run(
        self, plan: Plan, *, also_cosine: bool = False, required: bool = False, **rough: Any
    ) -> Entry | None:
        """Enter `plan`, if there is time and its learner can take these rows, and return it.

        The `rough` settings make the learner cheaper, in the race alone.
        """
        race, sharing = self.race, self._sharing()
        if any(entry.plan.name == plan.name for entry in race.entries):
            return None
        settings = self.settings | self._rough.setdefault(_fit_name(plan), rough)
        if np.isfinite(left := race.deadline - clock.now()):
            settings["time_budget"] = max(left / 2 / len(sharing), 1e-3)
        variants: dict[bool, list[Scores]] = (
            {False: [], True: []} if also_cosine else {plan.normalize: []}
        )
        for folds in sharing:
            if not (required or race.admits(plan.name)):
                return None
            try:
                fitted, folds = self._fit(plan, folds, settings)
            except ValueError as error:
                if required:
                    raise
                race.skipped[plan.name] = str(error)
                race.budget.show(f" failed  {plan.name}: {error}")
                return None
            if also_cosine and len(fitted.map.matrix) < FEWEST_FOR_COSINE:
                variants.pop(True, None)
            for fold in folds:
                sides = fold.sides(fitted)
                for normalize, scores in variants.items():
                    rows = HeldOut(fitted.learner, *(map(unit_rows, sides) if normalize else sides))
                    scores.append(self.validation.score(fold.split, rows))
        entries = [
            Entry(replace(plan, normalize=normalize), Scores.joined(scores))
            for normalize, scores in variants.items()
        ]
        race.add(entries)
        return best_of(entries)

    def _sharing(self) -> list[list[Fold]]:
        """Folds that learn from the same rows, and so need one fit."""
        return [list(folds) for _, folds in groupby(self.folds, lambda fold: fold.views)]

    def _fit(
        self, plan: Plan, folds: list[Fold], settings: dict[str, Any]
    ) -> tuple[Fitted, list[Fold]]:
        """With the folds, in the coordinates that it takes."""
        key = _fit_name(plan), folds[0].views
        if self.shares_work and folds[0].views.may_reduce(plan):
            folds = [fold.principal(plan.view) for fold in folds]
        if (trained := self._trained.get(key)) is None:
            with quiet():  # The held-out score is the judge of any fault.
                trained = Trained(folds[0].views.fit(plan, folds[0].y, settings), folds[0].views)
        if self.shares_work:
            self._trained[key] = trained
        return trained.fitted, folds

    def run_again(self, entry: Entry, folds: list[Fold]) -> Entry | None:
        """Replace an `entry` by its scores on other `folds` of the same splits."""
        again = replace(self, race=Race(self.race.budget, self.race.ends), folds=folds, _rough={})
        if not again.run(replace(entry.plan, normalize=False), also_cosine=entry.plan.normalize):
            return None
        new = again.race.entries[-1]._replace(default=entry.default)
        self.race.entries = [new if old is entry else old for old in self.race.entries]
        return new

    def first_round(self) -> "CrossValidation":
        """A race on the first folds, by the measure alone. `take_from` ends it."""
        self.shares_work = True
        counts = np.cumsum([len(fold.split.held) for fold in self.folds])
        n_folds = min(int(np.searchsorted(counts, _FIRST_CASES)) + 1, max(len(counts) // 2, 1))
        count = int(counts[n_folds - 1])
        entries = [entry._replace(scores=entry.scores.first(count)) for entry in self.race.entries]
        self.race.budget.show(f"A first round, on {count} cases:")
        race, validation = replace(self.race, entries=entries), self.validation.by_measure_alone()
        return replace(self, race=race, validation=validation, folds=self.folds[:n_folds])

    def take_from(self, first: "CrossValidation") -> None:
        """Enter the best of a first round, and record the others as dropped."""
        if not (entries := first.race.entries[len(self.race.entries) :]):
            return
        leader, finalists = best_of(entries), _finalists(entries)
        self.race.budget.show("The best of those, on all cases:")
        with_cosine = {_fit_name(own.plan) for own in finalists if own.plan.normalize}
        for entry in (own for own in finalists if not own.plan.normalize):
            name = _fit_name(entry.plan)
            # Without its leader, a race that is out of time would have learned nothing.
            is_leader = name == _fit_name(leader.plan)
            self.run(entry.plan, also_cosine=name in with_cosine, required=is_leader)
        done = {entry.plan.name: entry for entry in self.race.entries}
        for entry in entries:
            if (name := entry.plan.name) not in done:
                self.race.skipped.setdefault(
                    name,
                    f"It was dropped after a first round, in which it scored "
                    f"{entry.scores.mean():.1%} and {leader.plan.name} {leader.scores.mean():.1%}.",
                )
            elif entry.default:
                done[name] = done[name]._replace(default=done.get(entry.default.plan.name))
        self.race.entries = list(done.values())

    def start_for(self, plan: Plan) -> np.ndarray | None:
        """The plan's matrix on the columns of the first fold, if its fit was kept."""
        trained = self._trained.get((_fit_name(plan), views := self.folds[0].views))
        if trained is None or trained.fitted.learner is not None or plan.learner is None:
            return None
        matrix = trained.fitted.map.matrix
        return matrix if trained.views is views else matrix @ views.reduced(plan.view, None).matrix


def _fit_name(plan: Plan) -> str:
    """A plan and its twin, which scales rows to length 1 afterwards, share one fit."""
    return replace(plan, normalize=False).name


def _finalists(entries: list[Entry]) -> list[Entry]:
    """The leader and its near rivals, with their twins and the defaults that they must beat."""
    leader = best_of(entries)
    ranked = sorted(entries, key=lambda entry: -round(entry.merit, 9))
    close = [entry for entry in ranked if not clearly_beats(leader, entry, _BEHIND)]
    fits = list(dict.fromkeys(_fit_name(entry.plan) for entry in close))[:_MOST_FINALISTS]
    fits += [_fit_name(e.default.plan) for e in close if e.default and _fit_name(e.plan) in fits]
    return [entry for entry in entries if _fit_name(entry.plan) in fits]
