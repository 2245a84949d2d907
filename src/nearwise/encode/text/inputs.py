"""The forms in which texts are given."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from nearwise.core.rows import as_pandas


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
