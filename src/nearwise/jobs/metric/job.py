"""The job of choosing a metric: its plain distances, its test and its last fit."""

import copy
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from nearwise.core.notices import quiet
from nearwise.core.workers import Workers
from nearwise.jobs.metric.candidates import CandidateSearch
from nearwise.jobs.metric.cross_validation import CrossValidation
from nearwise.jobs.metric.growth import Grown, grow
from nearwise.jobs.metric.many_rows import WholeTable
from nearwise.judge.bent_learner import BentRFM
from nearwise.judge.folds import Fold, Folds, in_columns
from nearwise.judge.hidden_groups import Suspects, suspected_groups
from nearwise.judge.neighbours import against_the_table
from nearwise.judge.plans import PIXELS, VIEWS, Fitted, Plan, Views
from nearwise.judge.race import Budget, Entry, Race, best_of, clearly_beats, winners
from nearwise.judge.select import Job, Standing, Tested
from nearwise.judge.verdict import judge
from nearwise.learn.base import LinearMetric
from nearwise.supervise.base import Supervision
from nearwise.supervise.validation import Scores

# The most rows to learn from and to hold out. More would cost time, and hardly change a result.
_RACE_ROWS, _RACE_HELD = 12_000, 4000
_FIT_ROWS, _VERDICT_HELD = 100_000, 10_000
# The shares of a time budget by which the folds, the verdict's fit and the last fit should be made.
_FOLDS_END, _VERDICT_ENDS, _FIT_ENDS = 0.1, 0.68, 0.95
# Leaving the standardised distance makes a result depend on the units, so it takes more evidence.
# So does leaving a favourite for the luckiest of many challengers.
_SURE = 0.995
_DOUBT = 0.8  # the confidence with which the plain distance displaces a favourite


@dataclass(frozen=True)
class Fitter:
    """Fits a plan after the race, with the user's settings."""

    budget: Budget
    settings: dict[str, Any]
    """Those of `n_components`, `exact` and `device` that were given."""
    learner: Any
    """The user's own, to test in place of a race."""

    def fit(
        self, views: Views, plan: Plan, y: Supervision, ends: float = _FIT_ENDS, **sources: Any
    ) -> Fitted:
        settings = self.settings | ({"verbose": True} if self.budget.verbose else {})
        if (seconds := self.budget.left(ends)) is not None:
            settings["time_budget"] = seconds
        return views.fit(plan, y, settings, fold_in=self.learner is None, **sources)


class Trial(NamedTuple):
    """A plan that was fitted without the test rows, and its scores on them."""

    fold: Fold
    fitted: Fitted
    scores: Scores


@dataclass
class MetricJob(Job):
    data: Folds
    table: WholeTable
    fitter: Fitter
    candidates: Sequence[Any]
    bend: bool
    rng: np.random.RandomState
    race_ends = 0.5
    _plain: Entry = field(init=False)
    _cv: CrossValidation | None = field(init=False, default=None)
    """None in a test on other groups, whose held-out rows the race has learned from."""
    _note: str = field(init=False, default="")

    def __post_init__(self) -> None:
        self._outer = self.data.test_splits(1, _FIT_ROWS, _VERDICT_HELD, self.rng)[0]
        self.is_named = self.fitter.learner is not None
        self._n_components = self.fitter.settings.get("n_components")
        self._shortens = (self._n_components or np.inf) < self.data.X.shape[1]

    def race(self, race: Race) -> Standing:
        # BLAS gains little from threads on such small jobs, and its idle ones spin against ours.
        with Workers(None):
            return self._race(race)

    def _race(self, race: Race) -> Standing:
        data, deadline = self.data, race.budget.deadline(_FOLDS_END)
        folds = data.race_folds(self._outer, _RACE_ROWS, _RACE_HELD, deadline, self.rng)
        settings = {"n_components": self._n_components} if self._n_components else {}
        self._cv = cv = CrossValidation(race, data.validation.for_race(), folds, settings)
        race.budget.show(f"Comparing methods by {cv.validation.measure}. A > joins their steps.")
        names = [view for view in VIEWS if view != "cosine" or folds[0].views.X.shape[1] > 1]
        plains = [entry for view in names if (entry := cv.run(Plan(view), required=True))]
        self._plain = plain = _best_plain(plains, vectors=data.vectors)
        standardised, raw = plains[:2]
        # A table's learners see standardised columns, so that no change of units changes them.
        view = "raw" if data.vectors and not clearly_beats(standardised, raw) else "standardised"
        if self.is_named:
            takes_images = self.fitter.learner.get_params().get("image_shape")
            return Standing(Plan(PIXELS if takes_images else view, self.fitter.learner), plain)
        if plain.plan.view == "cosine" and (
            data.vectors or clearly_beats(plain, best_of([standardised, raw]))
        ):
            view = "cosine"
        holder = fallback = plain
        if self._shortens:
            reduced = Plan(plain.plan.view, n_principal=self._n_components)
            holder = fallback = cv.run(reduced, required=True) or plain
        elif not data.vectors and view == "standardised":
            holder = standardised
        self.fallback = fallback.plan
        search = CandidateSearch(cv, view, data.vectors)
        challengers = self._challengers(cv, search, holder, fallback)
        favourite = next(
            (e for e in challengers if search.favourite and e.plan is search.favourite.plan), None
        )
        if favourite and not winners(favourite, [fallback], _DOUBT):
            others = [entry for entry in challengers if entry is not favourite]
            return Standing(favourite.plan, plain, favourite, others, _SURE)
        return Standing(fallback.plan, plain, holder, challengers)

    def _challengers(
        self, cv: CrossValidation, search: CandidateSearch, holder: Entry, fallback: Entry
    ) -> list[Entry]:
        def allowed(entries: list[Entry]) -> list[Entry]:
            if holder is fallback:
                return entries
            return [entry for entry in entries if not clearly_beats(fallback, entry, _SURE)]

        learned = search.race(self.candidates)
        learned = [entry for entry in learned if self.bend or not _is_bent(entry)]
        is_near_miss = learned and best_of(learned).merit > holder.merit
        learned_from_part = cv.folds[0].train is not cv.folds[0].views.X
        if is_near_miss and learned_from_part and not winners(holder, allowed(learned)):
            best, folds = best_of(learned), [self.data.fold(fold.split) for fold in cv.folds]
            again = cv.run_again(best, folds) or best
            learned = [again if entry is best else entry for entry in learned]
        return allowed(learned)

    def test(self, plan: Plan) -> Tested:
        data, outer, validation = self.data, self._outer, self.data.validation
        fold = data.fold(outer)
        fitted = fold.views.fit(self._plain.plan, outer.y_train, {})
        baseline = scores = fold.score(validation, fitted)
        if plan is not self._plain.plan:
            ends = self.race_ends if self.is_named else _VERDICT_ENDS
            start = None
            if self._cv and (start := self._cv.start_for(plan)) is not None:
                start = in_columns(start, self._cv.folds[0].encoder, fold.encoder)
            with quiet():  # The last fit gives any warning that matters.
                fitted = self.fitter.fit(fold.views, plan, outer.y_train, ends, start=start)
                scores = fold.score(validation, fitted)
        verdict = judge(baseline, scores, validation.measure, self._plain.plan.view)
        verdict = against_the_table(verdict, scores, data.given, validation, outer)
        shorter = (data.X.shape[1], self._n_components or 0) if self._shortens else None
        verdict = replace(verdict, held_out=validation.describe(outer.held), dimensions=shorter)
        return Tested(verdict, Trial(fold, fitted, scores))

    def suspected_groups(self, tested: Tested) -> Suspects | None:
        fold, fitted, _ = tested.details
        if tested.verdict.outcome != "helped" or fitted.map.matrix.ndim == 1:
            return suspected_groups(self.data)
        return suspected_groups(
            self.data, in_columns(fitted.map.matrix, fold.encoder, self.data.encoder)
        )

    def in_groups(self, groups: np.ndarray) -> Self:
        rng = copy.deepcopy(self.rng)  # The model's own random choices stay as they were.
        job = replace(self, data=self.data.in_groups(groups, rng), rng=rng)
        job._plain = self._plain
        return job

    def fit(self, plan: Plan, tested: Tested) -> Grown:
        # The winner of a race was judged as it is, finished or not.
        with nullcontext() if self.is_named else quiet(ConvergenceWarning):
            grown = self._last_fit(plan, tested.details)
        self._note = grown.reason.strip()
        return grown

    def _last_fit(self, plan: Plan, trial: Trial) -> Grown:
        data, validation, fitter = self.data, self.data.validation, self.fitter
        rows, start, is_linear = validation.rows, None, isinstance(plan.learner, LinearMetric)
        if is_linear and not self.is_named:  # A user's own is fitted as it would be by itself.
            start = in_columns(trial.fitted.map.matrix, trial.fold.encoder, data.encoder)
        if not fitter.settings.get("exact") and len(rows) > _FIT_ROWS:
            is_plain_table = data.y.row_values is not None and not sparse.issparse(data.X)
            is_full = len(self._outer.train) == _FIT_ROWS
            if is_plain_table and is_linear and is_full and validation.info.weights is None:
                return grow(
                    data, self._outer, self.table, plan, fitter.fit, start, fitter.budget, self.rng
                )
            rows = validation.sample(rows, _FIT_ROWS, self.rng)
        fitter.budget.show(f"Fitting on {len(rows)} rows: {plan.name}")
        fitted = fitter.fit(data.views(rows), plan, validation.y[rows], start=start)
        return Grown(fitted, len(data.with_copies(rows)), "")

    def remarks(self, race: Race, plan: Plan, tested: Tested) -> str:
        kept = [entry for entry in race.entries if entry.plan.name == plan.name]
        sentences = []
        if kept and not (self.data.vectors or self._shortens):
            sentences.append(_about_units(race.entries, self._plain, kept[0]))
        if kept and not self.bend:
            sentences.append(_about_bends(race.entries, kept[0]))
        return " ".join(filter(None, [*sentences, self._note]))


def _best_plain(plains: list[Entry], *, vectors: bool) -> Entry:
    """A table leaves the standardised distance, which is first, only on evidence.

    Embeddings keep their own geometry, unless standardising clearly beats it.
    """
    standardised, *own = plains
    if vectors:
        plains = [standardised] if clearly_beats(standardised, best_of(own)) else own
    else:
        plains = [e for e in own if clearly_beats(e, standardised, _SURE)] or [standardised]
    return max(plains, key=lambda entry: round(entry.scores.mean() + entry.merit, 9))


def _about_units(entries: list[Entry], plain: Entry, kept: Entry) -> str:
    view = plain.plan.view
    if kept is plain and view != "standardised":
        return f"The {view} distance clearly beat the standardised one."
    plains = [entry for entry in entries if not entry.plan.learns]
    if kept is plain and any(entry.scores.mean() > plain.scores.mean() for entry in plains):
        return "A table leaves the standardised distance only on strong evidence."
    if view != "standardised" and plain.scores.mean() > kept.scores.mean():
        return (
            f"The {view} distance scored higher there, but not surely so, and it would change with "
            "the columns' units."
        )
    return ""


def _is_bent(entry: Entry) -> bool:
    return isinstance(entry.plan.learner, BentRFM)


def _about_bends(entries: list[Entry], kept: Entry) -> str:
    higher = [e for e in entries if _is_bent(e) and e.scores.mean() > kept.scores.mean()]
    if not higher:
        return ""
    how = "clearly" if any(clearly_beats(entry, kept) for entry in higher) else "slightly"
    return (
        f"A metric that passes each column through a learned curve scored {how} higher. It cannot "
        "be exported, so it is allowed only with bend=True."
    )
