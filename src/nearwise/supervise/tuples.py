"""Judgements about rows, shaped like a `y` so that scikit-learn's splitters can cut them."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from nearwise.core.docstrings import documented_with
from nearwise.core.hints import ColumnLike, MatrixLike
from nearwise.engine.interface import EdgeList, PairEdges
from nearwise.supervise import sampling
from nearwise.supervise.base import Gaps, Nearest, Supervision
from nearwise.supervise.judgements import Tuples, TupleValidation, read_stands_for, whole_numbers
from nearwise.supervise.row_info import RowInfo
from nearwise.supervise.validation import Validation
from nearwise.supervise.values import nearest_accuracy

FEWEST_IDENTITIES = 9  # so that each of three folds has three, and so some different pairs
documented = documented_with("""
n_rows : int
    The number of rows of X.
weights : array-like of shape (m,) or None
    How much each judgement counts, by default 1. A weight of 0 is the same as leaving it out.
""")


@documented
class Pairs(Tuples):
    """Pairs of rows, each judged similar or dissimilar.

    Pass it as the `y` of a fit. Indexing it by row numbers keeps the pairs that lie wholly inside
    those rows, and renumbers them. So scikit-learn's splitters can divide it along with X, and no
    row is shared between the two sides.

    Parameters
    ----------
    index : array-like of shape (m, 2)
        The two row numbers of each pair, counting from 0.
    similar : bool or array-like of shape (m,)
        Whether each pair is similar, as True and False, as 1 and 0, or as +1 and -1.
    {n_rows, weights}
    stands_for : array-like of shape (m,) or None
        How each pair came to be judged, which `Questions` records for a `Matcher`. A pair that
        was drawn at random has the number of pairs that it stands for, one that was chosen for
        being hard has 0, and any other has NaN.

    Examples
    --------
    >>> from nearwise import Pairs
    >>> pairs = Pairs([[0, 1], [1, 3], [2, 3]], [True, False, True], n_rows=4)
    >>> pairs
    <3 Pairs among 4 rows>
    >>> part = pairs[[1, 2, 3]]
    >>> part.index.tolist(), part.similar.tolist()
    ([[0, 2], [1, 2]], [False, True])
    """

    width, _noun, _far_ends, _taken_by = 2, "pair", (0, 1), "ITML"

    def __init__(
        self,
        index: MatrixLike,
        similar: ColumnLike = True,
        *,
        n_rows: int,
        weights: ColumnLike | None = None,
        stands_for: ColumnLike | None = None,
    ) -> None:
        super().__init__(index, n_rows=n_rows, weights=weights)
        self.stands_for = read_stands_for(stands_for, len(self.index))
        answers = self._one_each(similar, "similar")
        seen = set(answers.tolist())
        if not (seen <= {0, 1} or seen <= {-1, 1}):
            raise ValueError(
                "similar must hold True/False, 1/0 or +1/-1, but it holds "
                f"{', '.join(sorted(map(repr, seen))[:5])}."
            )
        self.similar = answers == 1

    def subset(self, kept: np.ndarray | slice) -> Self:
        part = super().subset(kept)
        part.similar, part.stands_for = self.similar[kept], self.stands_for[kept]
        return part

    def chunks(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the groups of rows that similar pairs connect.

        Returns
        -------
        ids : ndarray of shape (n_rows,)
            Each row's group, with -1 for a row that is in none.
        weights : ndarray of shape (n_rows,)
            For each row, the mean weight of the pairs in its group.
        """
        links, n = self.index[self.similar], self.n_rows
        if not len(links):
            raise ValueError(
                f"{self._asker} got 0 similar pairs, and needs some. Use ITML to learn from "
                "dissimilar pairs alone."
            )
        ids = sampling.linked_groups(links, n)
        n_links = np.bincount(ids[links[:, 0]], minlength=n)[ids]
        total = np.bincount(ids[links[:, 0]], self.weights[self.similar], minlength=n)[ids]
        return np.where(n_links > 0, ids, -1), total / np.maximum(n_links, 1)

    def pairs(self, rng: np.random.RandomState, *, dissimilar: bool = False) -> Pairs:
        return self

    def comparisons(self, rng: np.random.RandomState) -> Quadruplets:
        """Compare each similar pair with a few dissimilar ones.

        Parameters
        ----------
        rng : numpy.random.RandomState
            The source of randomness that picks the dissimilar pairs.

        Returns
        -------
        Quadruplets
            The comparisons, each weighted by the product of its two pairs' weights.
        """
        near, far = sampling.draw_comparisons(self.of_both_kinds().similar, rng)
        index = np.hstack([self.index[near], self.index[far]])
        weights = self.weights[near] * self.weights[far]
        return self.passed_to(Quadruplets(index, n_rows=self.n_rows, weights=weights))

    def edges(self) -> EdgeList:
        self.require_some()
        return [PairEdges(self.index, self.weights, self.similar)]

    def tuples(self, rng: np.random.RandomState) -> Pairs:
        return self.of_both_kinds()

    def constraints(self) -> Pairs:
        return self.subset(self.weights > 0)

    def of_both_kinds(self) -> Self:
        """Raise a `ValueError` unless there are both similar and dissimilar pairs.

        Returns
        -------
        Pairs
            The same pairs.
        """
        similar, dissimilar = self.similar.sum(), (~self.similar).sum()
        if not (similar and dissimilar):
            raise ValueError(
                f"{self._asker} needs both kinds of pair, but got {similar} similar pairs and "
                f"{dissimilar} dissimilar pairs of different rows. Use ITML to learn from one "
                "kind alone."
            )
        return self

    @property
    def wants_apart(self) -> np.ndarray:
        return ~self.similar

    def _agreements(self, gaps: Gaps) -> tuple[np.ndarray, np.ndarray]:
        """Their mean is the area under the ROC curve."""
        if len(np.unique(self.similar[self.weights > 0])) < 2:
            raise ValueError("A score needs both similar and dissimilar pairs among these rows.")
        lengths, beaten, weights = gaps(self.index), np.empty(len(self.index)), self.weights.copy()
        for kind, sign in (self.similar, -1), (~self.similar, 1):
            signed = sign * lengths
            beaten[kind] = _share_below(signed[kind], signed[~kind], self.weights[~kind])
            weights[kind] *= len(kind) / 2 / weights[kind].sum()
        # A pair sways the area twice as much as it sways this mean (DeLong's variance).
        return 2 * beaten - np.average(beaten, weights=weights), weights

    def validation(self, info: RowInfo, rng: np.random.RandomState) -> Validation:
        return _PairValidation(self.constraints(), info)


def _share_below(values: np.ndarray, others: np.ndarray, weights: np.ndarray) -> np.ndarray:
    order = np.argsort(others)
    below = np.append(0, np.cumsum(weights[order])) / weights.sum()
    left, right = (np.searchsorted(others[order], values, side) for side in ("left", "right"))
    return (below[left] + below[right]) / 2


def are_identities(groups: np.ndarray) -> bool:
    """Whether these groups of similar rows are enough to hold some out, and not lone pairs."""
    sizes = np.bincount(groups[groups >= 0])
    sizes = sizes[sizes > 1]
    return bool(np.count_nonzero(sizes > 2) >= FEWEST_IDENTITIES and 4 * sizes.max() <= sizes.sum())


class _PairValidation(TupleValidation):
    task, measures = "pairs", ("auc",)

    def __init__(self, y: Pairs, info: RowInfo) -> None:
        super().__init__(y, info)
        self._n_kinds = len(np.unique(self.y.similar))
        if self._n_kinds == 2 and info.groups is None and info.times is None:
            links = np.vstack([y.index[y.similar], sampling.links_to_first(info.copies)])
            identities = sampling.linked_groups(links, y.n_rows)
            if are_identities(identities):
                self.groups, self.tests_new_classes = identities, True
        self.measure = "area under the ROC curve of pairs"
        if self._n_kinds < 2:
            self.measure += ", against random ones"

    def with_new_classes(self) -> Validation:
        if not self.tests_new_classes:
            raise ValueError(
                "new_classes=True holds out whole classes, so it needs class labels, or similar "
                f"pairs that join at least {FEWEST_IDENTITIES} separate groups of 3 rows."
            )
        return self

    def describe(self, held: np.ndarray) -> str:
        own = "whole identities" if self.tests_new_classes else ""
        return ", ".join(filter(None, [own, super().describe(held)]))

    def to_score(self, held: Pairs, rng: np.random.RandomState) -> Pairs:
        n, m = held.n_rows, len(held.index)
        if self._n_kinds == 2 or not m:
            return held
        first = rng.randint(n, size=m)
        others = np.column_stack([first, (first + rng.randint(1, max(2, n), m)) % n])
        similar, weights = np.append(held.similar, ~held.similar), np.tile(held.weights, 2)
        return Pairs(np.vstack([held.index, others]), similar, n_rows=n, weights=weights)

    def _is_usable(self, split: Any) -> bool:
        n_kinds = [len(np.unique(side.similar)) for side in (split.y_train, split.y_held)]
        return n_kinds == [self._n_kinds, 2]


@documented
class Triplets(Tuples):
    """Triplets of rows (a, b, c), each saying that a is nearer to b than to c.

    Pass it as the `y` of a fit. Indexing it by row numbers keeps the ones that lie wholly inside
    those rows, and renumbers them. So scikit-learn's splitters can divide it along with X, and no
    row is shared between the two sides.

    Parameters
    ----------
    index : array-like of shape (m, 3)
        The row numbers a, b and c of each triplet, counting from 0.
    {n_rows, weights}

    Examples
    --------
    Row 0 should be nearer to row 1 than to row 2, and the learned metric agrees.

    >>> from nearwise import BoostMetric, Triplets
    >>> X = [[0, 0], [0, 5], [1, 0]]
    >>> triplets = Triplets([[0, 1, 2]], n_rows=3)
    >>> BoostMetric().fit(X, triplets).score(X, triplets)
    1.0
    """

    width, _noun, _far_ends = 3, "triplet", (0, 2)

    def comparisons(self, rng: np.random.RandomState) -> Quadruplets:
        index = self.index[:, [0, 1, 0, 2]]
        return self.passed_to(Quadruplets(index, n_rows=self.n_rows, weights=self.weights))


@documented
class Quadruplets(Tuples):
    """Quadruplets of rows (a, b, c, d), each saying that a is nearer to b than c is to d.

    Pass it as the `y` of a fit. Indexing it by row numbers keeps the ones that lie wholly inside
    those rows, and renumbers them. So scikit-learn's splitters can divide it along with X, and no
    row is shared between the two sides.

    Parameters
    ----------
    index : array-like of shape (m, 4)
        The row numbers a, b, c and d of each quadruplet, counting from 0.
    {n_rows, weights}

    Examples
    --------
    Rows 0 and 1 should be nearer to each other than rows 2 and 3, and the learned metric agrees.

    >>> from nearwise import BoostMetric, Quadruplets
    >>> X = [[0, 0], [0, 5], [1, 0], [2, 0]]
    >>> quadruplets = Quadruplets([[0, 1, 2, 3]], n_rows=4)
    >>> BoostMetric().fit(X, quadruplets).score(X, quadruplets)
    1.0
    """

    width, _noun, _far_ends = 4, "quadruplet", (2, 3)

    def comparisons(self, rng: np.random.RandomState) -> Quadruplets:
        return self


class Chunks(Supervision):
    """Groups of rows that are known to be similar.

    Unlike class labels, chunks never say that two rows differ: two groups may belong to the same
    class. Pass it as the `y` of a fit, such as that of `RCA` or `ITML`. Indexing it by row numbers
    gives the chunks of those rows, so scikit-learn's splitters can divide it along with X.

    Parameters
    ----------
    ids : array-like of shape (n_rows,)
        The group of each row, as a whole number. A negative one marks a row that is in no group.

    Examples
    --------
    >>> from nearwise import Chunks
    >>> Chunks([0, 0, -1, 1, 1])
    <2 Chunks among 5 rows>
    """

    _taken_by = "RCA"

    def __init__(self, ids: ColumnLike) -> None:
        self.ids = whole_numbers(ids, "ids")
        if self.ids.ndim != 1:
            raise ValueError(f"ids must have one number per row, not the shape {self.ids.shape}.")
        self.n_rows = len(self.ids)

    def chunks(self) -> tuple[np.ndarray, np.ndarray]:
        if np.unique(self.ids[self.ids >= 0], return_counts=True)[1].max(initial=0) < 2:
            raise ValueError("No chunk has 2 rows, so no rows are known to be similar.")
        return self.ids, np.ones(self.n_rows)

    def pairs(self, rng: np.random.RandomState, *, dissimilar: bool = False) -> Pairs:
        if dissimilar:
            self._refuse("class labels or Pairs")
        drawn = sampling.draw_pairs(self.chunks()[0], rng, dissimilar=False)
        return self.passed_to(Pairs(*drawn, n_rows=self.n_rows))

    def constraints(self) -> Pairs:
        return Pairs(sampling.links_to_first(self.ids), n_rows=self.n_rows)

    def _at(self, rows: np.ndarray) -> dict[str, Any]:
        return {"ids": self.ids[rows]}

    def agreement(self, gaps: Gaps, nearest: Nearest) -> float:
        return nearest_accuracy(self.ids, nearest)

    def validation(self, info: RowInfo, rng: np.random.RandomState) -> Validation:
        return self.pairs(rng).validation(info, rng)

    def __repr__(self) -> str:
        return f"<{len(np.unique(self.ids[self.ids >= 0]))} Chunks among {self.n_rows} rows>"
