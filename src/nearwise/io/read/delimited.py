"""Delimited text as a grid of cells: which character separates them, and which quotes them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearwise.core.notices import warn
from nearwise.encode.tables.reading import SEPARATORS, Reading
from nearwise.io.read.grid import Grid
from nearwise.io.read.layout import count_names, is_number
from nearwise.io.read.limits import check_memory, check_size
from nearwise.io.read.text import format_of, read_text

_BATCH = 2000  # records that are held as Python strings at once
_CELL_BYTES = 40  # for a cell in the grid, in its column and as a number
# In lines and characters. Each separator is tried on the sample, so it is small.
_SAMPLE_LINES, _SAMPLE_SIZE = 100, 30_000
_MOST_LINES = 0.8  # Titles and notes take up the rest of a table's lines.
_DECIMAL_COMMA = re.compile(r"\s*-?[\d.]+(,\d+)?\s*")
_Records = list[list[str]]


def read_delimited(path: Path, given: Reading, fitted: Reading, expected: Collection[str]) -> Grid:
    text, encoding = read_text(path, given.encoding, fitted.encoding)
    if "\0" in text:
        raise ValueError("it is not a text table; save it as .csv in UTF-8, or as .xlsx")
    check_size(path, text.count("\n") - _SAMPLE_LINES, 0)
    check_memory(path, _CELL_BYTES * sum(map(text.count, given.separator or "\n,;\t|")))
    grid = _read_cells(path, text, given, fitted, expected)
    return grid._replace(reading=replace(grid.reading, encoding=encoding))


def _read_cells(
    path: Path, text: str, given: Reading, fitted: Reading, expected: Collection[str]
) -> Grid:
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    separator, quote = given.separator, given.quote
    may_be_texts = format_of(path) == ".txt" and separator is None and given.header is None
    if may_be_texts and _are_texts(text, fitted, expected):
        if fitted.header != 0:
            warn(
                f"Read each line of {path} as one text. If the file is a table, pass separator=, "
                "or header=1 if its first line names the column."
            )
        return _unquoted(text, Reading(separator="\t", quote="", header=0))
    if separator is None:
        separator, found = _find_dialect(text, fitted.separator, expected, format_of(path))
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
    reader, widths = _split_lines(lines, separator, reading.quote), Counter[int]()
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
        if is_last and len(list(_split_lines([*span, "\n"], separator, reading.quote))) == 1:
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


def _split_lines(lines: list[str], separator: str, quote: str | None) -> Any:
    quoting: Any = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
    return csv.reader(
        lines, delimiter=separator, quotechar=quote or None, quoting=quoting, skipinitialspace=True
    )


def _are_texts(text: str, fitted: Reading, expected: Collection[str]) -> bool:
    """Whether the lines are mostly words, and neither a table nor under an `expected` name."""
    sample = _sample(text)
    if "\t" in text:
        return False
    if (fitted.separator, fitted.quote, fitted.header, len(fitted.columns)) == ("\t", "", 0, 1):
        return True  # A few queries may well have equally many words.
    if 2 * sum(map(str.isalpha, joined := "".join(sample))) <= len(joined):
        return False
    splits = _splits(sample)
    if any(any(count_names(rows[:1], expected)) for rows in splits.values()):
        return False
    # Titles and notes make a table uneven, but many sentences have one comma by chance.
    share = 1.0 if np.median([*map(len, splits[" "])]) >= 4 else 0.5
    return not any(
        _is_even(rows, 1.0 if mark == " " else share) and _separates(mark, sample, rows, ".txt")
        for mark, rows in splits.items()
    )


def _find_dialect(
    text: str, fitted: str | None, expected: Collection[str], suffix: str
) -> tuple[str, str]:
    """The separator and the quote. A single column gets a separator that the text lacks."""
    if hint := re.match(r'(?i)"?sep=(.)"?[,;\t]*\n', text):
        return hint[1], '"'
    splits = _splits(sample := _sample(text))
    hits = {mark: max(count_names(rows, expected), default=0) for mark, rows in splits.items()}
    # Lists and sentences inside cells outvote the true separator, so such marks are not offered.
    named = [mark for mark in hits if hits[mark] == max(hits.values())]
    if fitted in named and hits[fitted] and (len(named) == 1 or fitted not in text):
        return fitted, '"'
    if len(named) > 1:
        named = [mark for mark in named if _separates(mark, sample, splits[mark], suffix)]
    if not named:
        return next(mark for mark in ",;\t\0" if mark not in text), '"'
    even = [mark for mark in named if _is_even(splits[mark], 1.0)]
    usual = [mark for mark in named if _splits_most(splits[mark])]
    marks = [mark for mark in even if mark != " "] or [mark for mark in usual if mark != " "] + even
    if not marks or marks == even[:1]:
        return (marks or usual or named)[0], '"'
    from clevercsv import Detector

    dialect = Detector().detect("".join(sample)[: 4 * _SAMPLE_SIZE], delimiters=marks)
    separator = (dialect and dialect.delimiter) or (marks[0] if len(marks) == 1 else None)
    if not separator:
        raise ValueError(
            f"it could be separated by {' or '.join(map(repr, marks))}; pass separator="
        )
    is_single = dialect and dialect.quotechar == "'" and separator not in even
    is_single = is_single and _is_even(list(_split_lines(sample, separator, "'")), 1)
    return separator, "'" if is_single else '"'


def _sample(text: str) -> list[str]:
    lines = (line for line in io.StringIO(text[: 100 * _SAMPLE_SIZE]) if line.strip())
    sample = list(islice((line for line in lines if not line.startswith("# ")), _SAMPLE_LINES))
    return sample[: max(5, int(np.searchsorted(np.cumsum([*map(len, sample)]), _SAMPLE_SIZE)))]


def _splits(sample: list[str]) -> dict[str, _Records]:
    return {mark: list(_split_lines(sample, mark, '"')) for mark in SEPARATORS.values()}


def _separates(mark: str, sample: list[str], records: _Records, suffix: str) -> bool:
    """Whether the mark parts cells, and is not inside them, as in "Ann Lee" and "Lee, Ann"."""
    split = [cells for cells in records if len(cells) > 1]
    if not split:
        return False
    columns = zip_longest(*(split[1:] or split), fillvalue="")
    n_numeric = sum(2 * sum(map(is_number, map(str.strip, col))) > len(col) for col in columns)
    if mark == " ":  # Words alone never show a table, and one number may be part of a name.
        if suffix == ".csv":
            return n_numeric > 1 and _is_even(records, 1.0)
        return n_numeric > 0 and _is_even(records, _MOST_LINES if n_numeric > 1 else 1.0)
    is_spaced = not re.search(rf"{re.escape(mark)}\S", "".join(sample))
    if not _splits_most(records):  # A header may stand above rows that hold only a first cell.
        return not is_spaced and len(records[0]) == max(map(len, split))
    if len(records[0]) > 1:
        return True
    # The first line is a title above a table, or else the name of the only column.
    if mark == "," and all(map(_DECIMAL_COMMA.fullmatch, sample[1:])):
        return False
    return n_numeric > 0 or (not is_spaced and _is_even(split, _MOST_LINES))


def _splits_most(records: _Records) -> bool:
    return 2 * sum(len(cells) > 1 for cells in records) > len(records)


def _is_even(records: _Records, share: float) -> bool:
    widths = Counter(map(len, records)).most_common(1)
    return bool(widths) and widths[0][0] > 1 and widths[0][1] >= share * len(records)
