"""The options that say how a table is read, for every command that reads one."""

from functools import partial
from typing import Annotated, Literal

from nearwise.cli.arguments.flags import option
from nearwise.io.separators import SEPARATORS
from nearwise.tasks.tables.reading import KINDS, Reading

SECTION = "Options for reading files, if a guess is wrong"
_flag = partial(option, section=SECTION)
_REPEAT = "The option may be repeated."


def reading_from(
    *,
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
    if header is not None and not (header.isdecimal() or header.lower() == "none"):
        raise ValueError(f"--header takes the number of a line, or the word none, not {header!r}.")
    columns: dict[str, dict[str, str]] = {}
    for name, value in _assignments("--unit", unit):
        columns[name] = {"kind": "number", "unit": value}
    for name, value in _assignments("--kind", kind):
        if value.lower() not in KINDS:
            raise ValueError(f"There is no kind {value!r}. Choose from {', '.join(KINDS)}.")
        columns.setdefault(name, {})["kind"] = value.lower()
    decimal = _sign("--decimal", decimal, {"point": ".", "dot": ".", "comma": ","})
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal takes a point or a comma, not {decimal!r}.")
    return Reading(
        separator=_sign("--separator", separator, SEPARATORS | {"\\t": "\t"}),
        quote=_sign("--quote", quote, {"none": ""}),
        header=None if header is None else int(header) if header.isdecimal() else 0,
        sheet=sheet,
        decimal=decimal,
        date_order=date_order,
        last_year=last_year,
        missing=tuple(missing or ()),
        not_missing=tuple(not_missing or ()),
        columns=columns,
    )


def _sign(flag: str, value: str | None, words: dict[str, str]) -> str | None:
    if value is not None and len(value) != 1 and value.lower() not in words:
        raise ValueError(f"{flag} takes one character, or {', '.join(words)}, not {value!r}.")
    return value and words.get(value.lower(), value)


def _assignments(flag: str, entries: list[str] | None) -> list[tuple[str, str]]:
    parts = [entry.rpartition("=") for entry in entries or []]
    if not all(name and value for name, _, value in parts):
        raise ValueError(
            f"{flag} takes a column and its {flag[2:]}, written as COL={flag[2:].upper()}."
        )
    return [(name.strip(), value.strip()) for name, _, value in parts]
