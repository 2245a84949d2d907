"""The decimal mark, or the order of a date's parts, where a column's cells could mean either."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from nearwise.core.notices import warn
from nearwise.encode.tables import dates
from nearwise.encode.tables.numbers import Numbers


def settle_decimal(
    name: str,
    cells: pd.Series,
    parsed: Numbers,
    known: Mapping[str, Any],
    mark: str | None,
    *,
    from_semicolons: bool,
) -> str:
    """`mark` is what the rest of the table, or else the fit, suggests."""
    doubtful, example = parsed.is_doubtful, str(cells[parsed.is_doubtful].iloc[0])
    wholes, fractions = np.abs(parsed.point[~doubtful]), np.abs(parsed.point[doubtful])
    # Who writes 850 beside 1.200 is not counting three decimals.
    is_suspect = "." in example and (
        (wholes > fractions.max()).any()
        or ((wholes > 0).any() and (parsed.comma[doubtful] % 10 == 0).any())
    )
    doubt = f"In column {name!r}, the mark in {example!r} could mean thousands or decimals"
    mend = "Pass decimal='.' or decimal=',' to read_table, or write plain numbers."
    if mark is None and (is_suspect or "," in example):
        raise ValueError(f"{doubt}, and no other number settles it. {mend}")
    values, others = parsed.under(mark), parsed.under("." if mark == "," else ",")
    is_suspect = is_suspect or (mark is None and from_semicolons)
    is_unsettled = is_suspect and mark != "," and "decimal" not in known
    if is_unsettled or nearer(others, values, known):
        warn(f"{doubt}. It was read as {values[doubtful][0]:.10g}. {mend}")
    return mark or "."


def nearer(first: np.ndarray, second: np.ndarray, known: Mapping[str, Any]) -> bool:
    """Whether `first` has the size of the fitted values, and `second` is far from it."""
    size, filled = np.hypot(known.get("mean", 0), known.get("spread", 0)), np.abs(first) > 0
    if "mean" not in known or not filled.any():
        return False
    near, far = (abs(np.log10(np.nanmax(np.abs(v[filled])) / size)) for v in (first, second))
    return near < 0.6 and far > 1.4


def settle_date_order(
    name: str,
    text: list[str],
    given: str | None,
    fitted: str | None,
    of_table: Callable[[], str | None],
) -> str | None:
    """`given` is the user's order. `of_table` works out that of the other columns, if needed."""
    orders, example = dates.possible_orders(text, name)
    if example is None and "ymd" not in (given, fitted):
        return given or fitted
    if given in orders:
        return given
    if fitted == "ymd" and "ymd" in orders:
        return "ymd"
    if shown := sole_order(orders):
        if given:
            warn(
                f"The dates of column {name!r} only fit the order {shown}, so they were read in "
                f"that order, and not as {given}."
            )
        return shown
    if (order := of_table() or fitted) not in orders:
        raise ValueError(
            f"In column {name!r}, {example!r} could have the day or the month first, and no "
            "other date settles it. Pass date_order='dmy' or date_order='mdy' to read_table, "
            "or write the dates as 2024-12-31."
        )
    return order


def sole_order(orders: list[str]) -> str | None:
    """The year is taken to come first only if nothing else fits."""
    usual = [order for order in orders if order != "ymd"] or orders
    return usual[0] if len(usual) == 1 else None
