"""Embeddings that start from distances, which are either given or measured between rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import pairwise_distances
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, validate_data

from nearwise.embeddings.base import Embedding
from nearwise.engine.memory import require_memory
from nearwise.engine.workers import spans
from nearwise.learners.inputs import random_stream
from nearwise.learners.parameters import one_of

EXACT_UP_TO = 4000  # rows, for n_landmarks="auto"
_ROUNDING = 1e-6  # of the largest distance


def choose_landmarks(model: Any, n: int, usual: int, n_tables: int) -> np.ndarray:
    """Row numbers in rising order. The fit holds `n_tables` arrays of landmarks by landmarks."""
    count = model.n_landmarks or n
    if count == "auto":
        count = n if n <= EXACT_UP_TO else max(usual, 4 * model.n_components)
    count = min(count, n)
    if count <= model.n_components and count < n:
        raise ValueError(f"n_landmarks={count} must be above n_components={model.n_components}.")
    require_memory(
        8 * n_tables * count**2,
        f"{type(model).__name__} on the distances between {count:,} rows",
        f"Set n_landmarks={usual}.",
    )
    if count == n:
        return np.arange(n)
    return np.sort(random_stream(model.random_state).choice(n, count, replace=False))


def check_distances(D: np.ndarray, names: Any = None) -> np.ndarray:
    """Refuse what is no table of distances. Where one half has a gap, the other half fills it."""

    def entry(i: int, j: int) -> str:
        return f"({i}, {j})" if names is None else f"({names[i]}, {names[j]})"

    if D.shape[0] != D.shape[1]:
        raise ValueError(f"A table of distances must be square, but its shape is {D.shape}.")
    _check_not_negative(D)
    largest = np.nanmax(D, initial=0)
    for i in np.flatnonzero(D.diagonal() > _ROUNDING * largest)[:1]:
        raise ValueError(
            f"The diagonal is not zero: entry {entry(i, i)} is {D[i, i]:.6g}. This looks like a "
            "similarity matrix. Turn it into distances first."
        )
    gaps = np.abs(D - D.T)
    i, j = divmod(int(np.nan_to_num(gaps, copy=False).argmax()), len(D))
    if gaps[i, j] > _ROUNDING * largest:
        raise ValueError(
            f"The distances are not symmetric: entry {entry(i, j)} is {D[i, j]:.6g} but "
            f"{entry(j, i)} is {D[j, i]:.6g}. Mend that, or average the two halves."
        )
    if not largest:
        raise ValueError("The table holds no distance above 0.")
    D = np.fmax(D, D.T, out=gaps)
    np.fill_diagonal(D, 0)
    return D


def _check_not_negative(D: np.ndarray) -> None:
    if (D < 0).any():
        i, j = divmod(int((D < 0).argmax()), D.shape[1])
        raise ValueError(f"Negative values in data: the distance ({i}, {j}) is {D[i, j]:.6g}.")


class DistanceEmbedding(Embedding):
    metric: str
    landmarks_: np.ndarray
    landmark_rows_: np.ndarray | None
    _own_rules: ClassVar = Embedding._own_rules | {
        "metric": one_of("euclidean", "manhattan", "chebyshev", "cosine", "precomputed")
    }
    _takes_gaps: ClassVar = False

    def _read(self, X: Any, *, reset: bool = False) -> np.ndarray:
        if self.metric != "precomputed":
            return self._rows(X, reset=reset)
        D = check_array(X, dtype=float, ensure_all_finite="allow-nan", input_name="X")
        _check_not_negative(D)
        if reset:
            self._check_count(len(D))
        if not self._takes_gaps and np.isnan(D).any():
            i, j = divmod(int(np.isnan(D).argmax()), D.shape[1])
            raise ValueError(
                f"Entry ({i}, {j}) is NaN, and {type(self).__name__} needs every distance. "
                "MDS takes missing ones."
            )
        validate_data(self, X, reset=reset, skip_check_array=True)
        return check_distances(D) if reset else D

    def _take_landmarks(self, X: np.ndarray, usual: int, n_tables: int) -> np.ndarray:
        """Choose them, and return the distances among them."""
        self.landmarks_ = choose_landmarks(self, len(X), usual, n_tables)
        self.landmark_rows_ = None if self.metric == "precomputed" else X[self.landmarks_]
        D = np.empty((len(self.landmarks_),) * 2)
        for rows, block in self._to_landmarks(X if len(D) == len(X) else X[self.landmarks_]):
            D[rows] = block
        if not np.nanmax(D):
            raise ValueError(f"All {len(D)} landmarks are 0 apart. Raise n_landmarks.")
        return D

    def _to_landmarks(self, X: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        for rows in spans(len(X), 1 + (1 << 21) // len(self.landmarks_)):
            if self.landmark_rows_ is None:
                yield rows, X[rows].take(self.landmarks_, axis=1)
            elif self.metric == "euclidean":
                yield rows, _euclidean(X[rows], self.landmark_rows_)
            else:
                yield rows, pairwise_distances(X[rows], self.landmark_rows_, metric=self.metric)

    def __sklearn_tags__(self) -> Tags:
        tags, is_table = super().__sklearn_tags__(), self.metric == "precomputed"
        tags.input_tags.pairwise = tags.input_tags.positive_only = is_table
        tags.input_tags.sparse = not is_table
        tags.input_tags.allow_nan = is_table and self._takes_gaps
        return tags


def _euclidean(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """By a matrix product, except for the rows so close that it would leave only rounding."""
    centre = np.median(B[:: 1 + len(B) // 128], axis=0)
    A, B = A - centre, B - centre
    sizes = np.vecdot(A, A)[:, None]
    D = A @ (-2 * B.T)
    D += sizes
    D += np.vecdot(B, B)
    close = np.argwhere(1e-6 * sizes >= D)
    for part in spans(len(close), 1 + (1 << 20) // A.shape[1]):
        i, j = close[part].T
        D[i, j] = np.vecdot(gap := A[i] - B[j], gap)
    return np.sqrt(D, out=D)
