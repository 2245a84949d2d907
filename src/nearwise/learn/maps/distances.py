"""Embeddings that start from distances, given or measured, and classical scaling of those."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.sparse.linalg import eigsh
from sklearn.metrics import pairwise_distances
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, validate_data

from nearwise.core.devices import on_host
from nearwise.core.memory import require_memory
from nearwise.core.notices import warn
from nearwise.core.parameters import Settings, one_of
from nearwise.core.rows import random_stream
from nearwise.core.workers import Workers, spans
from nearwise.engine.lookup import SMALLEST_SPREAD
from nearwise.learn.maps.base import Embedding, principal_axes, with_columns

EXACT_UP_TO = 4000  # rows, for n_landmarks="auto"; their table of distances takes 128 MB
_USUAL_LANDMARKS = 1000  # Their table of distances is then quick to solve.
_METRIC = one_of("euclidean", "manhattan", "chebyshev", "cosine", "precomputed")
_ROUNDING = 1e-6  # of the largest distance

SPECTRUM_LENGTH = 12  # the fewest eigenvalues to keep, for `estimate_dimension`
# Rows. A whole spectrum takes cubic time, so it is found only for few.
_DENSE_UP_TO, _SHARE_ROWS = 600, 1000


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
    _check_range(D)
    largest = np.nanmax(D, initial=0)
    if (is_wrong := D.diagonal() > _ROUNDING * largest).any():
        i = int(is_wrong.argmax())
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
    if largest < SMALLEST_SPREAD:
        raise ValueError("The distances are so small that their squares would underflow.")
    D = np.fmax(D, D.T, out=gaps)
    np.fill_diagonal(D, 0)
    return D


def _check_range(D: np.ndarray) -> None:
    if (D < 0).any():
        i, j = divmod(int((D < 0).argmax()), D.shape[1])
        raise ValueError(f"Negative values in data: the distance ({i}, {j}) is {D[i, j]:.6g}.")
    if (D >= 1e150).any():
        raise ValueError("The distances are so large that their squares would overflow.")


class DistanceEmbedding(Embedding):
    """A map that is drawn from the distances to landmarks, as its `metric` gives them."""

    _takes_gaps: ClassVar[bool] = False
    _own_rules: ClassVar = Embedding._own_rules | {"metric": _METRIC}

    def _rows(self, X: Any, *, reset: bool = False) -> np.ndarray:
        if self.metric != "precomputed":
            return super()._rows(X, reset=reset)
        D = check_array(X := on_host(X), dtype=float, ensure_all_finite="allow-nan", input_name="X")
        _check_range(D)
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

    def _take_landmarks(self, X: np.ndarray, n_tables: int) -> np.ndarray:
        """Set `landmarks_` and `landmark_rows_`, and return the distances among them."""
        self.landmarks_ = choose_landmarks(self, len(X), _USUAL_LANDMARKS, n_tables)
        self.landmark_rows_ = None if self.metric == "precomputed" else X[self.landmarks_]
        D = np.empty((len(self.landmarks_),) * 2)
        marked = X if len(D) == len(X) else X[self.landmarks_]

        def fill(rows: slice) -> None:
            D[rows] = self._from_landmarks(marked[rows])

        with Workers(Settings.of(self).n_jobs) as workers:
            if self.metric == "euclidean":
                centred = marked - _centre_of(marked)
                workers.map(partial(_fill_both_halves, D, centred), spans(len(D), 256))
            else:
                workers.map(fill, spans(len(D), 512))
        if not np.nanmax(D):
            raise ValueError(f"All {len(D)} landmarks are 0 apart. Raise n_landmarks.")
        return D

    def _to_landmarks(self, X: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        for rows in spans(len(X), 1 + (1 << 21) // len(self.landmarks_)):
            yield rows, self._from_landmarks(X[rows])

    def _from_landmarks(self, X: np.ndarray) -> np.ndarray:
        if self.landmark_rows_ is None:
            return X.take(self.landmarks_, axis=1)
        if self.metric == "euclidean":
            centre = _centre_of(self.landmark_rows_)
            return _euclidean(X - centre, self.landmark_rows_ - centre)
        return pairwise_distances(X, self.landmark_rows_, metric=self.metric)

    def __sklearn_tags__(self) -> Tags:
        tags, is_table = super().__sklearn_tags__(), self.metric == "precomputed"
        tags.input_tags.pairwise = tags.input_tags.positive_only = is_table
        tags.input_tags.sparse = not is_table
        tags.input_tags.allow_nan = is_table and self._takes_gaps
        return tags


def _centre_of(X: np.ndarray) -> np.ndarray:
    return np.median(X[:: 1 + len(X) // 128], axis=0)


def _fill_both_halves(D: np.ndarray, X: np.ndarray, rows: slice) -> None:
    block = _euclidean(X[rows], X[rows.start :])
    D[rows, rows.start :], D[rows.stop :, rows] = block, block[:, len(block) :].T


def _euclidean(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """By a product of centred rows, except for those so close that it would leave only rounding."""
    sizes = np.vecdot(A, A)[:, None]
    D = (-2 * A) @ B.T
    D += sizes
    D += np.vecdot(B, B)
    close = np.flatnonzero(1e-6 * sizes >= D)
    for part in spans(len(close), 1 + (1 << 20) // A.shape[1]):
        i, j = np.divmod(close[part], len(B))
        D[i, j] = np.vecdot(gap := A[i] - B[j], gap)
    return np.sqrt(D, out=D)


class Scaling(NamedTuple):
    """Distances d to the landmarks map to ``d**2 @ projection + offset``."""

    projection: np.ndarray
    offset: np.ndarray
    eigenvalues: np.ndarray

    def turned_to(self, Y: np.ndarray) -> Scaling:
        """Centre and turn the map onto the main axes of the rows that it placed at `Y`."""
        mean, count = Y.mean(axis=0), np.count_nonzero(self.projection.any(axis=0))
        turn = np.eye(Y.shape[1])
        turn[:count, :count] = principal_axes((Y - mean)[:, :count])[1]
        return Scaling(self.projection @ turn, (self.offset - mean) @ turn, self.eigenvalues)


def scale(D: np.ndarray, n_components: int, n_values: int | None = None) -> Scaling:
    """Columns for which no eigenvalue is above 0 are 0. Fewer `n_values` take less time.

    Distances in float32 give a rough map, which is enough for a start.
    """
    n, unit = len(D), D.max()
    B, means = _products(D / unit)
    count = min(n, n_values or max(n_components + 1, SPECTRUM_LENGTH))
    if n <= _DENSE_UP_TO or count > n / 8:
        values, vectors = np.linalg.eigh(B)
    else:
        start, tol = np.random.default_rng(0).normal(size=n), 1e-11 if B.itemsize > 4 else 1e-4
        values, vectors = eigsh(B, count, which="LA", v0=start.astype(B.dtype), tol=tol)
    values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
    real = values > 1e-11 * values[0]
    projection = with_columns(vectors[:, real] / np.sqrt(values[real]) / -2, n_components)
    return Scaling(projection / unit, -unit * means @ projection, values * unit**2)


def _products(D: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Overwrite distances with centred inner products. Also return the mean squared distances."""
    D *= D
    means = D.mean(axis=0)
    D -= means
    D -= (means - means.mean())[:, None]
    D *= -0.5
    return D, means


def negative_share(D: np.ndarray) -> float:
    """The share of the spectrum that no Euclidean map can show, among at most 1,000 rows."""
    stride = -(-len(D) // _SHARE_ROWS)
    values = np.linalg.eigvalsh(_products(D[::stride, ::stride] / D.max())[0])
    return float(-values[values < -1e-11 * values[-1]].sum() / (np.abs(values).sum() or 1)) + 0.0


def warn_of_empty_columns(model: Any, cause: str = "") -> None:
    count = np.count_nonzero(model.embedding_.any(axis=0))
    if count < model.n_components:
        warn(
            f"Only {count} eigenvalue(s) are positive, so {type(model).__name__} left the rest of "
            f"its {model.n_components} columns at zero.{cause}"
        )
