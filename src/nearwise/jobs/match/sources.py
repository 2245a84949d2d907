"""Several tables as one, with a column that says where each row came from."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from nearwise.encode.tables.kinds import profile_of
from nearwise.encode.tables.spelling import MISSING, Names
from nearwise.engine.blocks.partitions import Frame, Partitioned
from nearwise.jobs.match import cells
from nearwise.jobs.match.columns import AMOUNTS, Column, filled_cells, lined_up

_SAMPLE = 20_000  # rows of a table, which show what its columns hold


def as_one_table(
    tables: Sequence[pd.DataFrame],
    columns: list[Column],
    source: str | None,
    titles: Sequence[str] = ("left", "right"),
) -> tuple[pd.DataFrame, str | None]:
    """One table or two of a fit, and its column of sources."""
    if len(tables) == 1:
        return tables[0], source
    ours, theirs = (Names(list(table)) for table in tables)
    names = {name: own for name in tables[1] if (own := ours.find(name))}
    found = {theirs.find(c.right): ours.find(c.left) for c in columns if c.left and c.right}
    paired = {old: new for old, new in found.items() if old and new}
    names = {old: new for old, new in names.items() if new not in paired.values()} | paired
    layouts = [{name: name for name in tables[0]}, _completed(names, tables[1], tables[0])]
    if source is not None:
        return pd.concat(map(_renamed, layouts, tables), ignore_index=True), source
    source = free_name("source", [name for layout in layouts for name in layout.values()])
    return Partitioned.of(stacked(tables, layouts, titles, source)).whole(), source


def free_name(name: str, taken: Collection[str]) -> str:
    return next(
        own for own in (name + "_" * turn for turn in range(len(taken) + 1)) if own not in taken
    )


def _completed(
    names: Mapping[str, str], own: Collection[str], others: Collection[str]
) -> dict[str, str]:
    """A column with no counterpart keeps its name, unless that is taken."""
    found = dict(names)
    for name in own:
        found.setdefault(name, free_name(name, [*others, *found.values()]))
    return {name: found[name] for name in own}


def _sample(table: Frame) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        return table
    return table.take(np.arange(0, len(table), 1 + len(table) // _SAMPLE))


def layouts_of(
    tables: list[Frame], given: Mapping[str, str], fixed: list[dict[str, str]]
) -> list[dict[str, str]]:
    """For each table, the shared name of each column, which is that of its first counterpart.

    `given` maps some columns of the first table to their names in any of the others, and
    `fixed` does so for each table.
    """
    layouts, known = [], dict[str, pd.Series]()
    for table, certain in zip(tables, fixed, strict=True):
        values, finder = filled_cells(_sample(table)), Names(list(table))
        own = {
            a: name
            for a, b in (certain | dict(given)).items()
            if a in known and (name := finder.find(b))
        }
        pairs = {b: a for a, b in lined_up(known, values, own) if a and b}
        layouts.append(layout := _completed(pairs, list(table), known))
        known = {layout[name]: column for name, column in values.items()} | known
    return layouts


def stacked(
    tables: Sequence[Frame], layouts: list[dict[str, str]], names: Sequence[str], source: str | None
) -> Frame:
    """`names` are those of the tables, which fill a new first column if `source` names one."""
    shared = list(dict.fromkeys(name for layout in layouts for name in layout.values()))
    types: dict[str, set[object]] = {name: set() for name in shared}
    for table, layout in zip(tables, layouts, strict=True):
        for name, dtype in Partitioned.of(table).empty.dtypes.items():
            types[layout[name]].add(dtype)
    # A column keeps its type only if every table has it so.
    as_text = [
        n for n in shared if len(types[n]) > 1 or not all(n in own.values() for own in layouts)
    ]
    parts = [
        Partitioned.of(table).changed(partial(_widened, layout, shared, as_text, source, name))
        for table, layout, name in zip(tables, layouts, names, strict=True)
    ]
    if all(part.frame is not None for part in parts):
        return pd.concat([part.frame for part in parts], ignore_index=True)
    return Partitioned([own for part in parts for own in part.parts], parts[0].empty)


def _renamed(layout: Mapping[str, str], frame: pd.DataFrame) -> pd.DataFrame:
    return frame[[name for name in frame if name in layout]].rename(columns=layout)


def _widened(
    layout: Mapping[str, str], shared: list[str], as_text: list[str], source: str | None, name: str,
    frame: pd.DataFrame,
) -> pd.DataFrame:  # fmt: skip
    frame = _renamed(layout, frame).reindex(columns=shared).astype(dict.fromkeys(as_text, "string"))
    if source is not None:
        frame.insert(0, source, pd.Series(name, frame.index, "string"))
    return frame


def in_one_spelling(table: Frame) -> Frame:
    """With its dates and numbers written plainly, since another table may write them otherwise."""
    kinds = {}
    for name, text in filled_cells(_sample(table)).items():
        if len(text) and (kind := profile_of(text, MISSING).kind) in AMOUNTS:
            kinds[name] = kind, cells.date_order(text) if kind == "date" else None
    respelled = Partitioned.of(table).changed(partial(_plainly, kinds))
    return respelled if isinstance(table, Partitioned) else respelled.whole()


def _plainly(kinds: Mapping[str, tuple[str, str | None]], frame: pd.DataFrame) -> pd.DataFrame:
    plain = {}
    for name, (kind, order) in kinds.items():
        read = cells.read_cells(frame[name], kind, order)
        plain[name] = pd.Series(pd.array(read.text.take(read.ids), "string"), frame.index)
    return frame.assign(**plain)
