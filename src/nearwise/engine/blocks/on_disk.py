"""Rows that a Dask worker has no room for, written once to its own folder.

Dask's spilling drops what was used longest ago, which in a pass over all rows is what is needed
next, and it writes a chunk again each time that it drops it.
"""

import os
import sys
import tempfile
import weakref
from pathlib import Path
from typing import Any

import numpy as np


class OnDisk:
    """A matrix that is mapped only while some of its rows are in use. It travels as an array."""

    def __init__(self, rows: np.ndarray) -> None:
        folder = sys.modules["distributed"].get_worker().local_directory
        handle, self._path = tempfile.mkstemp(".rows", "nearwise-", folder)
        weakref.finalize(self, Path(self._path).unlink, missing_ok=True)
        with os.fdopen(handle, "wb") as file:
            np.ascontiguousarray(rows).tofile(file)
        self.shape, self.dtype = rows.shape, rows.dtype

    def __getitem__(self, rows: Any) -> np.ndarray:
        return np.asarray(np.memmap(self._path, self.dtype, "r", shape=self.shape))[rows]

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self[:],)


def put_on_disk(rows: Any) -> Any:
    """`OnDisk` for a dense matrix of numbers, and anything else as it is."""
    is_plain = type(rows) is np.ndarray and rows.size and not rows.dtype.hasobject
    return OnDisk(rows) if is_plain else rows
