"""For classes and real targets: how rows are held out, and how a metric is scored on them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise.auto.neighbours import nearest_rows
from nearwise.auto.verdict import Scores
from nearwise.learners.inputs import Rows
from nearwise.learners.thinning import row_marks
from nearwise.supervision.labels import UNLABELLED, check_classes
from nearwise.tasks.voting import vote

CLASS_VOTERS, REAL_VOTERS = 3, 5
_DEPTH = 8  # the neighbours that the finer score looks at
_IMBALANCE = 3.0  # the largest class over the smallest
_FOLDS = 4


class Split(NamedTuple):
    train: np.ndarray
    held: np.ndarray
    y_train: Any
    y_held: Any


def repeat_groups(X: Rows) -> np.ndarray:
    """Give equal rows the same number."""
    if sparse.issparse(X):
        return pd.factorize(row_marks(X))[0]
    return pd.factorize(np.array([hash((row + 0.0).tobytes()) for row in X]))[0]


class Trial:
    kind: str
    measure: str
    rows: np.ndarray
    """Those that a fit can use."""

    def __init__(self, y: Any, groups: np.ndarray) -> None:
        self.y, self.groups = y, groups

    def splits(
        self, rows: np.ndarray, count: int, rng: np.random.RandomState, *, final: bool = False
    ) -> list[Split]:
        """Hold out about a quarter of `rows`, in `count` ways. Equal rows stay on one side."""
        splits = []
        for number in range(count):
            if number % _FOLDS == 0:
                folds = self._folds(rows, rng)
            held = folds == number % _FOLDS
            if np.count_nonzero(held) >= 2 and np.count_nonzero(~held) >= 3:
                splits.append(self._split(rows[~held], rows[held]))
        return splits

    def _split(self, train: np.ndarray, held: np.ndarray) -> Split:
        held = held[~np.isin(self.groups[held], self.groups[train])]
        return Split(train, held, self.y[train], self.y[held])

    def thinned(self, split: Split, most: int, most_held: int, rng: np.random.RandomState) -> Split:
        train, held = (
            self.sample(*part, rng) for part in ((split.train, most), (split.held, most_held))
        )
        return split if (train is split.train and held is split.held) else self._split(train, held)

    def sample(self, rows: np.ndarray, most: int, rng: np.random.RandomState) -> np.ndarray:
        return rows if len(rows) <= most else np.sort(rng.permutation(rows)[:most])

    def _folds(self, rows: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        _, first, places = np.unique(self.groups[rows], return_index=True, return_inverse=True)
        return self._deal(rows[first], rng)[places]

    def _deal(self, rows: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        return rng.permutation(len(rows)) % _FOLDS

    def score(self, split: Split, learner: Any, train: Rows, held: Rows) -> Scores:
        raise NotImplementedError

    def score_found(self, held: np.ndarray, found: np.ndarray) -> Scores:
        """`score`, given each held row's nearest among all the other rows."""
        raise NotImplementedError


class Classes(Trial):
    kind = "classes"

    def __init__(self, y: np.ndarray, groups: np.ndarray) -> None:
        super().__init__(y, groups)
        check_classes(y)
        self.rows = np.flatnonzero(y != UNLABELLED)
        sizes = np.bincount(y[self.rows])
        sizes = sizes[sizes > 1]
        self._balances = sizes.max() > _IMBALANCE * sizes.min()
        self.measure = f"{'balanced ' * bool(self._balances)}{CLASS_VOTERS}-NN accuracy"

    def _deal(self, rows: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        """Evenly within each class. A row that is alone in its class is never held out."""
        labels = self.y[rows]
        shuffled = rng.permutation(labels.max() + 1)[labels]
        folds = np.argsort(np.lexsort((rng.random_sample(len(rows)), shuffled))) % _FOLDS
        return np.where(np.bincount(labels)[labels] > 1, folds, -1)

    def sample(self, rows: np.ndarray, most: int, rng: np.random.RandomState) -> np.ndarray:
        """With a few rows of every class that it can afford, so that rare ones stay in sight."""
        if len(rows) <= most:
            return rows
        labels = self.y[rows := rng.permutation(rows)]
        rank = pd.Series(labels).groupby(labels).cumcount().to_numpy()
        priority = np.where(rank < 8, rng.random_sample(labels.max() + 1)[labels], 1.0)
        return np.sort(rows[np.argsort(priority, kind="stable")[:most]])

    def score(self, split: Split, learner: Any, train: Rows, held: Rows) -> Scores:
        truth = split.y_held
        if hasattr(learner, "classes_"):
            right = (learner.predict(held) == truth).astype(float)
            return Scores(right, right, self._weights(truth), self.groups[split.held])
        neighbours = split.y_train[nearest_rows(learner, train, held, _DEPTH)]
        mates = np.bincount(split.y_train, minlength=truth.max() + 1)[truth]
        return self._scores(neighbours, truth, mates, self.groups[split.held])

    def score_found(self, held: np.ndarray, found: np.ndarray) -> Scores:
        mates = np.bincount(self.y)[self.y[held]] - 1
        return self._scores(self.y[found], self.y[held], mates, self.groups[held])

    def _scores(
        self, neighbours: np.ndarray, truth: np.ndarray, mates: np.ndarray, groups: np.ndarray
    ) -> Scores:
        right = (vote(neighbours[:, :CLASS_VOTERS]) == truth).astype(float)
        ranks = np.arange(neighbours.shape[1])
        worth = (ranks < np.maximum(mates, 1)[:, None]) / (1 + ranks)
        precision = np.sum(worth * (neighbours == truth[:, None]), axis=1) / worth.sum(axis=1)
        first = neighbours[:, 0] == truth
        return Scores(right, (right + first + precision) / 3, self._weights(truth), groups)

    def _weights(self, truth: np.ndarray) -> np.ndarray:
        if not self._balances:
            return np.ones(len(truth))
        sizes = np.bincount(truth)
        return len(truth) / np.count_nonzero(sizes) / sizes[truth]


class NewClasses(Classes):
    """Whole classes are held out, and their rows look for each other."""

    def __init__(self, y: np.ndarray, groups: np.ndarray) -> None:
        super().__init__(y, groups)
        if (count := np.count_nonzero(np.bincount(y[self.rows]) > 1)) < 10:
            raise ValueError(
                f"new_classes needs 10 classes of 2 rows or more, to hold some out twice over, "
                f"and y has {count}."
            )
        self.measure += " among unseen classes"

    def _folds(self, rows: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        sizes = np.bincount(self.y[rows])
        classes, folds = rng.permutation(np.flatnonzero(sizes > 1)), np.full(len(sizes), -1)
        folds[classes] = np.arange(len(classes)) % min(_FOLDS, len(classes) // 2)
        return folds[self.y[rows]]

    def _split(self, train: np.ndarray, held: np.ndarray) -> Split:
        # Among themselves, a row's copies would be its nearest neighbours.
        return super()._split(train, held[np.unique(self.groups[held], return_index=True)[1]])

    def score(self, split: Split, learner: Any, train: Rows, held: Rows) -> Scores:
        if hasattr(learner, "classes_"):
            raise ValueError("A classifier cannot name classes that it has not seen.")
        found, truth = nearest_rows(learner, held, held, _DEPTH + 1), split.y_held
        others_first = np.argsort(found == np.arange(len(found))[:, None], axis=1, kind="stable")
        neighbours = truth[np.take_along_axis(found, others_first[:, :-1], axis=1)]
        return self._scores(neighbours, truth, np.bincount(truth)[truth] - 1, truth)


class RealTargets(Trial):
    kind, measure = "real", f"R squared of {REAL_VOTERS}-NN regression"

    def __init__(self, y: np.ndarray, groups: np.ndarray) -> None:
        super().__init__(y, groups)
        table = y.reshape(len(y), -1)
        self.rows = np.flatnonzero(~np.isnan(table).any(axis=1))
        if not len(self.rows) or not np.ptp(table[self.rows], axis=0).all():
            raise ValueError("Each target must vary, but one is constant or empty.")

    def score(self, split: Split, learner: Any, train: Rows, held: Rows) -> Scores:
        known, truth = (y.reshape(len(y), -1) for y in (split.y_train, split.y_held))
        guesses = known[nearest_rows(learner, train, held, REAL_VOTERS)].mean(axis=1)
        return self._scores(guesses, truth, known, self.groups[split.held])

    def score_found(self, held: np.ndarray, found: np.ndarray) -> Scores:
        known = self.y.reshape(len(self.y), -1)
        return self._scores(known[found].mean(axis=1), known[held], known, self.groups[held])

    def _scores(
        self, guesses: np.ndarray, truth: np.ndarray, known: np.ndarray, groups: np.ndarray
    ) -> Scores:
        spread = np.where(np.ptp(truth, axis=0) > 0, truth.std(axis=0), known.std(axis=0))
        values = 1 - np.mean(((guesses - truth) / spread) ** 2, axis=1)
        return Scores(values, values, np.ones(len(values)), groups)
