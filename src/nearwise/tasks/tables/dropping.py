"""The columns that hold nothing to learn from, such as ids and constants."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from nearwise.tasks.tables import numeric
from nearwise.tasks.tables.kinds import distinct_text
from nearwise.tasks.tables.reading import AS_TYPED
from nearwise.tasks.tables.spelling import MEASUREMENT
from nearwise.tasks.text.ngrams import UNSPACED

FREE_TEXT = "looks like free text"
LIKE_AN_ID = "looks like an id or a row number"
_ENOUGH = 20  # cells, to tell a pattern from chance
ID_NAME = re.compile(r"(?i:(.*[ _.#-])?(id|uuid|guid)|unnamed.*|index|row)|.*[a-z](Id|ID)")


def reasons_to_drop(
    frame: pd.DataFrame, columns: dict[str, dict[str, Any]]
) -> dict[str, str | None]:
    """For each of the `columns`, words that follow its name in a sentence, or None to use it."""
    names = list(columns)
    reasons = {
        name: _reason_to_drop_text(name, frame[name], part.get("not_missing", ()))
        if part["kind"] in AS_TYPED
        else None
        for name, part in columns.items()
    }
    for places, block in numeric.blocks(frame, columns):
        some = [names[place] for place in places]
        found = _reasons_to_drop_numbers(some, block, columns[some[0]]["kind"] == "date")
        reasons.update(zip(some, found, strict=True))
    return reasons


def _reasons_to_drop_numbers(
    names: list[str], block: np.ndarray, are_dates: bool
) -> list[str | None]:
    """`block` has a line for each column, with NaN where it is empty."""
    low, high = np.fmin.reduce(block, axis=1), np.fmax.reduce(block, axis=1)
    is_id = ~(np.floor(block) < block).any(axis=1) & (not are_dates)
    is_named = np.array([bool(ID_NAME.fullmatch(name)) for name in names])
    is_id[is_id] = is_named[is_id] | _are_serial(block[is_id])
    reasons = "is empty", "is constant", LIKE_AN_ID, None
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


def _reason_to_drop_text(name: str, column: pd.Series, keep: Collection[str]) -> str | None:
    codes, text = distinct_text(column, keep)
    filled = np.count_nonzero(codes >= 0)
    if len(text) < 2 and filled in (0, len(codes)):
        return "is constant" if filled else "is empty"
    words = sum(key.count(" ") for key in text) / len(text) + 1
    mostly_distinct = len(text) > max(4, filled / 2) or len(text) == filled > 2
    if mostly_distinct and _share_with_units(text[:1000]) >= 0.5:
        return "looks like numbers with units (use one unit, and name it in the header)"
    if mostly_distinct and not ID_NAME.fullmatch(name) and (word := _among_decimals(text[:1000])):
        return f"looks like numbers mixed with text, such as {word[:20]!r}"
    if ID_NAME.fullmatch(name):
        return LIKE_AN_ID
    if mostly_distinct or (words >= 4 and len(text) > max(5, filled / 20)):
        return FREE_TEXT if _mean_words(text[:: 1 + len(text) // 1000]) >= 2 else LIKE_AN_ID
    return None


def _mean_words(keys: list[str]) -> float:
    """Without those that have a digit, since "order 17" and "AB1 2CD" are codes."""
    spaced = sum(not re.search(r"\d", word) for key in keys for word in key.split())
    return (spaced + len(UNSPACED.findall("".join(keys))) / 3) / len(keys)


def _share_with_units(keys: list[str]) -> float:
    """With no space or decimal mark, "12b" may as well be a code."""
    text = pd.Series(keys, dtype=object)
    return float((text.str.fullmatch(MEASUREMENT) & text.str.contains("[ .,]")).mean())


def _among_decimals(keys: list[str]) -> str | None:
    others = [key for key in keys if not re.fullmatch(r"[-+]?\d*([.,]\d+)?", key)]
    has_fractions = any(re.fullmatch(r"[-+]?\d*[.,]\d+", key) for key in keys)
    return others[0] if has_fractions and 0 < len(others) < len(keys) / 2 else None
