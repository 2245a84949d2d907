"""Rows that are only ever seen a block at a time, and sums over rows of either kind.

`each`, `by_block`, `summed`, `gram` and `at_rows` take a plain array as one block, so code that
is written with them serves both.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearwise.core.workers import Workers, spans
from nearwise.engine.blocks.runners import Cluster, Lane, Runner, Threads

# A block is about 16 MB, with rows enough to hide a task's cost, and few enough to share out.
_BLOCK_CELLS, _FEWEST_ROWS, _MOST_ROWS = 1 << 21, 2048, 32_768
_DEPTH = 64  # blocks in one task on a cluster
_ANSWER_CELLS = 1 << 23  # that the answers for some blocks may hold, at a square matrix each

Step = tuple[Callable[..., np.ndarray], tuple[np.ndarray, ...]]
"""A function of some rows, and its other arguments, which hold a value for each row."""


@dataclass(frozen=True)
class _ByColumn:
    """A step of arithmetic, with one operand for each column or for all."""

    function: np.ufunc
    operand: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self.function(rows, self.operand)


class Recipe(NamedTuple):
    """How to make a block from its source."""

    picks: range | np.ndarray
    steps: tuple[Step, ...] = ()

    def take(self, rows: np.ndarray) -> Recipe:
        picks = self.picks.start + rows if isinstance(self.picks, range) else self.picks[rows]
        steps = ((step, tuple(column[rows] for column in by_row)) for step, by_row in self.steps)
        return Recipe(picks, tuple(steps))

    def make(self, source: Any) -> np.ndarray:
        picks = self.picks
        rows = source[slice(picks.start, picks.stop) if isinstance(picks, range) else picks]
        rows = np.asarray(rows.toarray() if sparse.issparse(rows) else rows, float)
        for step, by_row in self.steps:
            if isinstance(step, _ByColumn) and rows.flags.owndata and rows is not source:
                step.function(rows, step.operand, out=rows)  # Fresh memory costs more than this.
            else:
                rows = step(rows, *by_row)
        return rows


@dataclass(frozen=True)
class Blocked:
    """A float64 matrix whose blocks are made from their sources whenever they are needed."""

    runner: Runner
    sources: list[Any]
    recipes: list[Recipe]
    width: int

    @classmethod
    def of(cls, runner: Runner, sources: list[Any], sizes: Sequence[int], width: int) -> Blocked:
        most = int(np.clip(_BLOCK_CELLS // width, _FEWEST_ROWS, _MOST_ROWS))
        parts = [
            (source, Recipe(range(rows.start, rows.stop)))
            for source, size in zip(sources, sizes, strict=True)
            for rows in spans(size, _even_share(size, most))
        ]
        return cls(runner, [source for source, _ in parts], [recipe for _, recipe in parts], width)

    def __len__(self) -> int:
        return sum(len(recipe.picks) for recipe in self.recipes)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def size(self) -> int:
        return len(self) * self.width

    @cached_property
    def largest(self) -> float:
        """It is kept, since a fit asks several times and each would take a pass over the rows."""
        return max(by_block(self, largest))

    @property
    def blocks(self) -> list[tuple[slice, Any, Recipe]]:
        """Each block's rows, source and recipe."""
        ends = np.cumsum([0, *(len(recipe.picks) for recipe in self.recipes)]).tolist()
        return list(zip(map(slice, ends, ends[1:]), self.sources, self.recipes, strict=False))

    def __getitem__(self, rows: np.ndarray) -> Blocked:
        """Some rows, by a mask or by rising numbers."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        if len(rows) == len(self):
            return self
        sources, recipes = [], []
        for span, source, recipe in self.blocks:
            if len(inside := rows[slice(*np.searchsorted(rows, [span.start, span.stop]))]):
                sources.append(source)
                recipes.append(recipe.take(inside - span.start))
        return replace(self, sources=sources, recipes=recipes)

    def __matmul__(self, matrix: np.ndarray) -> Blocked:
        return each(self, lambda rows: rows @ matrix, width=matrix.shape[1])

    def __mul__(self, weights: np.ndarray) -> Blocked:
        return each(self, _ByColumn(np.multiply, weights))

    def __truediv__(self, units: np.ndarray) -> Blocked:
        return each(self, _ByColumn(np.divide, units))

    def __sub__(self, centre: np.ndarray) -> Blocked:
        return each(self, _ByColumn(np.subtract, centre))

    def mean(self, axis: int) -> np.ndarray:
        assert axis == 0
        return summed(self, partial(np.sum, axis=0)) / len(self)

    def collected(self, rows: np.ndarray, dtype: Any = float) -> Any:
        """A handle to these rows, in this order, as one array beside the blocks."""
        distinct, order = np.unique(rows, return_inverse=True)
        part, runner, narrow = self[distinct], self.runner, partial(np.asarray, dtype=dtype)
        lanes = [*chain.from_iterable(runner.batches(part.sources, len(part.sources)))]
        blocks, turns = part.blocks, np.concatenate([lane.positions for lane in lanes])
        pieces = runner.keep([_on_lane(runner, blocks, lane, narrow) for lane in lanes])
        home = runner.next_home() if isinstance(runner, Cluster) else None
        return runner.later(_joined, order.astype(np.int32), turns, *pieces, home=home)


def _even_share(size: int, most: int) -> int:
    """The rows in each of an even number of like blocks, so that no thread is left with one."""
    return most if size <= most else -(-size // (2 * -(-size // (2 * most))))


def _on_lane(
    runner: Runner, blocks: list[Any], lane: Lane, function: Callable[..., Any], *by_row: Any
) -> Any:
    """A handle to `function` of each of the lane's blocks."""
    rows, sources, recipes = zip(*(blocks[i] for i in lane.positions), strict=True)
    arguments = [[column[run] for column in by_row] for run in rows]
    return runner.later(_apply, function, recipes, arguments, *sources, home=lane.home)


def _apply(
    function: Callable[..., Any], recipes: Sequence[Recipe], arguments: list[Any], *sources: Any
) -> list[Any]:
    with Workers(1):
        blocks = zip(recipes, sources, arguments, strict=True)
        return [function(recipe.make(source), *by_row) for recipe, source, by_row in blocks]


def _joined(order: np.ndarray, turns: np.ndarray, *lanes: list[np.ndarray]) -> np.ndarray:
    pieces = [piece for lane in lanes for piece in lane]
    return np.concatenate([pieces[turn] for turn in np.argsort(turns)])[order]


def each(Z: Any, step: Callable[..., np.ndarray], *by_row: np.ndarray, width: int = 0) -> Any:
    """``step(Z, *by_row)`` for a step that treats each row alone, and leaves `width` columns."""
    if not isinstance(Z, Blocked):
        return step(Z, *by_row)
    recipes = [
        Recipe(recipe.picks, (*recipe.steps, (step, tuple(column[rows] for column in by_row))))
        for rows, _, recipe in Z.blocks
    ]
    return replace(Z, recipes=recipes, width=width or Z.width)


def by_block(Z: Any, function: Callable[..., Any], *by_row: np.ndarray) -> Iterator[Any]:
    """`function` of each block, and of the same rows of `by_row`."""
    if not isinstance(Z, Blocked):
        yield function(Z, *by_row)
        return
    blocks, runner = Z.blocks, Z.runner
    for run in spans(len(blocks), max(4 * runner.width, _ANSWER_CELLS // Z.width**2)):
        answers: dict[int, Any] = {}
        done, some = 0, blocks[run]
        for lanes in runner.batches(Z.sources[run], _DEPTH):
            handles = [_on_lane(runner, some, lane, function, *by_row) for lane in lanes]
            for lane, values in zip(lanes, runner.results(handles), strict=True):
                answers.update(zip(lane.positions, values, strict=True))
            while done in answers:  # In the blocks' order, whichever worker holds them.
                yield answers.pop(done)
                done += 1


def summed(Z: Any, function: Callable[..., Any], *by_row: np.ndarray) -> Any:
    return reduce(np.add, by_block(Z, function, *by_row))


def gram(Z: Any) -> np.ndarray:
    return summed(Z, lambda rows: rows.T @ rows)


def largest(Z: Any) -> float:
    """The largest magnitude of any cell."""
    return Z.largest if isinstance(Z, Blocked) else float(max(Z.max(), -Z.min()))


def at_rows(Z: Any, rows: np.ndarray, function: Callable[[Any], Any]) -> Any:
    """``function(Z[rows])`` for a sample of bounded size, worked out where the blocks are."""
    if not isinstance(Z, Blocked):
        return function(Z[rows])
    return Z.runner.results([Z.runner.later(function, Z.collected(rows))])[0]


def loaded(Z: Any) -> np.ndarray:
    """All of `Z` as one array, in this process."""
    if not isinstance(Z, Blocked):
        return Z
    whole = np.empty(Z.shape)
    for (rows, _, _), block in zip(Z.blocks, by_block(Z, np.asarray), strict=True):
        whole[rows] = block
    return whole


def with_memory(Z: Any) -> Any:
    """The same rows, of which an engine may keep those that it needs."""
    if not (isinstance(Z, Blocked) and isinstance(Z.runner, Threads)):
        return Z
    return replace(Z, runner=replace(Z.runner, low_memory=False))


def is_on_cluster(Z: Any) -> bool:
    return isinstance(Z, Blocked) and isinstance(Z.runner, Cluster)


def as_array(Z: Any) -> Any:
    """`loaded`, except that rows on a cluster stay there, as a Dask array."""
    if not is_on_cluster(Z):
        return loaded(Z)
    import dask
    import dask.array

    chunks = []
    for _, source, recipe in Z.blocks:
        block = dask.delayed(partial(Recipe.make, recipe))(source)
        chunks.append(dask.array.from_delayed(block, (len(recipe.picks), Z.width), float))
    return dask.array.concatenate(chunks)
