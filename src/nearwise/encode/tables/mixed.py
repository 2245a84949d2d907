"""A column of numbers with words among them, such as "<5", "4 cm" beside "30 mm", and "refused".

Each cell is split into its number and the rest of its text, which is a category.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

from nearwise.encode.tables.columns import ColumnReader
from nearwise.encode.tables.kinds import filled_text
from nearwise.encode.tables.reading import Reading

# One number, which may have any text around it but another digit.
_PARTS = re.compile(r"(\D*?)((?<!\w)[-+])?(\d+(?:[.,]\d+)*|(?<![\w.])\.\d+)(\D*)")


def _split(cells: pd.Series) -> tuple[np.ndarray, list[re.Match[str] | None], list[str]]:
    codes, text = filled_text(cells)
    return codes, [*map(_PARTS.fullmatch, text)], text


def read_numbers(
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


def read_words(cells: pd.Series) -> pd.Series:
    """What each cell has besides its number."""
    codes, found, text = _split(cells)
    rests = [f"{m[1]} {m[4]}" if m else key for m, key in zip(found, text, strict=True)]
    return pd.Series(np.array([*rests, None], object)[codes], cells.index)
