"""The engine for rows in blocks: too many to search in full, on disk, or on a cluster.

A search sends the anchors to every block. The rows at the ends of the edges that it finds are then
copied into parts, which stay where they are: a step sends each part L, and gets back a gradient.
On a cluster, edges that reach many rows go to those rows instead; see `routed`.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nearwise.core.workers import Workers, spans
from nearwise.engine.blocks.matrix import Blocked, Recipe
from nearwise.engine.blocks.routed import RoutedEdges
from nearwise.engine.blocks.runners import Threads
from nearwise.engine.interface import EdgeList, Edges, Grid, Loss
from nearwise.engine.staged import Backend, Placements, Search, Side, StagedSearch, search_blocks

_WAVE = 16_384  # anchors that visit a block at once
_PART_CELLS, _LOW_MEMORY_CELLS = 1 << 24, 1 << 20  # These bound the memory of one task.
_ROUTED_CELLS = 1 << 23  # With fewer, copying rows costs less than a step's extra messages do.
_DEPTH = 24  # blocks that one task on a cluster searches
_GRID_ANCHORS, _MOST_HEADS = 512, 32_768  # of one grid, whose rows are copied into one part


class _Held(NamedTuple):
    """A single part, in this process."""

    engine: Any
    edges: EdgeList


class BlockEngine(StagedSearch):
    """See `Engine`. Edges number their anchors by position in `anchors`, and their heads by row."""

    def __init__(
        self,
        Z: Blocked,
        y: np.ndarray,
        anchors: np.ndarray | None,
        dtype: Any,
        backend: Backend,
        workers: Workers,
    ) -> None:
        self._Z, self._y, self._dtype, self._backend, self._workers = Z, y, dtype, backend, workers
        self._labels = y if y.ndim == 1 else np.zeros(len(y), np.int32)
        self._anchors = np.arange(len(Z)) if anchors is None else anchors
        self.n_rows, self.n_anchors, self._runner = len(Z), len(self._anchors), Z.runner
        self._is_local = isinstance(Z.runner, Threads)
        self._low_memory = Z.runner.low_memory
        self._placements = Placements[_Held | RoutedEdges | list[Any]]()
        self._pairs: np.ndarray | None = None
        self._pair_parts: list[Any] = []

    def grids(self, n_heads: int) -> EdgeList:
        stride = -(-self.n_rows // min(n_heads, _MOST_HEADS))
        count = int(np.clip(2 * _MOST_HEADS * stride // self.n_rows, 1, stride))
        heads = [np.arange(first * stride // count, self.n_rows, stride) for first in range(count)]
        size = min(_GRID_ANCHORS, -(-self.n_anchors // self._runner.width))
        return [Grid(rows, heads[i % count]) for i, rows in enumerate(spans(self.n_anchors, size))]

    def _value(self, L: np.ndarray, edges: EdgeList, loss: Loss) -> float:
        return sum(self._on_parts("value", L, edges, loss))

    def _evaluate(self, L: np.ndarray, edges: EdgeList, loss: Loss) -> tuple[float, np.ndarray]:
        values, gradients = zip(*self._on_parts("evaluate", L, edges, loss), strict=True)
        return sum(values), np.sum(gradients, axis=0)

    def distances(self, L: np.ndarray, edges: EdgeList) -> np.ndarray:
        return np.concatenate(self._on_parts("distances", L, edges))

    def lengths(self, L: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        return np.concatenate(list(self._on_pairs("lengths", L, pairs)))

    def gradient(self, L: np.ndarray, pairs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return sum(self._on_pairs("gradient", L, pairs, weights), np.zeros(L.shape))

    @cached_property
    def _waves(self) -> list[tuple[slice, Any]]:
        runs = spans(self.n_anchors, _WAVE)
        handles = [self._Z.collected(self._anchors[run], self._dtype) for run in runs]
        return list(zip(runs, self._shared(handles), strict=True))

    def _shared(self, handles: list[Any]) -> list[Any]:
        """What every block needs is worked out once, even to save memory."""
        return (self._runner.results if self._is_local else self._runner.keep)(handles)

    def _scan(self, L: np.ndarray, search: Search) -> Iterator[tuple[int, Any]]:
        blocks, runner, L = self._Z.blocks, self._runner, L.astype(self._dtype)
        labels = self._labels.astype(np.min_scalar_type(self._labels.max()))  # They travel often.
        for run, anchors in self._waves:
            known = labels[self._anchors[run]], self._anchors[run].astype(np.int32)
            (side,) = self._shared([runner.later(_embed, self._backend, anchors, L, *known)])
            for lanes in runner.batches(self._Z.sources, _DEPTH):
                current, handles = search._replace(bounds=search.bounds[run].copy()), []
                for home, positions in lanes:
                    met = [blocks[position] for position in positions]
                    recipes = [(recipe, labels[rows], rows.start) for rows, _, recipe in met]
                    sources = (source for _, source, _ in met)
                    arguments = self._backend, L, current, side, recipes, *sources
                    handles.append(runner.later(_search, *arguments, home=home))
                yield from ((run.start, answer) for answer in runner.results(handles))

    def _within(self, L: np.ndarray, search: Search) -> np.ndarray:
        pairs = super()._within(L, search)
        if self._is_local:
            return pairs
        # In the blocks' order, so that no later sum depends on which worker held which block.
        ends = [rows.stop for rows, _, _ in self._Z.blocks]
        blocks = np.searchsorted(ends, pairs[:, 1], "right").astype(np.min_scalar_type(len(ends)))
        return pairs.take(np.argsort(blocks, kind="stable"), axis=0)

    def _fewest_blocks(self, n_edges: int) -> int:
        if self._low_memory:
            return 1 + n_edges * self._Z.width // _LOW_MEMORY_CELLS
        return 1 if self._is_local else 4 * self._runner.width

    def _on_parts(self, method: str, L: np.ndarray, edges: EdgeList, *loss: Loss) -> list[Any]:
        parts = self._placements.of(edges, self._place)
        if isinstance(parts, RoutedEdges):
            return [getattr(parts, method)(L, *loss)]
        if isinstance(parts, _Held):
            return [getattr(parts.engine, method)(L, parts.edges, *loss)]
        handles = [self._runner.later(_work, self._backend, p, method, L, *loss) for p in parts]
        return self._runner.results(handles)

    def _place(self, edges: EdgeList) -> _Held | RoutedEdges | list[Any]:
        few = max(self.n_rows // 8, 4 * _LOW_MEMORY_CELLS // self._Z.width)
        if self._is_local and (not self._low_memory or self._ends(edges).sum() <= few):
            ((Z, y, renumbered),) = self._runner.results([self._part(edges)])
            return _Held(self._backend.hold(Z, y, self._dtype, self._workers), renumbered)
        if not self._is_local and isinstance(edges[0], Edges) and self.n_anchors <= _WAVE:
            is_end = self._ends(edges)
            if is_end.sum() * self._Z.width > _ROUTED_CELLS:
                return self._routed(edges, is_end)
        n_cells = sum(len(block.heads) for block in edges) * self._Z.width
        count = len(edges) if self._low_memory else max(self._runner.width, n_cells // _PART_CELLS)
        return [self._part(edges[run]) for run in spans(len(edges), -(-len(edges) // count))]

    def _routed(self, edges: EdgeList, is_end: np.ndarray) -> RoutedEdges:
        numbers = np.cumsum(is_end, dtype=np.int32) + np.int32(self.n_anchors - 1)
        renumbered = [block._replace(heads=numbers[block.heads]) for block in edges]
        y = np.concatenate([self._y[self._anchors], self._y[is_end]])
        return RoutedEdges(self._waves[0][1], self._Z[is_end], y, renumbered)

    def _ends(self, edges: EdgeList) -> np.ndarray:
        is_end = np.zeros(self.n_rows, bool)
        for block in edges:
            is_end[block.heads] = True
        return is_end

    def _part(self, edges: EdgeList) -> Any:
        """A handle to the anchors of `edges` and then their other ends, with `y` and the edges."""
        runs = [block.rows for block in edges]
        anchors = np.concatenate([self._anchors[run] for run in runs])
        is_far_end = self._ends(edges)
        is_far_end[anchors] = False
        rows, numbers = np.r_[anchors, np.flatnonzero(is_far_end)], np.empty(self.n_rows, np.int32)
        numbers[rows] = np.arange(len(rows))
        ends = np.cumsum([0, *(run.stop - run.start for run in runs)]).tolist()
        local = [
            block._replace(rows=slice(start, stop), heads=np.sort(numbers[block.heads]))
            if isinstance(block, Grid)
            else Edges(start, block.starts, numbers[block.heads], block.multiplicity)
            for block, start, stop in zip(edges, ends, ends[1:], strict=False)
        ]
        Z = self._Z.collected(rows, self._dtype)
        return self._runner.later(_bundle, Z, self._y[rows], local)

    def _on_pairs(
        self, method: str, L: np.ndarray, pairs: np.ndarray, *weights: np.ndarray
    ) -> Iterator[Any]:
        """The ends of `pairs` are kept only once the same pairs come a second time."""
        later = self._runner.later
        runs = spans(len(pairs), 1 + 2 * _LOW_MEMORY_CELLS // self._Z.width)

        def part(run: slice) -> Any:
            ends = self._Z.collected(pairs[run].ravel(), self._dtype)
            local = np.arange(2 * (run.stop - run.start)).reshape(-1, 2)
            return later(_bundle, ends, np.zeros(local.size, np.int32), local)

        if pairs is not self._pairs:
            self._pairs, self._pair_parts = pairs, []
        elif not self._pair_parts:
            self._pair_parts = self._runner.keep([*map(part, runs)])
        for batch in spans(len(runs), self._runner.width):
            parts = zip(self._pair_parts[batch] or map(part, runs[batch]), runs[batch], strict=True)
            tasks = ((held, method, L, *(w[run] for w in weights)) for held, run in parts)
            yield from self._runner.results([later(_work, self._backend, *task) for task in tasks])


def _bundle(*items: Any) -> tuple[Any, ...]:
    return items


def _embed(
    backend: Backend, Z: np.ndarray, L: np.ndarray, labels: np.ndarray, numbers: np.ndarray
) -> Side:
    with Workers(1):
        return Side(backend.embed(Z, L), labels, numbers)


def _work(backend: Backend, part: tuple[Any, ...], method: str, L: np.ndarray, *rest: Any) -> Any:
    Z, y, edges = part
    with Workers(1) as workers:
        return getattr(backend.hold(Z, y, Z.dtype, workers), method)(L, edges, *rest)


def _search(
    backend: Backend,
    L: np.ndarray,
    search: Search,
    anchors: Side,
    blocks: list[tuple[Recipe, np.ndarray, int]],
    *sources: Any,
) -> Any:
    """Each block comes as its recipe, its labels and the number of its first row."""

    def sides() -> Iterator[Side]:
        for (recipe, labels, first_row), source in zip(blocks, sources, strict=True):
            numbers, groups = first_row + np.arange(len(labels)), range(search.n_groups)
            met = np.flatnonzero(np.any([search.meets(numbers, group) for group in groups], axis=0))
            block = (recipe if len(met) == len(labels) else recipe.take(met)).make(source)
            yield Side(backend.embed(block.astype(L.dtype), L), labels[met], numbers[met])

    with Workers(1):
        return search_blocks(backend, anchors, sides(), search)
