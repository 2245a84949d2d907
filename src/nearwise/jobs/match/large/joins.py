"""Candidates from blocking keys: the pairs of records that share one."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from nearwise.engine.blocks.partitions import Frame, Partitioned
from nearwise.engine.blocks.shuffle import BUCKET, regroup
from nearwise.jobs.match.candidates import pairs_of_keys, positions_among
from nearwise.jobs.match.columns import Column
from nearwise.jobs.match.large.hashing import Hashed, HashedTable, hashed
from nearwise.jobs.match.large.keys import Keys
from nearwise.jobs.match.records import Numbering

RECORD_BITS = 30
"""An entry holds a record in these, and a key in the others."""
_WINDOW = 5  # records of a block that each one meets. Links bring in the rest of a large entity.
_BUCKET_ENTRIES = 1_000_000
_SCHEMA = pa.schema({"entry": pa.int64(), BUCKET: pa.int32()})


class KeyPairs:
    """As `Candidates`, for the records of these tables."""

    def __init__(
        self, keys: Keys, tables: list[Frame], columns: list[Column], records: Numbering
    ) -> None:
        parted = list(map(Partitioned.of, tables))
        count = max(2, len(records) * len(keys.members) // _BUCKET_ENTRIES)
        numbers = np.full(len(records.of_rows), -1, np.int32)  # Copies would crowd the blocks.
        numbers[records.rows] = np.arange(len(records))
        by_side = np.split(numbers, records.row_sizes[:1])
        work = [
            (task, partial(_entries, keys, columns, side, count))
            for side, table in enumerate(parted)
            for task in table.tasks(None, by_side[side])
        ]
        found = regroup(work, _SCHEMA, _pairs, [records.offset] * count, parted)
        self._pairs, self._n_records = pairs_of_keys(np.concatenate(found)), len(records)

    def pairs(self, rows: np.ndarray) -> np.ndarray:
        if len(rows) == self._n_records:
            return self._pairs
        is_asked = np.bincount(rows, minlength=self._n_records) > 0
        return self._pairs[is_asked[self._pairs].any(axis=1)]

    def hold(self, pairs: np.ndarray) -> np.ndarray:
        return positions_among(self._pairs, *pairs.T) >= 0


def _entries(
    keys: Keys,
    columns: list[Column],
    side: int,
    n_buckets: int,
    frame: pd.DataFrame,
    _: np.ndarray,
    records: np.ndarray,
) -> pa.Table:
    values = keys.values(hashed(frame, columns, side)).view(np.int64)
    is_kept = (values != 0) & (records >= 0)
    entries = (values >> RECORD_BITS << RECORD_BITS | records)[is_kept]
    buckets = ((values[is_kept] & (1 << RECORD_BITS) - 1) * n_buckets >> RECORD_BITS).astype("i4")
    return pa.table([entries, buckets], schema=_SCHEMA)


def _pairs(table: pa.Table, offset: int) -> np.ndarray:
    from nearwise.jobs.match.large.kernels import block_pairs

    return block_pairs(np.sort(table["entry"].to_numpy()), RECORD_BITS, offset, _WINDOW)


def rows_sharing(keys: Keys, anchors: Hashed, table: HashedTable) -> np.ndarray:
    """The rows of a table that share a key with any of these."""
    wanted = np.sort(keys.values(anchors), axis=None)
    return np.flatnonzero(
        np.concatenate(table.map(partial(_are_sharing, keys, wanted[wanted > 0])))
    )


def _are_sharing(keys: Keys, wanted: np.ndarray, read: Hashed) -> np.ndarray:
    from nearwise.jobs.match.large.kernels import have_any

    return have_any(keys.values(read), wanted)
