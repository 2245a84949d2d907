"""Which columns of two tables belong together, and what kind of value each holds."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.optimize import linear_sum_assignment

from nearwise.core.devices import is_lazy
from nearwise.core.memory import require_within
from nearwise.core.rows import as_pandas
from nearwise.encode.tables.frames import as_frame, from_records
from nearwise.encode.tables.kinds import MOSTLY, Profile, Reason, profile_of
from nearwise.encode.tables.spelling import MISSING, Names
from nearwise.encode.text.ngrams import UNSPACED
from nearwise.engine.blocks.partitions import Frame, Partitioned
from nearwise.jobs.match import cells

_COMPARED_AS = {"category": "name", "duration": "number", "mixed": "number"}
AMOUNTS = "number", "date"
MOST_COLUMNS = 1000  # Every pair is compared in every column, so time and memory grow with them.
_FEWEST_ROWS = 20  # in which a constant is no sign that the rows are one entity
_SAMPLE = 2000  # cells, which are enough to show a column's spelling
_ALIKE = 0.15  # The least overlap of two columns' words at which they hold the same sort of thing.
_LISTED = 0.2  # of a column's cells must hold several items, since many lists have only one
_MOST_SOURCES = 20  # which are enough to show whether each numbers its own rows
WHOLE_NUMBERING = 2 / 3  # Sparser numbers may be keys that two tables take from one register.
ROW_ID = re.compile(r"(?i)(row|rec|record|unique)?[ _.-]?(id|uuid|guid)|unnamed.*|index|row")
_OUTPUT_NAME = re.compile(r"((previous_|next_)?entity|probability)(\.\d+)?")
_ID_NAME = re.compile(r"(?i:(.*[ _.#-])?(id|uuid|guid))|.*[a-z](Id|ID)")


class Column(NamedTuple):
    """One name is None if only the other table has the column."""

    left: str | None
    right: str | None
    kind: str
    date_orders: tuple[str | None, str | None] = None, None
    has_signs: bool = False
    """Whether names such as "Nova+" occur."""
    has_numerals: bool = False
    """Whether numbers stand among its words, as in "Fund II"."""
    separator: str = ""
    """Between the items of its cells, if those are lists."""
    is_point: bool = False
    """Whether a cell holds a latitude and a longitude."""
    quantiles: tuple[float, ...] = ()
    """Of its amounts, evenly spaced. Two amounts are near if few others lie between them."""
    placeholders: tuple[int, ...] = ()
    """The hashes of the values that stand for an empty cell."""
    is_minor: bool = False
    """In a wide table, whether only its level of agreement is weighed."""
    has_slips: bool = False
    """For a text, whether one that differs by a single letter has a level of its own."""

    @property
    def names(self) -> tuple[str | None, str | None]:
        return self.left, self.right

    @property
    def label(self) -> str:
        return " / ".join(dict.fromkeys(filter(None, self.names)))


def as_table(X: Any, columns: Sequence[Column] = ()) -> pd.DataFrame:
    """The fitted `columns` tell one record from a column of texts, which are both a series."""
    X = X.whole() if isinstance(X, Partitioned) else as_pandas(X.compute() if is_lazy(X) else X)
    for side in 0, 1:
        X = from_records(X, [name for column in columns if (name := column.names[side])])
    if isinstance(X, pd.Series):
        X = X.to_frame()
    elif isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.ndim in (1, 2)):
        X = pd.DataFrame(X)
    if not isinstance(X, pd.DataFrame):
        raise ValueError(f"Records must be a data frame or a list, not a {type(X).__name__}.")
    return as_frame(X)


def tables_of(X: Any, to: Any, columns: Sequence[Column] = ()) -> list[pd.DataFrame]:
    return [as_table(table, columns) for table in ([X] if to is None else [X, to])]


def frames_of(X: Any, to: Any, columns: Sequence[Column] = ()) -> list[Frame]:
    """As `tables_of`, but a lone table that is in parts stays so."""
    return [X] if isinstance(X, Partitioned) and to is None else [*tables_of(X, to, columns)]


def find_columns(
    tables: list[pd.DataFrame],
    mapping: Mapping[str, str],
    kinds: Mapping[str, str],
    source: str | None = None,
    numbering: Collection[str] = (),
) -> tuple[list[Column], dict[str, str]]:
    """The columns to compare, and why each of the others is left out.

    `numbering` are known to number the rows.
    """
    for table in tables:
        _check_width(table.shape[1], f"A table of {table.shape[1]} columns")
    left, right = tables[0], tables[-1]
    given = {named_in(left, a): named_in(right, b) for a, b in mapping.items()}
    kinds = {named_in(left if name in left else right, name): kind for name, kind in kinds.items()}
    values = [filled_cells(table) for table in tables]
    pairs = lined_up(values[0], values[1], given) if values[1:] else [(n, n) for n in left]
    columns, dropped, output = [], dict[str, str](), set[str]().union(*map(_earlier_output, values))
    any_varies = any(_varies([column]) for table in values for column in table.values())
    is_long = any_varies and sum(map(len, tables)) >= _FEWEST_ROWS
    sources = {named_in(table, source) for table in tables if source is not None}
    by_source = _by_source(left, *sources) if sources and len(tables) == 1 else []
    for pair in pairs:
        sides = values[0].get(pair[0]), values[-1].get(pair[1])
        present = [column for column in sides[: len(tables)] if column is not None]
        kind = kinds.get(pair[0] or "") or kinds.get(pair[1] or "")
        is_wanted = bool(kind) or pair[0] in given
        profiles = [profile_of(column, MISSING) for column in present]
        if sources.intersection(pair):
            dropped |= dict.fromkeys(filter(None, pair), Reason.SOURCE)
        elif not is_wanted and (pair[0] in numbering or _numbers_sources(pair[0], by_source)):
            dropped[pair[0]] = Reason.ROW_NUMBER
        elif output.intersection(pair) and not is_wanted:
            dropped |= dict.fromkeys(filter(None, pair), Reason.OWN_OUTPUT)
        elif reason := _reason_to_drop(pair, present, profiles, is_wanted, is_long):
            dropped |= dict.fromkeys(filter(None, pair), reason)
        elif None in pair and not is_wanted and not _occurs_in(present[0], values[pair[1] is None]):
            dropped[str(pair[0] or pair[1])] = Reason.UNPAIRED
        else:
            kind = _compared_as(kind or Profile.of_both(profiles).kind)
            first, second = (_date_order(side, kind) for side in sides)
            columns.append(_with_spelling(Column(*pair, kind, (first, second)), present))
    if not columns:
        causes = "; ".join(f"{name!r} {reason}" for name, reason in list(dropped.items())[:6])
        raise ValueError(
            f"No column is left to compare: {causes}. Name the columns that belong together with "
            "columns=."
        )
    _check_width(len(columns), "The comparison of the tables")
    return columns, dropped


def _by_source(table: pd.DataFrame, source: str) -> list[dict[str, pd.Series]]:
    """The cells of each of the largest sources."""
    ids = pd.factorize(table[source], sort=True)[0] + 1
    largest = np.argsort(-np.bincount(ids), kind="stable")[:_MOST_SOURCES]
    return [filled_cells(table[ids == own]) for own in largest if (ids == own).any()]


def _numbers_sources(name: str, by_source: list[dict[str, pd.Series]]) -> bool:
    """Whether each source numbers its own rows in this column, as two tables may."""
    sides = [own[name] for own in by_source if len(own[name])]
    if len(sides) < 2 or not all(side.is_unique for side in sides):
        return False
    profiles = [profile_of(side, MISSING) for side in sides]
    return _reason_to_drop((name, name), sides, profiles, False, False) == Reason.ROW_NUMBER


def respelled(columns: list[Column], tables: list[pd.DataFrame]) -> list[Column]:
    """With the signs, numerals and lists that these tables show."""
    sides = [columns_of(table, columns, side) for side, table in enumerate(tables)]
    found = []
    for column, *both in zip(columns, *sides, strict=True):
        filled = [
            filled_cells(own.to_frame("v"), repeats=True)["v"] for own in both if own is not None
        ]
        is_worded = column.kind not in AMOUNTS and any(map(len, filled))
        own = _with_spelling(column, filled) if is_worded else column
        found.append(own if own.kind == column.kind else column)
    return found


def _check_width(count: int, job: str) -> None:
    require_within(count, MOST_COLUMNS, "columns", 0, job, "Leave some out.")


def _date_order(text: pd.Series | None, kind: str) -> str | None:
    return cells.date_order(text) if kind == "date" and text is not None else None


def _with_spelling(column: Column, sides: list[pd.Series]) -> Column:
    """With what its cells show as they were typed: points, lists, signs and numerals."""
    if column.kind in AMOUNTS:
        return column
    text = pd.concat(sides)
    sample = text[:: 1 + len(text) // _SAMPLE].str.lower().reset_index(drop=True)
    if sample.str.fullmatch(cells.POINT).mean() >= MOSTLY:
        return column._replace(kind="number", is_point=True)
    has_signs = pc.any(pc.match_substring_regex(pa.array(text), cells.SIGNED)).as_py() is True
    has_numerals = column.kind != "code" and bool(sample.str.count(rf"\b({cells.NUMERAL})\b").any())
    column = column._replace(has_signs=has_signs, has_numerals=has_signs or has_numerals)
    return column._replace(has_slips=True, separator=_separator(sample))


def _separator(sample: pd.Series) -> str:
    """Lists differ in their length, and have the same sort of item at each position."""
    for mark in "**", "|", ";", ",":
        if sample.str.contains(mark, regex=False).mean() < _LISTED:
            continue
        lists = sample.str.strip("[]{}" + mark).str.split(mark, regex=False)
        lengths = lists.str.len()
        if (lengths > 1).mean() < _LISTED or lengths.value_counts(normalize=True).max() > MOSTLY:
            continue
        items = lists[lengths > 1].explode().str.strip(" '\"")
        is_first = ~items.index.duplicated()
        # A comma also parts an address, whose first item never comes later, as a list's does.
        is_listing = mark != "," or items[is_first].isin(items[~is_first]).mean() > 0.3
        if is_listing and items.str.count(" ").median() < 4:  # Longer items are clauses.
            return mark
    return ""


def columns_of(table: pd.DataFrame, columns: list[Column], side: int) -> list[pd.Series | None]:
    """Under the names of its own side of the fit, or else under those of the other."""
    finder, lacking = Names(list(table)), []
    for tried in side, 1 - side:
        names = [column.names[tried] for column in columns]
        if absent := [name for name in names if name and finder.find(name) is None]:
            lacking.append(absent[0])
        elif any(names):
            return [table[finder.find(name)] if name else None for name in names]
    raise ValueError(f"The records lack the column {lacking[0]!r}, which the matcher compares.")


def named_in(table: Frame, wanted: Any) -> str:
    if (name := (names := Names(list(table))).find(str(wanted))) is None:
        raise ValueError(f"There is no column {wanted!r} among {names}.")
    return name


def filled_cells(table: pd.DataFrame, *, repeats: bool = False) -> dict[str, pd.Series]:
    """Of each column, sorted. A row that occurs again counts once, unless `repeats` count."""
    read = {name: cells.distinct_cells(table[name]) for name in table}
    keys = np.zeros(len(table), np.uint64)
    for ids, _ in read.values():
        keys = pd.util.hash_array(keys + ids.astype(np.uint64))
    rows = np.flatnonzero(~pd.Series(keys).duplicated() | repeats)
    columns = {name: text.take(np.sort(ids[rows])) for name, (ids, text) in read.items()}
    return {name: text[text != ""] for name, text in columns.items()}


def _earlier_output(table: dict[str, pd.Series]) -> set[str]:
    """The columns that `nearwise match` added to an earlier table."""
    found = {name for name in table if _OUTPUT_NAME.fullmatch(name)}
    numbers = {name: pd.to_numeric(table[name], errors="coerce") for name in found}
    chances = [numbers[name] for name in found if "probability" in name]
    if not any(column.between(0, 1).fillna(False).all() for column in chances):
        return set()
    return {name for name in found if numbers[name].notna().all()}


def _compared_as(kind: str) -> str:
    return _COMPARED_AS.get(kind, kind)


def _varies(sides: list[pd.Series]) -> bool:
    """Of sorted cells."""
    return len({side.iloc[end] for side in sides if len(side) for end in (0, -1)}) > 1


def _reason_to_drop(
    pair: tuple[Any, Any],
    sides: list[pd.Series],
    profiles: list[Profile],
    is_wanted: bool,
    is_long: bool,
) -> Reason | None:
    """Why a column is left out, or None if it is compared.

    A code that differs in every row may be a tax number, which keeps strangers apart. So only
    its name can show that it was made up for the row.
    """
    if not any(map(len, sides)):
        return Reason.EMPTY
    if is_long and not (is_wanted or _varies(sides)):
        return Reason.CONSTANT
    if is_wanted or not all(len(side) and side.is_unique for side in sides):
        return None
    least = WHOLE_NUMBERING if len(sides) > 1 else 0.0
    if all(profile.serial > least for profile in profiles):
        return Reason.ROW_NUMBER
    names = list(filter(None, pair))
    # An id that both tables use is the best evidence there is.
    is_shared = len(sides) > 1 and sides[0].isin(sides[1]).sum() > 0.05 * min(map(len, sides[:2]))
    is_named = any(map(_ID_NAME.fullmatch, names)) and not is_shared
    return Reason.ROW_NUMBER if is_named or any(map(ROW_ID.fullmatch, names)) else None


def lined_up(
    left: dict[str, pd.Series], right: dict[str, pd.Series], given: dict[str, str]
) -> list[tuple[Any, Any]]:
    """By the user's word, then by name, and then by what the cells hold."""
    partners, finder = dict(given), Names(list(right))
    for name in left:
        other = None if name.isdecimal() else finder.find(name)  # A position is no name.
        if other is not None and name not in partners and other not in partners.values():
            partners[name] = other
    first = [name for name in left if name not in partners and len(left[name])]
    second = [name for name in right if name not in partners.values() and len(right[name])]
    if first and second:
        ours, theirs = [_words(left[n]) for n in first], [_words(right[n]) for n in second]
        likeness = np.array([[_likeness(a, b) for b in theirs] for a in ours])
        for a, b in zip(*linear_sum_assignment(likeness, maximize=True), strict=True):
            if likeness[a, b] >= _ALIKE:
                partners[first[a]] = second[b]
    alone = [(None, name) for name in right if name not in partners.values()]
    return [*((name, partners.get(name)) for name in left), *alone]


def _words(values: pd.Series) -> tuple[str, Counter[str]]:
    """A column's kind and its words. Rows are chosen by value, so that both tables choose alike."""
    kind = _compared_as(profile_of(values, MISSING).kind)
    read = cells.read_cells(values, kind, None)
    text = pd.Series(cells.letters_only(read.text, "" if kind == "code" else " "), dtype=object)
    order = np.argsort(pd.util.hash_array(text.to_numpy())[read.ids])[: 10 * _SAMPLE]
    spaced = UNSPACED.sub(r" \g<0> ", " ".join(text.to_numpy()[read.ids[order]]))
    return kind, Counter(spaced.split())


def _likeness(first: tuple[str, Counter[str]], second: tuple[str, Counter[str]]) -> float:
    """The Bhattacharyya coefficient of their words. Dates belong together even if none agree."""
    (kind, ours), (other, theirs) = first, second
    shared = sum((count * theirs[word]) ** 0.5 for word, count in ours.items())
    size = (ours.total() * theirs.total()) ** 0.5
    if kind == other == "code":  # Most codes of a much longer table can have no equal.
        size = min(ours.total(), theirs.total())
    bonus = 0 if kind != other else _ALIKE if kind == "date" else _ALIKE / 2
    return min(shared / max(size, 1), 1) + bonus


def _occurs_in(values: pd.Series, table: dict[str, pd.Series]) -> bool:
    """As a surname does in a column of full names."""
    words = _words(values)
    return any(_likeness(words, _words(other)) >= _ALIKE for other in table.values() if len(other))
