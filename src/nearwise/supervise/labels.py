"""Class labels."""

import copy
import re
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd

from nearwise.core.rows import Rows
from nearwise.engine.blocks.matrix import Blocked
from nearwise.engine.lookup import without_self
from nearwise.supervise import validation, values
from nearwise.supervise.base import Gaps, Nearest, Supervision
from nearwise.supervise.rankings import Hits, RankingMeasure
from nearwise.supervise.row_info import RowInfo
from nearwise.supervise.sampling import draw_pairs, draw_triplets, links_to_first
from nearwise.supervise.tuples import Pairs, Quadruplets
from nearwise.supervise.validation import N_FOLDS, HeldOutRows, Scores, Split, Validation
from nearwise.supervise.values import UNLABELLED

CLASS_VOTERS = 3  # the fewest that can outvote a stray row, and the custom in the papers
_DEPTH = 8  # the neighbours that the finer score looks at
_RELEVANT_IN_RACE = 40
_IMBALANCE = 3.0  # the largest class over the smallest


class Labels(Supervision):
    labels: np.ndarray
    _taken_by = "NCA"

    def __init__(self, labels: np.ndarray, given: Any = None) -> None:
        """`given` is the user's y, of which `labels` are the numbers."""
        self.labels, self.n_rows, self._given = labels, len(labels), given

    @property
    def class_names(self) -> np.ndarray:
        first = np.unique(self.labels, return_index=True)[1][int(self.labels.min() < 0) :]
        return np.asarray(pd.Series(np.asarray(self._given, object).ravel()[first]).infer_objects())

    def classes(self) -> np.ndarray:
        return self.labels

    def without_minus_one(self) -> "Labels":
        """Among numbers of groups, -1 means "none", as it does in scikit-learn's clusterings."""
        numbers = [number for number, name in enumerate(self.class_names) if name in (-1, "-1")]
        if not numbers:
            return self
        labels = np.where(self.labels == numbers[0], UNLABELLED, self.labels)
        return Labels(labels - (labels > numbers[0]), self._given)

    def chunks(self) -> tuple[np.ndarray, np.ndarray]:
        return self.labels, np.ones(self.n_rows)

    def pairs(self, rng: np.random.RandomState, *, dissimilar: bool = False) -> Pairs:
        return self.passed_to(Pairs(*draw_pairs(self.labels, rng), n_rows=self.n_rows))

    def comparisons(self, rng: np.random.RandomState) -> Quadruplets:
        index = draw_triplets(self.labels, rng)[:, [0, 1, 0, 2]]
        return self.passed_to(Quadruplets(index, n_rows=self.n_rows))

    def constraints(self) -> Pairs:
        links = links_to_first(self.labels)
        firsts = np.unique(links[:, 1])
        index = np.vstack([links, firsts[np.column_stack(np.triu_indices(len(firsts), 1))]])
        return Pairs(index, np.arange(len(index)) < len(links), n_rows=self.n_rows)

    def _at(self, rows: np.ndarray) -> dict[str, Any]:
        return {"labels": self.labels[rows], "_given": None}

    @property
    def row_values(self) -> np.ndarray:
        return self.labels

    @property
    def is_known(self) -> np.ndarray:
        return self.labels != UNLABELLED

    def as_y(self) -> np.ndarray:
        return self.labels

    def usable(self, X: Rows) -> tuple[Rows, Self]:
        """The labelled rows, sorted by class unless they are in blocks."""
        values.check_classes(self.labels)
        order = self.is_known if isinstance(X, Blocked) else values.rows_by_class(self.labels)
        return X[order], self[order]

    def agreement(self, gaps: Gaps, nearest: Nearest) -> float:
        return values.nearest_accuracy(self.labels, nearest)

    def validation(self, info: RowInfo, rng: np.random.RandomState) -> Validation:
        return ClassValidation(self, info)


class ClassValidation(Validation):
    task = "classes"
    measures = "accuracy", "balanced_accuracy", "P@k", "MAP@R", "mAP", "nDCG", "nDCG@k"
    too_few = "rows of each class", "more", "NCA"
    _ranking: RankingMeasure | None = None
    _adds_retrieval = _searches_held = False
    _retrieval = RankingMeasure("MAP@R")

    def __init__(self, y: Labels, info: RowInfo) -> None:
        super().__init__(y, info)
        sizes = values.class_sizes(y.labels[self.rows])
        self._sizes = sizes = sizes[sizes > 1]
        self._balances = len(sizes) > 0 and sizes.max() > _IMBALANCE * sizes.min()
        self.use_measure("auto", vectors=False)

    def use_measure(self, name: str, *, vectors: bool) -> None:
        key, self._ranking = re.sub("[- ]", "_", name.casefold()), RankingMeasure.parse(name)
        if key != "auto":
            self._balances = key == "balanced_accuracy"
        if self._ranking is None and key not in ("auto", "accuracy", "balanced_accuracy"):
            self._refuse_measure(name)
        self._adds_retrieval = vectors and self._ranking is None
        accuracy = f"{'balanced ' if self._balances else ''}{CLASS_VOTERS}-NN accuracy"
        self.measure = str(self._ranking or accuracy)
        if self._searches_held:
            self.measure += " among unseen classes"

    def for_race(self) -> Self:
        """There MAP@R only breaks ties, and long lists would take longer than the fits."""
        quick = copy.copy(self)
        quick._retrieval = self._retrieval._replace(most_relevant=_RELEVANT_IN_RACE)
        return quick

    def by_measure_alone(self) -> Self:
        quick = copy.copy(self)
        quick._adds_retrieval = False
        return quick

    def with_new_classes(self) -> Validation:
        if len(self._sizes) < 10:
            raise ValueError(
                f"new_classes needs 10 classes of 2 rows or more, to hold some out twice over, "
                f"and y has {len(self._sizes)}."
            )
        if self.info.times is not None:
            raise ValueError(
                "new_classes= and order= each decide what is held out. Give one of them."
            )
        return NewClassValidation(self.y, self.info)

    def _deal(self, rows: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        """Evenly within each class. A row that is alone in its class is never held out."""
        labels = self.y.labels[rows]
        if self.info.groups is not None:
            own = pd.Series(self.y.labels[self.rows]).groupby(self.groups[self.rows]).nunique()
            if own.max() > 1:  # Such groups have no one class to be spread by.
                return super()._deal(rows, rng)
        if self.keys is None:
            folds = validation.class_folds(rng.permutation(labels.max() + 1)[labels], N_FOLDS, rng)
        else:
            folds = validation.folds_by_key(labels, self.keys[rows])
        return np.where(np.bincount(labels)[labels] > 1, folds, -1)

    def sample(self, rows: np.ndarray, most: int, rng: np.random.RandomState) -> np.ndarray:
        """With a few rows of every class that it can afford, so that rare ones stay in sight."""
        if len(rows) <= most:
            return rows
        labels = self.y.labels[rows := rng.permutation(rows)]
        rank = pd.Series(labels).groupby(labels).cumcount().to_numpy()
        priority = np.where(rank < 8, rng.random_sample(labels.max() + 1)[labels], 1.0)
        return np.sort(rows[np.argsort(priority, kind="stable")[:most]])

    def score(self, split: Split, rows: HeldOutRows) -> Scores:
        truth, weights = split.y_held.labels, self._weights(split.held)
        groups = truth if self._searches_held else self.groups[split.held]
        if (guesses := rows.predicted_classes()) is not None:
            if self._searches_held or self._ranking:
                raise ValueError(f"A classifier cannot be judged by {self.measure}.")
            return Scores(right := (guesses == truth).astype(float), right, weights, groups)
        if self._ranking:
            return Scores(found := self._ranked(self._ranking, split, rows), found, weights, groups)
        neighbours, n_relevant = self._neighbours(split, rows, lambda *_: _DEPTH, None)
        right = (values.vote(neighbours[:, :CLASS_VOTERS]) == truth).astype(float)
        ranks = np.arange(neighbours.shape[1])
        worth = (ranks < np.maximum(n_relevant, 1)[:, None]) / (1 + ranks)
        precision = np.sum(worth * (neighbours == truth[:, None]), axis=1) / worth.sum(axis=1)
        smooth = (right + (neighbours[:, 0] == truth) + precision) / 3
        deep = self._ranked(self._retrieval, split, rows) if self._adds_retrieval else None
        return Scores(right, smooth, weights, groups, deep)

    def _ranked(self, measure: RankingMeasure, split: Split, rows: HeldOutRows) -> np.ndarray:
        among = measure.gallery((split.y_held if self._searches_held else split.y_train).classes())
        neighbours, n_relevant = self._neighbours(split, rows, measure.list_length, among)
        return measure.score(Hits(neighbours == split.y_held.labels[:, None], n_relevant))

    def _neighbours(
        self,
        split: Split,
        rows: HeldOutRows,
        length: Callable[[np.ndarray, int], int],
        among: np.ndarray | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The classes of each held-out row's nearest rows, and how many rows have its own class."""
        truth = split.y_held.labels
        known = truth if self._searches_held else split.y_train.classes()
        chosen = np.arange(len(known)) if among is None else among
        n_relevant = np.bincount(known[chosen], minlength=truth.max() + 1)[truth]
        if self._searches_held:
            n_relevant[chosen] -= 1
        k = length(n_relevant, len(chosen)) + self._searches_held
        found = chosen[rows.nearest(k, among, held=self._searches_held)]
        return known[without_self(found) if self._searches_held else found], n_relevant

    def _weights(self, held: np.ndarray) -> np.ndarray:
        truth, weights = self.y.labels[held], self.weights[held]
        if not self._balances:
            return weights
        sizes = np.bincount(truth, weights)
        return weights * len(truth) / np.count_nonzero(sizes) / sizes[truth]


class NewClassValidation(ClassValidation):
    """Whole classes are held out, and their rows look for each other."""

    fewest_held, fewest_splits, _searches_held = 2, 2, True
    tests_new_classes = True

    def _folds(self, rows: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        sizes = np.bincount(self.y.labels[rows])
        classes, folds = rng.permutation(np.flatnonzero(sizes > 1)), np.full(len(sizes), -1)
        folds[classes] = np.arange(len(classes)) % min(N_FOLDS, len(classes) // 2)
        return folds[self.y.labels[rows]]

    def _split(self, train: np.ndarray, held: np.ndarray) -> Split:
        # Among themselves, a row's copies would be its nearest neighbours.
        return super()._split(train, held[np.unique(self.info.copies[held], return_index=True)[1]])
