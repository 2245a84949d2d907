"""All rows of an index at one moment, and the searches among them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nearwise.core.memory import require_memory
from nearwise.core.workers import spans
from nearwise.encode.text.bm25 import BM25
from nearwise.engine.lookup import check_spread, nearest_of
from nearwise.use.hybrid import Collection, Queries
from nearwise.use.indexing import column_types, records
from nearwise.use.indexing.filters import key_of, passing, read_where
from nearwise.use.indexing.inputs import Rows
from nearwise.use.indexing.records import CUT, ID, METADATA, TEXT
from nearwise.use.indexing.segments import (
    Method,
    Segment,
    end_to_end,
    graph_of,
    located,
    merged,
    tidied,
)

Answers = tuple[np.ndarray, np.ndarray]
"""The gaps and the row numbers for each query, the best first."""
Allowed = list[np.ndarray | None]
_KEPT_FILTERS = 32  # Each takes a byte for each row.
_FIRST_DEPTH = 32  # A search within a radius starts small, and asks again for four times as many.


@dataclass(frozen=True, eq=False)
class Contents:
    segments: tuple[Segment, ...] = ()
    schema: pa.Schema = pa.schema([])  # noqa: RUF009  (it is immutable)
    """The columns of all records that were ever added."""
    width: int | None = None
    n_added: int = 0
    has_ids: bool = False
    """Whether the user has given any. Until then, a row's id is its number."""
    is_prepared: bool = False
    names: tuple[str, ...] | None = None
    """Those of the coordinates, if they came as a data frame and there is no metric."""

    @cached_property
    def n_rows(self) -> int:
        return sum(map(len, self.segments))

    @property
    def id_kind(self) -> pa.DataType | None:
        return self.schema.field(ID).type if self.n_added else None

    def check_width(self, E: np.ndarray) -> None:
        if self.width not in (None, E.shape[1]):
            raise ValueError(
                f"These rows have {E.shape[1]} columns, but those in the index have {self.width}."
            )

    def added(self, rows: Rows, table: pa.Table) -> "Contents":
        """`table` has a record for each row."""
        self.check_width(rows.E)
        n_added, table = self.n_added + len(table), rows.records(table)
        records.check_same_form(self.schema, table.schema)
        schema = column_types.widened(self.schema, self.segments, table)
        new = Segment(rows.E, self.n_added + rows.owners, table, words=rows.words)
        segments = column_types.conformed((*self.segments, new), schema)
        return replace(
            self, segments=segments, schema=schema, width=rows.E.shape[1], n_added=n_added
        )

    def without(self, ids: pa.Array) -> tuple["Contents", np.ndarray]:
        """The contents without the rows of these ids, and which of the ids were there."""
        values = ids.to_numpy(zero_copy_only=False)
        found = [segment.without(values) for segment in self.segments]
        known = np.any([np.zeros(len(ids), bool), *(had for _, had in found)], axis=0)
        return replace(self, segments=tuple(segment for segment, _ in found)), known

    def settled(self, method: Method) -> "Contents":
        """After a change. Once searches have begun, the writer does the work that they need."""
        contents = replace(self, segments=tuple(tidied(self.segments)), is_prepared=False)
        return contents._each_prepared(method) if self.is_prepared else contents

    def prepared(self, method: Method) -> "Contents":
        if not self.segments or any(segment.graph for segment in self.segments):
            return self._each_prepared(method)
        return replace(self, segments=(merged(self.segments),))._each_prepared(method)

    def _each_prepared(self, method: Method) -> "Contents":
        return replace(self, segments=tuple(map(method.prepared, self.segments)), is_prepared=True)

    @cached_property
    def _bm25(self) -> list[BM25]:
        """The first search by keywords puts it here."""
        return []

    @cached_property
    def _numbers(self) -> np.ndarray:
        """The row number of each passage, including the removed ones."""
        return np.concatenate([segment.numbers for segment in self.segments])

    def _collection(self, queries: Queries, allowed: Allowed, method: Method) -> Collection:
        if method.keywords and not self._bm25:
            words = [segment.counted_words(method.keywords.language) for segment in self.segments]
            self._bm25.append(
                BM25(words, method.keywords, end_to_end(self.segments, self.allowed()))
            )
        return Collection(
            [segment.vectors for segment in self.segments],
            lambda E, k: self._by_vectors(E, k, allowed, method)[1],
            self._numbers,
            np.concatenate([segment.slots(queries.votes) for segment in self.segments]),
            self._bm25[0] if self._bm25 else None,
            None if all(own is None for own in allowed) else end_to_end(self.segments, allowed),
        )

    def _is_hybrid(self, queries: Queries) -> bool:
        """Whether a score is more than that of one vector."""
        return queries.texts is not None or queries.bonuses is not None or self.has_passages

    @property
    def has_passages(self) -> bool:
        return CUT in self.schema.names

    def allowed(self, where: Mapping[str, Any] | None = None) -> Allowed:
        """For each segment, the rows that are there and pass, or None for all."""
        if where is None or not (conditions := read_where(where)):
            return [segment.alive for segment in self.segments]
        if (known := self._filters.get(key := key_of(conditions, self.schema))) is not None:
            return known
        marks = (passing(segment, self.schema, conditions) for segment in self.segments)
        pairs = zip(marks, self.allowed(), strict=True)
        allowed: Allowed = [own if alive is None else own & alive for own, alive in pairs]
        if len(self._filters) >= _KEPT_FILTERS:
            self._filters.clear()
        if key is not None:
            self._filters[key] = allowed
        return allowed

    @cached_property
    def _filters(self) -> dict[str | None, Allowed]:
        """Testing every row takes longer than an approximate search, and filters recur."""
        return {}

    def nearest(self, queries: Queries, k: int, allowed: Allowed, method: Method) -> Answers:
        """There are fewer than `k` answers if fewer rows are allowed.

        An empty text lies amid all texts, where it would beat good answers. So it comes last.
        """
        if all(segment.is_empty is None for segment in self.segments):
            return self._nearest(queries, k, allowed, method)
        pairs = zip(self.segments, allowed, strict=True)
        filled, empty = map(list, zip(*(s.filled_and_empty(own) for s, own in pairs), strict=True))
        first = self._nearest(queries, k, filled, method)
        if not (lacking := k - first[0].shape[1]):
            return first
        last = self._nearest(queries, lacking, empty, method)
        gaps, numbers = map(np.hstack, zip(first, last, strict=True))
        return np.maximum.accumulate(gaps, axis=1), numbers

    def _nearest(self, queries: Queries, k: int, allowed: Allowed, method: Method) -> Answers:
        m, k = len(queries.E), min(k, self.n_rows)
        require_memory(48 * m * k, f"{k} answers to {m} queries", "Search in batches.")
        if not k:
            return np.empty((m, 0)), np.empty((m, 0), np.intp)
        if self._is_hybrid(queries):
            return self._by_whole_score(queries, k, allowed, method)
        gaps, positions = self._by_vectors(queries.E, k, allowed, method)
        return gaps, self._numbers[positions]

    def _by_vectors(self, E: np.ndarray, k: int, allowed: Allowed, method: Method) -> Answers:
        """The gaps, and the positions among the passages of all the segments."""
        answers, start = [], 0
        for segment, own in zip(self.segments, allowed, strict=True):
            gaps, positions = segment.nearest(E, k, own, method)
            answers.append((gaps, start + positions))
            start += len(segment.numbers)
        return nearest_of(answers, k)

    def _by_whole_score(
        self, queries: Queries, k: int, allowed: Allowed, method: Method
    ) -> Answers:
        pairs = zip(self.segments, allowed, strict=True)
        count = sum(
            np.count_nonzero(s.is_first if own is None else s.is_first & own) for s, own in pairs
        )
        if not (k := min(k, int(count))):
            return np.empty((len(queries.E), 0)), np.empty((len(queries.E), 0), np.intp)
        scores, positions = self._collection(queries, allowed, method).search(queries, k)
        return -scores, self._numbers[positions]

    def best_passages(
        self, queries: Queries, askers: np.ndarray, numbers: np.ndarray, method: Method
    ) -> list[str]:
        """The text that gives each of these rows its score for its query."""
        if not len(numbers):
            return []
        collection = self._collection(queries, self.allowed(), method)
        texts = [records.column_of(s.records, self.schema.field(TEXT)) for s in self.segments]
        chunks = [chunk for own in texts for chunk in getattr(own, "chunks", [own])]
        positions = collection.rescored(queries, askers, numbers)[1]
        whole = pa.chunked_array(chunks)
        return [whole[position].as_py() for position in positions.tolist()]

    def are_empty(self, numbers: np.ndarray) -> np.ndarray:
        """Whether each of the rows with these numbers is an empty text."""
        own = [s.numbers[s.is_empty] for s in self.segments if s.is_empty is not None]
        return np.isin(numbers, np.concatenate([np.empty(0, np.intp), *own]))

    def coordinates(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of the rows with these numbers, and whether each of them is there."""
        owners, positions = located(self.segments, numbers)
        E = np.zeros((*numbers.shape, self.width or 0))
        for owner, segment in enumerate(self.segments):
            check_spread(segment.vectors)
            E[owners == owner] = segment.vectors[positions[owners == owner]]
        return E, owners >= 0

    def reranked(self, queries: Queries, given: np.ndarray, k: int, method: Method) -> Answers:
        """The best `k` of the row numbers that are `given` for each query. -1 is no row."""
        if given.dtype.kind not in "iu" or given.ndim != 2 or len(given) != len(queries.E):
            raise ValueError(
                "candidates must be a 2D array of row numbers, with one list for each of the "
                f"{len(queries.E)} queries."
            )
        if k > given.shape[1]:
            raise ValueError(f"k={k} is more than the {given.shape[1]} candidates of each query.")
        if given.min() < -1 or given.max() >= self.n_added or not self.n_added:
            raise ValueError(
                f"candidates must be -1 or among the {self.n_added} rows of the index."
            )
        numbers = np.sort(given.astype(np.intp), axis=1)
        numbers[:, 1:][numbers[:, 1:] == numbers[:, :-1]] = -1
        gaps = self._gaps_to(queries, numbers, method)
        numbers[np.isinf(gaps)] = -1
        order = np.lexsort((gaps, self.are_empty(numbers), numbers < 0))[:, :k]
        gaps = np.maximum.accumulate(np.take_along_axis(gaps, order, 1), axis=1)
        return gaps, np.take_along_axis(numbers, order, 1)

    def _gaps_to(self, queries: Queries, numbers: np.ndarray, method: Method) -> np.ndarray:
        """From each query to the rows of its `numbers`. One that is not there is infinitely far."""
        if self._is_hybrid(queries) and self.segments:
            gaps, is_there = np.full(numbers.shape, np.inf), located(self.segments, numbers)[0] >= 0
            collection = self._collection(queries, self.allowed(), method)
            gaps[is_there] = -collection.rescored(
                queries, is_there.nonzero()[0], numbers[is_there]
            )[0]
            return gaps
        gaps, cells = np.empty(numbers.shape), numbers.shape[1] * queries.E.shape[1]
        for block in spans(len(numbers), 1 + (1 << 20) // cells):
            (near, is_there), asked = self.coordinates(numbers[block]), queries.E[block, None]
            if method.is_similarity:
                own = -np.vecdot(near, asked)
            else:
                own = np.linalg.norm(near - asked, 1 if method.is_manhattan else None, axis=2)
            gaps[block] = np.where(is_there, own, np.inf)
        return gaps

    def listing(
        self, queries: np.ndarray, numbers: np.ndarray, measure: str, values: np.ndarray
    ) -> pd.DataFrame:
        """A row for each answer: its query, its row's id, its `measure`, and the metadata."""
        fields = [pa.field(ID, self.id_kind or pa.int64())]
        fields += [field for field in self.schema if field.name.startswith(METADATA)]
        owners, positions = located(self.segments, numbers)
        parts = [
            [records.column_of(segment.records, field, own) for field in fields]
            for owner, segment in enumerate(self.segments)
            if len(own := pa.array(positions[owners == owner]))
        ]
        ids, *columns = (
            pa.concat_arrays([part[position] for part in parts] or [pa.array([], field.type)])
            for position, field in enumerate(fields)
        )
        if len(parts) > 1:
            order = np.argsort(owners.argsort(kind="stable"))
            ids, *columns = (column.take(order) for column in (ids, *columns))
        first, names = ["query", ID, measure], (f.name.removeprefix(METADATA) for f in fields[1:])
        first += [f"{name} (column)" if name in first else name for name in names]
        table = pa.table([queries, ids, values, *columns], first)
        return table.to_pandas(use_threads=False, integer_object_nulls=True)

    def state(self) -> dict[str, Any]:
        """Removed rows are left out, except where a graph needs their coordinates."""
        pairs = [(segment, graph_of(segment)) for segment in self.segments]
        pairs = [(segment if graph else merged([segment]), graph) for segment, graph in pairs]
        own = {name: vars(self)[name] for name in ("width", "n_added", "has_ids", "names")}
        own["segments"] = [segment.state(graph) for segment, graph in pairs]
        own["schema"] = records.to_bytes(self.schema.empty_table())
        return {"parts": [segment.vectors for segment, _ in pairs], "contents": own}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Contents":
        """Earlier releases wrote only the `parts`, and any texts."""
        if (own := state.get("contents")) is not None:
            parts = zip(state["parts"], own["segments"], strict=True)
            segments = tuple(Segment.from_state(*part) for part in parts)
            schema = records.from_bytes(own["schema"]).schema
            schema = column_types.mended(schema, segments)
            segments = column_types.conformed(segments, schema)
            rest = own["width"], own["n_added"], own["has_ids"]
            return cls(segments, schema, *rest, names=own.get("names"))
        if not state["parts"]:
            return cls()
        E = np.concatenate(state["parts"])
        rows = Rows(E, np.arange(len(E)), {}, state.get("texts"))
        return cls().added(rows, pa.table({ID: rows.owners}))


def within(
    search: Callable[[Any, int], Answers], n_queries: int, k: int | None, limit: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The query, gap and row number of each of at most `k` answers with a gap of at most `limit`.

    Without `k`, it asks for more and more of those queries whose answers all lay within the limit.
    """
    asked, depth, parts = np.arange(n_queries), k or _FIRST_DEPTH, []
    while len(asked):
        gaps, numbers = search(asked, depth)
        is_inside = gaps <= limit
        goes_on = (is_inside.sum(axis=1) == depth) & (k is None)
        rows, ranks = np.nonzero(is_inside & ~goes_on[:, None])
        parts.append((asked[rows], gaps[rows, ranks], numbers[rows, ranks]))
        asked, depth = asked[goes_on], 4 * depth
    queries, gaps, numbers = map(np.concatenate, zip(*parts, strict=True))
    order = queries.argsort(kind="stable")
    return queries[order], gaps[order], numbers[order]
