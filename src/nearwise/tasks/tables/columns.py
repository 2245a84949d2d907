"""The cells of a file or a data frame, read as numbers, dates or categories.

What a column's own cells show comes first. Where they leave a doubt, the user's word settles it,
then the rest of the table, and then the table that the model was fitted on.
"""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nearwise.notices import warn
from nearwise.tasks.tables import dates, numbers
from nearwise.tasks.tables.kinds import distinct_text, refuse_cell
from nearwise.tasks.tables.numbers import Numbers
from nearwise.tasks.tables.reading import AS_TYPED, UNSET, Reading
from nearwise.tasks.tables.spelling import (
    MISSING_NUMBER,
    SPREADSHEET_ERROR,
    TO_ASCII,
    name_key,
    unit_key,
)

_MOSTLY = 0.8  # A column with this share of one kind is meant to hold nothing else.
_DATE_NAME = re.compile(r"(?i:(?<![a-z])(date|datum|dob|born|birthday)(?![a-z]))|[a-z]Date")
_CODE_NAME = re.compile(r"(?i)zip|post|code|phone|plz|fips")


class ColumnReader:
    """`described` gains an entry for each column that is read, as in `Reading.columns`.

    A file's text has no types, so `from_file` refuses a stray word among numbers, and goes by a
    column's name where numbers may be dates or codes. A data frame's types are respected.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        given: Reading = UNSET,
        fitted: Reading = UNSET,
        *,
        from_file: bool = False,
        units: Mapping[str, str] | None = None,
    ) -> None:
        """`units` are those that the table states apart from its cells."""
        self._units, self._from_semicolons = units or {}, given.separator == ";"
        self._frame, self._given, self._fitted, self._from_file = frame, given, fitted, from_file
        self._parsed: dict[str, Numbers] = {}
        self.described: dict[str, dict[str, Any]] = {}

    def known(self, name: str) -> dict[str, Any]:
        return {**self._fitted.columns.get(name, {}), **self._given.columns.get(name, {})}

    def marks(self, name: str, part: str) -> list[str]:
        """`part` is "missing" or "not_missing"."""
        sources = getattr(self._given, part), getattr(self._fitted, part)
        return sorted({*map(name_key, [*sources[0], *sources[1]]), *self.known(name).get(part, ())})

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
                or (not known and (_DATE_NAME.search(name) or _CODE_NAME.search(name)))
            ):
                continue
            if types[name].kind in "fiu":
                stored.append(name)
            elif getattr(types[name], "storage", "") == "pyarrow" and (
                parsed := numbers.plain(self._frame[name].array.__arrow_array__())
            ):
                self._parsed[name], found[name] = parsed, parsed.point
                shown = {"decimal": "."} if parsed.comma is not parsed.point else {}
                self.described[name] = {"kind": "number", **shown}
        block = self._frame[stored].to_numpy(float, na_value=np.nan)
        block = pd.DataFrame(block, self._frame.index, stored).loc[:, ~np.isinf(block).any(axis=0)]
        return pd.concat([block, pd.DataFrame(found, self._frame.index)], axis=1)

    def read(self, name: str, *, numeric: bool = False) -> pd.Series:
        """Floats, moments, or else the cells themselves. `numeric` insists on floats."""
        known, cells = self.known(name), self.cells(name)
        if cells.dtype.kind == "c":
            raise ValueError(f"Column {name!r} holds complex numbers. Split it or drop it.")
        kind = known.get("kind") or self._kind(name, cells)
        kind = "number" if numeric and kind != "duration" else kind
        self.described[name] = found = {"kind": "number" if kind == "duration" else kind}
        for part in "missing", "not_missing":
            found |= {part: marks} if (marks := self.marks(name, part)) else {}
        if kind in AS_TYPED:
            found |= {"not_missing": ["na"]} if not known and na_is_a_code(cells) else {}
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

    def _kind(self, name: str, cells: pd.Series) -> str:
        if cells.dtype.kind in "mM":
            return "date"
        parsed = self.parsed(name)
        n_numbers, n_odd = parsed.is_number.sum(), parsed.is_odd.sum()
        if not self._from_file and cells.dtype.kind not in "fiub":
            is_truth = pd.api.types.infer_dtype(cells) == "boolean"
            if not n_odd and (is_truth or isinstance(cells.dtype, pd.CategoricalDtype)):
                return "category"
        if not n_odd:
            return self._kind_of_numbers(name, cells) if self._from_file and n_numbers else "number"
        text, counts = _spellings(cells[parsed.is_odd])
        are_marks = _are_marks(text, counts, len(np.unique(parsed.under(parsed.decimal))) > 10)
        n_words = counts[~are_marks].sum()
        n_serials = np.isfinite(dates.from_serials(parsed.point)).sum()
        for kind, test, others in (
            ("date", dates.look_like_dates, n_serials),
            ("duration", numbers.look_like_durations, 0),
        ):
            count = counts[test(text)].sum()
            if count and count + others >= _MOSTLY * (n_numbers + n_words):
                return kind
        if not n_numbers or isinstance(cells.dtype, pd.CategoricalDtype):
            return "category"
        total = n_numbers + n_odd
        are_few = n_odd <= max(1, (1 - _MOSTLY) * total) - (total < 3)
        if not n_words:  # Among few values, a sign such as + may be one more.
            is_varied = len(np.unique(parsed.under(parsed.decimal))) > 5
            return "number" if are_few or is_varied else "category"
        return "number" if are_few and self._from_file else "category"

    def _kind_of_numbers(self, name: str, cells: pd.Series) -> str:
        values = self.parsed(name).point
        if (
            _DATE_NAME.search(name)
            and (np.isnan(dates.from_serials(values)) == np.isnan(values)).all()
        ):
            return "date"
        is_code = _CODE_NAME.search(name) and cells.astype("string").str.fullmatch(r"0\d+").any()
        return "category" if is_code else "number"

    def _take_for_empty(self, name: str, cells: pd.Series, is_odd: np.ndarray, kind: str) -> None:
        text, counts = _spellings(cells[is_odd])
        are_marks = _are_marks(text, counts, kind == "number" and not self.known(name))
        if not are_marks.all():
            is_word = ~are_marks[_keys(cells[is_odd])[0]]
            refuse_cell(name, cells, np.flatnonzero(is_odd)[is_word.argmax()], kind)
        self.described[name]["missing"] = sorted({*text, *self.marks(name, "missing")})
        warn(
            f"In column {name!r}, {is_odd.sum()} cell(s) such as "
            f"{str(cells[is_odd].iloc[0])[:40]!r} were taken for empty."
        )

    def _numbers(
        self, name: str, cells: pd.Series, found: dict[str, Any]
    ) -> tuple[np.ndarray, np.ndarray]:
        parsed, known = self.parsed(name), self.known(name)
        unit, fitted_unit = parsed.unit or self._units.get(name), known.get("unit")
        if unit and fitted_unit and unit_key(unit) != unit_key(fitted_unit):
            source = "--unit says" if "unit" in self._given.columns.get(name, {}) else ""
            raise ValueError(
                f"Column {name!r} is in {unit}, but {source or 'the model was fitted on'} "
                f"{fitted_unit}. Convert it."
            )
        decimal = parsed.decimal or (
            self._decimal(name, cells) if parsed.is_doubtful.any() else None
        )
        is_percent = parsed.unit == "%"
        parts = {"decimal": decimal, "unit": unit or fitted_unit, "percent": is_percent}
        found |= {part: value for part, value in parts.items() if value}
        values = parsed.under(decimal)
        is_odd = parsed.is_odd | (parsed.is_number & ~np.isfinite(values))
        scale = 100.0 if is_percent else 0.01
        if is_percent != ("percent" in known) and _nearer(values * scale, values, known):
            warn(f"Column {name!r} was read in per cent, to match the rows that were fitted.")
            values = values * scale
        return values, is_odd

    def _decimal(self, name: str, cells: pd.Series) -> str:
        """For a column whose own cells do not settle it."""
        if self._given.decimal:
            return self._given.decimal
        parsed, known = self.parsed(name), self.known(name)
        mark = self._shown_decimal or known.get("decimal") or self._fitted.decimal
        doubtful, example = parsed.is_doubtful, str(cells[parsed.is_doubtful].iloc[0])
        wholes, fractions = np.abs(parsed.point[~doubtful]), np.abs(parsed.point[doubtful])
        # Who writes 850 beside 1.200 is not counting three decimals.
        is_suspect = "." in example and (
            (wholes > fractions.max()).any()
            or ((wholes > 0).any() and (parsed.comma[doubtful] % 10 == 0).any())
        )
        doubt = f"In column {name!r}, the mark in {example!r} could mean thousands or decimals"
        mend = "Pass --decimal . or --decimal , on the command line, or write plain numbers."
        if mark is None and (is_suspect or "," in example):
            raise ValueError(f"{doubt}, and no other number settles it. {mend}")
        values, others = parsed.under(mark), parsed.under("." if mark == "," else ",")
        is_suspect = is_suspect or (mark is None and self._from_semicolons)
        if (is_suspect and mark != "," and "decimal" not in known) or _nearer(
            others, values, known
        ):
            warn(f"{doubt}. It was read as {values[doubtful][0]:.10g}. {mend}")
        return mark or "."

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
        codes, text = _keys(cells)
        seconds, found["clock"] = numbers.read_seconds(text, self.known(name).get("clock"))
        values = np.append(seconds, np.nan)[codes]
        return values, (codes >= 0) & np.isnan(values)

    def _days(
        self, name: str, cells: pd.Series, found: dict[str, Any]
    ) -> tuple[np.ndarray, np.ndarray]:
        (codes, text), known = _keys(cells), self.known(name)
        order = self._date_order(name, text)
        last_year = self._given.last_year or known.get("last_year") or self._fitted.last_year
        days, years = dates.read_days(text, order, last_year)
        now = date.today().year
        if not last_year and any(not now - 30 <= year <= now for year in years):
            warn(
                f"The two-digit years of column {name!r} were read as {years[0]} to {years[-1]}. "
                "If that is wrong, write all four digits, or pass --last-year or --date-order."
            )
        values = np.append(days, np.nan)[codes]
        if (np.isnan(values) & (codes >= 0)).any():
            parsed = self.parsed(name)
            values = np.fmax(values, dates.from_serials(np.fmax(parsed.point, parsed.comma)))
        found |= {"day_first": order and order == "dmy", "order": order}
        found |= {"last_year": dates.last_year_around(values)} if np.isfinite(values).any() else {}
        return values, (codes >= 0) & np.isnan(values)

    def _date_order(self, name: str, text: list[str]) -> str | None:
        orders, example = dates.possible_orders(text, name)
        if example is None and "ymd" not in (self._given.date_order, self._fitted_order(name)):
            return self._given.date_order or self._fitted_order(name)
        if self._given.date_order in orders:
            return self._given.date_order
        if self._fitted_order(name) == "ymd" and "ymd" in orders:
            return "ymd"
        if shown := _sole_order(orders):
            if self._given.date_order:
                warn(f"The dates of column {name!r} only fit the order {shown}, and were read so.")
            return shown
        if (order := self._shown_order or self._fitted_order(name)) not in orders:
            raise ValueError(
                f"In column {name!r}, {example!r} could have the day or the month first, and no "
                "other date settles it. Pass --date-order dmy or mdy on the command line, or "
                "write the dates as 2024-12-31."
            )
        return order

    def _fitted_order(self, name: str) -> str | None:
        known = self.known(name)
        older = {True: "dmy", False: "mdy", None: None}[known.get("day_first")]
        return known.get("order") or older or self._fitted.date_order

    @cached_property
    def _shown_order(self) -> str | None:
        shown = []
        for name in self._text_columns:
            if self.parsed(name).is_odd.any():
                with suppress(ValueError):  # If that column is needed, it will say so.
                    order = _sole_order(dates.possible_orders(_keys(self.cells(name))[1], name)[0])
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


def _keys(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    codes, text = distinct_text(cells)
    is_empty = np.array([*(key in MISSING_NUMBER for key in text), True])
    return np.where(is_empty[codes], -1, codes), [key.translate(TO_ASCII) for key in text]


def _spellings(cells: pd.Series) -> tuple[list[str], np.ndarray]:
    codes, text = _keys(cells)
    return text, np.bincount(codes[codes >= 0], minlength=len(text))


def _are_marks(text: list[str], counts: np.ndarray, words_too: bool) -> np.ndarray:
    """Signs such as ** and a spreadsheet's errors, or else one or two words that recur."""
    signs = np.array(
        [bool(SPREADSHEET_ERROR.fullmatch(key)) or not re.search(r"\w", key) for key in text], bool
    )
    if not words_too or np.count_nonzero(~signs) > 2:
        return signs
    return signs | ((counts >= 3) & [not re.search(r"\d|^[-+]?inf", key) for key in text])


def _nearer(first: np.ndarray, second: np.ndarray, known: Mapping[str, Any]) -> bool:
    """Whether `first` has the size of the fitted values, and `second` is far from it."""
    size, filled = np.hypot(known.get("mean", 0), known.get("spread", 0)), np.abs(first) > 0
    if "mean" not in known or not filled.any():
        return False
    near, far = (abs(np.log10(np.nanmax(np.abs(v[filled])) / size)) for v in (first, second))
    return near < 0.6 and far > 1.4


def _sole_order(orders: list[str]) -> str | None:
    """The year is taken to come first only if nothing else fits."""
    usual = [order for order in orders if order != "ymd"] or orders
    return usual[0] if len(usual) == 1 else None


def _commonest(votes: list[Any]) -> Any:
    top = Counter(filter(None, votes)).most_common(2)
    return top[0][0] if top and (len(top) == 1 or top[0][1] > top[1][1]) else None
