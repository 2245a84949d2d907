"""Files that are not delimited text: workbooks and NumPy."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from nearwise.auto.auto_metric import MOST_ROWS
from nearwise.notices import warn
from nearwise.runtime.memory import require_within

MOST_COLUMNS = 20_000


def check_size(path: Path, n_rows: int, n_columns: int) -> None:
    for count, limit, noun in (n_rows, MOST_ROWS, "rows"), (n_columns, MOST_COLUMNS, "columns"):
        require_within(
            count, limit, noun, 0, f"{path}, with {count:,} {noun},", "Use a part of it."
        )


def workbook_as_text(path: Path) -> str:
    """The first sheet that holds anything, so that titles and headers are found as in any CSV."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles
        book = pd.ExcelFile(path, engine="openpyxl")
    with book:
        filled = [
            name
            for name in book.sheet_names
            if pd.read_excel(book, name, header=None, nrows=200).size
        ]
        if not filled:
            return ""
        if len(filled) > 1:
            warn(f"{path} has {len(filled)} sheets. Only the first, {filled[0]!r}, was read.")
        sheet = pd.read_excel(
            book, filled[0], header=None, dtype=object, keep_default_na=False, na_values=[""]
        )
    return sheet.dropna(axis=1, how="all").to_csv(
        sep="\t", header=False, index=False, lineterminator="\n"
    )


def read_arrays(path: Path) -> pd.DataFrame:
    """The columns of a matrix are numbered from 0. In an archive, each vector keeps its name."""
    with path.open("rb") as file:
        content = np.load(file, allow_pickle=False)
        if isinstance(content, np.ndarray):
            arrays = {
                "X": content[:, None] if content.ndim == 1 and not content.dtype.names else content
            }
        else:
            arrays = {name: array for name, array in content.items() if array.ndim}
    tables = [name for name, array in arrays.items() if array.ndim > 1 or array.dtype.names]
    shapes = ", ".join(f"{name} is {array.shape}" for name, array in arrays.items())
    if len({array.shape[:1] for array in arrays.values()}) != 1 or any(
        array.ndim not in (1, 2) for array in arrays.values()
    ):
        raise ValueError(f"its arrays must be vectors or matrices with one row each, but {shapes}")
    parts = []
    for name, array in arrays.items():
        check_size(path, len(array), array[:1].size)
        part = pd.DataFrame(np.array(array)) if name in tables else pd.DataFrame({name: array})
        parts.append(part.add_prefix(f"{name}_") if name in tables[1:] else part)
    return pd.concat(parts, axis=1)
