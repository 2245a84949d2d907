"""Scores for pairs of a large table's records. Each batch of them is read as a small table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from nearwise.engine.blocks.partitions import Frame, Partitioned
from nearwise.engine.blocks.shuffle import BUCKET, regroup
from nearwise.jobs.match.candidates import Candidates, stable_order
from nearwise.jobs.match.cells import TEXT
from nearwise.jobs.match.columns import Column, columns_of
from nearwise.jobs.match.distance import Distance, Scorer
from nearwise.jobs.match.large.hashing import as_text
from nearwise.jobs.match.large.joins import KeyPairs
from nearwise.jobs.match.records import Numbering, Sheet, read_sheet, records_of
from nearwise.supervise.sampling import linked_groups

_BATCH_CELLS, _MOST_PAIRS = 250_000, 25_000  # Larger batches are no quicker, and take more memory.


class Comparer(NamedTuple):
    """All that a fitted matcher needs to score the records of any tables."""

    distance: Distance
    columns: list[Column]
    counts: dict[str, Any]
    n_candidates: int
    sides: int

    def scorer(self, sheet: Sheet, labels: np.ndarray | None, sources: np.ndarray | None) -> Scorer:
        records = records_of(sheet, self.columns, self.counts, labels, sources)
        return Scorer(self.distance, records, Candidates(records, self.n_candidates), self.sides)


@dataclass(frozen=True)
class BatchScorer:
    """As a `Scorer`. Any rivals of a pair are sought among the records of its batch."""

    comparer: Comparer
    tables: list[Frame]
    records: Numbering
    candidates: KeyPairs

    @property
    def distance(self) -> Distance:
        return self.comparer.distance

    def log_odds(self, pairs: np.ndarray) -> np.ndarray:
        return self._of_batches(Scorer.log_odds, pairs)

    def cosines(self, pairs: np.ndarray) -> np.ndarray:
        return self._of_batches(Scorer.cosines, pairs)

    def _of_batches(self, measure: Callable[..., np.ndarray], pairs: np.ndarray) -> np.ndarray:
        if not len(pairs):
            return np.empty(0, np.float32)
        columns, records = self.comparer.columns, self.records
        # Pairs that share records go together, so that most rows are read only once.
        order = stable_order(linked_groups(pairs, len(records))[pairs[:, 0]])
        size = min(_MOST_PAIRS, 1000 + _BATCH_CELLS // len(columns))
        batches, wanted = [], []
        for own in np.array_split(order, 1 + len(order) // size):
            members, ends = np.unique(pairs[own], return_inverse=True)
            n_first = int(np.searchsorted(members, records.sizes[0]))
            sources = None if records.sources is None else records.sources[members]
            batches.append((ends.reshape(-1, 2).astype(np.int32), n_first, sources))
            wanted.append(members)
        members = np.concatenate(wanted)
        buckets = np.repeat(np.arange(len(wanted), dtype=np.int32), list(map(len, wanted)))
        by_row = stable_order(rows := records.rows[members])
        rows, extras = rows[by_row], (members[by_row].astype(np.int32), buckets[by_row])
        work, parted = [], list(map(Partitioned.of, self.tables))
        cuts = [0, np.searchsorted(rows, len(parted[0])), len(rows)]
        for side, table in enumerate(parted):
            span, shift = slice(*cuts[side : side + 2]), side * len(parted[0])
            tasks = table.tasks(rows[span] - shift, *(extra[span] for extra in extras))
            work += [(task, partial(_texts, columns, side)) for task in tasks]
        consume = partial(_measured, self.comparer, measure)
        scores = np.empty(len(pairs), np.float32)
        parts = regroup(work, _schema(columns), consume, batches, parted)
        scores[order] = np.concatenate(parts)
        return scores


def _schema(columns: list[Column]) -> pa.Schema:
    texts = {f"c{number}": TEXT for number in range(len(columns))}
    return pa.schema(texts | {"record": pa.int32(), BUCKET: pa.int32()})


def _texts(
    columns: list[Column], side: int, frame: pd.DataFrame, _: np.ndarray, *extras: np.ndarray
) -> pa.Table:
    texts = [as_text(own, len(frame)) for own in columns_of(frame, columns, side)]
    return pa.table([*texts, *extras], schema=_schema(columns))


def _measured(
    comparer: Comparer,
    measure: Callable[..., np.ndarray],
    table: pa.Table,
    batch: tuple[np.ndarray, int, np.ndarray | None],
) -> np.ndarray:
    (pairs, n_first, sources), table = batch, table.sort_by("record")
    names = [f"c{number}" for number in range(len(comparer.columns))]
    columns = [c._replace(left=n, right=n) for c, n in zip(comparer.columns, names, strict=True)]
    frame = pd.DataFrame(
        {name: pd.array(table[name].cast(TEXT), "string[pyarrow]") for name in names}
    )
    frames = [own for own in (frame[:n_first], frame[n_first:]) if len(own)]
    scorer = comparer._replace(columns=columns).scorer(
        read_sheet(frames, columns), sources, sources
    )
    return measure(scorer, scorer.records.of_rows[pairs])
