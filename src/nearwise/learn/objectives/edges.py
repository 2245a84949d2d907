"""Objectives on a fixed list of edges, and the penalty that may be added to any loss."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, lapack

from nearwise.engine.interface import EdgeList, Engine, Loss, pair_scatter
from nearwise.learn.geometry.directions import factor_of, rank_of
from nearwise.learn.solvers.working_set import Objective


class Penalty(NamedTuple):
    """The penalty ``strength * |L - centre|^2``, which keeps a map L from overfitting.

    Parameters
    ----------
    strength : float
        The weight of the penalty.
    centre : ndarray or float
        The map that L is pulled toward.

    Examples
    --------
    >>> import numpy as np
    >>> from nearwise.base import Penalty
    >>> Penalty(0.5, centre=np.eye(2)).value(3 * np.eye(2))
    4.0
    """

    strength: float = 0.0
    centre: np.ndarray | float = 0.0

    @classmethod
    def toward(cls, L: np.ndarray, alpha: float) -> Penalty:
        """Return a penalty that pulls toward `L`, with a strength that suits the scale of `L`.

        Parameters
        ----------
        L : ndarray of shape (n_components, n_dimensions)
            The map to pull toward, which is usually the start.
        alpha : float
            What a map of zeros costs, for each row of `L`.

        Returns
        -------
        Penalty
            The penalty.
        """
        return cls(alpha * len(L) / float(np.sum(L**2)), L)

    def value(self, L: np.ndarray) -> float:
        """Return the penalty of a map.

        Parameters
        ----------
        L : ndarray of shape (n_components, n_dimensions)
            The map.

        Returns
        -------
        float
            The penalty at `L`.
        """
        return self.strength * float(np.sum((L - self.centre) ** 2))

    def gradient(self, L: np.ndarray) -> np.ndarray:
        """Return the gradient of the penalty.

        Parameters
        ----------
        L : ndarray of shape (n_components, n_dimensions)
            The map.

        Returns
        -------
        ndarray of shape (n_components, n_dimensions)
            The gradient at `L`.
        """
        return 2 * self.strength * (L - self.centre)


@dataclass
class EdgeObjective(Objective):
    """A loss summed over fixed pairs of rows, called edges, as a function of the map L.

    Pass it to `solve`. Calling it with a map returns the value and the gradient there. Its other
    methods are hooks for the solver, whose defaults suit fixed edges.

    Parameters
    ----------
    engine : Engine
        What holds the rows and computes on them, from `Problem.engine`.
    edges : list
        The edges, from the `edges` method of `Pairs`, `Triplets` or `Quadruplets`, or from the
        engine's `nearest` or `grids`.
    loss : callable
        It takes the squared distances along a block of edges, and that block. It returns the
        block's loss, and the derivative of that loss in each squared distance.
    penalty : Penalty or None
        A penalty on L to add to the loss.
    floor : float
        The fit's `tol` is a fraction of the value, or of this number once the value is smaller.

    Examples
    --------
    >>> from nearwise import NCA, Pairs, base
    >>> X, y = [[0, 0], [1, 20], [4, 0], [5, 20]], ["a", "a", "b", "b"]
    >>> def to_one(D, pairs):  # Bring each pair's squared distance to 1.
    ...     return ((D - 1) ** 2).sum(), 2 * (D - 1)
    >>> learner = NCA()
    >>> with base.fitting(learner) as run:
    ...     problem = base.prepare(base.check_data(learner, X, y), run)
    ...     edges = Pairs([[0, 1]], n_rows=4).edges()
    ...     objective = base.EdgeObjective(problem.engine(), edges, to_one)
    ...     L, value = base.solve(problem, objective)
    >>> round(float(objective(L)[0]), 2), objective(L)[1].shape
    (0.0, (2, 2))
    """

    engine: Engine
    edges: EdgeList
    loss: Loss
    penalty: Penalty | None = None
    floor: float = 1.0

    def __call__(self, L: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self.engine.evaluate(L, self.edges, self.loss)
        if self.penalty is None:
            return value, gradient
        return value + self.penalty.value(L), gradient + self.penalty.gradient(L)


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
