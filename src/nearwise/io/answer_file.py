"""The file that `ask` and `serve` add answers to, and that `fit` and `match` read."""

import copy
import csv
import io
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from nearwise.core.atomic import append, replacing
from nearwise.io.read.judgement_files import (
    DRAWN,
    KEYS,
    PAIR_HEADER,
    TRIPLET_HEADER,
    RowNames,
    read_judged,
)
from nearwise.io.writing import defused
from nearwise.supervise.links import Links
from nearwise.supervise.repeats import contradictions
from nearwise.supervise.tuples import Pairs, Triplets
from nearwise.use.questions import Questions

Kind = Literal["pairs", "triplets"]
_HEADERS: dict[Kind, list[str]] = {"pairs": PAIR_HEADER, "triplets": TRIPLET_HEADER}
_LAST_CELLS = {
    "pairs": {True: "same", False: "different", None: "skip"},
    "triplets": {True: "1", False: "1", None: "0"},  # a weight
}


class ConflictError(ValueError):
    """A request that is well formed, and does not suit the answers so far."""


class ContradictionError(ConflictError):
    pass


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


def as_supervision(answers: Judgements, n_rows: int, to: Any = None) -> Any:
    """`Pairs` or `Triplets`, in which a skip has no weight, or `Links` to a second table."""
    answers = answers if to is None else judged(answers)
    index = [answer.rows for answer in answers]
    weights = [answer.weight * (answer.same is not None) for answer in answers]
    if answers and answers[0].kind == "triplets":
        return Triplets(index, n_rows=n_rows, weights=weights)
    same = [int(bool(answer.same)) for answer in answers]
    drawn = [answer.stands_for for answer in answers]
    if to is not None:
        return Links(index, to, same, n_rows=n_rows, stands_for=drawn)
    return Pairs(index, same, n_rows=n_rows, weights=weights, stands_for=drawn)


def resumed(questions: Questions, answers: Judgements, kind: Kind = "pairs") -> Questions:
    """A copy of `questions` that has these answers, or else starts on this `kind` of question."""
    questions, old = copy.copy(questions), questions.answers
    to = old.to if isinstance(old, Links) else None
    questions.answers = as_supervision(answers, len(old), to)
    if kind == "triplets" and not answers:
        questions.answers = Triplets([], n_rows=len(old))
    for answer in answers:
        if answer.same is None and to is not None:  # `Links` leave the skips out.
            questions.tell(answer.rows[0], answer.rows[1], None)
    return questions


class AnswerFile:
    """One answer to each question. Lines that were set aside on reading stay in the file.

    `answers` changes only once the disk has. One thread at a time may write.
    """

    def __init__(self, path: Path, sides: list[RowNames], *, are_matches: bool = False) -> None:
        self.path, self._sides, self._is_one_table = path, sides, sides[0] is sides[-1]
        self._are_matches = are_matches and self._is_one_table
        self._content = self._on_disk()
        self._header, *self._lines = _records(path, self._content)
        self.kind: Kind | None = None
        """That of all its lines, if it has any."""
        self.answers: Judgements = ()
        self._indices: list[int] = []  # of the answers, among the lines
        if self._lines:
            self._read("pairs" if self._header[0] == PAIR_HEADER[0] else "triplets")

    def _on_disk(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def _read(self, kind: Kind) -> None:
        found = read_judged(self.path, self._sides_of(kind), are_matches=self._are_matches)
        self.kind, self._indices = kind, found.lines.tolist()
        parts = found.rows, found.same, found.weights, found.stands_for
        self.answers = tuple(
            Judgement(tuple(rows), same if weight else None, weight, drawn if drawn >= 0 else None)
            for rows, same, weight, drawn in zip(*(part.tolist() for part in parts), strict=True)
        )

    def add(self, answer: Judgement) -> None:
        """It replaces another answer to its question. A repeat or a late skip changes nothing."""
        self._check_unchanged()
        kept = dict(zip(self._indices, self.answers, strict=True))
        for index, old in list(kept.items()):
            if self._question(old) == self._question(answer):
                has_same_order = old.kind == "pairs" or old.rows == answer.rows
                if (has_same_order and old.same == answer.same) or answer.same is None:
                    return
                del kept[index]
                answer = answer._replace(stands_for=old.stands_for)
        if self._are_matches:
            self._check_agreement((*kept.values(), answer))
        self._write(kept, answer)

    def undo(self) -> Judgement:
        self._check_unchanged()
        last = self.answers[-1]
        self._write(dict(zip(self._indices[:-1], self.answers[:-1], strict=True)), None)
        return last

    def _question(self, answer: Judgement) -> tuple[int, ...]:
        rows = answer.rows
        return (*rows[:-2], *sorted(rows[-2:])) if self._is_one_table else rows

    def _check_agreement(self, answers: Judgements) -> None:
        given = judged(answers)
        pairs = np.array([a.rows for a in given], int).reshape(-1, 2)
        same = np.array([a.same for a in given], bool)
        if contradictions(pairs, same, np.ones(len(given), bool)).any():
            first, second = map(self._sides[0].name, answers[-1].rows)
            raise ContradictionError(
                f"It follows from earlier answers that {first} and {second} are "
                f"{'different' if answers[-1].same else 'the same'}, so this answer was not saved. "
                "Skip the pair, or correct the earlier answer."
            )

    def _write(self, kept: dict[int, Judgement], new: Judgement | None) -> None:
        """Only the answers that are `kept`, by their indices. Older lines gain their keys."""
        gone = set(self._indices) - set(kept)
        lines = {
            n: dict(zip(self._header, line, strict=False))
            for n, line in enumerate(self._lines)
            if n not in gone
        }
        if new:
            kept = kept | {len(self._lines): new}
            lines = lines | {len(self._lines): self._cells(new)}
        self._add_keys({n: answer for n, answer in kept.items() if not lines[n].get(KEYS)}, lines)
        kind = new.kind if new else self.kind or "pairs"
        filled = [name for name in (DRAWN, KEYS) if any(line.get(name) for line in lines.values())]
        header = _HEADERS[kind] + filled
        rows = [[line.get(name, "") for name in header] for line in lines.values()]
        if new and self._lines and [header, *rows[:-1]] == [self._header, *self._lines]:
            added = (b"" if self._content.endswith(b"\n") else b"\n") + _csv(rows[-1:])
            append(self.path, added)
            self._content += added
        else:
            with replacing(self.path) as file:
                file.write(content := _csv([header, *rows]))
            self._content = content
        self._header, self._lines, self.kind = header, rows, kind if rows else None
        self._indices = [number for number, index in enumerate(lines) if index in kept]
        self.answers = tuple(kept.values())

    def _cells(self, answer: Judgement) -> dict[str, str]:
        sides = self._sides_of(answer.kind)
        names = [defused(side.name(row)) for side, row in zip(sides, answer.rows, strict=True)]
        last = _LAST_CELLS[answer.kind][answer.same]
        drawn = "" if answer.stands_for is None else f"{answer.stands_for:.8g}"
        return dict(zip([*_HEADERS[answer.kind], DRAWN], [*names, last, drawn], strict=True))

    def _sides_of(self, kind: Kind) -> list[RowNames]:
        return self._sides[:2] if kind == "pairs" else self._sides[:1] * 3

    def _add_keys(self, answers: dict[int, Judgement], lines: dict[int, dict[str, str]]) -> None:
        """Row numbers change when a table is sorted, and ids do not."""
        if not answers or all(side.ids is not None for side in self._sides):
            return
        rows = np.array([answer.rows for answer in answers.values()])
        sides = self._sides_of(next(iter(answers.values())).kind)
        keys = [side.keys.of(some) for side, some in zip(sides, rows.T, strict=True) if side.keys]
        for index, *found in zip(answers, *keys, strict=True):
            lines[index][KEYS] = " ".join(found)

    def _check_unchanged(self) -> None:
        if self._on_disk() != self._content:
            raise ConflictError(f"Another program has changed {self.path}. Start again to read it.")


def _records(path: Path, content: bytes) -> list[list[str]]:
    """From the header on. Answers are added in UTF-8, so what is there must be in it too."""
    text = content.decode("utf-8-sig", "replace").lstrip() or ",".join(PAIR_HEADER)
    names = text.partition("\n")[0].strip().split(",")
    header = [name for name in names if name not in (DRAWN, KEYS)]
    if header not in _HEADERS.values() or "\ufffd" in text:
        headers = " or ".join(repr(",".join(top)) for top in _HEADERS.values())
        raise ValueError(
            f"{path} does not start with {headers}, so new answers would not fit in it. Save it as "
            "comma-separated UTF-8 with such a header, or choose a new name."
        )
    records = [line for line in csv.reader(io.StringIO(text, newline="")) if "".join(line).strip()]
    if notes := [line[0] for line in records if not "".join(line[1:]).strip()]:
        raise ValueError(f"{path} has the line {notes[0][:80]!r}, which is no answer. Delete it.")
    return records


def _csv(lines: list[list[str]]) -> bytes:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(lines)
    return text.getvalue().encode()
