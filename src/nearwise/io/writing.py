"""Tables, written so that text stays text, and no spreadsheet runs a cell as a formula."""

import re
from numbers import Integral
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from nearwise.core.atomic import replacing
from nearwise.encode.tables.spelling import UNIT

# Excel's own limits. It keeps 15 digits of a number.
_SHEET_SIZE, _LONGEST_CELL, _FIRST_ROUNDED = (1_048_575, 16_384), 32_767, 10**15
_NOT_IN_XML = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Apostrophes that were typed before such a sign get one more, so that reading gives them back.
_STARTS_A_FORMULA = r"'*[-+=@]"
_SIGNED_NUMBER = re.compile(
    rf"(?i)[-+](?:[$€£¥]? ?[\d.,][\d.,' \xa0\u202f]*(?:e[-+]?\d+)? ?(?:[%$€£¥]|{UNIT})?)?"
)


def table_format(path: Path) -> str:
    """The suffix of a table to be written. One that promises another format is refused."""
    suffix = path.suffix.lower()
    if suffix in {".xlsm", ".xls", ".npz", ".json", ".jsonl", ".gz", ".zip"}:
        raise ValueError(
            f"Cannot write {path}: choose a name that ends in .csv, .tsv, .xlsx, .parquet or .npy."
        )
    return ".parquet" if suffix == ".pq" else suffix


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write CSV, or by the file's suffix TSV, Excel, Parquet or an array of the numeric columns."""
    suffix = table_format(path)
    check_fits(frame, path)
    with replacing(path) as file:
        if suffix == ".npy":
            # Given the file itself, NumPy writes past Python, and can miss a full disk.
            stream: Any = SimpleNamespace(write=file.write)
            np.save(stream, frame.select_dtypes("number").to_numpy())
            return
        if suffix == ".parquet":
            frame.to_parquet(file, index=False)
            return
        if suffix == ".xlsx":
            _write_workbook(frame, file)
            return
        text = frame.select_dtypes(exclude="number").map(defused)
        frame = frame.assign(**text).rename(columns=defused)
        frame.to_csv(file, sep="\t" if suffix == ".tsv" else ",", index=False)


def check_fits(frame: pd.DataFrame, path: Path) -> None:
    """Refuse a table that the file's format would cut."""
    if table_format(path) != ".xlsx":
        return
    if len(frame) > _SHEET_SIZE[0] or frame.shape[1] > _SHEET_SIZE[1]:
        raise ValueError(
            f"An Excel sheet cannot hold {len(frame):,} rows and {frame.shape[1]:,} columns. Use "
            ".csv or .parquet."
        )
    for name, column in frame.select_dtypes(exclude="number").items():
        for row, cell in enumerate([name, *column]):
            if isinstance(cell, str) and len(cell) > _LONGEST_CELL // 6:  # An escape takes six.
                length = len(_escaped(cell).encode("utf-16-le")) // 2  # as Excel counts
                if length > _LONGEST_CELL:
                    raise ValueError(
                        f"A cell of an Excel sheet holds at most {_LONGEST_CELL:,} characters, "
                        f"but column {str(name)[:40]!r} has {length:,} on line {row + 1}. Use .csv "
                        "or .parquet."
                    )


def _escaped(text: str) -> str:
    return _NOT_IN_XML.sub(lambda match: ascii(match[0])[1:-1], text)


def _write_workbook(frame: pd.DataFrame, file: IO[bytes]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def written(value: Any) -> Any:
        if isinstance(value, Integral) and abs(int(value)) >= _FIRST_ROUNDED:
            value = str(value)
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        cell = WriteOnlyCell(sheet, _escaped(value))
        cell.data_type = "s"  # or "=1+1" would be a formula
        return cell

    for row in [frame.columns, *frame.itertuples(index=False)]:
        sheet.append(list(map(written, row)))
    book.save(file)


def defused(cell: Any) -> Any:
    """With a leading apostrophe, if it is text that starts like a formula and is no number."""
    is_formula = isinstance(cell, str) and re.match(_STARTS_A_FORMULA, cell.lstrip())
    return f"'{cell}" if is_formula and not _SIGNED_NUMBER.fullmatch(cell) else cell


def as_typed(cells: Any) -> Any:
    """An Arrow array of strings, without the apostrophes that `defused` adds."""
    if not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    return pc.replace_substring_regex(cells, rf"^'\s*({_STARTS_A_FORMULA})", r"\1")
