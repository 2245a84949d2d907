"""Large margin nearest neighbours (Weinberger, Blitzer and Saul 2005; Weinberger and Saul 2009)."""

from functools import partial
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearwise.base import LinearMetric, Problem, check_data, fitting, prepare, solve, store
from nearwise.engine.interface import EdgeList
from nearwise.fitting.sampling import for_search
from nearwise.fitting.screening import Cost, for_budget
from nearwise.losses.margin import MarginLoss
from nearwise.notices import warn
from nearwise.objectives.margins import Margins, find_targets, whiten_targets
from nearwise.registry import estimator
from nearwise.solvers.working_set import Solution


@estimator
class LMNN(LinearMetric):
    """Pull each row's nearest same-class rows in, and push other classes a margin beyond them.

    With D the squared learned distance, j the targets of row i and l the rows of other classes::

        pull_weight * sum(D_ij) + (1 - pull_weight) * sum(max(0, 1 + D_ij - D_il))

    The targets are chosen once, by Euclidean distance in X as given. A fit is a few exact
    searches, O(n^2 p) each, and its memory grows with the rows that invade a margin. Nothing
    holds the map back, so with few rows per column prefer `NCA` or `LDA`.

    Parameters
    ----------
    n_neighbors : int
        Targets for each row. A smaller class uses the rows it has.
    pull_weight : float, at least 0 and below 1
    n_passes : int
        Each pass after the first chooses the targets again, in the metric learned so far.
    n_impostors : int, optional
        Let l run over only this many rows, the nearest in the learned metric. A few often lower
        the test error, since rows deep inside other classes then count for less.
    n_components, init, max_iter, tol, units, time_budget, warm_start, random_state, n_jobs, verbose
        The same for all learners; see docs/learners.md.
    exact, checkpoint_dir, device
        For many rows; see docs/scale.md, which also has `search_`, `n_anchors_` and `resumed_`.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    objective_, n_iter_, converged_

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> LMNN().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    n_neighbors: int = 3
    n_components: int | None = None
    units: str = "auto"
    pull_weight: float = 0.5
    n_passes: int = 1
    n_impostors: int | None = None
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
            data = for_budget(data, run, Cost(products=15, sweeps=40))
            labels, engine_for = data.y.classes(), partial(run._engine, anchors=data.anchors)
            targets = find_targets(data.X, labels, self.n_neighbors, engine_for)
            problem = prepare(data, run)
            del data  # Its copy of the rows would add to the peak.
            whiten_targets(problem.space, targets, problem.engine(resolution=0.1))
            store(self, problem, *self._solve(problem, targets))
        return self

    def _solve(self, problem: Problem, targets: EdgeList) -> Solution:
        engine = problem.engine(resolution=np.sqrt(problem.Z.shape[1]))
        k = min(self.n_neighbors, np.bincount(problem.y.classes()).max() - 1)
        loss = MarginLoss(k, self.pull_weight, n_impostors=self.n_impostors)
        objective = Margins(engine, targets, loss)
        L, value = solve(problem, objective, problem.start(objective.rescaled))
        for _ in range(1, self.n_passes):
            old, targets = targets, engine.nearest(L, k, "same")
            if not problem.run.progress.converged or _same_edges(old, targets):
                break
            L, value = solve(problem, objective := Margins(engine, targets, loss), L)
        if problem.anchors is None and objective.n_sampled_rows(L):
            warn(
                "The classes overlap so much that LMNN used a weighted sample of the "
                "impostors, so objective_ is an estimate. NCA suits such data better."
            )
        return Solution(L, value * (engine.n_rows / engine.n_anchors))


def _same_edges(*lists: EdgeList) -> bool:
    first, second = (np.concatenate([block.heads for block in edges]) for edges in lists)
    return np.array_equal(first, second)
