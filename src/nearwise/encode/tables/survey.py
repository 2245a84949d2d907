"""How each column of a table is to be encoded, and which few are left out."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nearwise.encode.tables import dates, numeric
from nearwise.encode.tables.frames import only_column, read_columns
from nearwise.encode.tables.kinds import (
    Reason,
    are_serial,
    distinct_text,
    may_be_codes,
    may_be_serial,
    profile_of,
)
from nearwise.encode.tables.reading import AS_TYPED, NOTED
from nearwise.encode.tables.spelling import Names
from nearwise.supervise.base import Supervision
from nearwise.supervise.targets import regressands
from nearwise.supervise.task import FEW_VALUES, effect_of

_ENCODED_AS = {"code": "category", "name": "text"}
_MOST_TESTED_COLUMNS, _MOST_TESTED_ROWS = 200, 50_000  # More columns are pixels or counts.
_MOST_NUMBERINGS = 2  # an id and a saved index. More such columns are rankings.
_LEAST_REPEATS, _LARGEST_SHARE = 2, 1 / 3  # of a code: its mean rows a value, and its commonest's


def survey(
    frame: pd.DataFrame,
    declared: Mapping[str, Any],
    keep: Sequence[str],
    y: Supervision | None = None,
) -> tuple[pd.DataFrame, dict[str, dict[str, Any]], dict[str, Reason]]:
    """`declared` holds kinds that the user gave, or how a reader found columns to be written.

    Return the frame with floats and moments in place of their text, what each column is, and why
    any is left out.
    """
    names = Names(frame.columns.tolist())
    noted = {  # What `read_table` was told, for as long as such a column is still text.
        name: part
        for name, part in frame.attrs.get(NOTED, {}).items()
        if name in frame and isinstance(frame[name].dtype, pd.StringDtype)
    }
    given = {
        only_column(name, names): {"kind": kind} if isinstance(kind, str) else dict(kind)
        for name, kind in declared.items()
    }
    named = [name for name, kind in declared.items() if isinstance(kind, str)]
    kept = {only_column(n, names) for n in [*([keep] if isinstance(keep, str) else keep), *named]}
    kept |= {name for name, part in noted.items() if "kind" in part}
    frame, columns = read_columns(frame, noted | given, _doubted_numbers(frame))
    for name, part in columns.items():
        if part["kind"] in ("code", "name", "text"):  # Only the user says these.
            part["kind"] = _ENCODED_AS.get(part["kind"], part["kind"])
            kept.add(name)
        elif part["kind"] == "mixed":
            part["decimal"] = numeric.mixed_numbers(name, frame[name], part)[1]
    table, dropped = _Table(frame, columns, y), dict[str, Reason | None]()
    for indices, block in numeric.blocks(frame, columns):
        some = [table.names[index] for index in indices]
        dropped |= _survey_numbers(table, some, block, kept)
    for name, part in columns.items():
        if part["kind"] in AS_TYPED and part["kind"] != "mixed":
            dropped[name] = _survey_text(table, name, is_kept=name in kept)
    numbers = [name for name, part in columns.items() if part["kind"] == "number"]
    numbered = [name for name in numbers if dropped[name] is Reason.ROW_NUMBER]
    if len(numbered) > _MOST_NUMBERINGS or all(dropped.values()):
        dropped |= dict.fromkeys(numbered)
    return frame, columns, {name: why for name in columns if (why := dropped[name])}


def _doubted_numbers(frame: pd.DataFrame) -> set[str]:
    """Stored numbers may still be dates, such as 20241231, or codes."""
    types = zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True)
    stored = {name: {"kind": "number" if dtype.kind in "fiu" else "text"} for name, dtype in types}
    blocks = numeric.blocks(frame, stored)
    return {
        name for indices, block in blocks for name in frame.columns[indices[may_be_codes(block)]]
    }


class _Table:
    """What the other columns and the target say about one column."""

    def __init__(
        self, frame: pd.DataFrame, columns: dict[str, dict[str, Any]], y: Supervision | None
    ) -> None:
        self.frame, self.columns, self.names = frame, columns, list(columns)
        self._y = y if y is not None and y.row_values is not None else None

    @cached_property
    def _hashes_of_numbers(self) -> np.ndarray:
        hashes = np.zeros(len(self.frame), np.uint64)
        for indices, block in numeric.blocks(self.frame, self.columns):
            hashes += _mixed_in(block, indices)
        return hashes

    @cached_property
    def _hashes(self) -> np.ndarray:
        """One for each row, from all of its cells and its target."""
        hashes = self._hashes_of_numbers.copy()
        for index, (name, part) in enumerate(self.columns.items()):
            if part["kind"] in AS_TYPED:
                hashes += _mixed_in(distinct_text(self.frame[name])[0][None], np.array([index]))
        if self._y is not None and self._y.row_values is not None:
            targets = self._y.row_values.reshape(len(hashes), -1).T
            hashes += _mixed_in(targets, len(self.names) + np.arange(len(targets)))
        return hashes

    @cached_property
    def distinct_rows(self) -> np.ndarray:
        return np.flatnonzero(~pd.Series(self._hashes).duplicated())

    def without_copies(self, name: str, values: np.ndarray | None = None) -> np.ndarray | slice:
        """The rows by which to tell whether a column repeats. `values` are its numbers, if any.

        A row that was entered twice counts once. But if no other numbers tell the rows apart, as
        with an hour beside a flag for the night, then it is the column's values that repeat.
        """
        rows = self.distinct_rows
        if len(rows) == len(self.frame):
            return slice(None)
        others = self._hashes_of_numbers[rows]
        if values is not None:
            others -= _mixed_in(values[None, rows], np.array([self.names.index(name)]))
        return rows if len(np.unique(others)) > 0.9 * len(rows) > 2 * FEW_VALUES else slice(None)

    @cached_property
    def _targets(self) -> tuple[np.ndarray, np.ndarray]:
        assert self._y is not None
        rows = self.distinct_rows[self._y.is_known[self.distinct_rows]]
        rows = np.sort(rows[np.argsort(self._hashes[rows])[:_MOST_TESTED_ROWS]])
        return rows, regressands(self._y[rows]) if len(rows) else np.empty((0, 0))

    def only_names(self, values: np.ndarray) -> bool:
        """Whether whole numbers tell the target as store numbers do: by being equal, not near."""
        if self._y is None or len(self.names) > _MOST_TESTED_COLUMNS:
            return False
        distinct, sizes = np.unique(values[~np.isnan(values)], return_counts=True)
        if (distinct % 1).any() or len(distinct) <= FEW_VALUES or sizes.mean() < _LEAST_REPEATS:
            return False
        # Amounts and counts pile up at one value, or are as common as their neighbours.
        logs = np.log(sizes)
        is_smooth = logs.std() > 0.5 and np.mean(np.diff(logs) ** 2) < logs.var()
        if is_smooth or sizes.max() > _LARGEST_SHARE * sizes.sum():
            return False
        rows, Y = self._targets
        is_filled = ~np.isnan(values[rows])
        effect = effect_of(values[rows][is_filled], Y[is_filled])
        return effect is not None and effect.is_unordered

    def spelling_tells(self, name: str) -> bool:
        """Whether words that start or end alike have like targets, as surnames have countries."""
        if self._y is None:
            return False
        rows, Y = self._targets
        words = self.frame[name].iloc[rows].astype("string").fillna("").str.strip().str.casefold()
        ends = words.str[:1], words.str[:2], words.str[-1:], words.str[-2:]
        return any(effect_of(pd.factorize(end)[0], Y) for end in ends)


def _mixed_in(columns: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """For each row, a sum of hashes of its cells, so that one column's can be taken out again."""
    bits = np.where(np.isnan(columns), np.nan, columns + 0.0).astype(float).view(np.uint64)
    salted = bits + pd.util.hash_array(indices.astype(np.uint64))[:, None]
    return pd.util.hash_array(salted.ravel()).reshape(salted.shape).sum(axis=0, dtype=np.uint64)


def _survey_numbers(
    table: _Table, names: list[str], block: np.ndarray, kept: set[str]
) -> dict[str, Reason | None]:
    """`block` has a row for each of these columns, with NaN where it is empty."""
    low, high = np.fmin.reduce(block, axis=1), np.fmax.reduce(block, axis=1)
    reasons: dict[str, Reason | None] = dict.fromkeys(names)
    suspects = may_be_serial(low, high, block.shape[1])
    for index, (name, values) in enumerate(zip(names, block, strict=True)):
        part = table.columns[name]
        if part["kind"] != "mixed" and not low[index] < high[index]:
            reasons[name] = Reason.EMPTY if np.isnan(low[index]) else Reason.CONSTANT
        elif part["kind"] == "date":
            part.setdefault("cycles", dates.cycles_in(values))
        elif name in kept:
            continue
        elif suspects[index] and _counts_rows(table, name, values):
            reasons[name] = Reason.ROW_NUMBER
        elif table.only_names(values):
            part.update({"kind": "category"} if part["kind"] == "mixed" else {"is_code": True})
    return reasons


def _counts_rows(table: _Table, name: str, values: np.ndarray) -> bool:
    if are_serial(values):
        return True
    # Only a column that would count the rows once its repeats are gone is worth hashing them for.
    is_possible = len(table.names) <= _MOST_TESTED_COLUMNS and are_serial(np.unique(values))
    return is_possible and are_serial(values[table.without_copies(name, values)])


def _survey_text(table: _Table, name: str, *, is_kept: bool) -> Reason | None:
    part, cells = table.columns[name], table.frame[name]
    marks = part.get("not_missing", ())
    profile = profile_of(cells, marks)
    if not is_kept and FEW_VALUES < profile.n_distinct < profile.n_filled:
        rows = table.without_copies(name)
        profile = profile if isinstance(rows, slice) else profile_of(cells.iloc[rows], marks)
    reason = profile.reason
    if reason and not reason.is_a_guess:
        return reason
    if is_kept:
        return None
    are_words = profile.is_varied and profile.with_digits < 0.5
    if profile.is_worded or (are_words and table.spelling_tells(name)):
        part["kind"] = "text"
        return None
    return reason
