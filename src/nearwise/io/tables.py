"""Tables, read as users really save them and written so that text stays text."""

from __future__ import annotations

import difflib
import io
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd

from nearwise.atomic import replacing
from nearwise.io import cells, formats
from nearwise.io.layout import Layout, find_layout
from nearwise.io.parquet import is_parquet, read_parquet
from nearwise.notices import warn
from nearwise.runtime.memory import TooLargeError, require_memory

_MOSTLY = 0.8  # A column with this share of numbers is meant to hold nothing else.


class Table:
    """The rows of a file, numbered from 0 after titles, the header and empty rows are left out.

    `expected` names help to find the header, and `verbatim` columns are kept as written. If
    `headless`, any header is left as the first row, and all cells are kept as written. If `ragged`,
    rows may be far shorter than the header, as in a triangle. `sample` is as for `read_parquet`.
    """

    def __init__(
        self,
        path: Path,
        *,
        expected: Collection[str] = (),
        verbatim: Collection[str] = (),
        headless: bool = False,
        ragged: bool = False,
        sample: bool | None = False,
    ) -> None:
        self._ragged = ragged
        self.path, self._decimal, suffix = path, ".", path.suffix.lower()
        size, holds_parquet = path.stat().st_size, is_parquet(path)
        if path.is_dir() and not holds_parquet:
            raise ValueError(f"{path} is a folder, and a table is needed here.")
        require_memory(
            0 if holds_parquet else 12 * size, f"Reading {path}", "Use fewer of its rows."
        )
        try:
            if holds_parquet:
                self._take(read_parquet(path, sample=sample))
            elif suffix in (".npy", ".npz"):
                self._take(formats.read_arrays(path))
            elif suffix in (".xlsx", ".xlsm"):
                self._read_text(formats.workbook_as_text(path), expected, verbatim, headless)
                self._decimal = "."  # Only a cell of text can have another, and then it is refused.
            else:
                self._read_text(_text_of(path), expected, verbatim, headless)
        except (OSError, TooLargeError):
            raise
        except Exception as error:  # Damage can surface from any parser, as any exception.
            raise ValueError(f"Cannot read {path}: {str(error).strip().rstrip('.')}.") from error

    @classmethod
    def of(cls, path: Path, frame: pd.DataFrame) -> Table:
        """A table that describes `path`, and was not read from it."""
        table = cls.__new__(cls)
        table.path, table._decimal = path, "."
        table._take(frame)
        return table

    def _take(self, frame: pd.DataFrame) -> None:
        formats.check_size(self.path, *frame.shape)
        self.names = [str(name).strip() for name in frame]
        self._check_names()
        self._frame = frame.set_axis(self.names, axis=1)
        if frame.empty:
            raise ValueError("it has no rows")

    def _read_text(
        self, text: str, expected: Collection[str], verbatim: Collection[str], headless: bool
    ) -> None:
        layout = find_layout(text, [*expected, *verbatim], headless=headless)
        self.names = layout.names
        formats.check_size(self.path, text.count("\n") - layout.skipped_lines, len(self.names))
        self._check_names()
        as_text = {name for name in map(self.find, verbatim) if name is not None}
        self._frame = frame = _parse(
            text, layout, set(self.names) if headless else as_text, self._ragged
        )
        words = frame.select_dtypes(exclude=["number", "bool"])
        if not headless and any(
            cells.amounts(words[name]).str.contains(",").any() for name in words
        ):
            # Then "1.250" may not be what it seemed, so read every number again.
            self._frame = frame = _parse(text, layout, set(self.names), self._ragged)
            self._decimal = cells.decimal_mark(frame[name] for name in frame)
        if not headless and cells.ends_in_totals(frame, self._decimal):
            warn(f"Left out the row of totals that ends {self.path}.")
            self._frame = frame[:-1]

    def __len__(self) -> int:
        return len(self._frame)

    def _check_names(self) -> None:
        for name, count in Counter(self.names).items():
            if count > 1:
                raise ValueError(f"{count} columns are named {name!r}; give each its own name")

    def find(self, wanted: str, *, by_position: bool = True) -> str | None:
        """The column with this name, whatever its case and spacing, or else with this number."""
        if wanted in self.names:
            return wanted
        alike = [name for name in self.names if cells.name_key(name) == cells.name_key(wanted)]
        if len(alike) == 1:
            return alike[0]
        is_number = by_position and re.fullmatch(r"-?\d+", wanted)
        if is_number and -len(self.names) <= int(wanted) < len(self.names):
            return self.names[int(wanted)]
        return None

    def require(self, wanted: str, *, by_position: bool = True) -> str:
        if (name := self.find(wanted, by_position=by_position)) is not None:
            return name
        if self.names[0] == "0":
            hint = f"Its columns are numbered from 0 to {len(self.names) - 1}."
        elif close := difflib.get_close_matches(wanted, self.names, n=1):
            hint = f"Did you mean {close[0]!r}?"
        else:
            more = f" and {len(self.names) - 20} more" if len(self.names) > 20 else ""
            hint = f"It has {', '.join(repr(name[:40]) for name in self.names[:20])}{more}."
        raise ValueError(f"{self.path} has no column {wanted!r}. {hint}")

    def text(self, name: str) -> pd.Series:
        return self._frame[name].astype("string").fillna("").str.strip()

    def all_text(self) -> pd.DataFrame:
        """Every cell, under the names if those came with a format that always has them."""
        text = pd.DataFrame({name: self.text(name) for name in self.names})
        if self.names[0] == "0":
            return text
        return pd.concat([pd.DataFrame([self.names], columns=self.names, dtype="string"), text])

    def labels(self, name: str, *, keep_case: bool = False) -> pd.Series:
        return cells.as_labels(self._frame[name], self._decimal, keep_case=keep_case)

    def spelled(self, name: str, labels: pd.Series) -> pd.Series:
        """This column's `labels`, each as it is most often written."""
        cells = pd.DataFrame({"label": labels, "text": self.text(name)}).value_counts().index
        return labels.map(dict(cells[::-1].tolist())).astype(object)

    def units(self, names: Iterable[str]) -> dict[str, str]:
        """The unit of each of these columns whose cells all carry the same one."""
        numeric = set(self._frame.select_dtypes("number"))
        worded = (name for name in names if name not in numeric)
        return {name: unit for name in worded if (unit := cells.without_unit(self._frame[name])[1])}

    def values(self, names: list[str], *, allow_text: bool) -> pd.DataFrame:
        """These columns as numbers. With `allow_text`, one that is mostly text stays text."""
        # All at once, since a wide table would spend seconds on its columns one by one.
        block = self._frame[names].select_dtypes(["floating", "integer"], exclude="timedelta")
        block = pd.DataFrame(block.to_numpy(float, na_value=np.nan), block.index, block.columns)
        block = block.loc[:, ~np.isinf(block.to_numpy()).any(axis=0) & ~block.columns.duplicated()]
        columns = {}
        for name in (name for name in names if name not in block):
            if self._frame[name].dtype.kind in "mM" and allow_text:
                columns[name] = self._frame[name]
                continue
            numbers, unreadable = cells.as_measurements(self._frame[name], self._decimal)
            filled = len(unreadable.index.union(numbers.dropna().index))
            if unreadable.empty:
                columns[name] = numbers
            elif allow_text and len(unreadable) > max(1, (1 - _MOSTLY) * filled) - (filled < 3):
                columns[name] = self.text(name)
            else:
                raise ValueError(
                    f"In {self.path}, column {name!r} has {str(unreadable.iloc[0])[:40]!r} in row "
                    f"{unreadable.index[0]} (counting from 0), where a number belongs. Mend or "
                    f"empty that cell{', or --ignore the column' if allow_text else ''}."
                )
        rest = pd.DataFrame(columns, index=self._frame.index)
        return pd.concat([block, rest], axis=1)[list(dict.fromkeys(names))]


def _text_of(path: Path) -> str:
    encodings = ["utf_8", "utf_16", "cp1252"]
    text = charset_normalizer.from_path(path, threshold=1, cp_isolation=encodings).best()
    if text is None or "\0" in str(text):
        raise ValueError("it is not a text table; save it as .csv in UTF-8, or as .xlsx")
    return re.sub(r"\r\n?", "\n", str(text))


def _parse(text: str, layout: Layout, as_text: set[str], ragged: bool) -> pd.DataFrame:
    # Blanked, not cut, so that the parser's line numbers are the file's.
    body = "\n" * layout.skipped_lines + "".join(
        text.split("\n", layout.skipped_lines)[layout.skipped_lines :]
    )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            frame = pd.read_csv(
                io.BytesIO(body.encode()),
                sep=layout.separator,
                names=layout.names,
                index_col=False,
                dtype=dict.fromkeys(as_text, object),
                keep_default_na=False,
                na_values=[""],
                skipinitialspace=True,
                low_memory=False,
            )
    except pd.errors.ParserWarning:
        raise ValueError("its first row has more cells than the header has names") from None
    except pd.errors.ParserError as error:
        cause = str(error).split("C error: ")[-1].strip()
        raise ValueError(f"its rows do not line up ({cause}); check its quotes") from None
    frame = frame.copy()  # This joins the columns into blocks, which wide tables need for speed.
    # A row with one cell under three or more names is a note, such as a footer.
    is_row = frame.notna().sum(axis=1) >= (2 if len(layout.names) > 2 else 1)
    if ragged and (~is_row).any():  # A triangle's first or last row may be only a name.
        is_row |= (
            frame.iloc[:, 0]
            .map(lambda cell: cells.name_key(str(cell)))
            .isin(map(cells.name_key, layout.names))
        )
    notes = frame[~is_row].dropna(how="all")
    if len(notes):
        first = str(notes.iloc[0].dropna().iloc[0])[:40]
        message = f"Skipped {len(notes)} line(s) with only one cell, such as {first!r}."
        warn(message)
    if not is_row.any():
        raise ValueError("it has no rows under its header")
    return frame[is_row].reset_index(drop=True)


def table_format(path: Path) -> str:
    """The suffix of a table to be written. One that promises another format is refused."""
    suffix = path.suffix.lower()
    if suffix in {".xlsx", ".xlsm", ".xls", ".npz", ".json", ".jsonl", ".gz", ".zip"}:
        raise ValueError(
            f"Cannot write {path}: choose a name that ends in .csv, .tsv, .parquet or .npy."
        )
    return ".parquet" if suffix == ".pq" else suffix


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write CSV, or by the file's suffix TSV, Parquet or a NumPy array of the numeric columns."""
    suffix = table_format(path)
    with replacing(path) as file:
        if suffix == ".npy":
            # Given the file itself, NumPy writes past Python, and can miss a full disk.
            stream: Any = SimpleNamespace(write=file.write)
            np.save(stream, frame.select_dtypes("number").to_numpy())
            return
        if suffix == ".parquet":
            frame.to_parquet(file, index=False)
            return
        text = frame.select_dtypes(exclude="number").map(defused)
        frame = frame.assign(**text).rename(columns=defused)
        frame.to_csv(file, sep="\t" if suffix == ".tsv" else ",", index=False)


def defused(cell: str) -> str:
    """A leading apostrophe stops a spreadsheet from running a cell as a formula."""
    is_formula = cell.startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[-+][\d.]*", cell)
    return f"'{cell}" if is_formula else cell
