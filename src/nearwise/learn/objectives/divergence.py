"""The objective of the learners that stay close to a prior metric."""

import numpy as np
from scipy.linalg import cholesky, lapack

from nearwise.engine.interface import EdgeList, Engine, Loss, pair_scatter
from nearwise.learn.geometry.directions import factor_of
from nearwise.learn.geometry.shrinkage import rank_of
from nearwise.learn.solvers.working_set import Objective


class Divergence(Objective):
    """``tr(M) - logdet(M) - d + gamma * loss``, in B with ``L = B @ conditioner``.

    `stiffness` guesses at the loss's curvature along each of the pairs.
    """

    floor = 1.0

    def __init__(
        self,
        engine: Engine,
        d: int,
        edges: EdgeList,
        loss: Loss,
        stiffness: np.ndarray,
        gamma: float,
    ) -> None:
        self._engine, self._edges, self._loss, self.gamma = engine, edges, loss, gamma
        curvature = np.eye(d) + gamma * pair_scatter(engine, edges[0].pairs, stiffness, d)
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
        value, slope = self._engine.evaluate(L, self._edges, self._loss)
        divergence = np.vdot(L, L) - 2 * np.log(np.abs(lu.diagonal())).sum() - len(L)
        gradient = 2 * (L - lapack.dgetri(lu, pivots)[0].T) + self.gamma * slope
        return float(divergence + self.gamma * value), gradient @ self.conditioner.T
