"""One merged row for each entity, with the row that each of its values came from."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from nearwise.encode.tables import dates
from nearwise.encode.tables.kinds import Reason
from nearwise.encode.tables.spelling import Names, listed
from nearwise.engine.blocks.partitions import Frame, Partitioned
from nearwise.jobs.match import cells
from nearwise.jobs.match.columns import Column, named_in

_CHECKED = 20_000  # different times in each part of a table, which show how they are written


class Preference(NamedTuple):
    """What outranks a value's frequency."""

    source: str | None = None
    prefer: Sequence[str] = ()
    """The sources, from the best."""
    latest: str | bool = False
    """A column of times or numbers, or True for the order of the rows."""
    date_order: str | None = None
    """Of that column, if it holds dates as text."""

    def ranks(self, table: pd.DataFrame, rows: np.ndarray) -> list[np.ndarray]:
        """Keys to sort by, of which the last counts most. Lower is better."""
        ranks = []
        if self.latest:
            times = rows if self.latest is True else _times(table[self.latest], self.date_order)
            ranks.append(np.nan_to_num(-times.astype(float), nan=np.inf))
        if self.prefer:
            names = table[named_in(table, self.source)].astype("string").str.strip().str.casefold()
            wanted = pd.Index([str(name).strip().casefold() for name in self.prefer]).unique()
            ranks.append(
                wanted.get_indexer(names.to_numpy(object, na_value="")) % (len(wanted) + 1)
            )
        return ranks


def preference_of(
    table: Frame, source: str | None, prefer: str | Sequence[str] | None, latest: str | bool
) -> Preference:
    wanted = [prefer] if isinstance(prefer, str) else list(map(str, prefer or ()))
    order = None
    if not isinstance(latest, bool):
        order = _checked_order(table, latest := named_in(table, latest))
    if not wanted:
        return Preference(latest=latest, date_order=order)
    if source is None:
        raise ValueError("To prefer a source, name the column that holds them with source=COL.")
    parts = Partitioned.of(table).map(partial(_distinct, source := named_in(table, source)))
    names = sorted(set[str]().union(*parts))
    known = {name.casefold() for name in names}
    if unknown := [name for name in wanted if name.strip().casefold() not in known]:
        choices = listed(list(map(repr, names)), 12)
        raise ValueError(f"No row has the source {unknown[0]!r}. Choose from {choices}.")
    return Preference(source, wanted, latest, order)


def _distinct(name: str, frame: pd.DataFrame, _: np.ndarray) -> set[str]:
    return set(frame[name].astype("string").dropna().str.strip())


def _checked_order(table: Frame, name: str) -> str | None:
    """The order of a column's dates, or None if it has numbers or is stored as times."""
    if (parted := Partitioned.of(table)).empty[name].dtype.kind in "mMfiu":
        return None
    text = pd.concat(parted.map(partial(_some_values, name))).drop_duplicates()
    if pd.to_numeric(text, errors="coerce").notna().all():
        return None
    orders, ambiguous = dates.possible_orders(text.str.lower().tolist(), name)
    if ambiguous and {"dmy", "mdy"} <= set(orders):
        raise ValueError(
            f"In column {name!r}, {ambiguous!r} may have the day or the month first. Write its "
            "dates as 2024-12-31."
        )
    if len(odd := text[np.isnan(_times(text, orders[0]))]):
        raise ValueError(
            f"Column {name!r} has {odd.iloc[0][:40]!r}, which is no date or number, so it cannot "
            "say which row is the latest."
        )
    return orders[0]


def _some_values(name: str, frame: pd.DataFrame, _: np.ndarray) -> pd.Series:
    text = cells.distinct_cells(frame[name])[1]
    return text[text != ""][:: 1 + len(text) // _CHECKED]


def _times(column: pd.Series, date_order: str | None) -> np.ndarray:
    if column.dtype.kind in "mM":
        return dates.as_days(column)
    ids, text = cells.distinct_cells(column)
    if date_order is None:
        return pd.to_numeric(text, errors="coerce").to_numpy(float, na_value=np.nan)[ids]
    return dates.read_days(text.str.lower().tolist(), date_order, None)[0][ids]


class Layout(NamedTuple):
    """What the columns of a table are."""

    compared: list[Column]
    naming: list[str]
    """Those that say which row it is, such as its source and its id. They come from one row."""
    id_columns: Sequence[str] = ()
    """Those whose cells together name a row in the result. Without any, its number does."""


def layout_of(columns: list[Column], dropped: Mapping[str, str], source: str | None) -> Layout:
    numbering = [name for name, reason in dropped.items() if reason == Reason.ROW_NUMBER]
    return Layout(columns, [*numbering, *filter(None, [source])])


def merged_rows(
    table: pd.DataFrame,
    entities: np.ndarray,
    rows: np.ndarray,
    layout: Layout,
    preference: Preference,
) -> pd.DataFrame:
    """`rows` are the numbers of those of the `table`."""
    numbers, groups, sizes = np.unique(entities, return_inverse=True, return_counts=True)
    (contested,), finder = np.nonzero(sizes[groups] > 1), Names(list(table))
    compared = {finder.find(name): c for c in layout.compared for name in c.names[::-1] if name}
    ranks, naming = preference.ranks(table, rows), set(map(finder.find, layout.naming))
    winners, n_won = {}, np.zeros(len(table), int)
    for name in (name for name in table if name not in naming):
        winners[name] = np.empty(len(numbers), np.intp)
        winners[name][groups] = np.arange(len(groups))
        parts = table[name].iloc[contested], groups[contested], rows[contested]
        column = compared.get(name, Column(name, name, "name"))
        best = contested[_best(*parts, [rank[contested] for rank in ranks], column)]
        winners[name][groups[best]] = best
        n_won[best] += 1
    order = np.lexsort((rows, -n_won, *ranks, groups))
    main = order[np.diff(groups[order], prepend=-1) != 0]
    names, values, origins = _row_names(table, rows, layout.id_columns), [], []
    for name in table:
        chosen = winners.get(name, main)
        values.append(value := table[name].iloc[chosen].reset_index(drop=True))
        is_empty = (value.isna() | (value.astype("string").str.strip() == "")).to_numpy(bool)
        origins.append(
            names.iloc[chosen].reset_index(drop=True).mask(is_empty).rename(f"{name}_row")
        )
    own = pd.DataFrame({"entity": numbers, "n_rows": sizes})
    merged = pd.concat([own, *values, *origins], axis=1)
    return merged.set_axis(_apart(list(merged), len(own.columns), len(values)), axis=1)


def _row_names(table: pd.DataFrame, rows: np.ndarray, id_columns: Sequence[str]) -> pd.Series:
    if len(id_columns) < 2:
        return table[id_columns[0]] if id_columns else pd.Series(rows, dtype="Int64")
    source, own = (table[name].astype("string").fillna("") for name in id_columns)
    return source + ":" + own


def _apart(names: list[str], first: int, count: int) -> list[str]:
    """The user's `count` columns, from the `first`, keep their names."""
    taken, found = set(names[first : first + count]), []
    for position, name in enumerate(names):
        own, turn = name, 0
        while own in taken and not first <= position < first + count:
            own = f"{name}.{(turn := turn + 1)}"
        taken.add(own)
        found.append(own)
    return found


def _best(
    column: pd.Series, groups: np.ndarray, rows: np.ndarray, ranks: list[np.ndarray], own: Column
) -> np.ndarray:
    """The position of each group's value. Spellings of one value count together."""
    if not len(column):
        return np.empty(0, np.intp)
    read, typed = (
        cells.read_cells(column, own.kind, own.date_orders[0]),
        cells.distinct_cells(column)[1],
    )
    in_values, words = cells.words_in(read.text)
    bags = in_values.astype(np.uint64) @ cells.hashes_of(words)
    is_mark = np.isin(bags, np.array(own.placeholders, np.uint64))
    lengths = pc.utf8_length(read.text).to_numpy()
    values = (
        pc.replace_substring_regex(read.text, r"\s+", " ").dictionary_encode().indices.to_numpy()
    )

    def frequency(ids: np.ndarray) -> np.ndarray:
        keys = pd.factorize(groups.astype(np.int64) << 32 | ids)[0]
        return np.bincount(keys)[keys]

    # A mark such as "unknown" is used only where nothing else is, and beats an empty cell.
    worth = (
        np.where(lengths == 0, 0, np.where(is_mark, 1, 2))[read.ids] * 2 + column.notna().to_numpy()
    )
    ties = rows, read.ids, -typed.str.len().to_numpy(int)[read.ids], -frequency(read.ids)
    usual = -lengths[read.ids], -frequency(values[read.ids])
    order = np.lexsort((*ties, *usual, *ranks, -worth, groups))
    return order[np.diff(groups[order], prepend=-1) != 0]
