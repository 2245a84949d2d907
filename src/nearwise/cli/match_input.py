"""The tables and the answers that `match` and `ask` work on."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import nearwise as nw
from nearwise.cli.arguments.exploring import Ask, Match, Serve
from nearwise.core.notices import warn
from nearwise.encode.tables.reading import Reading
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
    cells: pd.DataFrame
    """All of the columns, as they were typed."""
    records: pd.DataFrame
    """Those that may be compared."""
    names: RowNames


def read_files(left: Path, args: Arguments, saved: object = None) -> list[File]:
    """As the files of any `saved` model were read. Its ids count where a file has them."""
    right, ignore, id_columns = args.right, args.ignore, (args.id_column, args.right_id)
    source = MatchSource.of(saved)
    unset = {part: value for part, value in source.reading.items() if not vars(args.reading)[part]}
    reading = replace(args.reading, **unset)
    if id_columns[1] and not right:
        raise ValueError("--right-id is for a second table, but only one was given.")
    usual = Reading(encoding=source.encoding)
    tables = [Table(path, reading, usual) for path in (left, right) if path]
    for name in [*(ignore or []), *reading.columns]:
        _column_of(tables, name)
    files = []
    for side, table in enumerate(tables):
        wanted, known = id_columns[side] or id_columns[0], source.ids[side]
        key = table.require(wanted) if wanted else known and table.find(known, by_position=False)
        cells = pd.DataFrame({name: table.text(name) for name in table.names})
        left_out = {key, *map(table.find, ignore or [])}
        if not (names := [name for name in table.names if name not in left_out]):
            raise ValueError(f"{table.path} has no column left to compare.")
        ids = _checked_ids(table, cells[key]) if key else None
        records = pd.DataFrame({name: _read(table, name, cells[name], reading) for name in names})
        of = f" of {table.path}" if right else ""
        files.append(File(table, cells, records, RowNames.in_table(table, ids, of)))
    return files


def source_for(files: list[File], reading: Reading) -> MatchSource:
    """What a saved matcher needs to read later files as it read these."""
    ids = [None if f.names.ids is None else f.names.ids.name for f in (files[0], files[-1])]
    flags = {part: vars(reading)[part] for part in _CELL_FLAGS}
    return MatchSource(ids, flags, files[0].table.reading.encoding)


def _column_of(tables: list[Table], wanted: str) -> str:
    found = next(filter(None, (table.find(wanted) for table in tables)), None)
    return found or tables[0].require(wanted)


def _checked_ids(table: Table, ids: pd.Series) -> pd.Series:
    if len(empty := np.flatnonzero(ids == "")):
        raise ValueError(f"{table.path} has no id on {table.place(empty[0])}. Give every row one.")
    if not ids.is_unique:
        repeated = ids[ids.duplicated()].iloc[0]
        first, second = map(table.place, np.flatnonzero(ids == repeated)[:2])
        raise ValueError(
            f"{table.path} has the id {repeated!r} on {first} and again on {second}. Give each row "
            "its own, or leave out --id to number the rows."
        )
    return ids


def _read(table: Table, name: str, typed: pd.Series, reading: Reading) -> pd.Series:
    """A matcher reads text itself, and forgives more than a table does. So only flags need this."""
    if any(vars(reading)[part] for part in _CELL_FLAGS):
        with suppress(ValueError):
            return table.values([name], allow_text=True)[name]
    return typed.mask(typed.isin(reading.missing), "")


def new_matcher(files: list[File], args: Arguments) -> nw.Matcher:
    tables, columns = [file.table for file in files], {}
    for entry in args.column or []:
        first, _, second = (part.strip() for part in entry.partition("="))
        if not (first and second) or len(files) == 1:
            raise ValueError(
                "--column needs two tables, and takes a column of each, written as LEFT=RIGHT."
            )
        columns[tables[0].require(first)] = tables[1].require(second)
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

    def name(record: int) -> str:
        side = int(record >= sizes[0])
        names, row = files[side].names, record - side * sizes[0]
        return (f"row {row}" if names.ids is None else repr(names.name(row))) + names.of

    read_answers(y, sizes, None, name)  # So that any contradiction is named by the user's ids.
    return y


def warn_of_unused_ids(path: Path, file: File) -> None:
    numbers = np.arange(len(file.cells)).astype(str)
    for name in filter(ROW_ID.fullmatch, file.cells if file.names.ids is None else []):
        if file.cells[name].str.isdecimal().all() and (file.cells[name] != numbers).any():
            warn(
                f"{path} was read as numbering the rows of {file.table.path} from 0. If it names "
                f"them by {name!r}, pass --id {name}."
            )
