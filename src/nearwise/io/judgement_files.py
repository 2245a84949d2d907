"""Files of pairs and triplets, which name rows by their ids or numbers."""

import codecs
import csv
import io
import os
from pathlib import Path

import numpy as np
import pandas as pd

from nearwise.atomic import append
from nearwise.io.tables import Table
from nearwise.io.text import read_text
from nearwise.io.writing import defused
from nearwise.supervision.tuples import Pairs, Triplets
from nearwise.tasks.tables.reading import Reading
from nearwise.tasks.tables.spelling import name_key

_SAME = {"1", "+1", "1.0", "true", "yes", "y", "same", "similar", "alike", "match"}
_DIFFERENT = {"0", "-1", "0.0", "-1.0", "false", "no", "n", "different", "dissimilar", "not"}
_UNSURE = {"", "skip", "unsure", "?"}
_WEIGHT_NAMES = "weight", "weights", "w"
_ANSWER_NAMES = "answer", "label", "similar", "same"
ANSWERS_HEADER = "a,b,answer\n"


class _Lines:
    """The lines of such a file. Its first line is a header unless it names rows."""

    def __init__(self, path: Path, width: int, ids: pd.Series | None, n_rows: int) -> None:
        check_ids(ids)
        self._ids, self._n_rows, self._path = ids, n_rows, path
        cells = Table(path, Reading(header=0)).all_text()
        if cells.shape[1] < width:
            raise ValueError(
                f"{path} has {cells.shape[1]} column(s), and each line needs {width} rows."
            )
        has_header = self._is_header(cells, width)
        names = [name_key(name) for name in cells.iloc[0]] if has_header else [""] * cells.shape[1]
        self._cells = cells = cells.iloc[int(has_header) :].reset_index(drop=True)
        weights = [place for place, name in enumerate(names) if name in _WEIGHT_NAMES]
        answers = [place for place, name in enumerate(names) if name in _ANSWER_NAMES]
        self.rest = [place for place in range(len(names)) if place not in weights[:1] + answers[:1]]
        self.index = np.column_stack([self._named(place) for place in self.rest[:width]])
        self.rest = answers[:1] + self.rest[width:]
        self._weights, self.names = weights[:1], names

    def _is_header(self, cells: pd.DataFrame, width: int) -> bool:
        first = [name_key(cell) for cell in cells.iloc[0]]
        below = {name_key(cell) for cell in pd.unique(cells.iloc[1:, width:].to_numpy().ravel())}
        if first[:width] == [str(place) for place in range(width)] and below:
            # pandas names columns so, and then only the next name can tell.
            return any(
                name in _ANSWER_NAMES and name not in below for name in first[width:]
            ) and not below & {"different", "dissimilar"}
        if self._ids is None and any(cell.lstrip("-").isdecimal() for cell in first[:width]):
            return False
        is_answer = bool(
            set(first[width:])
            & (_SAME | _DIFFERENT)
            - {*_ANSWER_NAMES, "different", "dissimilar", "match", "alike", "y", "n"}
        )
        return not is_answer and bool((self._rows(cells.iloc[0, :width]) < 0).all())

    def _rows(self, text: pd.Series) -> np.ndarray:
        if self._ids is not None:
            known = pd.Index(self._ids.to_numpy(object))
            rows = known.get_indexer(text.to_numpy(object))
            return np.where(
                rows < 0, known.get_indexer(text.str.removeprefix("'").to_numpy(object)), rows
            )
        numbers = pd.to_numeric(text, errors="coerce").to_numpy(float, na_value=np.nan)
        is_row = (numbers == np.round(numbers)) & (numbers >= 0) & (numbers < self._n_rows)
        return np.where(is_row, numbers, -1).astype(int)

    def _named(self, place: int) -> np.ndarray:
        rows = self._rows(text := self.text(place))
        for line in np.flatnonzero(rows < 0)[:1]:
            known = (
                f"no row has that {self._ids.name!r}"
                if self._ids is not None
                else f"rows are numbered from 0 to {self._n_rows - 1}; to use names, pass --id COL"
            )
            raise ValueError(
                f"{self._path} names {text[line]!r} in judgement {line + 1}, but {known}."
            )
        return rows

    def text(self, place: int) -> pd.Series:
        return self._cells.iloc[:, place]

    def weights(self, unnamed_place: int) -> np.ndarray:
        """From the column of that name or, in a file with no header, the one in its place."""
        places = self._weights or [p for p in self.rest[unnamed_place:][:1] if not self.names[p]]
        if not places:
            return np.ones(len(self.index))
        text = self.text(places[0])
        weights = pd.to_numeric(
            text.replace("", "1").str.replace(",", "."), errors="coerce"
        ).to_numpy(float, na_value=np.nan)
        for line in np.flatnonzero(~(weights >= 0))[:1]:
            raise ValueError(f"{self._path} has the weight {text[line]!r} in judgement {line + 1}.")
        return weights


def read_pairs(path: Path, ids: pd.Series | None, n_rows: int) -> Pairs:
    """Two rows and an answer on each line. With no answers, every pair is similar."""
    lines = _Lines(path, 2, ids, n_rows)
    if not lines.rest:
        return Pairs(lines.index, n_rows=n_rows, weights=lines.weights(0))
    answers = lines.text(lines.rest[0]).str.casefold()
    for line in np.flatnonzero(~answers.isin(_SAME | _DIFFERENT | _UNSURE))[:1]:
        raise ValueError(
            f"{path} has the answer {answers[line]!r} in judgement {line + 1}. Write same or "
            "different, yes or no, or 1 or 0."
        )
    similar = answers.isin(_SAME).to_numpy(bool)
    if (
        lines.names[lines.rest[0]] in ("different", "dissimilar")
        and not answers.isin({"same", "different"}).any()
    ):
        similar = ~similar
    weights = lines.weights(1) * ~answers.isin(_UNSURE).to_numpy(bool)
    return Pairs(lines.index, similar, n_rows=n_rows, weights=weights)


def read_triplets(path: Path, ids: pd.Series | None, n_rows: int) -> Triplets:
    lines = _Lines(path, 3, ids, n_rows)
    if any(lines.names[place] in _ANSWER_NAMES for place in lines.rest):
        raise ValueError(
            f"{path} has answers. Write each triplet as: a row, the nearer one, the farther one."
        )
    return Triplets(lines.index, n_rows=n_rows, weights=lines.weights(0))


def append_answer(path: Path, first: str, second: str, same: bool | None) -> None:
    """Add one whole line or nothing, and return only once it is on the disk."""
    line = io.StringIO()
    answer = "skip" if same is None else "same" if same else "different"
    csv.writer(line, lineterminator="\n").writerow([defused(first), defused(second), answer])
    lead = ANSWERS_HEADER
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            lead = "" if file.read(1) == b"\n" else "\n"
    append(path, (lead + line.getvalue()).encode())


def check_appendable(path: Path) -> None:
    text = read_text(path)
    # Answers are added in UTF-8, so what is there must be in it too.
    is_alike = text.encode().split() == path.read_bytes().removeprefix(codecs.BOM_UTF8).split()
    if not is_alike or text.partition("\n")[0].strip() != ANSWERS_HEADER.strip():
        raise ValueError(
            f"{path} does not start with {ANSWERS_HEADER.strip()!r}, so new answers would not fit "
            "in it. Save it as comma-separated UTF-8 with that header, or choose a new name."
        )


def check_ids(ids: pd.Series | None) -> None:
    if ids is not None and ids.duplicated().any():
        raise ValueError(
            f"Column {ids.name!r} has {ids[ids.duplicated()].iloc[0]!r} twice, so it cannot "
            "name the rows."
        )
