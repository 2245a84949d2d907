"""The rows and supervision of one automatic fit, and the folds that are cut from them."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from nearwise.auto.judgement_trials import JudgementTrial
from nearwise.auto.plans import Views
from nearwise.auto.race import Fold
from nearwise.auto.trials import Classes, NewClasses, RealTargets, Split, Trial, repeat_groups
from nearwise.learners.columns import column_range, varying_columns
from nearwise.learners.judged import check_chunks
from nearwise.supervision.conversions import draw_pairs
from nearwise.supervision.labels import check_length, looks_real, number_classes, real_targets
from nearwise.supervision.tuples import Chunks, Judgements, Tuples
from nearwise.tasks.tables.encoder import TableEncoder

_TOO_FEW = (
    "There are too few different {} to hold some out, both for choosing a metric and for judging "
    "it. Give {}, or fit a learner such as {} by itself, in Python."
)


class Setting:
    def __init__(
        self,
        X: Any,
        y: Any,
        encoder: TableEncoder | None,
        task: str,
        new_classes: bool,
        rng: np.random.RandomState,
    ) -> None:
        self._table, self._encoder = X, encoder
        self.X = X if encoder is None else encoder._encode(X)
        self.class_names: np.ndarray | None = None
        self.trial = self._trial(y, task, new_classes, rng)
        varying_columns(*column_range(self.X))
        if new_classes and not isinstance(self.trial, NewClasses):
            raise ValueError("new_classes holds out classes, so it needs class labels.")

    def _trial(self, y: Any, task: str, new_classes: bool, rng: np.random.RandomState) -> Trial:
        n, groups = self.X.shape[0], repeat_groups(self.X)
        if isinstance(y, Judgements):
            check_length(y, n)
            if isinstance(y, Chunks):
                check_chunks(y.ids)
                y = draw_pairs(y.ids, rng, dissimilar=False)
            return JudgementTrial(y, groups)
        if task == "real" or (task == "auto" and looks_real(y)):
            return RealTargets(real_targets(y, n), groups)
        labels = number_classes(y, n)
        first = np.unique(labels, return_index=True)[1][int(labels.min() < 0) :]
        self.class_names = np.asarray(
            pd.Series(np.asarray(y, object).ravel()[first]).infer_objects()
        )
        return (NewClasses if new_classes else Classes)(labels, groups)

    def verdict_split(self, most: int, most_held: int, rng: np.random.RandomState) -> Split:
        splits = self._required(self.trial.splits(self.trial.rows, 1, rng, final=True))
        return self.trial.thinned(splits[0], most, most_held, rng)

    def race_folds(
        self, outer: Split, most: int, most_held: int, rng: np.random.RandomState
    ) -> list[Fold]:
        """The fewer the rows, the more folds."""
        n = len(outer.y_train.index) if isinstance(outer.y_train, Tuples) else len(outer.train)
        count = 8 if n <= 600 else 4 if n <= 2500 else 2 if n <= 6000 else 1
        if isinstance(self.trial, NewClasses):
            count = max(count, 2)
        splits = self._required(self.trial.splits(outer.train, count, rng))
        return [self.fold(self.trial.thinned(split, most, most_held, rng)) for split in splits]

    def _required(self, splits: list[Split]) -> list[Split]:
        splits = [
            split for split in splits if len(split.held) >= 1 + isinstance(self.trial, NewClasses)
        ]
        if not splits:
            is_judged = isinstance(self.trial, JudgementTrial)
            raise ValueError(
                _TOO_FEW.format("judgements", "more (20 usually suffice)", "ITML")
                if is_judged
                else _TOO_FEW.format("rows", "more", "NCA")
            )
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
