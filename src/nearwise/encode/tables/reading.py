"""The one value that says how a table is read, and the check of what a user says about that."""

import codecs
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

KINDS = "number", "date", "duration", "category", "code", "name", "text", "mixed"
"""What a column may hold, for an encoder, a matcher and the command line alike."""
AS_TYPED = "category", "code", "name", "text", "mixed"
"""The kinds whose cells are not converted."""
NOTED = "nearwise"
"""The key in a frame's `attrs` under which `read_table` notes what its cells cannot show."""
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}
_DATE_ORDERS = "dmy", "mdy", "ymd"


class OddCellError(ValueError):
    """No reading of a column as numbers or dates holds all of its cells."""


@dataclass(frozen=True)
class Reading:
    """None leaves a part open. What the user says, a model and a file as read each give one."""

    encoding: str | None = None
    separator: str | None = None
    quote: str | None = None
    header: int | None = None
    """Its line, counting from 1, or 0 if there is none."""
    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    last_year: int | None = None
    """The latest year that two digits can stand for."""
    missing: tuple[str, ...] = ()
    """Marks for empty, besides the usual ones."""
    not_missing: tuple[str, ...] = ()
    columns: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Each column's `kind` and `unit`, and how its numbers or dates are written."""

    def conventions(self) -> dict[str, Any]:
        """All but the columns, which a model keeps in its encoder."""
        return {name: value for name, value in vars(self).items() if name != "columns"}


UNSET = Reading()


def reading_of(
    encoding: str | None = None,
    separator: str | None = None,
    quote: str | None = None,
    header: int | str | None = None,
    sheet: int | str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    last_year: int | None = None,
    missing: Sequence[object] = (),
    not_missing: Sequence[str] = (),
    kinds: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
) -> Reading:
    """The arguments are those of `read_table`."""
    kinds, units = kinds or {}, units or {}
    line = None if header is None else str(header).lower().replace("none", "0")
    if line is not None and not line.isdecimal():
        raise ValueError(f"header= takes the number of a line, or the word none, not {header!r}.")
    columns = {str(name): {"kind": "number", "unit": unit} for name, unit in units.items()}
    for name, kind in kinds.items():
        if str(kind).lower() not in KINDS:
            raise ValueError(f"There is no kind {kind!r}. Choose from {', '.join(KINDS)}.")
        columns.setdefault(str(name), {})["kind"] = kind.lower()
    decimal = _sign("decimal", decimal, {"point": ".", "dot": ".", "comma": ","})
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal= takes a point or a comma, not {decimal!r}.")
    if date_order not in (None, *_DATE_ORDERS):
        raise ValueError(f"date_order= takes {', '.join(_DATE_ORDERS)}, not {date_order!r}.")
    if last_year is not None and last_year not in range(1800, 2201):
        raise ValueError(f"last_year= takes a year from 1800 to 2200, not {last_year!r}.")
    return Reading(
        encoding=encoding_named(encoding),
        separator=_sign("separator", separator, SEPARATORS | {"\\t": "\t"}),
        quote=_sign("quote", quote, {"none": "", "": ""}),
        header=None if line is None else int(line),
        sheet=None if sheet is None else str(sheet),
        decimal=decimal,
        date_order=date_order,
        last_year=last_year,
        missing=_marks(missing),
        not_missing=_marks(not_missing),
        columns=columns,
    )


def encoding_named(name: str | None) -> str | None:
    """Python's own name for it."""
    if name is None:
        return None
    try:
        "".encode(name)  # This refuses codecs that are not for text, such as base64.
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError(
            f"There is no encoding {name!r}. encoding= takes a name such as utf-8 or cp1252."
        ) from None


def _marks(given: object) -> tuple[str, ...]:
    """One mark may stand alone, and is then not taken letter by letter."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return tuple(map(str, given))
    return () if given is None else (str(given),)


def _sign(parameter: str, value: str | None, words: dict[str, str]) -> str | None:
    if value is not None and len(value) != 1 and value.lower() not in words:
        choices = ", ".join(filter(None, words))
        raise ValueError(f"{parameter}= takes one character, or {choices}, not {value!r}.")
    return value and words.get(value.lower(), value)
