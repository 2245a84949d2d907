"""The flags that say how a table is read, for every command that reads one."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, Literal

import typer

from nearwise.io.delimited import SEPARATORS
from nearwise.tasks.tables.reading import KINDS, Reading


def _flag(metavar: str | None, text: str, **options: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Reading files", **options)


def _reading(
    separator: Annotated[
        str | None, _flag("SIGN", f"What parts the cells: a sign, or {', '.join(SEPARATORS)}.")
    ] = None,
    quote: Annotated[str | None, _flag("SIGN", "What encloses a cell, or none.")] = None,
    header: Annotated[
        str | None, _flag("LINE", "The line of the columns' names, from 1, or none.")
    ] = None,
    sheet: Annotated[str | None, _flag("NAME", "A workbook's sheet, or its number from 1.")] = None,
    decimal: Annotated[
        str | None, _flag("SIGN", "The decimal mark, . or , where the cells leave a doubt.")
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, _flag(None, "How to read 01/02/03.")
    ] = None,
    last_year: Annotated[
        int | None, _flag("YEAR", "The latest year that two digits stand for.", min=1800, max=2200)
    ] = None,
    missing: Annotated[
        list[str] | None, _flag("MARK", "Take such cells for empty, as -999. May be repeated.")
    ] = None,
    not_missing: Annotated[
        list[str] | None, _flag("MARK", "Take a usual mark for empty, as NA, for a value.")
    ] = None,
    kind: Annotated[
        list[str] | None, _flag("COL=KIND", f"One of {', '.join(KINDS)}. May be repeated.")
    ] = None,
    unit: Annotated[
        list[str] | None, _flag("COL=UNIT", "A column's unit, which its cells may leave out.")
    ] = None,
) -> Reading:
    if header is not None and not (header.isdecimal() or header.lower() == "none"):
        raise ValueError(f"--header takes the number of a line, or none, and not {header!r}.")
    columns: dict[str, dict[str, str]] = {}
    for name, value in _assignments("--unit", unit):
        columns[name] = {"kind": "number", "unit": value}
    for name, value in _assignments("--kind", kind):
        if value.lower() not in KINDS:
            raise ValueError(f"There is no kind {value!r}. Choose from {', '.join(KINDS)}.")
        columns.setdefault(name, {})["kind"] = value.lower()
    decimal = _sign("--decimal", decimal, {"point": ".", "dot": ".", "comma": ","})
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal takes . or , and not {decimal!r}.")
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
        raise ValueError(f"{flag} takes one sign, or {', '.join(words)}, and not {value!r}.")
    return value and words.get(value.lower(), value)


def _assignments(flag: str, entries: list[str] | None) -> list[tuple[str, str]]:
    parts = [entry.rpartition("=") for entry in entries or []]
    if not all(name and value for name, _, value in parts):
        raise ValueError(f"{flag} takes a column, then =, and then its {flag[2:]}.")
    return [(name.strip(), value.strip()) for name, _, value in parts]


def with_reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Offer the flags in place of the command's `reading` parameter, if it has one."""
    own, flags = (dict(inspect.signature(f).parameters) for f in (command, _reading))
    if own.pop("reading", None) is None:
        return command

    @wraps(command)
    def run(**arguments: Any) -> None:
        reading = _reading(**{name: arguments.pop(name) for name in flags})
        command(**arguments, reading=reading)

    parameters = [*own.values(), *(p.replace(kind=p.KEYWORD_ONLY) for p in flags.values())]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run
