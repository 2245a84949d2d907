"""Information-theoretic metric learning (Davis, Kulis, Jain, Sra and Dhillon 2007)."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from scipy.linalg import LinAlgError, cholesky, lapack
from sklearn.utils import check_array

from nearwise.engine.interface import Engine, pair_scatter
from nearwise.learners.columns import Columns
from nearwise.learners.coordinates import Coordinates, rank_of
from nearwise.learners.directions import factor_of, leading
from nearwise.learners.inputs import Rows, random_stream
from nearwise.learners.iterative import IterativeMetric
from nearwise.learners.judged import for_pairs, require_some
from nearwise.learners.parameters import POSITIVE
from nearwise.learners.scoring import squared_lengths
from nearwise.losses.pairwise import SlackLoss
from nearwise.solvers.working_set import Objective, minimise
from nearwise.supervision.tuples import Pairs

_HARDEST = 1e7  # the largest gamma that stands in for infinity
_MET = 1e-3  # how far, as a share of its bound, a pair may miss a hard constraint


class ITML(IterativeMetric):
    """Stay close to a prior metric while bringing each pair to the right side of a bound.

    With r a pair's squared distance over its bound, and the sum over the pairs on the wrong
    side, the fit minimises::

        tr(M inv(M0)) - logdet(M inv(M0)) - d + gamma * sum(w * (r - log(r) - 1))

    This is the published problem with its slack variables solved for. It is convex. It takes
    labels, `Chunks`, or `Pairs` of either kind or both.

    Parameters
    ----------
    gamma : float above 0
        The weight of the pairs against the prior. Infinity makes the bounds hard.
    bounds : (float, float), optional
        The largest squared distance for a similar pair, and the least for a dissimilar one. By
        default, the 5th and 95th percentiles between distinct rows under the prior.
    prior : "auto", "identity", "covariance" or a positive definite matrix
        M0. "covariance" is the inverse covariance. "auto" is the identity: on X itself if
        `bounds` is given, and otherwise on its scaled columns.
    n_components : int, optional
        Keep only the directions in which the embedded rows vary most. By default, all.
    max_iter, tol, time_budget, warm_start, random_state, n_jobs, device, verbose
        The same for all learners; see docs/learners.md.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    bounds_ : (float, float)
    objective_ : float
        Before any directions are dropped.
    n_iter_, converged_
    """

    _own_rules: ClassVar = {"gamma": POSITIVE}

    def __init__(
        self,
        *,
        gamma: float = 1.0,
        bounds: tuple[float, float] | None = None,
        prior: Any = "auto",
        n_components: int | None = None,
        max_iter: int = 1000,
        tol: float = 1e-7,
        time_budget: float | None = None,
        warm_start: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        device: Any = None,
        verbose: bool = False,
    ) -> None:
        self.gamma = gamma
        self.bounds = bounds
        self.prior = prior
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.time_budget = time_budget
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device
        self.verbose = verbose

    def _learn(self, X: Rows, y: Any) -> np.ndarray:
        count, d = self._count_components(X, square=True), X.shape[1]
        judged, rng = for_pairs(X, y, self), random_stream(self.random_state)
        root = None if isinstance(self.prior, str) else _root_of(self.prior, d)
        columns = Columns(judged.X if root is None else judged.X @ root)
        pairs, prior = judged.pairs(rng), self.prior if root is None else "identity"
        require_some(pairs, self)
        if prior == "auto" and self.bounds is not None:
            prior = "identity"
        units = columns.spread if prior == "identity" else columns.better_units(judged.labels)
        space = Coordinates(columns, units)
        if prior == "covariance":
            covariance = space.Z.T @ space.Z / (len(space.Z) - 1)
            space.whiten(covariance, 0.01 * (rank_of(covariance) < len(covariance)))
        if self.bounds is None:
            ends = rng.randint(len(space.Z), size=(5000, 2))
            self.bounds_ = usual_bounds(
                squared_lengths(space.Z, np.vstack([ends, pairs.index[:1]]))
            )
        else:
            self.bounds_ = float(self.bounds[0]), float(self.bounds[1])

        last = self._last_matrix(space, d) if root is None else None
        L = self._solve(space.Z, pairs, last)
        if count == d and prior != "covariance":
            L = space.completed(L, float(prior == "identity"))
        else:
            L = space.to_input(leading(L, space.Z, count), count)
        return L if root is None else L @ root.T

    def _solve(self, Z: np.ndarray, pairs: Pairs, last: np.ndarray | None) -> np.ndarray:
        loss = SlackLoss(np.where(pairs.similar, *self.bounds_), pairs.similar, pairs.weights)
        with self._open(Z) as engine:
            objective = _Divergence(engine, pairs.index, loss, self.gamma, Z.shape[1])
            start = objective.start(last)
            B, self.objective_ = minimise(objective, start, self._progress)
            # Hard bounds are the limit of ever dearer slack.
            while (
                self.gamma == np.inf
                and objective.worst_miss(B) > _MET
                and not self._progress.shortfall
            ):
                if objective.gamma >= _HARDEST:
                    self._progress.obstacle = "cannot meet all the bounds. Use a finite gamma."
                    break
                objective.gamma *= 10
                self._progress.converged = False
                B, self.objective_ = minimise(objective, B, self._progress)
        return B @ objective.conditioner


def usual_bounds(D: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(D[1e-20 * D.max() < D], [5, 95]).tolist()
    return (low, high) if low < high else (low / 2, 2 * high)


def _root_of(prior: Any, d: int) -> np.ndarray:
    prior = check_array(prior, input_name="prior")
    if prior.shape != (d, d) or np.abs(prior - prior.T).max() > 1e-8 * np.abs(prior).max():
        raise ValueError(f"prior must be a symmetric {d} x {d} matrix, as X has {d} features.")
    try:
        return cholesky(prior, lower=True)
    except LinAlgError:
        raise ValueError("prior must be positive definite. Add a little to its diagonal.") from None


class _Divergence(Objective):
    """ITML's objective where the prior is the identity, in B with ``L = B @ conditioner``."""

    floor = 1.0

    def __init__(
        self, engine: Engine, pairs: np.ndarray, loss: SlackLoss, gamma: float, d: int
    ) -> None:
        self._engine, self._pairs, self._loss = engine, pairs, loss
        self.gamma = 1.0 if gamma == np.inf else gamma
        stiffness = np.eye(d) + self.gamma * pair_scatter(
            engine, pairs, loss.weights / loss.bounds, d
        )
        stiffness[np.diag_indices(d)] *= 1 + 1e-12
        self._root = cholesky(stiffness, lower=True)
        self.conditioner = lapack.dtrtri(self._root, lower=1)[0]

    def start(self, last: np.ndarray | None) -> np.ndarray:
        if last is not None and rank_of(last) == len(last):
            return factor_of(last) @ self._root
        balanced = np.eye(len(self._root))
        D = self._engine.lengths(self.conditioner, self._pairs)
        balanced *= np.sqrt(np.median(self._loss.bounds / D))
        return min(self._root, balanced, key=self.renew)

    def __call__(self, B: np.ndarray) -> tuple[float, np.ndarray]:
        L = B @ self.conditioner
        lu, pivots, is_singular = lapack.dgetrf(L)
        if is_singular:
            return np.inf, np.zeros_like(B)
        slack, slopes = self._loss(self._engine.lengths(L, self._pairs))
        divergence = np.vdot(L, L) - 2 * np.log(np.abs(lu.diagonal())).sum() - len(L)
        gradient = 2 * (L - lapack.dgetri(lu, pivots)[0].T)
        gradient += self._engine.gradient(L, self._pairs, self.gamma * slopes)
        return float(divergence + self.gamma * slack), gradient @ self.conditioner.T

    def worst_miss(self, B: np.ndarray) -> float:
        D = self._engine.lengths(B @ self.conditioner, self._pairs)
        return float(np.abs(self._loss.ratios(D) - 1).max())
