"""The hashes of rows, cells and terms. Only unusual cells take the slow way of `read_cells`."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nearwise.engine.blocks.partitions import MOST_COPIED, Frame, Partitioned
from nearwise.engine.blocks.runners import map_tasks
from nearwise.jobs.match import cells
from nearwise.jobs.match.columns import Column, columns_of
from nearwise.jobs.match.records import MIX

_MOST_TERMS = 2000  # of a row, which are plenty to find it by


def as_text(column: pd.Series | None, n_rows: int) -> Any:
    """As Arrow strings, which `read_cells` reads as it does the column."""
    if column is None:
        return pa.repeat(pa.scalar("", cells.TEXT), n_rows)
    if pd.api.types.infer_dtype(column) != "string" and column.dtype.kind not in "iu":
        ids, values = cells.distinct_cells(column)
        column = values.take(ids)
    text = pa.chunked_array(pa.array(column, from_pandas=True)).cast(cells.TEXT)
    text = text.chunk(0) if text.num_chunks == 1 else text.combine_chunks()
    # Arrow lets a null keep its bytes, though few do.
    is_null = text.is_null().to_numpy(zero_copy_only=False) if text.null_count else slice(0)
    return text.fill_null("") if np.diff(buffers_of(text)[0])[is_null].any() else text


def buffers_of(text: Any) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the bytes of Arrow strings."""
    _, offsets, data = text.buffers()
    arrays = np.frombuffer(offsets, np.int64), np.frombuffer(data or b"", np.uint8)
    for array in arrays:
        array.flags.writeable = False  # or each kernel would be compiled for both sorts
    return arrays[0][text.offset : text.offset + len(text) + 1], arrays[1]


class Hashed(NamedTuple):
    texts: list[Any]
    """Each column's cells, in one spelling."""
    values: list[np.ndarray]
    """Their hashes, which are 0 for an empty cell."""
    keys: np.ndarray
    """Of each row, which are 0 if it has no value."""

    def terms(self, *, words: bool, grams: bool) -> cells.Lists:
        from nearwise.jobs.match.large.kernels import row_terms

        text = buffers_of(pa.concat_arrays(self.texts))
        return cells.Lists(*row_terms(*text, len(self.keys), words, grams, _MOST_TERMS))


def hashed(frame: pd.DataFrame, columns: list[Column], side: int) -> Hashed:
    texts, values, keys = [], [], np.zeros(len(frame), np.uint64)
    for column, own in zip(columns, columns_of(frame, columns, side), strict=True):
        order = column.date_orders[side]
        text, letters, signs = _plain(as_text(own, len(frame)), column.kind, order)
        texts.append(text)
        values.append(letters)
        keys *= MIX
        keys += letters if column.kind == "date" else letters + signs
    return Hashed(texts, values, keys)


def hashed_tables(tables: list[pd.DataFrame], columns: list[Column]) -> Hashed:
    """The rows of a second table follow those of the first."""
    texts, values, keys = zip(*(hashed(t, columns, s) for s, t in enumerate(tables)), strict=True)
    return Hashed(
        [pa.concat_arrays(own) for own in zip(*texts, strict=True)],
        [np.concatenate(own) for own in zip(*values, strict=True)],
        np.concatenate(keys),
    )


def _plain(text: Any, kind: str, date_order: str | None) -> tuple[Any, np.ndarray, np.ndarray]:
    from nearwise.jobs.match.large import kernels

    offsets, data = buffers_of(text)
    (letters, signs, flags), lengths = kernels.cell_hashes(offsets, data), np.diff(offsets)
    odd_flags = {
        "code": kernels.ZERO_FIRST,
        "number": kernels.ZERO_FIRST | kernels.LETTERED | kernels.SIGNED,
        "date": kernels.LETTERED | kernels.SIGNED,
    }
    is_odd = flags & (kernels.FOREIGN | kernels.ERROR | odd_flags.get(kind, 0)) > 0
    if kind == "date" and len(data):  # 1971-03-25 has the digits of its plain form.
        dashes = data.take(offsets[:-1] + np.array([[4], [7]]), mode="clip") == ord("-")
        is_odd &= ~(dashes.all(axis=0) & (lengths == 10) & (flags == kernels.SIGNED))
    (may_be_marks,) = np.nonzero(_marks()[1][letters.astype(np.uint16)] & (lengths > 0))
    is_odd[may_be_marks] |= np.isin(letters[may_be_marks], _marks()[0])
    is_odd |= lengths > cells.LONGEST
    if is_odd.any():
        odd = text.filter(is_odd)
        if (flags[is_odd] == kernels.ZERO_FIRST).all():
            plain = pc.replace_substring_regex(odd, r"^0+(\d)", r"\1")
        else:
            read = cells.read_cells(pd.Series(odd, dtype="string"), kind, date_order)
            plain = read.text.take(read.ids)
        letters[is_odd], signs[is_odd], _ = kernels.cell_hashes(*buffers_of(plain))
        text = pc.replace_with_mask(text, pa.array(is_odd), plain)
    return text, letters, signs


@cache
def _marks() -> tuple[np.ndarray, np.ndarray]:
    """The hashes of the words for an empty cell, and a quick table of their last bits."""
    from nearwise.jobs.match.large.kernels import cell_hashes

    hashes = cell_hashes(*buffers_of(pa.array(sorted(cells.EMPTY), cells.TEXT)))[0]
    return hashes, np.bincount(hashes.astype(np.uint16), minlength=1 << 16) > 0


class HashedTable:
    """A table that is hashed once if memory allows, and otherwise at each pass."""

    def __init__(self, table: Frame, columns: list[Column], side: int = 0) -> None:
        self._table, self._hashed = (
            Partitioned.of(table),
            partial(hashed, columns=columns, side=side),
        )
        self._kept: list[Hashed] = []

    def map(self, function: Callable[[Hashed], Any]) -> list[Any]:
        """For each run of rows, in order."""
        if self._table.frame is None or len(self._table) > MOST_COPIED:
            return self._table.map(partial(_of_frame, self._hashed, function))
        self._kept = self._kept or self._table.map(lambda frame, _: self._hashed(frame))
        return map_tasks(function, self._kept, here=True)

    def take(self, rows: np.ndarray) -> Hashed:
        return self._hashed(self._table.take(rows))


def _of_frame(
    read: Callable[..., Hashed], function: Callable[[Hashed], Any], frame: pd.DataFrame, _: Any
) -> Any:
    return function(read(frame))


def in_hashes(tables: Sequence[Frame], columns: list[Column]) -> list[HashedTable]:
    return [HashedTable(table, columns, side) for side, table in enumerate(tables)]


def row_keys(tables: list[HashedTable]) -> np.ndarray:
    """For the rows of all the tables."""
    return np.concatenate([keys for table in tables for keys in table.map(attrgetter("keys"))])


def rows_of(tables: list[Frame], rows: np.ndarray) -> list[Any]:
    """These sorted rows of the tables, where those of a second come after the first's."""
    split = np.searchsorted(rows, len(tables[0]))
    sides = rows[:split], rows[split:] - len(tables[0])
    return [Partitioned.of(t).take(own) for t, own in zip(tables, sides, strict=False)]
