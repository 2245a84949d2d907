"""Least squared-residual metric learning (Liu, Guo, Zhang, Jojic and Wang 2012)."""

from typing import Self

import numpy as np

from nearwise.core.hints import Device, MatrixLike, Seed, SupervisionLike
from nearwise.core.registry import estimator
from nearwise.learn.base import LinearMetric
from nearwise.learn.fitting.data import check_data
from nearwise.learn.fitting.problem import prepare_in, solve
from nearwise.learn.fitting.run import fitting
from nearwise.learn.fitting.sampling import Cost, for_budget
from nearwise.learn.geometry.priors import UnderPrior
from nearwise.learn.losses.pairwise import residual_loss
from nearwise.learn.objectives.edges import Divergence

_LARGEST_SCALE = 1000  # Or very many comparisons would leave the prior no say.


@estimator
class LSML(LinearMetric):
    """Stay near a prior while mending comparisons: least squared-residual metric learning.

    Use it when you know that some pairs of rows are nearer than others, and trust the prior
    elsewhere. There is no margin, so a prior that gets every comparison right is kept.

    Parameters
    ----------
    prior : {"auto", "identity", "covariance"} or array of shape (n_features, n_features)
        The positive definite matrix M0. The larger it is, the more the comparisons count.
        "covariance" is the inverse covariance. "auto" is the identity on the scaled columns, times
        the number of comparisons up to 1,000.
        Given labels of 30 or more classes and ``units="auto"``, the columns are also whitened by
        the covariance within classes, if there are enough rows to estimate it.
    n_components : int or None
        The number of dimensions to keep after the fit: those in which the transformed rows vary
        most. By default all are kept.
    {units, max_iter, tol, time_budget, warm_start, random_state, n_jobs, device, verbose}

    Attributes
    ----------
    {components_}
    objective_ : float
        The value of the objective where the fit ended, before any dimensions are dropped.
    {n_iter_, converged_, n_features_in_, feature_names_in_}

    See Also
    --------
    ITML : The same divergence, for pairs.
    BoostMetric : Learns from comparisons with a margin, and has no prior.

    Notes
    -----
    **Objective.** Let ``M = L'L`` have d columns. Let near and far be the learned distances of a
    comparison's two pairs, not squared, and let the weights w sum to 1. The fit minimises::

        trace(M inv(M0)) - logdet(M inv(M0)) - d + sum(w * max(0, near - far) ** 2)

    The problem is convex in M.

    **Cost.** For m comparisons, a step takes O(m d^2 + d^3) time.

    References
    ----------
    Liu, Guo, Zhang, Jojic and Wang (2012). Metric learning from relative comparisons by minimizing
    squared residual. IEEE International Conference on Data Mining.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from nearwise import LSML
    >>> X, y = load_wine(return_X_y=True)
    >>> metric = LSML().fit(X[::2], y[::2])
    >>> bool(metric.score(X[1::2], y[1::2]) > 0.9)
    True
    """

    prior: str | MatrixLike = "auto"
    n_components: int | None = None
    units: str = "auto"
    max_iter: int = 1000
    tol: float = 1e-7
    time_budget: float | None = None
    warm_start: bool = False
    random_state: Seed = 0
    n_jobs: int | None = None
    device: Device = None
    verbose: bool = False

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        """Learn the metric from comparisons, or from those that labels or pairs imply.

        {fit_on_comparisons}
        """
        with fitting(self, X) as run:
            data = check_data(self, X, y, square=True)
            if isinstance(self.prior, str):  # A matrix mixes all the columns.
                data = for_budget(data, run, Cost(products=60))
            prior = UnderPrior(data.X, data.y.labels, self.prior, self.units)
            problem = prepare_in(prior.space, data, run)
            edges = data.y.comparisons(run.rng()).edges()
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
            self.components_ = np.sqrt(scale) * L
        return self
