"""Which kind of search an index uses for a segment.

Each gives gaps, which are smaller for better rows: distances, or similarities with a minus sign.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearwise.core.devices import engine_device
from nearwise.engine.lookup import Lookup, ManhattanLookup, ProductLookup
from nearwise.use.indexing.records import TEXT
from nearwise.use.indexing.segments import Prepare, Segment


class _ProductGaps(ProductLookup):
    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        products, rows = super().nearest(queries, k)
        return -products, rows


class Method(NamedTuple):
    """The settings of an `Index`."""

    is_similarity: bool
    is_manhattan: bool
    approximate: bool
    target_recall: float
    n_probes: int | None
    n_jobs: int | None
    device: Any

    def exact(self, E: np.ndarray) -> Any:
        kind = ManhattanLookup if self.is_manhattan else Lookup
        return self._lookup(E.astype(float, copy=False), partial(kind, n_jobs=self.n_jobs))

    def prepared(self, segment: Segment) -> Segment:
        if segment.lookup is not None:
            return segment
        E = segment.vectors
        if self.approximate:
            lookup = self._lookup(E, self._approximate(segment.graph))
        elif (device := engine_device(self.device)) is not None:
            from nearwise.engine.torch.search import TorchLookup

            lookup = self._lookup(E.astype(float, copy=False), partial(TorchLookup, device=device))
        else:
            lookup = self.exact(E)
        # The lookup's own copy of the rows spares a second one.
        vectors = lookup.rows if lookup.rows.dtype == E.dtype else E
        words = segment.counted_words() if TEXT in segment.records.column_names else None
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
