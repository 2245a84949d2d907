"""The search kernel: float32 products of a few rows at a time, tested while still in registers.

A product only rules pairs out, with an allowance for its rounding. Whatever it lets through is
measured again from the rows themselves, so the answers are exact.
"""

from typing import NamedTuple

import numpy as np

from nearwise.core.jit import kernel, summing_kernel
from nearwise.engine.cpu.simd import (
    GATE_WIDTH,
    LINE_BYTES,
    STRIP,
    lowest_bit,
    open_gates,
    squared_gap,
)

TILE_ROWS, TILE_COLUMNS = 256, 512  # The queries and rows in which work is dealt out to threads.
_CACHED_CELLS = 1 << 17  # of the rows' sketches, which stay in cache while all the queries pass
_NO_SINGLES, _NO_DOUBLES = ((np.empty((0, 0), dtype),) * 2 for dtype in (np.float32, np.float64))


class Points(NamedTuple):
    """Rows made ready for search."""

    exact: np.ndarray  # from `padded_rows`
    sketch: np.ndarray  # float32, centred and scaled; it never overstates a distance
    halves: np.ndarray  # half of each sketch's squared norm, less the allowance; padded
    unit: float  # turns a squared distance into the units of `halves`


class Wanted(NamedTuple):
    """What each searching row looks for."""

    first: np.ndarray  # it scans the rows from `first`
    last: np.ndarray  # up to `last`
    bounds: np.ndarray  # for those within this squared distance,
    gates: np.ndarray  # which is this in the terms of `open_gates`; padded
    rates: np.ndarray  # and lists this share of them,
    heap_distances: np.ndarray  # or, if these have any columns, keeps the nearest in a max-heap.
    heap_rows: np.ndarray


@kernel
def edge_hash(i: int, j: int) -> float:
    """A fixed number in [0, 1) for each edge, so that a sample stays put between searches."""
    mixed = np.uint64((np.int64(i) << 32) + j) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return (mixed >> np.uint64(40)) / 16777216.0


@summing_kernel
def _next_open(
    queries: np.ndarray, gates: np.ndarray, rows: np.ndarray, halves: np.ndarray, j: int, stop: int
) -> int:
    """The first row from j on that passes the test of `open_gates` for a query, or else `stop`."""
    for row in range(np.uint64(j), np.uint64(stop)):
        for i in range(np.uint64(len(queries))):
            dot = np.float32(0)
            for column in range(np.uint64(rows.shape[1])):
                dot += queries[i, column] * rows[row, column]
            if dot - halves[row] >= gates[i]:
                return int(np.int64(row))
    return stop


def scan(
    queries: Points,
    rows: Points,
    wanted: Wanted,
    mirrored_gates: np.ndarray,
    mirrored: bool,
    round_ties: bool,
    box: tuple[int, int, int, int],
    found: np.ndarray,
) -> int:
    """Search the queries ``box[0]:box[1]`` among the rows ``box[2]:box[3]``.

    If `mirrored`, the queries are the rows, and each pair serves both of its ends. Listed pairs
    go to `found` while they fit; their full number is returned.
    """
    # One kernel takes both precisions, since compiling it is the longest wait of a first fit.
    ends, is_double = (queries.exact, rows.exact), rows.exact.itemsize == 8
    exact = (_NO_SINGLES, ends) if is_double else (ends, _NO_DOUBLES)
    sketches = queries[1:], rows[1:]
    return _scan(*exact, *sketches, wanted, mirrored_gates, mirrored, round_ties, box, found)


@kernel
def _scan(
    singles: tuple[np.ndarray, np.ndarray],
    doubles: tuple[np.ndarray, np.ndarray],
    queries: tuple[np.ndarray, np.ndarray, float],
    rows: tuple[np.ndarray, np.ndarray, float],
    wanted: Wanted,
    mirrored_gates: np.ndarray,
    mirrored: bool,
    round_ties: bool,
    box: tuple[int, int, int, int],
    found: np.ndarray,
) -> int:
    first, last, bounds, gates, rates, heap_distances, heap_rows = wanted
    (A, B), (wide_A, wide_B) = singles, doubles
    (query_sketch, query_halves, unit), (sketch, halves, _) = queries, rows
    k, count = heap_rows.shape[1], 0
    width, sides = sketch.shape[1], (halves if mirrored else query_halves, gates)
    room = np.zeros((width + 1) * GATE_WIDTH, np.float32)
    panel = room[-np.int64(room.ctypes.data) % LINE_BYTES // 4 :]  # aligned to a cache line
    words = np.zeros(STRIP // 2, np.uint64)
    step = max(TILE_COLUMNS, _CACHED_CELLS // width)
    for left in range(box[2], box[3], step):
        for top in range(box[0], box[1], GATE_WIDTH):
            bottom = min(top + GATE_WIDTH, box[1])
            start, stop = max(left, first[top]), min(left + step, box[3], last[bottom - 1])
            if start >= stop:
                continue
            # A query or two would leave most lanes idle, so they go row by row.
            is_few = bottom - top <= 1 + (width > 64) and not mirrored
            few_sketches, few_gates = query_sketch[top:bottom], gates[top:bottom]
            for word in range(len(words)):
                words[word] = ((1 << bottom - top) - 1) * (1 + (1 << GATE_WIDTH)) * is_few
            for column in range(np.uint64(width)):
                for lane in range(np.uint64(bottom - top)):
                    cell = query_sketch[np.uint64(top) + lane, column]
                    panel[column * np.uint64(GATE_WIDTH) + lane] = cell
            strip = start - STRIP
            while (strip := strip + STRIP) < stop:
                if is_few:
                    strip = _next_open(few_sketches, few_gates, sketch, halves, strip, stop)
                elif not open_gates(
                    panel, sides, top, sketch, halves, mirrored_gates, strip, words, mirrored
                ):
                    continue
                for word in range(STRIP // 2):
                    bits = np.int64(words[word])
                    while bits:
                        bit = lowest_bit(bits)
                        bits &= bits - 1
                        i, j = top + (bit & GATE_WIDTH - 1), strip + 2 * word + (bit >= GATE_WIDTH)
                        if i >= bottom or j >= stop or j < first[i] or j >= last[i]:
                            continue
                        if len(A):
                            distance = np.float64(squared_gap(A, i, B, j))
                        else:
                            distance = squared_gap(wide_A, i, wide_B, j)
                        if round_ties:
                            distance = np.float64(np.float32(distance))
                        for side in range(1 + mirrored):
                            anchor, head = (j, i) if side else (i, j)
                            if distance > bounds[anchor]:
                                continue
                            if k == 0:
                                if rates[anchor] == 1 or edge_hash(anchor, head) < rates[anchor]:
                                    if count < len(found):
                                        found[count, 0], found[count, 1] = anchor, head
                                    count += 1
                                continue
                            worst = heap_distances[anchor, 0]
                            if distance == worst and head > heap_rows[anchor, 0]:
                                continue
                            # Replace the heap's top. Of equal distances the later row is worse.
                            slot, child = 0, 1
                            while child < k:
                                sibling = min(child + 1, k - 1)
                                a = heap_distances[anchor, child]
                                b = heap_distances[anchor, sibling]
                                later = heap_rows[anchor, sibling] > heap_rows[anchor, child]
                                child += (b > a) | ((b == a) & later)
                                a, row = max(a, b), heap_rows[anchor, child]
                                if a < distance or (a == distance and row < head):
                                    break
                                heap_distances[anchor, slot], heap_rows[anchor, slot] = a, row
                                slot, child = child, 2 * child + 1
                            heap_distances[anchor, slot], heap_rows[anchor, slot] = distance, head
                            bounds[anchor] = min(bounds[anchor], heap_distances[anchor, 0])
                            gates[anchor] = query_halves[anchor] - bounds[anchor] * unit
    return count
