"""Neighbourhood components analysis (Goldberger, Roweis, Hinton and Salakhutdinov 2004)."""

from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearwise.base import LinearMetric, Penalty, check_data, fitting, prepare, solve, store
from nearwise.fitting.problem import softmax_start
from nearwise.fitting.sampling import for_search
from nearwise.fitting.screening import Cost, for_budget
from nearwise.losses.softmax import NCALoss
from nearwise.objectives.softmax import NeighbourLists
from nearwise.registry import estimator
from nearwise.solvers.progress import Progress
from nearwise.solvers.working_set import minimise

_USUAL_PULL = 2.0


@estimator
class NCA(LinearMetric):
    """Make a row's randomly chosen near neighbour likely to share its class.

    Row i picks row j with a chance in proportion to ``exp(-D_ij)``, where D is the squared
    learned distance, and p_i is its chance to pick its own class. With L0 the start, on scaled
    columns, the fit minimises::

        -sum(p_i) + alpha * n_components * |L - L0|^2 / |L0|^2

    The softmax runs over each row's nearest rows, so a fit is a few exact searches, O(n^2 p)
    each, in memory that grows with n. The problem is not convex.

    Parameters
    ----------
    alpha : float
        The pull toward the start, which guards small data against overfitting and fades as rows
        are added. 0 is the published method.
    n_components, init, max_iter, tol, units, time_budget, warm_start, random_state, n_jobs, verbose
        The same for all learners; see docs/learners.md.
    exact, checkpoint_dir, device
        For many rows; see docs/scale.md, which also has `search_`, `n_anchors_` and `resumed_`.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    objective_, penalty_ : float
        The first and the second term above.
    n_iter_, converged_

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> NCA(n_components=2).fit_transform(X, y).shape
    (178, 2)
    """

    n_components: int | None = None
    units: str = "auto"
    alpha: float = _USUAL_PULL
    init: Any = "auto"
    max_iter: int = 1000
    tol: float = 1e-3
    time_budget: float | None = None
    warm_start: bool = False
    random_state: Any = 0
    exact: bool | str = "auto"
    checkpoint_dir: str | PathLike[str] | None = None
    n_jobs: int | None = None
    device: Any = None
    verbose: bool = False

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        with fitting(self, X) as run:
            data = for_search(check_data(self, X, y, needs="classes"), run)
            problem = prepare(for_budget(data, run, Cost(products=10, sweeps=5)), run)
            del data  # Its copy of the rows would add to the peak.
            engine, loss = problem.engine(resolution=0.1), NCALoss(negligible=self.tol / 100)
            width = min(problem.n_components, problem.Z.shape[1])
            lists = NeighbourLists(engine, loss, width, exact=not run.settings.may_sample)
            initial, start = softmax_start(problem, lists), problem._resumed()
            if start is None and not self.alpha and isinstance(self.init, str):
                start = _penalised_start(lists, initial, run.progress, max(self.tol, 1e-4))
            lists.penalty = Penalty.toward(initial, self.alpha)
            L, value = solve(problem, lists, initial if start is None else start)
            store(self, problem, L, lists.loss_at(L, value))
            self.penalty_ = lists.penalty.value(L)
        return self


def _penalised_start(
    lists: NeighbourLists, L: np.ndarray, progress: Progress, tol: float
) -> np.ndarray:
    """With no penalty at all, the scale runs away and hardens the softmax at a poor optimum."""
    lists.penalty = Penalty.toward(L, _USUAL_PULL)
    return minimise(
        lists, L, Progress(1 + progress.max_iter // 2, tol, progress.seconds_left / 2)
    ).L
