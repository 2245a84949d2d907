"""Neighbourhood components analysis (Goldberger, Roweis, Hinton and Salakhutdinov 2004)."""

from typing import Self

import numpy as np

from nearwise.core.hints import Device, FilePath, MatrixLike, Seed, SupervisionLike
from nearwise.core.registry import estimator
from nearwise.learn.base import LinearMetric
from nearwise.learn.fitting.anchors import on_more_anchors, softmax_estimate, thinned_engine
from nearwise.learn.fitting.problem import softmax_start, solve, store
from nearwise.learn.fitting.run import fitting
from nearwise.learn.fitting.sampling import Cost, prepare_search
from nearwise.learn.losses.softmax import NCALoss
from nearwise.learn.objectives.edges import Penalty
from nearwise.learn.objectives.softmax import NeighbourLists
from nearwise.learn.solvers.progress import Progress
from nearwise.learn.solvers.working_set import minimise

_USUAL_PULL = 2.0  # as much as a few rows' loss, so that it fades as rows are added


@estimator
class NCA(LinearMetric):
    """Make a row's near neighbours likely to share its class: neighbourhood components analysis.

    It is the first learner to try with class labels, for nearest-neighbour search or
    classification. A class may have any shape, and with `n_components=2` it draws the classes.

    Parameters
    ----------
    {n_components, units}
    alpha : float
        The weight of the penalty for leaving the start. It guards small data against overfitting,
        and fades as rows are added. 0 gives the published method.
    {init, max_iter, tol, time_budget, warm_start, random_state, exact, checkpoint_dir}
    {n_jobs, device, verbose}

    Attributes
    ----------
    {components_}
    objective_ : float
        The first term of the objective: minus the expected number of rows that pick their class.
    penalty_ : float
        The second term of the objective.
    {n_iter_, converged_, search_, n_anchors_, resumed_, n_features_in_, feature_names_in_}

    See Also
    --------
    LMNN : A convex objective for the same job.
    CosineNCA : The same idea for embeddings that are compared by cosine.
    MLKR : The same idea for real targets.

    Notes
    -----
    **Objective.** Row i picks row j with a probability in proportion to ``exp(-D_ij)``, where D is
    the squared learned distance, and p_i is the probability that it picks its own class. With L0
    the start, on scaled columns, the fit minimises::

        -sum(p_i) + alpha * n_components * |L - L0|^2 / |L0|^2

    The problem is not convex, so the result depends on `init`.

    **Cost.** The softmax runs over each row's 32 to 128 nearest rows. For n rows and p dimensions,
    a fit is therefore a few searches of O(n^2 p) time each, in O(n p) memory. A softmax that is too
    broad for such lists runs over a sample of all rows. That needs no search, so a fit that has
    sampled its rows (see `exact`) ends with such steps on up to 262,144 of them. It keeps the
    result unless that gives other rows worse neighbours.

    References
    ----------
    Goldberger, Roweis, Hinton and Salakhutdinov (2004). Neighbourhood components analysis.
    Advances in Neural Information Processing Systems 17.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from nearwise import NCA
    >>> X, y = load_wine(return_X_y=True)
    >>> nca = NCA(n_components=2).fit(X[::2], y[::2])
    >>> nca.transform(X).shape
    (178, 2)
    >>> bool(nca.score(X[1::2], y[1::2]) > 0.9)
    True
    """

    n_components: int | None = None
    units: str = "auto"
    alpha: float = _USUAL_PULL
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
            problem = prepare_search(self, X, y, run, Cost(products=10, sweeps=5), "classes")
            engine, loss = thinned_engine(problem), NCALoss(negligible=self.tol / 100)
            width = min(problem.n_components, problem.Z.shape[1])
            lists = NeighbourLists(engine, loss, width, exact=not run.settings.may_sample)
            initial, start = softmax_start(problem, lists), problem._resumed()
            if start is None and not self.alpha and isinstance(self.init, str):
                start = _penalised_start(lists, initial, run.progress, max(self.tol, 1e-4))
            lists.penalty = Penalty.toward(initial, self.alpha)
            L, value = solve(problem, lists, initial if start is None else start)
            if problem.anchors is None:
                store(self, problem, L, lists.loss_at(L, value))
            else:
                L = on_more_anchors(problem, lists.penalty, L)
                store(self, problem, L, softmax_estimate(problem, L, loss))
            self.penalty_ = lists.penalty.value(L)
        return self


def _penalised_start(
    lists: NeighbourLists, L: np.ndarray, progress: Progress, tol: float
) -> np.ndarray:
    """With no penalty at all, the scale runs away and hardens the softmax at a poor optimum."""
    lists.penalty = Penalty.toward(L, _USUAL_PULL)
    half = Progress(1 + progress.max_iter // 2, tol, progress.seconds_left / 2)
    return minimise(lists, L, half).L
