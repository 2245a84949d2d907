"""Files of pairs and triplets, which name rows by their ids or numbers."""

import csv
import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from nearwise.atomic import append, replacing
from nearwise.io.formulas import defused
from nearwise.io.tables import Table
from nearwise.supervision.tuples import Pairs, Triplets
from nearwise.tasks.tables.reading import Reading
from nearwise.tasks.tables.spelling import name_key

_SAME = {"1", "+1", "1.0", "true", "yes", "y", "same", "similar", "alike", "match"}
_DIFFERENT = {"0", "-1", "0.0", "-1.0", "false", "no", "n", "different", "dissimilar", "not"}
_UNSURE = {"", "skip", "unsure", "?"}
_WEIGHT_NAMES = "weight", "weights", "w"
_ANSWER_NAMES = "answer", "label", "similar", "same"
ANSWERS_HEADER, _DRAWN = "a,b,answer\n", "stands_for"
DRAWN_HEADER = f"a,b,answer,{_DRAWN}\n"
"""For questions about matches, of which some are drawn at random."""


class RowNames(NamedTuple):
    """How a file of judgements names the rows of a table."""

    ids: pd.Series | None
    n_rows: int
    of: str = ""
    """For a message, if there are two tables: " of right.csv"."""
    encoding: str | None = None
    """The table's, which a file of judgements shares unless it is in Unicode."""

    @classmethod
    def in_table(cls, table: Table, ids: pd.Series | None, of: str = "") -> "RowNames":
        return cls(ids, len(table), of, table.reading.encoding)

    def name(self, row: int) -> str:
        return str(row if self.ids is None else self.ids[row])

    def rows(self, text: pd.Series) -> np.ndarray:
        """-1 is unknown."""
        if self.ids is not None:
            known = pd.Index(self.ids.to_numpy(object))
            rows = known.get_indexer(text.to_numpy(object))
            # An id from a workbook or from Parquet may keep an apostrophe that a CSV file loses.
            rows = np.where(rows < 0, known.get_indexer(("'" + text).to_numpy(object)), rows)
            return np.where(
                rows < 0, known.get_indexer(text.str.removeprefix("'").to_numpy(object)), rows
            )
        numbers = pd.to_numeric(text, errors="coerce").to_numpy(float, na_value=np.nan)
        is_row = (numbers == np.round(numbers)) & (numbers >= 0) & (numbers < self.n_rows)
        return np.where(is_row, numbers, -1).astype(int)


class JudgedPairs(NamedTuple):
    pairs: np.ndarray
    same: np.ndarray
    weights: np.ndarray
    """A skip has none."""
    stands_for: np.ndarray
    """As in `Pairs`."""


class _Lines:
    """The lines of such a file. Its first line is a header unless it names rows."""

    def __init__(self, path: Path, sides: list[RowNames]) -> None:
        """`sides` has an entry for each row that a line names."""
        for side in sides:
            check_ids(side.ids)
        self._sides, self._path, width = sides, path, len(sides)
        cells = Table(path, Reading(header=0), Reading(encoding=sides[0].encoding)).all_text()
        if cells.shape[1] < width:
            raise ValueError(
                f"{path} has {cells.shape[1]} column(s), but each line must name {width} rows."
            )
        has_header = self._is_header(cells, width)
        names = [name_key(name) for name in cells.iloc[0]] if has_header else [""] * cells.shape[1]
        self._cells = cells = cells.iloc[int(has_header) :].reset_index(drop=True)
        weights = [place for place, name in enumerate(names) if name in _WEIGHT_NAMES]
        answers = [place for place, name in enumerate(names) if name in _ANSWER_NAMES]
        self._drawn = [place for place, name in enumerate(names) if name == name_key(_DRAWN)]
        named = weights[:1] + answers[:1] + self._drawn
        self.rest = [place for place in range(len(names)) if place not in named]
        places = self.rest[:width]
        if width == 2 and _is_right_first(*(names[place] for place in places)):
            places.reverse()
        self.index = np.column_stack(list(map(self._named, places, sides)))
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
        if self._sides[0].ids is None and any(
            cell.lstrip("-").isdecimal() for cell in first[:width]
        ):
            return False
        is_answer = bool(
            set(first[width:])
            & (_SAME | _DIFFERENT)
            - {*_ANSWER_NAMES, "different", "dissimilar", "match", "alike", "y", "n"}
        )
        found = (side.rows(cells.iloc[:1, place]) for place, side in enumerate(self._sides))
        return not is_answer and all(rows[0] < 0 for rows in found)

    def _named(self, place: int, side: RowNames) -> np.ndarray:
        rows = side.rows(text := self.text(place))
        for line in np.flatnonzero(rows < 0)[:1]:
            known = (
                f"no row{side.of} has that {side.ids.name!r}"
                if side.ids is not None
                else f"rows{side.of} are numbered from 0 to {side.n_rows - 1}; to use names, pass "
                "--id COL"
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
        return self._amounts(places, "weight", 1.0)

    def stands_for(self) -> np.ndarray:
        return self._amounts(self._drawn, _DRAWN, np.nan)

    def _amounts(self, places: list[int], noun: str, if_empty: float) -> np.ndarray:
        if not places:
            return np.full(len(self.index), if_empty)
        text = self.text(places[0])
        amounts = pd.to_numeric(text.str.replace(",", "."), errors="coerce").to_numpy(
            float, na_value=np.nan
        )
        is_empty = (text == "").to_numpy(bool)
        for line in np.flatnonzero(~(is_empty | (amounts >= 0)))[:1]:
            raise ValueError(f"{self._path} has the {noun} {text[line]!r} in judgement {line + 1}.")
        return np.where(is_empty, if_empty, amounts)


def _is_right_first(first: str, second: str) -> bool:
    return first.startswith(("right", "rtable")) and second.startswith(("left", "ltable"))


def read_pairs(path: Path, names: RowNames) -> Pairs:
    """Two rows and an answer on each line. With no answers, every pair is similar."""
    index, similar, weights, _ = read_judged_pairs(path, [names] * 2)
    return Pairs(index, similar, n_rows=names.n_rows, weights=weights)


def read_judged_pairs(path: Path, sides: list[RowNames]) -> JudgedPairs:
    """As `read_pairs`, where the two rows may be in different tables."""
    lines = _Lines(path, sides)
    if not lines.rest:
        return JudgedPairs(
            lines.index, np.ones(len(lines.index), bool), lines.weights(0), lines.stands_for()
        )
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
    return JudgedPairs(lines.index, similar, weights, lines.stands_for())


def read_triplets(path: Path, names: RowNames) -> Triplets:
    lines = _Lines(path, [names] * 3)
    if any(lines.names[place] in _ANSWER_NAMES for place in lines.rest):
        raise ValueError(
            f"{path} holds judged pairs, not triplets. Each line of triplets names a row, the row "
            "that is nearer to it, and the row that is farther."
        )
    return Triplets(lines.index, n_rows=names.n_rows, weights=lines.weights(0))


def append_answer(
    path: Path, first: str, second: str, same: bool | None, stands_for: float | None = None
) -> None:
    """Add one whole line or nothing, and return only once it is on the disk."""
    content = path.read_bytes() if path.exists() else b""
    answer = "skip" if same is None else "same" if same else "different"
    cells = [defused(first), defused(second), answer]
    is_drawn = header_of(content) == DRAWN_HEADER
    if stands_for is not None or is_drawn:
        cells.append("" if stands_for is None else f"{stands_for:.8g}")
    if not content.strip():
        start = (ANSWERS_HEADER if stands_for is None else DRAWN_HEADER).encode()
    elif stands_for is None or is_drawn:
        return append(path, b"\n" * (not content.endswith(b"\n")) + csv_lines([cells]))
    else:  # Nothing is known of how the earlier pairs were chosen.
        _, *earlier = csv.reader(io.StringIO(content.decode(), newline=""))
        start = DRAWN_HEADER.encode() + csv_lines([[*line, ""] for line in earlier if line])
    with replacing(path) as file:
        file.write(start + csv_lines([cells]))


def csv_lines(lines: list[list[str]]) -> bytes:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(lines)
    return text.getvalue().encode()


def header_of(content: bytes) -> str | None:
    """None if it is not all in UTF-8, in which answers are added."""
    text = content.decode("utf-8-sig", "replace")
    return None if "\ufffd" in text else text.partition("\n")[0].strip() + "\n"


def check_appendable(path: Path) -> None:
    if header_of(path.read_bytes()) not in (ANSWERS_HEADER, DRAWN_HEADER):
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
