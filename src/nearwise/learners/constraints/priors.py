"""What the learners that stay close to a prior metric share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, cholesky, lapack
from sklearn.utils import check_array

from nearwise.engine.interface import Engine, pair_scatter
from nearwise.learners.columns import Columns
from nearwise.learners.coordinates import Coordinates, rank_of, shrunk
from nearwise.learners.directions import factor_of, leading
from nearwise.learners.judged import Judged
from nearwise.solvers.working_set import Objective


class UnderPrior:
    """Coordinates, `space`, in which the prior is the identity.

    "auto" is the identity on the scaled columns, and "covariance" the inverse covariance.
    """

    def __init__(self, judged: Judged, prior: Any) -> None:
        self.root = None if isinstance(prior, str) else root_of(prior, judged.X.shape[1])
        self._name = prior if self.root is None else "identity"
        columns = Columns(judged.X if self.root is None else judged.X @ self.root)
        units = columns.spread if self._name == "identity" else columns.better_units(judged.labels)
        self.space, self._n_features = Coordinates(columns, units), columns.n_features
        if self._name == "covariance":
            self.space.whiten(invertible_covariance(self.space.Z), 0.0)

    def to_input(self, L: np.ndarray, count: int) -> np.ndarray:
        if count == self._n_features and self._name != "covariance":
            L = self.space.completed(L, float(self._name == "identity"))
        else:
            L = self.space.to_input(leading(L, self.space.Z, count), count)
        return L if self.root is None else L @ self.root.T


def invertible_covariance(Z: np.ndarray) -> np.ndarray:
    """The covariance of centred rows, shrunk a little if it is singular."""
    covariance = Z.T @ Z / (len(Z) - 1)
    return shrunk(covariance, 0.01 * (rank_of(covariance) < len(covariance)))


def checked_symmetric(name: str, value: Any, d: int, rtol: float = 0.0) -> np.ndarray:
    M = check_array(value, input_name=name)
    if M.shape != (d, d) or not np.allclose(M, M.T, rtol=rtol, atol=1e-8 * np.abs(M).max()):
        raise ValueError(f"{name} must be a symmetric {d} x {d} matrix, as X has {d} features.")
    return M


def root_of(prior: Any, d: int) -> np.ndarray:
    try:
        return cholesky(checked_symmetric("prior", prior, d), lower=True)
    except LinAlgError:
        raise ValueError("prior must be positive definite. Add a little to its diagonal.") from None


class Divergence(Objective):
    """``tr(M) - logdet(M) - d + gamma * loss``, in B with ``L = B @ conditioner``.

    `stiffness` guesses at the loss's curvature along each of the pairs.
    """

    floor = 1.0

    def __init__(
        self,
        engine: Engine,
        d: int,
        pairs: np.ndarray,
        loss: Callable[[np.ndarray], tuple[float, np.ndarray]],
        stiffness: np.ndarray,
        gamma: float,
    ) -> None:
        self._engine, self._pairs, self._loss, self.gamma = engine, pairs, loss, gamma
        curvature = np.eye(d) + gamma * pair_scatter(engine, pairs, stiffness, d)
        curvature[np.diag_indices(d)] *= 1 + 1e-12
        self._root = cholesky(curvature, lower=True)
        self.conditioner = lapack.dtrtri(self._root, lower=1)[0]

    def start(self, last: np.ndarray | None, scale: float) -> np.ndarray:
        """The `last` M, or else the better of the prior and `scale` times the conditioner."""
        if last is not None and rank_of(last) == len(last):
            return factor_of(last) @ self._root
        return min(self._root, scale * np.eye(len(self._root)), key=self.renew)

    def __call__(self, B: np.ndarray) -> tuple[float, np.ndarray]:
        L = B @ self.conditioner
        lu, pivots, is_singular = lapack.dgetrf(L)
        if is_singular:
            return np.inf, np.zeros_like(B)
        value, slopes = self._loss(self._engine.lengths(L, self._pairs))
        divergence = np.vdot(L, L) - 2 * np.log(np.abs(lu.diagonal())).sum() - len(L)
        gradient = 2 * (L - lapack.dgetri(lu, pivots)[0].T)
        gradient += self._engine.gradient(L, self._pairs, self.gamma * slopes)
        return float(divergence + self.gamma * value), gradient @ self.conditioner.T
