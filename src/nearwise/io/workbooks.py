"""A sheet of an Excel workbook as a grid of cells."""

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

from nearwise.io.grid import Grid
from nearwise.io.limits import check_size
from nearwise.notices import warn
from nearwise.runtime.memory import require_memory
from nearwise.tasks.tables.reading import Reading
from nearwise.tasks.tables.spelling import Names, column_key

SUFFIXES = ".xlsx", ".xlsm"
_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")


def read_workbook(path: Path, given: Reading, fitted: Reading, expected: Collection[str]) -> Grid:
    from openpyxl import load_workbook
    from openpyxl.utils import range_boundaries

    with zipfile.ZipFile(path) as archive:
        size = sum(part.file_size for part in archive.infolist())
    require_memory(5 * size, f"Reading {path}", "Use fewer of its rows.")
    with warnings.catch_warnings(), path.open("rb") as file:
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles
        with closing(load_workbook(file, read_only=True, data_only=True)) as book:
            sheet = _choose_sheet(path, book.worksheets, given.sheet, fitted.sheet, expected)
            rows = list(_rows(sheet))
            with sheet._get_source() as source:  # A read-only sheet does not list its merged cells.
                merged = _MERGED.findall(source.read())
    for left, top, _, bottom in (range_boundaries(cells.decode()) for cells in merged):
        if top <= len(rows) and left <= len(rows[top - 1]):
            for row in filter(None, rows[top:bottom]):
                row += [None] * (left - len(row))
                row[left - 1] = rows[top - 1][left - 1]
    width = max(map(len, rows), default=0)
    check_size(path, 0, width)
    used = sorted({place for row in rows for place, cell in enumerate(row) if cell is not None})
    require_memory(40 * sum(map(bool, rows)) * len(used), f"Reading {path}", "Use a part of it.")
    rows = [row and [row[place] if place < len(row) else None for place in used] for row in rows]
    text = [["" if cell is None else str(cell) for cell in row] for row in rows]
    stored = np.fromiter((cell for row in rows for cell in row), object)
    records = pa.array(text, pa.large_list(pa.large_string()))
    return Grid.of(records, range(1, len(rows) + 2), Reading(sheet=sheet.title), stored)


def _rows(sheet: Any) -> Iterator[list[Any]]:
    sheet.reset_dimensions()  # Some programs record a wrong size.
    for row in sheet.iter_rows(values_only=True):
        cells = [_clock(cell) if isinstance(cell, timedelta) else cell for cell in row]
        while cells and cells[-1] is None:
            cells.pop()
        yield cells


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
        if sheet.sheet_state == "visible" and (head := [*filter(None, islice(_rows(sheet), 200))]):
            names = {column_key(str(cell)) for row in head[:20] for cell in row}
            merits[title] = len(keys & names), title == fitted, len(head) > 2 and len(head[-1]) > 1
    if not merits:
        raise ValueError("its visible sheets are empty; --sheet can name a hidden one")
    title = max(merits, key=merits.__getitem__)
    if len(merits) > 1:
        others = ", ".join(repr(other) for other in merits if other != title)
        warn(
            f"Read the sheet {title!r} of {path}, and not {others}. To read another, pass --sheet."
        )
    return titles[title]
