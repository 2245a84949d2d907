"""Parquet files as one Dask table, of which only the targets come to this process."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearwise import extras
from nearwise.io.tables import Table
from nearwise.tasks.tables.spelling import MISSING, name_key

SUFFIXES = ".parquet", ".pq"


def holds_parquet(folder: Path) -> bool:
    return folder.is_dir() and any(path.suffix in SUFFIXES for path in folder.rglob("*"))


def open_parquet(path: Path) -> tuple[Any, Table]:
    """Return the lazy frame, and a table of one empty row by which to find its columns."""
    frames = extras.require("dask.dataframe", "dask")
    if not (holds_parquet(path) or (path.is_file() and path.suffix in SUFFIXES)):
        raise ValueError(f"{path} is neither a Parquet file nor a folder of them.")
    frame = frames.read_parquet(path.resolve(), parquet_file_extension=SUFFIXES)
    header = Table.of(path, pd.DataFrame([[None] * len(frame.columns)], columns=frame.columns))
    frame.columns = header.names
    return frame, header


def class_numbers(column: pd.Series, *, keep_case: bool) -> np.ndarray:
    """Spellings of one label share a number, and an empty cell gets -1."""
    codes, names = pd.factorize(column)
    keys = [str(name).strip() if keep_case else name_key(str(name)) for name in names]
    merged = pd.factorize(pd.Series([None if k.lower() in MISSING else k for k in keys]))[0]
    return np.append(merged, -1)[codes]
