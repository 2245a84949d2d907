"""Tables, written so that text stays text."""

import re
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import numpy as np
import pandas as pd

from nearwise.atomic import replacing

_SHEET_SIZE = 1_048_575, 16_384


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


def _write_workbook(frame: pd.DataFrame, file: IO[bytes]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    if len(frame) > _SHEET_SIZE[0] or frame.shape[1] > _SHEET_SIZE[1]:
        raise ValueError(
            f"An Excel sheet cannot hold {len(frame):,} rows and {frame.shape[1]:,} columns. Use "
            ".csv or .parquet."
        )
    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def written(value: Any) -> Any:
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(lambda m: repr(m[0])[1:-1], value))
        cell.data_type = "s"  # or "=1+1" would be a formula
        return cell

    for row in [frame.columns, *frame.itertuples(index=False)]:
        sheet.append(list(map(written, row)))
    book.save(file)


def defused(cell: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from running a text as a formula."""
    if not isinstance(cell, str):
        return cell
    is_formula = cell.startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[-+][\d.]*", cell)
    return f"'{cell}" if is_formula else cell
