"""Least squared-residual metric learning (Liu, Guo, Zhang, Jojic and Wang 2012)."""

from __future__ import annotations

from typing import Any

import numpy as np

from nearwise.learners.constraints.priors import Divergence, UnderPrior
from nearwise.learners.inputs import Rows, random_stream
from nearwise.learners.iterative import IterativeMetric
from nearwise.learners.judged import for_comparisons, require_some
from nearwise.losses.pairwise import ResidualLoss
from nearwise.solvers.working_set import minimise

_MOST_SAY = 1000


class LSML(IterativeMetric):
    """Stay close to a prior metric while mending the comparisons that come out in the wrong order.

    With d the learned distance, not squared, and weights w that sum to 1, the fit minimises::

        tr(M inv(M0)) - logdet(M inv(M0)) - n_features + sum(w * max(0, d_near - d_far) ** 2)

    It is convex. There is no margin, so a prior that gets every comparison right is kept. It takes
    labels, `Pairs`, `Triplets` or `Quadruplets`.

    Parameters
    ----------
    prior : "auto", "identity", "covariance" or a positive definite matrix
        M0. The larger it is, the more the comparisons count. "covariance" is the inverse
        covariance. "auto" is the identity on the scaled columns, times the number of comparisons
        up to 1,000.
    n_components : int, optional
        Keep only the directions in which the embedded rows vary most. By default, all.
    max_iter, tol, time_budget, warm_start, random_state, n_jobs, verbose
        The same for all learners; see docs/learners.md.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    objective_ : float
        Before any directions are dropped.
    n_iter_, converged_
    """

    def __init__(
        self,
        *,
        prior: Any = "auto",
        n_components: int | None = None,
        max_iter: int = 1000,
        tol: float = 1e-7,
        time_budget: float | None = None,
        warm_start: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.prior = prior
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.time_budget = time_budget
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learn(self, X: Rows, y: Any) -> np.ndarray:
        count, judged = self._count_components(X, square=True), for_comparisons(X, y, self)
        prior = UnderPrior(judged, self.prior)
        given, Z = judged.comparisons(random_stream(self.random_state)), prior.space.Z
        require_some(given, self)
        loss = ResidualLoss(given.index, given.weights)
        # Scaling the prior only scales the loss against the divergence.
        is_auto = isinstance(self.prior, str) and self.prior == "auto"
        scale = min(len(given.index), _MOST_SAY) if is_auto else 1
        last = self._last_matrix(prior.space, X.shape[1]) if prior.root is None else None
        with self._open(Z) as engine:
            objective = Divergence(engine, Z.shape[1], loss.pairs, loss, loss.stiffness, scale)
            start = objective.start(None if last is None else last / scale, 1.0)
            B, self.objective_ = minimise(objective, start, self._progress)
        return np.sqrt(scale) * prior.to_input(B @ objective.conditioner, count)
