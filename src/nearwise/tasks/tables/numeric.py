"""Columns of numbers and dates, many at a time. A block has a line for each column."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from nearwise.runtime.workers import spans
from nearwise.tasks.tables import dates, kinds

BLOCK_CELLS = 1 << 21


def blocks(
    frame: pd.DataFrame, columns: dict[str, dict[str, Any]], cells: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Places in `frame`, which has just these `columns` as read, and their floats or NaN.

    Any `cells` are the frame's own as objects, with a line for each column.
    """
    names, plain = list(columns), []
    for place, name in enumerate(names):
        kind = columns[name]["kind"]
        if kind == "number":
            plain.append(place)
        elif kind == "date":
            yield np.array([place]), dates.as_days(frame[name])[None]
    for span in spans(len(plain), 1 + BLOCK_CELLS // len(frame)):
        places = np.array(plain[span])
        if cells is None:
            part = frame if len(places) == len(names) else frame.iloc[:, places]
            block = np.ascontiguousarray(part.to_numpy(float, na_value=np.nan).T)
        else:
            block = np.where(pd.isna(own := cells[places]), np.nan, own).astype(float)
        for line, row in np.argwhere(np.isinf(block))[:1]:
            name = names[places[line]]
            kinds.refuse_cell(name, frame[name], row, "number")
        yield places, block


def measure(block: np.ndarray) -> list[dict[str, float]]:
    """Each column's median, mean and standard deviation. An empty column counts as zeros."""
    block = np.where(np.isnan(block).all(axis=1, keepdims=True), 0.0, block)
    ordered, counts = np.sort(block, axis=1), np.count_nonzero(~np.isnan(block), axis=1)
    low, below, above, high = (
        ordered[np.arange(len(block)), place]
        for place in (0, (counts - 1) // 2, counts // 2, counts - 1)
    )
    size = np.maximum(-low, high)  # Divided out, so that no square overflows.
    block /= np.where(size > 0, size, 1.0)[:, None]
    median = np.where(below == above, below, below / 2 + above / 2)
    mean, spread = size * np.nanmean(block, axis=1), size * np.nanstd(block, axis=1)
    table = np.column_stack([median, mean, np.where(low < high, spread, 1.0)])
    return [{"fill": fill, "mean": mean, "spread": spread} for fill, mean, spread in table.tolist()]
