"""Columns of numbers and dates, many at a time. A block has a row for each column.

A mixed column has words among its numbers, such as "<5", "4 cm" beside "30 mm", and "refused". Each
of its cells is split into its number and the rest of its text, which is a category.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from nearwise.core.workers import spans
from nearwise.encode.tables import dates, kinds
from nearwise.encode.tables.columns import ColumnReader
from nearwise.encode.tables.kinds import filled_text
from nearwise.encode.tables.reading import Reading
from nearwise.learn.geometry.columns import share_a_unit
from nearwise.learn.geometry.outliers import limits_for

BLOCK_CELLS = 1 << 21  # 16 MB of floats, so that the copies of a wide table stay small
# One number, which may have any text around it but another digit.
_PARTS = re.compile(r"(\D*?)((?<!\w)[-+])?(\d+(?:[.,]\d+)*|(?<![\w.])\.\d+)(\D*)")


def blocks(
    frame: pd.DataFrame, columns: dict[str, dict[str, Any]], cells: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Positions in `frame`, which has just these `columns` as read, and their floats or NaN.

    Any `cells` are the frame's own as objects, with a row for each column.
    """
    names, plain = list(columns), []
    for index, name in enumerate(names):
        kind = columns[name]["kind"]
        if kind == "number":
            plain.append(index)
        elif kind == "date":
            yield np.array([index]), dates.as_days(frame[name])[None]
        elif kind == "mixed":
            yield np.array([index]), mixed_numbers(name, frame[name], columns[name])[0][None]
    for span in spans(len(plain), 1 + BLOCK_CELLS // len(frame)):
        positions = np.array(plain[span])
        if cells is None:
            part = frame if len(positions) == len(names) else frame.iloc[:, positions]
            block = np.ascontiguousarray(part.to_numpy(float, na_value=np.nan).T)
        else:
            block = np.where(pd.isna(some := cells[positions]), np.nan, some).astype(float)
        if np.isinf(block).any():
            column, row = np.argwhere(np.isinf(block))[0]
            name = names[positions[column]]
            kinds.refuse_cell(name, frame[name], row, "number")
        yield positions, block


def find_limits(frame: pd.DataFrame, columns: dict[str, dict[str, Any]]) -> dict[str, list[float]]:
    """For each column that has wild values, the limits to which they are pulled in."""
    names, found = list(columns), dict[str, list[float]]()
    sizes, wildest = [], dict[str, float]()
    for positions, block in blocks(frame, columns):
        limits = limits_for(block)
        tame = block.clip(limits[:, :1], limits[:, 1:])
        sizes.append(np.fmax.reduce(tame, axis=1) / 2 - np.fmin.reduce(tame, axis=1) / 2)
        for row in np.flatnonzero(np.isfinite(limits).any(axis=1)):
            found[names[positions[row]]] = limits[row].tolist()
            wildest[names[positions[row]]] = np.nanmax(np.abs(block[row] / 2 - tame[row] / 2))
    if found and share_a_unit(widths := np.concatenate(sizes)):
        # A pixel that is seldom lit is no wilder than the others.
        return {name: found[name] for name in found if wildest[name] > 5 * widths.max()}
    return found


def within_limits(block: np.ndarray, parts: list[dict[str, Any]]) -> np.ndarray:
    """`parts` describe the columns of the `block`."""
    if not any("limits" in part for part in parts):
        return block
    limits = np.array([part.get("limits", (-np.inf, np.inf)) for part in parts])
    return block.clip(limits[:, :1], limits[:, 1:])


def measure(block: np.ndarray) -> list[dict[str, float]]:
    """Each column's median, mean and standard deviation. An empty column counts as zeros."""
    block = np.where(np.isnan(block).all(axis=1, keepdims=True), 0.0, block)
    ordered, counts = np.sort(block, axis=1), np.count_nonzero(~np.isnan(block), axis=1)
    low, below, above, high = (
        ordered[np.arange(len(block)), index]
        for index in (0, (counts - 1) // 2, counts // 2, counts - 1)
    )
    size = np.maximum(-low, high)  # Divided out, so that no square overflows.
    block /= np.where(size > 0, size, 1.0)[:, None]
    median = np.where(below == above, below, below / 2 + above / 2)
    mean, spread = size * np.nanmean(block, axis=1), size * np.nanstd(block, axis=1)
    table = np.column_stack([median, mean, np.where(low < high, spread, 1.0)])
    return [{"fill": fill, "mean": mean, "spread": spread} for fill, mean, spread in table.tolist()]


def _split(cells: pd.Series) -> tuple[np.ndarray, list[re.Match[str] | None], list[str]]:
    codes, text = filled_text(cells)
    return codes, [*map(_PARTS.fullmatch, text)], text


def mixed_numbers(
    name: str, cells: pd.Series, description: dict[str, Any]
) -> tuple[np.ndarray, Any]:
    """Each cell's number or NaN, and the decimal mark that they have."""
    codes, found, _ = _split(cells)
    text = pd.Series([match and (match[2] or "") + match[3] for match in found], dtype="string")
    known = {"kind": "number", "decimal": description.get("decimal")}
    reader = ColumnReader(text.to_frame(name), fitted=Reading(columns={name: known}))
    parsed = reader.parsed(name)
    decimal = description.get("decimal") or parsed.decimal or reader.settled_decimal(name)
    return np.append(parsed.under(decimal), np.nan)[codes], decimal


def mixed_words(cells: pd.Series) -> pd.Series:
    """What each cell has besides its number."""
    codes, found, text = _split(cells)
    rests = [f"{m[1]} {m[4]}" if m else key for m, key in zip(found, text, strict=True)]
    return pd.Series(np.array([*rests, None], object)[codes], cells.index)
