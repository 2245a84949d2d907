"""What pairs, triplets and quadruplets share, and how they are held out."""

from __future__ import annotations

import copy
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from nearwise.core.hints import ColumnLike, MatrixLike
from nearwise.core.notices import warn
from nearwise.engine.hashes import equal_rows
from nearwise.engine.interface import EdgeList, PairEdges
from nearwise.supervise import validation
from nearwise.supervise.base import Gaps, Held, Nearest, Supervision
from nearwise.supervise.row_info import RowInfo
from nearwise.supervise.validation import N_FOLDS, HeldOutRows, Scores, Split, Validation

_HELD_SHARE = 0.38  # of the judged rows; a judgement that straddles the two sides is lost
_PLENTY = 600  # judgements


def whole_numbers(values: ColumnLike, name: str) -> np.ndarray:
    array = np.asarray(values)
    is_round = array.dtype.kind == "f" and (np.isfinite(array) & (array == array.round())).all()
    if not (is_round or array.dtype.kind in "iu"):
        raise ValueError(f"{name} must hold whole numbers, but it holds {array.dtype} values.")
    return array.astype(np.intp)


def read_index(index: MatrixLike, n_rows: int, width: int, meaning: str) -> np.ndarray:
    """`meaning` says, for an error, what `index` should hold."""
    if not isinstance(n_rows, Integral) or n_rows < 0:
        raise ValueError(f"n_rows must be the number of rows of X, not {n_rows!r}.")
    array = whole_numbers(index, "index")
    if array.shape != (0,) and array.shape[1:] != (width,):
        raise ValueError(
            f"index must have shape (m, {width}), with {meaning}, but its shape is {array.shape}."
        )
    return array.reshape(-1, width)


def read_stands_for(values: ColumnLike | None, count: int) -> np.ndarray:
    array = np.full(count, np.nan) if values is None else np.asarray(values, float)
    if array.shape != (count,) or (array < 0).any() or np.isinf(array).any():
        raise ValueError(f"stands_for must have NaN, 0 or a count for each of the {count} pairs.")
    return array


class Tuples(Supervision):
    """Judgements that each name a fixed number of rows. Unless they are pairs, they compare two."""

    width: ClassVar[int]
    _noun: ClassVar[str]
    _far_ends: ClassVar[tuple[int, int]]
    """The columns of `index` that name the last pair of each judgement."""
    _taken_by = "BoostMetric"
    index: np.ndarray
    weights: np.ndarray

    def __init__(
        self, index: MatrixLike, *, n_rows: int, weights: ColumnLike | None = None
    ) -> None:
        meaning = f"the row numbers of one {self._noun} in each of its rows"
        self.index, self.n_rows = read_index(index, n_rows, self.width, meaning), int(n_rows)
        if len(outside := np.argwhere((self.index < 0) | (self.index >= n_rows))):
            raise ValueError(
                f"In {self._noun} {outside[0, 0]}, index {self.index[*outside[0]]} is outside the "
                f"{n_rows} rows, which are numbered from 0."
            )
        self.weights = self._one_each(1.0 if weights is None else weights, "weights").astype(float)
        if len(bad := np.flatnonzero(~np.isfinite(self.weights) | (self.weights < 0))):
            raise ValueError(
                f"weights must be finite and not negative, but {self._noun} {bad[0]} has "
                f"{self.weights[bad[0]]}."
            )

    def _one_each(self, values: ColumnLike, name: str) -> np.ndarray:
        array = np.asarray(values)
        if array.shape not in ((), (len(self.index),)):
            raise ValueError(
                f"{name} must have one value for each of the {len(self.index)} {self._noun}s, "
                f"but its shape is {array.shape}."
            )
        return np.broadcast_to(array, len(self.index))

    def _at(self, rows: np.ndarray) -> dict[str, Any]:
        """The judgements that lie wholly inside these rows, renumbered to match them."""
        new_numbers = np.full(self.n_rows, -1)
        distinct, firsts = np.unique(rows, return_index=True)
        new_numbers[distinct] = firsts
        part = self.subset(new_numbers[self.index].min(axis=1) >= 0)
        return vars(part) | {"index": new_numbers[part.index], "n_rows": len(rows)}

    def subset(self, kept: np.ndarray | slice) -> Self:
        """Return some of the judgements, with the rows numbered as before.

        Parameters
        ----------
        kept : ndarray or slice
            The judgements to keep, as a mask, their numbers or a slice.

        Returns
        -------
        Pairs, Triplets or Quadruplets
            Those judgements, as an object of the same class.
        """
        part = copy.copy(self)
        part.index, part.weights = self.index[kept], self.weights[kept]
        return part

    def usable(self, X: Held) -> tuple[Held, Self]:
        equal = equal_rows(X, self.index[:, self._far_ends]) & (self.weights > 0)
        if len(impossible := np.flatnonzero(equal & self.wants_apart)):
            more = f" and {len(impossible) - 1} more" if len(impossible) > 1 else ""
            warn(
                f"Skipped {self._noun} {impossible[0]}{more}, because no metric can separate two "
                "equal rows."
            )
        kept = (self.weights > 0) & ~equal
        return X, self if kept.all() else self.subset(kept)

    @property
    def wants_apart(self) -> np.ndarray:
        """Whether each judgement asks for two rows to be far apart."""
        return np.ones(len(self.index), bool)

    def require_some(self) -> None:
        """Raise a `ValueError` if there are no judgements."""
        if not len(self.index):
            raise ValueError(
                f"{self._asker} got no {self._noun} with a weight above 0 and rows that differ."
            )

    def edges(self) -> EdgeList:
        """Return these judgements as edges, to which `nearwise.base.EdgeObjective` applies a loss.

        For m pairs, the loss is given their m squared distances, and a block that holds their
        `weights` and, as `y`, which of them are similar. For m triplets or quadruplets it is given
        an array of shape (2, m), with the pairs that should be nearer first, and `weights` that
        sum to 1.

        Returns
        -------
        list
            The edges, in one block.
        """
        self.require_some()
        keys = [self.index[:, ends] @ [self.n_rows, 1] for ends in ((0, 1), self._far_ends)]
        distinct, inverse = np.unique(np.concatenate(keys), return_inverse=True)
        pairs = np.column_stack(np.divmod(distinct, self.n_rows))
        return [PairEdges(pairs, self.weights / self.weights.sum(), None, inverse.reshape(2, -1))]

    def _agreements(self, gaps: Gaps) -> tuple[np.ndarray, np.ndarray]:
        """For each judgement a value and a weight, whose weighted mean is the score."""
        far = gaps(self.index[:, self._far_ends])
        return (1 + np.sign(far - gaps(self.index[:, :2]))) / 2, self.weights

    def agreement(self, gaps: Gaps, nearest: Nearest | None = None) -> float:
        if not self.weights.any():
            raise ValueError(f"There are no {type(self).__name__} among these rows to score.")
        values, weights = self._agreements(gaps)
        return float(np.average(values, weights=weights))

    def validation(self, info: RowInfo, rng: np.random.RandomState) -> Validation:
        return TupleValidation(self.subset(self.weights > 0), info)

    def __repr__(self) -> str:
        return f"<{len(self.index)} {type(self).__name__} among {self.n_rows} rows>"


class TupleValidation(Validation):
    task, too_few = "comparisons", ("judgements", "more (20 usually suffice)", "ITML")
    measures: tuple[str, ...] = ("accuracy",)

    def __init__(self, y: Tuples, info: RowInfo) -> None:
        if info.weights is not None:  # A judgement weighs as the geometric mean of its rows.
            y = copy.copy(y)
            y.weights = y.weights * info.weights[y.index].prod(axis=1) ** (1 / y.width)
            y = y.subset(y.weights > 0)
        super().__init__(y, info)
        self.measure = f"share of {y._noun}s in order"

    def splits(
        self, rows: np.ndarray, count: int, rng: np.random.RandomState, *, final: bool = False
    ) -> list[Split]:
        """By rows. Only the race, and only on few judgements, lets the two sides share rows."""
        if self.info.times is not None:
            forward = self._forward_splits(rows, min(count, N_FOLDS), rng)
            scored = (split._replace(y_held=self.to_score(split.y_held, rng)) for split in forward)
            return list(filter(self._is_usable, scored))
        y, splits = self.y[rows], []
        for number in range(count):
            if (
                final
                or len(y.index) >= _PLENTY
                or self.info.groups is not None
                or self.tests_new_classes
            ):
                # A few draws, since one may leave a side without a kind of pair.
                tries = (self._by_rows(rows, y, rng) for _ in range(20))
                splits += [next(filter(self._is_usable, tries), None)]
                continue
            if number % N_FOLDS == 0:
                folds = validation.balanced_folds(y.wants_apart, N_FOLDS, rng)
            held = folds == number % N_FOLDS
            splits += [Split(rows, rows, y.subset(~held), self.to_score(y.subset(held), rng))]
        return [split for split in splits if split and self._is_usable(split)]

    def _by_rows(self, rows: np.ndarray, y: Tuples, rng: np.random.RandomState) -> Split:
        # The rows of whole judgements, so that sparse judgements are seldom cut in two.
        in_turn = self.groups[rows][y.index[rng.permutation(len(y.index))]].ravel()
        met = in_turn[np.sort(np.unique(in_turn, return_index=True)[1])]
        held = np.isin(self.groups[rows], met[: int(np.ceil(_HELD_SHARE * len(met)))])
        return Split(rows[~held], rows[held], y[~held], self.to_score(y[held], rng))

    def to_score(self, held: Any, rng: np.random.RandomState) -> Tuples:
        return held

    def _is_usable(self, split: Any) -> bool:
        return bool(len(split.y_train.index) and len(split.y_held.index))

    def learned_from(self, rng: np.random.RandomState) -> None:
        return None

    def size(self, split: Any) -> int:
        return len(split.y_train.index)

    def sample(self, rows: np.ndarray, most: int, rng: np.random.RandomState) -> np.ndarray:
        return rows

    def score(self, split: Split, rows: HeldOutRows) -> Scores:
        values, weights = split.y_held._agreements(rows.gaps)
        groups = self.groups[split.held][split.y_held.index[:, :2]].min(axis=1)
        return Scores(values, values, weights, groups)
