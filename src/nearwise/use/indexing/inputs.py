"""The rows and queries that an index is given, on their way to coordinates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import get_tags

from nearwise.core.devices import on_host
from nearwise.core.rows import as_pandas, as_texts, checked_coordinates, feature_names
from nearwise.encode.steps import steps_of
from nearwise.encode.tables.frames import from_records, selected
from nearwise.learn.base import is_similarity


def column_names(X: Any) -> tuple[str, ...] | None:
    """Those of a data frame, if they are strings that tell its columns apart."""
    if not isinstance(X := as_pandas(X), pd.DataFrame) or X.columns.has_duplicates:
        return None
    return tuple(X.columns) if all(isinstance(name, str) for name in X.columns) else None


def arranged(X: Any, names: Sequence[str] | None) -> Any:
    """The columns of these `names`, in their order. Columns without names go by position."""
    X = as_pandas(from_records(on_host(X), names or ()))
    is_named = isinstance(X, pd.DataFrame) and any(isinstance(name, str) for name in X.columns)
    if names is None or not is_named:
        return X
    if repeated := set(X.columns[X.columns.duplicated()]) & set(names):
        raise ValueError(f"Two columns are named {repeated.pop()!r}. Give each its own name.")
    return selected(X.rename(columns=str), list(names))


def embedded(metric: Any, X: Any, *, as_queries: bool) -> np.ndarray:
    """A copy. Queries are float64, and rows stay float32 if they are."""
    X = on_host(X)
    if is_similarity(metric):
        X = np.asarray((metric.transform_queries if as_queries else metric.transform_documents)(X))
    elif metric is not None:
        X = _transformed(metric, X, as_queries=as_queries)
    elif isinstance(X, str | list | tuple | pd.Series) and as_texts(X):
        raise ValueError(
            "An index without a metric takes rows of numbers, and these are texts. To search "
            "texts, use Index(TextEncoder().fit(texts)) or a fitted SearchAdapter."
        )
    return np.array(checked_coordinates(X), float if as_queries else None, order="C")


def declared_similarity(metric: Any) -> str | None:
    """That of a text encoder, unless a later step changes its vectors."""
    steps = steps_of(metric)
    return getattr(steps[0], "similarity_", None) if len(steps) == 1 else None


def _transformed(metric: Any, X: Any, *, as_queries: bool) -> Any:
    first, *rest = steps_of(metric) or [metric]
    # A step that learned from labels knows only the vectors that `transform` gave it.
    if not _reads_texts(first) or any(get_tags(step).target_tags.required for step in rest):
        return metric.transform(X)
    X = first.transform_queries(X) if as_queries else first.transform_documents(X)
    for step in rest:
        names = feature_names(step)
        X = step.transform(X if names is None else pd.DataFrame(X, columns=names))
    return X


def empty_texts(metric: Any, X: Any) -> np.ndarray | None:
    """Which rows are empty texts, or None if none is. A table's empty cells are not such rows."""
    if isinstance(X := as_pandas(X), pd.DataFrame) and not any(
        map(_reads_texts, steps_of(metric)[:1])
    ):
        return None
    is_empty = np.array([not text.replace("\0", "").strip() for text in as_texts(X) or ()])
    return is_empty if is_empty.any() else None


def _reads_texts(step: Any) -> bool:
    return hasattr(step, "transform_queries") and hasattr(step, "transform_documents")
