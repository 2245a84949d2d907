"""Least squared-residual metric learning (Liu, Guo, Zhang, Jojic and Wang 2012)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearwise.base import LinearMetric, check_data, fitting, solve
from nearwise.fitting.problem import prepare_in, store_map
from nearwise.fitting.screening import Cost, for_budget
from nearwise.geometry.priors import UnderPrior
from nearwise.losses.pairwise import residual_loss
from nearwise.objectives.divergence import Divergence
from nearwise.registry import estimator

_LARGEST_SCALE = 1000


@estimator
class LSML(LinearMetric):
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
    max_iter, tol, units, time_budget, warm_start, random_state, n_jobs, device, verbose
        The same for all learners; see docs/learners.md.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    objective_ : float
        Before any directions are dropped.
    n_iter_, converged_
    """

    prior: Any = "auto"
    n_components: int | None = None
    units: str = "auto"
    max_iter: int = 1000
    tol: float = 1e-7
    time_budget: float | None = None
    warm_start: bool = False
    random_state: Any = 0
    n_jobs: int | None = None
    device: Any = None
    verbose: bool = False

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        with fitting(self, X) as run:
            data = check_data(self, X, y, square=True)
            if isinstance(self.prior, str):  # A matrix mixes all the columns.
                data = for_budget(data, run, Cost(products=60))
            prior = UnderPrior(data.X, data.y.labels, self.prior, self.units)
            problem, edges = (
                prepare_in(prior.space, data, run),
                data.y.comparisons(run.rng()).edges(),
            )
            shares = edges[0].weights
            # Scaling the prior only scales the loss against the divergence.
            is_auto = isinstance(self.prior, str) and self.prior == "auto"
            scale = min(len(shares), _LARGEST_SCALE) if is_auto else 1
            stiffness, d = edges[0].by_pair(np.tile(shares, (2, 1))) / 8, problem.Z.shape[1]
            objective = Divergence(problem.engine(), d, edges, residual_loss, stiffness, scale)
            last = problem._last_matrix() if prior.root is None else None
            start = objective.start(None if last is None else last / scale, 1.0)
            B, self.objective_ = solve(problem, objective, start)
            L = prior.to_input(B @ objective.conditioner, data.n_components)
            store_map(self, np.sqrt(scale) * L)
        return self
