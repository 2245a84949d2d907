"""A fit's search and comparisons, kept for the call that follows it, which has the same table.

They are only numbers, and are neither saved nor copied with the matcher.
"""

from hashlib import blake2b
from typing import Any
from weakref import WeakKeyDictionary

from nearwise.jobs.match.candidates import Candidates, Searched
from nearwise.jobs.match.records import Records, Sheet

_kept: WeakKeyDictionary[Any, tuple[bytes, Searched]] = WeakKeyDictionary()


def keep_search(matcher: Any, sheet: Sheet, records: Records, candidates: Candidates) -> None:
    _kept[matcher] = _digest(sheet, records, candidates), candidates.searched


def reuse_search(matcher: Any, sheet: Sheet, records: Records, candidates: Candidates) -> None:
    """Only once, so that the memory is free again."""
    digest, searched = _kept.pop(matcher, (None, None))
    if searched and digest == _digest(sheet, records, candidates):
        candidates.searched = searched


def _digest(sheet: Sheet, records: Records, candidates: Candidates) -> bytes:
    digest = blake2b(repr((records.columns, records.sizes, candidates.count)).encode())
    digest.update(b"" if records.sources is None else records.sources.tobytes())
    for part in records.of_rows, records.trigram_weights, *(own.counts for own in records.values):
        digest.update(part.tobytes())
    for cells in sheet.cells:
        digest.update(cells.ids.tobytes())
        for buffer in filter(None, cells.text.buffers()):
            digest.update(buffer)
    return digest.digest()
