"""The compiled loop of average linkage."""

import heapq

import numpy as np

from nearwise.core.jit import kernel

_UNSEEN = 1.5  # against a merge, for each record of the smaller group that lacks a scored pair


@kernel
def merges(
    ends: np.ndarray,
    leads: np.ndarray,
    cuts: np.ndarray,
    traits: np.ndarray,
    sources: np.ndarray,
) -> np.ndarray:
    """For each unit, the one that took it in, or itself. The best two groups merge first.

    The pairs between two `cuts` touch no others. Groups never merge if they differ in a column of
    `traits`, where 0 is unknown, or share a source. Each row of `sources` has a unit and a source.
    """
    n, m = len(traits), len(ends)
    traits, parents, sizes = traits.copy(), np.arange(n), np.ones(n, np.int64)
    ends, totals, counts = ends.copy(), leads.copy(), np.ones(m, np.int64)
    # Each group has a linked list of the ends of its pairs, and another of its sources.
    heads, nexts, degrees = np.full(n, -1), np.full(2 * m, -1), np.zeros(n, np.int64)
    source_heads, source_nexts, held = np.full(n, -1), np.full(len(sources), -1), {-1: -1}
    for at in range(len(sources)):
        unit = sources[at, 0]
        source_nexts[at], source_heads[unit] = source_heads[unit], at
        held[unit << 32 | sources[at, 1]] = at
    for part in range(len(cuts) - 1):
        between, queue = {-1: -1}, [(np.inf, 0)]
        for pair in range(cuts[part], cuts[part + 1]):
            if _joined(between, ends, totals, counts, pair) == pair:
                for side in range(2):
                    _push(heads, nexts, degrees, ends[pair, side], 2 * pair + side)
        for pair in range(cuts[part], cuts[part + 1]):
            if counts[pair] and totals[pair] >= 0:
                queue.append((-totals[pair] / counts[pair], pair))
        heapq.heapify(queue)
        while len(queue) > 1:
            cost, pair = heapq.heappop(queue)
            if not counts[pair] or cost != -totals[pair] / counts[pair]:
                continue
            kept, gone = ends[pair, 0], ends[pair, 1]
            if degrees[kept] < degrees[gone]:
                kept, gone = gone, kept
            is_barred = totals[pair] < _UNSEEN * (min(sizes[kept], sizes[gone]) - counts[pair])
            for column in range(traits.shape[1]):
                first, second = traits[kept, column], traits[gone, column]
                is_barred |= first != second and first != 0 and second != 0
            at = source_heads[gone]
            while at >= 0 and not is_barred:
                is_barred, at = (kept << 32 | sources[at, 1]) in held, source_nexts[at]
            if is_barred:
                continue
            parents[gone], counts[pair] = kept, 0
            sizes[kept] += sizes[gone]
            for column in range(traits.shape[1]):
                traits[kept, column] |= traits[gone, column]
            while source_heads[gone] >= 0:
                at = source_heads[gone]
                source_heads[gone] = source_nexts[at]
                source_nexts[at], source_heads[kept] = source_heads[kept], at
                held[kept << 32 | sources[at, 1]] = at
            while heads[gone] >= 0:
                end = heads[gone]
                heads[gone], moved = nexts[end], end // 2
                if not counts[moved]:
                    continue
                ends[moved, end % 2] = kept
                joined = _joined(between, ends, totals, counts, moved)
                if joined == moved:
                    _push(heads, nexts, degrees, kept, end)
                if totals[joined] >= 0:
                    heapq.heappush(queue, (-totals[joined] / counts[joined], joined))
    return parents


@kernel
def _joined(
    between: dict[int, int], ends: np.ndarray, totals: np.ndarray, counts: np.ndarray, pair: int
) -> int:
    """Add a pair to the one that already stands between its two groups, or let it be that one."""
    first, second = ends[pair, 0], ends[pair, 1]
    standing = between.setdefault(min(first, second) << 32 | max(first, second), pair)
    if standing != pair:
        totals[standing] += totals[pair]
        counts[standing] += counts[pair]
        counts[pair] = 0
    return standing


@kernel
def _push(heads: np.ndarray, nexts: np.ndarray, degrees: np.ndarray, group: int, end: int) -> None:
    nexts[end], heads[group] = heads[group], end
    degrees[group] += 1
