"""The rows and supervision of one automatic fit, and the folds that are cut from them."""

from typing import Any

import numpy as np

from nearwise.auto.plans import Views
from nearwise.auto.race import Fold
from nearwise.engine.hashes import duplicate_groups
from nearwise.geometry.columns import column_range, varying_columns
from nearwise.supervision.base import Supervision
from nearwise.supervision.validation import Split
from nearwise.tasks.tables.encoder import TableEncoder

_TOO_FEW = (
    "There are too few different {} to hold some out, both for choosing a metric and for judging "
    "it. Give {}, or fit a learner such as {} by itself, in Python."
)


class Folds:
    def __init__(
        self,
        X: Any,
        y: Supervision,
        encoder: TableEncoder | None,
        new_classes: bool,
        rng: np.random.RandomState,
    ) -> None:
        self._table, self._encoder = X, encoder
        self.X = X if encoder is None else encoder._encode(X)
        self.validation = y._validation(duplicate_groups(self.X), rng)
        varying_columns(*column_range(self.X))
        if new_classes:
            self.validation = self.validation.with_new_classes()

    def verdict_split(self, most: int, most_held: int, rng: np.random.RandomState) -> Split:
        splits = self._required(self.validation.splits(self.validation.rows, 1, rng, final=True))
        return self.validation.thinned(splits[0], most, most_held, rng)

    def race_folds(
        self, outer: Split, most: int, most_held: int, rng: np.random.RandomState
    ) -> list[Fold]:
        """The fewer the rows, the more folds."""
        n = self.validation.size(outer)
        count = 8 if n <= 600 else 4 if n <= 2500 else 2 if n <= 6000 else 1
        count = max(count, self.validation.fewest_splits)
        splits = self._required(self.validation.splits(outer.train, count, rng))
        return [self.fold(self.validation.thinned(split, most, most_held, rng)) for split in splits]

    def _required(self, splits: list[Split]) -> list[Split]:
        splits = [split for split in splits if len(split.held) >= self.validation.fewest_held]
        if not splits:
            raise ValueError(_TOO_FEW.format(*self.validation.too_few))
        return splits

    def fold(self, split: Split) -> Fold:
        if self._encoder is None:
            return Fold(split, Views(self.X[split.train], None), self.X[split.held])
        encoder = self._encoder._refitted(self._table.iloc[split.train])
        train, held = (encoder._encode(self._table.iloc[rows]) for rows in split[:2])
        return Fold(split, Views(train, encoder._spreads()), held)

    def views(self, rows: np.ndarray) -> Views:
        """For the last fit, under the encoder that the model keeps."""
        return Views(self.X[rows], None if self._encoder is None else self._encoder._spreads())
