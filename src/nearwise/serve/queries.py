"""A query, as a model takes it: a served row, or a new text, row, vector or image."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from nearwise.encode.tables.encoder import TableEncoder
from nearwise.encode.tables.kinds import distinct_text, filled_text
from nearwise.encode.tables.spelling import column_key
from nearwise.serve.rows import Rows
from nearwise.serve.schemas import Form, FormField, Query

_MOST_PIXELS = 25_000_000  # A small file can hold a huge image, and decoding it takes memory.
_MOST_CHOICES = 5000  # of a category, which a browser still filters as one types

Regions = tuple[list[str], np.ndarray]
"""The names of the parts of an image, and for each column the number of its part."""


class Asked(NamedTuple):
    X: Any
    """One row."""
    row: int | None = None
    """Its number, if it is a served one."""
    text: str | None = None
    gaps: frozenset[str] = frozenset()
    """The columns in which a new row has no value that the model knows."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Inputs:
    rows: Rows
    X: Any
    """A data frame, or an array of vectors or texts."""
    texts: list[str] | None = None
    """One for each row, if a text by itself is a query."""
    text_column: str | None = None
    """Without `texts`, the one cell that a text fills in a new row."""
    encoder: TableEncoder | None = None
    """It reads the cells of a table. A matcher has its own ways."""
    read_image: Callable[[Any], np.ndarray] | None = None
    """For images, gives a Pillow image's row of `X`."""
    regions: Regions | None = None

    @property
    def columns(self) -> list[str]:
        return list(map(str, self.X.columns)) if isinstance(self.X, pd.DataFrame) else []

    @cached_property
    def _are_numbers(self) -> bool:
        dtypes = self.X.dtypes if self.columns else [self.X.dtype]
        return all(dtype.kind in "fiu" for dtype in dtypes)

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

    @cached_property
    def are_filled_in(self) -> pd.DataFrame:
        """True for each cell of the served rows that the model has to guess."""
        if self.encoder is None or not self.columns:
            return pd.DataFrame(index=range(len(self.rows)))
        marks = self.encoder.imputed(self.X)
        return marks.loc[:, marks.any()]

    @cached_property
    def fields(self) -> dict[str, FormField]:
        parts = self.encoder.columns_ if self.encoder else {}
        # A saved model finds its columns in a file whatever their case.
        shown = {column_key(name): name for name in self.rows.cells}
        return {
            name: FormField(
                name=name,
                shown_as=name if name in self.rows.cells else shown.get(column_key(name), name),
                kind=parts.get(name, {}).get("kind"),
                choices=self._choices(name, parts.get(name, {})),
            )
            for name in self.columns
        }

    def _choices(self, name: str, part: dict[str, Any]) -> list[str]:
        """A category's values, spelled as in the file."""
        if part.get("kind") != "category":
            return []
        cells = pd.Series(self.X[name].dropna().unique(), dtype=object).map(_whole).astype(str)
        codes, keys = distinct_text(cells, part.get("not_missing", ()))
        spelled = {keys[code]: cell for code, cell in zip(codes, cells, strict=True) if code >= 0}
        known = [*part["values"], *part.get("rare", ())][:_MOST_CHOICES]
        return [spelled.get(key, key).strip() for key in sorted(known)]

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
            if self.texts:
                return Asked([query.text], text=query.text)
            return self._new_row({str(self.text_column): query.text})
        if query.cells is not None:
            return self._new_row(query.cells)
        if self.read_image and query.image is not None:
            return Asked(self.read_image(_decoded(query.image)).reshape(1, -1))
        if (n := len(query.vector or [])) != self.X.shape[1]:
            raise ValueError(f"The vector has {n} numbers, and a row has {self.X.shape[1]}.")
        X = np.array([query.vector])
        return Asked(pd.DataFrame(X, columns=self.X.columns) if self.columns else X)

    def _new_row(self, given: dict[str, Any]) -> Asked:
        """A copy of a served row may come with its id, its target and its ignored columns."""
        known = {*self.columns, *self.rows.cells, self.rows.ids.name}
        if unknown := [name for name in given if name not in known]:
            names = ", ".join(map(repr, self.columns[:20]))
            raise ValueError(f"There is no column {unknown[0][:80]!r}. Choose from {names}.")
        cells = {n: _whole(given.get(n, given.get(f.shown_as))) for n, f in self.fields.items()}
        empty = {name for name, cell in cells.items() if cell is None or not str(cell).strip()}
        if len(empty) == len(cells):
            raise ValueError("The new row is empty. Fill in at least one of its cells.")
        X = pd.DataFrame([list(cells.values())], columns=self.X.columns)
        if self.encoder is None:
            return Asked(X)
        try:
            is_guessed = self.encoder.imputed(X).iloc[0]
        except ValueError as error:
            raise ValueError(self._unreadable(X) or str(error)) from None
        gaps = frozenset(empty.union(is_guessed.index[is_guessed]))
        notes = [self._unknown(name, str(cells[name])) for name in cells if name in gaps - empty]
        if len(gaps) == len(cells):
            raise ValueError(" ".join([*filter(None, notes), "No cell is left to search by."]))
        return Asked(X, gaps=gaps, notes=tuple(filter(None, notes)))

    def _unreadable(self, X: pd.DataFrame) -> str | None:
        """The encoder's own message is about a file, and names the options that read one."""
        assert self.encoder is not None
        for name, part in self.encoder.columns_.items():
            try:
                self.encoder.schema._replace(columns={name: part}).encode(X)
            except ValueError:
                served = self.rows.cells[self.fields[name].shown_as]
                usual = served[filled_text(served)[0] >= 0].head(1).tolist()
                example = f" Write it like {usual[0]!r}, or leave it empty." if usual else ""
                kind = "date" if part["kind"] == "date" else "number"
                return f"In {name!r}, {str(X[name][0])[:40]!r} cannot be read as a {kind}.{example}"
        return None

    def _unknown(self, name: str, cell: str) -> str | None:
        """None for a usual mark of an empty cell."""
        if filled_text(pd.Series([cell]))[0][0] < 0:
            return None
        choices = {column_key(choice): choice for choice in self.fields[name].choices}
        close = get_close_matches(column_key(cell[:80]), choices, 3)
        offered = [repr(choices[key]) for key in close or list(choices)[:5]]
        hint = f"Did you mean {' or '.join(offered)}?" if close else f"It has {', '.join(offered)}."
        note = f"{cell[:80]!r} is no known value of {name!r}, so that cell was left out."
        return f"{note} {hint}" if offered else note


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
