"""Embeddings that start from distances, which are either given or measured between rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.metrics import pairwise_distances
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, validate_data

from nearwise.core.devices import on_host
from nearwise.core.memory import require_memory
from nearwise.core.parameters import Settings, one_of
from nearwise.core.rows import random_stream
from nearwise.core.workers import Workers, spans
from nearwise.engine.lookup import SMALLEST_SPREAD

EXACT_UP_TO = 4000  # rows, for n_landmarks="auto"
METRIC = one_of("euclidean", "manhattan", "chebyshev", "cosine", "precomputed")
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
    _check_range(D)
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


def read_rows_or_distances(
    model: Any, X: Any, *, reset: bool = False, gaps: bool = False
) -> np.ndarray:
    if model.metric != "precomputed":
        return model._rows(X, reset=reset)
    D = check_array(X := on_host(X), dtype=float, ensure_all_finite="allow-nan", input_name="X")
    _check_range(D)
    if reset:
        model._check_count(len(D))
    if not gaps and np.isnan(D).any():
        i, j = divmod(int(np.isnan(D).argmax()), D.shape[1])
        raise ValueError(
            f"Entry ({i}, {j}) is NaN, and {type(model).__name__} needs every distance. "
            "MDS takes missing ones."
        )
    validate_data(model, X, reset=reset, skip_check_array=True)
    return check_distances(D) if reset else D


def take_landmarks(model: Any, X: np.ndarray, usual: int, n_tables: int) -> np.ndarray:
    """Set `landmarks_` and `landmark_rows_`, and return the distances among them."""
    model.landmarks_ = choose_landmarks(model, len(X), usual, n_tables)
    model.landmark_rows_ = None if model.metric == "precomputed" else X[model.landmarks_]
    D = np.empty((len(model.landmarks_),) * 2)
    marked = X if len(D) == len(X) else X[model.landmarks_]

    def fill(rows: slice) -> None:
        D[rows] = _from_landmarks(model, marked[rows])

    with Workers(Settings.of(model).n_jobs) as workers:
        workers.map(fill, spans(len(D), 512))
    if not np.nanmax(D):
        raise ValueError(f"All {len(D)} landmarks are 0 apart. Raise n_landmarks.")
    return D


def to_landmarks(model: Any, X: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    for rows in spans(len(X), 1 + (1 << 21) // len(model.landmarks_)):
        yield rows, _from_landmarks(model, X[rows])


def _from_landmarks(model: Any, X: np.ndarray) -> np.ndarray:
    if model.landmark_rows_ is None:
        return X.take(model.landmarks_, axis=1)
    if model.metric == "euclidean":
        return _euclidean(X, model.landmark_rows_)
    return pairwise_distances(X, model.landmark_rows_, metric=model.metric)


def with_distance_tags(tags: Tags, metric: str, *, gaps: bool) -> Tags:
    is_table = metric == "precomputed"
    tags.input_tags.pairwise = tags.input_tags.positive_only = is_table
    tags.input_tags.sparse, tags.input_tags.allow_nan = not is_table, is_table and gaps
    return tags


def _euclidean(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """By a matrix product, except for the rows so close that it would leave only rounding."""
    centre = np.median(B[:: 1 + len(B) // 128], axis=0)
    A, B = A - centre, B - centre
    sizes = np.vecdot(A, A)[:, None]
    D = (-2 * A) @ B.T
    D += sizes
    D += np.vecdot(B, B)
    close = np.flatnonzero(1e-6 * sizes >= D)
    for part in spans(len(close), 1 + (1 << 20) // A.shape[1]):
        i, j = np.divmod(close[part], len(B))
        D[i, j] = np.vecdot(gap := A[i] - B[j], gap)
    return np.sqrt(D, out=D)
