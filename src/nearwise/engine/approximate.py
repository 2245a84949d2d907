"""Approximate search by FAISS. It may miss a row, but the distances that it gives are exact."""

import os
from contextlib import nullcontext
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from nearwise.core import extras
from nearwise.core.jit import kernel
from nearwise.core.workers import Workers, spans
from nearwise.engine.cpu.sketch import Frame
from nearwise.engine.lookup import Lookup, check_spread, nearest_in

_ROWS_PER_CENTRE = 40  # FAISS warns below 39
_LINKS = 32  # of each row in the graph, as FAISS has by default
# An exact search is as quick with so few rows in all, or for each unit of a graph search's width.
_FEWEST_ROWS, _ROWS_PER_STEP = 3000, 30
# The width is tuned on the nearest 10 of some rows, which are too few to thin out the graph.
_TRIAL_K, _TRIAL_QUERIES, _TRIAL_SHARE = 10, 1000, 0.05
_BLOCK_ROWS = 1 << 16  # are narrowed at once, so that no float32 copy of all the rows is made
_FIRST_PROCESS = os.getpid()


def recall(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each query's share of found distances within the true k-th, so that ties count as right."""
    worst = truth[:, -1:]
    return np.mean(found <= worst + 1e-9 * np.abs(worst), axis=1)


@cache
def _openmp() -> ThreadpoolController:
    """These alone: a limit ends by resetting all its pools, and BLAS is shared among threads."""
    return ThreadpoolController().select(user_api="openmp")


def _is_forked() -> bool:
    """A fork copies no threads, and GNU OpenMP would wait for those of the parent for ever."""
    return os.getpid() != _FIRST_PROCESS


@kernel
def _standardise(E: np.ndarray, centre: np.ndarray, scale: float, out: np.ndarray) -> None:
    for row in range(len(E)):
        for column in range(len(centre)):
            value = (E[row, column] - centre[column]) / scale
            out[row, column] = min(max(value, -1e12), 1e12)  # Its square must fit float32.


@kernel
def _measure_and_sort(
    E: np.ndarray, queries: np.ndarray, rows: np.ndarray, gaps: np.ndarray
) -> bool:
    """Fill `gaps` in float64, and order both by it. False if any row of `rows` ends in a -1."""
    is_whole = True
    for query in range(len(rows)):
        is_whole &= rows[query, -1] >= 0
        for rank in range(rows.shape[1] if rows[query, -1] >= 0 else 0):
            row, total = rows[query, rank], 0.0
            for column in range(E.shape[1]):
                total += (E[row, column] - queries[query, column]) ** 2
            gap, slot = np.sqrt(total), rank
            # They come nearly in order, so insertion is quick.
            while slot and (gaps[query, slot - 1], rows[query, slot - 1]) > (gap, row):
                gaps[query, slot], rows[query, slot] = gaps[query, slot - 1], rows[query, slot - 1]
                slot -= 1
            gaps[query, slot], rows[query, slot] = gap, row
    return is_whole


class _Rows:
    """Rows on their way into FAISS, which holds float32, and its answers on their way back."""

    def __init__(self, E: np.ndarray, n_jobs: int | None) -> None:
        self.faiss = extras.require("faiss", "export")
        check_spread(E)
        self.E, self.n_jobs = E, n_jobs
        self._frame = Frame.around(E[:: 1 + len(E) // 127].astype(float))

    def threads(self) -> Any:
        with Workers(self.n_jobs) as workers:
            count = 1 if _is_forked() else workers.count
        return _openmp().limit(limits=count)

    def narrow(self, E: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        out = np.empty(E.shape, np.float32) if out is None else out
        _standardise(E, self._frame.centre, self._frame.scale, out)
        return out

    def search(
        self, index: Any, settings: Any, queries: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        # One query runs on one thread, and setting a limit would take longer than it does.
        with self.threads() if len(queries) > 1 or _is_forked() else nullcontext():
            rows = index.search(self.narrow(queries), k, params=settings)[1]
        gaps = np.empty(rows.shape)
        if not _measure_and_sort(self.E, queries, rows, gaps):
            short, every = rows.min(axis=1) < 0, np.arange(len(self.E))
            gaps[short], rows[short] = nearest_in(self.E, every, queries[short], k, self.exact)
        return gaps, rows

    def exact(self, E: np.ndarray) -> Lookup:
        return Lookup(E.astype(float, copy=False), self.n_jobs)


class CellLookup:
    """Rows are filed under sqrt(n) centres, and a query opens `n_probes` of those cells."""

    def __init__(self, E: np.ndarray, n_jobs: int | None, n_probes: int) -> None:
        self.rows, self._rows = E, (rows := _Rows(E, n_jobs))
        (n, d), rng = E.shape, np.random.default_rng(0)
        n_centres = max(1, min(int(np.sqrt(n)), n // _ROWS_PER_CENTRE))
        self._index = rows.faiss.index_factory(d, f"IVF{n_centres},Flat")
        self._index.cp.min_points_per_centroid, self._index.nprobe = 1, int(n_probes)
        with rows.threads():
            self._index.train(rows.narrow(E[rng.permutation(n)[: 64 * n_centres]]))
            for block in spans(n, _BLOCK_ROWS):
                self._index.add(rows.narrow(E[block]))

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        return self._rows.search(self._index, None, queries, k)


class GraphLookup:
    """A hierarchical navigable small world (HNSW), searched as widely as `target` recall needs.

    Few rows, and rows for which a graph is no quicker, are searched exactly. With the `saved`
    result of `state`, nothing is built or tuned again.
    """

    def __init__(
        self, E: np.ndarray, n_jobs: int | None, target: float, saved: dict[str, Any] | None
    ) -> None:
        self.rows, self._rows, self._width = E, (rows := _Rows(E, n_jobs)), 0
        self._index: Any = rows.faiss.IndexHNSWFlat(E.shape[1], _LINKS)
        self._settings = cache(lambda width: rows.faiss.SearchParametersHNSW(efSearch=width))
        if saved is None and len(E) >= _FEWEST_ROWS:
            with rows.threads():
                self._index.add(rows.narrow(E))
            self._tune(target)
        elif saved:
            self._restore(**saved)
        if not self._width:
            self._index = rows.exact(E)

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        if not (width := self._width):
            return self._index.nearest(queries, k)
        if k > _TRIAL_K:
            width = max(int(width * (k / _TRIAL_K) ** 0.5), width + k - _TRIAL_K)
        return self._rows.search(self._index, self._settings(width), queries, k)

    def _tune(self, target: float) -> None:
        """Some rows stand for new queries, so meanwhile no link leads to them."""
        faiss, graph, n = self._rows.faiss, self._index.hnsw, len(self.rows)
        count = min(_TRIAL_QUERIES, int(_TRIAL_SHARE * n))
        trials = np.random.default_rng(0).choice(n, count, replace=False)
        is_trial = np.zeros(n + 1, bool)  # The last stands for a link of -1, which is none.
        is_trial[trials], is_trial[graph.entry_point] = True, False
        queries, others = self.rows[is_trial[:-1]].astype(float), np.flatnonzero(~is_trial[:-1])
        truth = nearest_in(self.rows, others, queries, _TRIAL_K, self._rows.exact)[0]
        links = faiss.vector_to_array(graph.neighbors)
        cut = np.where(is_trial[links], np.int32(graph.entry_point), links)
        faiss.copy_array_to_vector(cut, graph.neighbors)
        width = _TRIAL_K
        while width * _ROWS_PER_STEP < n:
            found = self._rows.search(self._index, self._settings(width), queries, _TRIAL_K)
            shares = recall(found[0], truth)
            if shares.mean() - shares.std() / np.sqrt(len(shares)) >= target:
                self._width = width
                break
            width += 1 + width // (8 if width < 256 else 3)
        faiss.copy_array_to_vector(links, graph.neighbors)

    def state(self) -> dict[str, Any]:
        """Plain arrays, since FAISS's own files can name any kind of index, and other files."""
        if not self._width:
            return {}
        graph, as_array = self._index.hnsw, self._rows.faiss.vector_to_array
        levels, links = as_array(graph.levels), as_array(graph.neighbors)
        return {"levels": levels, "links": links, "entry": graph.entry_point, "width": self._width}

    def _restore(self, levels: np.ndarray, links: np.ndarray, entry: int, width: int) -> None:
        rows, graph, n = self._rows, self._index.hnsw, len(self.rows)
        ends = rows.faiss.vector_to_array(graph.cum_nneighbor_per_level)
        if not (_is_graph(levels, links, entry, ends, n) and 0 < width < n):
            raise ValueError("The file of this index is damaged: its graph does not fit its rows.")
        offsets = np.r_[0, np.cumsum(ends[levels], dtype=np.int64)].astype(np.uint64)
        vectors = graph.levels, graph.offsets, graph.neighbors
        for array, vector in zip((levels, offsets, links), vectors, strict=True):
            rows.faiss.copy_array_to_vector(array, vector)
        storage = rows.faiss.downcast_index(self._index.storage)
        storage.codes.resize(4 * self.rows.size)
        held = rows.faiss.rev_swig_ptr(storage.get_xb(), self.rows.size).reshape(self.rows.shape)
        with Workers(rows.n_jobs) as workers:
            workers.map(lambda run: rows.narrow(self.rows[run], held[run]), spans(n, _BLOCK_ROWS))
        graph.entry_point, graph.max_level = entry, int(levels[entry]) - 1
        self._index.ntotal = storage.ntotal = n
        self._width = width


def _is_graph(levels: np.ndarray, links: np.ndarray, entry: int, ends: np.ndarray, n: int) -> bool:
    """FAISS follows links unchecked. A row has room for `ends[l]` on its lowest l levels."""
    if levels.shape != (n,) or not levels.dtype == links.dtype == np.int32:
        return False
    if not (0 <= entry < n and 1 <= levels.min() <= levels.max() < len(ends)):
        return False
    sizes = ends[levels].astype(np.int64)
    if links.shape != (sizes.sum(),) or links.min() < -1 or links.max() >= n:
        return False
    starts = np.cumsum(sizes) - sizes
    for level in range(1, levels.max()):
        heads = links[starts[levels > level, None] + np.arange(ends[level], ends[level + 1])]
        if (levels[heads[heads >= 0]] <= level).any():
            return False
    return True
