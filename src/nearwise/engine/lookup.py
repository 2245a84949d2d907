"""Exact nearest rows for plain arrays, outside any fit."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.preprocessing import normalize

from nearwise.core.workers import Workers, spans

SMALLEST_SPREAD = 1e-140  # Gaps down to 1e-14 of this still have squares in float64.
_BLOCK_CELLS = 1 << 22  # 32 MB of float64 at a time


def check_spread(E: np.ndarray) -> None:
    """Refuse rows whose squared distances would round to 0."""
    if float(np.abs(E[0] - E[-1]).max()) >= SMALLEST_SPREAD:
        return
    if 0 < float(np.ptp(E, axis=0).max() or np.abs(E[0]).max()) < SMALLEST_SPREAD:
        raise ValueError(
            "The rows of X lie so close together that their distances would underflow. "
            "Bring its columns nearer to 1."
        )


class Lookup:
    """Rows made ready for many searches."""

    def __init__(self, E: np.ndarray, n_jobs: int | None) -> None:
        from nearwise.engine.cpu.sketch import Frame, as_padded, earlier_copies

        check_spread(E)
        self._frame, self._n_jobs = Frame.around(E), n_jobs
        with Workers(n_jobs) as workers:
            self._points = self._frame.points(as_padded(E), workers)
        self.rows, self._earlier = self._points.exact[:, : E.shape[1]], earlier_copies(self._points)

    def nearest(
        self, queries: np.ndarray, k: int, bounds: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `nearest_to`, but the distances are not squared."""
        from nearwise.engine.cpu.search import nearest_to
        from nearwise.engine.cpu.sketch import as_padded, first_copies

        with Workers(self._n_jobs) as workers:
            points = self._frame.points(as_padded(queries), workers)
            heads = first_copies(self._points, self._earlier, k)
            squares, rows = nearest_to(points, heads, k, bounds, workers)
        return np.sqrt(squares), rows

    def nearest_others(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """`nearest` for the rows themselves, each without itself."""
        distances, rows = self.nearest(self.rows, k + 1)
        return without_self(rows, distances), without_self(rows)


class ProductLookup:
    """Rows made ready for searches by largest inner product, by a lookup that `prepare` makes."""

    def __init__(self, rows: np.ndarray, prepare: Callable[[np.ndarray], Any]) -> None:
        # One more column makes all rows equally long, and then the nearest has the largest product.
        squares = np.einsum("ij,ij->i", rows, rows)
        self._lookup = prepare(np.column_stack([rows, np.sqrt(squares.max() - squares)]))
        self._length, self.rows = np.sqrt(squares.max()), self._lookup.rows[:, :-1]

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the products and numbers of each query's `k` best rows, best first."""
        alike = np.pad(normalize(queries) * self._length, ((0, 0), (0, 1)))
        _, rows = self._lookup.nearest(alike, k)
        return np.transpose([np.vecdot(queries, self.rows[rank]) for rank in rows.T]), rows


class ManhattanLookup:
    """Rows for searches by Manhattan distance, which measure every pair."""

    def __init__(self, rows: np.ndarray, n_jobs: int | None) -> None:
        self.rows, self._n_jobs = rows, n_jobs

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        def of_block(block: slice) -> tuple[np.ndarray, np.ndarray]:
            distances = cdist(queries[block], self.rows, "cityblock")
            rows = distances.argsort(axis=1, kind="stable")[:, :k].copy()
            return np.take_along_axis(distances, rows, 1), rows

        with Workers(self._n_jobs) as workers:
            found = workers.map(of_block, spans(len(queries), 1 + _BLOCK_CELLS // len(self.rows)))
        distances, rows = map(np.vstack, zip(*found, strict=True))
        return distances, rows


def nearest_in(
    rows: np.ndarray,
    positions: np.ndarray,
    queries: np.ndarray,
    k: int,
    prepare: Callable[[np.ndarray], Any],
) -> tuple[np.ndarray, np.ndarray]:
    """Search only the rows at these `positions`, a block at a time, by short-lived lookups."""
    best: list[tuple[np.ndarray, np.ndarray]] = []
    for block in spans(len(positions), k + _BLOCK_CELLS // rows.shape[1]):
        gaps, found = prepare(rows[some := positions[block]]).nearest(queries, min(k, len(some)))
        best = [nearest_of([*best, (gaps, some[found])], k)]
    return best[0]


def nearest_of(
    answers: list[tuple[np.ndarray, np.ndarray]], k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `k` best of several searches' sorted gaps and rows. An earlier search wins a tie."""
    if len(answers) == 1:
        return answers[0]
    gaps, rows = map(np.hstack, zip(*answers, strict=True))
    order = np.arange(len(gaps))[:, None], gaps.argsort(axis=1, kind="stable")[:, :k]
    return gaps[order], rows[order]


def without_self(found: np.ndarray, table: np.ndarray | None = None) -> np.ndarray:
    """Drop each row's own entry from the rows that it `found`, or from a like `table`."""
    is_self = found == np.arange(len(found))[:, None]
    is_self[~is_self.any(axis=1), -1] = True  # Earlier copies of a row can crowd it out.
    return (found if table is None else table)[~is_self].reshape(len(found), -1)
