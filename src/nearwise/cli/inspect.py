"""`inspect`: how a table is read, and what each column would become."""

from contextlib import suppress
from typing import Any

import pandas as pd

from nearwise.cli.arguments.learning import Inspect
from nearwise.cli.model_input import conventions_of, load_metric
from nearwise.cli.output import print_json, print_table
from nearwise.cli.training_input import read_task
from nearwise.cli.wording import printable, with_flags
from nearwise.core.notices import quiet
from nearwise.encode.tables.kinds import Reason, distinct_text
from nearwise.encode.tables.reading import SEPARATORS, UNSET, Reading
from nearwise.encode.tables.spelling import MISSING
from nearwise.encode.tables.survey import survey
from nearwise.io.file_rows import kinds_of
from nearwise.io.read.tables import Table, name_lines
from nearwise.supervise.base import Supervision

# What fits on a screen or two. The JSON has every column.
_SHOWN_ROWS, _SHOWN_COLUMNS, _LISTED_COLUMNS = 5, 8, 100
_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


def inspect(args: Inspect) -> None:
    fitted = UNSET
    if args.model:
        fitted = conventions_of(load_metric(args.model))
    expected = [*(args.target or []), *filter(None, [args.id_column]), *fitted.columns]
    table = Table(args.data, args.reading, fitted, expected=expected, sample=None)
    roles = {table.require(name): "left out" for name in args.ignore or []}
    roles |= {table.require(name): "the id" for name in filter(None, [args.id_column])}
    roles |= {table.require(name): "the target" for name in args.target or []}
    kept = [table.require(name) for name in [*(args.keep or []), *args.reading.columns]]
    values, faults = _read_all(table, roles)
    with quiet():
        y = _supervision(table, [*map(table.require, args.target or [])], values)
        _, described, dropped = survey(values, kinds_of(table, values), kept, y)
    unread = {name: {"becomes": role, "why": "an option says so"} for name, role in roles.items()}
    unread |= {name: {"becomes": "an error", "why": fault} for name, fault in faults.items()}
    columns = [
        {"column": name, "kind": None, "unit": None, "empty": None}
        | (unread.get(name) or _column(values[name], described[name], dropped.get(name)))
        for name in table.names
    ]
    cells = {name: values[name] if name in values else table.text(name) for name in table.names}
    first = pd.DataFrame({name: column[:_SHOWN_ROWS] for name, column in cells.items()})
    rows = [{name: _plain(cell) for name, cell in row.items()} for row in first.to_dict("records")]
    lines = {cause: len(found) for cause, found in table.lines.items()}
    if args.as_json:
        skipped = {c: found for c, found in table.lines.items() if c not in ("rows", "header")}
        print_json(
            table.reading.conventions()
            | {"n_rows": len(table), "n_lines": sum(lines.values()) or None, "lines": lines}
            | {"skipped": skipped, "first_rows": rows, "columns": columns}
        )
    else:
        _print_account(table, rows, columns)


def _print_account(table: Table, rows: list[dict[str, Any]], columns: list[dict[str, Any]]) -> None:
    print(printable(f"{table.path} has {len(table)} rows and {len(table.names)} columns."))
    if table.lines:
        parts = [
            f"{len(found)} {cause}" + ("" if cause == "rows" else f" ({name_lines(found)})")
            for cause, found in table.lines.items()
            if found
        ]
        print(f"Its {sum(map(len, table.lines.values()))} lines are: {', '.join(parts)}.")
    print()
    print_table(_conventions(table.reading))
    more = f", in {_SHOWN_COLUMNS} of the columns" if len(table.names) > _SHOWN_COLUMNS else ""
    print(f"\nThe first rows as read{more}:")
    shown = table.names[:_SHOWN_COLUMNS]
    print_table([{name[:24]: _shown(row[name]) for name in shown} for row in rows])
    print()
    print_table([{k: _shown(v, 400) for k, v in c.items()} for c in columns[:_LISTED_COLUMNS]])
    if len(columns) > _LISTED_COLUMNS:
        print(f"--json lists the other {len(columns) - _LISTED_COLUMNS} columns.")


def _read_all(table: Table, roles: dict[str, str]) -> tuple[pd.DataFrame, dict[str, str]]:
    """The columns that can be read, and for each other one the message that a fit would give."""
    names, faults = [name for name in table.names if name not in roles], dict[str, str]()
    try:
        return table.values(names, allow_text=True), faults
    except ValueError:
        with quiet():
            for name in names:
                try:
                    table.read(name)
                except ValueError as error:
                    faults[name] = with_flags(error)
        return table.values([name for name in names if name not in faults], allow_text=True), faults


def _supervision(table: Table, targets: list[str], X: pd.DataFrame) -> Supervision | None:
    """As a fit would read it, since the target settles a few columns' encoding."""
    with suppress(ValueError):
        if len(targets) == 1 and read_task(table, targets[0], X) == "classes":
            return Supervision.of(table.labels(targets[0]).astype("string"), len(table))
        if targets:
            return Supervision.of(table.values(targets, allow_text=False), len(table), task="real")
    return None


def _column(cells: pd.Series, found: dict[str, Any], reason: Reason | None) -> dict[str, Any]:
    kind = "duration" if "clock" in found else found["kind"]
    n_empty = int(cells.isna().sum())
    if kind in ("category", "text"):
        codes, text = distinct_text(cells, found.get("not_missing", ()))
        n_empty, why = int((codes < 0).sum()), f"text with {len(text)} different values"
        becomes = "a column for each value" if len(text) <= 64 else "at most 96 columns"
        if kind == "text":
            becomes, why = "a text vector", f"free {why}"
    elif kind == "mixed":
        n_empty = int((distinct_text(cells)[0] < 0).sum())
        becomes, why = "a number and its words", "numbers with words or units among them"
    else:
        becomes = {"number": "a number", "date": "days", "duration": "seconds"}[kind]
        becomes = ", ".join([becomes, *found.get("cycles", [])])
        becomes += " and a category" if found.get("is_code") else ""
        ends = (_shown(_plain(end), 20) for end in (cells.min(), cells.max()))
        why = f"{kind}s from {' to '.join(ends)}"
        why += ", with decimal commas" if found.get("decimal") == "," else ""
        why += f", {_ORDERS[found['order']]}" if found.get("order") else ""
    if marks := found.get("missing"):
        why += f"; {', '.join(map(repr, marks))} treated as empty"
    if reason:
        becomes = "left out"
        why = f"it {reason}; --keep uses it" if reason.is_a_guess else f"it {reason}"
    unit = found.get("unit")
    return {"kind": kind, "unit": unit, "empty": n_empty, "becomes": becomes, "why": why}


def _conventions(reading: Reading) -> list[dict[str, str]]:
    words = {sign: word for word, sign in SEPARATORS.items()}
    marks = sorted(MISSING.difference([""], map(str.casefold, reading.not_missing)))
    parts = {
        "--encoding": reading.encoding,
        "--separator": reading.separator and words.get(reading.separator, reading.separator),
        "--quote": "none" if reading.quote == "" else reading.quote,
        "--header": "none" if reading.header == 0 else reading.header,
        "--sheet": reading.sheet,
        "--decimal": reading.decimal,
        "--date-order": reading.date_order,
        "--last-year": reading.last_year,
        "--missing": " ".join([*marks, *reading.missing]),
    }
    return [{"option": flag, "read as": str(value)} for flag, value in parts.items() if value]


def _plain(cell: Any) -> Any:
    if pd.isna(cell):
        return None
    return cell if isinstance(cell, float) else str(cell).removesuffix(" 00:00:00")


def _shown(cell: Any, length: int = 24) -> str:
    return "" if cell is None else f"{cell:.10g}" if isinstance(cell, float) else str(cell)[:length]
