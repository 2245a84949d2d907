"""A file as a table, with an account of how it was read."""

import difflib
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import numpy as np
import pandas as pd

from nearwise.core.memory import TooLargeError
from nearwise.core.notices import warn
from nearwise.encode.tables.columns import ColumnReader, na_is_a_code
from nearwise.encode.tables.reading import AS_TYPED, UNSET, Reading
from nearwise.encode.tables.spelling import MISSING, SPREADSHEET_ERROR, Names, listed, name_key
from nearwise.io.read import json_tables, workbooks
from nearwise.io.read.arrays import read_arrays
from nearwise.io.read.delimited import read_delimited
from nearwise.io.read.grid import Grid
from nearwise.io.read.layout import Layout, Skip, find_layout
from nearwise.io.read.limits import check_filled, check_size
from nearwise.io.read.nested import distinct_names
from nearwise.io.read.parquet import is_parquet, read_parquet
from nearwise.io.read.text import Text, format_of, read_text


class Table:
    """The rows of a file, numbered from 0 after titles, the header and empty rows are left out.

    `given` holds what the user said, and `fitted` a model's conventions. `expected` names help to
    find the header. `sample` is as for `read_parquet`.
    """

    def __init__(
        self,
        path: Path,
        given: Reading = UNSET,
        fitted: Reading = UNSET,
        *,
        expected: Collection[str] = (),
        sample: bool | None = False,
        frame: pd.DataFrame | None = None,
    ) -> None:
        """With a `frame`, the table describes `path`, and is not read from it."""
        self.path, self._expected, self._layout = path, expected, UNSET
        self._records: dict[str, np.ndarray] = {}
        self._record_lines = np.zeros(1, int)
        self._first_lines: Any = None
        units: list[str] = []
        with errors_of(path):
            if frame is None:
                if has_grid(path):
                    grid = read_grid(path, given, fitted, expected)
                    frame, units = self._take(grid, given, fitted)
                elif format_of(path) in json_tables.SUFFIXES and path.is_file():
                    frame = self._take_json(read_text(path, given.encoding, fitted.encoding))
                else:
                    frame = _read_frame(path, sample)
                check_size(path, *frame.shape)
            self.is_sample: bool = frame.attrs.pop("is_sample", False)
            if frame.empty:
                raise ValueError("it has no rows")
        written = [str(name).strip() for name in frame]
        self.names = distinct_names(written)
        self._repeats = {
            old: new for old, new in zip(written, self.names, strict=True) if old != new
        }
        for old, new in list(self._repeats.items())[:3]:
            warn(f"Several columns of {path} are named {old!r}. The last was renamed {new!r}.")
        self._frame, self._finder = frame.set_axis(self.names, axis=1), Names(self.names)
        named_units = {name: unit for name, unit in zip(self.names, units, strict=False) if unit}
        columns = {self.find(name) or name: part for name, part in given.columns.items()}
        self._given = replace(given, separator=self._layout.separator, columns=columns)
        columns = {self._finder.find(name) or name: part for name, part in fitted.columns.items()}
        fitted = replace(fitted, columns=columns)
        self.reader = ColumnReader(self._frame, self._given, fitted, units=named_units)

    def _take(self, grid: Grid, given: Reading, fitted: Reading) -> tuple[pd.DataFrame, list[str]]:
        layout = find_layout(grid, given.header, self._expected, fitted.header == 0)
        check_size(self.path, len(layout.rows), len(layout.names))
        check_filled(self.path, len(layout.rows), len(layout.names), len(grid.text))
        self._layout = replace(grid.reading, header=layout.header)
        self._record_lines = grid.lines
        header = self._owners()[layout.header - 1 : layout.header]
        self._records = {"rows": layout.rows, "header": header}
        self._records |= {str(cause): records for cause, records in layout.skipped.items()}
        self._first_lines = grid.lines[layout.rows]
        _warn_of_skips(self.path, grid, layout)
        columns = {index: grid.column(layout.rows, index) for index in range(len(layout.names))}
        return pd.DataFrame(columns).set_axis(layout.names, axis=1), layout.units

    def _take_json(self, text: Text) -> pd.DataFrame:
        self._layout = Reading(encoding=text.encoding)
        if format_of(self.path) != ".json":
            lines = enumerate(text.content.split("\n"), 1)
            self._first_lines = np.array([number for number, line in lines if line.strip()])
        return json_tables.read_json(self.path, text.content)

    def _owners(self) -> np.ndarray:
        """The record that each line of the file belongs to."""
        return np.repeat(np.arange(len(self._record_lines) - 1), np.diff(self._record_lines))

    @cached_property
    def lines(self) -> dict[str, list[int]]:
        """For text and sheets, the lines of the "rows", the "header" and each cause to skip."""
        owners = self._owners()
        return {
            cause: (np.flatnonzero(np.isin(owners, records)) + 1).tolist()
            for cause, records in self._records.items()
        }

    def __len__(self) -> int:
        return len(self._frame)

    def place(self, row: int) -> str:
        """Where a row starts in the file, for a message."""
        lines = self._first_lines
        if lines is None or len(lines) != len(self):
            return f"row {row} (counting from 0)"
        return f"line {lines[row]}"

    @property
    def reading(self) -> Reading:
        """How the file, and those of its columns that have been asked for, were read."""
        given, reader = self._given, self.reader
        return replace(
            self._layout,
            decimal=given.decimal or reader.usual("decimal"),
            date_order=given.date_order or reader.usual("order"),
            last_year=given.last_year,
            missing=given.missing,
            not_missing=given.not_missing,
            columns=reader.described,
        )

    def find(self, wanted: str, *, by_position: bool = True) -> str | None:
        """The column with this name, whatever its case and spacing, or else with this number."""
        if (name := self._finder.find(wanted)) is None:
            is_number = by_position and re.fullmatch(r"-?\d+", wanted)
            is_position = is_number and -len(self.names) <= int(wanted) < len(self.names)
            return self.names[int(wanted)] if is_position else None
        other = self._repeats.get(name)
        if other and other not in self._expected and not self.text(name).equals(self.text(other)):
            raise ValueError(
                f"{self.path} has several columns named {name!r}. Give each its own name, or "
                f"use its number, such as {self.names.index(name)}."
            )
        return name

    def require(self, wanted: str, *, by_position: bool = True) -> str:
        if (name := self.find(wanted, by_position=by_position)) is not None:
            return name
        if self.names[0] == "0":
            hint = f"Its columns are numbered from 0 to {len(self.names) - 1}."
        elif close := difflib.get_close_matches(wanted, self.names, n=1):
            hint = f"Did you mean {close[0]!r}?"
        else:
            hint = f"It has {listed([repr(name[:40]) for name in self.names], 20)}."
        raise ValueError(
            f"{self.path} has no column {wanted!r}. {hint} 'nearwise inspect' shows how it is read."
        )

    def text(self, name: str, rows: np.ndarray | None = None) -> pd.Series:
        cells = self._frame[name] if rows is None else self._frame[name].iloc[rows]
        return cells.astype("string").fillna("").str.strip()

    def all_text(self) -> pd.DataFrame:
        """Every cell, under the names if those came with a format that always has them."""
        text = pd.DataFrame({name: self.text(name) for name in self.names})
        if self.names[0] == "0":
            return text.reset_index(drop=True)
        names = pd.DataFrame([self.names], columns=self.names, dtype="string")
        return pd.concat([names, text], ignore_index=True)

    def labels(self, name: str, *, keep_case: bool = False) -> pd.Series:
        """Numbers if that loses nothing, or else text with stray spaces and case removed."""
        reader, cells = self.reader, self.reader.cells(name)
        codes, distinct = pd.factorize(cells)
        text = [" ".join(str(cell).split()) for cell in distinct]
        marks = MISSING.difference(reader.marks(name, "not_missing"))
        if na_is_a_code(cells):
            marks -= {"na"}
        is_mark = [
            key in marks or bool(SPREADSHEET_ERROR.fullmatch(key)) for key in map(name_key, text)
        ]
        codes = np.where(np.append(is_mark, True)[codes], -1, codes)
        parsed, is_filled = reader.parsed(name), codes >= 0
        values = parsed.under(parsed.decimal or reader.decimal)
        if parsed.unit in (None, "%") and (np.abs(values[is_filled]) <= 2**53).all():
            # 7 and 7.0 are one label, but 007 and 7 are two, and so are 1.1 and 1.10.
            spellings = {
                cell.casefold().removesuffix(".0").removesuffix(",0")
                for cell in np.array(text, object)[np.unique(codes[is_filled])]
            }
            if len(spellings) <= len(np.unique(values[is_filled])):
                return pd.Series(np.where(is_filled, values, np.nan), cells.index)
        keys = text if keep_case else map(name_key, text)
        return pd.Series(np.array([*keys, None], object)[codes], cells.index, dtype="string")

    def spelled(self, name: str, labels: pd.Series) -> pd.Series:
        """This column's `labels`, each as it is most often written."""
        cells = pd.DataFrame({"label": labels, "text": self.text(name)}).value_counts().index
        return labels.map(dict(cells[::-1].tolist())).astype(object)

    def declared_kind(self, name: str) -> str | None:
        return self._given.columns.get(name, {}).get("kind")

    def unit(self, name: str) -> str | None:
        """What the numbers of this column are in, if it holds nothing else."""
        parsed = self.reader.parsed(name)
        return None if parsed.is_odd.any() or parsed.unit == "%" else parsed.unit

    def values(self, names: list[str], *, allow_text: bool) -> pd.DataFrame:
        """These columns as numbers. With `allow_text`, also as dates and categories."""
        block = self.reader.plain_numbers(names)
        try:
            rest = {
                name: self.read(name, numeric=not allow_text) for name in names if name not in block
            }
        except ValueError as error:
            raise ValueError(f"Cannot read {self.path}. {error}") from None
        columns = pd.concat([block, pd.DataFrame(rest, index=self._frame.index)], axis=1)
        return columns[list(dict.fromkeys(names))]

    def read(self, name: str, *, numeric: bool = False) -> pd.Series:
        """One column as floats, as moments, or as text in which an empty cell is ""."""
        cells = self.reader.read(name, numeric=numeric)
        if self.reader.described[name]["kind"] in AS_TYPED:
            return cells.astype("string").fillna("").str.strip()
        return cells


@contextmanager
def errors_of(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Damage can surface from any parser, as any exception.
        if isinstance(error, TooLargeError | ImportError) or getattr(error, "filename", None):
            raise
        raise ValueError(f"Cannot read {path}: {str(error).strip().rstrip('.')}.") from error


def has_grid(path: Path) -> bool:
    named = ".npy", ".npz", *json_tables.SUFFIXES
    return not (path.is_dir() or is_parquet(path) or format_of(path) in named)


def read_grid(path: Path, given: Reading, fitted: Reading, expected: Collection[str]) -> Grid:
    if format_of(path) == ".nw" and is_zipfile(path):
        raise ValueError(
            "it is a saved model, and a table is needed here. Open it with nearwise.load"
        )
    read = workbooks.read_workbook if format_of(path) in workbooks.SUFFIXES else read_delimited
    return read(path, given, fitted, expected)


def _read_frame(path: Path, sample: bool | None) -> pd.DataFrame:
    if is_parquet(path):
        return read_parquet(path, sample=sample)
    if path.is_dir():
        raise ValueError("it is a folder, and a table is needed here")
    return read_arrays(path)


def _warn_of_skips(path: Path, grid: Grid, layout: Layout) -> None:
    widths, rows, told = np.diff(grid.starts), layout.rows, []
    for cause, records in layout.skipped.items():
        if cause is Skip.EMPTY:  # A blank line is no news, but a row of empty cells may be a query.
            is_inside = (records > rows[0]) & (records < rows[-1])
            records = records[is_inside & ((widths[records] > 1) | (len(layout.names) == 1))]
        if len(records):
            text = " ".join(grid.cells(records[0])).strip()[:40]
            told.append(f"{name_lines(grid.lines[records])} ({cause}{text and f': {text!r}'})")
    if told:
        warn(f"Read {len(rows)} rows of {path}, and skipped {', '.join(told)}.")
    if grid.stored is None and len(short := rows[widths[rows] < len(layout.names)]):
        warn(f"In {path}, the last cells are missing on {name_lines(grid.lines[short])}.")


def as_floats(text: pd.Series) -> np.ndarray:
    """NaN where a cell is no plain number."""
    return pd.to_numeric(text, errors="coerce").to_numpy(float, na_value=np.nan)


def first_of(marks: Any) -> int | None:
    """The index of the first that is true, such as the first bad cell."""
    return int(np.argmax(marks)) if np.any(marks) else None


def name_lines(lines: Any) -> str:
    return f"{'lines' if len(lines) > 1 else 'line'} {listed(lines, 3)}"
