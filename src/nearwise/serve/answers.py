"""The file of answers, as ``fit --pairs`` or ``fit --triplets`` reads it."""

import csv
import io
from pathlib import Path
from typing import NamedTuple

from nearwise.atomic import append, replacing
from nearwise.io import judgement_files
from nearwise.io.formulas import defused
from nearwise.io.judgement_files import ANSWERS_HEADER, RowNames
from nearwise.serve.schemas import Kind

_HEADERS: dict[Kind, str] = {"pairs": ANSWERS_HEADER, "triplets": "row,nearer,farther,weight\n"}


class ConflictError(ValueError):
    """A request that is well formed, and does not suit the server's state."""


class Judgement(NamedTuple):
    rows: tuple[int, ...]
    """A pair, or a row, its nearer one and its farther one."""
    same: bool | None
    """Of a triplet, True. None is a skip."""
    weight: float = 1.0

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
        header, _, rest = self._content.decode("utf-8-sig", "replace").partition("\n")
        kinds = [kind for kind, own in _HEADERS.items() if own.strip() == header.strip()]
        if (self._content.strip() and not kinds) or "\ufffd" in rest:
            raise ValueError(
                f"New answers would not fit in {self.path}. Save it as comma-separated UTF-8 with "
                f"the header {' or '.join(repr(h.strip()) for h in _HEADERS.values())}, or choose "
                "a new name."
            )
        if not rest.strip():
            return ()
        if kinds == ["pairs"]:
            index, same, weights = judgement_files.read_judged_pairs(self.path, self._sides[:2])
        else:
            triplets = judgement_files.read_triplets(self.path, self._sides[0])
            index, same, weights = triplets.index, triplets.weights > 0, triplets.weights
        return tuple(
            Judgement(tuple(rows), answer if weight else None, weight)
            for rows, answer, weight in zip(
                index.tolist(), same.tolist(), weights.tolist(), strict=True
            )
        )

    def add(self, answer: Judgement) -> None:
        self._check_unchanged()
        cells = [defused(s.name(row)) for s, row in zip(self._sides, answer.rows, strict=False)]
        words = ("same", "different", "skip") if answer.kind == "pairs" else ("1", "1", "0")
        last = words[2 if answer.same is None else not answer.same]
        csv.writer(line := io.StringIO(), lineterminator="\n").writerow([*cells, last])
        if self.answers:
            added = b"\n" * (not self._content.endswith(b"\n")) + line.getvalue().encode()
            append(self.path, added)
            self._content += added
        else:  # The header may be that of the other kind.
            self._replace((_HEADERS[answer.kind] + line.getvalue()).encode())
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
