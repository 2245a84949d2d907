"""The job of predicting: the distances that it races, its test and its last fit."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from nearwise.core.workers import Workers
from nearwise.jobs.predict.calibration import class_numbers, fit_calibration, probabilities
from nearwise.jobs.predict.judging import BOOSTING, Comparison, skill
from nearwise.jobs.predict.smoother import (
    Near,
    Smoother,
    as_log_odds,
    refit_smoother,
    tune_smoother,
)
from nearwise.jobs.predict.spaces import DIAGONAL_RFM, NETWORK, RFM, Method, Space, Table, Training
from nearwise.judge.hidden_groups import Suspects, suspected_groups
from nearwise.judge.race import Budget, Entry, Race
from nearwise.judge.select import Job, Standing, Tested
from nearwise.learn.solvers.kernel_ridge import Probe
from nearwise.supervise.validation import N_FOLDS, Scores, Split

# The most rows to learn from and to hold out. More would cost time, and hardly change a result.
_RACE_ROWS, _RACE_HELD, _LEARNING_ROWS, _VERDICT_HELD, _PROBE_ROWS = (
    12_000,
    3000,
    100_000,
    4000,
    2500,
)
# A regression's time grows as the square of its landmarks, and few suffice to rank the distances.
_RACE_LANDMARKS, _FEWEST_LANDMARKS, _MOST_LANDMARKS = 256, 640, 1600
_MOST_ROUNDS, _NOISE = 5, 0.002  # A round of RFM that cuts the error by a lower share is the last.
_NETWORK_RACES, _NETWORK_LEADS = 6000, 10_000  # training rows. With fewer, a network overfits.
_VERDICT_ENDS, _FIT_ENDS = 0.5, 0.8  # shares of a time budget, by which each map is learned
_ROWS_A_SECOND, _PRODUCTS_A_SECOND = 5000, 1.5e9  # of a time budget


class Fold(NamedTuple):
    training: Training
    held: np.ndarray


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


class Trial(NamedTuple):
    """A method that was fitted without the test rows, and its predictions of them."""

    learned: Learned
    smoother: Smoother
    held_out: HeldOut


@dataclass
class PredictionJob(Job):
    table: Table
    targets: np.ndarray
    """One standardised column, one of 0 and 1 for two classes, or one for each of more."""
    shares: np.ndarray | None
    """Of the classes, if there are any."""
    budget: Budget
    rng: np.random.RandomState
    workers: Workers
    race_ends = 0.35

    def __post_init__(self) -> None:
        data, validation = self.table.data, self.table.data.validation
        outer = self._splits(validation.rows, 1)[0]
        self._outer = validation.with_fewer_held(outer, _VERDICT_HELD, self.rng)
        known = validation.sample(self._outer.train, _LEARNING_ROWS, self.rng)
        facts = self.targets, self.shares is not None, known, self._outer.held
        self._comparison = Comparison(validation, self.table.X, data.given, *facts)
        self.fallback = Method(self.table.view, is_local=True)

    def race(self, race: Race) -> Standing:
        table, n = self.table, len(self._outer.train)
        methods, folds = methods_for(table, n), []
        for split in self._splits(self._outer.train, 2 if n <= 1000 else 1):
            most = self._affordable(_RACE_ROWS, 0.3)
            split = table.data.validation.thinned(split, most, min(most, _RACE_HELD), self.rng)
            if np.ptp(table.Y[split.train], axis=0).any():
                folds.append(Fold(Training(table, split.train, self.rng), split.held))
        if not folds:
            raise ValueError("Nearly all rows have the same target. Add rows with other targets.")

        def entered(method: Method) -> Entry | None:
            is_wanted = method is methods[0] or race.admits(method.name)
            return _entry(table, folds, method, race) if is_wanted else None

        # Boosting needs no result of the race, so it runs beside it.
        tasks: list[Any] = [partial(entered, method) for method in methods]
        tasks.insert(1, partial(self._comparison.boosting, race.deadline))
        results: list[Any] = self.workers.map(lambda task: task(), tasks)
        self._boosting = results.pop(1)
        if isinstance(self._boosting, str):
            race.skipped[BOOSTING] = self._boosting
        race.add([*filter(None, results)])
        usual, *others = race.entries
        plain = next((entry for entry in others if not entry.plan.learner), usual)
        return Standing(usual.plan, plain, usual, others)

    def test(self, method: Method) -> Tested:
        outer, against = self._outer, self._comparison
        learned = self._learn(method, outer.train, _VERDICT_ENDS)
        smoother = self._smooth(method, learned, outer.train, None).smoother
        held_out = self._predict(learned.space, smoother, outer.held)
        guesses = self._calibrated_apart(held_out) if against.are_classes else held_out.scores
        views, view = self.table.views(against.train), self.table.view
        verdict = against.verdict(guesses, views, view, self._boosting, "")
        verdict = replace(verdict, held_out=self.table.data.validation.describe(outer.held))
        return Tested(verdict, Trial(learned, smoother, held_out))

    def suspected_groups(self, tested: Tested) -> Suspects | None:
        space, data = tested.details.learned.space, self.table.data
        if space.matrix is None or space.plain.matrix.ndim > 1:
            return suspected_groups(data)
        # How much the distance makes of each encoded column as it stands, without its bends.
        width = data.X.shape[1]
        return suspected_groups(data, space.matrix[:, :width] * space.plain.matrix[:width])

    def in_groups(self, groups: np.ndarray) -> Self:
        rng = copy.deepcopy(self.rng)  # The model's own random choices stay as they were.
        table = self.table._replace(data=self.table.data.in_groups(groups, rng))
        job = replace(self, table=table, rng=rng)
        job._boosting = job._comparison.boosting(self.budget.deadline(_FIT_ENDS))
        return job

    def fit(self, method: Method, tested: Tested) -> Model:
        rows, (learned, smoother, _) = self.table.data.validation.rows, tested.details
        self.budget.show(f"Fitting on {len(rows)} rows: {method.name}")
        # A few more rows would not change the distance, though each is still evidence.
        if 6 * len(self._outer.train) < 5 * len(rows) and not self.budget.is_past(_FIT_ENDS - 0.1):
            learned = self._learn(method, rows, _FIT_ENDS)
        return self._smooth(method, learned, rows, smoother)

    def _splits(self, rows: np.ndarray, count: int) -> list[Split]:
        data, splits = self.table.data, partial(self.table.data.validation.splits, rows)
        # Of very few rows, none may fall into the first folds.
        return data.required(splits(count, self.rng) or splits(N_FOLDS, self.rng)[:count])

    def _affordable(self, most: int, share: float) -> int:
        return int(np.clip(share * _ROWS_A_SECOND * (self.budget.seconds or np.inf), 1000, most))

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

    def _smooth(
        self, method: Method, learned: Learned, rows: np.ndarray, tuned: Smoother | None
    ) -> Model:
        merged = self.table.merged(rows, self.targets)
        E, Y, weights = self._places(learned, rows[merged.rows]), merged.Y, merged.weights
        # One landmark gives little more than the mean, which the nearest rows then correct.
        count = 1 if method.is_local else self._count_landmarks(len(E))
        if self.shares is not None and len(self.shares) == 2:
            Y, weights = as_log_odds(E, Y, weights, max(count // 4, 1), self.workers)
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


def methods_for(table: Table, n_rows: int) -> list[Method]:
    """The first is the likeliest to win, and is kept unless another beats it."""
    bends = table.layout.can_bend
    methods = [Method(table.view, bends, RFM), Method(table.view, bends, DIAGONAL_RFM)]
    if bends:
        methods.append(Method(table.view, False, RFM))
    methods.append(Method(table.view))
    if n_rows >= _NETWORK_RACES:
        methods.insert(1 if n_rows < _NETWORK_LEADS else 0, Method(table.view, bends, NETWORK))
    return methods


def _entry(table: Table, folds: list[Fold], method: Method, race: Race) -> Entry:
    """The method, at its best number of rounds."""

    def scores_by_round(fold: Fold, workers: Workers) -> Iterator[Scores]:
        Z, rounds = None, fold.training.rounds(method, _RACE_LANDMARKS, race.deadline, workers)
        for space, centre, found in rounds:
            Z = space.inputs(table.X[fold.held]) - centre if Z is None else Z
            guesses = found.ridge.predict(Z @ found.L.T, workers)
            yield skill(table.data.validation, table.Y, fold.held, guesses)

    entries: list[Entry] = []
    with Workers(1) as workers:  # The methods run side by side.
        each_round = zip(*(scores_by_round(fold, workers) for fold in folds), strict=True)
        for count, scores in enumerate(each_round, 1):
            plan = replace(method, rounds=count if RFM in method.learner else 0)
            entries.append(Entry(plan, Scores.joined(scores)))
            errors = [1 - entry.merit for entry in entries[-2:]]
            if count > 1 and errors[1] > (1 - _NOISE) * errors[0]:
                entries.pop()
                break
            if count == _MOST_ROUNDS or race.budget.is_past(race.ends):
                break
    return entries[-1]
