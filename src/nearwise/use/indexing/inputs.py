"""The rows and queries that an index is given, on their way to coordinates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils import get_tags

from nearwise.core.devices import on_host
from nearwise.core.rows import as_pandas, as_texts, checked_coordinates, feature_names
from nearwise.encode.steps import steps_of
from nearwise.encode.tables.frames import from_records, selected
from nearwise.encode.text.encoder import TextEncoder
from nearwise.learn.base import is_similarity
from nearwise.use.indexing import records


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
    return steps[0].similarity_ if len(steps) == 1 and isinstance(steps[0], TextEncoder) else None


def _transformed(metric: Any, X: Any, *, as_queries: bool) -> Any:
    first, *rest = steps_of(metric) or [metric]
    # A step that learned from labels knows only the vectors that `transform` gave it.
    if not isinstance(first, TextEncoder) or any(
        get_tags(step).target_tags.required for step in rest
    ):
        return metric.transform(X)
    X = first.transform_queries(X) if as_queries else first.transform_documents(X)
    for step in rest:
        names = feature_names(step)
        X = step.transform(X if names is None else pd.DataFrame(X, columns=names))
    return X


def kept_columns(metric: Any, X: Any, *, keep_rows: bool) -> dict[str, pa.Array]:
    """What the records hold of the rows `X`: they themselves, marks of empty texts, and words."""
    kept = {}
    if keep_rows:
        names = feature_names(metric)
        kept = records.kept_rows(from_records(X, () if names is None else list(names)))
    first = next(iter(steps_of(metric)), None)
    reads_texts = isinstance(first, TextEncoder) or _blend_of(first) is not None
    # A table's empty cells are not empty texts.
    if reads_texts or not isinstance(as_pandas(X), pd.DataFrame):
        is_empty = [not text.replace("\0", "").strip() for text in as_texts(as_pandas(X)) or ()]
        if any(is_empty):
            kept[records.EMPTY] = pa.array(is_empty)
    return kept | records.kept_texts(blended_texts(metric, X))


def blended_texts(metric: Any, X: Any) -> list[str] | None:
    """The texts, if the metric also scores their keywords."""
    if not _blend_of(metric):
        return None
    if (texts := as_texts(X)) is None:
        raise ValueError(
            "This adapter also scores keywords with BM25, so it searches texts and not "
            "vectors. To score vectors alone, use transform_queries and transform_documents."
        )
    return texts


def _blend_of(metric: Any) -> float | None:
    """None for all but a search adapter, whose class lies in a higher layer."""
    return getattr(metric, "blend_", None)
