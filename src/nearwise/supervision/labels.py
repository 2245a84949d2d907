"""Class labels."""

from typing import Any, Self

import numpy as np
import pandas as pd

from nearwise.engine.blocks.matrix import Blocked
from nearwise.engine.lookup import without_self
from nearwise.supervision import validation, values
from nearwise.supervision.base import Gaps, Nearest, Supervision
from nearwise.supervision.sampling import draw_pairs, draw_triplets, links_to_first
from nearwise.supervision.tuples import Pairs, Quadruplets
from nearwise.supervision.validation import N_FOLDS, HeldOutRows, Scores, Split, Validation
from nearwise.supervision.values import UNLABELLED
from nearwise.validation.rows import Rows

CLASS_VOTERS = 3
_DEPTH = 8  # the neighbours that the finer score looks at
_IMBALANCE = 3.0  # the largest class over the smallest


class Labels(Supervision):
    labels: np.ndarray
    _taken_by = "NCA"

    def __init__(self, labels: np.ndarray, given: Any = None) -> None:
        """`given` is the user's y, of which `labels` are the numbers."""
        self.labels, self.n_rows, self._given = labels, len(labels), given

    @property
    def _class_names(self) -> np.ndarray:
        first = np.unique(self.labels, return_index=True)[1][int(self.labels.min() < 0) :]
        return np.asarray(pd.Series(np.asarray(self._given, object).ravel()[first]).infer_objects())

    def classes(self) -> np.ndarray:
        return self.labels

    def chunks(self) -> tuple[np.ndarray, np.ndarray]:
        return self.labels, np.ones(self.n_rows)

    def pairs(self, rng: np.random.RandomState, *, dissimilar: bool = False) -> Pairs:
        return self._passed_to(Pairs(*draw_pairs(self.labels, rng), n_rows=self.n_rows))

    def comparisons(self, rng: np.random.RandomState) -> Quadruplets:
        index = draw_triplets(self.labels, rng)[:, [0, 1, 0, 2]]
        return self._passed_to(Quadruplets(index, n_rows=self.n_rows))

    def _constraints(self) -> Pairs:
        links = links_to_first(self.labels)
        firsts = np.unique(links[:, 1])
        index = np.vstack([links, firsts[np.column_stack(np.triu_indices(len(firsts), 1))]])
        return Pairs(index, np.arange(len(index)) < len(links), n_rows=self.n_rows)

    def _at(self, rows: np.ndarray) -> dict[str, Any]:
        return {"labels": self.labels[rows], "_given": None}

    @property
    def _values(self) -> np.ndarray:
        return self.labels

    @property
    def _known(self) -> np.ndarray:
        return self.labels != UNLABELLED

    def _as_y(self) -> np.ndarray:
        return self.labels

    def _usable(self, X: Rows) -> tuple[Rows, Self]:
        """The labelled rows, sorted by class unless they are in blocks."""
        values.check_classes(self.labels)
        order = self._known if isinstance(X, Blocked) else values.rows_by_class(self.labels)
        return X[order], self[order]

    def _score(self, gaps: Gaps, nearest: Nearest) -> float:
        return values.nearest_accuracy(self.labels, nearest)

    def _validation(self, groups: np.ndarray, rng: np.random.RandomState) -> Validation:
        return ClassValidation(self, groups)


class ClassValidation(Validation):
    task = "classes"

    def __init__(self, y: Labels, groups: np.ndarray) -> None:
        super().__init__(y, groups)
        values.check_classes(y.labels)
        sizes = np.bincount(y.labels[self.rows])
        self._sizes = sizes = sizes[sizes > 1]
        self._balances = sizes.max() > _IMBALANCE * sizes.min()
        self.measure = f"{'balanced ' * bool(self._balances)}{CLASS_VOTERS}-NN accuracy"

    def with_new_classes(self) -> Validation:
        if len(self._sizes) < 10:
            raise ValueError(
                f"new_classes needs 10 classes of 2 rows or more, to hold some out twice over, "
                f"and y has {len(self._sizes)}."
            )
        unseen = NewClassValidation(self.y, self.groups)
        unseen.measure += " among unseen classes"
        return unseen

    def _deal(self, rows: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        """Evenly within each class. A row that is alone in its class is never held out."""
        labels = self.y.labels[rows]
        folds = validation.class_folds(rng.permutation(labels.max() + 1)[labels], N_FOLDS, rng)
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
        known, truth = split.y_train.classes(), split.y_held.labels
        if (guesses := rows.predicted_classes()) is not None:
            right = (guesses == truth).astype(float)
            return Scores(right, right, self._weights(truth), self.groups[split.held])
        n_relevant = np.bincount(known, minlength=truth.max() + 1)[truth]
        return self._scores(known[rows.nearest(_DEPTH)], truth, n_relevant, self.groups[split.held])

    def _scores(
        self, neighbours: np.ndarray, truth: np.ndarray, n_relevant: np.ndarray, groups: np.ndarray
    ) -> Scores:
        right = (values.vote(neighbours[:, :CLASS_VOTERS]) == truth).astype(float)
        ranks = np.arange(neighbours.shape[1])
        worth = (ranks < np.maximum(n_relevant, 1)[:, None]) / (1 + ranks)
        precision = np.sum(worth * (neighbours == truth[:, None]), axis=1) / worth.sum(axis=1)
        first = neighbours[:, 0] == truth
        return Scores(right, (right + first + precision) / 3, self._weights(truth), groups)

    def _weights(self, truth: np.ndarray) -> np.ndarray:
        if not self._balances:
            return np.ones(len(truth))
        sizes = np.bincount(truth)
        return len(truth) / np.count_nonzero(sizes) / sizes[truth]


class NewClassValidation(ClassValidation):
    """Whole classes are held out, and their rows look for each other."""

    fewest_held, fewest_splits = 2, 2

    def _folds(self, rows: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        sizes = np.bincount(self.y.labels[rows])
        classes, folds = rng.permutation(np.flatnonzero(sizes > 1)), np.full(len(sizes), -1)
        folds[classes] = np.arange(len(classes)) % min(N_FOLDS, len(classes) // 2)
        return folds[self.y.labels[rows]]

    def _split(self, train: np.ndarray, held: np.ndarray) -> Split:
        # Among themselves, a row's copies would be its nearest neighbours.
        return super()._split(train, held[np.unique(self.groups[held], return_index=True)[1]])

    def score(self, split: Split, rows: HeldOutRows) -> Scores:
        if rows.predicted_classes() is not None:
            raise ValueError("A classifier cannot name classes that it has not seen.")
        found, truth = rows.nearest(_DEPTH + 1, among_held=True), split.y_held.labels
        neighbours = truth[without_self(found)]
        return self._scores(neighbours, truth, np.bincount(truth)[truth] - 1, truth)
