"""A predictor's learned space, and the smoother in it, fitted on some of the rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearwise.core.workers import Workers
from nearwise.jobs.predict.blend import Blend
from nearwise.jobs.predict.candidates import suits_trees
from nearwise.jobs.predict.smoother import Smoother, as_log_odds, refit_smoother, tune_smoother
from nearwise.jobs.predict.spaces import Method, Space, Table, Training
from nearwise.judge.race import Budget
from nearwise.learn.solvers.kernel_ridge import Probe

LEARNING_ROWS, _PROBE_ROWS = 100_000, 1000  # More would cost time, and hardly change a result.
# A regression's time grows as the square of its landmarks. Trees add the detail that few miss.
_FEWEST_LANDMARKS, _MOST_LANDMARKS, _LANDMARKS_BESIDE_TREES = 640, 1600, 480
_LANDMARKS_A_CLASS, _MOST_FOR_CLASSES = 16, 1300  # A class with no landmark has no peak.
_FEW_CLASSES = 32  # Residuals predict more quickly, so they are kept while they take little room.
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
    table: Table
    """With any classes that were inferred."""


@dataclass(frozen=True)
class SmootherFits:
    table: Table
    budget: Budget
    rng: np.random.RandomState
    workers: Workers

    def affordable(self, most: int, share: float) -> int:
        return int(np.clip(share * _ROWS_A_SECOND * (self.budget.seconds or np.inf), 1000, most))

    def learn(self, method: Method, rows: np.ndarray, ends: float) -> Learned:
        rows = self.table.data.validation.sample(rows, self.affordable(LEARNING_ROWS, 1), self.rng)
        training = Training(self.table, rows, self.rng)
        n_landmarks = self._count_landmarks(len(rows)) // 2
        space, E = training.learn(method, n_landmarks, self.budget.deadline(ends), self.workers)
        return Learned(space, training.rows, E)

    def _count_landmarks(self, n_rows: int) -> int:
        wanted = np.clip(9 * np.sqrt(n_rows), _FEWEST_LANDMARKS, _MOST_LANDMARKS)
        if suits_trees(self.table) and not self.table.is_inferred:
            wanted = _LANDMARKS_BESIDE_TREES
        wanted = max(
            wanted, min(_LANDMARKS_A_CLASS * self.table.targets.shape[1], _MOST_FOR_CLASSES)
        )
        affordable = np.sqrt(_PRODUCTS_A_SECOND * (self.budget.seconds or np.inf) / n_rows)
        return int(min(wanted, max(affordable, 64)))

    def smooth(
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
                return Model(Blend(learned.space, tuned), rows, merged.places, self.table)
        smoother = refit_smoother(E, Y, weights, count, tuned, self.workers)
        if Y.shape[1] > max(E.shape[1], _FEW_CLASSES):
            smoother = smoother.with_labels(Y)
        return Model(Blend(learned.space, smoother), rows, merged.places, self.table)

    def _dependent_rows(self, rows: np.ndarray, places: np.ndarray) -> np.ndarray | None:
        """With groups or times, leaving out one row flatters, so these are left out together."""
        validation = self.table.data.validation
        are_dependent = validation.info.groups is not None or validation.info.times is not None
        if not are_dependent or self.table.is_inferred:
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
