"""The options that say how a table is read, for every command that reads one."""

from functools import partial
from typing import Annotated, Literal

from nearwise.cli.arguments.flags import option
from nearwise.encode.tables.reading import KINDS, Reading
from nearwise.io.read.conventions import SEPARATORS, reading_of

SECTION = "Options for reading files, if a guess is wrong"
_flag = partial(option, section=SECTION)
_REPEAT = "The option may be repeated."
Encoding = Annotated[
    str | None, _flag("NAME", "Text is in this encoding, such as utf-8, cp1250 or shift_jis.")
]


def reading_from(
    *,
    encoding: Encoding = None,
    separator: Annotated[
        str | None,
        _flag("CHAR", f"Cells are separated by this character, or one of {', '.join(SEPARATORS)}."),
    ] = None,
    quote: Annotated[
        str | None,
        _flag("CHAR", "Cells are quoted with this character. Give none if they are not."),
    ] = None,
    header: Annotated[
        str | None,
        _flag(
            "LINE", "The column names are on this line, from 1. Give none if there are no names."
        ),
    ] = None,
    sheet: Annotated[
        str | None,
        _flag("NAME", "Read this sheet of a workbook, by its name or its number from 1."),
    ] = None,
    decimal: Annotated[
        str | None, _flag("CHAR", "Numbers have this decimal mark, which is point or comma.")
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None,
        _flag(None, "Dates such as 01/02/03 give the day, month and year in this order."),
    ] = None,
    last_year: Annotated[
        int | None, _flag("YEAR", "A two-digit year is never later than this.", min=1800, max=2200)
    ] = None,
    missing: Annotated[
        list[str] | None,
        _flag("TEXT", f"Treat this value, such as -999, as an empty cell. {_REPEAT}"),
    ] = None,
    not_missing: Annotated[
        list[str] | None,
        _flag("TEXT", f"Treat this text, such as NA, as a value and not as empty. {_REPEAT}"),
    ] = None,
    kind: Annotated[
        list[str] | None,
        _flag("COL=KIND", f"Read a column as one of {', '.join(KINDS)}. {_REPEAT}"),
    ] = None,
    unit: Annotated[
        list[str] | None,
        _flag("COL=UNIT", f"A column's numbers have this unit, which cells may omit. {_REPEAT}"),
    ] = None,
) -> Reading:
    kinds, units = _assignments("--kind", kind), _assignments("--unit", unit)
    return reading_of(
        encoding, separator, quote, header, sheet, decimal, date_order, last_year,
        missing or (), not_missing or (), kinds, units,
    )  # fmt: skip


def _assignments(flag: str, entries: list[str] | None) -> dict[str, str]:
    parts = [entry.rpartition("=") for entry in entries or []]
    if not all(name and value for name, _, value in parts):
        raise ValueError(
            f"{flag} takes a column and its {flag[2:]}, written as COL={flag[2:].upper()}."
        )
    return {name.strip(): value.strip() for name, _, value in parts}
