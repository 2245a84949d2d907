"""A sheet of an Excel workbook as a grid of cells.

openpyxl streams the rows. python-calamine is quicker, but it holds the whole rectangle around the
cells, which is 2 GB for a 5 KB sheet with one stray cell, and it shows no formulas.
"""

import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import closing
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from nearwise.core.notices import warn
from nearwise.encode.tables.reading import Reading
from nearwise.encode.tables.spelling import Names, column_key
from nearwise.io.read.grid import Grid
from nearwise.io.read.limits import check_filled, check_memory, check_size

SUFFIXES = ".xlsx", ".xlsm"
_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
# A cell whose formula has no value after it. Only a cell of the type "str" can store an empty one.
_UNCALCULATED = re.compile(
    rb"""<(?:\w+:)?c\s([^>]*)>\s*<(?:\w+:)?f\b(?:[^>]*/>|[^>]*>[^<]*</[\w:]+>)\s*"""
    rb"""(<(?:\w+:)?v\s*(?:/>|></[\w:]+>)\s*)?</(?:\w+:)?c>"""
)
_LAST_ROW = 1_048_576  # Excel's own limit
_CELL_BYTES = 40  # for a cell in the grid, in its column and as a number


def read_workbook(path: Path, given: Reading, fitted: Reading, expected: Collection[str]) -> Grid:
    from openpyxl import load_workbook

    with zipfile.ZipFile(path) as archive:
        check_memory(path, 5 * sum(part.file_size for part in archive.infolist()))
    with warnings.catch_warnings(), path.open("rb") as file:
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles
        with closing(load_workbook(file, read_only=True, data_only=True)) as book:
            sheet = _choose_sheet(path, book.worksheets, given.sheet, fitted.sheet, expected)
            rows = list(_rows(path, sheet))
            with sheet._get_source() as source:  # A read-only sheet lists neither of these.
                content = source.read()
    _warn_of_formulas(path, content)
    used = sorted({column for row in rows for column in row})
    check_size(path, 0, len(used))
    check_filled(path, sum(map(bool, rows)), len(used), sum(map(len, rows)))
    _fill_merged(rows, _MERGED.findall(content))
    # Many cells may share one long string, which the grid holds once for each.
    lengths = (len(cell) for row in rows for cell in row.values() if isinstance(cell, str))
    check_memory(path, 4 * sum(lengths) + _CELL_BYTES * sum(map(bool, rows)) * len(used))
    cells = [[row.get(column) for column in used] if row else [] for row in rows]
    text = [["" if cell is None else str(cell) for cell in row] for row in cells]
    stored = np.fromiter((cell for row in cells for cell in row), object)
    records = pa.array(text, pa.large_list(pa.large_string()))
    return Grid.of(records, range(1, len(rows) + 2), Reading(sheet=sheet.title), stored)


def _rows(path: Path, sheet: Any) -> Iterator[dict[int, Any]]:
    """The filled cells of each row, by their column from 0."""
    sheet.reset_dimensions()  # Some programs record a wrong size.
    n_cells = 0
    for row in islice(sheet.iter_rows(values_only=True), _LAST_ROW):
        n_cells += len(row)  # openpyxl fills in all cells before the last, however far that is.
        if len(row) > 1000:
            check_memory(path, 8 * n_cells)
        yield {
            column: _clock(cell) if isinstance(cell, timedelta) else cell
            for column, cell in enumerate(row)
            if cell is not None
        }


def _fill_merged(rows: list[dict[int, Any]], ranges: list[bytes]) -> None:
    """A cell that is merged down several rows gives its value to each."""
    from openpyxl.utils import range_boundaries

    for left, top, _, bottom in (range_boundaries(cells.decode()) for cells in ranges):
        if top <= len(rows) and left - 1 in rows[top - 1]:
            for row in filter(None, rows[top:bottom]):
                row[left - 1] = rows[top - 1][left - 1]


def _warn_of_formulas(path: Path, content: bytes) -> None:
    found = [
        match[1].decode()
        for match in _UNCALCULATED.finditer(content)
        if not (match[2] and re.search(rb"""t=["']str""", match[1]))
    ]
    if found:
        cell = re.search(r"[A-Z]+\d+", found[0])
        warn(
            f"{path} stores no value for {len(found)} formula(s)"
            + (f", the first in cell {cell[0]}" if cell else "")
            + ", so those cells were read as empty. To work them out, open the file in a "
            "spreadsheet and save it again."
        )


def _clock(span: timedelta) -> str:
    minutes, seconds = divmod(span.total_seconds(), 60)
    return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")


def _choose_sheet(
    path: Path, sheets: list[Any], wanted: str | None, fitted: str | None, expected: Collection[str]
) -> Any:
    titles = {sheet.title: sheet for sheet in sheets}
    if wanted is not None:
        numbered = {str(number): title for number, title in enumerate(titles, 1)}
        if (title := Names(list(titles)).find(wanted) or numbered.get(wanted)) is None:
            raise ValueError(f"it has no sheet {wanted!r}, only {', '.join(map(repr, titles))}")
        return titles[title]
    keys, merits = set(map(column_key, expected)), {}
    for title, sheet in titles.items():
        is_visible = sheet.sheet_state == "visible"
        if is_visible and (head := [*filter(None, islice(_rows(path, sheet), 200))]):
            names = {column_key(str(cell)) for row in head[:20] for cell in row.values()}
            merits[title] = len(keys & names), title == fitted, len(head) > 2 and len(head[-1]) > 1
    if not merits:
        raise ValueError("its visible sheets are empty; sheet= can name a hidden one")
    title = max(merits, key=merits.__getitem__)
    if len(merits) > 1:
        others = ", ".join(repr(other) for other in merits if other != title)
        warn(f"Read the sheet {title!r} of {path}, and not {others}. To read another, pass sheet=.")
    return titles[title]
