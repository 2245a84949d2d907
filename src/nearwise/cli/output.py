"""Results on standard output, and everything else on standard error."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer
from rich.cells import cell_len

from nearwise.atomic import check_writable
from nearwise.io.tables import write_table

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="OUT", help="Write a .csv, .tsv or .parquet file."),
]


def printable(text: str) -> str:
    """Show control characters as escapes, so that a cell cannot drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def note(message: str) -> None:
    print(printable(" ".join(message.split())), file=sys.stderr)


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def print_table(records: list[dict[str, Any]]) -> None:
    lines = [list(records[0])] + [list(record.values()) for record in records]
    cells = [
        [f"{cell:.6g}" if isinstance(cell, float) else printable(str(cell)) for cell in line]
        for line in lines
    ]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        padded = (c + " " * (width - cell_len(c)) for c, width in zip(line, widths, strict=True))
        print("  ".join(padded).rstrip())


def emit(table: pd.DataFrame, output: Path | None, as_json: bool) -> None:
    if output:
        write_table(table, output)
        note(f"Wrote {len(table)} rows to {output}")
    if as_json or not output:
        (print_json if as_json else print_table)(table.to_dict("records"))


def check_output(output: Path | None, *inputs: Path | None) -> None:
    """Fail before the work, not after it."""
    if output is None:
        return
    check_writable(output)
    if output.exists() and any(output.samefile(source) for source in inputs if source):
        raise ValueError(f"{output} is also an input. Choose another name for the output.")
