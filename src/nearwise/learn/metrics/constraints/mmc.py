"""Mahalanobis metric for clustering (Xing, Ng, Jordan and Russell 2002)."""

from typing import Self

import numpy as np

from nearwise.core.hints import Device, MatrixLike, Seed, SupervisionLike
from nearwise.core.memory import require_memory
from nearwise.core.registry import estimator
from nearwise.core.rows import Rows
from nearwise.engine.blocks.matrix import at_rows
from nearwise.engine.interface import PairEdges, pair_scatter, pair_slopes
from nearwise.learn.base import LinearMetric
from nearwise.learn.fitting.data import TrainingSet, check_data
from nearwise.learn.fitting.problem import Problem, prepare_in, store
from nearwise.learn.fitting.run import fitting
from nearwise.learn.fitting.sampling import Cost, for_budget
from nearwise.learn.geometry.columns import Columns, Coordinates
from nearwise.learn.geometry.directions import factor_of, leading, rank_of
from nearwise.learn.losses.pairwise import spread_loss
from nearwise.learn.solvers.convex import maximise
from nearwise.learn.solvers.progress import Progress
from nearwise.learn.solvers.working_set import Solution

_RIDGE = 0.01  # Just enough that no direction is free of the budget.
_FRESH_SHARE = 1e-9  # of a warm start, since a step cannot revive a weight of 0


@estimator
class MMC(LinearMetric):
    """Spread dissimilar pairs apart while similar pairs stay close: a metric for clustering.

    It needs pairs of both kinds. Given class labels, it draws such pairs at random. The optimum
    often has very low rank. That suits k-means on classes that each form one cluster, but it
    usually harms nearest-neighbour search.

    Parameters
    ----------
    diagonal : bool
        Whether to learn only a weight for each column, and no combinations of columns.
    n_components : int or None
        The number of dimensions of the learned space. The fit learns the whole metric, and then
        keeps the directions in which the mapped rows vary most, or with `diagonal` the columns of
        most weight. By default it keeps all.
    units : {"auto", "equal", "own"}
        How the columns are scaled inside the fit, unless `diagonal` is set. "equal" standardises
        them, and "own" keeps their proportions. "auto" standardises them unless there are 32 or
        more of similar spread, such as pixels.
    {max_iter}
    tol : float
        The fit stops once it has proved that the optimum is at most this fraction higher.
    {time_budget, warm_start, random_state, n_jobs, device, verbose}

    Attributes
    ----------
    {components_}
    objective_ : float
        The weighted sum of the distances of the dissimilar pairs, where the fit ended.
    {n_iter_, converged_, n_features_in_, feature_names_in_}

    Notes
    -----
    **Objective.** With D a pair's squared learned distance and w its weight, the fit maximises::

        sum(w * sqrt(D)) over dissimilar pairs,  subject to  sum(w * D) = 1 over similar pairs

    The problem is convex in M = L'L. If there is a direction in which no similar pair differs, it
    has no optimum, so the similar pairs' scatter matrix is then shrunk by 1% toward a multiple of
    the identity.

    **Cost.** For m pairs and d columns, a step takes O(m d^2 + d^3) time, or O(m d) with
    `diagonal`.

    References
    ----------
    Xing, Ng, Jordan and Russell (2002). Distance metric learning, with application to clustering
    with side-information. NIPS.

    Examples
    --------
    Only the first column tells the similar pairs from the dissimilar ones.

    >>> from nearwise import MMC, Pairs
    >>> X = [[0, 0], [1, 9], [10, 0], [11, 9]]
    >>> pairs = Pairs([[0, 1], [2, 3], [0, 2], [1, 3]], [True, True, False, False], n_rows=4)
    >>> MMC(diagonal=True).fit(X, pairs).get_mahalanobis_matrix().round(2).tolist()
    [[0.5, 0.0], [0.0, 0.0]]
    """

    diagonal: bool = False
    n_components: int | None = None
    units: str = "auto"
    max_iter: int = 1000
    tol: float = 1e-6
    time_budget: float | None = None
    warm_start: bool = False
    random_state: Seed = 0
    n_jobs: int | None = None
    device: Device = None
    verbose: bool = False

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        """Learn the metric from similar and dissimilar pairs of rows.

        {fit_on_pairs}
        """
        with fitting(self, X) as run:
            data = check_data(self, X, y, square=self.diagonal)
            if not self.diagonal:
                data = for_budget(data, run, Cost(products=32))
            columns = Columns(data.X)
            pairs = data.pairs(run.rng(), dissimilar=True).of_both_kinds()
            near, far = (pairs.subset(kind).edges()[0] for kind in (pairs.similar, ~pairs.similar))
            if self.diagonal:
                L, self.objective_ = _diagonal(columns, near, far, data, run.progress)
                self.components_ = L
            else:
                problem = prepare_in(Coordinates(columns, columns.weights(self.units)), data, run)
                store(self, problem, *_full(problem, near, far))
        return self


def _full(problem: Problem, near: PairEdges, far: PairEdges) -> Solution:
    rank = problem.Z.shape[1]
    budget = pair_scatter(problem.engine(), near.pairs, near.weights, rank)
    problem.space.whiten(budget, _RIDGE * (rank_of(budget) < rank))
    engine, start = problem.engine(), np.eye(rank)
    if (last := problem._last_matrix()) is not None:
        start = factor_of(last / np.trace(last) + _FRESH_SHARE * start)

    def gain(B: np.ndarray) -> tuple[float, np.ndarray]:
        value, slopes = pair_slopes(engine, B, far, spread_loss)
        return -value, pair_scatter(engine, far.pairs, -2 * slopes, rank)

    L = leading(maximise(gain, start, problem.run.progress), problem.Z, problem.n_components)
    L /= np.linalg.norm(L)
    return Solution(L, gain(L)[0])


def _diagonal(
    columns: Columns, near: PairEdges, far: PairEdges, data: TrainingSet, progress: Progress
) -> Solution:
    near, squares = _squared_differences(columns.rows, near)
    count, budget = data.n_components, near.weights @ squares
    far, squares = _squared_differences(columns.rows, far)
    if budget.min() <= 1e-11 * budget.max():
        budget = (1 - _RIDGE) * budget + _RIDGE * budget.mean()
    unit = np.sqrt(budget) * columns.spread

    def gain(b: np.ndarray) -> tuple[float, np.ndarray]:
        value, slopes = spread_loss(squares @ (b**2 / budget), far)
        return -value, -2 * slopes @ squares / budget

    b = np.ones(len(budget))
    if data.previous is not None and data.previous.shape[1] == columns.n_features:
        last = np.sum((data.previous[:, columns.kept] * unit) ** 2, axis=0)
        b = np.sqrt(last / (last.sum() or 1) + _FRESH_SHARE)
    b = maximise(gain, b, progress)
    heaviest = np.sort(np.argsort(-(b**2) / budget, kind="stable")[:count])
    b[np.setdiff1d(np.arange(len(b)), heaviest)] = 0
    b /= np.linalg.norm(b)
    L, kept = np.zeros((count, columns.n_features)), columns.kept[heaviest]
    L[kept if count == columns.n_features else np.arange(len(kept)), kept] = (b / unit)[heaviest]
    return Solution(L, gain(b)[0])


def _squared_differences(rows: Rows, edges: PairEdges) -> tuple[PairEdges, Rows]:
    """The distinct pairs, each with its whole weight, and a row of squares for each."""
    pairs, inverse = np.unique(np.sort(edges.pairs), axis=0, return_inverse=True)
    cells = len(pairs) * rows.size / rows.shape[0]
    require_memory(24 * cells, f"Comparing {len(pairs)} pairs column by column", "Use fewer pairs.")
    squares = at_rows(rows, pairs.ravel(), lambda ends: (ends[::2] - ends[1::2]) ** 2)
    return PairEdges(pairs, np.bincount(inverse.ravel(), edges.weights)), squares
