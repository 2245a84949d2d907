"""What losses and learners may assume of an engine, wherever it keeps its rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from nearwise.engine.workers import Workers

Array = Any
"""An array of any library that follows the array API standard."""

Among = Literal["all", "same", "other"]
"""Which rows a search looks at: any, those of the anchor's class, or those of other classes."""


class Edges(NamedTuple):
    """Every edge that leaves a run of consecutive rows, its anchors.

    Anchor ``first_row + a`` points to the rows ``heads[starts[a]:starts[a + 1]]``. Each of its
    impostor edges stands for ``multiplicity[a]`` edges, which is 1 unless they were sampled.
    """

    first_row: int
    starts: Array
    heads: Array
    multiplicity: Array

    @property
    def rows(self) -> slice:
        return slice(self.first_row, self.first_row + self.starts.shape[0] - 1)


class Grid(NamedTuple):
    """Every edge from the anchors `rows` to the rows `heads`, which are in rising order.

    Its distances come as a matrix, in which a row is immensely far from itself.
    """

    rows: slice
    heads: Array


EdgeList = list[Any]
"""Blocks that are all `Edges` or all `Grid`."""

Loss = Callable[[Array, Any], tuple[float, Array]]
"""Squared distances along one block of edges -> its loss, and the derivative for each edge.

A loss is a sum over anchors, so an engine may call it on each block where that block lives.
"""


class Engine(Protocol):
    """Holds rows Z and their classes. Each method acts on the embedded rows ``Z @ L.T``.

    Only `L` goes in and only small results come out; an edge list is just handed back later.
    """

    labels: Array
    """The class of each row, numbered as edges number the rows."""

    def nearest(
        self, L: np.ndarray, k: int, among: Among = "all", previous: EdgeList | None = None
    ) -> EdgeList:
        """Join each row to its `k` nearest; a `previous` answer only speeds the search."""

    def impostors(
        self,
        L: np.ndarray,
        targets: EdgeList,
        slack: float,
        previous: EdgeList | None = None,
        most: int | None = None,
    ) -> EdgeList:
        """Join each row to its targets and then to every other-class row near its margin.

        The margin lies at 1 plus the squared distance to the farthest target, and rows are taken
        out to ``1 + slack`` times that. Edges of `previous` that are still fairly near are kept.
        With `most`, each row takes only that many from inside its reach, the nearest.
        """

    def grids(self, n_heads: int) -> EdgeList:
        """Join each row to all rows, or to an even sample of about `n_heads` if that is fewer."""

    def value(self, L: np.ndarray, edges: EdgeList, loss: Loss) -> float:
        """Sum `loss` over the edges."""

    def evaluate(self, L: np.ndarray, edges: EdgeList, loss: Loss) -> tuple[float, np.ndarray]:
        """Sum `loss` over the edges, and differentiate it in `L`."""

    def forces(self, L: np.ndarray, edges: EdgeList, loss: Loss) -> tuple[float, Array]:
        """Sum `loss` over listed edges, and give half of its derivative in each embedded row."""

    def lengths(self, L: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """The squared distance along each of these (m, 2) pairs of rows."""

    def gradient(self, L: np.ndarray, pairs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Differentiate ``weights @ lengths(L, pairs)`` in `L`."""

    def scatter(self, edges: EdgeList) -> np.ndarray:
        """Average the outer products of the differences of Z along the edges."""


def pair_scatter(engine: Engine, pairs: np.ndarray, weights: np.ndarray, d: int) -> np.ndarray:
    """The weighted sum of the outer products of the differences along `pairs`."""
    twice = engine.gradient(np.eye(d), pairs, weights)
    return (twice + twice.T) / 4


def as_pairs(edges: Edges) -> np.ndarray:
    anchors = np.arange(edges.rows.start, edges.rows.stop, dtype=np.int32)
    return np.column_stack([np.repeat(anchors, np.diff(edges.starts)), edges.heads])


@contextmanager
def open_engine(
    Z: np.ndarray, labels: np.ndarray | None = None, *, precise: bool = True, n_jobs: int | None
) -> Iterator[Engine]:
    """Hold `Z`, whose rows are sorted by label, in float64 if `precise` and else in float32."""
    from nearwise.engine.cpu import CpuEngine

    labels = np.zeros(len(Z), np.intp) if labels is None else labels
    with Workers(n_jobs) as workers:
        yield CpuEngine(Z, labels, np.float64 if precise else np.float32, workers)
