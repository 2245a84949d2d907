"""Runs of an index's rows, and how each is searched. None ever changes, so a search needs no lock.

A search gives gaps, the smaller the better: distances, or similarities with a minus sign.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from nearwise.core.devices import engine_device
from nearwise.encode.text.bm25 import Keywords, WordCounts
from nearwise.encode.text.words import Language
from nearwise.engine.lookup import Lookup, ManhattanLookup, ProductLookup, nearest_in
from nearwise.use.indexing.levels import Levels
from nearwise.use.indexing.records import EMPTY, ID, TEXT, column_of, from_bytes, joined, to_bytes
from nearwise.use.votes import Votes

Prepare = Callable[[np.ndarray], Any]
_CODED_CELLS = 1 << 22  # Fewer are searched in a millisecond as they are.
_COPIED_CELLS = 1 << 15  # Fewer are copied out and searched in no time.
_FEW_QUERIES = 4  # For more, one pass over the exact rows is quicker.
_SMALL = 512  # rows, which cost less to copy into one segment than to search apart
# Searching all rows and dropping some pays only if over an eighth are allowed, and if they
# are many more than the answers. Otherwise it is quicker to copy out the allowed ones.
_SPARE, _ROWS_PER_ANSWER = 8, 20


@dataclass(frozen=True, eq=False)
class Segment:
    vectors: np.ndarray
    numbers: np.ndarray
    """The rows' numbers in the index, which never fall. A row's further passages repeat its."""
    records: pa.Table
    """That of a further passage holds only its text."""
    alive: np.ndarray | None = None
    """False for a row that was removed. None if all are there."""
    graph: dict[str, Any] | None = None
    """From a file, until the first search."""
    lookup: Any = None
    words: WordCounts | None = None
    """For BM25. An older file has none, until the first search."""
    _slots: dict[Votes, np.ndarray] = field(default_factory=dict)
    _levels: dict[pa.Field, Levels] = field(default_factory=dict)
    _ids: list[tuple[pd.Index, np.ndarray]] = field(default_factory=list)

    def __len__(self) -> int:
        """The rows that are there, however many passages they have."""
        return int(
            np.count_nonzero(self.is_first if self.alive is None else self.is_first & self.alive)
        )

    @property
    def size(self) -> int:
        """The vectors that are there."""
        return len(self.numbers) if self.alive is None else int(np.count_nonzero(self.alive))

    @cached_property
    def is_first(self) -> np.ndarray:
        """False for a row's further passages."""
        return np.diff(self.numbers, prepend=-1) > 0

    def for_passages(self, marks: np.ndarray) -> np.ndarray:
        """Each passage takes the mark of its row's first."""
        return marks if self.is_first.all() else marks[self.is_first][self.is_first.cumsum() - 1]

    def levels(self, wanted: pa.Field) -> Levels:
        if wanted not in self._levels:
            self._levels[wanted] = Levels.of(column_of(self.records, wanted))
        return self._levels[wanted]

    def slots(self, votes: Votes | None) -> np.ndarray:
        """That of each vector among the `votes`' documents, or -1."""
        if votes is None:
            return np.full(len(self.numbers), -1)
        if (found := self._slots.get(votes)) is None:
            self._slots.clear()  # Those of earlier votes will not be asked for again.
            self._slots[votes] = found = votes.slots_of(self.vectors)
        return found

    @cached_property
    def is_empty(self) -> np.ndarray | None:
        """True for a row that is an empty text. None if there is none."""
        if EMPTY not in self.records.column_names:
            return None
        marks = self.records[EMPTY].fill_null(False).to_numpy()
        return marks if marks.any() else None

    def filled_and_empty(self, allowed: np.ndarray | None) -> tuple[np.ndarray | None, np.ndarray]:
        """The `allowed` rows that are not empty texts, and those that are."""
        if self.is_empty is None:
            return allowed, np.zeros(len(self.numbers), bool)
        if allowed is None:
            return ~self.is_empty, self.is_empty
        return allowed & ~self.is_empty, allowed & self.is_empty

    def counted_words(self, language: Language) -> WordCounts:
        if self.words is not None:
            return self.words
        return WordCounts.of(self.records[TEXT].fill_null("").to_pylist(), language)

    def living_records(self) -> pa.Table:
        """The records, with empty cells for each removed row."""
        if self.alive is None:
            return self.records
        return self.records.take(pa.array(np.arange(len(self.records)), mask=~self.alive))

    def without(self, ids: np.ndarray) -> tuple["Segment", np.ndarray]:
        """The segment without the rows of these ids, and which of the ids it had."""
        if not self._ids:  # Only writers come here, and they hold the index's lock.
            own = self.records[ID]
            known = pd.Index(own.drop_null().to_numpy(), ids.dtype)
            self._ids.append((known, np.flatnonzero(own.is_valid().to_numpy())))
        known, positions = self._ids[0]
        had = (found := known.get_indexer(pd.Index(ids, ids.dtype))) >= 0
        if self.alive is not None:
            had &= self.alive[positions[found]]
        if not had.any():
            return self, had
        alive = np.ones(len(self.numbers), bool) if self.alive is None else self.alive.copy()
        alive[positions[found[had]]] = False
        return replace(self, alive=self.for_passages(alive)), had

    def nearest(
        self, queries: np.ndarray, k: int, allowed: np.ndarray | None, method: "Method"
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gaps and positions of the `k` nearest `allowed` rows, or of all if there are fewer.

        It asks for more rows and drops the others, so a filter costs no recall. Where few rows are
        allowed, or too few came up, those alone are searched, exactly.
        """
        n = len(self.numbers)
        if allowed is None:
            return self.lookup.nearest(queries, min(k, n))
        count = int(np.count_nonzero(allowed))
        if not (k := min(k, count)):
            return np.empty((len(queries), 0)), np.empty((len(queries), 0), np.intp)
        # Enough for k, unless chance falls short by about three standard deviations.
        wanted = int((k + 3 * np.sqrt(k * (1 - count / n))) * n / count) + 1
        gaps, positions = np.empty((len(queries), k)), np.empty((len(queries), k), np.intp)
        short = np.ones(len(queries), bool)
        if _ROWS_PER_ANSWER * wanted < count and _SPARE * count > n:
            found = self.lookup.nearest(queries, wanted)
            passes = allowed[found[1]]
            first = np.arange(len(queries))[:, None], (~passes).argsort(1, kind="stable")[:, :k]
            gaps, positions, short = found[0][first], found[1][first], ~passes[first][:, -1]
        if short.any():
            rest = method.nearest_in(self.vectors, np.flatnonzero(allowed), queries[short], k)
            gaps[short], positions[short] = rest
        return gaps, positions

    def state(self, graph: dict[str, Any] | None) -> dict[str, Any]:
        """All but the vectors. Nothing is kept of a removed row's record."""
        own = {"numbers": self.numbers, "records": to_bytes(self.living_records())}
        words = self.words.state() if self.words and self.alive is None else None
        return own | {"alive": self.alive, "graph": graph, "words": words}

    @classmethod
    def from_state(cls, vectors: np.ndarray, state: dict[str, Any]) -> "Segment":
        numbers, records, alive = state["numbers"], from_bytes(state["records"]), state["alive"]
        if {len(numbers), len(records), len(numbers if alive is None else alive)} != {len(vectors)}:
            raise ValueError("the parts of its index differ in length")
        words = WordCounts.from_state(own, len(numbers)) if (own := state.get("words")) else None
        return cls(vectors, numbers, records, alive, state["graph"], words=words)


def merged(segments: Sequence[Segment]) -> Segment:
    """One segment of the rows that are still there."""
    if len(segments) == 1 and segments[0].alive is None:
        return segments[0]
    parts = [
        (s.vectors, s.numbers, s.records)
        if s.alive is None
        else (s.vectors[s.alive], s.numbers[s.alive], s.records.filter(s.alive))
        for s in segments
    ]
    vectors, numbers, records = zip(*parts, strict=True)
    whole = Segment(np.concatenate(vectors), np.concatenate(numbers), joined(records))
    if len(words := [s.words for s in segments if s.words]) < len(segments):
        return whole
    kept = end_to_end(segments, [s.alive for s in segments])
    return replace(whole, words=WordCounts.joined(words, kept))


def end_to_end(segments: Sequence[Segment], marks: Sequence[np.ndarray | None]) -> np.ndarray:
    """One mark for each row of all the segments, where None marks a whole segment."""
    pairs = zip(segments, marks, strict=True)
    return np.concatenate([np.ones(len(s.numbers), bool) if m is None else m for s, m in pairs])


def tidied(segments: Sequence[Segment]) -> list[Segment]:
    """Each is over twice the next in size, so there are few, and a row is seldom moved."""
    runs: list[list[Segment]] = []
    for segment in filter(len, segments):
        runs.append([segment])
        while len(runs) > 1 and _size(runs[-2]) <= max(2 * _size(runs[-1]), _SMALL):
            runs[-2:] = [runs[-2] + runs[-1]]
    return [
        run[0] if len(run) == 1 and 2 * run[0].size > len(run[0].numbers) else merged(run)
        for run in runs
    ]


def _size(segments: list[Segment]) -> int:
    return sum(segment.size for segment in segments)


def located(segments: Sequence[Segment], numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The segment of each row number, or -1 if that row is gone, and its position there."""
    owners, positions = np.full(numbers.shape, -1), np.zeros(numbers.shape, np.intp)
    for owner, segment in enumerate(segments):
        own = np.minimum(np.searchsorted(segment.numbers, numbers), len(segment.numbers) - 1)
        is_here = segment.numbers[own] == numbers
        if segment.alive is not None:
            is_here &= segment.alive[own]
        owners[is_here], positions[is_here] = owner, own[is_here]
    return owners, positions


class _ProductGaps(ProductLookup):
    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        products, rows = super().nearest(queries, k)
        return -products, rows


class _CodedProductGaps:
    """For many rows that stay. It answers a few queries sooner, and just as exactly."""

    def __init__(self, rows: np.ndarray, n_jobs: int | None) -> None:
        from nearwise.engine.cpu.codes import Codes

        self.rows, self._codes, self._n_jobs = rows, Codes(rows, n_jobs), n_jobs

    @cached_property
    def _for_many(self) -> _ProductGaps:
        """It takes three times the memory of the rows, which lone queries never need."""
        return _ProductGaps(self.rows.astype(float), partial(Lookup, n_jobs=self._n_jobs))

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        if len(queries) <= _FEW_QUERIES and all(found := [self._codes.best(q, k) for q in queries]):
            products, rows = map(np.array, zip(*found, strict=True))
            return -products, rows
        return self._for_many.nearest(queries, k)


class Method(NamedTuple):
    """The settings of an `Index`."""

    is_similarity: bool
    is_manhattan: bool
    approximate: bool
    target_recall: float
    n_probes: int | None
    n_jobs: int | None
    device: Any
    keywords: Keywords | None
    """None unless they are scored."""

    def exact(self, E: np.ndarray) -> Any:
        kind = ManhattanLookup if self.is_manhattan else Lookup
        return self._lookup(E.astype(float, copy=False), partial(kind, n_jobs=self.n_jobs))

    def nearest_in(
        self, E: np.ndarray, positions: np.ndarray, queries: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """An exact search of the rows at these `positions`, which are at least `k`."""
        is_small = len(positions) * E.shape[1] <= _COPIED_CELLS
        if is_small or len(queries) > _FEW_QUERIES or self.is_manhattan:
            return nearest_in(E, positions, queries, k, self.exact)
        from nearwise.engine.cpu.scattered import nearest_at

        found = [nearest_at(E, positions, q, k, by_product=self.is_similarity) for q in queries]
        gaps, rows = map(np.array, zip(*found, strict=True))
        return gaps, rows

    def prepared(self, segment: Segment) -> Segment:
        if segment.lookup is not None:
            return segment
        E = segment.vectors
        if self.approximate:
            lookup = self._lookup(E, self._approximate(segment.graph))
        elif (device := engine_device(self.device)) is not None:
            from nearwise.engine.torch.search import TorchLookup

            lookup = self._lookup(E.astype(float, copy=False), partial(TorchLookup, device=device))
        elif self.is_similarity and E.size >= _CODED_CELLS:
            lookup = _CodedProductGaps(E, self.n_jobs)
        else:
            lookup = self.exact(E)
        # The lookup's own copy of the rows spares a second one.
        vectors = lookup.rows if lookup.rows.dtype == E.dtype else E
        words = segment.counted_words(self.keywords.language) if self.keywords else None
        return replace(segment, vectors=vectors, graph=None, lookup=lookup, words=words)

    def _approximate(self, graph: dict[str, Any] | None) -> Prepare:
        from nearwise.engine.approximate import CellLookup, GraphLookup

        if self.n_probes is not None:
            return partial(CellLookup, n_jobs=self.n_jobs, n_probes=self.n_probes)
        return partial(GraphLookup, n_jobs=self.n_jobs, target=self.target_recall, saved=graph)

    def _lookup(self, E: np.ndarray, prepare: Prepare) -> Any:
        if self.is_similarity:
            return _ProductGaps(E.astype(float, copy=False), prepare)
        return prepare(E)


def graph_of(segment: Segment) -> dict[str, Any] | None:
    """What a file must hold, so that the segment's lookup need not be built again."""
    lookup = segment.lookup._lookup if isinstance(segment.lookup, ProductLookup) else segment.lookup
    return lookup.state() if hasattr(lookup, "state") else segment.graph
