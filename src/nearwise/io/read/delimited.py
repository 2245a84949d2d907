"""Delimited text as a grid of cells."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearwise.core.notices import warn
from nearwise.encode.tables.reading import Reading
from nearwise.io.read.dialects import SAMPLE_LINES, are_texts, find_dialect, split_lines
from nearwise.io.read.grid import Grid
from nearwise.io.read.limits import check_memory, check_size
from nearwise.io.read.text import format_of, read_text

_BATCH = 2000  # records that are held as Python strings at once
_CELL_BYTES = 40  # for a cell's place in the grid, in its column and as a number


def read_delimited(path: Path, given: Reading, fitted: Reading, expected: Collection[str]) -> Grid:
    text, encoding = read_text(path, given.encoding, fitted.encoding)
    if "\0" in text:
        raise ValueError("it is not a text table; save it as .csv in UTF-8, or as .xlsx")
    check_size(path, text.count("\n") - SAMPLE_LINES, 0)
    check_memory(path, _CELL_BYTES * sum(map(text.count, given.separator or "\n,;\t|")))
    grid = _read_cells(path, text, given, fitted, expected)
    return grid._replace(reading=replace(grid.reading, encoding=encoding))


def _read_cells(
    path: Path, text: str, given: Reading, fitted: Reading, expected: Collection[str]
) -> Grid:
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    separator, quote = given.separator, given.quote
    may_be_texts = format_of(path) == ".txt" and separator is None and given.header is None
    if may_be_texts and are_texts(text, fitted, expected):
        if fitted.header != 0:
            warn(
                f"Read each line of {path} as one text. If the file is a table, pass separator=, "
                "or header=1 if its first line names the column."
            )
        return _unquoted(text, Reading(separator="\t", quote="", header=0))
    if separator is None:
        separator, found = find_dialect(text, fitted.separator, expected, format_of(path))
        quote = found if quote is None else quote
    quote = '"' if quote is None else quote
    reading = Reading(separator=separator, quote=quote)
    if separator != " " and not (quote and quote in text):
        return _unquoted(text, reading)
    numbers, parts = [1], []
    found_records = _records(text, reading, numbers, is_sure=given.quote is not None)
    while batch := list(islice(found_records, _BATCH)):
        parts.append(pa.array(batch, pa.large_list(pa.large_string())))
    if not parts:
        raise ValueError("it is empty")
    return Grid.of(pa.concat_arrays(parts), numbers, reading)


def _unquoted(text: str, reading: Reading) -> Grid:
    lines = pc.split_pattern(pa.array([text.removesuffix("\n")], pa.large_string()), "\n")[0]
    records = pc.split_pattern(lines.values, reading.separator)
    return Grid.of(records, np.arange(1, len(records) + 2), reading)


def _records(
    text: str, reading: Reading, numbers: list[int], *, is_sure: bool
) -> Iterator[list[str]]:
    """Appends to `numbers` the line after each record."""
    lines, separator = io.StringIO(text).readlines(), str(reading.separator)
    reader, widths = split_lines(lines, separator, reading.quote), Counter[int]()
    quotes_cells = False  # Then the writer knows how to quote, and a quoted line break is meant.
    for cells in reader:
        first, last = numbers[-1], reader.line_num
        span = lines[first - 1 : last]
        quotes_cells = quotes_cells or (len(span) == 1 and span[0].count(separator) >= len(cells))
        is_doubtful = len(span) > 1 and not is_sure and (len(span) > 3 or not quotes_cells)
        if is_doubtful and _has_stray_quotes(span, first, separator, widths):
            numbers.extend(range(first + 1, last + 2))
            yield from (line.split(separator) for line in span)
            continue
        is_last = len(span) > 1 and last == len(lines)
        if is_last and len(list(split_lines([*span, "\n"], separator, reading.quote))) == 1:
            raise ValueError(
                f"the quote on line {first} is never closed; correct it or pass quote='none'"
            )
        widths[len(cells)] += 1
        numbers.append(last + 1)
        yield cells


def _has_stray_quotes(span: list[str], first: int, separator: str, widths: Counter[int]) -> bool:
    """Whether the lines that quotes join into one record are really rows of their own."""
    rows = [line.rstrip("\n").split(separator) for line in span if line.strip()]
    width = widths.most_common(1)[0][0] if widths else len(rows[0])
    if width < 2 or len(rows) < 2 or any(len(row) != width for row in rows):
        return False
    doubt = f"the quotes on lines {first} and {first + len(span) - 1} enclose whole rows"
    if separator == "\t":  # Most writers of tabs do not quote.
        warn(
            f"As {doubt}, they were read as ordinary characters. To read them as quotes, pass "
            "quote='\"'."
        )
        return True
    if len(rows) > 3:
        raise ValueError(f"{doubt}; pass quote='none', or quote='\"' if they enclose one cell")
    warn(f"Read one row where {doubt}. If they are ordinary characters, pass quote='none'.")
    return False
