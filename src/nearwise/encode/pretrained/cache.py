"""Embeddings, gathered in blocks and kept on disk.

A cache that is damaged or cannot be written only costs time.
"""

import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from nearwise.core.folders import cache_folder, keep_private, make_private_folder
from nearwise.core.memory import require_memory
from nearwise.core.parameters import Rule

FOLDER_RULE = Rule(
    lambda v: v is False or isinstance(v, str | os.PathLike | None), "a folder, False or None"
)
_TABLE = "CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB, checksum INTEGER)"


def gathered(noun: str, n: int, blocks: Iterable[tuple[Any, np.ndarray]]) -> np.ndarray:
    """The `n` vectors in one matrix, from blocks of them and their rows, with a progress bar."""
    from nearwise.learn.fitting.display import count_display

    vectors = np.empty((0, 0), np.float32)
    with count_display(f"Embedding {noun}", n) as advance:
        for rows, block in blocks:
            if not len(vectors):
                require_memory(4 * n * block.shape[1], f"{n:,} vectors", "Embed them in parts.")
                vectors = np.empty((n, block.shape[1]), np.float32)
            vectors[rows] = block
            advance(len(block))
    return vectors


def path_for(cache_dir: Any, kind: str, revision: str) -> Path | None:
    """The file for one revision of a model, or None if `cache_dir` turns the cache off."""
    if cache_dir is False:
        return None
    name = sha256(revision.encode()).hexdigest()[:16]
    return Path(cache_dir or cache_folder(kind), f"{name}.sqlite").expanduser()


def read(path: Path | None, keys: list[bytes]) -> dict[bytes, bytes]:
    """Those of the entries that are there and whole."""
    found = {}
    if path is not None:
        with _ignoring_faults(path), _opened(path) as database:
            for key in keys:
                query = "SELECT value, checksum FROM entries WHERE key = ?"
                for value, checksum in database.execute(query, [key]):
                    if isinstance(value, bytes) and zlib.crc32(key + value) == checksum:
                        found[key] = value
    return found


def write(path: Path | None, entries: Mapping[bytes, bytes]) -> None:
    """Add all of the entries or none."""
    if path is not None:
        with _ignoring_faults(path), _opened(path) as database:
            rows = [(key, value, zlib.crc32(key + value)) for key, value in entries.items()]
            database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    make_private_folder(path.parent)
    with suppress(FileExistsError):  # SQLite would create it for all to read.
        path.touch(mode=0o600, exist_ok=False)
    keep_private(path)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(_TABLE)
        yield database


@contextmanager
def _ignoring_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError):
        pass  # It is read-only, full, locked or another user's.
    except sqlite3.DatabaseError:
        with suppress(OSError):  # It is damaged, so the next write starts it again.
            path.unlink()
