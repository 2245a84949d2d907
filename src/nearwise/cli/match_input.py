"""The tables and the answers that `match` and `ask` work on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import nearwise as nw
from nearwise.cli.arguments.exploring import Ask, Match, Serve
from nearwise.core.notices import warn
from nearwise.encode.tables.reading import Reading
from nearwise.engine.blocks.partitions import Frame
from nearwise.io.read.judgement_files import RowNames, read_judged
from nearwise.io.read.tables import Table
from nearwise.io.source import MatchSource
from nearwise.jobs.match.answers import read_answers
from nearwise.jobs.match.columns import ROW_ID

Arguments = Ask | Match | Serve
_CELL_FLAGS = "missing", "decimal", "date_order", "last_year"
"""The parts of a `Reading` that change what a cell means."""


class File(NamedTuple):
    table: Table
    cells: Frame
    """All of the columns, as they were typed."""
    records: Frame
    """Those that may be compared."""
    names: RowNames


def read_files(
    paths: Sequence[Path | None], args: Arguments, saved: object = None, *, unique_ids: bool = True
) -> list[File]:
    """As the files of any `saved` model were read."""
    reading, usual = reading_for(args, saved), Reading(encoding=MatchSource.of(saved).encoding)
    tables, files = [Table(path, reading, usual) for path in paths if path], []
    for table, (key, names) in zip(tables, chosen_columns(tables, args, saved), strict=True):
        cells = pd.DataFrame({name: table.text(name) for name in table.names})
        if key:
            check_ids(table, cells[key], unique=unique_ids)
        of = f" of {table.path}" if tables[1:] else ""
        rows = RowNames.in_table(table, cells[key] if key else None, of)
        files.append(File(table, cells, records_in(table, names, reading), rows))
    return files


def reading_for(args: Arguments, saved: object) -> Reading:
    noted = MatchSource.of(saved).reading
    unset = {part: value for part, value in noted.items() if not vars(args.reading)[part]}
    return replace(args.reading, **unset)


def chosen_columns(
    tables: list[Table], args: Arguments, saved: object
) -> list[tuple[str | None, list[str]]]:
    """For each table, its column of ids and those to compare. A model's ids count too."""
    id_columns, chosen = (args.id_column, args.right_id), []
    if args.right_id and len(tables) == 1:
        raise ValueError("--right-id is for a second table, but only one was given.")
    for name in [*(args.ignore or []), *args.reading.columns]:
        _column_of(tables, name)
    for number, table in enumerate(tables):
        wanted, known = id_columns[number > 0] or args.id_column, MatchSource.of(saved).ids
        if number and args.id_column and len(tables) > 2 and not table.find(str(wanted)):
            wanted = args.id_column
        found = (
            table.find(name, by_position=False) for name in known[:: -1 if number else 1] if name
        )
        key = table.require(wanted) if wanted else next(filter(None, found), None)
        left_out = {key, *map(table.find, args.ignore or [])}
        if not (names := [name for name in table.names if name not in left_out]):
            raise ValueError(f"{table.path} has no column left to compare.")
        chosen.append((key, names))
    return chosen


def source_for(files: list[File], reading: Reading) -> MatchSource:
    """What a saved matcher needs to read later files as it read these."""
    ids = [None if f.names.ids is None else f.names.ids.name for f in (files[0], files[-1])]
    flags = {part: vars(reading)[part] for part in _CELL_FLAGS}
    return MatchSource(ids, flags, files[0].table.reading.encoding)


def _column_of(tables: list[Table], wanted: str) -> str:
    found = next(filter(None, (table.find(wanted) for table in tables)), None)
    return found or tables[0].require(wanted)


def check_ids(table: Table, ids: pd.Series, *, unique: bool) -> None:
    if len(empty := np.flatnonzero(ids == "")):
        raise ValueError(f"{table.path} has no id on {table.place(empty[0])}. Give every row one.")
    if unique and not ids.is_unique:
        repeated = ids[ids.duplicated()].iloc[0]
        first, second = map(table.place, np.flatnonzero(ids == repeated)[:2])
        raise ValueError(
            f"{table.path} has the id {repeated!r} on {first} and again on {second}. Give each row "
            "its own, or leave out --id to number the rows."
        )


def changes_cells(reading: Reading) -> bool:
    return any(vars(reading)[part] for part in _CELL_FLAGS)


def records_in(table: Table, names: list[str], reading: Reading) -> pd.DataFrame:
    """A matcher reads text itself, and forgives more than a table does. So only flags need this."""

    def read(name: str) -> pd.Series:
        if changes_cells(reading):
            with suppress(ValueError):
                return table.values([name], allow_text=True)[name]
        typed = table.text(name)
        return typed.mask(typed.isin(reading.missing), "") if reading.missing else typed

    return pd.DataFrame({name: read(name) for name in names})


def new_matcher(files: list[File], args: Arguments) -> nw.Matcher:
    tables, columns = [file.table for file in files], {}
    for entry in args.column or []:
        first, _, second = (part.strip() for part in entry.partition("="))
        if not (first and second) or len(files) == 1:
            raise ValueError(
                "--column needs two tables, and takes a column of each, written as LEFT=RIGHT."
            )
        columns[tables[0].require(first)] = _column_of(tables[1:], second)
    columns |= {tables[0].require(name): tables[-1].require(name) for name in args.keep or []}
    kinds = {_column_of(tables, name): part["kind"] for name, part in args.reading.columns.items()}
    return nw.Matcher(columns=columns, kinds=kinds, random_state=args.seed)


def read_answer_file(path: Path, files: list[File]) -> nw.Pairs | nw.Links:
    sides = [files[0].names, files[-1].names]
    index, same, weights, drawn, _ = read_judged(path, sides, are_matches=True)
    sizes = [len(file.cells) for file in files]
    for file in files:
        warn_of_unused_ids(path, file)
    y: nw.Pairs | nw.Links
    if len(files) == 1:
        y = nw.Pairs(index, same, n_rows=sizes[0], weights=weights, stands_for=drawn)
    else:
        kept, to = weights > 0, files[1].records
        y = nw.Links(index[kept], to, same[kept], n_rows=sizes[0], stands_for=drawn[kept])

    # So that any contradiction is named by the user's ids.
    read_answers(y, sizes, None, partial(row_name, files))
    return y


def row_name(files: list[File], row: int) -> str:
    """The rows of a second file follow those of the first."""
    side = int(row >= len(files[0].cells))
    names, row = files[side].names, row - side * len(files[0].cells)
    return (f"row {row}" if names.ids is None else repr(names.name(row))) + names.of


def warn_of_unused_ids(path: Path, file: File) -> None:
    if not isinstance(cells := file.cells, pd.DataFrame):
        return
    numbers = np.arange(len(cells)).astype(str)
    for name in filter(ROW_ID.fullmatch, cells if file.names.ids is None else []):
        if cells[name].str.isdecimal().all() and (cells[name] != numbers).any():
            warn(
                f"{path} was read as numbering the rows of {file.table.path} from 0. If it names "
                f"them by {name!r}, pass --id {name}."
            )
