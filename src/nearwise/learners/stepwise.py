"""What learners that work in steps share: limits, progress and an honest report."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from nearwise.engine.blocks import largest
from nearwise.engine.devices import find_device, wanted_device
from nearwise.engine.opening import open_engine
from nearwise.engine.workers import Workers
from nearwise.learners.base import Learner
from nearwise.learners.block_input import unblocked_if_short
from nearwise.learners.inputs import Rows, labelled_rows, random_stream
from nearwise.learners.thinning import affordable_pairs, some_rows, without_bulk_repeats
from nearwise.solvers.progress import Progress


class Stepwise(Learner):
    max_iter: int
    tol: float
    time_budget: float | None
    random_state: Any
    n_jobs: int | None = None
    verbose: bool
    _device: Any = None
    _anchors: np.ndarray | None = None

    @contextmanager
    def _stepping(self, X: Any = None) -> Iterator[Progress]:
        """A learner with a `device` parameter works where `X` lies, if that is a tensor."""
        if hasattr(self, "device") and (device := wanted_device(self.device, X)) is not None:
            self._device = find_device(device)
        # One BLAS thread throughout: its idle threads would spin against the engine's.
        with Workers(self.n_jobs) as workers, _display(self) as show:
            self._progress = progress = Progress(self.max_iter, self.tol, self.time_budget, show)
            self._n_threads, progress.can_go_on = workers.count, hasattr(self, "warm_start")
            yield progress
        for name in "_progress", "_n_threads", "_device", "_anchors":
            self.__dict__.pop(name, None)
        self.n_iter_, self.converged_ = progress.n_iter, progress.shortfall is None
        if not self.converged_:
            message = f"{type(self).__name__} {progress.shortfall}"
            warnings.warn(message, ConvergenceWarning, stacklevel=5)

    def _open(self, Z: Rows, y: np.ndarray | None = None, *, precise: bool = True) -> Any:
        return open_engine(
            Z, y, precise=precise, n_jobs=self.n_jobs, device=self._device, anchors=self._anchors
        )

    def _neighbour_rows(self, X: Rows, y: Any) -> tuple[Rows, np.ndarray]:
        """The rows that a neighbour method should search, as `labelled_rows` gives them."""
        X, labels = labelled_rows(X, y, self)
        if (kept := self._rows_to_search(X, labels)) is not None:
            X, labels = X[kept], np.unique(labels[kept], return_inverse=True)[1]
        if (short := unblocked_if_short(X)) is X:
            return X, labels
        order = np.argsort(labels, kind="stable")
        return short[order], labels[order]

    def _rows_to_search(self, X: Rows, labels: np.ndarray) -> np.ndarray | None:
        """The rows left once bulk repeats and the time budget have had their say, if not all."""
        kept = without_bulk_repeats(X, labels)
        rows = np.arange(len(labels)) if kept is None else kept
        if (seconds := self._progress.seconds_left) == np.inf:
            return kept
        count = self._affordable(affordable_pairs(min(X.shape), seconds, self._n_threads))
        if (sample := some_rows(labels[rows], count, random_stream(self.random_state))) is None:
            return kept
        self._progress.sampled = len(sample), len(rows)
        return rows[sample]

    def _affordable(self, n_pairs: float) -> int:
        """How many rows a search can take on. It meets each pair once, for both of its ends."""
        return int(np.sqrt(2 * n_pairs))

    def _needs_float64(self, Z: Rows, neighbour_distance: float) -> bool:
        """Whether float32 would blur the fit, or would save too little to be worth compiling."""
        far = largest(Z) > 1e3 * neighbour_distance
        return far or self.tol < 1e-5 or Z.size < 30_000


@contextmanager
def _display(learner: Stepwise) -> Iterator[Callable[[int, float], None]]:
    if not learner.verbose:
        yield lambda n_iter, value: None
        return
    from nearwise.learners.display import step_display

    with step_display(type(learner).__name__) as show:
        yield show
