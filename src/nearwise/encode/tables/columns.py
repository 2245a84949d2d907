"""The cells of a file or a data frame, read as numbers, dates or categories.

What a column's own cells show comes first. Where they leave a doubt, the user's word settles it,
then the rest of the table, and then the table that the model was fitted on.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nearwise.core.notices import warn
from nearwise.encode.tables import dates, numbers
from nearwise.encode.tables.kinds import (
    distinct_text,
    filled_text,
    guess_kind,
    marks_for_empty,
    may_be_codes,
    refuse_cell,
    spellings,
)
from nearwise.encode.tables.numbers import Numbers
from nearwise.encode.tables.reading import AS_TYPED, UNSET, Reading
from nearwise.encode.tables.spelling import name_key, unit_key


class ColumnReader:
    """`described` gains an entry for each column that is read, as in `Reading.columns`."""

    def __init__(
        self,
        frame: pd.DataFrame,
        given: Reading = UNSET,
        fitted: Reading = UNSET,
        *,
        units: Mapping[str, str] | None = None,
    ) -> None:
        """`units` are those that the table states apart from its cells."""
        self._units = units or {}
        self._frame, self._given, self._fitted = frame, given, fitted
        self._marks = {
            "missing": [*map(name_key, [*given.missing, *fitted.missing])],
            "not_missing": [*map(name_key, [*given.not_missing, *fitted.not_missing])],
        }
        self._parsed: dict[str, Numbers] = {}
        self.described: dict[str, dict[str, Any]] = {}

    def known(self, name: str) -> dict[str, Any]:
        return {**self._fitted.columns.get(name, {}), **self._given.columns.get(name, {})}

    def marks(self, name: str, part: str) -> list[str]:
        """`part` is "missing" or "not_missing"."""
        return sorted({*self._marks[part], *self.known(name).get(part, ())})

    def cells(self, name: str) -> pd.Series:
        """Without those that hold one of the user's marks for empty."""
        cells = self._frame[name]
        if not (marks := self.marks(name, "missing")):
            return cells
        codes, text = distinct_text(cells, keep=marks)
        plain = [re.sub(r"[.,]0+$", "", key) for key in text]
        return cells.mask(np.append(np.isin(text, marks) | np.isin(plain, marks), False)[codes])

    def parsed(self, name: str) -> Numbers:
        if name not in self._parsed:
            self._parsed[name] = numbers.parse(self.cells(name), self.known(name).get("unit"))
        return self._parsed[name]

    def plain_numbers(self, names: list[str]) -> pd.DataFrame:
        """Those of these columns that leave nothing to decide, in a way quick enough for many."""
        types, stored, found = dict(self._frame.dtypes.items()), [], {}
        for name in dict.fromkeys(names):
            known = self.known(name)
            if (
                known.get("kind", "number") != "number"
                or known.keys() & {"unit", "clock"}
                or name in self._units
                or self.marks(name, "missing")
            ):
                continue
            if types[name].kind in "fiu":
                stored.append(name)
            elif getattr(types[name], "storage", "") == "pyarrow" and (
                parsed := numbers.plain(self._frame[name].array.__arrow_array__())
            ):
                self._parsed[name] = parsed
                if not known and may_be_codes(parsed.point):
                    continue
                found[name] = parsed.point
                shown = {"decimal": "."} if parsed.comma is not parsed.point else {}
                self.described[name] = {"kind": "number", **shown}
        block = self._frame[stored].to_numpy(float, na_value=np.nan)
        is_plain = ~(np.isinf(block).any(axis=0) | may_be_codes(block.T))
        block = pd.DataFrame(block, self._frame.index, stored).loc[:, is_plain]
        return pd.concat([block, pd.DataFrame(found, self._frame.index)], axis=1)

    def read(self, name: str, *, numeric: bool = False) -> pd.Series:
        """Floats, moments, or else the cells themselves. `numeric` insists on floats."""
        known, cells = self.known(name), self.cells(name)
        if cells.dtype.kind == "c":
            raise ValueError(
                f"Column {name!r} holds complex numbers. Split it into two columns, or drop it."
            )
        kind = known.get("kind") or ("date" if cells.dtype.kind in "mM" else None)
        kind = kind or guess_kind(cells, self.parsed(name))
        kind = "number" if numeric and kind != "duration" else kind
        self.described[name] = found = {"kind": "number" if kind == "duration" else kind}
        for part in "missing", "not_missing":
            if marks := self.marks(name, part):
                found[part] = marks
        if kind in AS_TYPED:
            if not known and na_is_a_code(cells):
                found["not_missing"] = ["na"]
            if kind == "mixed" and (decimal := known.get("decimal") or self.decimal):
                found["decimal"] = decimal
            return cells
        if kind == "date" and cells.dtype.kind in "mM":
            return cells
        if kind == "date":
            values, is_odd = self._days(name, cells, found)
        elif (kind == "duration" or "clock" in known) and cells.dtype.kind not in "fiu":
            values, is_odd = self._seconds(name, cells, found)
        else:
            values, is_odd = self._numbers(name, cells, found)
        if is_odd.any():
            self._take_for_empty(name, cells, is_odd, kind)
        if kind == "date":
            return pd.Series(np.round(values * 86_400_000).astype("datetime64[ms]"), cells.index)
        return pd.Series(values, cells.index)

    def _take_for_empty(self, name: str, cells: pd.Series, is_odd: np.ndarray, kind: str) -> None:
        text, counts = spellings(cells[is_odd])
        are_marks = marks_for_empty(text, counts, not self.known(name))
        if not are_marks.all():
            is_word = ~are_marks[filled_text(cells[is_odd])[0]]
            refuse_cell(name, cells, np.flatnonzero(is_odd)[is_word.argmax()], kind)
        self.described[name]["missing"] = sorted({*text, *self.marks(name, "missing")})
        example, count = str(cells[is_odd].iloc[0])[:40], is_odd.sum()
        which = (
            f"{count} cells such as {example!r} were" if count > 1 else f"the cell {example!r} was"
        )
        warn(f"In column {name!r}, {which} treated as empty.")

    def _numbers(
        self, name: str, cells: pd.Series, found: dict[str, Any]
    ) -> tuple[np.ndarray, np.ndarray]:
        parsed, known = self.parsed(name), self.known(name)
        unit, fitted_unit = parsed.unit or self._units.get(name), known.get("unit")
        if unit and fitted_unit and unit_key(unit) != unit_key(fitted_unit):
            source = "units= says" if "unit" in self._given.columns.get(name, {}) else ""
            raise ValueError(
                f"Column {name!r} is in {unit}, but {source or 'the model was fitted on'} "
                f"{fitted_unit}. Convert the column to {fitted_unit}."
            )
        decimal = parsed.decimal or self.settled_decimal(name)
        is_percent = parsed.unit == "%"
        parts = {"decimal": decimal, "unit": unit or fitted_unit, "percent": is_percent}
        found |= {part: value for part, value in parts.items() if value}
        values = parsed.under(decimal)
        is_odd = parsed.is_odd | (parsed.is_number & ~np.isfinite(values))
        scale = 100.0 if is_percent else 0.01
        if is_percent != ("percent" in known) and _nearer(values * scale, values, known):
            warn(
                f"Column {name!r} was read in per cent, to match the size of its values in the fit."
            )
            values = values * scale
        return values, is_odd

    def settled_decimal(self, name: str) -> str | None:
        """For a column whose own cells do not show their mark, if any of them needs one."""
        parsed, known = self.parsed(name), self.known(name)
        if not parsed.is_doubtful.any():
            return None
        return self._given.decimal or _settle_decimal(
            name, self.cells(name), parsed, known,
            self._shown_decimal or known.get("decimal") or self._fitted.decimal,
            from_semicolons=self._given.separator == ";",
        )  # fmt: skip

    @property
    def decimal(self) -> str | None:
        return self._given.decimal or self._shown_decimal or self._fitted.decimal

    @cached_property
    def _shown_decimal(self) -> str | None:
        """By the columns that are not written as they were in the fit."""
        shown = []
        for name in self._text_columns:
            parsed, usual = self.parsed(name), self.known(name).get("decimal", self._fitted.decimal)
            if parsed.is_number.sum() > parsed.is_odd.sum() and parsed.decimal != usual:
                shown.append(parsed.decimal)
        return _commonest(shown)

    @cached_property
    def _text_columns(self) -> list[str]:
        types = zip(self._frame.columns.tolist(), self._frame.dtypes.tolist(), strict=True)
        return [
            name
            for name, dtype in types
            if dtype.kind not in "fiubmMc" and self.known(name).get("kind") not in AS_TYPED
        ]

    def _seconds(
        self, name: str, cells: pd.Series, found: dict[str, Any]
    ) -> tuple[np.ndarray, np.ndarray]:
        codes, text = filled_text(cells)
        seconds, found["clock"] = numbers.read_seconds(text, self.known(name).get("clock"))
        values = np.append(seconds, np.nan)[codes]
        return values, (codes >= 0) & np.isnan(values)

    def _days(
        self, name: str, cells: pd.Series, found: dict[str, Any]
    ) -> tuple[np.ndarray, np.ndarray]:
        (codes, text), known = filled_text(cells), self.known(name)
        stated = self._given.date_order, self._fitted_order(name)
        order = _settle_date_order(name, text, *stated, lambda: self._shown_order)
        last_year = self._given.last_year or known.get("last_year") or self._fitted.last_year
        days, years = dates.read_days(text, order, last_year)
        now = date.today().year
        if not last_year and any(not now - 30 <= year <= now for year in years):
            warn(
                f"The two-digit years of column {name!r} were read as {years[0]} to {years[-1]}. "
                "If that is wrong, write all four digits, or pass last_year= or date_order= to "
                "read_table."
            )
        values = np.append(days, np.nan)[codes]
        if (np.isnan(values) & (codes >= 0)).any():
            parsed = self.parsed(name)
            values = np.fmax(values, dates.from_serials(np.fmax(parsed.point, parsed.comma)))
        found["order"] = order
        if np.isfinite(values).any():
            found["last_year"] = dates.last_year_around(values)
        return values, (codes >= 0) & np.isnan(values)

    def _fitted_order(self, name: str) -> str | None:
        return self.known(name).get("order") or self._fitted.date_order

    @cached_property
    def _shown_order(self) -> str | None:
        shown = []
        for name in self._text_columns:
            if self.parsed(name).is_odd.any():
                with suppress(ValueError):  # If that column is needed, it will say so.
                    orders, _ = dates.possible_orders(filled_text(self.cells(name))[1], name)
                    order = _sole_order(orders)
                    shown.append(None if order == self._fitted_order(name) else order)
        return _commonest(shown)

    def usual(self, part: str) -> str | None:
        """The "decimal" or "order" of most of the columns that were read."""
        return _commonest([found.get(part) for found in self.described.values()])


def na_is_a_code(cells: pd.Series) -> bool:
    """Whether NA stands among other pairs of capitals, such as EU and AS."""
    distinct = set(map(str.strip, map(str, cells.dropna().unique()[:1000]))) - {""}
    are_codes = all(re.fullmatch("[A-Z]{2}", cell) for cell in distinct)
    return are_codes and "NA" in distinct and len(distinct) > 2


def _commonest(votes: list[Any]) -> Any:
    top = Counter(filter(None, votes)).most_common(2)
    return top[0][0] if top and (len(top) == 1 or top[0][1] > top[1][1]) else None


def _settle_decimal(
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
    if is_unsettled or _nearer(others, values, known):
        warn(f"{doubt}. It was read as {values[doubtful][0]:.10g}. {mend}")
    return mark or "."


def _nearer(first: np.ndarray, second: np.ndarray, known: Mapping[str, Any]) -> bool:
    """Whether `first` has the size of the fitted values, and `second` is far from it."""
    size, filled = np.hypot(known.get("mean", 0), known.get("spread", 0)), np.abs(first) > 0
    if "mean" not in known or not filled.any():
        return False
    near, far = (abs(np.log10(np.nanmax(np.abs(v[filled])) / size)) for v in (first, second))
    return near < 0.6 and far > 1.4


def _settle_date_order(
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
    if shown := _sole_order(orders):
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


def _sole_order(orders: list[str]) -> str | None:
    """The year is taken to come first only if nothing else fits."""
    usual = [order for order in orders if order != "ymd"] or orders
    return usual[0] if len(usual) == 1 else None
