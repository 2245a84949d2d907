"""The options that say how a table is read, for every command that reads one."""

from functools import partial
from typing import Literal

from nearwise.cli.arguments.flags import command, option
from nearwise.encode.tables.reading import KINDS, SEPARATORS, Reading, reading_of

SECTION = "Options for reading files, if a guess is wrong"
_flag = partial(option, section=SECTION)
_REPEAT = "The option may be repeated."
ENCODING = _flag("NAME", "Text is in this encoding, such as utf-8, cp1250 or shift_jis.")


@command
class ReadingOptions:
    encoding: str | None = ENCODING
    separator: str | None = _flag(
        "CHAR", f"Cells are separated by this character, or one of {', '.join(SEPARATORS)}."
    )
    quote: str | None = _flag(
        "CHAR", "Cells are quoted with this character. Give none if they are not."
    )
    header: str | None = _flag(
        "LINE", "The column names are on this line, from 1. Give none if there are no names."
    )
    sheet: str | None = _flag(
        "NAME", "Read this sheet of a workbook, by its name or its number from 1."
    )
    decimal: str | None = _flag("CHAR", "Numbers have this decimal mark, which is point or comma.")
    date_order: Literal["dmy", "mdy", "ymd"] | None = _flag(
        None, "Dates such as 01/02/03 give the day, month and year in this order."
    )
    last_year: int | None = _flag(
        "YEAR", "A two-digit year is never later than this.", min=1800, max=2200
    )
    missing: list[str] | None = _flag(
        "TEXT", f"Treat this value, such as -999, as an empty cell. {_REPEAT}"
    )
    not_missing: list[str] | None = _flag(
        "TEXT", f"Treat this text, such as NA, as a value and not as empty. {_REPEAT}"
    )
    kind: list[str] | None = _flag(
        "COL=KIND", f"Read a column as one of {', '.join(KINDS)}. {_REPEAT}"
    )
    unit: list[str] | None = _flag(
        "COL=UNIT", f"A column's numbers have this unit, which cells may omit. {_REPEAT}"
    )

    def reading(self) -> Reading:
        given = {name: value for name, value in vars(self).items() if value is not None}
        kinds, units = (_assignments(f"--{name}", given.pop(name, [])) for name in ("kind", "unit"))
        return reading_of(**given, kinds=kinds, units=units)


def _assignments(flag: str, entries: list[str]) -> dict[str, str]:
    parts = [entry.rpartition("=") for entry in entries]
    if not all(name and value for name, _, value in parts):
        raise ValueError(
            f"{flag} takes a column and its {flag[2:]}, written as COL={flag[2:].upper()}."
        )
    return {name.strip(): value.strip() for name, _, value in parts}
