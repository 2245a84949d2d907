"""What a large table is learned from: random records, with those that resemble them.

A plain sample would hardly ever hold two records of one entity.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from nearwise.encode.tables.kinds import serial_share
from nearwise.engine.blocks.partitions import Frame, Partitioned
from nearwise.jobs.match.columns import ROW_ID, WHOLE_NUMBERING, Column, find_columns, named_in
from nearwise.jobs.match.large.hashing import Hashed, HashedTable, as_text, hashed
from nearwise.jobs.match.large.neighbours import neighbours
from nearwise.jobs.match.records import MIX, Numbering

N_ANCHORS, _N_NEIGHBOURS = 10_000, 6
_PROFILED = 20_000  # rows, which show what each column holds


class Drawn(NamedTuple):
    rows: np.ndarray
    """In order, with one for each record."""
    anchors: np.ndarray
    """The positions among them of those that were drawn at random."""


def draw(tables: list[HashedTable], records: Numbering, also: np.ndarray) -> Drawn:
    """Some records are anchors `also`. All are in the order of their hashes, so any are random."""
    smaller = records.smaller_table()
    drawn = records.rows[smaller[:N_ANCHORS]]
    anchors = np.union1d(drawn, records.rows[also])
    found = neighbours_of(tables, records, anchors, _N_NEIGHBOURS)[:, 1]
    rows = [anchors, records.rows[records.of_rows[found]]]
    if records.offset:  # The larger table may have no neighbour at all.
        rows.append(records.rows[[0, -1]])
    sample = np.unique(np.concatenate(rows))
    return Drawn(sample, np.searchsorted(sample, drawn))


def neighbours_of(
    tables: list[HashedTable], records: Numbering, rows: np.ndarray, count: int
) -> np.ndarray:
    """Each of these sorted rows with its nearest in the opposite table, or in its only one."""
    pairs, shifts = [], records.row_shift
    for side, own in enumerate(np.split(rows, np.searchsorted(rows, records.row_sizes[:-1]))):
        if len(own):
            other, read = len(tables) - 1 - side, tables[side].take(own - shifts[side])
            anchors, found = neighbours(read, tables[other], count).T
            pairs.append(np.column_stack([own[anchors], found + shifts[other]]))
    return np.vstack(pairs)


def columns_by_sample(
    table: Frame, mapping: dict[str, str], kinds: dict[str, str], source: str | None
) -> tuple[list[Column], dict[str, str]]:
    """As `find_columns`. Only the whole table can show whether a column numbers its rows."""
    parted = Partitioned.of(table)
    source = source and named_in(parted, source)
    sample = parted.take(np.arange(0, len(parted), 1 + len(parted) // _PROFILED))
    read = _raw(sample)
    origins = read.values[list(sample).index(source)] if source else np.zeros_like(read.keys)
    rows, wanted = np.unique(read.keys, return_index=True)[1], [*mapping, *kinds]
    suspects = [
        name
        for name, values in zip(sample, read.values, strict=True)
        if name not in wanted and not len(_repeats(values, origins, rows)[1])
    ]
    numbering, witnesses, kept = [], [rows[:0]], dict(mapping)
    if suspects:
        parts = parted.map(partial(_raw_hashes, suspects, source))
        keys, origins, *by_column = np.concatenate(parts, axis=1)
        rows = np.unique(keys, return_index=True)[1]
        for name, values in zip(suspects, by_column, strict=True):
            holders, repeats = _repeats(values, origins, rows)
            # With these rows the sample shows a repeat, or the values of a sparse column.
            witnesses += [repeats, holders[:100]]
            if len(repeats) or not len(holders):
                continue
            if _is_serial(parted, name, holders, origins):
                numbering.append(name)
            elif len(_repeats(values, 0 * origins, rows)[1]) and not ROW_ID.fullmatch(name):
                kept[name] = name  # Several sources use this id.
    sample = pd.concat([sample, parted.take(np.concatenate(witnesses))], ignore_index=True)
    return find_columns([sample], kept, kinds, source, numbering)


def _raw(frame: pd.DataFrame) -> Hashed:
    return hashed(frame, [Column(name, name, "name") for name in frame], 0)


def _raw_hashes(
    names: list[str], source: str | None, frame: pd.DataFrame, _: np.ndarray
) -> np.ndarray:
    read = _raw(frame)
    values = dict(zip(frame, read.values, strict=True))
    return np.array([read.keys, values.get(source, 0 * read.keys), *map(values.get, names)])


def _repeats(
    values: np.ndarray, origins: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of these rows, those that have a value, and two that share one within a source, if any."""
    holders = rows[values[rows] != 0]
    keys = values[holders] + origins[holders] * MIX
    order = np.argsort(keys)
    (found,) = np.nonzero(np.diff(keys[order]) == 0)
    return holders, holders[order[found[0] :][:2] if len(found) else found]


def _is_serial(table: Partitioned, name: str, rows: np.ndarray, origins: np.ndarray) -> bool:
    """By the source that has most of these rows."""
    sources, counts = np.unique(origins[rows], return_counts=True)
    rows = np.sort(rows[origins[rows] == sources[counts.argmax()]])
    text = pd.concat(table.map(partial(_column, name), rows), ignore_index=True)
    return serial_share(text, text[:100]) > (WHOLE_NUMBERING if len(sources) > 1 else 0)


def _column(name: str, frame: pd.DataFrame, _: np.ndarray) -> pd.Series:
    return pd.Series(as_text(frame[name], len(frame)), dtype="string[pyarrow]").str.strip()
