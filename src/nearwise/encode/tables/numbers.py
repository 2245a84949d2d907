"""Numbers as people type them, read with a decimal point and with a decimal comma."""

import re
from contextlib import suppress
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nearwise.encode.tables.spelling import MISSING_NUMBER, TO_ASCII, UNIT, unit_key

_DRESSINGS = (r"\s*[$€£¥]\s*|^'", ""), (r"^\((.*\d%?)\)$", r"-\1"), (r"^([\d.,]*\d)-$", r"-\1")
_CELL = (
    r"^(?P<digits>[-+]?(?:[\d.,][\d.,' ]*)?\d\.?(?:e[-+]?\d+)?)"
    r"\s*(?P<unit>%|[^\x00-.0-`{-\x7f]+[23]?)?\.?$"
)
_STYLE = (
    r"^[-+]?(?:[1-9]\d{{0,2}}(?:(?:,\d\d)*[{other}' ]\d{{3}})+(?:[{mark}]\d*)?"
    r"|(?:\d+[{mark}]?\d*|[{mark}]\d+)(?:e[-+]?\d+)?)$"
)
_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_CLOCK = re.compile(
    r"(?:(\d+) days?,? )?(\d+):([0-5]\d)(?::([0-5]\d))?(?:[.,](\d+))? ?(?:([ap])\.?m\.?)?"
)


class Numbers(NamedTuple):
    """A value for each cell under either decimal mark, or NaN where that cannot read it."""

    point: np.ndarray
    comma: np.ndarray
    is_odd: np.ndarray
    """The cells that are neither empty nor a number."""
    unit: str | None = None
    """What follows the numbers. Under "%" they have been divided by 100."""

    @property
    def is_number(self) -> np.ndarray:
        return np.isfinite(self.point) | np.isfinite(self.comma)

    @property
    def is_doubtful(self) -> np.ndarray:
        """Such as 1,250, which each mark reads in its own way."""
        return np.isfinite(self.point) & np.isfinite(self.comma) & (self.point != self.comma)

    @property
    def decimal(self) -> str | None:
        """The mark that reads more of the cells."""
        by_point, by_comma = np.isfinite(self.point).sum(), np.isfinite(self.comma).sum()
        return "." if by_point > by_comma else "," if by_comma > by_point else None

    def under(self, decimal: str | None) -> np.ndarray:
        # Whoever writes 2,5 may also type 2.5. The reverse is as likely a slip.
        return (
            np.where(np.isnan(self.comma), self.point, self.comma) if decimal == "," else self.point
        )


def parse(cells: pd.Series, unit: str | None = None) -> Numbers:
    """Cells that share a unit are numbers. Those in a known `unit` may also leave it out."""
    stored = np.full(len(cells), cells.dtype.kind in "fiub")
    if cells.dtype == object and pd.api.types.infer_dtype(cells) != "string":
        stored = np.array([isinstance(cell, Number | np.bool_) for cell in cells.tolist()], bool)
    values = np.full(len(cells), np.nan)
    if stored.any():
        values[stored] = cells[stored].to_numpy(float, na_value=np.nan)
        if stored.all():
            return Numbers(values, values, np.isinf(values))
        cells = cells.mask(stored)
    is_arrow = getattr(cells.dtype, "storage", "") == "pyarrow"
    text = pa.chunked_array(pa.array(cells if is_arrow else cells.astype("string[pyarrow]")))
    if not stored.any() and (found := plain(text)):
        return found
    distinct = text.combine_chunks().dictionary_encode(null_encoding="encode")
    point, comma, is_filled, units = (
        part[distinct.indices.to_numpy()] for part in _parse_distinct(distinct.dictionary)
    )
    point, comma = np.where(stored, values, point), np.where(stored, values, comma)
    is_number = np.isfinite(point) | np.isfinite(comma)
    seen = pd.unique(units[is_number]).tolist()
    keys = set(map(unit_key, seen)) - {"%"}
    if len(keys - {""}) > 1 or (len(keys) > 1 and keys != {"", unit_key(unit or "")}):
        is_number &= (units == "") | (units == "%")  # "4k" beside 500, or 4 mm beside 5 cm
        seen = [each for each in seen if each == "%"]
    point, comma = (np.where(is_number, side, np.nan) for side in (point, comma))
    is_odd = (is_filled | np.isinf(values)) & ~is_number
    return Numbers(point, comma, is_odd, min(filter(None, seen), default=None))


def plain(text: Any) -> Numbers | None:
    """The usual column of Arrow text, in one step."""
    with suppress(pa.ArrowInvalid):
        values = text.cast(pa.float64()).to_numpy()
        is_clear = any(
            "." in cell and not _COULD_BE_THOUSANDS.fullmatch(cell)
            for cell in filter(None, text[:8].to_pylist())
        )
        if not np.isinf(values).any() and (
            is_clear or not pc.any(pc.match_substring(text, ".")).as_py()
        ):
            comma = np.broadcast_to(np.nan, values.shape) if is_clear else values
            return Numbers(values, comma, np.zeros(len(values), bool))
    return None


def _parse_distinct(text: Any) -> tuple[np.ndarray, ...]:
    text = text.fill_null("")
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pa.array([cell.translate(TO_ASCII) for cell in text.to_pylist()], text.type)
    text = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    is_empty = pc.is_in(text, pa.array(MISSING_NUMBER, text.type)).to_numpy(zero_copy_only=False)
    for pattern, bare in (*_DRESSINGS, ("^true$", "1"), ("^false$", "0")):
        text = pc.replace_substring_regex(text, pattern, bare)
    digits, units = (part.fill_null("") for part in pc.extract_regex(text, _CELL).flatten())
    known = [unit for unit in units.unique().to_pylist() if re.fullmatch(f"%?|{UNIT}", unit)]
    digits = pc.if_else(pc.is_in(units, pa.array(known, units.type)), digits, None)
    units = units.to_numpy(zero_copy_only=False)
    sides = []
    for mark, other in ".,", ",.":
        fits = pc.match_substring_regex(digits, _STYLE.format(mark=mark, other=other))
        kept = pc.replace_substring_regex(pc.if_else(fits, digits, None), rf"[{other}' ]", "")
        values = pc.replace_substring(kept, ",", ".").cast(pa.float64())
        sides.append(values.to_numpy(zero_copy_only=False) / np.where(units == "%", 100, 1))
    return *sides, ~is_empty, units


def look_like_durations(text: list[str]) -> np.ndarray:
    return np.fromiter(map(bool, map(_CLOCK.fullmatch, text)), bool, len(text))


def read_seconds(text: list[str], clock: str | None) -> tuple[np.ndarray, str]:
    """NaN where a cell is no duration. `clock` is "h:m" or "m:s", the meaning of 20:35."""
    found = list(map(_CLOCK.fullmatch, text))
    if clock is None:
        is_timed = any(m[4] or m[5] or int(m[2]) > 24 for m in found if m)
        clock = "m:s" if is_timed else "h:m"
    seconds = np.full(len(text), np.nan)
    for row, match in enumerate(found):
        if match:
            days, first, second, third = (int(part or 0) for part in match.groups()[:4])
            first = first % 12 + 12 * (match[6] == "p") if match[6] else first
            scale = 60 if match[4] or match[6] or clock == "h:m" else 1
            fraction = float(f"0.{match[5] or 0}")
            seconds[row] = 86_400 * days + scale * (60 * first + second) + third + fraction
    return seconds, clock
