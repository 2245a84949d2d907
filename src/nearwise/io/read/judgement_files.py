"""Files of pairs and triplets, which name rows by their ids or numbers."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from nearwise.core.notices import warn
from nearwise.encode.tables.reading import Reading
from nearwise.encode.tables.spelling import name_key
from nearwise.io.read.row_keys import KEY, RowKeys
from nearwise.io.read.tables import Table, as_floats, first_of
from nearwise.supervise.repeats import contradictions, latest_answers
from nearwise.supervise.tuples import Pairs, Triplets

_SAME = {"1", "+1", "1.0", "true", "yes", "y", "same", "similar", "alike", "match"}
_DIFFERENT = {"0", "-1", "0.0", "-1.0", "false", "no", "n", "different", "dissimilar", "not"}
_UNSURE = {"", "skip", "unsure", "?"}
_WEIGHT_NAMES = "weight", "weights", "w"
_ANSWER_NAMES = "answer", "label", "similar", "same"
_OPPOSITE_NAMES = {"different", "dissimilar"}
_NEVER_HEADINGS = (_SAME | _DIFFERENT) - {
    *_ANSWER_NAMES,
    *_OPPOSITE_NAMES,
    "match",
    "alike",
    "y",
    "n",
}
PAIR_HEADER, TRIPLET_HEADER = ["a", "b", "answer"], ["row", "nearer", "farther", "weight"]
"""Those of the files that `ask` and `serve` write, in which the next two columns may follow."""
DRAWN, KEYS = "stands_for", "row_keys"


class RowNames(NamedTuple):
    """How a file of judgements names the rows of a table."""

    ids: pd.Series | None
    n_rows: int
    of: str = ""
    """For a message, if there are two tables: " of right.csv"."""
    encoding: str | None = None
    """The table's, which a file of judgements shares unless it is in Unicode."""

    keys: RowKeys | None = None

    @classmethod
    def in_table(cls, table: Table, ids: pd.Series | None, of: str = "") -> "RowNames":
        return cls(ids, len(table), of, table.reading.encoding, RowKeys(table))

    def name(self, row: int) -> str:
        return str(row if self.ids is None else self.ids[row])

    def rows(self, text: pd.Series) -> np.ndarray:
        """-1 is unknown."""
        if self.ids is not None:
            known = pd.Index(self.ids.to_numpy(object))
            rows = known.get_indexer(text.to_numpy(object))
            # An id from a workbook or from Parquet may keep an apostrophe that a CSV file loses.
            for respelled in "'" + text, text.str.removeprefix("'"):
                rows = np.where(rows < 0, known.get_indexer(respelled.to_numpy(object)), rows)
            return rows
        numbers = as_floats(text)
        is_row = (numbers == np.round(numbers)) & (numbers >= 0) & (numbers < self.n_rows)
        return np.where(is_row, numbers, -1).astype(int)


def name_among(sides: list[RowNames], row: int) -> str:
    """The rows of a second table follow those of the first."""
    return sides[0].name(row) if row < sides[0].n_rows else sides[1].name(row - sides[0].n_rows)


class Judged(NamedTuple):
    """Pairs or triplets. A triplet is a row, its nearer one and its farther one."""

    rows: np.ndarray
    same: np.ndarray
    weights: np.ndarray
    """A skip has none."""
    stands_for: np.ndarray
    """As in `Pairs`."""
    lines: np.ndarray
    """The number of each among the file's judgements, from 0."""

    def take(self, kept: np.ndarray) -> "Judged":
        return Judged._make(part[kept] for part in self)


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
        weights = [column for column, name in enumerate(names) if name in _WEIGHT_NAMES]
        answers = [column for column, name in enumerate(names) if name in _ANSWER_NAMES]
        self._drawn = [column for column, name in enumerate(names) if name == name_key(DRAWN)]
        keys = [column for column, name in enumerate(names) if name == name_key(KEYS)]
        named = weights[:1] + answers[:1] + self._drawn + keys
        self.is_own = any(names[: len(top)] == top for top in (PAIR_HEADER, TRIPLET_HEADER))
        self.rest = [column for column in range(len(names)) if column not in named]
        columns = self.rest[:width]
        if width == 2 and _is_right_first(*(names[column] for column in columns)):
            columns.reverse()
        self.index = self._rows(columns, self.text(keys[0]) if keys else None)
        self.rest = answers[:1] + self.rest[width:]
        self._weights, self.names = weights[:1], names

    def _is_header(self, cells: pd.DataFrame, width: int) -> bool:
        first = [name_key(cell) for cell in cells.iloc[0]]
        below = {name_key(cell) for cell in pd.unique(cells.iloc[1:, width:].to_numpy().ravel())}
        if first[:width] == [str(column) for column in range(width)] and below:
            # pandas names columns so, and then only the next name can tell.
            is_named = any(name in _ANSWER_NAMES and name not in below for name in first[width:])
            return is_named and not below & _OPPOSITE_NAMES
        has_number = any(cell.lstrip("-").isdecimal() for cell in first[:width])
        if has_number and self._sides[0].ids is None:
            return False
        is_answer = not _NEVER_HEADINGS.isdisjoint(first[width:])
        found = (side.rows(cells.iloc[:1, column]) for column, side in enumerate(self._sides))
        return not is_answer and all(rows[0] < 0 for rows in found)

    def _rows(self, columns: list[int], keys: pd.Series | None) -> np.ndarray:
        """-1 is a row that has gone. A line's keys count before its numbers."""
        has_keys = np.zeros(len(self._cells), bool) if keys is None else (keys != "").to_numpy(bool)
        sides = zip(columns, self._sides, strict=True)
        index = np.column_stack([self._named(column, side, has_keys) for column, side in sides])
        if keys is None or not has_keys.any():
            return index
        whole = " ".join([KEY.pattern] * len(columns))
        if (line := first_of(has_keys & ~keys.str.fullmatch(whole).to_numpy(bool))) is not None:
            raise ValueError(
                f"{self._path} has damaged {KEYS} in judgement {line + 1}. Empty that cell to go "
                "by the line's row numbers."
            )
        found = np.array(keys[has_keys].str.split().tolist())
        numbers = self._cells.iloc[has_keys, columns].apply(pd.to_numeric, errors="coerce")
        old, new = numbers.to_numpy(float, na_value=-1).astype(int), np.full(found.shape, -1)
        for table in {side.keys for side in self._sides if side.keys}:
            mask = [side.keys is table for side in self._sides]
            rows = table.find(found[:, mask].ravel().tolist(), old[:, mask].ravel())
            new[:, mask] = rows.reshape(len(found), -1)
        index[has_keys] = new
        return index

    def _named(self, column: int, side: RowNames, has_keys: np.ndarray) -> np.ndarray:
        rows = side.rows(text := self.text(column))
        # In a file that a person typed, an unknown name is more likely a mistake.
        may_go = self.is_own & (text.str.isdecimal().to_numpy(bool) | (side.ids is not None))
        if (line := first_of((rows < 0) & ~has_keys & ~may_go)) is not None:
            if side.ids is None:
                last = side.n_rows - 1
                known = (
                    f"rows{side.of} are numbered from 0 to {last}; to use names, pass id_column=COL"
                )
            else:
                known = f"no row{side.of} has that {side.ids.name!r}"
            raise ValueError(
                f"{self._path} names {text[line]!r} in judgement {line + 1}, but {known}."
            )
        return rows

    def text(self, column: int) -> pd.Series:
        return self._cells.iloc[:, column]

    def weights(self, unnamed: int) -> np.ndarray:
        """From the column of that name or, in a file with no header, from ``rest[unnamed]``."""
        columns = self._weights or [p for p in self.rest[unnamed:][:1] if not self.names[p]]
        return self._amounts(columns, "weight", 1.0)

    def stands_for(self) -> np.ndarray:
        return self._amounts(self._drawn, DRAWN, np.nan)

    def _amounts(self, columns: list[int], noun: str, if_empty: float) -> np.ndarray:
        if not columns:
            return np.full(len(self.index), if_empty)
        text = self.text(columns[0])
        amounts = as_floats(text.str.replace(",", "."))
        is_empty = (text == "").to_numpy(bool)
        if (line := first_of(~(is_empty | (amounts >= 0)))) is not None:
            raise ValueError(f"{self._path} has the {noun} {text[line]!r} in judgement {line + 1}.")
        return np.where(is_empty, if_empty, amounts)


def _is_right_first(first: str, second: str) -> bool:
    return first.startswith(("right", "rtable")) and second.startswith(("left", "ltable"))


def read_pairs(path: Path, names: RowNames) -> Pairs:
    """Two rows and an answer on each line. With no answers, every pair is similar."""
    found = read_judged(path, [names] * 2)
    return Pairs(found.rows, found.same, n_rows=names.n_rows, weights=found.weights)


def read_triplets(path: Path, names: RowNames) -> Triplets:
    found = read_judged(path, [names] * 3)
    return Triplets(found.rows, n_rows=names.n_rows, weights=found.weights)


def read_judged(path: Path, sides: list[RowNames], *, are_matches: bool = False) -> Judged:
    """With a side for each row of a judgement. Of a file of answers, those that still stand.

    `are_matches` says that "same" carries over from row to row, as it does within one table.
    """
    lines = _Lines(path, sides)
    same, weights = (_answers if len(sides) == 2 else _comparisons)(path, lines)
    found = Judged(lines.index, same, weights, lines.stands_for(), np.arange(len(same)))
    if not lines.is_own:
        return found
    is_one_table = sides[0] is sides[-1]
    is_gone = found.rows.min(axis=1) < 0
    if is_one_table:  # Two copies may have become one row.
        is_gone |= (np.diff(np.sort(found.rows), axis=1) == 0).any(axis=1)
    _say_set_aside(path, found.lines[is_gone], "about rows that have gone or changed")
    found = found.take(~is_gone)
    found = found.take(latest_answers(found.rows, found.weights > 0, is_one_table))
    if are_matches and is_one_table:
        is_clash = contradictions(found.rows, found.same, found.weights > 0)
        _say_set_aside(path, found.lines[is_clash], "that contradict earlier ones")
        found = found.take(~is_clash)
    return found


def _say_set_aside(path: Path, lines: np.ndarray, cause: str) -> None:
    if len(lines):
        warn(
            f"Set aside {len(lines)} answer(s) {cause}, of which the first is judgement "
            f"{lines[0] + 1}. They stay in {path}."
        )


def _answers(path: Path, lines: _Lines) -> tuple[np.ndarray, np.ndarray]:
    if not lines.rest:
        return np.ones(len(lines.index), bool), lines.weights(0)
    answers = lines.text(lines.rest[0]).str.casefold()
    if (line := first_of(~answers.isin(_SAME | _DIFFERENT | _UNSURE))) is not None:
        raise ValueError(
            f"{path} has the answer {answers[line]!r} in judgement {line + 1}. Write same or "
            "different, yes or no, or 1 or 0."
        )
    similar = answers.isin(_SAME).to_numpy(bool)
    is_opposite = lines.names[lines.rest[0]] in _OPPOSITE_NAMES
    if is_opposite and not answers.isin({"same", "different"}).any():
        similar = ~similar
    return similar, lines.weights(1) * ~answers.isin(_UNSURE).to_numpy(bool)


def _comparisons(path: Path, lines: _Lines) -> tuple[np.ndarray, np.ndarray]:
    if any(lines.names[column] in _ANSWER_NAMES for column in lines.rest):
        raise ValueError(
            f"{path} holds judged pairs, not triplets. Each line of triplets names a row, the row "
            "that is nearer to it, and the row that is farther."
        )
    return np.ones(len(lines.index), bool), lines.weights(0)


def check_ids(ids: pd.Series | None) -> None:
    if ids is not None and ids.duplicated().any():
        raise ValueError(
            f"Column {ids.name!r} has {ids[ids.duplicated()].iloc[0]!r} twice, so it cannot "
            "name the rows."
        )
