"""Large margin nearest neighbours (Weinberger, Blitzer and Saul 2005; Weinberger and Saul 2009)."""

from __future__ import annotations

import warnings
from os import PathLike
from typing import Any

import numpy as np

from nearwise.engine.interface import EdgeList
from nearwise.learners.columns import Columns
from nearwise.learners.coordinates import Coordinates
from nearwise.learners.inputs import Rows
from nearwise.learners.neighbours.margins import Margins, find_targets, whiten_targets
from nearwise.learners.neighbours.scalable import ScalableMetric
from nearwise.losses.margin import MarginLoss
from nearwise.solvers.working_set import minimise


class LMNN(ScalableMetric):
    """Pull each row's nearest classmates in, and push other classes a margin beyond them.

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
    n_components, init, max_iter, tol, time_budget, warm_start, random_state, n_jobs, verbose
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

    def __init__(
        self,
        *,
        n_neighbors: int = 3,
        n_components: int | None = None,
        pull_weight: float = 0.5,
        n_passes: int = 1,
        n_impostors: int | None = None,
        init: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-3,
        time_budget: float | None = None,
        warm_start: bool = False,
        random_state: Any = 0,
        exact: bool | str = "auto",
        checkpoint_dir: str | PathLike[str] | None = None,
        n_jobs: int | None = None,
        device: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.pull_weight = pull_weight
        self.n_passes = n_passes
        self.n_impostors = n_impostors
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.time_budget = time_budget
        self.warm_start = warm_start
        self.random_state = random_state
        self.exact = exact
        self.checkpoint_dir = checkpoint_dir
        self.n_jobs = n_jobs
        self.device = device
        self.verbose = verbose

    def _learn(self, X: Rows, y: Any) -> np.ndarray:
        count, d = self._count_components(X), X.shape[1]
        X, labels = self._neighbour_rows(X, y)
        columns = Columns(X)
        del X
        targets = find_targets(columns, labels, self.n_neighbors, self._open)
        space = Coordinates(columns, columns.better_units(labels))
        del columns
        whiten_targets(space, targets, self._open, precise=self._needs_float64(space.Z, 0.1))
        k = min(self.n_neighbors, np.bincount(labels).max() - 1)
        precise = self._needs_float64(space.Z, np.sqrt(space.Z.shape[1]))
        with self._open(space.Z, labels, precise=precise) as engine:
            loss = MarginLoss(k, self.pull_weight, n_impostors=self.n_impostors)
            objective = Margins(engine, targets, loss)
            start = self._warm_start(space, count, d)
            if start is None:
                start = self._given_start(space, count, d)
            if start is None:
                start = objective.rescaled(self._named_start(space, labels, count))
            L, self.objective_ = minimise(objective, start, self._progress)
            for _ in range(1, self.n_passes):
                old, targets = targets, engine.nearest(L, k, "same")
                if not self._progress.converged or _same_edges(old, targets):
                    break
                self._progress.converged, objective = False, Margins(engine, targets, loss)
                L, self.objective_ = minimise(objective, L, self._progress)
            self.objective_ *= engine.n_rows / engine.n_anchors
            if self.search_ == "exact" and objective.n_sampled_rows(L):
                warnings.warn(
                    "The classes overlap so much that LMNN used a weighted sample of the "
                    "impostors, so objective_ is an estimate. NCA suits such data better.",
                    stacklevel=4,
                )
        return space.to_input(L, count)


def _same_edges(*lists: EdgeList) -> bool:
    first, second = (np.concatenate([block.heads for block in edges]) for edges in lists)
    return np.array_equal(first, second)
