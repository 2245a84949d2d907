"""Listed edges on a cluster, each measured on the worker that holds its head, so no rows move.

Every worker has the anchors. A loss needs all of an anchor's edges at once, so one worker, the
hub, takes in a squared length for each edge and gives back a slope.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from nearwise.core.workers import Workers, spans
from nearwise.engine.blocks.matrix import Blocked, Recipe
from nearwise.engine.blocks.runners import Cluster
from nearwise.engine.cpu import edge_kernels
from nearwise.engine.cpu.simd import padded_rows
from nearwise.engine.interface import EdgeList, Loss, as_pairs

_EDGES_PER_MESSAGE = 1 << 20  # A few megabytes, since Dask warns of a task with large arguments.


class _Routes(NamedTuple):
    edges: EdgeList
    order: np.ndarray  # of the edges, by the turn of the block that holds their head
    cuts: np.ndarray  # where each turn begins in that order


class _Piece(NamedTuple):
    """The heads that lie in one block, and the edges to them."""

    Z: Any
    pairs: np.ndarray  # The heads are numbered after the anchors.


class _Share(NamedTuple):
    anchors: np.ndarray
    pieces: list[_Piece]


class RoutedEdges:
    """`edges` number the rows of the handle `anchors` and then those of `heads`, as `y` does."""

    def __init__(self, anchors: Any, heads: Blocked, y: np.ndarray, edges: EdgeList) -> None:
        cluster = heads.runner
        assert isinstance(cluster, Cluster)
        (lanes,) = cluster.batches(heads.sources, len(heads.sources))
        self._cluster, self._homes = cluster, [lane.home for lane in lanes]
        ends = np.cumsum([0, *(len(lane.positions) for lane in lanes)]).tolist()
        self._turns = list(map(slice, ends, ends[1:]))
        count = 1 + sum(len(block.heads) for block in edges) // _EDGES_PER_MESSAGE
        size = -(-len(edges) // count)
        runs = [self._on_hub(list, edges[run]) for run in spans(len(edges), size)]
        sizes = np.array([len(recipe.picks) for recipe in heads.recipes])
        queue = np.concatenate([lane.positions for lane in lanes])
        self._routes = self._on_hub(_route, y, sizes, queue, *runs)
        firsts = len(y) - len(heads) + np.cumsum(sizes) - sizes
        self._shares = []
        for (home, held), turns in zip(lanes, self._turns, strict=True):
            pairs = self._on_hub(_pairs_in, self._routes, turns)
            recipes, sources = [heads.recipes[i] for i in held], [heads.sources[i] for i in held]
            arguments = anchors, pairs, firsts[held], recipes, cluster.stow, *sources
            self._shares.append(cluster.later(_share, *arguments, home=home))
        self._L, self._lengths = np.empty(0), None

    def distances(self, L: np.ndarray) -> np.ndarray:
        return self._cluster.results([self._measured(L)])[0]

    def value(self, L: np.ndarray, loss: Loss) -> float:
        answer = self._on_hub(_apply, loss, self._routes, self._measured(L))
        return self._cluster.results([self._on_hub(_first, answer)])[0]

    def evaluate(self, L: np.ndarray, loss: Loss) -> tuple[float, np.ndarray]:
        answer = self._on_hub(_apply, loss, self._routes, self._measured(L))
        slopes = [self._on_hub(_slopes_in, self._routes, answer, turn) for turn in self._turns]
        value = self._on_hub(_first, answer)
        sums = [
            self._cluster.later(_gradient, share, L, packed, home=home)
            for share, packed, home in zip(self._shares, slopes, self._homes, strict=True)
        ]
        value, *sums = self._cluster.results([value, *sums])
        return value, 2 * _sum([term for pair in sums for term in pair])[0]

    def _measured(self, L: np.ndarray) -> Any:
        if not np.array_equal(L, self._L):
            lengths = [
                self._cluster.later(_measure, share, L, home=home)
                for share, home in zip(self._shares, self._homes, strict=True)
            ]
            self._L, self._lengths = L.copy(), self._on_hub(_by_edge, self._routes, *lengths)
        return self._lengths

    def _on_hub(self, function: Any, *arguments: Any) -> Any:
        return self._cluster.later(function, *arguments, home=self._homes[0])


def _route(y: np.ndarray, sizes: np.ndarray, queue: np.ndarray, *runs: EdgeList) -> _Routes:
    """The heads come in blocks of `sizes`, which take their turns in the order of `queue`."""
    edges = [block._replace(y=y) for run in runs for block in run]
    turn_of_row = np.repeat(np.argsort(queue).astype(np.min_scalar_type(len(queue))), sizes)
    turns = turn_of_row[np.concatenate([block.heads for block in edges]) - (len(y) - sizes.sum())]
    cuts = np.r_[0, np.cumsum(np.bincount(turns, minlength=len(queue)))]
    return _Routes(edges, np.argsort(turns, kind="stable").astype(np.int32), cuts)


def _pairs_in(routes: _Routes, turns: slice) -> list[np.ndarray]:
    pairs, cuts = np.concatenate([*map(as_pairs, routes.edges)]), routes.cuts
    bounds = pairwise(cuts[turns.start : turns.stop + 1])
    return [pairs.take(routes.order[start:stop], axis=0) for start, stop in bounds]


def _share(
    anchors: np.ndarray,
    pairs: list[np.ndarray],
    firsts: np.ndarray,
    recipes: list[Recipe],
    stow: Callable[[np.ndarray], Any],
    *sources: Any,
) -> _Share:
    pieces = []
    with Workers(1):
        for ends, first, recipe, source in zip(pairs, firsts, recipes, sources, strict=True):
            Z, shift = recipe.make(source).astype(anchors.dtype), [0, first - len(anchors)]
            pieces.append(_Piece(stow(Z), ends - np.array(shift, np.int32)))
    return _Share(anchors, pieces)


def _room_for_rows(share: _Share, L: np.ndarray) -> np.ndarray:
    count = len(share.anchors) + max(piece.Z.shape[0] for piece in share.pieces)
    return padded_rows(count, len(L), share.anchors.dtype)


def _embedded(share: _Share, L: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each piece's heads, its pairs, and the embedded rows that those number."""
    m, L, E = len(share.anchors), L.astype(share.anchors.dtype), _room_for_rows(share, L)
    with Workers(1):
        E[:m, : len(L)] = share.anchors @ L.T
        for held, pairs in share.pieces:
            np.matmul(Z := held[:], L.T, out=E[m : m + len(Z), : len(L)])
            yield Z, pairs, E[: m + len(Z)]


def _measure(share: _Share, L: np.ndarray) -> np.ndarray:
    lengths = []
    for _, pairs, E in _embedded(share, L):
        lengths.append(np.empty(len(pairs), E.dtype))
        edge_kernels.measure_pairs(E, pairs, lengths[-1])
    return np.concatenate(lengths)


def _by_edge(routes: _Routes, *lengths: np.ndarray) -> np.ndarray:
    D = np.empty(len(routes.order), lengths[0].dtype)
    D[routes.order] = np.concatenate(lengths)
    return D


def _apply(loss: Loss, routes: _Routes, D: np.ndarray) -> tuple[float, np.ndarray]:
    # A copy, since a loss may write over its distances.
    blocks = np.split(D.copy(), np.cumsum([len(block.heads) for block in routes.edges])[:-1])
    values, slopes = zip(*map(loss, blocks, routes.edges), strict=True)
    return sum(values), np.concatenate(slopes)


def _first(answer: tuple[float, np.ndarray]) -> float:
    return answer[0]


def _slopes_in(
    routes: _Routes, answer: tuple[float, np.ndarray], turns: slice
) -> tuple[np.ndarray, np.ndarray]:
    """Which edges have a slope, as bits, and those slopes. Most have none."""
    slopes = answer[1].take(routes.order[routes.cuts[turns.start] : routes.cuts[turns.stop]])
    return np.packbits(is_active := slopes != 0), slopes.compress(is_active)


def _gradient(
    share: _Share, L: np.ndarray, packed: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Half of the gradient, as `_sum` gives it."""
    sizes, m = [len(piece.pairs) for piece in share.pieces], len(share.anchors)
    slopes = np.zeros(sum(sizes), packed[1].dtype)
    slopes[np.flatnonzero(np.unpackbits(packed[0]).view(bool))] = packed[1]

    def terms() -> Iterator[np.ndarray]:
        by_piece = np.split(slopes, np.cumsum(sizes)[:-1])
        forces = _room_for_rows(share, L)
        for (Z, pairs, E), weights in zip(_embedded(share, L), by_piece, strict=True):
            (F := forces[: len(E)]).fill(0)
            edge_kernels.push_pairs(F, E, pairs, weights, 0, len(E))
            is_pushed = np.zeros(m, bool)
            is_pushed[pairs[:, 0].compress(weights != 0)] = True
            some = np.flatnonzero(is_pushed) if is_pushed.sum() < m / 3 else slice(m)
            yield F[some, : len(L)].T @ share.anchors[some] + F[m:, : len(L)].T @ Z

    return _sum(terms())


def _sum(terms: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The sum in float64, and what its rounding left out (Knuth's two-sum).

    With twice the digits, it does not matter which worker happened to hold which block.
    """
    total = error = np.zeros(1)
    for term in terms:
        total, lost = _two_sum(total, term)
        error = error + lost
    return _two_sum(total, error)


def _two_sum(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)
