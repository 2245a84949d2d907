"""Searches that meet the rows a block at a time, for the torch and the block engine.

Answers are exact. Only where impostors are too many does an anchor stop after a share of the rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from nearwise.engine import edge_lists
from nearwise.engine.interface import Among, Array, EdgeList, Edges, Engine, as_pairs

_NO_KEY = np.iinfo(np.uint64).max
_GROUPS = 8  # of anchors. Each meets the rows in its own order, so their samples differ.
# The rows that estimate the impostors, those of a sample's first stage, and its growth by stage.
_PROBE_ROWS, _FIRST_ROWS, _GROWTH = 512, 64, 4


class Backend(NamedTuple):
    """What one kind of processor does for a block."""

    hold: Callable[..., Any]
    """(Z, y, dtype, workers) -> an engine."""
    embed: Callable[[np.ndarray, np.ndarray], Array]
    between: Callable[[Side, Side, Among, int, np.ndarray], tuple[np.ndarray, np.ndarray]]
    """Search for the first side's rows among the second's, within squared bounds. Both are sorted
    by class. It gives the float32 squares and the positions of each query's k nearest, padded with
    infinity, or if k is 0 the positions of both ends of every pair.
    """


class Side(NamedTuple):
    E: Array
    labels: np.ndarray
    numbers: np.ndarray  # in the whole data

    def by_class(self, chosen: np.ndarray) -> tuple[np.ndarray, Side]:
        positions = np.flatnonzero(chosen)
        positions = positions[np.argsort(self.labels[positions], kind="stable")]
        return positions, Side(*(field[positions] for field in self))


class Search(NamedTuple):
    among: Among
    k: int  # 0 lists every row within the bound
    bounds: np.ndarray  # Anchors at -inf sit out.
    turns: tuple[float, float] = 0.0, 1.0
    """Only rows whose `turn` lies in this range are met."""
    n_groups: int = 1

    def meets(self, rows: np.ndarray, group: int) -> np.ndarray:
        when = turn(rows, group)
        return (self.turns[0] <= when) & (when < self.turns[1])


def turn(rows: np.ndarray, anchors: np.ndarray | int) -> np.ndarray:
    """When in [0, 1) an anchor meets a row. The golden ratio spreads any range over all rows."""
    return (rows * 0.6180339887498949 + anchors % _GROUPS / _GROUPS) % 1


def search_block(backend: Backend, anchors: Side, rows: Side, search: Search) -> Any:
    """Return (anchor, row) pairs or, with `k`, the anchors that found any and their sort keys."""
    active = search.bounds > -np.inf
    if not search.k:
        found = [np.empty((0, 2), np.int32)]
        for group in range(search.n_groups):
            in_group = np.arange(len(active)) % search.n_groups == group
            positions, queries = anchors.by_class(active & in_group)
            _, met = rows.by_class(search.meets(rows.numbers, group))
            if len(positions) and len(met.labels):
                a, b = backend.between(queries, met, search.among, 0, search.bounds[positions])
                found.append(np.column_stack([positions[a], met.numbers[b]]).astype(np.int32))
        return np.concatenate(found)
    (positions, queries), (_, met) = anchors.by_class(active), rows.by_class(rows.numbers >= 0)
    if not len(positions):
        return positions, np.empty((0, search.k), np.uint64)
    k = min(search.k + (search.among != "other"), len(met.labels))  # One may be the anchor itself.
    squares, b = backend.between(queries, met, search.among, k, search.bounds[positions])
    heads = met.numbers.take(b, mode="clip")
    # The bits of a float that is not negative sort as it does, so a key sorts by square, then row.
    keys = squares.view(np.uint32).astype(np.uint64) << np.uint64(32) | heads.astype(np.uint64)
    keys[np.isinf(squares) | (heads == queries.numbers[:, None])] = _NO_KEY
    has_any = keys.min(axis=1) != _NO_KEY
    return positions[has_any], keys[has_any]


def search_blocks(backend: Backend, anchors: Side, blocks: Iterator[Side], search: Search) -> Any:
    """`search_block` for several blocks as one. Each tightens the bounds for the next."""
    if not search.k:
        return np.concatenate([search_block(backend, anchors, rows, search) for rows in blocks])
    answer, best = search_block(backend, anchors, next(blocks), search), None
    for rows in blocks:
        if best is None:
            search = search._replace(bounds=search.bounds.copy())
            _keep_nearest(best := np.full((len(search.bounds), search.k), _NO_KEY), search, *answer)
        _keep_nearest(best, search, *search_block(backend, anchors, rows, search))
    if best is None:
        return answer
    return (positions := np.flatnonzero(best[:, 0] != _NO_KEY)), best[positions]


def _keep_nearest(best: np.ndarray, search: Search, anchors: np.ndarray, keys: np.ndarray) -> None:
    """Merge `keys` into the anchors' `best`, and tighten their bounds."""
    best[anchors] = np.sort(np.hstack([best[anchors], keys]), axis=1)[:, : search.k]
    worst = (best[anchors, -1] >> np.uint64(32)).astype(np.uint32).view(np.float32)
    search.bounds[anchors] = np.fmin(search.bounds[anchors], worst)  # No key reads as NaN.


class StagedSearch(Engine):
    """`Engine.nearest` and `Engine.impostors`, given a way to scan all blocks."""

    def _scan(self, L: np.ndarray, search: Search) -> Iterator[tuple[int, Any]]:
        """Yield the first of a run of anchors, and `search_block` of that run and a block.

        The bounds may be tightened between answers.
        """
        raise NotImplementedError

    def distances(self, L: np.ndarray, edges: EdgeList) -> np.ndarray:
        raise NotImplementedError

    def _fewest_blocks(self, n_edges: int) -> int:
        return 1

    def nearest(
        self, L: np.ndarray, k: int, among: Among = "all", previous: EdgeList | None = None
    ) -> EdgeList:
        """Each anchor's heads come nearest first."""
        m, bounds, sizes = self.n_anchors, np.full(self.n_anchors, np.inf), np.zeros(())
        if previous:
            before = edge_lists.joined(previous)
            bounds = edge_lists.longest(before, self.distances(L, previous)) * (1 + 1e-4)
            sizes = np.diff(before.starts)
        pairs = [self._nearest_pairs(L, Search(among, k, bounds))]
        # A block may round a distance to just beyond the bound that it gave before.
        if (is_short := np.bincount(pairs[0][:, 0], minlength=m) < sizes).any():
            again = Search(among, k, np.where(is_short, np.inf, -np.inf))
            pairs = [pairs[0][~is_short[pairs[0][:, 0]]], self._nearest_pairs(L, again)]
        return self._listed(pairs, np.ones(self.n_anchors), len(L))

    def impostors(
        self,
        L: np.ndarray,
        targets: EdgeList,
        slack: float,
        previous: EdgeList | None = None,
        most: int | None = None,
    ) -> EdgeList:
        bounds, shares = self._margins(L, targets, slack), np.ones(self.n_anchors)
        before = edge_lists.joined(previous) if previous else None
        if most:
            pairs = [self._nearest_pairs(L, Search("other", most, bounds.copy()))]
        else:
            pairs, shares = self._impostors_within(L, bounds, before)
        if previous and before:
            old, D = as_pairs(before), self.distances(L, previous)
            radii = bounds[old[:, 0]]
            old = old[(radii < D) & ((1 + slack) * radii > D)]
            pairs.append(old[turn(old[:, 1], old[:, 0]) < shares[old[:, 0]]])
        return self._listed([*map(as_pairs, targets), *pairs], 1 / shares, len(L))

    def _margins(self, L: np.ndarray, targets: EdgeList, slack: float) -> np.ndarray:
        longest = edge_lists.longest(edge_lists.joined(targets), self.distances(L, targets))
        return (1 + longest) * (1 + slack)

    def _nearest_pairs(self, L: np.ndarray, search: Search) -> np.ndarray:
        best = np.full((self.n_anchors, search.k), _NO_KEY)
        for first, (positions, keys) in self._scan(L, search):
            _keep_nearest(best, search, first + positions, keys)
        found = best != _NO_KEY
        heads = best[found].astype(np.uint32)  # the low half of each key
        return np.column_stack([np.nonzero(found)[0], heads]).astype(np.int32)

    def _within(self, L: np.ndarray, search: Search) -> np.ndarray:
        answers = self._scan(L, search)
        return np.vstack([pairs + np.array([first, 0], np.int32) for first, pairs in answers])

    def _all_within(self, L: np.ndarray, bounds: np.ndarray, limit: float) -> np.ndarray | None:
        """All other-class rows within the bounds, unless a sample shows them to pass `limit`."""
        probe = Search("other", 0, bounds, (0.0, min(1.0, _PROBE_ROWS / self.n_rows)))
        if limit < np.inf and len(self._within(L, probe)) > limit * probe.turns[1]:
            return None
        return self._within(L, Search("other", 0, bounds))

    def _impostors_within(
        self, L: np.ndarray, bounds: np.ndarray, before: Edges | None
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Other-class rows within the bounds, and the share of all rows that each anchor met."""
        n, m, limit = self.n_rows, self.n_anchors, edge_lists.most_impostors(self.n_anchors)
        last = np.ones(m) if before is None else 1 / before.multiplicity
        # Limits lean toward the last choice, so that the sample seldom changes under the solver.
        allowed = limit if last.min() == 1 else limit / 2
        every = self._all_within(L, bounds, np.inf if n * m <= limit else allowed)
        if every is not None:
            return [every], np.ones(m)
        low, high = 0.0, float(_GROWTH) ** -max(0, int(np.log(n / _FIRST_ROWS) / np.log(_GROWTH)))
        pairs, counts, shares, goes_on = [], np.zeros(m), np.ones(m), np.ones(m, bool)
        while low < 1 and goes_on.any():
            radii = np.where(goes_on, bounds, -np.inf)
            pairs.append(self._within(L, Search("other", 0, radii, (low, high), _GROUPS)))
            counts += np.bincount(pairs[-1][:, 0], minlength=m)
            shares[goes_on] = high
            goes_on &= _GROWTH * counts <= limit / m * np.where(last > high, 1.5, 0.75)
            low, high = high, _GROWTH * high
        return pairs, shares

    def _listed(self, pairs: list[np.ndarray], multiplicity: np.ndarray, width: int) -> EdgeList:
        sizes, heads = edge_lists.sort_by_anchor(pairs, self.n_anchors)
        fewest = self._fewest_blocks(len(heads))
        return edge_lists.in_blocks(sizes, heads, multiplicity, width, fewest)


Placed = TypeVar("Placed")


class Placements(Generic[Placed]):
    """The last two edge lists that were used, each as it was laid out for the work."""

    def __init__(self) -> None:
        self._recent: list[tuple[EdgeList, Placed]] = []

    def of(self, edges: EdgeList, place: Callable[[EdgeList], Placed]) -> Placed:
        known = [entry for entry in self._recent if entry[0] is edges]
        self._recent = [entry for entry in self._recent if entry[0] is not edges][-1:]
        self._recent.append(known[0] if known else (edges, place(edges)))
        return self._recent[-1][1]
