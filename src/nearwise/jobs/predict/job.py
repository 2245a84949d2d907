"""The job of predicting: the distances that it races, its test and its last fit."""

import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from nearwise.core.workers import Workers
from nearwise.jobs.predict.blend import Placed, best_share, mixed
from nearwise.jobs.predict.calibration import class_numbers, fit_calibration, probabilities
from nearwise.jobs.predict.candidates import Fold, entry_of, methods_for, suits_trees
from nearwise.jobs.predict.judging import BOOSTING, Comparison
from nearwise.jobs.predict.smoother_fits import LEARNING_ROWS, Learned, Model, SmootherFits
from nearwise.jobs.predict.spaces import Method, Table, Training
from nearwise.jobs.predict.tree_fits import Grown, fit_on_all, grow_again, grow_for_test
from nearwise.jobs.predict.trees import Trees
from nearwise.judge.hidden_groups import Suspects, suspected_groups
from nearwise.judge.race import Budget, Entry, Race
from nearwise.judge.select import Job, Standing, Tested
from nearwise.supervise.validation import N_FOLDS, Split

# The most rows to learn from and to hold out. More would cost time, and hardly change a result.
_RACE_ROWS, _RACE_HELD, _VERDICT_HELD, _UNLABELLED_IN_RACE = 6000, 2000, 4000, 4000
_MORE_ROWS = 1.2  # times those of the test, from which the last fit learns its distances again
_VERDICT_ENDS, _FIT_ENDS = 0.5, 0.8  # shares of a time budget, by which each distance is learned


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
        known = validation.sample(self._outer.train, LEARNING_ROWS, self.rng)
        facts = self.table.targets, self.shares is not None, known, self._outer.held
        self._comparison = Comparison(validation, self.table.X, data.given, *facts)
        self._fits = SmootherFits(self.table, self.budget, self.rng, self.workers)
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
            most = self._fits.affordable(_RACE_ROWS, 0.3)
            split = validation.thinned(split, most, min(most, _RACE_HELD), self.rng)
            if np.ptp(table.Y[split.train], axis=0).any():
                folds.append(Fold(Training(table, split.train, self.rng), split.held))
        if not folds:
            raise ValueError("Nearly all rows have the same target. Add rows with other targets.")

        spread_folds = []
        for fold in folds if len(table.data.unlabelled) else ():
            inferred = table.with_spread_labels(fold.training.rows, _UNLABELLED_IN_RACE)
            spread_folds.append(Fold(Training(*inferred, self.rng), fold.held))

        def entered(method: Method) -> Entry | None:
            is_wanted = method is methods[0] or race.admits(method.name)
            own = spread_folds if method.spreads else folds
            return entry_of(table, own, method, race) if is_wanted else None

        race.add([*filter(None, self.workers.map(entered, methods))])
        usual, *others = race.entries
        plain = next((entry for entry in others if not entry.plan.learner), usual)
        return Standing(usual.plan, plain, usual, others)

    def skipped(self) -> dict[str, str]:
        """The baseline, if it had to be left out, with the reason."""
        return {BOOSTING: boosting} if isinstance(boosting := self._boosting(), str) else {}

    def test(self, method: Method) -> Tested:
        table, (train, held), against = self.table, self._outer[:2], self._comparison

        fits, train = self._fits_for(method, train)
        learned = fits.learn(method, train, self.test_ends)
        model = fits.smooth(method, learned, train, None)
        placed = model.blend.place(table.X[held])
        share, scores, plain = 0.0, model.blend.predict(placed, self.workers), self._plain()
        boosting = self._boosting()
        if not (method.is_local or method.spreads) and (grown := self._grown()) is not None:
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
        fits, rows = self._fits_for(method, rows)
        if self._learns_again() or method.spreads:
            learned = fits.learn(method, rows, _FIT_ENDS)
        model = fits.smooth(method, learned, rows, tried.blend.smoother)
        trees = self._trees() if share else None
        return model._replace(blend=model.blend._replace(trees=trees, share=share))

    def _fits_for(self, method: Method, rows: np.ndarray) -> tuple[SmootherFits, np.ndarray]:
        """With the rows to fit on, which are more if the method spreads their labels."""
        if not method.spreads:
            return self._fits, rows
        table, rows = self.table.with_spread_labels(rows)
        return replace(self._fits, table=table), rows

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
        return self.table.data.validation.sample(rows, self._fits.affordable(LEARNING_ROWS, 2), rng)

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

    def _calibrated_apart(self, scores: np.ndarray) -> np.ndarray:
        assert self.shares is not None
        rows, chances = self._outer.held, np.empty(scores.shape)
        labels = class_numbers(self.table.targets[rows])
        weights = self.table.data.validation.weights[rows]
        for half in self.table.halves(self._outer.held):
            fitted = fit_calibration(scores[~half], labels[~half], weights[~half], self.shares)
            chances[half] = probabilities(scores[half], self.shares, fitted)[:, -scores.shape[1] :]
        return chances
