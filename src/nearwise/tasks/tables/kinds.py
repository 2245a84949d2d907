"""What a column holds: numbers, dates or categories, or nothing to learn from."""

import re
from typing import Any

import numpy as np
import pandas as pd

from nearwise.tasks.tables import dates
from nearwise.tasks.tables.spelling import MEASUREMENT, MISSING, MISSING_NUMBER, name_key

MOST_CATEGORIES = 1000
_MOSTLY = 0.8
_ENOUGH = 20  # cells, to tell a pattern from chance
_ID_NAME = re.compile(r"(?i:(.*[ _.#-])?(id|uuid|guid)|unnamed.*|index|row)|.*[a-z](Id|ID)")


def distinct_text(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each cell's place among the column's different values, or -1, and those values as keys."""
    codes, values = pd.factorize(column)
    keys = [name_key(str(int(v) if isinstance(v, float) and v % 1 == 0 else v)) for v in values]
    places, keys = pd.factorize(
        pd.Series([None if k in MISSING else k for k in keys], dtype=object)
    )
    return np.append(places, -1)[codes], pd.Series(keys, dtype=object)


def describe(name: str, column: pd.Series) -> dict[str, Any]:
    """Return the column's `kind`, and for dates how they are written."""
    if column.dtype.kind == "c":
        raise ValueError(f"Column {name!r} holds complex numbers. Split it or drop it.")
    if column.dtype.kind in "fiubmM":
        return {"kind": "date" if column.dtype.kind in "mM" else "number", "day_first": None}
    codes, text = distinct_text(column)
    counts = np.bincount(codes[codes >= 0], minlength=len(text))
    is_number = pd.to_numeric(text, errors="coerce").notna() | text.isin(MISSING_NUMBER)
    if is_number.all() and not isinstance(column.dtype, pd.CategoricalDtype):
        return {"kind": "number"}
    if len(text) and counts[dates.look_like_dates(text)].sum() >= _MOSTLY * counts.sum():
        return {"kind": "date", "day_first": dates.day_comes_first(text, name, None)}
    return {"kind": "category"}


def read_values(name: str, column: pd.Series, description: dict[str, Any]) -> np.ndarray:
    """A column of numbers or dates as floats, with NaN where it is empty."""
    is_date = description["kind"] == "date"
    if column.isna().all() or (column.dtype.kind in "fiub" and not is_date):
        values = (
            np.full(len(column), np.nan)
            if column.isna().all()
            else column.to_numpy(float, na_value=np.nan)
        )
        unreadable = np.isinf(values)
    elif column.dtype.kind in "mM" and is_date:
        return dates.as_days(column)
    else:
        codes, text = distinct_text(column)
        if is_date:
            distinct = dates.read_days(
                text, dates.day_comes_first(text, name, description["day_first"])
            )
        else:
            distinct = pd.to_numeric(
                text.replace({"true": "1", "false": "0"}), errors="coerce"
            ).to_numpy(float)
        values = np.append(distinct, np.nan)[codes]
        unreadable = np.append(~np.isfinite(distinct) & ~text.isin(MISSING_NUMBER), False)[codes]
    for row in np.flatnonzero(unreadable)[:1]:
        raise ValueError(
            f"Column {name!r} has {str(column.iloc[row])[:40]!r} in row {row} (counting from 0), "
            f"where a {description['kind']} belongs. Mend or empty that cell."
        )
    return values


def reason_to_drop(name: str, column: pd.Series, description: dict[str, Any]) -> str | None:
    if description["kind"] == "category":
        return _reason_for_text(name, column)
    values = read_values(name, column, description)
    values = values[~np.isnan(values)]
    if not len(values) or values.min() == values.max():
        return "is constant" if len(values) else "is empty"
    if description["kind"] == "number" and not (values % 1).any() and _is_serial(name, values):
        return "looks like an id or a row number"
    return None


def _is_serial(name: str, values: np.ndarray) -> bool:
    n, steps = len(values), np.diff(values)
    if _ID_NAME.fullmatch(name) or n < _ENOUGH:
        return bool(_ID_NAME.fullmatch(name))
    distinct = len(pd.unique(values))
    counts_rows = distinct == n and np.ptp(values) < 1.5 * n
    counts_up = np.mean((steps > 0) & (steps <= 4)) >= 0.9 and distinct >= _ENOUGH
    # Codes that were handed out in turn: long, seldom repeated, and mostly rising down the table.
    is_code = (
        values.min() >= 10_000 and distinct >= 0.9 * n and 0.75 <= np.mean(steps > 0) < 1 - 2 / n
    )
    return bool(counts_rows or counts_up or is_code)


def _reason_for_text(name: str, column: pd.Series) -> str | None:
    codes, text = distinct_text(column)
    filled = np.count_nonzero(codes >= 0)
    if len(text) < 2 and filled in (0, len(codes)):
        return "is constant" if filled else "is empty"
    words = text.str.count(" ").mean() + 1
    mostly_distinct = len(text) > max(4, filled / 2) or len(text) == filled > 2
    if mostly_distinct and _share_with_units(text[:1000]) >= 0.5:
        return "looks like numbers with units (use one unit, and name it in the header)"
    if (mostly_distinct and words >= 2) or (words >= 4 and len(text) > max(5, filled / 20)):
        return "looks like free text"
    if mostly_distinct or _ID_NAME.fullmatch(name):
        return "looks like an id or a row number"
    return None


def _share_with_units(text: pd.Series) -> float:
    """With no space or decimal mark, "12b" may as well be a code."""
    return float((text.str.fullmatch(MEASUREMENT) & text.str.contains("[ .,]")).mean())
