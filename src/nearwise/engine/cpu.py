"""The engine for rows in this process's memory.

Work is cut into blocks by the data's size alone, and every sum is taken in one fixed order, so
the number of threads never changes a result.
"""

from __future__ import annotations

import operator
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.utils.extmath import row_norms

from nearwise.engine import edge_kernels
from nearwise.engine.grids import grids, sweep
from nearwise.engine.interface import Among, EdgeList, Edges, Grid, Loss, as_pairs
from nearwise.engine.search import NO_ROW, nearest_among, others_within
from nearwise.engine.simd import padded_rows
from nearwise.engine.sketch import Frame
from nearwise.engine.tiles import Points
from nearwise.engine.workers import Workers, spans

_BLOCK_WORK = 1 << 21  # edges times columns, with some fixed work per edge

# Impostors are sampled once they pass both of these.
IMPOSTORS_IN_ALL, IMPOSTORS_PER_ROW = 4_000_000, 200


class CpuEngine:
    """See `Engine`."""

    def __init__(self, Z: np.ndarray, labels: np.ndarray, dtype: Any, workers: Workers) -> None:
        self.labels = labels
        self._Z = np.ascontiguousarray(Z, dtype)
        self._workers = workers
        n, d = Z.shape
        self._row_blocks = spans(n, max(-(-n // 16), 256, (1 << 17) // d))
        self._L = np.empty((0, d))
        self._swept: tuple[tuple[Any, ...], float, np.ndarray] | None = None

    def nearest(
        self, L: np.ndarray, k: int, among: Among = "all", previous: EdgeList | None = None
    ) -> EdgeList:
        self._embed(L)
        bounds = None if previous is None else self._longest(previous) * (1 + 1e-6)
        points = self._points(bounds, shorten=among != "same")
        heads = nearest_among(points, self.labels, among, k, bounds, self._workers)
        found = heads != NO_ROW
        return self._in_blocks(found.sum(axis=1), heads[found], np.ones(len(heads)))

    def impostors(
        self,
        L: np.ndarray,
        targets: EdgeList,
        slack: float,
        previous: EdgeList | None = None,
        most: int | None = None,
    ) -> EdgeList:
        self._embed(L)
        bounds = (1 + self._longest(targets)) * (1 + slack)
        n, points = len(bounds), self._points(bounds, shorten=True)
        rates, limit = np.ones(n), max(IMPOSTORS_IN_ALL, IMPOSTORS_PER_ROW * n)
        pairs: list[np.ndarray] | None
        if most:
            heads = nearest_among(points, self.labels, "other", most, bounds, self._workers)
            found = heads != NO_ROW
            pairs = [np.column_stack([np.nonzero(found)[0].astype(np.int32), heads[found]])]
        else:
            pairs = others_within(points, self.labels, bounds, rates, limit, self._workers)
        if pairs is None:
            rates = self._sampling_rates(bounds, limit / 2)
            pairs = others_within(points, self.labels, bounds, rates, np.inf, self._workers)
            assert pairs is not None

        def near_misses(edges: Edges) -> np.ndarray:
            kept = np.empty((len(edges.heads), 2), np.int32)
            D = self._measure(edges)
            return kept[
                : edge_kernels.list_near_misses(*edges[:3], D, bounds, 1 + slack, rates, kept)
            ]

        pairs = [*map(as_pairs, targets), *pairs, *self._workers.map(near_misses, previous or [])]
        return self._in_blocks(*_sort_by_anchor(pairs, n), 1 / rates)

    def grids(self, n_heads: int) -> EdgeList:
        return grids(len(self._Z), min(n_heads, len(self._Z)), self._Z.shape[1])

    def value(self, L: np.ndarray, edges: EdgeList, loss: Loss) -> float:
        self._embed(L)
        if isinstance(edges[0], Grid):
            return self._sweep(edges, loss, None)[0]
        return sum(self._workers.map(lambda block: loss(self._measure(block), block)[0], edges))

    def evaluate(self, L: np.ndarray, edges: EdgeList, loss: Loss) -> tuple[float, np.ndarray]:
        self._embed(L)
        if isinstance(edges[0], Grid):
            return self._sweep(edges, loss, self._Z)
        value, F = self.forces(L, edges, loss)
        return value, 2 * self._times_rows(F)

    def forces(self, L: np.ndarray, edges: EdgeList, loss: Loss) -> tuple[float, np.ndarray]:
        self._embed(L)
        E, F, n = self._E, self._F, len(self._E)

        def push_anchors(block: Edges) -> tuple[float, np.ndarray, np.ndarray]:
            value, weights = loss(self._measure(block), block)
            active = np.empty((len(weights), 2), np.int32)
            F[block.rows] = 0
            count = edge_kernels.push_anchors(F, E, *block[:3], weights, active)
            return value, active[:count], weights[:count]

        def push_heads(rows: slice) -> None:
            for _, active, weights in blocks:
                edge_kernels.push_heads(F, E, active, weights, rows.start, rows.stop)

        blocks = self._workers.map(push_anchors, edges)
        # Each thread owns a run of rows, so it needs neither a lock nor its own copy of F.
        self._workers.map(push_heads, spans(n, -(-n // min(self._workers.count, len(edges)))))
        return sum(block[0] for block in blocks), F[:, : len(L)]

    def lengths(self, L: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        D = np.empty(len(pairs))

        def directly(block: slice) -> None:
            D[block] = row_norms(self._differences(pairs[block]) @ narrow.T, squared=True)

        def from_embedded(block: slice) -> None:
            edge_kernels.measure_pairs(self._E, pairs[block], D[block])

        if len(pairs) <= len(self._Z):
            narrow = L.astype(self._Z.dtype)
            self._workers.map(directly, self._pair_blocks(len(pairs)))
        else:
            self._embed(L)
            self._workers.map(from_embedded, spans(len(pairs), _BLOCK_WORK // (len(L) + 32)))
        return D

    def gradient(self, L: np.ndarray, pairs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        def directly(block: slice) -> np.ndarray:
            U = self._differences(pairs[block])
            return (U @ L.astype(U.dtype).T * weights[block, None].astype(U.dtype)).T @ U

        n = len(self._Z)
        if len(pairs) <= n:
            return 2 * sum(
                self._workers.map(directly, self._pair_blocks(len(pairs))), np.zeros(L.shape)
            )
        self._embed(L)
        self._F[:] = 0
        self._workers.map(
            lambda rows: edge_kernels.push_pairs(
                self._F, self._E, pairs, weights, rows.start, rows.stop
            ),
            spans(n, -(-n // self._workers.count) if len(pairs) * len(L) > _BLOCK_WORK else n),
        )
        return 2 * self._times_rows(self._F[:, : len(L)])

    def _differences(self, pairs: np.ndarray) -> np.ndarray:
        return self._Z.take(pairs[:, 0], axis=0) - self._Z.take(pairs[:, 1], axis=0)

    def _pair_blocks(self, count: int) -> list[slice]:
        return spans(count, max(-(-count // 16), 256, (1 << 17) // self._Z.shape[1]))

    def scatter(self, edges: EdgeList) -> np.ndarray:
        count = sum(len(block.heads) for block in edges)
        identity = np.eye(self._Z.shape[1])
        _, gradient = self.evaluate(identity, edges, lambda D, _: (0.0, np.ones_like(D)))
        return (gradient + gradient.T) / (4 * count)

    def _sweep(self, edges: EdgeList, loss: Loss, Z: np.ndarray | None) -> tuple[float, np.ndarray]:
        # A solver often asks again about the point that it has just reached, and a sweep is dear.
        asked = edges, loss, self._L
        if self._swept and all(map(operator.is_, asked, self._swept[0])):
            return self._swept[1], 2 * self._swept[2]
        E, value, gradient = self._E[:, : len(self._L)], 0.0, np.zeros(self._L.shape)
        for batch in spans(len(edges), max(self._workers.count, (1 << 22) // gradient.size)):
            for part, slope in self._workers.map(lambda g: sweep(E, g, loss, Z), edges[batch]):
                value += part
                gradient += slope
        self._swept = None if Z is None else (asked, value, gradient)
        return value, 2 * gradient

    def _embed(self, L: np.ndarray) -> None:
        L = L.astype(self._Z.dtype)
        if np.array_equal(L, self._L):
            return
        if L.shape != self._L.shape:
            self._E, self._F = (padded_rows(len(self._Z), len(L), L.dtype) for _ in range(2))
        self._L = L
        self._workers.map(
            lambda rows: np.matmul(self._Z[rows], L.T, out=self._E[rows, : len(L)]),
            self._row_blocks,
        )

    def _times_rows(self, F: np.ndarray) -> np.ndarray:
        """``F.T @ Z``, with the blocks' products added in float64."""
        product = np.zeros((F.shape[1], self._Z.shape[1]))
        for columns in spans(self._Z.shape[1], 512):
            for part in self._workers.map(
                lambda rows, columns=columns: F[rows].T @ self._Z[rows, columns],  # type: ignore[misc]
                self._row_blocks,
            ):
                product[:, columns] += part
        return product

    def _points(self, bounds: np.ndarray | None, *, shorten: bool) -> Points:
        E = self._E[:, : len(self._L)]
        frame = Frame.around(E)
        return (frame.shortened(E, bounds) if shorten else frame).points(self._E, self._workers)

    def _measure(self, edges: Edges) -> np.ndarray:
        D = np.empty(len(edges.heads), self._E.dtype)
        edge_kernels.measure(self._E, *edges[:3], D)
        return D

    def _longest(self, edges: EdgeList) -> np.ndarray:
        """Each anchor's largest squared edge length, or -inf if it has no edge."""

        def longest(block: Edges) -> np.ndarray:
            lengths = np.full(len(block.starts) - 1, -np.inf)
            joined = np.diff(block.starts) > 0
            lengths[joined] = np.maximum.reduceat(self._measure(block), block.starts[:-1][joined])
            return lengths

        return np.concatenate(self._workers.map(longest, edges))

    def _sampling_rates(self, bounds: np.ndarray, total: float) -> np.ndarray:
        """The share of its impostors that each row may keep, from a count among a few rows."""
        n, E = len(bounds), self._E
        probes = np.arange(0, n, -(-n // 512), dtype=np.int32)

        def estimate(rows: slice) -> np.ndarray:
            size = rows.stop - rows.start
            D = np.empty((size, len(probes)), E.dtype)
            starts = np.arange(size + 1) * len(probes)
            edge_kernels.measure(E, rows.start, starts, np.tile(probes, size), D.ravel())
            hits = (bounds[rows, None] >= D) & (self.labels[rows, None] != self.labels[probes])
            return hits.mean(axis=1) * n

        counts = np.concatenate(self._workers.map(estimate, spans(n, 512)))
        # Powers of two, so that most rows keep their sample from one search to the next.
        return 0.5 ** np.ceil(np.log2(np.maximum(counts * n / total, 1)))

    def _in_blocks(
        self, sizes: np.ndarray, heads: np.ndarray, multiplicity: np.ndarray
    ) -> EdgeList:
        starts = np.concatenate([[0], np.cumsum(sizes)])
        per_block = max(_BLOCK_WORK // (len(self._L) + 32), len(heads) // 256)
        cuts = np.searchsorted(starts, np.arange(0, len(heads), per_block))
        return [
            Edges(a, starts[a : b + 1] - starts[a], heads[starts[a] : starts[b]], multiplicity[a:b])
            for a, b in pairwise(sorted({0, *cuts.tolist(), len(sizes)}))
        ]


def _sort_by_anchor(pairs: list[np.ndarray], n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each anchor's number of edges, and the heads in a stable order of anchors."""
    sizes = np.zeros(n_rows, np.int64)
    for part in pairs:
        edge_kernels.file_under_anchors(part, sizes, np.empty(0, np.int32))
    cursors, heads = np.cumsum(sizes) - sizes, np.empty(sizes.sum(), np.int32)
    for part in pairs:
        edge_kernels.file_under_anchors(part, cursors, heads)
    return sizes, heads
