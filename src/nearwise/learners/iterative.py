"""What the iterative learners share: limits, progress, start points and an honest report."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state

from nearwise.engine.memory import require_memory
from nearwise.engine.workers import Workers
from nearwise.learners.base import LinearMetric
from nearwise.learners.coordinates import Coordinates
from nearwise.learners.directions import class_directions, principal_directions
from nearwise.learners.inputs import Rows, labelled_rows
from nearwise.learners.thinning import affordable_rows, without_bulk_repeats
from nearwise.solvers.progress import Progress


class IterativeMetric(LinearMetric):
    """A linear metric that is found step by step."""

    init: Any
    max_iter: int
    tol: float
    time_budget: float | None
    warm_start: bool
    random_state: Any
    n_jobs: int | None
    verbose: bool

    def _fit(self, X: Any, y: Any) -> None:
        # One BLAS thread throughout: its idle threads would spin against the engine's.
        with Workers(self.n_jobs) as workers, _display(self) as show:
            self._progress = Progress(self.max_iter, self.tol, self.time_budget, show)
            self._n_threads = workers.count
            super()._fit(X, y)
        progress = self._progress
        del self._progress, self._n_threads
        self.n_iter_, self.converged_ = progress.n_iter, progress.shortfall is None
        if not self.converged_:
            message = f"{type(self).__name__} {progress.shortfall}"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _neighbour_rows(self, X: Rows, y: Any) -> tuple[Rows, np.ndarray]:
        """The labelled rows that a neighbour method should search, sorted by class."""
        X, labels = labelled_rows(X, y, self)
        if (kept := without_bulk_repeats(X, labels)) is not None:
            X, labels = X[kept], labels[kept]
        seconds, rng = self._progress.seconds_left, self._random_stream()
        kept = affordable_rows(labels, min(X.shape), seconds, self._n_threads, rng)
        if kept is None:
            return X, labels
        self._progress.sampled = len(kept), len(labels)
        return X[kept], np.unique(labels[kept], return_inverse=True)[1]

    def _random_stream(self) -> np.random.RandomState:
        if self.random_state is None:
            return np.random.RandomState()  # not NumPy's global stream, which is the user's
        return check_random_state(self.random_state)

    def _given_start(self, space: Coordinates, count: int, n_features: int) -> np.ndarray | None:
        """The matrix `init`, as a map on the working coordinates."""
        if isinstance(self.init, str):
            return None
        return _adopt(check_array(self.init, input_name="init"), "init", space, count, n_features)

    def _warm_start(self, space: Coordinates, count: int, n_features: int) -> np.ndarray | None:
        if not (self.warm_start and hasattr(self, "components_")):
            return None
        return _adopt(self.components_, "With warm_start, the last map", space, count, n_features)

    def _named_start(self, space: Coordinates, labels: np.ndarray | None, count: int) -> np.ndarray:
        """The start that `init` names, at no particular scale."""
        rank = space.Z.shape[1]
        count = min(count, rank)
        require_memory(8 * 32 * count * rank, "The optimiser", "Set n_components lower.")
        if self.init == "random":
            return self._random_stream().standard_normal((count, rank))
        if self.init == "identity" or (self.init == "auto" and count == rank):
            return space.from_unwhitened(np.eye(count, rank))
        if self.init == "pca":
            return space.from_unwhitened(principal_directions(space.before_whitening(), count))
        if labels is None:
            return principal_directions(space.Z, count)
        return class_directions(space.Z, labels, count)

    def _count_components(self, X: Rows) -> int:
        if self.n_components is None and not isinstance(self.init, str):
            return len(self.init)
        if self.n_components is None and self.warm_start and hasattr(self, "components_"):
            return len(self.components_)
        return super()._count_components(X)

    def _needs_float64(self, Z: np.ndarray, neighbour_distance: float) -> bool:
        """Whether float32 would blur the fit, or would save too little to be worth compiling."""
        far = max(Z.max(), -Z.min()) > 1e3 * neighbour_distance
        return far or self.tol < 1e-5 or Z.size < 30_000


def _adopt(
    components: np.ndarray, name: str, space: Coordinates, count: int, n_features: int
) -> np.ndarray:
    if components.shape != (count, n_features):
        raise ValueError(
            f"{name} has shape {components.shape}, but (n_components, n_features) is "
            f"{(count, n_features)}."
        )
    L = space.from_input(components)
    if not L.any():
        raise ValueError(f"{name} maps all rows to one point, and no step can leave there.")
    return L


@contextmanager
def _display(learner: IterativeMetric) -> Iterator[Callable[[int, float], None]]:
    if not learner.verbose:
        yield lambda n_iter, value: None
        return
    from nearwise.learners.display import step_display

    with step_display(type(learner).__name__) as show:
        yield show
