"""The user's rules: columns that must agree, identifiers, and one row from each source.

A rule that forbids a match outranks an identifier. An answer that breaks a rule is refused.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from nearwise.core.notices import warn
from nearwise.encode.tables.spelling import Names
from nearwise.engine.blocks.partitions import Frame, Partitioned
from nearwise.jobs.match import cells
from nearwise.jobs.match.answers import NO_ANSWERS, Known, known_from, row_name
from nearwise.jobs.match.bars import Rules, bars_of, no_rules
from nearwise.jobs.match.columns import Column
from nearwise.jobs.match.entities import merged
from nearwise.jobs.match.records import MIX
from nearwise.supervise.sampling import linked_groups, links_to_first

# Zeros, signs, and what a spreadsheet leaves of a long number.
_NO_IDENTIFIER = r"[\W0_]*|-1|\d(\.\d+)?e\+\d+"
_RUNS = "|".join(re.escape("01234567890"[start:end]) for start in (0, 1) for end in range(5, 12))
_MADE_UP = rf"{_RUNS}|9876543210?|{'|'.join(f'{sign}{{3,}}' for sign in '123456789xz')}|" + (
    r"(no\w{0,6}|n/?a|tb[acd]|test|dummy|pending|unknown|missing|x+)(@.*)?"
)
# A value is suspected with this many holders, and this many times as many as usual.
_FEWEST_HOLDERS, _TIMES_THE_USUAL = 5, 3
_MOST_SUSPECTS, _EXAMINED = 5000, 12  # values, and holders of each
_STRANGERS = 0.25  # Most pairs of different things have a lower cosine, and most matches a higher.
_MEND = "Correct the answers or the rows, or drop the rule."
_SETTLED = 1e9  # as a lead, which no number of unseen pairs outweighs

Likeness = Callable[[np.ndarray, Column], np.ndarray]
"""The cosines of some pairs of rows, without one column."""


class RuleWarning(UserWarning):
    """Two rules say different things of some rows."""


class RuleConflictError(ValueError):
    """Its message names rows, which a command may call by their ids."""

    def __init__(self, text: str, rows: np.ndarray, sizes: list[int]) -> None:
        super().__init__(text, rows, sizes)

    def naming(self, name: Callable[[int], str]) -> str:
        text, rows, _ = self.args
        return "The answers make {} and {} ".format(*map(name, rows)) + text

    def __str__(self) -> str:
        return self.naming(partial(row_name, sizes=self.args[2]))


class RuleColumns(NamedTuple):
    must_agree: list[Column]
    identifiers: list[Column]
    source: Column | None
    one_per_source: bool

    @classmethod
    def among(
        cls,
        columns: list[Column],
        must_agree: str | Sequence[str] | None,
        identifiers: str | Sequence[str] | None,
        source: str | None,
        one_per_source: bool,
    ) -> "RuleColumns":
        """A column that is compared has its kind, and its name in the other table."""
        paired = [column for column in columns if all(column.names)]
        known = {str(name): column for column in paired for name in column.names[::-1]}
        finder = Names(list(known))

        def named(names: str | Sequence[str] | None) -> list[Column]:
            wanted = [names] if isinstance(names, str) else map(str, names or ())
            return [known.get(finder.find(n) or "", Column(n, n, "name")) for n in wanted]

        own = next(iter(named(source)), None)
        return cls(named(must_agree), named(identifiers), own, bool(one_per_source))


class Ruling(NamedTuple):
    rules: Rules
    """For each row."""
    labels: np.ndarray
    """A hash of what the rules see of each row, of 31 bits."""
    placeholders: np.ndarray
    """The hashes of the identifiers that stand for none."""


def read_rules(
    named: RuleColumns,
    tables: list[Frame],
    keys: np.ndarray,
    known: Known,
    likeness: Likeness,
    placeholders: np.ndarray | None,
) -> Ruling:
    """`keys` are equal for equal rows, and `placeholders` are those that are known already."""
    n, sizes = len(keys), list(map(len, tables))
    placeholders = keys[:0] if placeholders is None else placeholders
    if not (named.must_agree or named.identifiers or named.one_per_source):
        return Ruling(no_rules(n), np.broadcast_to(np.int64(0), n), placeholders)
    agreed = [_hashes(tables, column, _spelled) for column in named.must_agree]
    sources = np.zeros(n, np.uint64)
    if named.one_per_source and named.source:
        sources = _hashes(tables, named.source, _as_source)
    elif named.one_per_source and len(tables) == 2:
        sources = np.repeat(np.array([1, 2], np.uint64), sizes)
    elif named.one_per_source:
        raise ValueError("one_per_source needs a column of sources. Name it with source=COL.")
    identifiers = []
    for column in named.identifiers:
        values = _hashes(tables, column, _as_identifier)
        placeholders = np.union1d(placeholders, _placeholders(values, keys, column, likeness))
        identifiers.append(np.where(np.isin(values, placeholders), 0, values))
    labels = np.zeros(n, np.uint64)
    for values in sources, *identifiers, *agreed:
        labels = (labels + values) * MIX
    numbers = np.array([_numbered(own) for own in agreed], np.int32).reshape(-1, n).T
    rules = no_rules(n)._replace(agreed=numbers, sources=_numbered(sources) - 1)
    _check_answers(rules, known, named, sizes)
    if identifiers:
        rules = rules._replace(settled=_settled(identifiers, rules, keys, known, sizes))
    return Ruling(rules, (labels >> np.uint64(33)).astype(np.int64), placeholders)


def sources_in(tables: list[Frame], source: str | None) -> np.ndarray | None:
    """For one table that has several sources, a number for that of each row, or -1."""
    if source is None or len(tables) > 1:
        return None
    sources = _numbered(_hashes(tables, Column(source, source, "name"), _as_source)) - 1
    return sources if sources.max() > 0 else None


def _numbered(hashes: np.ndarray) -> np.ndarray:
    """From 1 in the order of the hashes, with 0 for none."""
    return pd.factorize(np.append(hashes, np.uint64(0)), sort=True)[0][:-1].astype(np.int32)


def _hashes(tables: list[Frame], column: Column, spell: Callable[..., np.ndarray]) -> np.ndarray:
    parts = []
    for side, table in enumerate(tables):
        finder = Names(list(table))
        names = (finder.find(str(name)) for name in (column.names[side], column.names[1 - side]))
        if (name := next(filter(None, names), None)) is None:
            raise ValueError(
                f"A rule names the column {column.left!r}, which is not among {finder}."
            )
        parts += Partitioned.of(table).map(partial(_of_column, spell, name, column, side))
    return np.concatenate(parts)


def _of_column(
    spell: Callable[..., np.ndarray], name: str, column: Column, side: int, frame: pd.DataFrame,
    _: np.ndarray,
) -> np.ndarray:  # fmt: skip
    return spell(frame[name], column.kind, column.date_orders[side])


def _hashed(text: pd.Series) -> np.ndarray:
    return pd.util.hash_array(text.to_numpy(object), categorize=False) * (text != "").to_numpy(bool)


def _spelled(column: pd.Series, kind: str, date_order: str | None) -> np.ndarray:
    """Signs count, since A+ is not A-."""
    read = cells.read_cells(column, kind, date_order)
    return _hashed(pd.Series(read.text, dtype="string").str.replace(r"\s+", "", regex=True))[
        read.ids
    ]


def _as_source(column: pd.Series, *_: object) -> np.ndarray:
    ids, names = pd.factorize(column)
    text = pd.Series([*(str(name).strip().casefold() for name in names), ""], dtype="string")
    return _hashed(text)[ids]


def _as_identifier(column: pd.Series, *_: object) -> np.ndarray:
    """A hash whose last bit says that the value looks made up."""
    ids, text = cells.distinct_cells(column)
    text = pd.Series(cells.plain_text(text), dtype="string[pyarrow]")
    # Without the group, older pandas anchors only the first and the last of the alternatives.
    text = text.mask(text.str.fullmatch(f"(?:{_NO_IDENTIFIER})"), "")
    is_address = text.str.contains("@", regex=False)
    text = text.where(is_address, text.str.replace(r"[\s./()-]+", "", regex=True))
    is_made_up = text.str.fullmatch(f"(?:{_MADE_UP})").to_numpy(bool)
    text = text.str.replace(r"^0+(\d+)$", r"\1", regex=True)
    return (_hashed(text) << np.uint64(1) | is_made_up)[ids]


def _placeholders(
    values: np.ndarray, keys: np.ndarray, column: Column, likeness: Likeness
) -> np.ndarray:
    """The values that look made up or are far too common, and whose holders are strangers."""
    (rows,) = np.nonzero(pd.Series(values).duplicated(keep=False).to_numpy() & (values > 0))
    rows = rows[np.unique(values[rows] * MIX + keys[rows], return_index=True)[1]]
    rows = rows[np.argsort(values[rows], kind="stable")]
    shared, starts, counts = np.unique(values[rows], return_index=True, return_counts=True)
    n_lone = np.count_nonzero(values) - counts.sum()
    usual = np.median(np.r_[np.ones(min(n_lone, len(counts) + 1)), counts]) if len(counts) else 1
    # A column may hold little else, so a value is suspected if it is common in the whole table.
    fewest = max(_FEWEST_HOLDERS, min(_TIMES_THE_USUAL * usual, len(values) / 100))
    (suspects,) = np.nonzero((counts >= fewest) | ((shared & 1 > 0) & (counts > 1)))
    suspects = suspects[np.argsort(-counts[suspects], kind="stable")[:_MOST_SUSPECTS]]
    if not len(suspects):
        return shared[:0]
    turns = np.arange(_EXAMINED) % (counts[suspects, None] - 1) + starts[suspects, None]
    pairs = np.column_stack([rows[turns.ravel()], rows[turns.ravel() + 1]])
    cosines = likeness(pairs, column).reshape(turns.shape)
    return shared[suspects[np.median(cosines, axis=1) < _STRANGERS]]


def _clash(groups: np.ndarray, values: np.ndarray, *, equal: bool) -> np.ndarray:
    """Two rows of a group whose values differ, or else are `equal`, or none. 0 is no value."""
    (rows,) = np.nonzero((groups >= 0) & (values > 0))
    rows = rows[np.lexsort((values[rows], groups[rows]))]
    (found,) = np.nonzero((np.diff(groups[rows]) == 0) & ((np.diff(values[rows]) == 0) == equal))
    return np.sort(rows[found[0] :][:2]) if len(found) else found


def _check_answers(rules: Rules, known: Known, named: RuleColumns, sizes: list[int]) -> None:
    groups = np.where(known.entities >= 0, linked_groups(known.links, len(known.entities)), -1)
    groups = np.where(known.are_labels or not len(known.apart), known.entities, groups)
    for column, values in zip(named.must_agree, rules.agreed.T, strict=True):
        if len(rows := _clash(groups, values, equal=False)):
            cause = f"they differ in {column.label!r}, which must agree"
            raise RuleConflictError(f"the same, but {cause}. {_MEND}", rows, sizes)
    if len(rows := _clash(groups, rules.sources + 1, equal=True)):
        cause = "they have the same source, and an entity may have only one row from each"
        raise RuleConflictError(f"the same, but {cause}. {_MEND}", rows, sizes)


def _settled(
    identifiers: list[np.ndarray], rules: Rules, keys: np.ndarray, known: Known, sizes: list[int]
) -> np.ndarray:
    n, links = len(keys), []
    for values in identifiers:
        # A value that one source has twice cannot say which of the two rows is meant.
        within = pd.Series(values * MIX + rules.sources.astype(np.uint64))
        is_clear = (rules.sources < 0) | ~within.duplicated(keep=False).to_numpy()
        (rows,) = np.nonzero(is_clear & (values > 0))
        rows = rows[pd.Series(values[rows]).duplicated(keep=False).to_numpy()]
        # Rows that agree become neighbours, so that no row between them breaks their chain.
        rows = rows[np.lexsort((keys[rows], *rules.agreed[rows].T, values[rows]))]
        links.append(np.column_stack([rows[:-1], rows[1:]])[np.diff(values[rows]) == 0])
    pairs, units = np.vstack(links), linked_groups(links_to_first(known.entities), n)
    bars = bars_of(known_from(NO_ANSWERS, n), rules).among(units, n)
    groups = merged(units[pairs], np.full(len(pairs), _SETTLED), bars)[units]
    is_kept = np.equal(*groups[pairs.T])
    if not is_kept.all():
        first, second = (row_name(row, sizes) for row in np.sort(pairs[~is_kept][0]))
        warn(
            f"{np.count_nonzero(~is_kept):,} pair(s) of rows have the same identifier, but another "
            f"rule keeps them apart. The first are {first} and {second}, counting from 0.",
            RuleWarning,
        )
    apart = bars_of(known, rules).apart
    rows = np.sort(apart[np.equal(*groups[apart.T])][:1].ravel())
    if known.are_labels:
        rows = _clash(groups, known.entities + 1, equal=False)
    if len(rows):
        raise RuleConflictError(f"different, but identifiers join them. {_MEND}", rows, sizes)
    settled = linked_groups(pairs[is_kept], n)
    return np.where(np.bincount(settled)[settled] > 1, settled, -1)
