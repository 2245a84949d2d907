"""For pairs, triplets and quadruplets: how they are held out and scored."""

from __future__ import annotations

from typing import Any

import numpy as np

from nearwise.auto.neighbours import gaps
from nearwise.auto.trials import Split, Trial
from nearwise.auto.verdict import Scores
from nearwise.learners.inputs import Rows
from nearwise.learners.scoring import in_order
from nearwise.supervision.tuples import Pairs, Tuples

_HELD_SHARE = 0.38  # of the judged rows; a judgement that straddles the two sides is lost
_PLENTY = 600  # judgements


class JudgementTrial(Trial):
    y: Tuples

    def __init__(self, y: Tuples, groups: np.ndarray) -> None:
        super().__init__(y._subset(y.weights > 0), groups)
        self.rows = np.arange(y.n_rows)
        self.kind, self.measure = "comparisons", f"share of {y._noun}s in order"
        if isinstance(y, Pairs):
            self.kind, self.measure = "pairs", "area under the ROC curve of pairs"
            if len(np.unique(self.y.similar)) < 2:  # type: ignore[attr-defined]
                self.measure += ", against random ones"

    def splits(
        self, rows: np.ndarray, count: int, rng: np.random.RandomState, *, final: bool = False
    ) -> list[Split]:
        """By rows. Only the race, and only on few judgements, lets the two sides share rows."""
        y, splits = self.y[rows], []
        for number in range(count):
            if final or len(y.index) >= _PLENTY:
                # A few draws, since one may leave a side without a kind of pair.
                tries = (self._by_rows(rows, y, rng) for _ in range(20))
                splits += [next(filter(self._is_usable, tries), None)]
                continue
            if number % 4 == 0:
                kinds = getattr(y, "similar", np.zeros(len(y.index)))
                folds = np.argsort(np.lexsort((rng.random_sample(len(kinds)), kinds))) % 4
            held = folds == number % 4
            splits += [Split(rows, rows, y._subset(~held), self._with_rivals(y._subset(held), rng))]
        return [split for split in splits if split and self._is_usable(split)]

    def _by_rows(self, rows: np.ndarray, y: Tuples, rng: np.random.RandomState) -> Split:
        # The rows of whole judgements, so that sparse judgements are seldom cut in two.
        in_turn = self.groups[rows][y.index[rng.permutation(len(y.index))]].ravel()
        met = in_turn[np.sort(np.unique(in_turn, return_index=True)[1])]
        held = np.isin(self.groups[rows], met[: int(np.ceil(_HELD_SHARE * len(met)))])
        return Split(rows[~held], rows[held], y[~held], self._with_rivals(y[held], rng))

    def _with_rivals(self, y: Tuples, rng: np.random.RandomState) -> Tuples:
        if not isinstance(y, Pairs) or "random" not in self.measure or not len(y.index):
            return y
        first = rng.randint(y.n_rows, size=len(y.index))
        rivals = np.column_stack(
            [first, (first + rng.randint(1, max(2, y.n_rows), len(first))) % y.n_rows]
        )
        similar, weights = np.append(y.similar, ~y.similar), np.tile(y.weights, 2)
        return Pairs(np.vstack([y.index, rivals]), similar, n_rows=y.n_rows, weights=weights)

    def _is_usable(self, split: Split) -> bool:
        if not isinstance(self.y, Pairs):
            return bool(len(split.y_train.index) and len(split.y_held.index))
        kinds = len(np.unique(self.y.similar))
        return [len(np.unique(side.similar)) for side in split[2:]] == [kinds, 2]

    def thinned(self, split: Split, most: int, most_held: int, rng: np.random.RandomState) -> Split:
        return split

    def sample(self, rows: np.ndarray, most: int, rng: np.random.RandomState) -> np.ndarray:
        return rows

    def score(self, split: Split, learner: Any, train: Rows, held: Rows) -> Scores:
        y = split.y_held
        groups = self.groups[split.held][y.index[:, :2]].min(axis=1)
        if not isinstance(y, Pairs):
            right = in_order(lambda pairs: gaps(learner, held, pairs), y)
            return Scores(right, right, y.weights, groups)
        lengths = gaps(learner, held, y.index)
        beaten = np.empty(len(y.index))
        weights = y.weights.copy()
        for kind, sign in (y.similar, -1), (~y.similar, 1):
            beaten[kind] = _share_below(
                sign * lengths[kind], sign * lengths[~kind], y.weights[~kind]
            )
            weights[kind] *= len(kind) / 2 / weights[kind].sum()
        # A pair sways the area twice as much as it sways this mean (DeLong's variance).
        values = 2 * beaten - np.average(beaten, weights=weights)
        return Scores(values, values, weights, groups)


def _share_below(values: np.ndarray, others: np.ndarray, weights: np.ndarray) -> np.ndarray:
    order = np.argsort(others)
    below = np.append(0, np.cumsum(weights[order])) / weights.sum()
    left, right = (
        below[np.searchsorted(others[order], values, side)] for side in ("left", "right")
    )
    return (left + right) / 2
