"""Results on standard output, and everything else on standard error."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
from rich.cells import cell_len

from nearwise.cli.wording import note, printable
from nearwise.core.atomic import check_writable
from nearwise.io.read import documents, images, parquet
from nearwise.io.read.folders import walk
from nearwise.io.writing import table_format, write_table
from nearwise.judge.verdict import Verdict
from nearwise.shapes import meshes

_FOLDER_KINDS: list[tuple[str, ...]] = [
    parquet.SUFFIXES,
    documents.SUFFIXES,
    images.SUFFIXES,
    meshes.SUFFIXES,
]


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def verdict_facts(verdict: Verdict) -> dict[str, Any]:
    return asdict(verdict) | {"as_good_and_shorter": verdict.as_good_and_shorter}


def print_table(records: list[dict[str, Any]]) -> None:
    rows = [list(records[0])] + [list(record.values()) for record in records]
    cells = [
        [f"{cell:.6g}" if isinstance(cell, float) else printable(str(cell)) for cell in row]
        for row in rows
    ]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (c + " " * (width - cell_len(c)) for c, width in zip(row, widths, strict=True))
        print("  ".join(padded).rstrip())


def emit(table: pd.DataFrame, output: Path | None, as_json: bool) -> None:
    if output:
        write_table(table, output)
        note(f"Wrote {len(table)} rows to {output}")
    if as_json or not output:
        (print_json if as_json else print_table)(table.to_dict("records"))


def refuse(args: Any, subject: str, *names: str) -> None:
    """Raise an error if any of these fields of a command's arguments was given."""
    values = vars(args) | {"task": vars(args).get("task") != "auto"}
    if given := [f"--{n.replace('id_column', 'id').replace('_', '-')}" for n in names if values[n]]:
        raise ValueError(
            f"{subject} takes no {' or '.join(given)}. Leave {'them' if given[1:] else 'it'} out."
        )


def check_output(output: Path | None, *inputs: Path | None) -> None:
    """Fail before the work, not after it."""
    if output is None:
        return
    check_writable(output)
    for source in filter(None, inputs):
        files = _data_files(source) if source.is_dir() else [source]
        if output.exists() and any(map(output.samefile, files)):
            raise ValueError(f"{output} is also an input. Choose another name for the output.")
        if output.resolve().is_relative_to(source.resolve()) and any(
            output.suffix.lower() in kind and any(file.suffix.lower() in kind for file in files)
            for kind in _FOLDER_KINDS
        ):
            raise ValueError(
                f"{output} would become part of the data in {source}. Write it somewhere else."
            )


def check_outputs(*inputs: Path | None, **outputs: Path | None) -> None:
    """`check_output` for each of them. The "table" and the "picture" must be of a known format."""
    for output in outputs.values():
        check_output(output, *inputs)
    paths = [output.resolve() for output in outputs.values() if output]
    if len(set(paths)) < len(paths):
        *first, last = outputs
        raise ValueError(f"The {', the '.join(first)} and the {last} need different names.")
    if table := outputs.get("table"):
        table_format(table)
    if picture := outputs.get("picture"):
        from nearwise.report.rendering import picture_format

        picture_format(picture)


def _data_files(folder: Path) -> list[Path]:
    suffixes = parquet.SUFFIXES if parquet.is_parquet(folder) else sum(_FOLDER_KINDS, ())
    names = (name for name, fault in walk(folder) if not fault)
    return [folder / name for name in names if Path(name).suffix.lower() in suffixes]
