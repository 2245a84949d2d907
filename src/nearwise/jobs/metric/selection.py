"""One automatic fit: race, judge the winner on rows set aside, and fit it on all rows."""

import copy
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from nearwise.core.notices import quiet, warn
from nearwise.core.rows import Rows
from nearwise.jobs.metric.candidates import CandidateSearch
from nearwise.jobs.metric.choice import (
    SURE,
    Pick,
    bending_advice,
    best_plain,
    is_bent,
    pick_learner,
    why_no_learner,
)
from nearwise.jobs.metric.growth import Grown, grow
from nearwise.jobs.metric.many_rows import WholeTable
from nearwise.judge.budget import Budget
from nearwise.judge.conformal import ordered_errors
from nearwise.judge.folds import Folds
from nearwise.judge.hidden_groups import suspected_groups, with_second_reading
from nearwise.judge.neighbours import against_the_table
from nearwise.judge.plans import PIXELS, VIEWS, Fitted, Plan, Views
from nearwise.judge.race import NO_TIME, Entry, Fold, Race, best_of, clearly_beats
from nearwise.judge.verdict import Verdict, judge
from nearwise.learn.base import LinearMetric
from nearwise.supervise.base import Supervision
from nearwise.supervise.validation import Scores, Split

_RACE_ROWS, _RACE_HELD = 12_000, 4000
_FIT_ROWS, _VERDICT_HELD = 100_000, 10_000
# The shares of a time budget by which the race, the verdict's fit and the last fit should be over.
_RACE_ENDS, _VERDICT_ENDS, _FIT_ENDS = 0.5, 0.68, 0.95
_FOLDS_END = 0.1


class Choice(NamedTuple):
    plan: Plan
    fitted: Fitted
    n_rows: int
    verdict: Verdict
    race: list[dict[str, Any]]
    skipped: dict[str, str]
    errors: np.ndarray | None
    """For one real target, the sorted errors of the held-out rows' neighbours."""
    reach: float


class _Judged(NamedTuple):
    verdict: Verdict
    baseline: Scores
    scores: Scores
    fold: Fold
    fitted: Fitted


@dataclass
class Selection:
    learner: Any
    """The one to judge, in place of a race."""
    candidates: Sequence[Any]
    n_components: int | None
    budget: Budget
    scale: dict[str, Any]
    """`exact` and `device` for the fits after the race, where they were given."""
    bend: bool

    def run(self, data: Folds, table: WholeTable, rng: np.random.RandomState) -> Choice:
        validation, outer = data.validation, self._test_split(data, rng)
        folds = data.race_folds(
            outer, _RACE_ROWS, _RACE_HELD, self.budget.deadline(_FOLDS_END), rng
        )
        race = Race(
            validation.for_race(),
            folds,
            self.settings(),
            self.budget.deadline(_RACE_ENDS),
            self.budget.show,
        )
        self.budget.show(f"Comparing methods by {validation.measure}. A > joins a method's steps.")
        plain, winner, reason = self._choose(race, data)
        folds.clear()
        reason += "" if self.bend else bending_advice(race.entries, winner)

        judged = self._judge(data, outer, plain.plan, winner)
        verdict, scores = self._cautious(data, judged, plain.plan, winner, rng), judged.scores
        is_worse = judge(judged.baseline, scores, "", "").outcome == "harmed"
        if is_worse and self.learner is None and not self._shortens(data.X):
            reason = f"{winner.name} won in cross-validation, but the plain distance was kept."
            winner, scores = plain.plan, judged.baseline
        reach = 0.0 if winner is plain.plan else judged.fold.reach(judged.fitted)

        # The winner of a race was judged as it is, finished or not.
        with quiet(ConvergenceWarning) if self.learner is None else nullcontext():
            fitted, n_rows, why_not_all = self._last_fit(data, judged, table, winner, rng)
        verdict = replace(verdict, reason=f"{reason}{why_not_all} {verdict.reason}".strip())
        records = [race_record(entry, plain, winner) for entry in race.entries]
        errors = None if scores.errors is None else ordered_errors(scores.errors, scores.weights)
        return Choice(winner, fitted, n_rows, verdict, records, race.skipped, errors, reach)

    def _last_fit(
        self,
        data: Folds,
        judged: _Judged,
        table: WholeTable,
        plan: Plan,
        rng: np.random.RandomState,
    ) -> Grown:
        validation, rows, start = data.validation, data.validation.rows, None
        # A user's own learner is fitted as it would be by itself.
        if self.learner is None and isinstance(plan.learner, LinearMetric):
            start = data.in_own_columns(judged.fitted.map.matrix, judged.fold.encoder)
        if not self.scale.get("exact") and len(rows) > _FIT_ROWS:
            is_plain_table = data.y.row_values is not None and not sparse.issparse(data.X)
            is_linear = isinstance(plan.learner, LinearMetric)
            is_full = len(judged.fold.split.train) == _FIT_ROWS
            if is_plain_table and is_linear and is_full and validation.info.weights is None:
                return grow(data, judged.fold.split, table, plan, self.fit, start, self.budget, rng)
            rows = validation.sample(rows, _FIT_ROWS, rng)
        self.budget.show(f"Fitting on {len(rows)} rows: {plan.name}")
        return Grown(
            self.fit(data.views(rows), plan, validation.y[rows], start=start),
            len(data.with_copies(rows)),
            "",
        )

    def _judge(self, data: Folds, outer: Split, plain: Plan, winner: Plan) -> _Judged:
        fold, validation = data.fold(outer), data.validation
        fitted = fold.views.fit(plain, outer.y_train, {})
        baseline = scores = fold.score(validation, fitted)
        if winner is not plain:
            self.budget.show(f"Testing on the rows set aside: {winner.name}")
            ends = _VERDICT_ENDS if self.learner is None else _RACE_ENDS
            with quiet():  # The last fit gives any warning that matters.
                fitted = self.fit(fold.views, winner, outer.y_train, ends)
                scores = fold.score(validation, fitted)
        verdict = judge(baseline, scores, validation.measure, plain.view)
        verdict = against_the_table(verdict, scores, data.given, validation, outer)
        shorter = (data.X.shape[1], self.n_components or 0) if self._shortens(data.X) else None
        verdict = replace(verdict, held_out=validation.describe(outer.held), dimensions=shorter)
        return _Judged(verdict, baseline, scores, fold, fitted)

    def _cautious(
        self, data: Folds, judged: _Judged, plain: Plan, winner: Plan, rng: np.random.RandomState
    ) -> Verdict:
        """The verdict, beside a second one if the rows seem to come in groups."""
        rng, matrix = copy.deepcopy(rng), None  # The model's own random choices stay as they were.
        if judged.verdict.outcome == "helped" and judged.fitted.map.matrix.ndim == 2:
            matrix = data.in_own_columns(judged.fitted.map.matrix, judged.fold.encoder)

        def test(groups: np.ndarray) -> Verdict:
            grouped = data.in_groups(groups, rng)
            return self._judge(grouped, self._test_split(grouped, rng), plain, winner).verdict

        return with_second_reading(judged.verdict, suspected_groups(data, matrix), test)

    @staticmethod
    def _test_split(data: Folds, rng: np.random.RandomState) -> Split:
        return data.test_splits(1, _FIT_ROWS, _VERDICT_HELD, rng)[0]

    def _shortens(self, X: Rows) -> bool:
        return self.n_components is not None and self.n_components < X.shape[1]

    def _choose(self, race: Race, data: Folds) -> tuple[Entry, Plan, str]:
        """The plain metric to judge against, the winner, and the reason for it."""
        X, vectors = race.folds[0].views.X, data.vectors
        names = [view for view in VIEWS if view != "cosine" or X.shape[1] > 1]
        plains = [entry for view in names if (entry := race.run(Plan(view), required=True))]
        plain, usual = best_plain(plains, vectors=vectors), plains[vectors]
        # A table's learners see standardised columns, so that no change of units changes them.
        view = plains[0].plan.view if not vectors or clearly_beats(plains[0], usual) else "raw"
        if self.learner is not None:
            view = PIXELS if getattr(self.learner, "image_shape", None) else view
            return plain, Plan(view, self.learner), ""
        if plain.plan.view == "cosine" and (vectors or clearly_beats(plain, best_of(plains[:2]))):
            view = "cosine"
        holder = fallback = plain
        if self._shortens(X):
            reduced = Plan(plain.plan.view, n_principal=self.n_components)
            holder = fallback = race.run(reduced, required=True) or plain
        elif not vectors and view == usual.plan.view:
            holder = usual
        search = CandidateSearch(race, view)
        learned = [e for e in search.race(self.candidates) if self.bend or not is_bent(e)]

        def picked(entries: list[Entry]) -> Pick | None:
            able = [
                e for e in entries if holder is fallback or not clearly_beats(fallback, e, SURE)
            ]
            return pick_learner(able, holder, search.refinements)

        pick = picked(learned)
        is_near_miss = not pick and learned and best_of(learned).merit > holder.merit
        if is_near_miss and race.folds[0].train is not X:  # It learned from part of each fold.
            again = race.run_again(best_of(learned), [data.fold(f.split) for f in race.folds])
            pick = picked([again] if again else [])
        if pick:
            reason = pick.reason
            if holder is not fallback and fallback.scores.mean() > pick.entry.scores.mean():
                reason += (
                    f" The {plain.plan.view} distance scored higher there, but not surely so, and "
                    "it would change with the columns' units."
                )
            return plain, pick.entry.plan, reason
        reason = why_no_learner(learned, race.skipped)
        if not learned:
            warn(reason, ConvergenceWarning if NO_TIME in race.skipped.values() else UserWarning)
        if not vectors and plain is not usual:
            reason += f" The {plain.plan.view} distance clearly beat the standardised one."
        elif not vectors and any(entry.scores.mean() > plain.scores.mean() for entry in plains):
            reason += " A table leaves the standardised distance only on strong evidence."
        return plain, fallback.plan, reason

    def settings(self) -> dict[str, Any]:
        return {} if self.n_components is None else {"n_components": self.n_components}

    def fit(
        self, views: Views, plan: Plan, y: Supervision, ends: float = _FIT_ENDS, **sources: Any
    ) -> Fitted:
        settings = self.settings() | self.scale | ({"verbose": True} if self.budget.verbose else {})
        if (seconds := self.budget.left(ends)) is not None:
            settings["time_budget"] = seconds
        return views.fit(plan, y, settings, fold_in=self.learner is None, **sources)


def race_record(entry: Entry, plain: Entry, winner: Any) -> dict[str, Any]:
    gain = judge(plain.scores, entry.scores, "", "").interval
    name = entry.plan.name
    return {
        "method": name,
        "score": entry.scores.mean(),
        "interval": gain,
        "chosen": name == winner.name,
    }
