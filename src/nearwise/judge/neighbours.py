"""Held-out rows' neighbours and gaps, under whatever a candidate turns out to be."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.extmath import row_norms

from nearwise.core.rows import Rows
from nearwise.encode.tables.as_given import Given
from nearwise.judge.verdict import Verdict, judge
from nearwise.learn.base import nearest_rows, pair_gaps, squared_lengths
from nearwise.supervise.validation import Scores, Split, Validation


@dataclass(eq=False)
class HeldOut:
    """See `HeldOutRows`. `learner` is what is left to apply to the rows, or None."""

    learner: Any
    train: Rows
    held: Rows
    _found: np.ndarray | None = field(default=None, init=False)
    """The last search of all training rows, whose start answers a shorter one."""

    def nearest(self, k: int, among: np.ndarray | None = None, *, held: bool = False) -> np.ndarray:
        rows = self.held if held else self.train
        if held or among is not None:
            return self._search(rows if among is None else rows[among], k)
        if self._found is None or self._found.shape[1] < k:
            self._found = self._search(rows, k)
        return self._found[:, :k]

    def _search(self, rows: Rows, k: int) -> np.ndarray:
        k = min(k, rows.shape[0])
        if self.learner is None and sparse.issparse(rows):
            search = NearestNeighbors(n_neighbors=k, algorithm="brute").fit(rows)
            return search.kneighbors(self.held, return_distance=False)
        return nearest_rows(self.learner, rows, self.held, k)

    def gaps(self, pairs: np.ndarray) -> np.ndarray:
        if self.learner is not None:
            return pair_gaps(self.learner, self.held, pairs)
        if sparse.issparse(E := self.held):
            return row_norms(E[pairs[:, 0]] - E[pairs[:, 1]], squared=True)
        return squared_lengths(E, pairs)

    def predicted_classes(self) -> np.ndarray | None:
        return self.learner.predict(self.held) if hasattr(self.learner, "classes_") else None


def against_the_table(
    verdict: Verdict, scores: Scores, given: Given | None, validation: Validation, split: Split
) -> Verdict:
    """With the standardised distance on the user's own table as the baseline, if that is harder."""
    if given is None or given.is_as_encoded:
        return verdict
    plain = validation.score(split, HeldOut(None, *given.standardised(split.train, split.held)))
    if plain.mean() <= verdict.baseline:
        return verdict
    harder = judge(plain, scores, verdict.measure, verdict.plain_metric)
    return replace(harder, reason=given.advice() if harder.outcome != verdict.outcome else "")
