"""The served rows, as the page shows them."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearwise.encode.images.pictures import on_white, upright
from nearwise.io.read.judgement_files import RowNames, check_ids
from nearwise.serve.schemas import Row

_MOST_CELLS, _LONGEST_CELL, _THUMBNAIL_SIDE = 40, 2000, 384


class NotFoundError(ValueError):
    pass


@dataclass(frozen=True, eq=False)
class Rows:
    names: RowNames
    cells: pd.DataFrame
    """Text, with a line for each row even if there is no column."""
    labels: pd.Series | None = None
    folder: Path | None = None
    """If the rows are images, the folder in which their ids are paths."""

    def __post_init__(self) -> None:
        check_ids(self.names.ids)

    def __len__(self) -> int:
        return self.names.n_rows

    @cached_property
    def _ids(self) -> pd.Series:
        ids = self.names.ids
        return pd.Series(range(len(self))).astype("string") if ids is None else ids

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self._ids.tolist())}

    def number(self, name: int | str) -> int:
        if (row := self._numbers.get(str(name))) is None:
            raise NotFoundError(f"No row{self.names.of} has the id {str(name)[:80]!r}.")
        return row

    def containing(self, text: str, most: int) -> np.ndarray:
        """The row with this id, and then those that hold the text in their id or in a cell."""
        found = [row] if (row := self._numbers.get(text)) is not None else []
        for column in self._ids, *(cells for _, cells in self.cells.iloc[:, :_MOST_CELLS].items()):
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
            for row, name, label in zip(rows, self._ids.iloc[rows].tolist(), labels, strict=True)
        ]

    def shown(self, rows: Sequence[int] | np.ndarray) -> list[Row]:
        cells = self.cells.iloc[list(rows), :_MOST_CELLS]
        return [
            Row(**head, cells=dict(zip(cells, map(_cut, line), strict=True)))
            for head, line in zip(self.heads(rows), cells.to_numpy(object), strict=True)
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
