"""Information-theoretic metric learning (Davis, Kulis, Jain, Sra and Dhillon 2007)."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from nearwise.learners.constraints.priors import Divergence, UnderPrior
from nearwise.learners.inputs import Rows, random_stream
from nearwise.learners.iterative import IterativeMetric
from nearwise.learners.judged import for_pairs, require_some
from nearwise.learners.parameters import POSITIVE
from nearwise.learners.scoring import squared_lengths
from nearwise.losses.pairwise import SlackLoss
from nearwise.solvers.working_set import minimise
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
        is_own = isinstance(self.prior, str) and self.prior == "auto" and self.bounds is not None
        prior, pairs = UnderPrior(judged, "identity" if is_own else self.prior), judged.pairs(rng)
        require_some(pairs, self)
        space = prior.space
        if self.bounds is None:
            ends = rng.randint(len(space.Z), size=(5000, 2))
            self.bounds_ = usual_bounds(
                squared_lengths(space.Z, np.vstack([ends, pairs.index[:1]]))
            )
        else:
            self.bounds_ = float(self.bounds[0]), float(self.bounds[1])

        last = self._last_matrix(space, d) if prior.root is None else None
        return prior.to_input(self._solve(space.Z, pairs, last), count)

    def _solve(self, Z: np.ndarray, pairs: Pairs, last: np.ndarray | None) -> np.ndarray:
        loss = SlackLoss(np.where(pairs.similar, *self.bounds_), pairs.similar, pairs.weights)
        with self._open(Z) as engine:
            gamma = 1.0 if self.gamma == np.inf else self.gamma
            stiffness = loss.weights / loss.bounds
            objective = Divergence(engine, Z.shape[1], pairs.index, loss, stiffness, gamma)

            def lengths(B: np.ndarray) -> np.ndarray:
                return engine.lengths(B @ objective.conditioner, pairs.index)

            scale = np.sqrt(np.median(loss.bounds / lengths(np.eye(Z.shape[1]))))
            start = objective.start(last, scale)
            B, self.objective_ = minimise(objective, start, self._progress)
            # Hard bounds are the limit of ever dearer slack.
            while (
                self.gamma == np.inf
                and np.abs(loss.ratios(lengths(B)) - 1).max() > _MET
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
