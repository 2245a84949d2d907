"""One fit of a predictor: race, judge the winner on rows set aside, and fit it on all rows."""

import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise.core.workers import Workers
from nearwise.jobs.metric.selection import race_record
from nearwise.jobs.predict.calibration import class_numbers, fit_calibration, probabilities
from nearwise.jobs.predict.judging import BOOSTING, Comparison
from nearwise.jobs.predict.race import RACE_ENDS, Fold, choose, enter, methods_for
from nearwise.jobs.predict.smoother import (
    Near,
    Smoother,
    as_log_odds,
    refit_smoother,
    tune_smoother,
)
from nearwise.jobs.predict.spaces import Method, Space, Table, Training
from nearwise.judge.budget import Budget
from nearwise.judge.hidden_groups import suspected_groups, with_second_reading
from nearwise.judge.race import NO_TIME, Entry
from nearwise.judge.verdict import Verdict
from nearwise.learn.solvers.kernel_ridge import Probe
from nearwise.supervise.validation import N_FOLDS, Scores, Split

_RACE_ROWS, _RACE_HELD, _LEARNING_ROWS, _VERDICT_HELD = 12_000, 3000, 100_000, 4000
_FEWEST_LANDMARKS, _MOST_LANDMARKS, _PROBE_ROWS = 640, 1600, 2500
_VERDICT_ENDS, _FIT_ENDS = 0.5, 0.8  # shares of a time budget, by which each map is learned
_ROWS_A_SECOND, _PRODUCTS_A_SECOND = 5000, 1.5e9  # of a time budget


class Learned(NamedTuple):
    """A space, and the places in it of the `rows` that it was learned from."""

    space: Space
    rows: np.ndarray
    E: np.ndarray


class Model(NamedTuple):
    space: Space
    smoother: Smoother
    rows: np.ndarray
    places: np.ndarray
    """For each of these training rows, the smoother's row that stands for it and its copies."""


class HeldOut(NamedTuple):
    rows: np.ndarray
    scores: np.ndarray
    nearest: np.ndarray
    difficulty: np.ndarray


class Choice(NamedTuple):
    method: Method
    model: Model
    held_out: HeldOut
    verdict: Verdict
    race: list[dict[str, Any]]
    skipped: dict[str, str]


@dataclass
class Selection:
    table: Table
    targets: np.ndarray
    """One standardised column, one of 0 and 1 for two classes, or one for each of more."""
    shares: np.ndarray | None
    """Of the classes, if there are any."""
    budget: Budget
    rng: np.random.RandomState
    workers: Workers

    def run(self) -> Choice:
        rows, skipped = self.table.data.validation.rows, dict[str, str]()
        outer, comparison = self._test_split()
        boosting, entries = self._race(outer, comparison, skipped)
        method, reason = choose(entries)
        learned, smoother, held_out, verdict = self._test(
            method, outer, comparison, boosting, reason
        )
        if isinstance(boosting, str):
            skipped[BOOSTING] = boosting
        suspects = suspected_groups(self.table.data, self._linear_part(learned.space))
        verdict = with_second_reading(verdict, suspects, partial(self._test_on_groups, method))

        self.budget.show(f"Fitting on {len(rows)} rows: {method.name}")
        # A few more rows would not change the distance, though each is still evidence.
        if 6 * len(outer.train) < 5 * len(rows) and not self.budget.is_past(_FIT_ENDS - 0.1):
            learned = self._learn(method, rows, _FIT_ENDS)
        plain = next((entry for entry in entries if not entry.plan.learner), entries[0])
        records = [race_record(entry, plain, method) for entry in entries]
        model = self._smooth(learned, rows, smoother)
        return Choice(method, model, held_out, verdict, records, skipped)

    def _test_split(self) -> tuple[Split, Comparison]:
        data, validation = self.table.data, self.table.data.validation
        outer = self._splits(validation.rows, 1)[0]
        outer = validation.with_fewer_held(outer, _VERDICT_HELD, self.rng)
        known = validation.sample(outer.train, _LEARNING_ROWS, self.rng)
        facts = self.targets, self.shares is not None, known, outer.held
        return outer, Comparison(validation, self.table.X, data.given, *facts)

    def _test(
        self, method: Method, outer: Split, against: Comparison, boosting: Scores | str, reason: str
    ) -> tuple[Learned, Smoother, HeldOut, Verdict]:
        self.budget.show(f"Testing on the rows set aside: {method.name}")
        learned = self._learn(method, outer.train, _VERDICT_ENDS)
        smoother = self._smooth(learned, outer.train, None).smoother
        held_out = self._predict(learned.space, smoother, outer.held)
        guesses = self._calibrated_apart(held_out) if against.are_classes else held_out.scores
        views, view = self.table.views(against.train), self.table.view
        verdict = against.verdict(guesses, views, view, boosting, reason)
        verdict = replace(verdict, held_out=self.table.data.validation.describe(outer.held))
        return learned, smoother, held_out, verdict

    def _test_on_groups(self, method: Method, groups: np.ndarray) -> Verdict:
        rng = copy.deepcopy(self.rng)  # The model's own random choices stay as they were.
        table = self.table._replace(data=self.table.data.in_groups(groups, rng))
        grouped = replace(self, table=table, rng=rng)
        outer, comparison = grouped._test_split()
        boosting = comparison.boosting(self.budget.deadline(_FIT_ENDS))
        return grouped._test(method, outer, comparison, boosting, "")[-1]

    def _linear_part(self, space: Space) -> np.ndarray | None:
        """How much the distance makes of each encoded column as it stands, without its bends."""
        if space.matrix is None or space.plain.matrix.ndim > 1:
            return None
        width = self.table.data.X.shape[1]
        return space.matrix[:, :width] * space.plain.matrix[:width]

    def _splits(self, rows: np.ndarray, count: int) -> list[Split]:
        data, splits = self.table.data, partial(self.table.data.validation.splits, rows)
        # Of very few rows, none may fall into the first folds.
        return data.required(splits(count, self.rng) or splits(N_FOLDS, self.rng)[:count])

    def _affordable(self, most: int, share: float) -> int:
        return int(np.clip(share * _ROWS_A_SECOND * (self.budget.seconds or np.inf), 1000, most))

    def _race(
        self, outer: Split, comparison: Comparison, skipped: dict[str, str]
    ) -> tuple[Scores | str, list[Entry]]:
        """Boosting needs no result of the race, so it runs beside it."""
        table, budget, n = self.table, self.budget, len(outer.train)
        methods, folds = methods_for(table, n), []
        for split in self._splits(outer.train, 2 if n <= 1000 else 1):
            most = self._affordable(_RACE_ROWS, 0.3)
            split = table.data.validation.thinned(split, most, min(most, _RACE_HELD), self.rng)
            if np.ptp(table.Y[split.train], axis=0).any():
                folds.append(Fold(Training(table, split.train, self.rng), split.held))
        if not folds:
            raise ValueError("Nearly all rows have the same target. Add rows with other targets.")

        def entered(method: Method) -> Entry | None:
            if method is not methods[0] and budget.is_past(RACE_ENDS):
                skipped[method.name] = NO_TIME
                return None
            return enter(table, folds, method, budget)

        tasks: list[Any] = [partial(entered, method) for method in methods]
        boost = partial(comparison.boosting, budget.deadline(RACE_ENDS))
        tasks.insert(1, boost)
        results: list[Any] = self.workers.map(lambda task: task(), tasks)
        return results.pop(1), [*filter(None, results)]

    def _learn(self, method: Method, rows: np.ndarray, ends: float) -> Learned:
        rows = self.table.data.validation.sample(
            rows, self._affordable(_LEARNING_ROWS, 1), self.rng
        )
        training = Training(self.table, rows, self.rng)
        n_landmarks = self._count_landmarks(len(rows)) // 2
        space, E = training.learn(method, n_landmarks, self.budget.deadline(ends), self.workers)
        return Learned(space, training.rows, E)

    def _count_landmarks(self, n_rows: int) -> int:
        wanted = np.clip(9 * np.sqrt(n_rows), _FEWEST_LANDMARKS, _MOST_LANDMARKS)
        affordable = np.sqrt(_PRODUCTS_A_SECOND * (self.budget.seconds or np.inf) / n_rows)
        return int(min(wanted, max(affordable, 64)))

    def _smooth(self, learned: Learned, rows: np.ndarray, tuned: Smoother | None) -> Model:
        merged = self.table.merged(rows, self.targets)
        E, Y, weights = self._places(learned, rows[merged.rows]), merged.Y, merged.weights
        count = self._count_landmarks(len(E))
        if self.shares is not None and len(self.shares) == 2:
            Y, weights = as_log_odds(E, Y, weights, count // 4, self.workers)
        if tuned is None:
            held = self._dependent_rows(rows, merged.places)
            # A landmark that is left out keeps its own peak, which the other rows then misuse.
            first = count if 4 * count < 3 * len(E) else 0
            probed = (np.arange(first, len(E)) if held is None else held)[:_PROBE_ROWS]
            others = (
                weights if held is None else np.where(np.isin(np.arange(len(E)), held), 0, weights)
            )
            tuned = tune_smoother(E, Y, others, count, Probe(probed, weights[probed]), self.workers)
            if held is None:
                return Model(learned.space, tuned, rows, merged.places)
        smoother = refit_smoother(E, Y, weights, count, tuned, self.workers)
        return Model(learned.space, smoother, rows, merged.places)

    def _dependent_rows(self, rows: np.ndarray, places: np.ndarray) -> np.ndarray | None:
        """With groups or times, leaving out one row flatters, so these are left out together."""
        validation = self.table.data.validation
        if validation.info.groups is None and validation.info.times is None:
            return None
        for split in validation.splits(rows, 1, self.rng):
            held = np.unique(places[np.searchsorted(rows, split.held)])
            if 0 < len(held) < places.max():
                return held
        return None

    def _places(self, learned: Learned, rows: np.ndarray) -> np.ndarray:
        """Rows that were learned from keep the places that their out-of-fold mean targets gave."""
        copies, known = self.table.copies, np.full(len(self.table.copies), -1)
        known[copies[learned.rows]] = np.arange(len(learned.rows))
        found = known[copies[rows]]
        E = learned.E[found]
        if (is_new := found < 0).any():
            E[is_new] = learned.space.embed(self.table.X[rows[is_new]])
        return E

    def _predict(self, space: Space, smoother: Smoother, rows: np.ndarray) -> HeldOut:
        near: Near = smoother.nearest(E := space.embed(self.table.X[rows]))
        scores = smoother.predict(E, near, self.workers)
        return HeldOut(rows, scores, near.distances[:, 0], smoother.difficulty(near))

    def _calibrated_apart(self, held_out: HeldOut) -> np.ndarray:
        """Each half of the held-out rows as the other half calibrates it, so none judges itself."""
        assert self.shares is not None
        validation, (rows, scores) = self.table.data.validation, held_out[:2]
        labels, weights = class_numbers(self.targets[rows]), validation.weights[rows]
        is_odd, chances = pd.factorize(validation.groups[rows])[0] % 2 == 1, np.empty(scores.shape)
        for half in is_odd, ~is_odd:
            fitted = fit_calibration(scores[~half], labels[~half], weights[~half], self.shares)
            chances[half] = probabilities(scores[half], self.shares, fitted)[:, -scores.shape[1] :]
        return chances
