"""Approximate search by FAISS: rows are filed under centres, and a query opens a few files."""

from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from nearwise import extras
from nearwise.engine.cpu.sketch import Frame
from nearwise.engine.lookup import Lookup, check_spread
from nearwise.runtime.workers import Workers, spans

_ROWS_PER_CENTRE = 40  # FAISS warns below 39
_TRIAL_QUERIES, _TRIAL_K, _TRIAL_RECALL = 512, 10, 0.96


class ApproximateLookup:
    """As `Lookup`. It may miss a row, but the distances that it gives are exact."""

    def __init__(self, E: np.ndarray, n_jobs: int | None, n_probes: int | None) -> None:
        self._faiss = faiss = extras.require("faiss", "export")
        # These alone: a limit ends by resetting all its pools, and BLAS is shared among threads.
        self._openmp = ThreadpoolController().select(user_api="openmp")
        check_spread(E)
        self.rows, self._frame, self._n_jobs = E, Frame.around(E), n_jobs
        (n, d), rng = E.shape, np.random.default_rng(0)
        n_centres = max(1, min(int(np.sqrt(n)), n // _ROWS_PER_CENTRE))
        self._index = faiss.index_factory(d, f"IVF{n_centres},Flat")
        self._index.cp.min_points_per_centroid = 1
        with self._threads():
            self._index.train(self._narrow(E[rng.permutation(n)[: 64 * n_centres]]))
            for rows in spans(n, 1 << 16):
                self._index.add(self._narrow(E[rows]))
        self._index.nprobe = n_probes or 1
        if n_probes is None:
            self._tune(E[rng.permutation(n)[:_TRIAL_QUERIES]], min(_TRIAL_K + 1, n), n_centres)

    def _tune(self, queries: np.ndarray, k: int, n_centres: int) -> None:
        """Open more files until the rows themselves find most of their true neighbours."""
        truth = Lookup(self.rows, self._n_jobs).nearest(queries, k)[0]
        while self._index.nprobe < n_centres:
            if recall(self.nearest(queries, k)[0], truth) >= _TRIAL_RECALL:
                return
            self._index.nprobe += 1 + self._index.nprobe // 2

    def _threads(self) -> Any:
        with Workers(self._n_jobs) as workers:
            count = workers.count
        return self._openmp.limit(limits=count)

    def _narrow(self, E: np.ndarray) -> np.ndarray:
        scaled = (E - self._frame.centre) / self._frame.scale
        return np.clip(scaled, -1e12, 1e12).astype(np.float32)

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        with self._threads():
            rows = self._index.search(self._narrow(queries), k)[1]
            if (short := (rows < 0).any(axis=1)).any():  # The files that were opened held too few.
                every = self._faiss.SearchParametersIVF(nprobe=self._index.nlist)
                rows[short] = self._index.search(self._narrow(queries[short]), k, params=every)[1]
        gaps = np.transpose([np.linalg.norm(self.rows[rank] - queries, axis=1) for rank in rows.T])
        order = np.lexsort((rows, gaps))
        return np.take_along_axis(gaps, order, 1), np.take_along_axis(rows, order, 1)


def recall(found: np.ndarray, truth: np.ndarray) -> float:
    """The share of found distances that are within the true k-th, so that ties count as right."""
    worst = truth[:, -1:]
    return float(np.mean(found <= worst + 1e-9 * np.abs(worst)))
