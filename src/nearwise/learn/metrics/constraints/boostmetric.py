"""BoostMetric (Shen, Kim, Wang and van den Hengel 2012)."""

from typing import Self

import numpy as np
from scipy.special import expit

from nearwise.core.hints import Device, MatrixLike, Seed, SupervisionLike
from nearwise.core.notices import warn
from nearwise.core.registry import estimator
from nearwise.engine.interface import EdgeList, Engine, pair_scatter
from nearwise.learn.base import LinearMetric
from nearwise.learn.fitting.problem import comparisons_for, store
from nearwise.learn.fitting.run import fitting
from nearwise.learn.fitting.sampling import Cost, prepare_search
from nearwise.learn.geometry.directions import factor_of, leading
from nearwise.learn.losses.pairwise import NEAR_LESS_FAR, RankingLoss
from nearwise.learn.objectives.edges import EdgeObjective, Penalty
from nearwise.learn.solvers.convex import LOSS_FLOOR, boost
from nearwise.learn.solvers.progress import Progress
from nearwise.learn.solvers.working_set import Objective, minimise


@estimator
class BoostMetric(LinearMetric):
    """Learn a metric from comparisons, by boosting one direction at a time.

    A comparison says that one pair of rows should be nearer than another, as `Triplets` and
    `Quadruplets` do. Given `Pairs`, each similar pair is compared with a few dissimilar ones. Given
    labels, each row's nearest rows of its own class are compared with its nearest rows of other
    classes. The loss is exponential, so a few wrong comparisons have a large effect.

    Parameters
    ----------
    corrective : bool
        False gives the stagewise method, in which a direction keeps the weight that it first got.
        True reaches the optimum of the totally corrective method, by fitting all directions and
        weights together.
    n_neighbors : int
        With labels, how many rows of its own class, and how many of other classes, each row is
        compared with.
    trace_weight : float
        The weight of the penalty on the trace of M. A larger one gives fewer directions.
    n_components : int or None
        The number of dimensions of the learned space. The fit learns the whole metric, and then
        keeps the directions in which the mapped rows vary most. By default it keeps all.
    {units, max_iter, tol, time_budget, warm_start, random_state, n_jobs, device, verbose}

    Attributes
    ----------
    {components_, objective_, n_iter_, converged_, n_features_in_, feature_names_in_}

    Notes
    -----
    **Objective.** Let M = L'L. For a comparison of weight w, let D_near and D_far be the squared
    learned distances of the pair that should be nearer and of the other pair. The fit minimises::

        log(sum(w * exp(D_near - D_far))) + trace_weight * trace(M)

    The trace is taken on the scaled columns. The problem is convex in M. If all comparisons can be
    met it has no minimum, and the fit stops once the mean of the exponentials is close to 0.

    **Cost.** For m comparisons and d columns, a step takes O(m d^2 + d^3) time. With labels, one
    search for the neighbours of the n rows comes first, and takes O(n^2 d) time.

    References
    ----------
    Shen, Kim, Wang and van den Hengel (2012). Positive semidefinite metric learning using
    boosting-like algorithms. Journal of Machine Learning Research 13.

    Examples
    --------
    The metric is learned from half of the wines, and scored on the other half.

    >>> from sklearn.datasets import load_wine
    >>> from nearwise import BoostMetric
    >>> X, y = load_wine(return_X_y=True)
    >>> metric = BoostMetric().fit(X[::2], y[::2])
    >>> metric.score(X[1::2], y[1::2]) > 0.9
    True
    """

    corrective: bool = False
    n_neighbors: int = 3
    trace_weight: float = 1e-7
    n_components: int | None = None
    units: str = "auto"
    max_iter: int = 1000
    tol: float = 1e-3
    time_budget: float | None = None
    warm_start: bool = False
    random_state: Seed = 0
    n_jobs: int | None = None
    device: Device = None
    verbose: bool = False

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        """Learn the metric from class labels or from comparisons.

        {fit_on_comparisons}
        """
        with fitting(self, X) as run:
            problem = prepare_search(self, X, y, run, Cost(products=22, sweeps=1))
            engine, rank = problem.engine(), problem.Z.shape[1]
            given = comparisons_for(problem, engine, self.n_neighbors, self.n_neighbors)
            objective = Ranking(engine, given.edges(), self.trace_weight)
            method = objective.refit if self.corrective else objective.boost
            if not (L := method(rank, problem._last_matrix(), run.progress)).any():
                warn(
                    "BoostMetric found no direction that agrees with y, so it kept the Euclidean "
                    "distance on scaled columns. Check y, or try a Kernelized learner."
                )
                L = np.eye(rank)
            L = leading(L, problem.Z, problem.n_components)
            store(self, problem, L, objective.value(L) + float(np.log(given.weights.sum())))
        return self


class Ranking(Objective):
    """The softplus of the objective: the same minimum, but bounded when all can be met."""

    floor = LOSS_FLOOR

    def __init__(self, engine: Engine, edges: EdgeList, trace_weight: float) -> None:
        self._engine, self._edges, self._trace_weight = engine, edges[0], trace_weight
        self._loss = RankingLoss(np.log(edges[0].weights))
        self._plain = EdgeObjective(engine, edges, self._loss, Penalty(trace_weight))

    def value(self, L: np.ndarray) -> float:
        """The objective itself."""
        return self._plain(L)[0]

    def __call__(self, L: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self._plain(L)
        return float(np.logaddexp(0, value)), expit(value) * gradient

    def _margins(self, L: np.ndarray) -> np.ndarray:
        near, far = self._edges.by_judgement(self._engine.lengths(L, self._edges.pairs))
        return far - near

    def refit(self, rank: int, last: np.ndarray | None, progress: Progress) -> np.ndarray:
        start = np.eye(rank) / np.sqrt(np.abs(self._margins(np.eye(rank))).max() or 1.0)
        if last is not None:
            start = factor_of(last + 1e-6 * start**2)
        L, value = minimise(self, start, progress)
        return L if value < np.log(2) or not progress.converged else 0 * L

    def boost(self, rank: int, last: np.ndarray | None, progress: Progress) -> np.ndarray:
        def scatter(shares: np.ndarray) -> np.ndarray:
            slopes = self._edges.by_pair(NEAR_LESS_FAR * shares)
            return pair_scatter(self._engine, self._edges.pairs, slopes, rank)

        start = np.zeros((1, rank)) if last is None else factor_of(last)
        M = boost(self._loss.emphasis, self._margins, scatter, start, self._trace_weight, progress)
        return factor_of(M)
