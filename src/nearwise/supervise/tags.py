"""Several tags on each row. Rows are the more alike, the more of their tags they share."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise.core.rows import Rows
from nearwise.engine.hashes import duplicate_groups
from nearwise.supervise.base import Gaps, Nearest, Supervision
from nearwise.supervise.row_info import RowInfo
from nearwise.supervise.tuples import Chunks, Pairs, Quadruplets
from nearwise.supervise.validation import HeldOutRows, Scores, Split, Validation
from nearwise.supervise.values import as_values, check_length

_NEIGHBOURS, _DEPTH = 3, 8  # for the measure and for the finer score, as with classes
# Few rows still give enough triplets, and the best of a few tries is a clear one.
_FEWEST, _TRIES = 1000, 8
_COLLECTIONS = set, frozenset, list, tuple, np.ndarray


def looks_like_tags(y: Any) -> bool:
    """Whether `y` holds a collection for each row, or is a matrix of 0 and 1."""
    if sparse.issparse(y):
        return y.ndim == 2 and y.shape[1] > 1 and bool(np.isin(y.tocsr().data, (0, 1)).all())
    if (cells := as_values(y)).ndim == 1:
        return any(isinstance(cell, _COLLECTIONS) for cell in cells[:1000])
    if cells.ndim != 2 or cells.shape[1] < 2:
        return False
    kind = pd.api.types.infer_dtype(cells.ravel())
    is_binary = kind in ("boolean", "integer") and np.isin(cells, (0, 1)).all()
    return bool(is_binary or (kind == "string" and isinstance(y, list)))


class Tags(Supervision):
    """A row with no tag is unlabelled."""

    _taken_by = "ITML"

    def __init__(self, matrix: sparse.csr_array) -> None:
        self._matrix, self.n_rows = matrix, matrix.shape[0]

    @classmethod
    def read(cls, y: Any, n_rows: int) -> Tags:
        cells = y if sparse.issparse(y) else as_values(y)
        check_length(range(cells.shape[0]), n_rows)
        if sparse.issparse(y) or (cells.ndim == 2 and not isinstance(cells[0, 0], str)):
            return cls(sparse.csr_array(cells.astype(bool) != 0, dtype=float))
        # Sorted, since the order within a set changes from one process to the next.
        sets = [
            sorted(set(own), key=str) if isinstance(own, _COLLECTIONS) else [own] for own in cells
        ]
        tags, names = pd.factorize(pd.Series([tag for own in sets for tag in own], dtype=object))
        rows = np.repeat(np.arange(n_rows), list(map(len, sets)))[tags >= 0]
        entries = np.ones(len(rows)), (rows, tags[tags >= 0])
        return cls(sparse.csr_array(entries, (n_rows, len(names))))

    def chunks(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the groups of rows with the very same tags."""
        ids = np.where(self.is_known, duplicate_groups(self._matrix), -1)
        return self.passed_to(Chunks(ids)).chunks()

    def pairs(self, rng: np.random.RandomState, *, dissimilar: bool = False) -> Pairs:
        """Return pairs that share many tags, as similar, and pairs that share fewer."""
        index = self._triplets(rng)
        order = rng.permutation(2 * len(index))
        both = np.vstack([index[:, :2], index[:, ::2]])[order]
        return self.passed_to(Pairs(both, order < len(index), n_rows=self.n_rows))

    def comparisons(self, rng: np.random.RandomState) -> Quadruplets:
        index = self._triplets(rng)[:, [0, 1, 0, 2]]
        return self.passed_to(Quadruplets(index, n_rows=self.n_rows))

    def _triplets(self, rng: np.random.RandomState) -> np.ndarray:
        """For each row: the best of a few that share a tag, and the worst of a few at random."""
        rows, by_tag, own = np.flatnonzero(self.is_known), self._matrix.tocsc(), self._matrix
        anchors = np.resize(rng.permutation(rows), max(len(rows), _FEWEST) if len(rows) else 0)
        each = np.repeat(anchors, _TRIES)
        tags = own.indices[rng.randint(own.indptr[each], own.indptr[each + 1])]
        near = by_tag.indices[rng.randint(by_tag.indptr[tags], by_tag.indptr[tags + 1])]
        far = rng.choice(rows, len(each))
        high = np.where(near == each, -1, self._overlap(each, near)).reshape(-1, _TRIES)
        low = self._overlap(each, far).reshape(-1, _TRIES)
        first = _TRIES * np.arange(len(anchors))
        index = np.column_stack([anchors, near[first + high.argmax(1)], far[first + low.argmin(1)]])
        return index[high.max(axis=1) > low.min(axis=1)]

    def _overlap(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The Jaccard index of the two rows' tags."""
        shared, sizes = self._matrix[first].multiply(self._matrix[second]).sum(axis=1), self._sizes
        return shared / (sizes[first] + sizes[second] - shared)

    def _overlaps(self, rows: np.ndarray, found: np.ndarray) -> np.ndarray:
        return self._overlap(np.repeat(rows, found.shape[1]), found.ravel()).reshape(found.shape)

    @property
    def _sizes(self) -> np.ndarray:
        return np.diff(self._matrix.indptr)

    @property
    def is_known(self) -> np.ndarray:
        return self._sizes > 0

    def _at(self, rows: np.ndarray) -> dict[str, Any]:
        return {"_matrix": self._matrix[rows]}

    def usable(self, X: Rows) -> tuple[Rows, Self]:
        self._require_variety()
        return X[self.is_known], self[self.is_known]

    def _require_variety(self) -> None:
        counts, n = self._matrix.sum(axis=0), self.is_known.sum()
        if not (counts > 1).any() or not ((counts > 0) & (counts < n)).any():
            raise ValueError("Some rows must share a tag, and some must differ in their tags.")

    def agreement(self, gaps: Gaps, nearest: Nearest) -> float:
        self._require_variety()
        known = np.flatnonzero(self.is_known)
        return float(self._overlaps(known, known[nearest(known, 1)]).mean())

    def validation(self, info: RowInfo, rng: np.random.RandomState) -> Validation:
        self._require_variety()
        return _TagValidation(self, info)


class _TagValidation(Validation):
    task, measures = "tags", ("jaccard",)
    measure = f"Jaccard overlap of tags with the {_NEIGHBOURS} nearest rows"

    def score(self, split: Split, rows: HeldOutRows) -> Scores:
        overlaps = self.y._overlaps(split.held, split.train[rows.nearest(_DEPTH)])
        values, smooth = overlaps[:, :_NEIGHBOURS].mean(axis=1), overlaps.mean(axis=1)
        return Scores(values, smooth, self.weights[split.held], self.groups[split.held])
