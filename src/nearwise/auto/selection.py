"""One automatic fit: race, judge the winner on rows set aside, and fit it on all rows."""

import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from nearwise.auto.candidates import CandidateSearch
from nearwise.auto.folds import Folds
from nearwise.auto.plans import PIXELS, VIEWS, Fitted, Plan, Views
from nearwise.auto.race import Entry, Race, best_of, clearly_beats
from nearwise.auto.verdict import Verdict, judge
from nearwise.runtime import clock
from nearwise.supervision.base import Supervision

_RACE_ROWS, _RACE_HELD = 12_000, 4000
_FIT_ROWS, _VERDICT_HELD = 100_000, 10_000
# The shares of a time budget by which the race, the verdict's fit and the last fit should be over.
_RACE_ENDS, _VERDICT_ENDS, _FIT_ENDS = 0.5, 0.68, 0.95


class Choice(NamedTuple):
    plan: Plan
    fitted: Fitted
    n_rows: int
    verdict: Verdict
    race: list[dict[str, Any]]


@dataclass
class Selection:
    learner: Any
    """The one to judge, in place of a race."""
    candidates: Sequence[Any]
    n_components: int | None
    time_budget: float | None
    verbose: bool
    scale: dict[str, Any]
    """`exact` and `device` for the fits after the race, where they were given."""
    _began: float = field(default_factory=lambda: clock.now())

    def run(self, data: Folds, rng: np.random.RandomState) -> Choice:
        validation, outer = data.validation, data.verdict_split(_FIT_ROWS, _VERDICT_HELD, rng)
        folds = data.race_folds(outer, _RACE_ROWS, _RACE_HELD, rng)
        race = Race(validation, folds, self.settings(), self._deadline(_RACE_ENDS), self._show)
        plain, fallback, winner = self._choose(race)
        folds.clear()

        fold = data.fold(outer)
        baseline = scores = fold.score(validation, fold.views.fit(plain.plan, outer.y_train, {}))
        if winner is not plain.plan:
            self._show(f"Testing on the rows set aside: {winner.name}")
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # The last fit gives any warning that matters.
                ends = _VERDICT_ENDS if self.learner is None else _RACE_ENDS
                fitted = self.fit(fold.views, winner, outer.y_train, ends)
            scores = fold.score(validation, fitted)
        del fold
        verdict = judge(baseline, scores, validation.measure, plain.plan.view)
        if verdict.outcome == "harmed" and self.learner is None and fallback is plain:
            winner = plain.plan

        rows = (
            validation.rows
            if self.scale.get("exact")
            else validation.sample(validation.rows, _FIT_ROWS, rng)
        )
        self._show(f"Fitting on {len(rows)} rows: {winner.name}")
        with warnings.catch_warnings():
            if self.learner is None:  # The winner was judged as it is, finished or not.
                warnings.simplefilter("ignore", ConvergenceWarning)
            fitted = self.fit(data.views(rows), winner, validation.y[rows], _FIT_ENDS)
        records = [_record(entry, plain, winner) for entry in race.entries]
        return Choice(winner, fitted, len(rows), verdict, records)

    def _choose(self, race: Race) -> tuple[Entry, Entry, Plan]:
        """The best plain metric, what to keep if no learner wins, and the winner."""
        views = race.folds[0].views
        d = views.X.shape[1]
        names = [view for view in VIEWS if view != "cosine" or d > 1]
        plains = [entry for view in names if (entry := race.run(Plan(view), required=True))]
        plain = fallback = max(
            plains, key=lambda entry: round(entry.scores.mean() + entry.merit, 9)
        )
        usual, other = plains[1::-1] if views.share_a_unit else plains[:2]
        view = (other if clearly_beats(other, usual) else usual).plan.view
        if self.learner is not None:
            view = PIXELS if getattr(self.learner, "image_shape", None) else view
            return plain, plain, Plan(view, self.learner)
        if self.n_components is not None and self.n_components < d:
            reduced = Plan(plain.plan.view, n_principal=self.n_components)
            fallback = race.run(reduced, required=True) or plain
        if plain.plan.view == "cosine" and (
            views.share_a_unit or clearly_beats(plain, best_of(plains[:2]))
        ):
            view = "cosine"
        learned = CandidateSearch(race, view).race(self.candidates)
        if learned and clearly_beats(best_of(learned), fallback):
            return plain, fallback, best_of(learned).plan
        return plain, fallback, fallback.plan

    def settings(self) -> dict[str, Any]:
        return {} if self.n_components is None else {"n_components": self.n_components}

    def _deadline(self, share: float) -> float:
        return np.inf if self.time_budget is None else self._began + share * self.time_budget

    def fit(
        self, views: Views, plan: Plan, y: Supervision, ends: float, instead: Any = None
    ) -> Fitted:
        settings = self.settings() | self.scale | ({"verbose": True} if self.verbose else {})
        if self.time_budget is not None:
            settings["time_budget"] = max(round(self._deadline(ends) - clock.now(), 2), 0.01)
        return views.fit(plan, y, settings, fold_in=self.learner is None, instead=instead)

    def _show(self, line: str) -> None:
        if self.verbose:
            print(line, file=sys.stderr, flush=True)


def _record(entry: Entry, plain: Entry, winner: Plan) -> dict[str, Any]:
    gain = judge(plain.scores, entry.scores, "", "").interval
    name = entry.plan.name
    return {
        "method": name,
        "score": entry.scores.mean(),
        "interval": gain,
        "chosen": name == winner.name,
    }
