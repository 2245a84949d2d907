"""A file as a data frame, read as the commands read it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from nearwise.core.hints import FilePath
from nearwise.core.notices import warn
from nearwise.encode.tables.kinds import distinct_text
from nearwise.encode.tables.reading import NOTED, OddCellError, reading_of
from nearwise.io.read.tables import Table


def read_table(
    path: FilePath,
    *,
    encoding: str | None = None,
    separator: str | None = None,
    quote: str | None = None,
    header: int | str | None = None,
    sheet: int | str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    last_year: int | None = None,
    missing: Sequence[object] = (),
    not_missing: Sequence[str] = (),
    kinds: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Read a file as it was saved, into a data frame of typed columns.

    It reads delimited text, Excel workbooks, JSON, Parquet, Delta tables and NumPy files, exactly
    as the commands do. It finds the separator, the header, and how numbers and dates are written,
    and it skips titles and notes with a warning. The other parameters overrule those guesses.

    Parameters
    ----------
    path : str or path
        The file, or a folder of Parquet files.
    encoding : str or None
        The encoding of a text file, such as "cp1250".
    separator : str or None
        The character between cells, or "comma", "semicolon", "tab", "bar" or "space".
    quote : str or None
        The character that encloses a cell, or "none".
    header : int, "none" or None
        The line that holds the column names, counted from 1. "none" or 0 says that there is none.
    sheet : str, int or None
        The sheet of a workbook, by its name or by its number from 1.
    decimal : {".", ","} or None
        The decimal mark, for columns whose cells do not settle it.
    date_order : {"dmy", "mdy", "ymd"} or None
        The order of the parts of a date such as 01/02/03.
    last_year : int or None
        The latest year that a two-digit year can mean.
    missing : sequence
        Further values that mean an empty cell, such as -999.
    not_missing : sequence of str
        Values that usually mean an empty cell, such as "NA", but are real in the text columns.
    kinds : dict or None
        The kinds of some columns, by name: "number", "date", "duration", "category", "code",
        "name", "text" or "mixed".
    units : dict or None
        The units of some columns, by name, which their cells may then omit.

    Returns
    -------
    pandas.DataFrame
        Numbers are floats, or exact integers if they are all written as whole numbers. Dates are
        timestamps, and durations are seconds. All else is text, and so is a column that would
        lose something as numbers, such as one with 007 or with a stray word.

    Raises
    ------
    ValueError
        If the file is damaged, or could be read in two ways. The message names the parameter
        that decides.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> from nearwise import read_table
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "trees.csv").write_text("tree;height\\noak;21,5 m\\nelm;9 m\\n")
    ...     read_table(Path(folder, "trees.csv"))
      tree  height
    0  oak    21.5
    1  elm     9.0
    """
    reading = reading_of(
        encoding, separator, quote, header, sheet, decimal, date_order, last_year,
        missing, not_missing, kinds, units,
    )  # fmt: skip
    table = Table(Path(path).expanduser(), reading, expected=list(reading.columns))
    for name in reading.columns:
        table.require(name)
    plain, columns, noted = table.reader.plain_numbers(table.names), {}, {}
    odd: list[str] = []
    for name in table.names:
        cells = plain[name] if name in plain else _read(table, name, odd)
        if cells.dtype.kind == "f":
            cells = _exact(table, name, cells)
        elif cells.dtype.kind not in "mM":
            cells, noted[name] = _text(table, name, cells)
            if not noted[name] and not isinstance(cells.dtype, pd.CategoricalDtype):
                cells = _integers(cells.astype("string"), cells)  # too long for floats
        columns[name] = cells
    if odd:
        warn(f"In {table.path}, {len(odd)} column(s) were left as text. {odd[0]}")
    frame = pd.DataFrame(columns).reset_index(drop=True)
    if noted := {name: part for name, part in noted.items() if part}:
        frame.attrs[NOTED] = noted
    return frame


def _read(table: Table, name: str, odd: list[str]) -> pd.Series:
    """A cell that is no number stops only a job that needs it, so `odd` gains its message."""
    try:
        return table.read(name)
    except ValueError as error:
        if not isinstance(error, OddCellError) or table.declared_kind(name):
            raise ValueError(f"Cannot read {table.path}. {error}") from None
        odd.append(str(error))
        return table.reader.cells(name).astype("string")


def _text(table: Table, name: str, cells: pd.Series) -> tuple[pd.Series, dict[str, Any]]:
    """With its empty cells missing, and what an encoder could not tell from the others."""
    described = table.reader.described[name]
    keys = ["not_missing", "decimal"] if described["kind"] == "mixed" else ["not_missing"]
    noted = {key: described[key] for key in keys if key in described}
    if kind := table.declared_kind(name):
        noted["kind"] = kind
    cells = cells.mask(distinct_text(cells, noted.get("not_missing", ()))[0] < 0)
    is_typed = isinstance(table.reader.cells(name).dtype, pd.CategoricalDtype)
    return cells.astype("category") if is_typed and not noted else cells, noted


def _exact(table: Table, name: str, values: pd.Series) -> pd.Series:
    """Whole numbers as integers and truths as booleans, or as text where that keeps more."""
    stored = table.reader.cells(name)
    if stored.dtype.kind in "fiub" and stored.isna().equals(values.isna()):
        return stored
    if (values % 1).any() or values.isna().all():
        return values
    text = table.text(name).mask(values.isna())
    filled = text.dropna()
    if filled.str.fullmatch("(?i)(?:true|false)").all():
        return values.astype("boolean" if values.isna().any() else bool)
    if not filled.str.fullmatch(r"-?[0-9]+").all():
        return values
    if table.declared_kind(name):
        text = text.str.replace(r"^0+\B", "", regex=True)
    return _integers(text, text)


def _integers(text: pd.Series, otherwise: pd.Series) -> pd.Series:
    """Unless a leading zero or a digit would be lost."""
    filled = text.dropna()
    if filled.empty or not filled.str.fullmatch(r"-?(0|[1-9][0-9]{0,18})").all():
        return otherwise
    if filled.astype(float).abs().max() >= 2.0**63:
        return otherwise
    return text.astype("int64[pyarrow]").astype("Int64" if text.isna().any() else "int64")
