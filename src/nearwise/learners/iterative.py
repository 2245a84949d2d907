"""Linear metrics that are found step by step, and where they start."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils import check_array

from nearwise.engine.memory import require_memory
from nearwise.learners.base import LinearMetric
from nearwise.learners.coordinates import Coordinates
from nearwise.learners.directions import class_directions, principal_directions
from nearwise.learners.inputs import Rows, random_stream
from nearwise.learners.stepwise import Stepwise


class IterativeMetric(LinearMetric, Stepwise):
    init: Any = "auto"
    warm_start: bool

    def _fit(self, X: Any, y: Any) -> None:
        with self._stepping(X):
            super()._fit(X, y)

    @property
    def _is_warm(self) -> bool:
        """Not every learner has the parameter."""
        return getattr(self, "warm_start", False) and hasattr(self, "components_")

    def _last_matrix(self, space: Coordinates, n_features: int) -> np.ndarray | None:
        """With `warm_start`, the last fit's M in the working coordinates."""
        L = self._warm_start(space, len(getattr(self, "components_", ())), n_features)
        return None if L is None else L.T @ L

    def _given_start(self, space: Coordinates, count: int, n_features: int) -> np.ndarray | None:
        """The matrix `init`, as a map on the working coordinates."""
        if isinstance(self.init, str):
            return None
        return _adopt(check_array(self.init, input_name="init"), "init", space, count, n_features)

    def _warm_start(self, space: Coordinates, count: int, n_features: int) -> np.ndarray | None:
        if not self._is_warm:
            return None
        return _adopt(self.components_, "With warm_start, the last map", space, count, n_features)

    def _named_start(self, space: Coordinates, labels: np.ndarray | None, count: int) -> np.ndarray:
        """The start that `init` names, at no particular scale."""
        rank = space.Z.shape[1]
        count = min(count, rank)
        require_memory(8 * 32 * count * rank, "The optimiser", "Set n_components lower.")
        if self.init == "random":
            return random_stream(self.random_state).standard_normal((count, rank))
        if self.init == "identity" or (self.init == "auto" and count == rank):
            return space.from_unwhitened(np.eye(count, rank))
        if self.init == "pca":
            return space.from_unwhitened(principal_directions(space.before_whitening(), count))
        if labels is None:
            return principal_directions(space.Z, count)
        return class_directions(space.Z, labels, count)

    def _count_components(self, X: Rows, *, square: bool = False) -> int:
        if self.n_components is None and not isinstance(self.init, str):
            return len(self.init)
        if self.n_components is None and self._is_warm:
            return len(self.components_)
        return super()._count_components(X, square=square)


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
    rank = L.shape[1]  # Every start has at most this many rows, so that any two can be compared.
    return np.linalg.qr(L).R if L[rank:].any() else L[:rank]
