"""The engine for rows in this process's memory.

Work is cut into blocks by the data's size alone, and every sum is taken in one fixed order, so
the number of threads never changes a result.
"""

import operator
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.extmath import row_norms

from nearwise.core.workers import Workers, spans
from nearwise.engine import edge_lists
from nearwise.engine.cpu import edge_kernels
from nearwise.engine.cpu.grids import WIDEST_FOR_KERNEL, grid_forces, grids, sweep
from nearwise.engine.cpu.search import NO_PAIRS, NO_ROW, between, nearest_among, others_within
from nearwise.engine.cpu.simd import padded_rows
from nearwise.engine.cpu.sketch import Frame, taken
from nearwise.engine.cpu.tiles import Points
from nearwise.engine.interface import Among, EdgeList, Edges, Engine, Grid, Loss, as_pairs
from nearwise.engine.staged import Backend

_ROWS_TO_SHORTEN_A_DRAFT = 16_384  # With fewer, its small searches do not repay finding the axes.


class CpuEngine(Engine):
    """See `Engine`."""

    def __init__(self, Z: np.ndarray, y: np.ndarray, dtype: Any, workers: Workers) -> None:
        self._y, self.labels = y, y if y.ndim == 1 else np.zeros(len(y), np.int32)
        self.n_rows = self.n_anchors = len(Z)
        self._Z = np.ascontiguousarray(Z, dtype)
        self._workers = workers
        n, d = Z.shape
        count = min(16, n // max(512, (1 << 16) // d))
        self._row_blocks = spans(n, -(-n // max(1, count - count % 2)))  # even, for two threads
        self._L = np.empty((0, d))
        self._measured: dict[int, tuple[Edges, np.ndarray]] = {}
        self._axes: tuple[Among, np.ndarray, np.ndarray | None] | None = None
        self._swept: tuple[tuple[Any, ...], float, np.ndarray] | None = None

    def nearest(
        self, L: np.ndarray, k: int, among: Among = "all", previous: EdgeList | None = None
    ) -> EdgeList:
        self._embed(L)
        bounds = None if previous is None else self._longest(previous) * (1 + 1e-6)
        points = self._points(bounds, among)
        self._measured = {}
        heads = nearest_among(points, self.labels, among, k, bounds, self._workers)
        found = heads != NO_ROW
        return edge_lists.in_blocks(found.sum(axis=1), heads[found], np.ones(len(heads)), len(L))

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
        n, points = len(bounds), self._points(bounds, "other")
        rates, limit = np.ones(n), edge_lists.most_impostors(n)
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
            count = edge_kernels.list_near_misses(*edges.graph, D, bounds, 1 + slack, rates, kept)
            return kept[:count]

        pairs = [*map(as_pairs, targets), *pairs, *self._workers.map(near_misses, previous or [])]
        self._measured = {}
        return edge_lists.in_blocks(*edge_lists.sort_by_anchor(pairs, n), 1 / rates, len(L))

    def some_impostors(self, L: np.ndarray, targets: EdgeList, slack: float) -> EdgeList:
        self._embed(L)
        bounds = (1 + self._longest(targets)) * (1 + slack)
        points = self._points(bounds, "other", shorten=len(bounds) > _ROWS_TO_SHORTEN_A_DRAFT)

        def within(rows: slice, limit: float) -> np.ndarray | None:
            labels, radii = self.labels[rows].copy(), bounds[rows].copy()
            rates = np.ones(len(radii))
            parts = others_within(taken(points, rows), labels, radii, rates, limit, self._workers)
            return None if parts is None else np.vstack([NO_PAIRS, *parts]) * rows.step + rows.start

        return edge_lists.draft_impostors(within, len(bounds), L, targets)

    def grids(self, n_heads: int) -> EdgeList:
        return grids(len(self._Z), min(n_heads, len(self._Z)), self._Z.shape[1])

    def _value(self, L: np.ndarray, edges: EdgeList, loss: Loss) -> float:
        self._embed(L)
        if isinstance(edges[0], Grid):
            return self._sweep(edges, loss, None)[0]
        return sum(self._workers.map(lambda block: self._apply(loss, block)[0], edges))

    def distances(self, L: np.ndarray, edges: EdgeList) -> np.ndarray:
        """The squared length of every listed edge."""
        self._embed(L)
        return np.concatenate(self._workers.map(self._measure, edges))

    def _evaluate(self, L: np.ndarray, edges: EdgeList, loss: Loss) -> tuple[float, np.ndarray]:
        self._embed(L)
        if isinstance(edges[0], Grid):
            return self._sweep(edges, loss, self._Z)
        value, F = self.forces(L, edges, loss)
        return value, 2 * self._times_rows(F)

    def forces(self, L: np.ndarray, edges: EdgeList, loss: Loss) -> tuple[float, np.ndarray]:
        """Sum `loss` over listed edges, and give half of its derivative in each embedded row."""
        self._embed(L)
        E, F, n = self._E, self._F, len(self._E)
        F[edges[-1].rows.stop :] = 0

        def push_anchors(block: Edges) -> tuple[float, np.ndarray, np.ndarray]:
            value, weights = self._apply(loss, block)
            active = np.empty((len(weights), 2), np.int32)
            F[block.rows] = 0
            count = edge_kernels.push_anchors(F, E, *block.graph, weights, active)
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
            size = edge_lists.BLOCK_WORK // (len(L) + 32)
            self._workers.map(from_embedded, spans(len(pairs), size))
        return D

    def gradient(self, L: np.ndarray, pairs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        def directly(block: slice) -> np.ndarray:
            U = self._differences(pairs[block])
            return (U @ L.astype(U.dtype).T * weights[block, None].astype(U.dtype)).T @ U

        def push(rows: slice) -> None:
            edge_kernels.push_pairs(self._F, self._E, pairs, weights, rows.start, rows.stop)

        if len(pairs) <= (n := len(self._Z)):
            parts = self._workers.map(directly, self._pair_blocks(len(pairs)))
            return 2 * sum(parts, np.zeros(L.shape))
        self._embed(L)
        self._F[:] = 0
        n_tasks = self._workers.count if len(pairs) * len(L) > edge_lists.BLOCK_WORK else 1
        self._workers.map(push, spans(n, -(-n // n_tasks)))
        return 2 * self._times_rows(self._F[:, : len(L)])

    def _differences(self, pairs: np.ndarray) -> np.ndarray:
        return self._Z.take(pairs[:, 0], axis=0) - self._Z.take(pairs[:, 1], axis=0)

    def _pair_blocks(self, count: int) -> list[slice]:
        return spans(count, max(-(-count // 16), 256, (1 << 17) // self._Z.shape[1]))

    def _sweep(self, edges: EdgeList, loss: Loss, Z: np.ndarray | None) -> tuple[float, np.ndarray]:
        # A solver often asks again about the point that it has just reached, and a sweep is dear.
        asked = edges, loss, self._L
        if self._swept and all(map(operator.is_, asked, self._swept[0])):
            return self._swept[1], 2 * self._swept[2]
        E = self._E[:, : len(self._L)]
        if Z is not None and Z.shape[1] > WIDEST_FOR_KERNEL and not edges[0].cosine:
            value, gradient = self._by_forces(E, edges, loss)
        else:
            value, gradient = 0.0, np.zeros(self._L.shape)
            for batch in spans(len(edges), max(self._workers.count, (1 << 22) // gradient.size)):
                tasks = [grid._replace(y=self._y) for grid in edges[batch]]
                for part, slope in self._workers.map(lambda grid: sweep(E, grid, loss, Z), tasks):
                    value += part
                    gradient += slope
        self._swept = None if Z is None else (asked, value, gradient)
        return value, 2 * gradient

    def _by_forces(self, E: np.ndarray, edges: EdgeList, loss: Loss) -> tuple[float, np.ndarray]:
        """Many grids share their heads, whose wide rows are then multiplied only once."""
        value, F = 0.0, np.zeros_like(E)
        size = max(self._workers.count, (1 << 22) // (len(edges[0].heads) * E.shape[1]))
        for batch in spans(len(edges), size):
            tasks = [grid._replace(y=self._y) for grid in edges[batch]]
            found = self._workers.map(lambda grid: grid_forces(E, grid, loss), tasks)
            for grid, (part, on_anchors, on_heads) in zip(tasks, found, strict=True):
                value += part
                F[grid.rows] += on_anchors
                F[grid.heads] += on_heads
        return value, self._times_rows(F)

    def _embed(self, L: np.ndarray) -> None:
        L = L.astype(self._Z.dtype)
        if np.array_equal(L, self._L):
            return
        if L.shape != self._L.shape:
            self._E, self._F = (padded_rows(len(self._Z), len(L), L.dtype) for _ in range(2))
        self._L, self._measured = L, {}
        is_diagonal = _is_diagonal(L)
        product, factor = (np.multiply, L.diagonal().copy()) if is_diagonal else (np.matmul, L.T)

        def embed(rows: slice) -> None:
            product(self._Z[rows], factor, out=self._E[rows, : len(L)])

        self._workers.map(embed, self._row_blocks)

    def _times_rows(self, F: np.ndarray) -> np.ndarray:
        """``F.T @ Z``, with the blocks' products added in float64."""
        product = np.zeros((F.shape[1], self._Z.shape[1]))

        def of_block(columns: slice, rows: slice) -> np.ndarray:
            return F[rows].T @ self._Z[rows, columns]

        for columns in spans(self._Z.shape[1], 512):
            for part in self._workers.map(partial(of_block, columns), self._row_blocks):
                product[:, columns] += part
        return product

    def _points(self, bounds: np.ndarray | None, among: Among, *, shorten: bool = True) -> Points:
        E = self._E[:, : len(self._L)]
        frame = Frame.around(E)
        if shorten and among != "same":
            # Any axes give exact answers, and those of a similar map are nearly as quick.
            if not (self._axes and self._axes[0] == among and _are_near(self._axes[1], self._L)):
                classes = self.labels if among == "other" and bounds is not None else None
                self._axes = among, self._L, frame.shortened(E, bounds, classes).axes
            frame = frame._replace(axes=self._axes[2])
        return frame.points(self._E, self._workers)

    def _apply(self, loss: Loss, block: Edges) -> tuple[float, np.ndarray]:
        return loss(self._measure(block).copy(), block._replace(y=self._y))

    def _measure(self, edges: Edges) -> np.ndarray:
        """The lengths are kept, since a solver often asks about one map several times."""
        if (known := self._measured.get(id(edges))) is not None:
            return known[1]
        D = np.empty(len(edges.heads), self._E.dtype)
        edge_kernels.measure(self._E, *edges.graph, D)
        self._measured[id(edges)] = edges, D  # Holding the edges keeps their id unique.
        return D

    def _longest(self, edges: EdgeList) -> np.ndarray:
        lengths = self._workers.map(lambda b: edge_lists.longest(b, self._measure(b)), edges)
        return np.concatenate(lengths)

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


def _are_near(A: np.ndarray, B: np.ndarray) -> bool:
    return A.shape == B.shape and bool(np.linalg.norm(A - B) <= 0.3 * np.linalg.norm(B))


def _is_diagonal(L: np.ndarray) -> bool:
    return len(L) == L.shape[1] and np.count_nonzero(L) == np.count_nonzero(L.diagonal())


def _embedded(Z: np.ndarray, L: np.ndarray) -> np.ndarray:
    return Z @ L.T


CPU = Backend(CpuEngine, _embedded, between)
