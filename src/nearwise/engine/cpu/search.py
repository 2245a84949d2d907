"""Exact searches, dealt out to threads as boxes of tiles."""

from collections import defaultdict
from functools import partial
from itertools import product

import numpy as np

from nearwise.core.workers import Workers, spans
from nearwise.engine.cpu.simd import GATE_WIDTH
from nearwise.engine.cpu.sketch import Frame, as_padded, earlier_copies, first_copies
from nearwise.engine.cpu.tiles import TILE_COLUMNS, TILE_ROWS, Points, Wanted, scan
from nearwise.engine.interface import Among
from nearwise.engine.staged import Side

Box = tuple[int, int, int, int]
NO_ROW = np.iinfo(np.int32).max
NO_PAIRS = np.empty((0, 2), np.int32)


def _wanted(
    queries: Points,
    rows_to_meet: tuple[np.ndarray, np.ndarray],
    bounds: np.ndarray,
    k: int = 0,
    rates: np.ndarray | None = None,
) -> Wanted:
    n = len(queries.exact)
    gates = np.full(n + GATE_WIDTH, np.inf, np.float32)
    with np.errstate(over="ignore"):
        gates[:n] = queries.halves[:n] - bounds * queries.unit
    heaps = np.full((n, k), np.inf), np.full((n, k), NO_ROW, np.int32)
    rates = np.ones(n) if rates is None else rates
    return Wanted(*rows_to_meet, bounds.astype(np.float64), gates, rates, *heaps)


def _rows_to_meet(labels: np.ndarray, among: Among) -> tuple[np.ndarray, np.ndarray]:
    """The later rows that each row must meet. Labels are sorted, so they form one run."""
    n = len(labels)
    following, end = np.arange(1, n + 1), np.full(n, n)
    class_end = np.searchsorted(labels, labels, side="right")
    return class_end if among == "other" else following, class_end if among == "same" else end


def _rounds(wanted: Wanted) -> list[list[Box]]:
    """Boxes above the diagonal, grouped so that no two in a round share a row."""
    n = len(wanted.first)
    blocks = spans(n, TILE_COLUMNS * min(4, 1 + n // 8192))
    rounds = defaultdict(list)
    for a, rows in enumerate(blocks):
        for b, columns in enumerate(blocks[a:], a):
            if columns.start >= wanted.last[rows.stop - 1]:
                break
            if columns.stop > wanted.first[rows.start]:
                # Near the diagonal first: a row's own class gives it a tight bound early.
                gap = b - a
                box = (rows.start, rows.stop, columns.start, columns.stop)
                rounds[gap, gap and a // gap % 2].append(box)
    return [rounds[key] for key in sorted(rounds)]


def nearest_among(
    points: Points,
    labels: np.ndarray,
    among: Among,
    k: int,
    bounds: np.ndarray | None,
    workers: Workers,
) -> np.ndarray:
    """Return each row's `k` nearest other rows within `bounds`, in row order, then `NO_ROW`s.

    Distances that agree to float32 tie, and the earlier row wins. So a change of units, which
    disturbs the last bits, does not change the neighbours.
    """
    bounds = np.full(len(labels), np.inf) if bounds is None else bounds
    wanted = _wanted(points, _rows_to_meet(labels, among), bounds, k)
    heads = first_copies(points, earlier_copies(points, labels), k + 1)  # One may be the anchor.

    def search(box: Box) -> None:
        scan(points, heads, wanted, wanted.gates, True, True, box, NO_PAIRS)

    for boxes in _rounds(wanted):
        workers.map(search, boxes)
    return np.sort(wanted.heap_rows, axis=1)


def others_within(
    points: Points,
    labels: np.ndarray,
    bounds: np.ndarray,
    rates: np.ndarray,
    limit: float,
    workers: Workers,
) -> list[np.ndarray] | None:
    """List (row, other-class row) pairs within the first one's bound, or None if over `limit`."""
    wanted = _wanted(points, _rows_to_meet(labels, "other"), bounds, rates=rates)
    counts: list[int] = []

    def collect(box: Box) -> np.ndarray:
        room = 1 << 17
        while sum(counts) <= limit:
            found = np.empty((room, 2), np.int32)
            count = scan(points, points, wanted, wanted.gates, True, False, box, found)
            if count <= room:
                counts.append(count)
                return found[:count].copy()
            room = count
        return NO_PAIRS

    pairs = workers.map(collect, [box for boxes in _rounds(wanted) for box in boxes])
    return pairs if sum(counts) <= limit else None


def nearest_to(
    queries: Points, points: Points, k: int, bounds: np.ndarray | None, workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """Return the squared distances and numbers of each query's `k` nearest rows, nearest first.

    Where fewer lie within the query's squared bound, the distances that are left are infinite.
    """
    m, n = len(queries.exact), len(points.exact)
    bounds = np.full(m, np.inf) if bounds is None else bounds
    wanted = _wanted(queries, (np.zeros(m, np.int64), np.full(m, n)), bounds, k)
    shut = np.full(n + GATE_WIDTH, np.inf, np.float32)

    def search(columns: slice, rows: slice) -> None:
        box = rows.start, rows.stop, columns.start, columns.stop
        scan(queries, points, wanted, shut, False, False, box, NO_PAIRS)

    for columns in spans(n, 32 * TILE_COLUMNS):
        workers.map(partial(search, columns), spans(m, TILE_ROWS))
    order = np.lexsort((wanted.heap_rows, wanted.heap_distances))
    squares = np.take_along_axis(wanted.heap_distances, order, axis=1)
    return squares, np.take_along_axis(wanted.heap_rows, order, axis=1).astype(np.intp)


def between(
    queries: Side, rows: Side, among: Among, k: int, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """See `Backend.between`. It runs on one thread, since blocks are searched side by side."""
    m, n, frame = len(queries.E), len(rows.E), Frame.around(queries.E)
    if among != "same" and n > 4 * TILE_COLUMNS:
        frame = frame.shortened(queries.E, bounds if np.isfinite(bounds).all() else None)
    with Workers(1) as workers:
        ours, theirs = (frame.points(as_padded(side.E), workers) for side in (queries, rows))
    if k:
        theirs = first_copies(theirs, earlier_copies(theirs, rows.labels), k)
    first, last = np.zeros(m, np.int64), np.full(m, n)
    start, end = (np.searchsorted(rows.labels, queries.labels, side) for side in ("left", "right"))
    # A query's own class first, as that gives it a tight bound early.
    same, others = [(start, end)], [(first, start), (end, last)]
    runs = {"same": same, "other": others, "all": same + others}[among]
    wanted, shut = _wanted(ours, (first, last), bounds, k), np.full(n + GATE_WIDTH, np.inf, "f4")
    pairs, found = [NO_PAIRS], np.empty((0 if k else 1 << 17, 2), np.int32)
    for (first, last), run in product(runs, spans(m, 4 * TILE_ROWS)):
        part, box = wanted._replace(first=first, last=last), (run.start, run.stop, 0, n)
        while (count := scan(ours, theirs, part, shut, False, k > 0, box, found)) > len(found):
            found = np.empty((count, 2), np.int32)
        pairs.append(found[:count].copy())
    if k:
        return wanted.heap_distances.astype(np.float32), wanted.heap_rows
    a, b = np.concatenate(pairs).T
    return a, b
