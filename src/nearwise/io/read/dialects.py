"""Which character separates the cells of a text table, if any does, and which quotes them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from itertools import islice, zip_longest
from typing import Any

import numpy as np

from nearwise.encode.tables.reading import Reading
from nearwise.io.read.conventions import SEPARATORS
from nearwise.io.read.headers import count_names, is_number

SAMPLE_LINES, _SAMPLE_SIZE = 100, 30_000
_MOST_LINES = 0.8  # Titles and notes take up the rest of a table's lines.
_DECIMAL_COMMA = re.compile(r"\s*-?[\d.]+(,\d+)?\s*")
Records = list[list[str]]


def split_lines(lines: list[str], separator: str, quote: str | None) -> Any:
    quoting: Any = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
    return csv.reader(
        lines, delimiter=separator, quotechar=quote or None, quoting=quoting, skipinitialspace=True
    )


def are_texts(text: str, fitted: Reading, expected: Collection[str]) -> bool:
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


def find_dialect(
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
    is_single = is_single and _is_even(list(split_lines(sample, separator, "'")), 1)
    return separator, "'" if is_single else '"'


def _sample(text: str) -> list[str]:
    lines = (line for line in io.StringIO(text[: 100 * _SAMPLE_SIZE]) if line.strip())
    sample = list(islice((line for line in lines if not line.startswith("# ")), SAMPLE_LINES))
    return sample[: max(5, int(np.searchsorted(np.cumsum([*map(len, sample)]), _SAMPLE_SIZE)))]


def _splits(sample: list[str]) -> dict[str, Records]:
    return {mark: list(split_lines(sample, mark, '"')) for mark in SEPARATORS.values()}


def _separates(mark: str, sample: list[str], records: Records, suffix: str) -> bool:
    """Whether the mark parts cells, and is not inside them, as in "Ann Lee" and "Lee, Ann"."""
    split = [cells for cells in records if len(cells) > 1]
    if not split:
        return False
    columns = zip_longest(*(split[1:] or split), fillvalue="")
    n_numeric = sum(2 * sum(map(is_number, map(str.strip, own))) > len(own) for own in columns)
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


def _splits_most(records: Records) -> bool:
    return 2 * sum(len(cells) > 1 for cells in records) > len(records)


def _is_even(records: Records, share: float) -> bool:
    widths = Counter(map(len, records)).most_common(1)
    return bool(widths) and widths[0][0] > 1 and widths[0][1] >= share * len(records)
