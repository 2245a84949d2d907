"""Information-theoretic metric learning (Davis, Kulis, Jain, Sra and Dhillon 2007)."""

from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np

from nearwise.core.hints import Device, MatrixLike, Seed, SupervisionLike
from nearwise.core.parameters import POSITIVE
from nearwise.core.registry import estimator
from nearwise.engine.interface import EdgeList, PairEdges
from nearwise.learn.base import LinearMetric, squared_lengths
from nearwise.learn.fitting.data import check_data
from nearwise.learn.fitting.problem import Problem, prepare_in, solve
from nearwise.learn.fitting.run import fitting
from nearwise.learn.fitting.sampling import Cost, for_budget
from nearwise.learn.geometry.priors import UnderPrior, usual_bounds
from nearwise.learn.losses.pairwise import SlackLoss
from nearwise.learn.objectives.edges import Divergence
from nearwise.learn.solvers.progress import Progress
from nearwise.learn.solvers.working_set import Solution, minimise

_HARDEST = 1e7  # the largest gamma that stands in for infinity
_MET = 1e-3  # how far, as a share of its bound, a pair may miss a hard constraint
# Half-decades, since the fit changes slowly with gamma.
_GAMMAS = 0.3, 0.1, 0.03, 0.01, 0.003, 0.001
_LEAST_WEIGHT, _LEAST_WEIGHT_PER_COLUMN = 100, 3  # of all the pairs together, times gamma
_TOLERANCE = 0.04  # two standard errors of a share among 2,500 trials
_TRIAL_STEPS, _TRIAL_TOL = 12, 1e-2  # A rough fit is enough to rank the pairs.


@estimator
class ITML(LinearMetric):
    """Stay near a prior while pairs meet their bounds: information-theoretic metric learning.

    Use it when you have pairs that are judged similar or dissimilar, even a few, and even of one
    kind only. From labels or chunks it draws random pairs.

    Parameters
    ----------
    gamma : "auto" or float
        The weight of the pairs against the prior, above 0. A number gives the exact optimum of the
        published problem, and infinity makes the bounds hard. "auto" starts at 1, and lowers it
        for as long as the pairs stay about as well ranked, since thousands of pairs would otherwise
        outweigh the prior and harm the nearest neighbours. It is 1 for up to 330 pairs.
    bounds : (float, float) or None
        The largest squared distance for a similar pair, and the smallest for a dissimilar one. By
        default they are the 5th and 95th percentiles between distinct rows under the prior.
    prior : {"auto", "identity", "covariance"} or array of shape (n_features, n_features)
        The positive definite matrix M0. "covariance" is the inverse covariance. "auto" is the
        identity: on X itself if `bounds` is given, and otherwise on its scaled columns.
        Given labels of 30 or more classes and ``units="auto"``, the columns are also whitened by
        the covariance within classes, if there are enough rows to estimate it.
    n_components : int or None
        The number of dimensions to keep after the fit: those in which the transformed rows vary
        most. By default all are kept.
    {units, max_iter, tol, time_budget, warm_start, random_state, n_jobs, device, verbose}

    Attributes
    ----------
    {components_}
    bounds_ : (float, float)
        The bounds that the fit used.
    gamma_ : float
        The weight of the pairs that the fit used.
    objective_ : float
        The value of the objective where the fit ended, before any dimensions are dropped.
    {n_iter_, converged_, n_features_in_, feature_names_in_}

    See Also
    --------
    LEGO : The same divergence, for a stream of pairs.
    LSML : The same divergence, for comparisons.

    Notes
    -----
    **Objective.** Let ``M = L'L`` have d columns, let r be a pair's squared distance over its
    bound, and let w be its weight. With the sum over the pairs that miss their bounds, the fit
    minimises::

        trace(M inv(M0)) - logdet(M inv(M0)) - d + gamma * sum(w * (r - log(r) - 1))

    This is the published problem with its slack variables solved for. It is convex in M.

    **Cost.** For m pairs, a step takes O(m d^2 + d^3) time. ``gamma="auto"`` adds a few rough fits.

    References
    ----------
    Davis, Kulis, Jain, Sra and Dhillon (2007). Information-theoretic metric learning.
    International Conference on Machine Learning.

    Examples
    --------
    >>> from nearwise import ITML, Pairs
    >>> X = [[0, 0], [0, 3], [1, 0], [1, 3]]
    >>> pairs = Pairs([[0, 1], [2, 3], [0, 2]], [True, True, False], n_rows=4)
    >>> distances = ITML(gamma=1000, bounds=(1, 4)).fit(X, pairs).pairwise_distances(X)
    >>> distances[0, :3].round(1).tolist()
    [0.0, 1.0, 2.0]
    """

    _own_rules: ClassVar = {"gamma": POSITIVE.or_("auto")}

    gamma: float | str = "auto"
    bounds: tuple[float, float] | None = None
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
        """Learn the metric from pairs, or from pairs that are drawn from labels or chunks.

        {fit_on_chunks}
        """
        with fitting(self, X) as run:
            data, rng = check_data(self, X, y, square=True), run.rng()
            given = self.prior
            if isinstance(given, str):  # A matrix mixes all the columns.
                data = for_budget(data, run, Cost(products=50))
                if given == "auto" and self.bounds is not None:  # Bounds are in the units of X.
                    given = "identity"
            prior = UnderPrior(data.X, data.y.labels, given, self.units)
            problem, edges = prepare_in(prior.space, data, run), data.pairs(rng).edges()
            if self.bounds is None:
                ends = np.vstack([rng.randint(len(data.y), size=(5000, 2)), edges[0].pairs[:1]])
                self.bounds_ = usual_bounds(squared_lengths(problem.Z, ends))
            else:
                self.bounds_ = float(self.bounds[0]), float(self.bounds[1])
            last = problem._last_matrix() if prior.root is None else None
            L, self.objective_ = self._solve(problem, edges, last)
            self.components_ = prior.to_input(L, data.n_components)
        return self

    def _solve(self, problem: Problem, edges: EdgeList, last: np.ndarray | None) -> Solution:
        engine, progress = problem.engine(), problem.run.progress
        pairs, d = edges[0], problem.Z.shape[1]
        loss = SlackLoss(np.where(pairs.y, *self.bounds_))

        def posed(gamma: float, last: np.ndarray | None) -> tuple[Divergence, np.ndarray]:
            objective = Divergence(engine, d, edges, loss, pairs.weights / loss.bounds, gamma)
            scale = np.median(loss.bounds / engine.lengths(objective.conditioner, pairs.pairs))
            return objective, objective.start(last, np.sqrt(scale))

        def misranked(gamma: float) -> float:
            objective, B = posed(gamma, None)
            rough = Progress(_TRIAL_STEPS, _TRIAL_TOL, progress.seconds_left / 8)
            L = minimise(objective, B, rough).L @ objective.conditioner
            return _misranked(engine.lengths(L, pairs.pairs), pairs)

        is_auto = self.gamma == "auto"
        self.gamma_ = _least_gamma(pairs, d, misranked) if is_auto else float(self.gamma)
        objective, B = posed(1.0 if self.gamma == np.inf else self.gamma_, last)
        B, value = solve(problem, objective, B)

        def miss(B: np.ndarray) -> float:
            lengths = engine.lengths(B @ objective.conditioner, pairs.pairs)
            return np.abs(loss.ratios(lengths, pairs) - 1).max()

        # Hard bounds are the limit of ever dearer slack.
        while self.gamma == np.inf and miss(B) > _MET and not progress.shortfall:
            if objective.gamma >= _HARDEST:
                progress.obstacle = "cannot meet all the bounds. Use a finite gamma."
                break
            objective.gamma *= 10
            B, value = solve(problem, objective, B)
        return Solution(B @ objective.conditioner, value)


def _least_gamma(pairs: PairEdges, d: int, misranked: Callable[[float], float]) -> float:
    """Lower gamma from 1 for as long as the pairs stay about as well ranked.

    Random pairs say little about near rows. Many of them outweigh the prior, and flatten the
    directions that tell neighbours apart, for almost no gain on the pairs themselves.
    """
    lowest = max(_LEAST_WEIGHT, _LEAST_WEIGHT_PER_COLUMN * d) / pairs.weights.sum()
    trials = [gamma for gamma in _GAMMAS if gamma >= lowest]
    if not trials or pairs.y.all() or not pairs.y.any():
        return 1.0
    chosen, error = 1.0, misranked(1.0)
    allowed = error + _TOLERANCE * np.sqrt(error * (1 - error))
    for gamma in trials:
        if misranked(gamma) > allowed:
            break
        chosen = gamma
    return chosen


def _misranked(D: np.ndarray, pairs: PairEdges) -> float:
    """The chance that a similar pair is longer than a dissimilar one."""
    order = np.argsort(D)
    near, far = (np.where(kind, pairs.weights, 0)[order] for kind in (pairs.y, ~pairs.y))
    return min(1.0, float(near @ np.cumsum(far) / near.sum() / far.sum()))
