"""Judgements about rows, shaped like a `y` so that scikit-learn's splitters can cut them."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearwise.engine.interface import EdgeList, PairEdges
from nearwise.supervision import sampling
from nearwise.supervision.base import Gaps, Nearest, Supervision
from nearwise.supervision.judgements import Tuples, TupleValidation, whole_numbers
from nearwise.supervision.row_info import RowInfo
from nearwise.supervision.validation import Validation
from nearwise.supervision.values import nearest_accuracy


class Pairs(Tuples):
    """Pairs of rows, each judged similar or dissimilar.

    Parameters
    ----------
    index : array of shape (m, 2)
        Row numbers of X.
    similar : bool or array of shape (m,)
        As True/False, 1/0 or +1/-1.
    n_rows : int
        The number of rows of X.
    weights : array of shape (m,), optional
        How much each pair counts. A weight of 0 equals leaving it out.

    Examples
    --------
    >>> pairs = Pairs([[0, 1], [1, 3], [2, 3]], [True, False, True], n_rows=4)
    >>> pairs[[1, 2, 3]].index.tolist()
    [[0, 2], [1, 2]]
    """

    _width, _noun, _far_ends, _taken_by = 2, "pair", (0, 1), "ITML"

    def __init__(
        self,
        index: ArrayLike,
        similar: ArrayLike = True,
        *,
        n_rows: int,
        weights: ArrayLike | None = None,
    ) -> None:
        super().__init__(index, n_rows=n_rows, weights=weights)
        answers = self._one_each(similar, "similar")
        seen = set(answers.tolist())
        if not (seen <= {0, 1} or seen <= {-1, 1}):
            raise ValueError(
                "similar must hold True/False, 1/0 or +1/-1, but it holds "
                f"{', '.join(sorted(map(repr, seen))[:5])}."
            )
        self.similar = answers == 1

    def _subset(self, kept: np.ndarray | slice) -> Self:
        part = super()._subset(kept)
        part.similar = self.similar[kept]
        return part

    def chunks(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the groups that similar pairs link, each at the mean weight of its pairs."""
        links, n = self.index[self.similar], self.n_rows
        if not len(links):
            raise ValueError(
                f"{self._asker} got 0 similar pairs. ITML learns from dissimilar ones alone."
            )
        ids = sampling.linked_groups(links, n)
        n_links = np.bincount(ids[links[:, 0]], minlength=n)[ids]
        total = np.bincount(ids[links[:, 0]], self.weights[self.similar], minlength=n)[ids]
        return np.where(n_links > 0, ids, -1), total / np.maximum(n_links, 1)

    def pairs(self, rng: np.random.RandomState, *, dissimilar: bool = False) -> Pairs:
        return self

    def comparisons(self, rng: np.random.RandomState) -> Quadruplets:
        """Set each similar pair against a few dissimilar ones."""
        near, far = sampling.draw_comparisons(self._of_both_kinds().similar, rng)
        index = np.hstack([self.index[near], self.index[far]])
        weights = self.weights[near] * self.weights[far]
        return self._passed_to(Quadruplets(index, n_rows=self.n_rows, weights=weights))

    def edges(self) -> EdgeList:
        self._require_some()
        return [PairEdges(self.index, self.weights, self.similar)]

    def _tuples(self, rng: np.random.RandomState) -> Pairs:
        return self._of_both_kinds()

    def _constraints(self) -> Pairs:
        return self._subset(self.weights > 0)

    def _of_both_kinds(self) -> Self:
        similar, dissimilar = self.similar.sum(), (~self.similar).sum()
        if not (similar and dissimilar):
            raise ValueError(
                f"{self._asker} needs both kinds of pair, but got {similar} similar pairs and "
                f"{dissimilar} dissimilar pairs of different rows. ITML learns from either alone."
            )
        return self

    @property
    def _wants_apart(self) -> np.ndarray:
        return ~self.similar

    def _agreement(self, gaps: Gaps) -> tuple[np.ndarray, np.ndarray]:
        """Their mean is the area under the ROC curve."""
        if len(np.unique(self.similar[self.weights > 0])) < 2:
            raise ValueError("A score needs both similar and dissimilar pairs among these rows.")
        lengths, beaten, weights = gaps(self.index), np.empty(len(self.index)), self.weights.copy()
        for kind, sign in (self.similar, -1), (~self.similar, 1):
            beaten[kind] = _share_below(
                sign * lengths[kind], sign * lengths[~kind], self.weights[~kind]
            )
            weights[kind] *= len(kind) / 2 / weights[kind].sum()
        # A pair sways the area twice as much as it sways this mean (DeLong's variance).
        return 2 * beaten - np.average(beaten, weights=weights), weights

    def _validation(self, info: RowInfo, rng: np.random.RandomState) -> Validation:
        return _PairValidation(self._constraints(), info)


def _share_below(values: np.ndarray, others: np.ndarray, weights: np.ndarray) -> np.ndarray:
    order = np.argsort(others)
    below = np.append(0, np.cumsum(weights[order])) / weights.sum()
    left, right = (
        below[np.searchsorted(others[order], values, side)] for side in ("left", "right")
    )
    return (left + right) / 2


class _PairValidation(TupleValidation):
    task, measures = "pairs", ("auc",)

    def __init__(self, y: Pairs, info: RowInfo) -> None:
        super().__init__(y, info)
        self._n_kinds = len(np.unique(self.y.similar))
        self.measure = "area under the ROC curve of pairs"
        self.measure += ", against random ones" * (self._n_kinds < 2)

    def _to_score(self, held: Pairs, rng: np.random.RandomState) -> Pairs:
        n, m = held.n_rows, len(held.index)
        if self._n_kinds == 2 or not m:
            return held
        first = rng.randint(n, size=m)
        others = np.column_stack([first, (first + rng.randint(1, max(2, n), m)) % n])
        similar, weights = np.append(held.similar, ~held.similar), np.tile(held.weights, 2)
        return Pairs(np.vstack([held.index, others]), similar, n_rows=n, weights=weights)

    def _is_usable(self, split: Any) -> bool:
        return [len(np.unique(side.similar)) for side in split[2:]] == [self._n_kinds, 2]


class Triplets(Tuples):
    """Rows (a, b, c), where a is nearer to b than to c. The rest is as for `Pairs`."""

    _width, _noun, _far_ends = 3, "triplet", (0, 2)

    def comparisons(self, rng: np.random.RandomState) -> Quadruplets:
        index = self.index[:, [0, 1, 0, 2]]
        return self._passed_to(Quadruplets(index, n_rows=self.n_rows, weights=self.weights))


class Quadruplets(Tuples):
    """Rows (a, b, c, d), where a is nearer to b than c is to d. The rest is as for `Pairs`."""

    _width, _noun, _far_ends = 4, "quadruplet", (2, 3)

    def comparisons(self, rng: np.random.RandomState) -> Quadruplets:
        return self


class Chunks(Supervision):
    """Groups of rows known to be alike, as one id for each row. A negative id is in no group.

    Unlike classes, two groups may well be of the same kind.
    """

    _taken_by = "RCA"

    def __init__(self, ids: ArrayLike) -> None:
        self.ids = whole_numbers(ids, "ids")
        if self.ids.ndim != 1:
            raise ValueError(f"ids must have one number per row, not the shape {self.ids.shape}.")
        self.n_rows = len(self.ids)

    def chunks(self) -> tuple[np.ndarray, np.ndarray]:
        if np.unique(self.ids[self.ids >= 0], return_counts=True)[1].max(initial=0) < 2:
            raise ValueError("No chunk has 2 rows, so nothing is known to be alike.")
        return self.ids, np.ones(self.n_rows)

    def pairs(self, rng: np.random.RandomState, *, dissimilar: bool = False) -> Pairs:
        if dissimilar:
            self._refuse("class labels or Pairs")
        drawn = sampling.draw_pairs(self.chunks()[0], rng, dissimilar=False)
        return self._passed_to(Pairs(*drawn, n_rows=self.n_rows))

    def _constraints(self) -> Pairs:
        return Pairs(sampling.links_to_first(self.ids), n_rows=self.n_rows)

    def _at(self, rows: np.ndarray) -> dict[str, Any]:
        return {"ids": self.ids[rows]}

    def _score(self, gaps: Gaps, nearest: Nearest) -> float:
        return nearest_accuracy(self.ids, nearest)

    def _validation(self, info: RowInfo, rng: np.random.RandomState) -> Validation:
        return self.pairs(rng)._validation(info, rng)

    def __repr__(self) -> str:
        return f"<{len(np.unique(self.ids[self.ids >= 0]))} Chunks among {self.n_rows} rows>"
