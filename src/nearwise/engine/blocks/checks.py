"""Tall arrays and Dask arrays as blocks of rows, so that no fit copies them whole."""

import copy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise.core.devices import is_lazy, on_host
from nearwise.core.memory import require_memory
from nearwise.core.parameters import Settings
from nearwise.core.rows import Rows, check_rows, feature_names, refuse_cell
from nearwise.engine.blocks.matrix import Blocked, by_block, loaded
from nearwise.engine.blocks.runners import Threads, as_row_chunks, held_chunks, persisted

TALL = 65_000  # rows, above which fits work in blocks and sample their anchors
_MOST_COLUMNS = 4096  # Blocks need a matrix of columns by columns.


def check_blocks(
    X: Any, estimator: Any, *, reset: bool = False, tall: bool = True, keep_sparse: bool = False
) -> Rows:
    """As `check_rows`, but a Dask array comes back `Blocked`, and so do many rows if `tall`."""
    n_jobs = Settings.of(estimator).n_jobs
    if is_lazy(X):
        X = _checked_chunks(persisted(X)[0], estimator, reset=reset)
        d = X.shape[1]
        require_memory(64 * d * d, f"A Dask array of {d} columns", "Reduce the columns first.")
        return _finite(Blocked.of(*held_chunks(X, n_jobs), X.chunks[0], d), estimator)
    X = on_host(X)
    if tall and type(X) in (np.ndarray, np.memmap) and X.dtype.kind in "biuf" and _is_tall(X):
        _check_columns(X, None, estimator, reset=reset)
        runner = Threads(n_jobs, low_memory=isinstance(X, np.memmap))
        return _finite(Blocked.of(runner, [np.asarray(X)], [len(X)], X.shape[1]), estimator)
    X = check_rows(X, estimator, reset=reset)
    if tall and _is_tall(X) and not (sparse.issparse(X) and keep_sparse):
        return Blocked.of(Threads(n_jobs), [X], [X.shape[0]], X.shape[1])
    return X


def _checked_chunks(X: Any, estimator: Any, *, reset: bool) -> Any:
    names, X = getattr(X, "columns", None), as_row_chunks(X)
    _check_columns(X, names, estimator, reset=reset)
    return X


def _is_tall(X: Any) -> bool:
    return X.ndim == 2 and X.shape[0] > TALL and X.shape[1] <= _MOST_COLUMNS


def _check_columns(X: Any, names: Any, estimator: Any, *, reset: bool) -> None:
    if X.dtype.kind not in "biufO":
        raise ValueError(f"X must hold real numbers, not {X.dtype}.")
    blank = np.zeros((min(1, X.shape[0]), X.shape[1]))
    sample = blank if names is None else pd.DataFrame(blank, columns=names)
    check_rows(sample, estimator, reset=reset)


def _first_bad_cell(rows: np.ndarray) -> tuple[int, int, float] | None:
    if (is_finite := np.isfinite(rows)).all():
        return None
    row, column = divmod(int(is_finite.argmin()), rows.shape[1])
    return row, column, rows[row, column]


def _finite(X: Blocked, estimator: Any) -> Blocked:
    for (rows, _, _), cell in zip(X.blocks, by_block(X, _first_bad_cell), strict=True):
        if cell:
            row, column, value = cell
            refuse_cell(rows.start + row, column, value, feature_names(estimator))
    return X


def unblocked_if_short(X: Rows) -> Rows:
    """Once rows have been left out, the rest may be better off as a plain array."""
    is_local = isinstance(X, Blocked) and isinstance(X.runner, Threads)
    return loaded(X) if is_local and len(X) <= TALL else X


def embed_lazily(metric: Any, X: Any, width: int) -> Any:
    """`metric.transform` as a Dask array, with nothing computed."""
    X = _checked_chunks(X, metric, reset=False)
    light = copy.copy(metric)
    for name in "embedding_", "targets_":
        vars(light).pop(name, None)
    step = partial(_embed_chunk, light, width, feature_names(metric))
    return X.map_blocks(step, chunks=(X.chunks[0], (width,)), meta=np.empty((0, 0)))


def _embed_chunk(metric: Any, width: int, names: np.ndarray | None, rows: Any) -> np.ndarray:
    if not rows.shape[0]:
        return np.empty((0, width))
    return np.asarray(
        metric.transform(rows if names is None else pd.DataFrame(rows, columns=names))
    )
