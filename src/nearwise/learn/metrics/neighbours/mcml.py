"""Maximally collapsing metric learning (Globerson and Roweis 2005)."""

from functools import partial
from typing import Self

import numpy as np

from nearwise.core.hints import Device, FilePath, MatrixLike, Seed, SupervisionLike
from nearwise.core.registry import estimator
from nearwise.core.rows import Rows
from nearwise.engine.blocks.matrix import gram
from nearwise.learn.base import LinearMetric
from nearwise.learn.fitting.anchors import softmax_estimate
from nearwise.learn.fitting.problem import Problem, store
from nearwise.learn.fitting.run import fitting
from nearwise.learn.fitting.sampling import Cost, prepare_search
from nearwise.learn.geometry.directions import within_covariance, within_groups
from nearwise.learn.losses.softmax import MCMLLoss
from nearwise.learn.objectives.edges import EdgeObjective
from nearwise.learn.objectives.softmax import EXACT_PAIRS
from nearwise.learn.solvers.lbfgs import new_memory
from nearwise.learn.solvers.working_set import minimise

# A cheap first stage, which still has several rows of each class to collapse to.
_FIRST_HEADS, _FIRST_PER_CLASS = 1024, 8


@estimator
class MCML(LinearMetric):
    """Draw each class toward one point, away from the others: maximally collapsing metric learning.

    Use it when each class is one compact cluster and you want a convex problem. For classes of
    other shapes, use `NCA` or `LMNN`.

    Parameters
    ----------
    {n_components, units}
    {init, max_iter, tol, time_budget, warm_start, random_state, exact, checkpoint_dir}
    {n_jobs, device, verbose}

    Attributes
    ----------
    {components_, objective_}
    {n_iter_, converged_, search_, n_anchors_, resumed_, n_features_in_, feature_names_in_}

    See Also
    --------
    NCA : Asks only that a row's nearest rows share its class.
    LDA : A closed form that also assumes one cluster for each class.

    Notes
    -----
    **Objective.** Row i picks row j with a probability P_ij in proportion to ``exp(-D_ij)``, where
    D is the squared learned distance. With Q_i the uniform distribution on the other rows of its
    class, the fit minimises the sum of Kullback-Leibler divergences::

        sum(KL(Q_i, P_i))

    The problem is convex in ``M = L'L`` if all dimensions are kept.

    **Cost.** For n rows and p dimensions, a step takes O(n^2 p) time and O(n p) memory. Early
    steps compare each row with a sample of the others. Above 32,768 rows the last steps do too,
    unless `exact` is True.

    References
    ----------
    Globerson and Roweis (2005). Metric learning by collapsing classes. Advances in Neural
    Information Processing Systems 18.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from nearwise import MCML
    >>> X, y = load_wine(return_X_y=True)
    >>> metric = MCML().fit(X[::2], y[::2])
    >>> bool(metric.score(X[1::2], y[1::2]) > 0.9)
    True
    """

    n_components: int | None = None
    units: str = "auto"
    init: str | MatrixLike = "auto"
    max_iter: int = 1000
    tol: float = 1e-3
    time_budget: float | None = None
    warm_start: bool = False
    random_state: Seed = 0
    exact: bool | str = "auto"
    checkpoint_dir: FilePath | None = None
    n_jobs: int | None = None
    device: Device = None
    verbose: bool = False

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        """Learn the metric from class labels.

        {fit_on_labels}
        """
        with fitting(self, X) as run:
            problem = prepare_search(self, X, y, run, Cost(products=12, sweeps=25), "classes")
            labels, (n, rank) = problem.y.classes(), problem.Z.shape
            within = within_covariance(problem.Z, labels)
            problem.space.whiten(within, shrinkage=max(1e-3, rank / (n + rank)))
            L = problem.start(partial(_at_unit_spread, problem.Z, labels))
            engine, memory = problem.engine(resolution=1.0), new_memory()
            for n_heads in _sample_sizes(problem):
                grids, floor = engine.grids(n_heads), 0.1 * engine.n_anchors
                objective = EdgeObjective(engine, grids, MCMLLoss(), floor=floor)
                L, value = minimise(objective, L, run.progress, memory, problem._keep)
            if problem.anchors is not None:
                value = softmax_estimate(problem, L, MCMLLoss())
            store(self, problem, L, value)
        return self


def _at_unit_spread(Z: Rows, labels: np.ndarray, L: np.ndarray) -> np.ndarray:
    """Scale `L` so that the rows of a class lie about one unit apart."""
    return L / (np.sqrt(np.trace(gram(within_groups(Z, labels) @ L.T)) / len(Z)) or 1.0)


def _sample_sizes(problem: Problem) -> list[int]:
    """How many rows each row is compared with, in each stage."""
    n, first = len(problem.y), max(_FIRST_HEADS, _FIRST_PER_CLASS * (problem.y.classes().max() + 1))
    last = max(first, EXACT_PAIRS // n) if problem.anchors is None else 4 * first
    last = min(n, last) if problem.run.settings.may_sample else n
    return [first, last] if 2 * first < last else [last]
