"""Information-theoretic metric learning (Davis, Kulis, Jain, Sra and Dhillon 2007)."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from nearwise.base import LinearMetric, Problem, check_data, fitting, solve
from nearwise.engine.interface import EdgeList
from nearwise.fitting.problem import prepare_in, store_map
from nearwise.fitting.screening import Cost, for_budget
from nearwise.geometry.pairs import squared_lengths, usual_bounds
from nearwise.geometry.priors import UnderPrior
from nearwise.losses.pairwise import SlackLoss
from nearwise.objectives.divergence import Divergence
from nearwise.registry import estimator
from nearwise.solvers.working_set import Solution
from nearwise.validation.parameters import POSITIVE

_HARDEST = 1e7  # the largest gamma that stands in for infinity
_MET = 1e-3  # how far, as a share of its bound, a pair may miss a hard constraint


@estimator
class ITML(LinearMetric):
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
    max_iter, tol, units, time_budget, warm_start, random_state, n_jobs, device, verbose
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

    gamma: float = 1.0
    bounds: tuple[float, float] | None = None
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
            data, rng = check_data(self, X, y, square=True), run.rng()
            if isinstance(self.prior, str):  # A matrix mixes all the columns.
                data = for_budget(data, run, Cost(products=50))
            is_own = (
                isinstance(self.prior, str) and self.prior == "auto" and self.bounds is not None
            )
            prior = UnderPrior(
                data.X, data.y.labels, "identity" if is_own else self.prior, self.units
            )
            problem, edges = prepare_in(prior.space, data, run), data.pairs(rng).edges()
            if self.bounds is None:
                ends = np.vstack([rng.randint(len(data.y), size=(5000, 2)), edges[0].pairs[:1]])
                self.bounds_ = usual_bounds(squared_lengths(problem.Z, ends))
            else:
                self.bounds_ = float(self.bounds[0]), float(self.bounds[1])
            last = problem._last_matrix() if prior.root is None else None
            L, self.objective_ = self._solve(problem, edges, last)
            store_map(self, prior.to_input(L, data.n_components))
        return self

    def _solve(self, problem: Problem, edges: EdgeList, last: np.ndarray | None) -> Solution:
        (pairs,), engine, d, progress = (
            edges,
            problem.engine(),
            problem.Z.shape[1],
            problem.run.progress,
        )
        loss = SlackLoss(np.where(pairs.y, *self.bounds_))
        gamma = 1.0 if self.gamma == np.inf else self.gamma
        objective = Divergence(engine, d, edges, loss, pairs.weights / loss.bounds, gamma)

        def lengths(B: np.ndarray) -> np.ndarray:
            return engine.lengths(B @ objective.conditioner, pairs.pairs)

        scale = np.sqrt(np.median(loss.bounds / lengths(np.eye(d))))
        B, value = solve(problem, objective, objective.start(last, scale))
        # Hard bounds are the limit of ever dearer slack.
        while (
            self.gamma == np.inf
            and np.abs(loss.ratios(lengths(B), pairs) - 1).max() > _MET
            and not progress.shortfall
        ):
            if objective.gamma >= _HARDEST:
                progress.obstacle = "cannot meet all the bounds. Use a finite gamma."
                break
            objective.gamma *= 10
            B, value = solve(problem, objective, B)
        return Solution(B @ objective.conditioner, value)
