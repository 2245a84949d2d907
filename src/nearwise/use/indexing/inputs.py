"""The rows and queries that an index is given, on their way to coordinates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils import get_tags

from nearwise.core.devices import on_host
from nearwise.core.rows import as_pandas, as_texts, checked_coordinates, feature_names
from nearwise.encode.steps import steps_of
from nearwise.encode.tables.frames import from_records, selected
from nearwise.encode.text.bm25 import Keywords, WordCounts
from nearwise.encode.text.encoder import TextEncoder
from nearwise.encode.text.inputs import ids_of, texts_of
from nearwise.learn.base import is_similarity
from nearwise.use.hybrid import HybridScorer, Queries, passages_for
from nearwise.use.indexing import records


@dataclass(frozen=True)
class Rows:
    """Rows on their way into an index. A long text has a vector for each of its passages."""

    E: np.ndarray
    owners: np.ndarray
    """The row of each vector."""
    kept: dict[str, pa.Array]
    """For each row's record."""
    texts: list[str] | None = None
    """Those of the passages, if they are scored or shown."""
    words: WordCounts | None = None

    def __len__(self) -> int:
        return int(self.owners[-1]) + 1 if len(self.owners) else 0

    def records(self, table: pa.Table) -> pa.Table:
        """From one for each row, one for each vector."""
        added = records.kept_texts(self.texts)
        if len(table) < len(self.owners):
            is_further = np.diff(self.owners, prepend=-1) == 0
            table = table.take(pa.array(self.owners, mask=is_further))
            added[records.CUT] = pa.array(is_further)
        for name, column in added.items():
            table = table.append_column(name, column)
        return table


def read_rows(metric: Any, X: Any, *, keep_rows: bool) -> Rows:
    X = _as_list(metric, X)
    kept = _kept_columns(metric, X, keep_rows=keep_rows)
    if not isinstance(metric, HybridScorer) or not (passages := passages_for(metric, X)):
        E = embedded(metric, X, as_queries=False)
        return Rows(E, np.arange(len(E)), kept)
    E, keywords = embedded(metric, passages.texts, as_queries=False), scored_keywords(metric)
    words = WordCounts.of(passages.texts, keywords.language) if keywords else None
    texts = passages.texts if keywords or metric.passage_length_ else None
    return Rows(E, passages.owners, kept, texts, words)


def read_queries(metric: Any, X: Any) -> Queries:
    if not isinstance(metric, HybridScorer):
        return Queries(embedded(metric, _as_list(metric, X), as_queries=True))
    asked = metric._asked(on_host(X))
    return replace(asked, E=np.array(checked_coordinates(asked.E), float, order="C"))


def scored_keywords(metric: Any) -> Keywords | None:
    return metric.keywords_ if isinstance(metric, HybridScorer) and metric.blend_ else None


def own_ids(metric: Any, X: Any) -> list[Any] | None:
    """The keys of a dict of texts."""
    return ids_of(X) if _reads_texts(metric) else None


def _reads_texts(metric: Any) -> bool:
    return isinstance(next(iter(steps_of(metric)), None), TextEncoder | HybridScorer)


def _as_list(metric: Any, X: Any) -> Any:
    """The texts of a dict or of records, as a list."""
    has_records = isinstance(X, list | tuple) and len(X) and isinstance(X[0], Mapping)
    is_texts = (has_records or isinstance(X, Mapping)) and _reads_texts(metric)
    return (texts_of(X) or X) if is_texts else X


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


def _kept_columns(metric: Any, X: Any, *, keep_rows: bool) -> dict[str, pa.Array]:
    """What the records hold of the rows `X`: they themselves, and marks of empty texts."""
    kept = {}
    if keep_rows:
        names = feature_names(metric)
        kept = records.kept_rows(from_records(X, () if names is None else list(names)))
    # A table's empty cells are not empty texts.
    if _reads_texts(metric) or not isinstance(as_pandas(X), pd.DataFrame):
        is_empty = [not text.replace("\0", "").strip() for text in as_texts(as_pandas(X)) or ()]
        if any(is_empty):
            kept[records.EMPTY] = pa.array(is_empty)
    return kept
