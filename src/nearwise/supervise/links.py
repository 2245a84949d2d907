"""Judgements that link the rows of X to the rows of another collection."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from nearwise.core.hints import ColumnLike, MatrixLike, TableLike
from nearwise.supervise.base import Gaps, Nearest, Supervision
from nearwise.supervise.clicks import click_grades
from nearwise.supervise.judgements import read_index, read_stands_for, whole_numbers
from nearwise.supervise.row_info import RowInfo
from nearwise.supervise.validation import Validation


class Links(Supervision):
    """Links from the rows of X, such as queries, to the rows of another collection.

    Pass it as the `y` of `SearchAdapter.fit`, to say which documents are relevant to which queries.
    Indexing it by row numbers of X gives the links of those rows, so scikit-learn's splitters can
    divide it along with X.

    Parameters
    ----------
    index : array-like of shape (m, 2)
        For each link, a row number of X and then a row number of `to`, counting from 0.
    to : array-like, list or dict of str, or data frame
        The whole other collection, such as all the documents. It is not copied.
    grades : float or array-like of shape (m,)
        How relevant each link is, where 0 means judged not relevant. If a link is given more than
        once, its highest grade counts.
    n_rows : int
        The number of rows of X.
    itself : array-like of shape (n_rows,) or None
        For each row of X that is also in `to`, its row number there, and -1 for the other rows. A
        row gets no credit for finding itself. An exact copy is recognised without this.
    stands_for : array-like of shape (m,) or None
        How each link came to be judged, as in `Pairs`.

    Examples
    --------
    >>> from nearwise import Links
    >>> links = Links([[0, 2], [1, 0], [1, 1]], ["oak", "elm", "ash"], [1, 2, 0], n_rows=2)
    >>> links[[1]].index.tolist(), links[[1]].grades.tolist()
    ([[0, 0], [0, 1]], [2.0, 0.0])
    """

    _taken_by = "SearchAdapter"
    index: np.ndarray
    to: Any
    grades: np.ndarray
    itself: np.ndarray
    n_to: int

    def __init__(
        self,
        index: MatrixLike,
        to: TableLike,
        grades: ColumnLike = 1,
        *,
        n_rows: int,
        itself: ColumnLike | None = None,
        stands_for: ColumnLike | None = None,
    ) -> None:
        meaning = "a row number of X and one of `to` for each link"
        self.index = read_index(index, n_rows, 2, meaning)
        if isinstance(to, str) or not (hasattr(to, "shape") or hasattr(to, "__len__")):
            raise ValueError(f"`to` must be the whole other collection, not a {type(to).__name__}.")
        self.to = to
        count = to.shape[0] if hasattr(to, "shape") else len(self.to)
        if not isinstance(count, Integral):
            raise ValueError(
                "The length of `to` is unknown. For a Dask array, call compute_chunk_sizes()."
            )
        self.n_rows, self.n_to = int(n_rows), int(count)
        sizes = self.n_rows, self.n_to
        if len(outside := np.argwhere((self.index < 0) | (self.index >= sizes))):
            link, side = outside[0]
            raise ValueError(
                f"In link {link}, index {self.index[link, side]} is outside the {sizes[side]} rows "
                f"of {('X', '`to`')[side]}, which are numbered from 0."
            )
        given = np.asarray(grades)
        if given.dtype.kind not in "biuf" or given.shape not in ((), (len(self.index),)):
            raise ValueError(
                f"grades must be one number, or one for each of the {len(self.index)} links."
            )
        self.grades = np.broadcast_to(given, len(self.index)).astype(float)
        if len(bad := np.flatnonzero(~(np.isfinite(self.grades) & (self.grades >= 0)))):
            raise ValueError(
                f"A grade must be finite and at least 0, but link {bad[0]} has "
                f"{self.grades[bad[0]]}."
            )
        self.stands_for: np.ndarray = read_stands_for(stands_for, len(self.index))
        self.itself = whole_numbers(np.full(n_rows, -1) if itself is None else itself, "itself")
        if self.itself.shape != (n_rows,) or ((self.itself < -1) | (self.itself >= count)).any():
            raise ValueError(
                f"`itself` must hold a row number of `to`, or -1, for each of the {n_rows} rows."
            )

    @classmethod
    def from_clicks(
        cls,
        index: MatrixLike,
        to: TableLike,
        clicks: ColumnLike,
        *,
        n_rows: int,
        positions: ColumnLike | None = None,
        impressions: ColumnLike | None = None,
    ) -> Links:
        """Turn a log of the results that were shown, and of the clicks on them, into links.

        A link's grade is its clicks for each time that it was looked at, and so is 0 for a result
        that nobody clicked. With `positions`, a result that stood lower counts as looked at less.

        Parameters
        ----------
        index : array-like of shape (m, 2)
            For each line of the log, the row number of its query and then that of its document.
            All lines of one query should have the same row number.
        to : array-like, list of str or data frame
            All the documents.
        clicks : array-like of shape (m,)
            Whether the result was clicked, or how often.
        n_rows : int
            The number of queries.
        positions : array-like of shape (m,) or None
            The result's position in its list, counted from 0 or from 1.
        impressions : array-like of shape (m,) or None
            How often it was shown. None means once, or as often as it was clicked.

        Returns
        -------
        Links
            One link for each different query and document.

        Examples
        --------
        >>> from nearwise import Links
        >>> shown, trees = [[0, 0], [0, 1], [0, 2]], ["oak", "elm", "ash"]
        >>> links = Links.from_clicks(shown, trees, [1, 0, 1], n_rows=1, positions=[1, 2, 3])
        >>> links.grades.round(2)
        array([0.5 , 0.  , 0.75])
        """
        lines = cls(index, to, _counts(clicks, "clicks", len(np.asarray(index))), n_rows=n_rows)
        m, clicked = len(lines.index), lines.grades
        if not m:
            return lines
        shown = np.ones(m) if impressions is None else _counts(impressions, "impressions", m)
        ranks = None if positions is None else _counts(positions, "positions", m)
        different, pairs = np.unique(lines.index, axis=0, return_inverse=True)
        grades = click_grades(pairs.ravel(), clicked, np.maximum(shown, clicked), ranks)
        return cls(different, to, grades, n_rows=n_rows)

    def _at(self, rows: np.ndarray) -> dict[str, Any]:
        m = len(self.index)
        owned = sparse.csr_array((np.ones(m), (self.index[:, 0], np.arange(m))), (self.n_rows, m))
        new, links = owned[rows].nonzero()
        order = np.argsort(links, kind="stable")
        index = np.column_stack([new, self.index[links, 1]]).astype(np.intp)[order]
        kept = {"grades": self.grades[links[order]], "stands_for": self.stands_for[links[order]]}
        return {"index": index, "itself": self.itself[rows], **kept}

    def relevance(self) -> sparse.csr_array:
        """Return the grades above 0 as a matrix.

        Returns
        -------
        scipy.sparse.csr_array of shape (n_rows, len(to))
            The highest grade that was given to each link.
        """
        rows, columns = self.index[kept := self.grades > 0].T
        return highest(self.grades[kept], rows, columns, (self.n_rows, self.n_to))

    @property
    def is_known(self) -> np.ndarray:
        return np.bincount(self.index[self.grades > 0, 0], minlength=self.n_rows) > 0

    def validation(self, info: RowInfo, rng: np.random.RandomState) -> Validation:
        if self._asker not in ("SearchAdapter", Supervision._asker):
            self._refuse("supervision within one collection")
        return Validation(self, info)

    def agreement(self, gaps: Gaps, nearest: Nearest) -> float:
        self._refuse("supervision within one collection")

    def __repr__(self) -> str:
        return f"<{len(self.index)} Links from {self.n_rows} rows to {self.n_to}>"


def _counts(values: Any, name: str, m: int) -> np.ndarray:
    given = np.asarray(values)
    if given.dtype.kind not in "biuf" or given.shape != (m,) or not (given >= 0).all():
        raise ValueError(f"{name} must hold a number of at least 0 for each of the {m} lines.")
    return given.astype(float)


def highest(
    grades: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_array:
    """A matrix in which a cell that is given several times has its highest grade."""
    order = np.argsort(-grades, kind="stable")
    cells = rows[order].astype(np.int64) * shape[1] + columns[order]
    kept = order[np.unique(cells, return_index=True)[1]]
    return sparse.csr_array((grades[kept], (rows[kept], columns[kept])), shape)
