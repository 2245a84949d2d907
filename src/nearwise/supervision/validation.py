"""Splitting rows for cross-validation, and scoring a metric on the held-out side."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.model_selection import StratifiedKFold

from nearwise.supervision.base import Supervision

N_FOLDS = 4


class Split(NamedTuple):
    train: np.ndarray
    held: np.ndarray
    y_train: Supervision
    y_held: Any


class Scores(NamedTuple):
    """An entry for each held-out row or judgement. The measure is the mean of `values`."""

    values: np.ndarray
    smooth: np.ndarray  # a finer-grained kin of `values`, which tells candidates apart sooner
    weights: np.ndarray
    groups: np.ndarray  # Entries of one group are not independent.

    def mean(self) -> float:
        return float(np.average(self.values, weights=self.weights))

    def smoothed(self) -> Scores:
        return self._replace(values=self.smooth)


class HeldOutRows(Protocol):
    """The two sides of a split, under the metric that is being scored."""

    def nearest(self, k: int, *, among_held: bool = False) -> np.ndarray:
        """Each held-out row's nearest training rows, or nearest held-out rows, itself included."""

    def gaps(self, pairs: np.ndarray) -> np.ndarray:
        """See `Gaps`. The pairs are among the held-out rows."""

    def predicted_classes(self) -> np.ndarray | None:
        """If the learner is a classifier, with a rule of its own."""


class Validation:
    """One kind of supervision's splits and its measure. By default, rows are held out at random."""

    task: str
    """What a race may learn from it: "classes", "real", "pairs" or "comparisons"."""
    measure: str
    fewest_held, fewest_splits = 1, 1
    too_few = "rows", "more", "NCA"
    """For an error: what there are too few of, how many to give, and a learner for so few."""

    def __init__(self, y: Any, groups: np.ndarray) -> None:
        self.y, self.groups, self.rows = y, groups, np.flatnonzero(y._known)

    def score(self, split: Split, rows: HeldOutRows) -> Scores:
        raise NotImplementedError

    def size(self, split: Split) -> int:
        """How many rows or judgements there are to learn from."""
        return len(split.train)

    def with_new_classes(self) -> Validation:
        raise ValueError("new_classes holds out classes, so it needs class labels.")

    def splits(
        self, rows: np.ndarray, count: int, rng: np.random.RandomState, *, final: bool = False
    ) -> list[Split]:
        """Hold out about a quarter of `rows`, in `count` ways. Equal rows stay on one side."""
        splits = []
        for number in range(count):
            if number % N_FOLDS == 0:
                folds = self._folds(rows, rng)
            held = folds == number % N_FOLDS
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
        return balanced_folds(np.zeros(len(rows)), N_FOLDS, rng)


def balanced_folds(kinds: np.ndarray, count: int, rng: np.random.RandomState) -> np.ndarray:
    """Each entry's fold, or -1. Every fold gets some of every kind, so there may be fewer folds."""
    folds, sizes = np.full(len(kinds), -1), np.unique(kinds, return_counts=True)[1]
    if (count := int(sizes.min(initial=count))) > 1 and len(kinds):
        splitter = StratifiedKFold(count, shuffle=True, random_state=rng)
        for fold, (_, held) in enumerate(splitter.split(kinds, kinds)):
            folds[held] = fold
    return folds


def class_folds(labels: np.ndarray, count: int, rng: np.random.RandomState) -> np.ndarray:
    """`StratifiedKFold` refuses classes of fewer rows than folds, and is slow on many classes."""
    return np.argsort(np.lexsort((rng.random_sample(len(labels)), labels))) % count
