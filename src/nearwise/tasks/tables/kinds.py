"""What a column holds: numbers, dates or categories, or nothing to learn from."""

import re
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from nearwise.tasks.tables import dates
from nearwise.tasks.tables.spelling import MEASUREMENT, MISSING, MISSING_NUMBER, name_key

_MOSTLY = 0.8
_LIKE_AN_ID = "looks like an id or a row number"
_TRUTHS = {"true": "1", "false": "0"}
_ENOUGH = 20  # cells, to tell a pattern from chance
_ID_NAME = re.compile(r"(?i:(.*[ _.#-])?(id|uuid|guid)|unnamed.*|index|row)|.*[a-z](Id|ID)")


def distinct_text(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each cell's place among the column's different values, or -1, and those values as keys."""
    codes, values = pd.factorize(column)
    cells = (int(v) if isinstance(v, float) and v % 1 == 0 else v for v in values.tolist())
    known: dict[str, int] = {}
    places = [
        -1 if key in MISSING else known.setdefault(key, len(known))
        for key in map(name_key, map(str, cells))
    ]
    return np.array([*places, -1])[codes], list(known)


def describe(frame: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Return each column's `kind`, and for dates how they are written."""
    descriptions: dict[str, dict[str, Any]] = {}
    for name, dtype in zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True):
        if dtype.kind == "c":
            raise ValueError(f"Column {name!r} holds complex numbers. Split it or drop it.")
        if dtype.kind in "fiubmM":
            kind = "date" if dtype.kind in "mM" else "number"
            descriptions[name] = {"kind": kind, "day_first": None}
        else:
            descriptions[name] = _describe_text(name, frame[name])
    return descriptions


def _describe_text(name: str, column: pd.Series) -> dict[str, Any]:
    codes, text = distinct_text(column)
    counts = np.bincount(codes[codes >= 0], minlength=len(text))
    is_number = not np.isnan(_as_numbers([key for key in text if key not in MISSING_NUMBER])).any()
    if is_number and not isinstance(column.dtype, pd.CategoricalDtype):
        return {"kind": "number"}
    if text and counts[dates.look_like_dates(text)].sum() >= _MOSTLY * counts.sum():
        return {"kind": "date", "day_first": dates.day_comes_first(text, name, None)}
    return {"kind": "category"}


def _as_numbers(text: list[str]) -> np.ndarray:
    return pd.to_numeric(np.array(text, dtype=object), errors="coerce").astype(float)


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
            distinct = _as_numbers([_TRUTHS.get(key, key) for key in text])
        values = np.append(distinct, np.nan)[codes]
        is_empty = np.array([key in MISSING_NUMBER for key in text], bool)
        unreadable = np.append(~np.isfinite(distinct) & ~is_empty, False)[codes]
    for row in np.flatnonzero(unreadable)[:1]:
        refuse_cell(name, column, row, description["kind"])
    return values


def refuse_cell(name: str, column: pd.Series, row: Any, kind: str) -> NoReturn:
    raise ValueError(
        f"Column {name!r} has {str(column.iloc[row])[:40]!r} in row {row} (counting from 0), "
        f"where a {kind} belongs. Mend or empty that cell."
    )


def reasons_to_drop_numbers(
    names: list[str], block: np.ndarray, are_dates: bool
) -> list[str | None]:
    """`block` has a line for each column, with NaN where it is empty."""
    low, high = np.fmin.reduce(block, axis=1), np.fmax.reduce(block, axis=1)
    is_id = ~(np.floor(block) < block).any(axis=1) & (not are_dates)
    is_named = np.array([bool(_ID_NAME.fullmatch(name)) for name in names])
    is_id[is_id] = is_named[is_id] | _are_serial(block[is_id])
    reasons = "is empty", "is constant", _LIKE_AN_ID, None
    cases = np.select([np.isnan(low), low == high, is_id], [0, 1, 2], 3)
    return [reasons[case] for case in cases]


def _are_serial(block: np.ndarray) -> np.ndarray:
    gaps_last = np.argsort(np.isnan(block), axis=1, kind="stable")
    ordered, n = np.sort(block, axis=1), np.count_nonzero(~np.isnan(block), axis=1)
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        steps = np.diff(np.take_along_axis(block, gaps_last, 1))
        distinct = 1 + np.count_nonzero(ordered[:, 1:] > ordered[:, :-1], axis=1)
        counts_rows = (distinct == n) & (np.fmax.reduce(block, axis=1) - ordered[:, 0] < 1.5 * n)
        small_rises = np.count_nonzero((steps > 0) & (steps <= 4), axis=1) / (n - 1)
        counts_up = (small_rises >= 0.9) & (distinct >= _ENOUGH)
        # Codes that were handed out in turn: long, seldom repeated, and mostly rising.
        rises = np.count_nonzero(steps > 0, axis=1) / (n - 1)
        mostly_rises = (rises >= 0.75) & (rises < 1 - 2 / n)
        is_code = (ordered[:, 0] >= 10_000) & (distinct >= 0.9 * n) & mostly_rises
    return (n >= _ENOUGH) & (counts_rows | counts_up | is_code)


def reason_to_drop_text(name: str, column: pd.Series) -> str | None:
    codes, text = distinct_text(column)
    filled = np.count_nonzero(codes >= 0)
    if len(text) < 2 and filled in (0, len(codes)):
        return "is constant" if filled else "is empty"
    words = sum(key.count(" ") for key in text) / len(text) + 1
    mostly_distinct = len(text) > max(4, filled / 2) or len(text) == filled > 2
    if mostly_distinct and _share_with_units(text[:1000]) >= 0.5:
        return "looks like numbers with units (use one unit, and name it in the header)"
    if (mostly_distinct and words >= 2) or (words >= 4 and len(text) > max(5, filled / 20)):
        return "looks like free text"
    if mostly_distinct or _ID_NAME.fullmatch(name):
        return _LIKE_AN_ID
    return None


def _share_with_units(keys: list[str]) -> float:
    """With no space or decimal mark, "12b" may as well be a code."""
    text = pd.Series(keys, dtype=object)
    return float((text.str.fullmatch(MEASUREMENT) & text.str.contains("[ .,]")).mean())
