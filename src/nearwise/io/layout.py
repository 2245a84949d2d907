"""Where the table lies in a text file: its separator, its header and its first row."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

from nearwise.tasks.tables.spelling import MEASUREMENT, MISSING_NUMBER, name_key

_SEPARATORS = "\t;|, "  # In a tie the earlier wins, since commas and spaces also sit in cells.
_SAMPLE_RECORDS = 200
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")


class Layout(NamedTuple):
    separator: str
    names: list[str]
    skipped_lines: int


class _Record(NamedTuple):
    lines_before: int
    lines_through: int
    cells: list[str]


def find_layout(text: str, expected: Collection[str], *, headless: bool = False) -> Layout:
    """Find the table under any titles. A row with one of the `expected` names is the header."""
    readings = {separator: _records(text, separator) for separator in _SEPARATORS}
    keys = {name_key(name) for name in expected if not _NUMBER.fullmatch(name)}

    def merit(separator: str) -> tuple[bool, ...]:
        # Cells of tags hold another separator on every line, and only the header tells them apart.
        cells = (cell for record in readings[separator][:5] for cell in record.cells)
        return *_regularity(readings[separator], separator), bool(keys & set(map(name_key, cells)))

    separator = max(readings, key=merit)
    records = readings[separator]
    if not records:
        raise ValueError("it is empty")
    width = max(sum(map(bool, record.cells)) for record in records)
    full = [record for record in records if sum(map(bool, record.cells)) > width / 2]
    header = next((record for record in full[:20] if keys & set(map(name_key, record.cells))), None)
    if headless or (header is None and _is_data(full)):
        # Short rows of numbers above it are data too.
        first = next(r for r in records if r is full[0] or _all_numbers(r.cells))
        names = [str(column) for column in range(max(len(record.cells) for record in full))]
        return Layout(separator, names, first.lines_before)
    header = header or full[0]
    below = [record.cells for record in records if record.lines_before >= header.lines_through]
    names = header.cells
    if below and all(len(cells) == len(names) + 1 for cells in below) and any(c[-1] for c in below):
        names = ["", *names]  # R leaves its column of row names out of the header.
    names = [name or f"unnamed {column}" for column, name in enumerate(names)]
    return Layout(separator, names, header.lines_through)


def _records(text: str, separator: str) -> list[_Record]:
    reader = csv.reader(io.StringIO(text[:4_000_000]), delimiter=separator, skipinitialspace=True)
    records, lines_before = [], 0
    try:
        for cells in islice(reader, _SAMPLE_RECORDS):
            cells = [cell.strip() for cell in cells]
            if any(cells) and not (cells[0].startswith("# ") and not any(cells[1:])):
                records.append(_Record(lines_before, reader.line_num, cells))
            lines_before = reader.line_num
    except csv.Error:  # Under the wrong separator, a long line is one oversized cell.
        pass
    return records


def _regularity(records: list[_Record], separator: str) -> tuple[bool, bool]:
    """Whether most records have one width above 1, and then whether that is not by spaces."""
    widths = Counter(len(record.cells) for record in records if len(record.cells) > 1)
    regular = 2 * widths.total() > len(records)
    return regular, (separator != " ") if regular else separator == ","


def _all_numbers(cells: list[str]) -> bool:
    return all(_NUMBER.fullmatch(cell) or cell.casefold() in MISSING_NUMBER for cell in cells)


def _without_units(column: tuple[str, ...]) -> list[str]:
    """Above plain numbers, "5yr" is a name and keeps its letters."""
    if _all_numbers(list(column[1:])):
        return list(column)
    return [match[1] if (match := re.fullmatch(MEASUREMENT, c.lower())) else c for c in column]


def _is_data(records: list[_Record]) -> bool:
    """Whether the first record has numbers wherever the rest do, and is not 0, 1, 2..."""
    first, rest = records[0].cells, [record.cells for record in records[1:]] or [records[0].cells]
    columns = map(_without_units, zip(first, *rest, strict=False))
    above = [cell for cell, *column in columns if _all_numbers(column) and any(column)]
    numbers = [cell for cell in above if cell.isdecimal()]
    counts_up = len(numbers) > 2 and numbers == [str(column) for column in range(len(numbers))]
    return bool(above) and _all_numbers(above) and not counts_up
