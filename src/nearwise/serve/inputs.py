"""The served rows and the queries, as a model takes them."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from nearwise.serve.rows import Rows
from nearwise.serve.schemas import Form, Query

_MOST_PIXELS = 25_000_000


class Asked(NamedTuple):
    X: Any
    """One row."""
    row: int | None = None
    """Its number, if it is a served one."""
    text: str | None = None


@dataclass(frozen=True, eq=False)
class Inputs:
    rows: Rows
    X: Any
    """A data frame, or an array of vectors or texts."""
    texts: list[str] | None = None
    """One for each row, if a text by itself is a query."""
    text_column: str | None = None
    """Without `texts`, the one cell that a text fills in a new row."""
    read_image: Callable[[Any], np.ndarray] | None = None
    """For images, gives a Pillow image's row of `X`."""

    @property
    def columns(self) -> list[str]:
        return list(map(str, getattr(self.X, "columns", [])))

    @cached_property
    def _are_numbers(self) -> bool:
        return all(
            dtype.kind in "fiu" for dtype in (self.X.dtypes if self.columns else [self.X.dtype])
        )

    @property
    def forms(self) -> list[Form]:
        taken: dict[Form, Any] = {
            "id": True,
            "text": self.texts or self.text_column,
            "cells": self.columns,
            "vector": self._are_numbers and not self.read_image,
            "image": self.read_image,
        }
        return [form for form, is_taken in taken.items() if is_taken]

    def asked(self, query: Query) -> Asked:
        if query.forms[0] not in self.forms:
            raise ValueError(
                f"A query for these rows holds {' or '.join(self.forms)}, not {query.forms[0]}."
            )
        if query.id is not None:
            row = self.rows.number(query.id)
            return Asked(self.X[row : row + 1], row, self.texts[row] if self.texts else None)
        if query.text is not None:
            if not query.text.strip():
                raise ValueError("The text is empty.")
            X = [query.text] if self.texts else self._new_row({str(self.text_column): query.text})
            return Asked(X, text=query.text)
        if query.cells is not None:
            return Asked(self._new_row(query.cells))
        if self.read_image and query.image is not None:
            return Asked(self.read_image(_decoded(query.image)).reshape(1, -1))
        if (n := len(query.vector or [])) != self.X.shape[1]:
            raise ValueError(f"The vector has {n} numbers, and a row has {self.X.shape[1]}.")
        X = np.array([query.vector])
        return Asked(pd.DataFrame(X, columns=self.X.columns) if self.columns else X)

    def _new_row(self, cells: dict[str, Any]) -> pd.DataFrame:
        """A copy of a served row may come with its id, its target and its ignored columns."""
        known = {*self.columns, *self.rows.cells, getattr(self.rows.names.ids, "name", None)}
        if unknown := [name for name in cells if name not in known]:
            names = ", ".join(map(repr, self.columns[:20]))
            raise ValueError(f"There is no column {unknown[0][:80]!r}. Choose from {names}.")
        values = [_whole(cells.get(name)) for name in self.columns]
        if all(value in (None, "") for value in values):
            raise ValueError("The new row is empty. Fill in at least one of its cells.")
        return pd.DataFrame([values], columns=self.X.columns)


def _whole(cell: Any) -> Any:
    """A category or a code may be a number, and the file did not spell it as 7.0."""
    return int(cell) if isinstance(cell, float) and abs(cell) < 2**53 and cell % 1 == 0 else cell


def _decoded(text: str) -> Any:
    try:
        content = io.BytesIO(base64.b64decode(text, validate=True))
        image = Image.open(content, formats=["PNG", "JPEG", "WEBP"])
        if image.width * image.height <= _MOST_PIXELS:
            image.load()
            return image
    except (OSError, ValueError, SyntaxError):
        raise ValueError("The image is not a complete PNG, JPEG or WebP file in base64.") from None
    except Image.DecompressionBombError:
        pass
    raise ValueError(f"The image has more than {_MOST_PIXELS:,} pixels. Send a smaller copy.")
