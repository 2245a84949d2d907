"""The entities that an earlier `match` wrote, found again for today's rows."""

import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from nearwise.core.notices import warn
from nearwise.encode.tables.spelling import Names
from nearwise.engine.blocks.partitions import Frame, Partitioned
from nearwise.io.parquet_parts import open_parquet
from nearwise.io.read.parquet import is_parquet
from nearwise.io.read.tables import Table
from nearwise.jobs.match.columns import Column
from nearwise.jobs.match.large.hashing import as_text, in_hashes, row_keys
from nearwise.jobs.match.records import MIX, RowHashes
from nearwise.jobs.match.stable import read_entities
from nearwise.jobs.match.updating import Earlier


class Today(NamedTuple):
    """A table, and how its rows are known again."""

    cells: Frame
    columns: list[Column]
    """Those whose cells may change an entity."""
    id_column: str | None
    source: str | None
    """An id need differ only from the others of its source."""
    are_files: bool
    """Whether the sources are the names of files, which may change from day to day."""


class Recalled(NamedTuple):
    earlier: Earlier
    probabilities: np.ndarray
    """Of each row's likeliest match then, or NaN."""
    gone: list[int]
    """The entities of which no row is left."""


def read_earlier(path: Path, tables: list[Today]) -> Recalled:
    if is_parquet(path):
        old = open_parquet(path)
    else:
        table = Table(path, expected=["entity"])
        old = Partitioned.of(pd.DataFrame({name: table.text(name) for name in table.names}))
    if (name := _own(old, "entity")) is None:
        raise ValueError(f"{path} has no column 'entity', so it is not the result of a match.")
    numbers = read_entities(_column(old, name).replace("", None), len(old), str(path))
    has_links = len(tables) == 2 and any(name.startswith("left_") for name in old)
    if len(tables) == 2 and not has_links:
        raise ValueError(f"{path} does not list the links of two tables. Match them as it did.")
    sides = (
        [old.changed(partial(_side, f"{s}_")) for s in ("left", "right")] if has_links else [old]
    )
    found = [_found(path, *both, has_links) for both in zip(sides, tables, strict=True)]
    positions, changes = zip(*found, strict=True)
    previous = np.append(numbers, -1)[positions := np.concatenate(positions)]
    if (previous < 0).all():
        raise ValueError(
            f"No row of {path} was found again. Name the column of ids with id_column=COL."
        )
    is_gone = np.ones(len(old) + 1, bool)
    is_gone[positions] = False
    shrunk = np.unique(numbers[is_gone[:-1] & (numbers >= 0)])
    if len(shrunk) and not has_links and tables[0].id_column is None:
        warn(
            f"{is_gone[:-1].sum():,} row(s) of {path} have gone or changed. A changed row counts "
            "as new, unless you name the column of ids with id_column=COL."
        )
    is_changed = None
    if not has_links and changes[0] is not None:
        is_changed = changes[0] | np.isin(previous, shrunk)
    free = max(numbers.max() + 1, np.nanmax(_numbers(old, "next_entity"), initial=0))
    chances = np.append(_numbers(old, "probability"), np.nan)[positions]
    gone = shrunk[~np.isin(shrunk, previous)].tolist()
    return Recalled(Earlier(previous, is_changed, int(free)), chances, gone)


def _own(table: Partitioned, name: str) -> str | None:
    """The last such column, since one of the user's may have had the name first."""
    found = [own for own in table if re.fullmatch(rf"{name}(\.\d+)?", own, re.IGNORECASE)]
    return found[-1] if found else None


def _column(table: Frame, name: str) -> pd.Series:
    return pd.concat(Partitioned.of(table).map(partial(_text, name)), ignore_index=True)


def _text(name: str, frame: pd.DataFrame, _: np.ndarray) -> pd.Series:
    return (
        pd.Series(as_text(frame[name], len(frame)), dtype="string[pyarrow]").fillna("").str.strip()
    )


def _numbers(table: Partitioned, name: str) -> np.ndarray:
    if (own := _own(table, name)) is None:
        return np.full(len(table), np.nan)
    return np.concatenate(table.map(partial(_floats, own)))


def _floats(name: str, frame: pd.DataFrame, _: np.ndarray) -> np.ndarray:
    column = frame[name]
    column = column.str.replace(",", ".") if column.dtype == "string" else column
    return pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)


def _side(prefix: str, links: pd.DataFrame) -> pd.DataFrame:
    own = links[[name for name in links if name.startswith(prefix)]]
    return own.rename(columns=lambda name: name.removeprefix(prefix))


def _hashes(name: str, frame: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(_text(name, frame, rows).to_numpy(object), categorize=False)


def _found(
    path: Path, old: Partitioned, today: Today, has_links: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """Each row's position in the `old` table or -1, and if known, whether it has changed."""
    both, finder = [old, Partitioned.of(today.cells)], Names(list(old))
    lacking = [str(c.left) for c in today.columns if finder.find(str(c.left)) is None]
    keys = contents = [] if lacking else [row_keys(in_hashes([t], today.columns)) for t in both]
    if today.id_column is not None:
        if (name := finder.find(today.id_column)) is None:
            raise ValueError(f"{path} lacks the column of ids, {today.id_column!r}.")
        names = zip(both, (name, today.id_column), strict=True)
        keys = [np.concatenate(table.map(partial(_hashes, own))) for table, own in names]
    elif lacking:
        raise ValueError(
            f"{path} lacks the column {lacking[0]!r}, so its rows cannot be found again. Name the "
            "column of ids with id_column=COL."
        )
    if today.source and (name := finder.find(today.source)):
        sources = _sources(_column(old, name), _column(today.cells, today.source), today.are_files)
        keys = [key * MIX + source for key, source in zip(keys, sources, strict=True)]
    lines = np.arange(len(old))
    if has_links:  # A row has a line for each of its links, and a number if it has no id.
        rows = keys[0] if today.id_column or "row" not in old else _column(old, "row")
        lines = lines[~pd.Series(rows).duplicated().to_numpy()]
    # The copies of a row are told apart by their order.
    earlier, now = (RowHashes([len(own)], own).answer_keys() for own in (keys[0][lines], keys[1]))
    positions = np.append(lines, -1)[pd.Index(earlier).get_indexer(now)]
    return positions, None if lacking else contents[0][positions] != contents[1]


def _sources(old: pd.Series, new: pd.Series, are_files: bool) -> list[np.ndarray]:
    """A number for each row's source. A renamed file takes the place of one that has gone."""
    (before, earlier), (now, names) = pd.factorize(old), pd.factorize(new)
    numbers = earlier.get_indexer(names)
    (renamed,), gone = np.nonzero(numbers < 0), np.setdiff1d(range(len(earlier)), numbers)
    is_renaming = are_files and len(renamed) == len(gone)
    numbers[renamed] = gone if is_renaming else len(earlier) + renamed
    return [before.astype(np.uint64), numbers[now].astype(np.uint64)]
