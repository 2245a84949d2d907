"""Splitting rows for cross-validation, and scoring a metric on the held-out side."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, NoReturn, Protocol

import numpy as np

from nearwise.supervise.base import Supervision
from nearwise.supervise.row_info import RowInfo, draw_by_weight

N_FOLDS = 4  # A quarter is enough to score on, and leaves most rows to learn from.
_ENOUGH_GROUPS = 200  # With fewer, a verdict's interval would be too wide.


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
    retrieval: np.ndarray | None = None  # MAP@R, where it is wanted beside the measure
    errors: np.ndarray | None = None  # for one real target, in its own unit

    def mean(self) -> float:
        return float(np.average(self.values, weights=self.weights))

    def first(self, count: int) -> Scores:
        """Of so many entries, and without a second measure."""
        return Scores._make(None if own is None else own[:count] for own in self)._replace(
            retrieval=None
        )

    def smoothed(self) -> Scores:
        return self._replace(values=self.smooth)

    def by_retrieval(self) -> Scores:
        assert self.retrieval is not None
        return self._replace(values=self.retrieval, smooth=self.retrieval, retrieval=None)

    @staticmethod
    def joined(parts: Sequence[Scores]) -> Scores:
        fields = zip(*parts, strict=True)
        return Scores._make(None if own[0] is None else np.concatenate(own) for own in fields)


class HeldOutRows(Protocol):
    """The two sides of a split, under the metric that is being scored."""

    def nearest(self, k: int, among: np.ndarray | None = None, *, held: bool = False) -> np.ndarray:
        """Each held-out row's nearest training rows or, if `held`, nearest held-out rows.

        With `among`, only those of them are searched, and the answers are positions in `among`.
        """

    def gaps(self, pairs: np.ndarray) -> np.ndarray:
        """See `Gaps`. The pairs are among the held-out rows."""

    def predicted_classes(self) -> np.ndarray | None:
        """If the learner is a classifier, with a rule of its own."""


class Validation:
    """One kind of supervision's splits and its measure. By default, rows are held out at random."""

    task: str
    """What a race may learn from it: "classes", "real", "pairs" or "comparisons"."""
    measure: str
    measures: tuple[str, ...]
    """The names by which a user may ask for one."""
    fewest_held, fewest_splits = 1, 1
    tests_new_classes = False
    """Whether no held-out row is of a class that was learned from."""
    too_few = "rows", "more", "NCA"
    """For an error: what there are too few of, how many to give, and a learner for so few."""
    keys: np.ndarray | None = None
    """Each row's own random number from 0 to 1. If set, these deal the rows into folds."""

    def __init__(self, y: Any, info: RowInfo) -> None:
        self.y, self.info = y, info
        self.groups = info.copies if info.groups is None else info.groups
        self.weights = np.ones(len(y)) if info.weights is None else info.weights
        self.rows = np.flatnonzero(y.is_known & (self.weights > 0))

    def use_measure(self, name: str, *, vectors: bool) -> None:
        """`name` is "auto" or one of `measures`. `vectors` says if the rows are embeddings."""
        if name.casefold() not in ("auto", *self.measures):
            self._refuse_measure(name)

    def _refuse_measure(self, name: str) -> NoReturn:
        raise ValueError(
            f"The measure {name!r} does not suit this y. Choose from auto, "
            f"{', '.join(self.measures)}."
        )

    def learned_from(self, rng: np.random.RandomState) -> np.ndarray | None:
        """Which rows a learner sees, if their weights mean that it is not all of them."""
        return None if self.info.weights is None else draw_by_weight(self.weights, rng)

    def score(self, split: Split, rows: HeldOutRows) -> Scores:
        raise NotImplementedError

    def size(self, split: Split) -> int:
        """How many rows or judgements there are to learn from."""
        return len(split.train)

    def describe(self, held: np.ndarray) -> str:
        """How these rows were held out, if not at random."""
        info, words = self.info, []
        if info.times is not None:
            words.append("the latest")
        if info.groups is not None:
            words.append(f"{len(np.unique(info.groups[held]))} whole groups")
        if info.weights is not None:
            words.append("weighted")
        return ", ".join(words)

    def for_race(self) -> Validation:
        """One with the same splits and measure, whose other scores may be rougher."""
        return self

    def by_measure_alone(self) -> Validation:
        """One that spares the work of any second measure."""
        return self

    def with_new_classes(self) -> Validation:
        raise ValueError("new_classes=True holds out whole classes, so it needs class labels.")

    def splits(
        self, rows: np.ndarray, count: int, rng: np.random.RandomState, *, final: bool = False
    ) -> list[Split]:
        """Hold out about a quarter of `rows`, in `count` ways. A group stays on one side."""
        if self.info.times is not None:
            return self._forward_splits(rows, min(count, N_FOLDS), rng)
        splits = []
        for number in range(count):
            if number % N_FOLDS == 0:
                folds = self._folds(rows, rng)
            held = folds == number % N_FOLDS
            if np.count_nonzero(held) >= 2 and np.count_nonzero(~held) >= 3:
                splits.append(self._split(rows[~held], rows[held]))
        return splits

    def _split(self, train: np.ndarray, held: np.ndarray) -> Split:
        info = self.info
        if info.groups is not None:
            held = held[~np.isin(info.groups[held], info.groups[train])]
        is_copy = np.isin(info.copies[held], info.copies[train])
        # Where most rows repeat across groups or times, repeats are the nature of the data.
        if (info.groups is None and info.times is None) or 2 * is_copy.sum() <= len(held):
            held = held[~is_copy]
        return Split(train, held, self.y[train], self.y[held])

    def _forward_splits(
        self, rows: np.ndarray, count: int, rng: np.random.RandomState
    ) -> list[Split]:
        """The latest rows in `count` runs, each judged by all the rows before it."""
        assert self.info.times is not None
        times, share = self.info.times[rows], 0.25 if count == 1 else 0.5
        starts = np.quantile(times, 1 - share + share * np.arange(count) / count, method="lower")
        later = np.unique(times)[1:]
        starts = np.unique(np.maximum(starts, later[0])) if len(later) else later
        splits = []
        for start, end in pairwise([*starts, np.inf]):
            past, future = rows[times < start], rows[(start <= times) & (times < end)]
            if self.info.groups is not None:
                met = np.isin(self.groups[future], self.groups[past])
                if met.mean() > 0.5:  # Most groups span both, so some must give up their past.
                    shared = rng.permutation(np.unique(self.groups[future[met]]))
                    past = past[~np.isin(self.groups[past], shared[: -(-len(shared) // 3)])]
            if len(past) >= 3:
                splits.append(self._split(past, future))
        return splits

    def thinned(self, split: Split, most: int, most_held: int, rng: np.random.RandomState) -> Split:
        train, held = self.sample(split.train, most, rng), self.sample(split.held, most_held, rng)
        return split if (train is split.train and held is split.held) else self._split(train, held)

    def with_fewer_held(self, split: Split, most: int, rng: np.random.RandomState) -> Split:
        """Give back whole groups, or the earlier times, until about `most` rows are held out."""
        if len(split.held) <= most:
            return split
        groups, times = self.groups[split.held], self.info.times
        keys = rng.permutation(groups.max() + 1)[groups] if times is None else times[split.held]
        is_held = keys >= np.sort(keys)[-most]
        fewer = self._split(np.union1d(split.train, split.held[~is_held]), split.held[is_held])
        # A verdict needs many groups, and with times as well, the groups given back may span both.
        n_groups = len(np.unique(self.groups[fewer.held]))
        return fewer if n_groups >= _ENOUGH_GROUPS and 2 * len(fewer.held) > most else split

    def sample(self, rows: np.ndarray, most: int, rng: np.random.RandomState) -> np.ndarray:
        return rows if len(rows) <= most else np.sort(rng.permutation(rows)[:most])

    def _folds(self, rows: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        _, first, positions = np.unique(self.groups[rows], return_index=True, return_inverse=True)
        return self._deal(rows[first], rng)[positions]

    def _deal(self, rows: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        if self.keys is not None:
            return folds_by_key(np.zeros(len(rows), int), self.keys[rows])
        return balanced_folds(np.zeros(len(rows)), N_FOLDS, rng)


def balanced_folds(kinds: np.ndarray, count: int, rng: np.random.RandomState) -> np.ndarray:
    """Each entry's fold, or -1. Every fold gets some of every kind, so there may be fewer folds."""
    folds, sizes = np.full(len(kinds), -1), np.unique(kinds, return_counts=True)[1]
    if (count := int(sizes.min(initial=count))) > 1 and len(kinds):
        from sklearn.model_selection import StratifiedKFold  # Slow, and most fits never need it.

        splitter = StratifiedKFold(count, shuffle=True, random_state=rng)
        for fold, (_, held) in enumerate(splitter.split(kinds, kinds)):
            folds[held] = fold
    return folds


def class_folds(labels: np.ndarray, count: int, rng: np.random.RandomState) -> np.ndarray:
    """`StratifiedKFold` refuses classes of fewer rows than folds, and is slow on many classes."""
    return np.argsort(np.lexsort((rng.random_sample(len(labels)), labels))) % count


def folds_by_key(kinds: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each kind's quartiles of `keys`. Dropping a row moves only a few others to another fold."""
    order, sizes = np.lexsort((keys, kinds)), np.bincount(kinds)
    firsts, present = np.cumsum(sizes) - sizes, np.flatnonzero(sizes)
    # Shifts of under one row spread the kinds of few rows evenly over the folds.
    shifts = np.zeros(len(sizes))
    shifts[present[np.argsort(keys[order[firsts[present]]])]] = np.arange(len(present)) + 0.5
    positions = np.argsort(order) + (shifts / len(present) - firsts)[kinds]
    return (positions * N_FOLDS // sizes[kinds]).astype(int)
