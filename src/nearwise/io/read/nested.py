"""Cells that hold records and lists, as in Parquet and JSON, turned into plain columns."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from nearwise.core.memory import require_memory
from nearwise.io.read.limits import is_mostly_empty

_LISTS = list, tuple, np.ndarray
_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}
_FEW_KEYS = 100  # So few columns do no harm, however sparse they are.


def flattened(frame: pd.DataFrame) -> pd.DataFrame:
    """The same rows, with one number or text in each cell and its own name for each column.

    A record `a` becomes `a.b` and `a.c`. Lists of numbers of one length become `a_0` and `a_1`.
    Any other list becomes text, with "|" between its items.
    """
    if frame.columns.empty:
        return frame
    columns = frame.reset_index(drop=True).items()
    flat = pd.concat([part for name, cells in columns for part in _parts(str(name), cells)], axis=1)
    return flat.set_axis(distinct_names(flat.columns), axis=1).set_axis(frame.index)


def distinct_names(names: Iterable[str]) -> list[str]:
    """A second `a` becomes `a.1`, as in pandas."""
    names = list(names)
    taken, repeats, distinct = set(names), Counter[str](), []
    for name in names:
        new = name
        while repeats[name] and new in taken:
            new = f"{name}.{repeats[name]}"
            repeats[name] += 1
        repeats[name] = repeats[name] or 1
        taken.add(new)
        distinct.append(new)
    return distinct


def _parts(name: str, cells: pd.Series) -> Iterator[pd.Series | pd.DataFrame]:
    if cells.dtype != object:
        yield cells.rename(name)
        return
    filled = cells.dropna()
    types = set(map(type, filled))
    keys = _fields(filled) if dict in types else []
    # A wide record in a few rows would make columns of nearly nothing but empty cells.
    is_sparse = is_mostly_empty(len(cells) * len(keys), len(filled) * len(keys))
    if keys and not is_sparse:
        require_memory(16 * len(cells) * len(keys), f"Column {name!r}", "Use fewer rows.")
        records = [cell if isinstance(cell, dict) else {} for cell in cells]
        if types != {dict}:
            yield from _parts(name, _column(None if isinstance(c, dict) else c for c in cells))
        for key in keys:
            yield from _parts(f"{name}.{key}", _column(record.get(key) for record in records))
    elif (matrix := _matrix(filled.to_numpy())) is not None and not is_mostly_empty(
        len(cells) * matrix.shape[1], matrix.size
    ):
        yield pd.DataFrame(matrix, filled.index).reindex(cells.index).add_prefix(f"{name}_")
    elif types & {*_LISTS, dict, bytes}:
        yield cells.map(_text, na_action="ignore").astype("string").replace("", None).rename(name)
    else:
        yield _typed(cells).rename(name)


def _column(cells: Iterable[Any]) -> pd.Series:
    return pd.Series(np.fromiter(cells, object), dtype=object)


def _fields(cells: pd.Series) -> list[Any]:
    """The keys of these records, or none if they are data, such as the words of a word count."""
    records = [cell for cell in cells if isinstance(cell, dict)]
    keys = list(dict.fromkeys(key for record in records for key in record))
    usual = sum(map(len, records)) / len(records)
    return keys if len(keys) <= _FEW_KEYS or len(keys) <= 10 * usual else []


def _matrix(cells: np.ndarray) -> np.ndarray | None:
    """A row for each cell, if all are lists of numbers, or of such lists, of one length."""
    if not all(isinstance(cell, _LISTS) for cell in cells) or len(set(map(len, cells))) != 1:
        return None
    items: Any = np.concatenate(
        [cell if isinstance(cell, np.ndarray) else np.fromiter(cell, object) for cell in cells]
    )
    if items.dtype == object:
        items = items.astype(float) if infer_dtype(items) in _NUMBERS else _matrix(items)
    if items is None or not items.size or items.dtype.kind not in "biufmM":
        return None
    return items.reshape(len(cells), -1)


def _typed(cells: pd.Series) -> pd.Series:
    """Numbers get a type of number, and whole ones stay exact, since they may be ids."""
    kind, filled = infer_dtype(cells), cells.dropna()
    if kind == "integer" or (kind == "decimal" and all(c.same_quantum(1) for c in filled)):
        if not all(-(2**63) <= cell < 2**63 for cell in filled):
            return cells.map(str, na_action="ignore").astype("string")
        whole = filled.astype(np.int64)
        return whole if len(whole) == len(cells) else whole.astype("Int64").reindex(cells.index)
    if kind in _NUMBERS - {"boolean"}:
        return filled.astype(float).reindex(cells.index)
    return cells.infer_objects()


def _text(cell: Any) -> str:
    if isinstance(cell, dict):
        return "|".join(f"{key}={_text(value)}" for key, value in cell.items())
    if isinstance(cell, _LISTS):
        return "|".join(filter(None, map(_text, cell)))
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if pd.isna(cell):
        return ""
    # One null makes Arrow give all the whole numbers of a column as floats.
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
