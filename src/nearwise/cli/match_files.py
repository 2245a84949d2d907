"""The files of `match` as one table or two: in memory or in parts, and maybe stacked."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import nearwise as nw
from nearwise.cli import match_input
from nearwise.cli.arguments.exploring import Match
from nearwise.cli.match_input import File
from nearwise.encode.tables.reading import Reading
from nearwise.engine.blocks.partitions import Partitioned
from nearwise.io.parquet_parts import open_parquet
from nearwise.io.read.judgement_files import RowNames
from nearwise.io.read.parquet import is_parquet, open_dataset
from nearwise.io.read.tables import Table, errors_of
from nearwise.io.source import MatchSource
from nearwise.jobs.match import sources
from nearwise.jobs.match.large.limits import is_large

_PROFILED = 1000  # rows, which name the columns of a table in parts


class Inputs(NamedTuple):
    files: list[File]
    """One, or two whose links are wanted."""
    titles: list[str]
    columns: dict[str, str]
    """As for a `Matcher`."""
    kinds: dict[str, str]
    source: str | None
    are_stacked: bool
    noted: MatchSource
    ids_repeat: bool
    """Between sources, so that a row is named by both."""


def is_folder(path: Path | None, args: Match) -> bool:
    """Whether an output is a folder of Parquet files."""
    return bool(
        path and not path.suffix and not path.is_file() and all(map(is_parquet, args.paths))
    )


def read_inputs(args: Match, saved: nw.Matcher | None) -> Inputs:
    paths, as_folder = args.paths, is_folder(args.output, args)
    are_sources = bool(args.source or args.one_per_source or as_folder)
    was_stacked = MatchSource.of(saved).stacked and not args.one_to_one
    are_stacked = len(paths) > 2 or (len(paths) == 2 and are_sources) or was_stacked
    if args.one_to_one and (are_stacked or len(paths) == 1):
        raise ValueError(
            "--one-to-one is for the links between two tables. For entities with at most one row "
            "from each source, use --one-per-source."
        )
    parted = None
    if (are_stacked or len(paths) == 1) and all(map(is_parquet, paths)):
        parted = list(map(open_parquet, paths)) if as_folder or _are_large(paths) else None
    if parted:
        files = _read_parts(parted, args, saved)
    else:
        files = match_input.read_files(paths, args, saved, unique_ids=not _source(args, saved))
    model, noted = match_input.new_matcher(files, args), match_input.source_for(files, args.reading)
    titles, columns, kinds = (
        [p.name for p in paths],
        dict(model.columns or {}),
        dict(model.kinds or {}),
    )
    source = _source(args, saved)
    if not are_stacked:
        source = source and files[0].table.require(source, by_position=False)
        named = [_with_distinct_ids(file, source) for file in files]
        return Inputs(named, titles, columns, kinds, source, False, noted, named[0] is not files[0])
    names = titles if len(set(titles)) == len(titles) else list(map(str, paths))
    if len(set(names)) < len(names):
        raise ValueError("A file is named twice. Give each source once.")
    file, source, layouts = _stacked(files, names, columns, source)
    shared = {name: own for layout in layouts[::-1] for name, own in layout.items()}
    kinds = {shared[name]: kind for name, kind in kinds.items()}
    title = ", ".join(titles)
    wanted = {name: name for name in columns}
    own, noted = _with_distinct_ids(file, source), replace(noted, stacked=True)
    return Inputs([own], [title], wanted, kinds, source, True, noted, own is not file)


def _source(args: Match, saved: nw.Matcher | None) -> str | None:
    return args.source or (saved.source if saved else None)


def _are_large(paths: list[Path]) -> bool:
    count = 0
    for path in paths:
        with errors_of(path):
            count += open_dataset(path, may_read=True).count_rows()
    return is_large([count])


def _read_parts(parted: list[Partitioned], args: Match, saved: nw.Matcher | None) -> list[File]:
    reading = match_input.reading_for(args, saved)
    heads = (own.take(np.arange(min(len(own), _PROFILED))) for own in parted)
    tables = [Table(p, reading, frame=head) for p, head in zip(args.paths, heads, strict=True)]
    files = []
    for table, cells, (key, names) in zip(
        tables, parted, match_input.chosen_columns(tables, args, saved), strict=True
    ):
        if args.pairs and not key and is_large([len(cells)]):
            raise ValueError("To give --pairs for so large a table, name its rows with --id.")
        records = cells.changed(partial(_records, table.path, reading, names))
        ids = key and pd.concat(cells.map(partial(_text, key)), ignore_index=True)
        if key:
            match_input.check_ids(table, ids, unique=not _source(args, saved))
        files.append(File(table, cells, records, RowNames(ids, len(cells))))
    return files


def _text(name: str, frame: pd.DataFrame, _: np.ndarray) -> pd.Series:
    return frame[name].astype("string").fillna("").str.strip()


def _records(path: Path, reading: Reading, names: list[str], frame: pd.DataFrame) -> pd.DataFrame:
    if frame.empty or not match_input.changes_cells(reading):
        return frame[names]
    table = Table(path, reading, frame=frame)
    return match_input.records_in(table, names, reading).set_axis(frame.index)


def _with_distinct_ids(file: File, source: str | None) -> File:
    """Each source may number its own rows, and an id then follows the name of its source."""
    if (ids := file.names.ids) is None or source is None or ids.is_unique:
        return file
    origins = pd.concat(Partitioned.of(file.cells).map(partial(_text, source)), ignore_index=True)
    ids = (origins + ":" + ids).rename(ids.name)
    match_input.check_ids(file.table, ids, unique=True)
    return file._replace(names=file.names._replace(ids=ids))


def _stacked(
    files: list[File], names: list[str], given: dict[str, str], source: str | None
) -> tuple[File, str, list[dict[str, str]]]:
    """A `source` that the files do not have names a new column."""
    ids = [file.names.ids for file in files]
    key = None if ids[0] is None else str(ids[0].name)
    fixed = [{key: str(own.name)} if key and own is not None else {} for own in ids]
    layouts = sources.layouts_of([file.cells for file in files], given, fixed)
    taken = [name for layout in layouts for name in layout.values()]
    found = [source and file.table.find(source, by_position=False) for file in files]
    if any(found) and not all(found):
        files[found.index(None)].table.require(str(source), by_position=False)
    new = None if all(found) else sources.free_name(source or "source", taken)
    cells = sources.stacked([file.cells for file in files], layouts, names, new)
    kept = [{n: own[n] for n in file.records} for own, file in zip(layouts, files, strict=True)]
    records = sources.stacked([sources.in_one_spelling(f.records) for f in files], kept, names, new)
    all_ids = None
    if key and all(own is not None for own in ids):
        all_ids = pd.concat(ids, ignore_index=True).rename(key)
    file = File(files[0].table, cells, records, RowNames(all_ids, len(cells)))
    source = new or str(found[0])
    return file, source, layouts
