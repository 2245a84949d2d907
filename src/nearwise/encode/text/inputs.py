"""Queries and documents in the forms in which programs hold them."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from nearwise.core.rows import as_texts


def texts_of(X: Any) -> list[str] | None:
    """As `as_texts`, but also from a list of records, a dict of columns, or a dict by id."""
    if ids_of(X) is not None:
        X = list(X.values())
    elif isinstance(X, Mapping):
        X = pd.DataFrame(X)
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        X = pd.DataFrame(X)
    return as_texts(X)


def ids_of(X: Any) -> list[Any] | None:
    """The keys of a dict whose values are texts or records, as BEIR holds a collection."""
    is_by_id = isinstance(X, Mapping) and all(
        isinstance(value, Mapping) or not pd.api.types.is_list_like(value) for value in X.values()
    )
    return list(X) if is_by_id else None


def encodable(texts: list[str]) -> list[str]:
    """A lone surrogate, which a bad decoding leaves behind, can be neither hashed nor stored."""
    return [text if text.isascii() else text.encode(errors="replace").decode() for text in texts]
