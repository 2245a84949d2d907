"""The file of answers, as ``fit --pairs`` or ``fit --triplets`` reads it."""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nearwise.atomic import append, replacing
from nearwise.io import judgement_files
from nearwise.io.formulas import defused
from nearwise.io.judgement_files import ANSWERS_HEADER, DRAWN_HEADER, RowNames
from nearwise.serve.schemas import Kind

_TRIPLETS_HEADER = "row,nearer,farther,weight\n"


class ConflictError(ValueError):
    """A request that is well formed, and does not suit the server's state."""


class Judgement(NamedTuple):
    rows: tuple[int, ...]
    """A pair, or a row, its nearer one and its farther one."""
    same: bool | None
    """Of a triplet, True. None is a skip."""
    weight: float = 1.0
    stands_for: float | None = None
    """As in `Pairs`."""

    @property
    def kind(self) -> Kind:
        return "pairs" if len(self.rows) == 2 else "triplets"


Judgements = tuple[Judgement, ...]


def judged(answers: Judgements) -> Judgements:
    return tuple(answer for answer in answers if answer.same is not None)


class AnswerFile:
    """`answers` changes only once the disk has. One thread at a time may write."""

    def __init__(self, path: Path, sides: list[RowNames]) -> None:
        self.path, self._sides = path, sides
        self._content = self._on_disk()
        self.answers = self._read()

    def _on_disk(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def _read(self) -> Judgements:
        header = judgement_files.header_of(self._content)
        if self._content.strip() and header not in (ANSWERS_HEADER, DRAWN_HEADER, _TRIPLETS_HEADER):
            raise ValueError(
                f"New answers would not fit in {self.path}. Save it as comma-separated UTF-8 with "
                f"the header {ANSWERS_HEADER.strip()!r} or {_TRIPLETS_HEADER.strip()!r}, or choose "
                "a new name."
            )
        if b"\n" not in self._content.strip():
            return ()
        if header == _TRIPLETS_HEADER:
            y = judgement_files.read_triplets(self.path, self._sides[0])
            parts = [y.index, y.weights > 0, y.weights, np.full(len(y.index), np.nan)]
        else:
            parts = list(judgement_files.read_judged_pairs(self.path, self._sides[:2]))
        return tuple(
            Judgement(tuple(rows), same if weight else None, weight, drawn if drawn >= 0 else None)
            for rows, same, weight, drawn in zip(*(part.tolist() for part in parts), strict=True)
        )

    def add(self, answer: Judgement) -> None:
        self._check_unchanged()
        names = [side.name(row) for side, row in zip(self._sides, answer.rows, strict=False)]
        if self._content and not self.answers:  # The header may be that of the other kind.
            self._replace(b"")
        if answer.kind == "pairs":
            judgement_files.append_answer(
                self.path, names[0], names[1], answer.same, answer.stands_for
            )
        else:
            line = judgement_files.csv_lines([[*map(defused, names), "1" if answer.same else "0"]])
            lead = "\n" * (not self._content.endswith(b"\n")) if self.answers else _TRIPLETS_HEADER
            append(self.path, lead.encode() + line)
        self._content = self._on_disk()
        self.answers += (answer,)

    def undo(self) -> Judgement:
        self._check_unchanged()
        self._replace(_without_last_record(self._content))
        self.answers, last = self.answers[:-1], self.answers[-1]
        return last

    def _replace(self, content: bytes) -> None:
        with replacing(self.path) as file:
            file.write(content)
        self._content = content

    def _check_unchanged(self) -> None:
        if self._on_disk() != self._content:
            raise ConflictError(
                f"Another program has changed {self.path}. Start the server again to read it."
            )


def _without_last_record(content: bytes) -> bytes:
    """An id in quotes may span lines, and blank lines may follow it."""
    lines = content.splitlines(keepends=True)
    reader, start, kept = csv.reader(line.decode() for line in lines), 0, 0
    for record in reader:
        kept, start = start if "".join(record).strip() else kept, reader.line_num
    return b"".join(lines[:kept])
