"""What learners that work in steps share: limits, progress and an honest report."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from nearwise.engine.workers import Workers
from nearwise.learners.base import Learner
from nearwise.learners.inputs import Rows, labelled_rows, random_stream
from nearwise.learners.thinning import affordable_rows, without_bulk_repeats
from nearwise.solvers.progress import Progress


class Stepwise(Learner):
    max_iter: int
    tol: float
    time_budget: float | None
    random_state: Any
    n_jobs: int | None = None
    verbose: bool

    @contextmanager
    def _stepping(self) -> Iterator[Progress]:
        # One BLAS thread throughout: its idle threads would spin against the engine's.
        with Workers(self.n_jobs) as workers, _display(self) as show:
            self._progress = progress = Progress(self.max_iter, self.tol, self.time_budget, show)
            self._n_threads = workers.count
            yield progress
        del self._progress, self._n_threads
        self.n_iter_, self.converged_ = progress.n_iter, progress.shortfall is None
        if not self.converged_:
            message = f"{type(self).__name__} {progress.shortfall}"
            warnings.warn(message, ConvergenceWarning, stacklevel=5)

    def _neighbour_rows(self, X: Rows, y: Any) -> tuple[Rows, np.ndarray]:
        """The labelled rows that a neighbour method should search, sorted by class."""
        X, labels = labelled_rows(X, y, self)
        if (kept := self._rows_to_search(X, labels)) is None:
            return X, labels
        return X[kept], np.unique(labels[kept], return_inverse=True)[1]

    def _rows_to_search(self, X: Rows, labels: np.ndarray) -> np.ndarray | None:
        """The rows left once bulk repeats and the time budget have had their say, if not all."""
        kept = without_bulk_repeats(X, labels)
        rows = np.arange(len(labels)) if kept is None else kept
        seconds, rng = self._progress.seconds_left, random_stream(self.random_state)
        sample = affordable_rows(labels[rows], min(X.shape), seconds, self._n_threads, rng)
        if sample is None:
            return kept
        self._progress.sampled = len(sample), len(rows)
        return rows[sample]

    def _needs_float64(self, Z: np.ndarray, neighbour_distance: float) -> bool:
        """Whether float32 would blur the fit, or would save too little to be worth compiling."""
        far = max(Z.max(), -Z.min()) > 1e3 * neighbour_distance
        return far or self.tol < 1e-5 or Z.size < 30_000


@contextmanager
def _display(learner: Stepwise) -> Iterator[Callable[[int, float], None]]:
    if not learner.verbose:
        yield lambda n_iter, value: None
        return
    from nearwise.learners.display import step_display

    with step_display(type(learner).__name__) as show:
        yield show
