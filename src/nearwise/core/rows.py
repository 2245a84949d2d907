"""Checks on the X that users pass."""

from functools import partial
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from scipy import sparse
from sklearn.utils.validation import check_array, check_random_state, validate_data

from nearwise.core.devices import is_lazy, on_host
from nearwise.core.memory import require_memory

Rows = Any
"""A float32 or float64 matrix: a NumPy array, a SciPy CSR array, or for some learners `Blocked`."""
_FLOATS = np.dtype(np.float64), np.dtype(np.float32)
_LARGEST = 1e150  # Squares overflow float64 from 1e154, and a distance sums many of them.


def in_memory(values: Any) -> Any:
    """A Dask collection computed, a tensor as an array, and anything else as it is."""
    return values.compute() if is_lazy(values) else on_host(values)


def as_pandas(X: Any) -> Any:
    """Another library's data frame or series as that of pandas, and anything else as it is."""
    if X is None or isinstance(X, np.ndarray | pd.DataFrame | pd.Series | list) or is_lazy(X):
        return X
    import narwhals
    import pyarrow

    if isinstance(X, pyarrow.Array):  # which narwhals does not know
        return X.to_pandas()
    if isinstance(X, pyarrow.Table | pyarrow.RecordBatch):
        return exact_frame(X)
    if narwhals.dependencies.is_polars_lazyframe(X):
        raise ValueError("X is a polars LazyFrame, but its rows are needed. Pass X.collect().")
    wrapped = narwhals.from_native(X, eager_only=True, allow_series=True, pass_through=True)
    if not isinstance(wrapped, narwhals.DataFrame):
        return wrapped.to_pandas() if isinstance(wrapped, narwhals.Series) else X
    frame = wrapped.to_pandas()
    for name, dtype in wrapped.schema.items():
        if dtype.is_integer() and frame[name].dtype.kind == "f":
            frame[name] = exact_frame(wrapped.select(name).to_arrow())[name].array
    return frame


def exact_frame(table: Any, **options: Any) -> pd.DataFrame:
    """An Arrow table in pandas. Beside an empty cell, Arrow would round whole numbers to floats."""
    import pyarrow

    nullable = {
        column.type: pd.UInt64Dtype() if column.type == pyarrow.uint64() else pd.Int64Dtype()
        for column in table.columns
        if pyarrow.types.is_integer(column.type) and column.null_count
    }
    return table.to_pandas(types_mapper=nullable.get, integer_object_nulls=True, **options)


def check_rows(X: Any, estimator: Any = None, *, reset: bool = False) -> Rows:
    """Return `X` as finite floats, with the columns that `estimator` was fitted on."""
    if not reset and _is_plain(X, estimator):  # scikit-learn's checks take longer than a search.
        _check_finite(X, None)
        return X
    if is_lazy(X := as_pandas(on_host(X))):
        raise ValueError(
            "X is a Dask collection, but its rows are needed in memory. Pass X.compute(). Most "
            "linear learners, such as NCA, LMNN and ITML, can fit without that."
        )
    if isinstance(X, pd.DataFrame):
        for position, (name, dtype) in enumerate(X.dtypes.items()):
            if dtype.kind in "mM" or (dtype.kind == "O" and _holds_text(X.iloc[:, position])):
                raise ValueError(
                    f"Column {name!r} does not hold numbers. Encode the table with TableEncoder, "
                    "or drop the column."
                )
    elif np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(float), np.nan)
    validate = check_array if estimator is None else partial(validate_data, estimator, reset=reset)
    X = validate(X, accept_sparse="csr", dtype=list(_FLOATS), ensure_all_finite=False)
    if sparse.issparse(X):
        X = sparse.csr_array(X, copy=True)
        X.sum_duplicates()
    _check_finite(X, feature_names(estimator))
    return X


def _is_plain(X: Any, estimator: Any) -> bool:
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in _FLOATS):
        return False
    width = X.shape[1] if estimator is None else getattr(estimator, "n_features_in_", None)
    return width == X.shape[1] and feature_names(estimator) is None


def feature_names(estimator: Any) -> np.ndarray | None:
    """The names of the columns that `estimator` was fitted on, if they had any."""
    return getattr(estimator, "feature_names_in_", None)


def _holds_text(column: pd.Series) -> bool:
    return bool((pd.to_numeric(column, errors="coerce").isna() & column.notna()).any())


def _check_finite(X: Rows, names: np.ndarray | None) -> None:
    values = X.data if sparse.issparse(X) else X
    if not values.size or (np.isfinite(values.min()) and np.isfinite(values.max())):
        return
    first = int(np.argmin(np.isfinite(values)))
    if sparse.issparse(X):
        row, column = np.searchsorted(X.indptr, first, side="right") - 1, X.indices[first]
    else:
        row, column = divmod(first, X.shape[1])
    refuse_cell(row, column, X[row, column], names)


def refuse_cell(row: Any, column: Any, value: float, names: np.ndarray | None) -> NoReturn:
    raise ValueError(
        f"X contains {'NaN' if np.isnan(value) else 'infinity'} at row {row}, column "
        f"{column}{'' if names is None else f' ({names[column]!r})'}. Fill or drop such cells."
    )


def densified(X: Rows) -> np.ndarray:
    require_memory(
        32 * X.shape[0] * X.shape[1],
        f"Working on {X.shape[0]} rows of {X.shape[1]} columns",
        "Reduce the columns first, with PCA(n_components=...).",
    )
    return X.toarray() if sparse.issparse(X) else X


def check_size(E: np.ndarray) -> None:
    if E.size and not max(float(E.max()), -float(E.min())) < _LARGEST:
        row = np.argmin(np.abs(E).max(axis=1).astype(float) < _LARGEST)
        raise ValueError(f"Row {row} of X is so large that its distances would overflow.")


def checked_coordinates(X: Any) -> np.ndarray:
    """Dense rows whose distances are finite. For one plain row, a single test is enough."""
    if not (_is_plain(X, None) and len(X) == 1 and float(np.abs(X).max()) < _LARGEST):
        check_size(X := densified(check_rows(X)))
    return X


def check_paired(A: Rows, B: Rows) -> None:
    if A.shape[0] != B.shape[0]:
        raise ValueError(
            f"A has {A.shape[0]} rows and B has {B.shape[0]}, so they do not pair up. "
            "The pairwise methods compare every row with every other."
        )


def random_stream(seed: Any) -> np.random.RandomState:
    # Never NumPy's global stream, which is the user's.
    return np.random.RandomState() if seed is None else check_random_state(seed)


def sample_of(n_rows: int, most: int) -> np.ndarray:
    """The same rows every time, in a random order."""
    return np.random.default_rng(0).choice(n_rows, min(n_rows, most), replace=False)


def as_texts(X: Any) -> list[str] | None:
    """A string for each row, with "" for a missing one, or None if `X` does not hold text.

    The text columns of a data frame, such as a title and a body, are joined, without its ids.
    """
    if isinstance(X := as_pandas(X), str):
        return [X]
    if isinstance(X, pd.DataFrame):
        names = [name for name in X if str(name).casefold().strip("_") != "id"]
        columns = [texts for name in names if (texts := as_texts(X[name])) is not None]
        return [" ".join(filter(None, cells)) for cells in zip(*columns, strict=True)] or None
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.shape[1] == 1:
        X = X[:, 0]
    is_array = isinstance(X, np.ndarray | pd.Series | pd.Index | ExtensionArray)
    if not (isinstance(X, list | tuple) or (is_array and X.ndim == 1 and X.dtype.kind in "OUT")):
        return None
    if not any(isinstance(cell, str) for cell in X):
        return None
    return [cell if isinstance(cell, str) else "" if pd.isna(cell) else str(cell) for cell in X]
