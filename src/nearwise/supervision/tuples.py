"""Judgements about rows, shaped like a `y` so that scikit-learn's splitters can cut them."""

from __future__ import annotations

import copy
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike


def _whole_numbers(values: ArrayLike, name: str) -> np.ndarray:
    array = np.asarray(values)
    is_whole = array.dtype.kind in "iu" or (
        array.dtype.kind == "f" and np.isfinite(array).all() and (array == array.round()).all()
    )
    if not is_whole:
        raise ValueError(f"{name} must hold whole numbers, but it holds {array.dtype} values.")
    return array.astype(np.intp)


class Judgements:
    """A `y` that is not one value per row, yet has a row count and can be indexed by rows."""

    n_rows: int

    @property
    def shape(self) -> tuple[int]:
        return (self.n_rows,)

    def __len__(self) -> int:
        return self.n_rows

    def _chosen(self, key: Any) -> np.ndarray:
        rows = np.arange(self.n_rows)[key]
        if rows.ndim != 1:
            raise TypeError(
                f"Index {type(self).__name__} with a slice, a mask or a list of row numbers."
            )
        return rows


class Tuples(Judgements):
    """Judgements that each name a fixed number of rows."""

    _width: ClassVar[int]
    _noun: ClassVar[str]
    index: np.ndarray
    weights: np.ndarray

    def __init__(self, index: ArrayLike, *, n_rows: int, weights: ArrayLike | None = None) -> None:
        if not isinstance(n_rows, Integral) or n_rows < 0:
            raise ValueError(f"n_rows must be the number of rows of X, not {n_rows!r}.")
        self.n_rows = int(n_rows)
        self.index = _whole_numbers(index, "index")
        if self.index.shape == (0,):
            self.index = self.index.reshape(0, self._width)
        if self.index.ndim != 2 or self.index.shape[1] != self._width:
            raise ValueError(
                f"index must have shape (m, {self._width}), with the row numbers of one "
                f"{self._noun} on each line, but its shape is {self.index.shape}."
            )
        for line, place in np.argwhere((self.index < 0) | (self.index >= n_rows))[:1]:
            raise ValueError(
                f"In {self._noun} {line}, index {self.index[line, place]} is outside the "
                f"{n_rows} rows, which are numbered from 0."
            )
        self.weights = self._one_each(1.0 if weights is None else weights, "weights").astype(float)
        for line in np.flatnonzero(~np.isfinite(self.weights) | (self.weights < 0))[:1]:
            raise ValueError(
                f"weights must be finite and not negative, but {self._noun} {line} has "
                f"{self.weights[line]}."
            )

    def _one_each(self, values: ArrayLike, name: str) -> np.ndarray:
        array = np.asarray(values)
        if array.shape not in ((), (len(self.index),)):
            raise ValueError(
                f"{name} must have one value for each of the {len(self.index)} {self._noun}s, "
                f"but its shape is {array.shape}."
            )
        return np.broadcast_to(array, len(self.index))

    def __getitem__(self, key: Any) -> Self:
        """Keep the judgements that lie wholly inside these rows, renumbered to match them."""
        rows = self._chosen(key)
        new_numbers = np.full(self.n_rows, -1)
        distinct, first_places = np.unique(rows, return_index=True)
        new_numbers[distinct] = first_places
        part = self._subset(new_numbers[self.index].min(axis=1) >= 0)
        part.index, part.n_rows = new_numbers[part.index], len(rows)
        return part

    def _subset(self, kept: np.ndarray | slice) -> Self:
        part = copy.copy(self)
        part.index, part.weights = self.index[kept], self.weights[kept]
        return part

    def __repr__(self) -> str:
        return f"<{len(self.index)} {type(self).__name__} among {self.n_rows} rows>"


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

    _width, _noun = 2, "pair"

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


class Triplets(Tuples):
    """Rows (a, b, c), where a is nearer to b than to c. The rest is as for `Pairs`."""

    _width, _noun = 3, "triplet"


class Quadruplets(Tuples):
    """Rows (a, b, c, d), where a is nearer to b than c is to d. The rest is as for `Pairs`."""

    _width, _noun = 4, "quadruplet"


class Chunks(Judgements):
    """Groups of rows known to be alike, as one id for each row. A negative id is in no group.

    Unlike classes, two groups may well be of the same kind.
    """

    def __init__(self, ids: ArrayLike) -> None:
        self.ids = _whole_numbers(ids, "ids")
        if self.ids.ndim != 1:
            raise ValueError(f"ids must have one number per row, not the shape {self.ids.shape}.")
        self.n_rows = len(self.ids)

    def __getitem__(self, key: Any) -> Self:
        return type(self)(self.ids[self._chosen(key)])

    def __repr__(self) -> str:
        return f"<{len(np.unique(self.ids[self.ids >= 0]))} Chunks among {self.n_rows} rows>"
