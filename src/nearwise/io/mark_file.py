"""The file of search results that were marked as right or wrong, which `fit` reads as links."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from nearwise.encode.tables.reading import Reading
from nearwise.io.answer_file import ConflictError
from nearwise.io.read.tables import Table
from nearwise.io.writing import write_table
from nearwise.use.votes import names_of

HEADER = ["query", "document", "grade"]
_GRADES = {"1": True, "0": False}


class Mark(NamedTuple):
    query: str
    document: str
    """Its id or, where the documents have none, its text, which outlasts a change of order."""
    is_right: bool


Key = tuple[int, str]


def key_of(query: str, document: str) -> Key:
    """Two spellings of a query are one, as they are for an adapter."""
    return int(names_of([query], 1)[0]), document


class MarkFile:
    """`marks` changes only once the disk has. One thread at a time may write."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._content = self._on_disk()
        is_empty = self._content.strip() in (b"", ",".join(HEADER).encode())
        self.marks: dict[Key, Mark] = {} if is_empty else _read(path)

    def set(self, query: str, document: str, is_right: bool | None) -> None:
        """None takes a mark back."""
        if self._on_disk() != self._content:
            raise ConflictError(f"Another program has changed {self.path}. Start again to read it.")
        key = key_of(query, document)
        marks = {other: mark for other, mark in self.marks.items() if other != key}
        if is_right is not None:
            marks[key] = Mark(query, document, is_right)
        if marks != self.marks:
            lines = pd.DataFrame(list(marks.values()), columns=HEADER).astype({"grade": int})
            write_table(lines, self.path)
            self.marks, self._content = marks, self._on_disk()

    def _on_disk(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""


def _read(path: Path) -> dict[Key, Mark]:
    table = Table(path, Reading(header=1))
    if [name.casefold() for name in table.names] != HEADER:
        raise ValueError(
            f"{path} does not have the columns {', '.join(HEADER)}, so marks would not fit in it. "
            "Choose a new name."
        )
    marks = {}
    for row, (query, document, grade) in enumerate(zip(*map(table.text, table.names), strict=True)):
        if not query or grade not in _GRADES:
            raise ValueError(f"{path} needs a query, and a grade of 1 or 0, on {table.place(row)}.")
        marks[key_of(query, document)] = Mark(query, document, _GRADES[grade])
    return marks
