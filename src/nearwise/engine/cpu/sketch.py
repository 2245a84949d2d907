"""Rows made ready for search, as short float32 sketches that never overstate a distance."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from nearwise.core.workers import Workers, spans
from nearwise.engine.cpu.simd import GATE_WIDTH, padded_rows
from nearwise.engine.cpu.tiles import Points
from nearwise.engine.hashes import row_hashes

_SHORTEST, _STEP = 16, 16  # sketch widths worth trying
_LEAST_SCALE = 1e-150  # Its square is divided by.
_ROWS_TO_SHORTEN = 5000  # With fewer, finding the axes takes longer than they save.
_RECHECK_COST = 20  # measuring one pair exactly, against its share of a full matrix product

_SAMPLE_CELLS = 1 << 14  # A median of more would take longer than a small search does.
_CROWD = 64  # Fewer copies than this cost less to measure than to find.


class Frame(NamedTuple):
    """The shift and scale that bring rows into float32's comfortable range.

    With `axes`, sketches keep only those directions, so they are quicker and rule out less.
    """

    centre: np.ndarray
    scale: float
    axes: np.ndarray | None = None

    @classmethod
    def around(cls, E: np.ndarray) -> Frame:
        # A median, because one far outlier would drag a mean away from all the other rows.
        sample = E[:: 1 + len(E) // int(np.clip(_SAMPLE_CELLS // E.shape[1], 16, 128))]
        centre = np.median(sample, axis=0)
        return cls(centre, max(float(np.abs(sample - centre).max()) or 1.0, _LEAST_SCALE))

    def shortened(
        self, E: np.ndarray, bounds: np.ndarray | None, classes: np.ndarray | None = None
    ) -> Frame:
        """Keep as many principal axes as make a search within `bounds` cheapest, on a sample.

        With `classes`, the search is among other classes only.
        """
        n, p = E.shape
        if n < max(_ROWS_TO_SHORTEN, 24 * p) or p < 3 * _SHORTEST:
            return self
        stride = n // int(np.clip(n // 8, 512, 2048))
        sample = (E[::stride] - self.centre).astype(float)
        axes = np.linalg.eigh(np.cov(sample.T))[1][:, ::-1].copy()
        sample = sample @ axes
        anchors, others = sample[::16], np.delete(sample, slice(None, None, 16), axis=0)
        if bounds is None:
            radii = np.partition(_squared_distances(anchors, others), 3)[:, 3:4]
        else:
            radii = bounds[:: 16 * stride, None]
        partial, costs = np.zeros((len(anchors), len(others))), {}
        if classes is not None:
            labels = classes[::stride]
            partial[labels[::16, None] == np.delete(labels, slice(None, None, 16))] = np.inf
        for part in spans(p, _STEP):
            partial += _squared_distances(anchors[:, part], others[:, part])
            costs[part.stop] = part.stop + _RECHECK_COST * p * np.mean(partial <= radii)
        width = min(costs, key=costs.__getitem__)
        return self._replace(axes=axes[:, :width].copy()) if width < 0.8 * p else self

    def points(self, exact: np.ndarray, workers: Workers) -> Points:
        """Prepare rows that come from `padded_rows`."""
        width = len(self.centre) if self.axes is None else self.axes.shape[1]
        sketch = np.empty((len(exact), width), np.float32)
        halves = np.zeros(len(exact) + GATE_WIDTH, np.float32)
        # The worst rounding of a float32 dot product, and of the rows on their way into it.
        allowance = (len(self.centre) + 32) * float(np.finfo(np.float32).eps)

        def fill(rows: slice) -> None:
            with np.errstate(over="ignore", invalid="ignore"):
                block = exact[rows, : len(self.centre)]
                if self.axes is None:
                    sketch[rows] = (block - self.centre) / self.scale
                else:
                    sketch[rows] = (block - self.centre.astype(float)) @ self.axes / self.scale
                norms = np.einsum("ij,ij->i", sketch[rows], sketch[rows])
            too_far = ~(norms < 1e30)  # These pass every gate, and are measured exactly.
            sketch[rows][too_far] = 0
            halves[rows] = np.where(too_far, -1e38, norms * ((1 - allowance) / 2) - 1e-30)

        workers.map(fill, spans(len(exact), max(256, (1 << 17) // exact.shape[1])))
        return Points(exact, sketch, halves, (1 + allowance) / 2 / self.scale**2)


def taken(points: Points, rows: slice) -> Points:
    halves = np.pad(points.halves[: len(points.exact)][rows], (0, GATE_WIDTH))
    return Points(as_padded(points.exact[rows]), points.sketch[rows].copy(), halves, points.unit)


def _squared_distances(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    return np.vecdot(A, A)[:, None] + np.vecdot(B, B) - 2 * A @ B.T


def as_padded(E: np.ndarray) -> np.ndarray:
    exact = padded_rows(len(E), E.shape[1], E.dtype)
    exact[:, : E.shape[1]] = E
    return exact


def earlier_copies(points: Points, labels: np.ndarray | None = None) -> np.ndarray | None:
    """For each row, how many earlier ones of its class are known to equal it; None if few do.

    Equal rows tie, so a search would measure each, though only the first k can be among k nearest.
    """
    norms = points.halves[: len(points.exact)]
    ordered = np.sort(norms)
    crowded = ordered[_CROWD:][ordered[_CROWD:] == ordered[:-_CROWD]]
    if not len(crowded):
        return None
    suspects = np.flatnonzero(np.isin(norms, np.unique(crowded)))
    rows = points.exact[suspects]
    _, first, kinds = np.unique(row_hashes(rows), return_index=True, return_inverse=True)
    is_copy = (rows == rows[first[kinds]]).all(axis=1)
    copies, kinds = suspects[is_copy], kinds[is_copy]
    counts = np.zeros(len(points.halves), np.int32)
    keys = kinds if labels is None else [kinds, labels[copies]]
    counts[copies] = pd.Series(kinds).groupby(keys).cumcount()
    return counts


def first_copies(points: Points, earlier: np.ndarray | None, count: int) -> Points:
    """`points` as rows to be found, with the gates shut on all but `count` copies of each."""
    if earlier is None:
        return points
    return points._replace(halves=np.where(earlier < count, points.halves, np.float32(np.inf)))
