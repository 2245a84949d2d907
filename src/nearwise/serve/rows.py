"""The served rows and the queries: as the page shows them, and as a model takes them."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from nearwise.encode.images.pictures import on_white, upright
from nearwise.io.read.judgement_files import RowNames, check_ids
from nearwise.serve.schemas import Form, Query, Row

_MOST_CELLS, _LONGEST_CELL = 40, 2000  # A response stays small, whatever the table.
_THUMBNAIL_SIDE = 384  # pixels, which is enough for the images of a question
_MOST_PIXELS = 25_000_000  # A small file can hold a huge image, and decoding it takes memory.

Regions = tuple[list[str], np.ndarray]
"""The names of the parts of an image, and for each column the number of its part."""


class NotFoundError(ValueError):
    pass


@dataclass(frozen=True, eq=False)
class Rows:
    names: RowNames
    cells: pd.DataFrame
    """Text, with the full number of rows even if there is no column."""
    labels: pd.Series | None = None
    folder: Path | None = None
    """If the rows are images, the folder in which their ids are paths."""

    def __post_init__(self) -> None:
        check_ids(self.names.ids)

    def __len__(self) -> int:
        return self.names.n_rows

    @cached_property
    def ids(self) -> pd.Series:
        ids = self.names.ids
        return pd.Series(range(len(self))).astype("string") if ids is None else ids

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.ids.tolist())}

    def number(self, name: int | str) -> int:
        if (row := self._numbers.get(str(name))) is None:
            raise NotFoundError(f"No row{self.names.of} has the id {str(name)[:80]!r}.")
        return row

    def containing(self, text: str, most: int) -> np.ndarray:
        """The row with this id, and then those that hold the text in their id or in a cell."""
        found = [row] if (row := self._numbers.get(text)) is not None else []
        for column in self.ids, *(cells for _, cells in self.cells.iloc[:, :_MOST_CELLS].items()):
            if len(found) < most:
                held = np.flatnonzero(column.str.contains(text, case=False, regex=False))
                found = list(dict.fromkeys([*found, *held[:most]]))
        return np.array(found[:most], int)

    def heads(self, rows: Sequence[int] | np.ndarray) -> list[dict[str, Any]]:
        """The id, label and image of each of these rows."""
        rows = list(rows)
        labels = [None] * len(rows) if self.labels is None else self.labels.iloc[rows].tolist()
        return [
            {"id": name, "label": label or None, "image": self.folder and f"images/{row}"}
            for row, name, label in zip(rows, self.ids.iloc[rows].tolist(), labels, strict=True)
        ]

    def shown(self, rows: Sequence[int] | np.ndarray) -> list[Row]:
        cells = self.cells.iloc[list(rows), :_MOST_CELLS]
        return [
            Row(**head, cells=dict(zip(cells, map(_cut, texts), strict=True)))
            for head, texts in zip(self.heads(rows), cells.to_numpy(object), strict=True)
        ]

    def thumbnail(self, row: int) -> bytes:
        """Only pixels leave the server, and never those of a link that leads out of the folder."""
        if self.folder and 0 <= row < len(self):
            file = (self.folder / self.names.name(row)).resolve()
            if file.is_relative_to(self.folder.resolve()) and file.is_file():
                return _thumbnail(file)
        raise NotFoundError(f"The served folder holds no image for row {row}.")


def _cut(cell: str) -> str:
    return cell if len(cell) <= _LONGEST_CELL else cell[: _LONGEST_CELL - 1] + "…"


@lru_cache(maxsize=2000)
def _thumbnail(file: Path) -> bytes:
    with upright(file, at_least=_THUMBNAIL_SIDE) as image:
        small, content = on_white(image), io.BytesIO()
    small.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    small.save(content, "JPEG", quality=90, subsampling=0)
    return content.getvalue()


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
        known = {*self.columns, *self.rows.cells, self.rows.ids.name}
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
