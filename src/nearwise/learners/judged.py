"""The `y` of learners that work on pairs or comparisons, checked and converted."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearwise.engine.blocks import Blocked
from nearwise.engine.workers import spans
from nearwise.learners.inputs import Rows, check_given, labelled_rows, refuse
from nearwise.learners.thinning import row_marks
from nearwise.supervision import conversions
from nearwise.supervision.labels import check_length
from nearwise.supervision.tuples import Chunks, Judgements, Pairs, Quadruplets, Triplets, Tuples


class Judged(NamedTuple):
    """Rows with either the user's judgements about them, or their class numbers."""

    X: Rows
    given: Any
    labels: np.ndarray | None

    def pairs(self, rng: np.random.RandomState) -> Pairs:
        if isinstance(self.given, Pairs):
            return self.given
        groups = self.given.ids if self.labels is None else self.labels
        drawn = conversions.draw_pairs(groups, rng, dissimilar=self.labels is not None)
        return drawn._subset(~_equal_rows(self.X, drawn.index))

    def comparisons(self, rng: np.random.RandomState) -> Quadruplets:
        given = self.given if self.labels is None else conversions.draw_triplets(self.labels, rng)
        if isinstance(given, Pairs):
            return conversions.pairs_as_quadruplets(given, rng)
        return conversions.triplets_as_quadruplets(given) if isinstance(given, Triplets) else given


def for_pairs(X: Rows, y: Any, learner: Any) -> Judged:
    if isinstance(y, Triplets | Quadruplets):
        refuse(y, learner, "class labels, Pairs or Chunks")
    return _checked(X, y, learner)


def for_comparisons(X: Rows, y: Any, learner: Any) -> Judged:
    if isinstance(y, Chunks):
        refuse(y, learner, "class labels, Pairs, Triplets or Quadruplets")
    judged = _checked(X, y, learner)
    if isinstance(y, Pairs):
        require_both_kinds(judged.given, learner)
    return judged


def _checked(X: Rows, y: Any, learner: Any) -> Judged:
    check_given(y, learner)
    if not isinstance(y, Judgements):
        X, labels = labelled_rows(X, y, learner)
        return Judged(X, None, labels)
    check_length(y, X.shape[0])
    if isinstance(y, Chunks):
        check_chunks(y.ids)
        return Judged(X, y, None)
    assert isinstance(y, Tuples)
    return Judged(X, usable(X, y), None)


def usable(X: Rows, y: Tuples) -> Tuples:
    """Leave out what has no weight, and what no metric could meet or fail to meet."""
    ends = [0, 2] if isinstance(y, Triplets) else [-2, -1]
    equal = _equal_rows(X, y.index[:, ends]) & (y.weights > 0)
    impossible = np.flatnonzero(equal & ~y.similar if isinstance(y, Pairs) else equal)
    if len(impossible):
        more = f" and {len(impossible) - 1} more" if len(impossible) > 1 else ""
        warnings.warn(
            f"Skipped {y._noun} {impossible[0]}{more}: no metric can part two equal rows.",
            stacklevel=2,
        )
    kept = (y.weights > 0) & ~equal
    return y if kept.all() else y._subset(kept)


def _equal_rows(X: Rows, pairs: np.ndarray) -> np.ndarray:
    marks = row_marks(X)
    equal = marks[pairs[:, 0]] == marks[pairs[:, 1]]
    if isinstance(X, Blocked):
        return equal
    suspects = np.flatnonzero(equal)
    for block in spans(len(suspects), 4096 if sparse.issparse(X) else 1 + (1 << 20) // X.shape[1]):
        a, b = pairs[suspects[block]].T
        equal[suspects[block]] = (X[a] != X[b]).sum(axis=1) == 0
    return equal


def check_chunks(ids: np.ndarray) -> None:
    if np.unique(ids[ids >= 0], return_counts=True)[1].max(initial=0) < 2:
        raise ValueError("No chunk has 2 rows, so nothing is known to be alike.")


def require_some(y: Tuples, learner: Any) -> None:
    if not len(y.index):
        raise ValueError(
            f"{type(learner).__name__} got no judgement that has weight and joins different rows."
        )


def require_both_kinds(pairs: Pairs, learner: Any) -> None:
    similar, dissimilar = pairs.similar.sum(), (~pairs.similar).sum()
    if not (similar and dissimilar):
        raise ValueError(
            f"{type(learner).__name__} needs both kinds of pair, but got {similar} similar pairs "
            f"and {dissimilar} dissimilar pairs of different rows. ITML learns from either alone."
        )
