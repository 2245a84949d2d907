"""The job of predicting: the distances that it races, its test and its last fit."""

import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from nearwise.core.workers import Workers
from nearwise.jobs.predict.blend import Blend, Placed, best_share, mixed
from nearwise.jobs.predict.calibration import class_numbers, fit_calibration, probabilities
from nearwise.jobs.predict.candidates import Fold, entry_of, methods_for, suits_trees
from nearwise.jobs.predict.judging import BOOSTING, Comparison
from nearwise.jobs.predict.smoother import Smoother, as_log_odds, refit_smoother, tune_smoother
from nearwise.jobs.predict.spaces import Method, Space, Table, Training
from nearwise.jobs.predict.tree_fits import Grown, fit_on_all, grow_again, grow_for_test
from nearwise.jobs.predict.trees import Trees
from nearwise.judge.hidden_groups import Suspects, suspected_groups
from nearwise.judge.race import Budget, Entry, Race
from nearwise.judge.select import Job, Standing, Tested
from nearwise.learn.solvers.kernel_ridge import Probe
from nearwise.supervise.validation import N_FOLDS, Split

# The most rows to learn from and to hold out. More would cost time, and hardly change a result.
_RACE_ROWS, _RACE_HELD, _LEARNING_ROWS = 6000, 2000, 100_000
_VERDICT_HELD, _PROBE_ROWS = 4000, 1000
# A regression's time grows as the square of its landmarks. Trees add the detail that few miss.
_FEWEST_LANDMARKS, _MOST_LANDMARKS, _LANDMARKS_BESIDE_TREES = 640, 1600, 480
_LANDMARKS_A_CLASS, _MOST_FOR_CLASSES = 16, 1300  # A class with no landmark has no peak.
_FEW_CLASSES = 32  # Residuals predict more quickly, so they are kept while they take little room.
_MORE_ROWS = 1.2  # times those of the test, from which the last fit learns its distances again
_VERDICT_ENDS, _FIT_ENDS = 0.5, 0.8  # shares of a time budget, by which each distance is learned
_ROWS_A_SECOND, _PRODUCTS_A_SECOND = 5000, 1.5e9  # of a time budget


class Learned(NamedTuple):
    """A space, and the places in it of the `rows` that it was learned from."""

    space: Space
    rows: np.ndarray
    E: np.ndarray


class Model(NamedTuple):
    blend: Blend
    rows: np.ndarray
    places: np.ndarray
    """For each of these training rows, the blend's row that stands for it and its copies."""


class HeldOut(NamedTuple):
    rows: np.ndarray
    placed: Placed
    scores: np.ndarray


class Trial(NamedTuple):
    """A method that was fitted without the test rows, and its predictions of them."""

    learned: Learned
    model: Model
    share: float
    """That of the trees, which the `model` does not hold."""
    held_out: HeldOut


@dataclass
class PredictionJob(Job):
    table: Table
    shares: np.ndarray | None
    """Of the classes, if there are any."""
    limits: np.ndarray
    """The lowest and the highest possible score."""
    budget: Budget
    rng: np.random.RandomState
    workers: Workers
    test_ends: float = _VERDICT_ENDS
    race_ends = 0.35

    def __post_init__(self) -> None:
        data, validation = self.table.data, self.table.data.validation
        outer = self._splits(validation.rows, 1)[0]
        self._outer = validation.with_fewer_held(outer, _VERDICT_HELD, self.rng)
        known = validation.sample(self._outer.train, _LEARNING_ROWS, self.rng)
        facts = self.table.targets, self.shares is not None, known, self._outer.held
        self._comparison = Comparison(validation, self.table.X, data.given, *facts)
        self._seed = self.rng.randint(1 << 30)
        self.fallback = Method(self.table.view, is_local=True)
        # These need no result of the race, so they run beside it.
        self._grown = self.workers.later(self._grow)
        deadline = self.budget.deadline(self.test_ends)
        self._boosting = self.workers.later(partial(self._comparison.boosting, deadline))
        self._plain = self.workers.later(
            lambda: self._comparison.neighbours(self.table.views(known), self.table.view)
        )

    def race(self, race: Race) -> Standing:
        table, validation = self.table, self.table.data.validation
        self._trees = self.workers.later(self._fit_trees)
        methods, folds = methods_for(table, len(self._outer.train)), []
        for split in self._splits(self._outer.train, 2 if len(self._outer.train) <= 1000 else 1):
            most = self._affordable(_RACE_ROWS, 0.3)
            split = validation.thinned(split, most, min(most, _RACE_HELD), self.rng)
            if np.ptp(table.Y[split.train], axis=0).any():
                folds.append(Fold(Training(table, split.train, self.rng), split.held))
        if not folds:
            raise ValueError("Nearly all rows have the same target. Add rows with other targets.")

        def entered(method: Method) -> Entry | None:
            is_wanted = method is methods[0] or race.admits(method.name)
            return entry_of(table, folds, method, race) if is_wanted else None

        race.add([*filter(None, self.workers.map(entered, methods))])
        usual, *others = race.entries
        plain = next((entry for entry in others if not entry.plan.learner), usual)
        return Standing(usual.plan, plain, usual, others)

    def skipped(self) -> dict[str, str]:
        """The baseline, if it had to be left out, with the reason."""
        return {BOOSTING: boosting} if isinstance(boosting := self._boosting(), str) else {}

    def test(self, method: Method) -> Tested:
        table, (train, held), against = self.table, self._outer[:2], self._comparison

        learned = self._learn(method, train, self.test_ends)
        model = self._smooth(method, learned, train, None)
        placed = model.blend.place(table.X[held])
        share, scores, plain = 0.0, model.blend.predict(placed, self.workers), self._plain()
        boosting = self._boosting()
        if not method.is_local and (grown := self._grown()) is not None:
            share, scores = self._blended(scores, grown.scores)
        scores = scores.clip(*self.limits)
        guesses = self._calibrated_apart(scores) if against.are_classes else scores
        verdict = against.verdict(guesses, plain, table.view, boosting)
        verdict = replace(verdict, held_out=table.data.validation.describe(held))
        return Tested(verdict, Trial(learned, model, share, HeldOut(held, placed, scores)))

    def remarks(self, race: Race, plan: Method, tested: Tested) -> str:
        if not (share := tested.details.share):
            return ""
        return f"It is blended with boosted trees, whose leaves give {share:.0%} of the weight."

    def suspected_groups(self, tested: Tested) -> Suspects | None:
        space, data = tested.details.learned.space, self.table.data
        if space.plain.matrix.ndim > 1:
            return suspected_groups(data)
        # How much the distance makes of each encoded column as it stands, without its bends.
        width = data.X.shape[1]
        return suspected_groups(data, space.matrix[:, :width] * space.plain.matrix[:width])

    def in_groups(self, groups: np.ndarray) -> Self:
        rng = copy.deepcopy(self.rng)  # The model's own random choices stay as they were.
        table = self.table._replace(data=self.table.data.in_groups(groups, rng))
        # Much of the time is spent, and a test whose trees were cut short would be unkind.
        return replace(self, table=table, rng=rng, test_ends=_FIT_ENDS)

    def fit(self, method: Method, tested: Tested) -> Model:
        rows, (learned, tried, share, _) = self.table.data.validation.rows, tested.details
        self.budget.show(f"Fitting on {len(rows)} rows: {method.name}")
        if self._learns_again():
            learned = self._learn(method, rows, _FIT_ENDS)
        model = self._smooth(method, learned, rows, tried.blend.smoother)
        trees = self._trees() if share else None
        return model._replace(blend=model.blend._replace(trees=trees, share=share))

    def _learns_again(self) -> bool:
        """A few more rows would not change a distance, unless they are the latest."""
        validation = self.table.data.validation
        are_many = len(validation.rows) > _MORE_ROWS * len(self._outer.train)
        has_time = not self.budget.is_past(_FIT_ENDS - 0.1)
        return has_time and (are_many or validation.info.times is not None)

    def _grow(self) -> Grown | None:
        if not suits_trees(self.table):
            return None
        rows, deadline = self._for_trees(self._outer.train), self.budget.deadline(self.test_ends)
        return grow_for_test(self.table, rows, self._outer.held, self._seed, deadline)

    def _fit_trees(self) -> Trees | None:
        if (grown := self._grown()) is None:
            return None
        splits, deadline = grown.splits, self.budget.deadline(_FIT_ENDS)
        if self._learns_again():
            rows = self._for_trees(self.table.data.validation.rows)
            splits = grow_again(self.table, splits, rows, self._seed, deadline)
        return fit_on_all(self.table, splits)

    def _for_trees(self, rows: np.ndarray) -> np.ndarray:
        rng = np.random.RandomState(self._seed)  # The trees grow on a thread of their own.
        return self.table.data.validation.sample(rows, self._affordable(_LEARNING_ROWS, 2), rng)

    def _blended(self, of_smoother: np.ndarray, of_trees: np.ndarray) -> tuple[float, np.ndarray]:
        """The trees' share, and the held-out rows' scores."""
        table, held, scores = self.table, self._outer.held, np.empty(of_trees.shape)
        Y, weights = table.targets[held], table.data.validation.weights[held]
        for half in self.table.halves(self._outer.held):
            share = best_share(
                of_smoother[~half], of_trees[~half], Y[~half], weights[~half], table.is_logistic
            )
            scores[half] = mixed(of_smoother[half], of_trees[half], share)
        return best_share(of_smoother, of_trees, Y, weights, table.is_logistic), scores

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
        if suits_trees(self.table):
            wanted = _LANDMARKS_BESIDE_TREES
        wanted = max(
            wanted, min(_LANDMARKS_A_CLASS * self.table.targets.shape[1], _MOST_FOR_CLASSES)
        )
        affordable = np.sqrt(_PRODUCTS_A_SECOND * (self.budget.seconds or np.inf) / n_rows)
        return int(min(wanted, max(affordable, 64)))

    def _smooth(
        self, method: Method, learned: Learned, rows: np.ndarray, tuned: Smoother | None
    ) -> Model:
        merged = self.table.merged(rows, self.table.targets)
        E, Y, weights = self._places(learned, rows[merged.rows]), merged.Y, merged.weights
        # One landmark gives little more than the mean, which the nearest rows then correct.
        count = 1 if method.is_local else self._count_landmarks(len(E))
        if self.table.is_logistic:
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
                return Model(Blend(learned.space, tuned), rows, merged.places)
        smoother = refit_smoother(E, Y, weights, count, tuned, self.workers)
        if Y.shape[1] > max(E.shape[1], _FEW_CLASSES):
            smoother = smoother.with_labels(Y)
        return Model(Blend(learned.space, smoother), rows, merged.places)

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

    def _calibrated_apart(self, scores: np.ndarray) -> np.ndarray:
        assert self.shares is not None
        rows, chances = self._outer.held, np.empty(scores.shape)
        labels = class_numbers(self.table.targets[rows])
        weights = self.table.data.validation.weights[rows]
        for half in self.table.halves(self._outer.held):
            fitted = fit_calibration(scores[~half], labels[~half], weights[~half], self.shares)
            chances[half] = probabilities(scores[half], self.shares, fitted)[:, -scores.shape[1] :]
        return chances
