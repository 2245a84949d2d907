"""Cells as people type them, read as numbers or labels."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from nearwise.tasks.tables.spelling import MEASUREMENT, MISSING, MISSING_NUMBER, name_key, unit_key

_AMOUNT = r"[-+]?[\d.,]*\d\.?(?:e[-+]?\d+)?"
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+"
_TOTALS = {"total", "totals", "grand total", "sum"}
_OTHER_MARK = {".": ",", ",": "."}


def _bare(cells: pd.Series) -> pd.Series:
    """The cells without the signs and spaces that only dress a number."""
    text = cells.astype("string").str.lower().str.replace("\N{MINUS SIGN}", "-")
    text = text.str.replace(
        "(?<=\\d)[ '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}](\\d{3})\\b", r"\1", regex=True
    )
    text = text.str.strip().str.replace(r"\s*[$€£]\s*|^'|\s+(?=%)", "", regex=True)
    text = text.str.replace(r"^\((.*\d)\)$", r"-\1", regex=True)
    return text.replace({"true": "1", "false": "0"}).mask(text.isin(MISSING_NUMBER))


def without_unit(cells: pd.Series) -> tuple[pd.Series, str | None]:
    """If every filled cell is a number in one unit, the numbers' text and that unit."""
    if cells.dtype.kind != "O":
        return cells, None
    codes, distinct = pd.factorize(cells)
    numbers, units = [], set()
    for text in map(name_key, map(str, distinct)):
        if text in MISSING_NUMBER:
            numbers.append("")
        elif match := re.fullmatch(MEASUREMENT, text):
            numbers.append(match[1])
            units.add(match[2])
        else:
            return cells, None
    if len(set(map(unit_key, units))) != 1:
        return cells, None
    return pd.Series(np.array([*numbers, ""], object)[codes], cells.index), min(units)


def amounts(cells: pd.Series) -> pd.Series:
    """The distinct cells that are written like numbers, or none if most cells are not."""
    text = _bare(without_unit(cells.drop_duplicates())[0]).dropna().str.removesuffix("%")
    found = text[text.str.fullmatch(_AMOUNT)]
    return found if 2 * len(found) > len(text) else found[:0]


def decimal_mark(columns: Iterable[pd.Series]) -> str:
    """Tell "," from "." by the numbers in which it cannot be marking thousands."""
    text = pd.concat([pd.Series([], dtype="string"), *map(amounts, columns)])
    votes = dict.fromkeys(".,", 0)
    for mark in votes:
        last = text.str.fullmatch(rf"[^{mark}]*[{mark}]\d*(?:e[-+]?\d+)?")
        votes[mark] += (last & ~text.str.fullmatch(_GROUPED.format(mark))).sum()
        twice = text.str.fullmatch(_GROUPED.format(mark)) & (text.str.count(f"[{mark}]") > 1)
        votes[_OTHER_MARK[mark]] += twice.sum()
    unsure = text[text.str.fullmatch(_GROUPED.format(","))]
    if len(unsure) and not any(votes.values()):
        raise ValueError(
            f"the comma in {unsure.iloc[0]!r} could mark thousands or decimals, and no other "
            "number settles it; save the file with plain numbers"
        )
    return "," if votes[","] > votes["."] else "."


def as_numbers(cells: pd.Series, decimal: str) -> tuple[pd.Series, pd.Series]:
    """Return the cells' values, and the cells that are neither a finite number nor empty."""
    if cells.dtype.kind in "fiub":
        values = cells.astype(float)
        return values, cells[np.isinf(values)]
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    text, thousands = _bare(pd.Series(distinct)), _OTHER_MARK[decimal]
    percent = text.str.endswith("%").fillna(False).to_numpy(bool)
    text = text.str.removesuffix("%")
    grouped = text.str.fullmatch(_GROUPED.format(thousands) + rf"(?:[{decimal}]\d*)?").fillna(False)
    text = text.mask(grouped, text.str.replace(thousands, "")).str.replace(decimal, ".")
    readable = text.str.fullmatch(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?").fillna(False)
    numbers = text.where(readable, "nan").to_numpy(object).astype(float) / np.where(percent, 100, 1)
    unreadable = text.notna().to_numpy() & ~np.isfinite(numbers)
    return pd.Series(numbers[codes], cells.index), cells[unreadable[codes]]


def as_measurements(cells: pd.Series, decimal: str) -> tuple[pd.Series, pd.Series]:
    """`as_numbers`, for cells that may share a unit. A label such as "10 mg" keeps its own."""
    return as_numbers(without_unit(cells)[0], decimal)


def ends_in_totals(frame: pd.DataFrame, decimal: str) -> bool:
    """Whether the last row is named as a total, and is the sum of the rest in some column."""
    if len(frame) < 3 or not _TOTALS & {name_key(str(c)).rstrip(":") for c in frame.iloc[-1]}:
        return False
    columns = (as_measurements(frame[name], decimal)[0].to_numpy() for name in frame)
    return any(v[-1] and np.isclose(v[-1], np.nansum(v[:-1]), rtol=1e-3) for v in columns)


def as_labels(cells: pd.Series, decimal: str, *, keep_case: bool) -> pd.Series:
    """Labels with stray spaces and case removed, or numbers if all of them are."""
    text = cells.astype("string").str.split().str.join(" ").astype("string")
    text = text.mask(text.str.casefold().isin(MISSING))
    values, unreadable = as_numbers(text, decimal)
    exact = not (values.abs() > 2**53).any() and values.count() == text.count()
    if unreadable.empty and exact:
        return values
    return text if keep_case else text.map(name_key, na_action="ignore")
