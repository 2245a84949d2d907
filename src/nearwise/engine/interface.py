"""What losses and learners may assume of an engine, wherever it keeps its rows."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

Array = Any
"""An array of any library that follows the array API standard."""

Among = Literal["all", "same", "other"]
"""Which rows a search looks at: any, those of the anchor's class, or those of other classes."""


class Edges(NamedTuple):
    """Every edge that leaves a run of consecutive rows, its anchors.

    Anchor ``first_row + a`` points to the rows ``heads[starts[a]:starts[a + 1]]``. Each of its
    impostor edges stands for ``multiplicity[a]`` edges, which is 1 unless they were sampled.
    When a loss is called, `y` holds each row's class or targets, numbered as the edges number them.
    """

    first_row: int
    starts: Array
    heads: Array
    multiplicity: Array
    y: Array = None

    @property
    def rows(self) -> slice:
        return slice(self.first_row, self.first_row + self.starts.shape[0] - 1)

    @property
    def graph(self) -> tuple[int, Array, Array]:
        """The edges alone, as the kernels take them."""
        return self.first_row, self.starts, self.heads


class Grid(NamedTuple):
    """Every edge from the anchors `rows` to the rows `heads`, which are in rising order.

    Its distances come as a matrix, in which a row is immensely far from itself. In a `cosine` grid,
    the heads are the anchors themselves, and each embedded row is first scaled to length 1.
    """

    rows: slice
    heads: Array
    y: Array = None
    cosine: bool = False


class PairEdges(NamedTuple):
    """A fixed list of weighted judgements, which is always one block of NumPy arrays.

    For pairs, `y` says which are similar, and the distances have the shape (m,). For comparisons
    they have the shape (2, m): the pairs that should be nearer, and then the farther ones. Those
    often share a pair, so `pairs` lists each once, and `positions` says where.
    """

    pairs: np.ndarray
    weights: np.ndarray
    y: Array = None
    positions: np.ndarray | None = None

    def by_judgement(self, D: np.ndarray) -> np.ndarray:
        return D if self.positions is None else D.take(self.positions)

    def by_pair(self, slopes: np.ndarray) -> np.ndarray:
        if self.positions is None:
            return slopes
        near, far = (np.bincount(self.positions[i], slopes[i], len(self.pairs)) for i in (0, 1))
        return near + far


EdgeList = list[Any]
"""Blocks that are all `Edges` or all `Grid`, or one block of `PairEdges`."""

Loss = Callable[[Array, Any], tuple[float, Array]]
"""Squared distances along one block of edges -> its loss, and the derivative for each edge.

A loss is a sum over blocks and holds nothing about rows, so an engine may send it to wherever
a block lives.
"""


class Engine(Protocol):
    """Holds rows Z and their classes or targets. Each method acts on the embedded rows ``Z @ L.T``.

    Only `L` goes in and only small results come out; an edge list is just handed back later.
    """

    n_rows: int
    n_anchors: int
    """Edges leave this many of the rows: all, or a sample. They may end at any row."""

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
        With `most`, each row takes only that many from within that distance, the nearest.
        """

    def some_impostors(self, L: np.ndarray, targets: EdgeList, slack: float) -> EdgeList | None:
        """A quick, weighted sample of `impostors` for a fit's first steps, if it can make one."""
        return None

    def grids(self, n_heads: int) -> EdgeList:
        """Join each row to all rows, or to an even sample of about `n_heads` if that is fewer.

        Rows that are held in blocks are never all brought together, so there the sample is capped.
        """

    def value(self, L: np.ndarray, edges: EdgeList, loss: Loss) -> float:
        """Sum `loss` over the edges."""
        if isinstance(edges[0], PairEdges):
            return pair_slopes(self, L, edges[0], loss)[0]
        return self._value(L, edges, loss)

    def evaluate(self, L: np.ndarray, edges: EdgeList, loss: Loss) -> tuple[float, np.ndarray]:
        """Sum `loss` over the edges, and differentiate it in `L`."""
        if isinstance(edges[0], PairEdges):  # The rows stay put, and a number for each pair moves.
            value, slopes = pair_slopes(self, L, edges[0], loss)
            return value, self.gradient(L, edges[0].pairs, slopes)
        return self._evaluate(L, edges, loss)

    def _value(self, L: np.ndarray, edges: EdgeList, loss: Loss) -> float:
        """`value` for blocks of `Edges` or `Grid`."""

    def _evaluate(self, L: np.ndarray, edges: EdgeList, loss: Loss) -> tuple[float, np.ndarray]:
        """`evaluate` for those."""

    def lengths(self, L: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """The squared distance along each of these (m, 2) pairs of rows."""

    def gradient(self, L: np.ndarray, pairs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Differentiate ``weights @ lengths(L, pairs)`` in `L`."""


def pair_slopes(
    engine: Engine, L: np.ndarray, edges: PairEdges, loss: Loss
) -> tuple[float, np.ndarray]:
    """`loss`, and its derivative in the squared length of each of ``edges.pairs``."""
    value, slopes = loss(edges.by_judgement(engine.lengths(L, edges.pairs)), edges)
    return value, edges.by_pair(slopes)


def edge_scatter(engine: Engine, edges: EdgeList, d: int) -> np.ndarray:
    """Average the outer products of the differences along listed edges."""
    _, gradient = engine.evaluate(np.eye(d), edges, lambda D, _: (0.0, 0 * D + 1))
    return (gradient + gradient.T) / (4 * sum(len(block.heads) for block in edges))


def pair_scatter(engine: Engine, pairs: np.ndarray, weights: np.ndarray, d: int) -> np.ndarray:
    """The weighted sum of the outer products of the differences along `pairs`."""
    twice = engine.gradient(np.eye(d), pairs, weights)
    return (twice + twice.T) / 4


def as_pairs(edges: Edges) -> np.ndarray:
    anchors = np.arange(edges.rows.start, edges.rows.stop, dtype=np.int32)
    return np.column_stack([np.repeat(anchors, np.diff(edges.starts)), edges.heads])
