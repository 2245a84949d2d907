"""The served rows: as the page shows them, and as a person finds them."""

import io
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nearwise.encode.images.pictures import on_white, upright
from nearwise.io.read.judgement_files import RowNames, check_ids
from nearwise.serve.schemas import LONGEST_TEXT, Row

_MOST_CELLS = 200  # of a row in a list, so that a response stays small whatever the table
_THUMBNAIL_SIDE = 384  # pixels, which is enough for the images of a question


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
        """The rows that hold every word of the text, with the closest fits first.

        A row's number is no part of it, so that takes a "#".
        """
        names = [text] * (self.names.ids is not None) + [text[1:]] * text.startswith("#")
        named = [self._numbers[name] for name in names if name in self._numbers]
        words, rows, lines = text.split(), np.arange(len(self)), self._lines
        for word in words:
            is_held = _matching(lines, re.escape(word))
            rows, lines = rows[is_held], lines.filter(is_held)
        phrase = " +".join(map(re.escape, words))
        fits = rf"(^|\t){phrase}(\t|$)", rf"(^|[^\pL\pN]){phrase}([^\pL\pN]|$)", phrase
        order = np.lexsort([~_matching(lines, fit) for fit in reversed(fits)])
        return np.array(list(dict.fromkeys([*named, *rows[order[:most]]]))[:most], int)

    @cached_property
    def _lines(self) -> pa.Array:
        """Each row's cells and any id of its own, between tabs."""
        own = [] if self.names.ids is None else [self.ids]
        columns = [*own, *(column for _, column in self.cells.items())] or [[""] * len(self)]
        arrays = (pa.array(column, pa.large_string()) for column in columns)
        return pc.binary_join_element_wise(*arrays, pa.scalar("\t", pa.large_string()))

    def heads(self, rows: Sequence[int] | np.ndarray) -> list[dict[str, Any]]:
        """The id, label and image of each of these rows."""
        rows = list(rows)
        labels = [None] * len(rows) if self.labels is None else self.labels.iloc[rows].tolist()
        return [
            {"id": name, "label": label or None, "image": self.folder and f"images/{row}"}
            for row, name, label in zip(rows, self.ids.iloc[rows].tolist(), labels, strict=True)
        ]

    def shown(self, rows: Sequence[int] | np.ndarray, wanted: Collection[str] = ()) -> list[Row]:
        """For a list. Of very many columns, each row has the first ones and the `wanted` ones."""
        names = self.cells.columns
        is_kept = (np.arange(len(names)) < _MOST_CELLS) | names.isin(wanted)
        cells, kept = self.cells.iloc[list(rows), is_kept].to_numpy(object), names[is_kept].tolist()
        return [
            Row(
                **head,
                cells=dict(zip(kept, map(_cut, texts), strict=True)),
                is_cut=not is_kept.all() or any(len(text) > LONGEST_TEXT for text in texts),
            )
            for head, texts in zip(self.heads(rows), cells, strict=True)
        ]

    def whole(self, row: int) -> Row:
        return Row(**self.heads([row])[0], cells=self.cells.iloc[row].to_dict(), is_cut=False)

    def thumbnail(self, row: int) -> bytes:
        """Only pixels leave the server, and never those of a link that leads out of the folder."""
        if self.folder and 0 <= row < len(self):
            file = (self.folder / self.names.name(row)).resolve()
            if file.is_relative_to(self.folder.resolve()) and file.is_file():
                return _thumbnail(file)
        raise NotFoundError(f"The served folder holds no image for row {row}.")


def _matching(lines: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(lines, pattern, ignore_case=True), bool)


def _cut(cell: str) -> str:
    return cell if len(cell) <= LONGEST_TEXT else cell[: LONGEST_TEXT - 1] + "…"


@lru_cache(maxsize=2000)
def _thumbnail(file: Path) -> bytes:
    with upright(file, at_least=_THUMBNAIL_SIDE) as image:
        small, content = on_white(image), io.BytesIO()
    small.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    small.save(content, "JPEG", quality=90, subsampling=0)
    return content.getvalue()
