"""Tables of distances, as spreadsheets, R, PHYLIP and mothur write them."""

import re
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from nearwise.core.memory import require_memory
from nearwise.core.notices import quiet
from nearwise.encode.tables.columns import ColumnReader
from nearwise.encode.tables.reading import UNSET, Reading
from nearwise.encode.tables.spelling import MISSING_NUMBER, name_key
from nearwise.io.read.tables import Table, errors_of, has_grid, read_grid
from nearwise.learn.maps.distances import check_distances

Rows = list[list[str]]
Found = tuple[Rows, list[str] | None]
"""A square of cells, and the names of its points."""

_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_SPARE_LINES = 25  # for titles and notes


def read_distances(
    path: Path, given: Reading = UNSET, *, required: bool
) -> tuple[np.ndarray, pd.Series | None] | None:
    """Return the distances and the names. Unless `required`, any other table gives None."""
    with quiet():  # If this is no such table, it is read again.
        rows = _rows(path, given, required)
    found = rows and (_phylip(rows, path) or _pairs(rows, required) or _named(rows, path, required))
    if found:
        D, names = _values(found[0], path, given), found[1]
    elif not (square := rows and _unnamed(rows)):
        if required:
            raise ValueError(
                f"{path} is not a table of distances. Such a table is a square or a triangle of "
                "numbers, or has two names and a distance on each line."
            )
        return None
    else:
        try:
            D, names = _values(square[0], path, given), square[1]
            if not required and (len(D) < 3 or np.isnan(D).any() or not check_distances(D).size):
                return None
        except ValueError:
            if required:
                raise
            return None
    ids = None if names is None else pd.Series(names, dtype="string")
    return check_distances(D, ids), ids


def _rows(path: Path, given: Reading, required: bool) -> Rows:
    """Those with any cell, or none if the table is plainly too long for its width."""
    if not has_grid(path):
        table = Table(path, given)
        is_square = abs(len(table) - len(table.names)) < 2 or len(table.names) == 3
        return table.all_text().to_numpy().tolist() if is_square else []
    with errors_of(path):
        grid = read_grid(path, given, UNSET, ())
    counts, ends = grid.filled()
    records = np.flatnonzero(counts)
    is_listed = len(records) and (ends.max() in (1, 3) or counts[records[0]] == 1)
    if not (required or is_listed or len(records) <= ends.max(initial=0) + _SPARE_LINES):
        return []
    require_memory(150 * len(grid.text), f"Reading {path}", "Use fewer of its rows.")
    cells = grid.text.fill_null("").to_pylist()
    rows = [cells[grid.starts[r] : grid.starts[r] + ends[r]] for r in records]
    # Lines of unequal length show no separator, and then spaces part their cells.
    return [row[0].split() for row in rows] if ends.max() == 1 else rows


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or cell.casefold() in MISSING_NUMBER


def _squared(rows: Rows) -> Rows:
    """Rows that shorten by one, with no gap to lead them, are an upper triangle."""
    n, lengths = len(rows), list(map(len, rows))
    if n > 1 and (np.diff(lengths) == -1).all() and lengths[0] in (n - 1, n):
        return [[""] * (n - len(row)) + row for row in rows]
    return [row + [""] * (n - len(row)) for row in rows]


def _phylip(rows: Rows, path: Path) -> Found | None:
    """A count, and then each name with its distances, which may run on over several lines."""
    count, *lines = ([cell for cell in row if cell] for row in rows)
    if len(count) != 1 or not count[0].isdecimal() or len(lines) < int(count[0]):
        return None
    n, names, values = int(count[0]), list[str](), Rows()
    for first, *rest in lines:
        if len(lines) > n and names and _is_value(first):
            values[-1] += [first, *rest]
            continue
        words = list(takewhile(lambda cell: not _is_value(cell), rest))
        names.append(" ".join([first, *words]))
        values.append(rest[len(words) :])
    steps = set(np.diff(list(map(len, values))).tolist())
    if len(names) == n and max(map(len, values), default=0) in (n - 1, n) and len(steps) == 1:
        return _squared(values), names
    if len(names) == n and max(map(len, values)) >= n - 1 > 2:
        raise ValueError(
            f"{path} starts like a PHYLIP table of {n} points, but its rows do not fit."
        )
    return None


def _pairs(rows: Rows, required: bool) -> Found | None:
    """Two names and a distance on each line. Unless `required`, every pair must be there."""
    rows = rows[1:] if not _is_value(rows[0][-1]) else rows
    if len(rows) < 3 or any(len(row) != 3 or not _is_value(row[2]) for row in rows):
        return None
    points = {name: None for row in rows for name in row[:2]}
    n, pairs = len(points), {frozenset(row[:2]) for row in rows if row[0] != row[1]}
    are_names = not any(map(_is_value, points))
    is_whole = len(pairs) == n * (n - 1) // 2 and len({(a, b) for a, b, _ in rows}) == len(rows)
    if not (is_whole and (are_names or n > 4)) and not (required and len(rows) > 4):
        return None
    require_memory(40 * n * n, f"Distances between {n} points", "Use fewer points.")
    numbers, square = {name: i for i, name in enumerate(points)}, [[""] * n for _ in points]
    for first, second, distance in rows:
        square[numbers[first]][numbers[second]] = distance
    return square, list(points)


def _named(rows: Rows, path: Path, required: bool) -> Found | None:
    """The same names head the rows and the columns."""
    start = next((r for r, row in enumerate(rows) if sum(map(bool, row)) > 1), 0)
    head = [name_key(cell) for cell in rows[start]]
    body = [row for row in rows[start + 1 :] if len(row) > 1 or name_key(row[0]) in head]
    keys, n = [name_key(row[0]) for row in body], len(body)
    if n < 2 or len(head) not in (n, n + 1) or not all(_is_value(c) for r in body for c in r[1:]):
        return None
    if len(head) > n and re.fullmatch("0[0.,]*", head[0]):  # a diagonal's first cell, no corner
        return None
    columns, names, cells = head[-n:], [row[0] for row in body], [row[1:] for row in body]
    if keys[:-1] == columns[1:] and list(map(len, cells)) == list(range(1, n + 1)):
        return _squared([[], *cells]), [rows[start][-n], *names]  # R prints no first row.
    if len(set(keys)) == n and set(keys) == set(columns) and max(map(len, cells)) <= n:
        order = [columns.index(key) for key in keys]
        square = [[row[column] for column in order] for row in _squared(cells)]
        has_zeros = not any(re.search("[1-9]", square[i][i]) for i in range(n))
        if required or has_zeros or not all(map(_is_value, keys)):
            return square, names
    elif 2 * len(set(keys) & set(columns)) > n and not all(map(_is_value, keys)):
        bare = {re.sub(r"^x(?=\d)|\W", "", key) for key in keys + columns}
        if len(bare) > n:  # R respells the names of columns, and then their order tells.
            odd = sorted(set(keys) ^ set(columns)) or [max(keys, key=keys.count)]
            raise ValueError(
                f"In a table of distances each name heads one row and one column, but in {path} "
                f"{odd[0][:40]!r} does not."
            )
    return None


def _unnamed(rows: Rows) -> Found | None:
    """A square of numbers, perhaps under a header, and perhaps beside names."""
    rows = [row for row in rows if len(row) > 1]
    for header, body in (None, rows), (rows[:1], rows[1:]):
        widths = set(map(len, body))
        for lead in 0, 1:
            cells = [row[lead:] for row in body]
            if widths == {len(body) + lead} and all(_is_value(c) for row in cells for c in row):
                if not header and lead and not body[0][0]:
                    continue
                if not header and re.search("[1-9]", cells[0][0]) and len(body) > 2 and lead:
                    continue
                names = [row[0] for row in body] if lead else header and header[0][-len(body) :]
                return cells, names if names and len(names) == len(body) else None
    return None


def _values(square: Rows, path: Path, given: Reading) -> np.ndarray:
    cells = pd.DataFrame({"distance": [cell for row in square for cell in row]}, dtype="string")
    with errors_of(path):
        values = ColumnReader(cells, given).read("distance", numeric=True)
    return values.to_numpy().reshape(len(square), -1)
