"""Large margin nearest neighbours (Weinberger, Blitzer and Saul 2005; Weinberger and Saul 2009)."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from nearwise.engine.interface import EdgeList, Engine, open_engine
from nearwise.learners.columns import Columns
from nearwise.learners.coordinates import Coordinates
from nearwise.learners.inputs import Rows
from nearwise.learners.iterative import IterativeMetric
from nearwise.losses.margin import MarginLoss
from nearwise.solvers.working_set import Objective, minimise

_START_LENGTH = 1.6  # the mean squared length of a target edge
_FIRST_SMOOTHING = 0.3


class LMNN(IterativeMetric):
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
    n_components, init, max_iter, tol, time_budget, warm_start, random_state, n_jobs, verbose
        The same for all learners; see docs/learners.md.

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
        init: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-3,
        time_budget: float | None = None,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.pull_weight = pull_weight
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.time_budget = time_budget
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learn(self, X: Rows, y: Any) -> np.ndarray:
        count, d = self._count_components(X), X.shape[1]
        X, labels = self._neighbour_rows(X, y)
        columns = Columns(X)
        del X
        k = min(self.n_neighbors, np.bincount(labels).max() - 1)
        space, targets = self._whitened_targets(columns, labels, k)
        del columns
        precise = self._needs_float64(space.Z, np.sqrt(space.Z.shape[1]))
        with open_engine(space.Z, labels, precise=precise, n_jobs=self.n_jobs) as engine:
            objective = _Margins(engine, targets, MarginLoss(engine.labels, k, self.pull_weight))
            start = self._warm_start(space, count, d)
            if start is None:
                start = self._given_start(space, count, d)
            if start is None:
                start = objective.rescaled(self._named_start(space, labels, count))
            L, self.objective_ = minimise(objective, start, self._progress)
            if objective.n_sampled_rows(L):
                warnings.warn(
                    "The classes overlap so much that LMNN used a weighted sample of the "
                    "impostors, so objective_ is an estimate. NCA suits such data better.",
                    stacklevel=5,
                )
        return space.to_input(L, count)

    def _whitened_targets(
        self, columns: Columns, labels: np.ndarray, k: int
    ) -> tuple[Coordinates, EdgeList]:
        """Find the targets, and coordinates in which the edges to them point every way alike."""
        Z = Coordinates(columns, columns.own_units).Z
        with open_engine(Z, labels, precise=True, n_jobs=self.n_jobs) as engine:
            targets = engine.nearest(np.eye(Z.shape[1]), k, "same")
        del Z, engine
        space = Coordinates(columns, columns.better_units(labels))
        n, d = space.Z.shape
        precise = self._needs_float64(space.Z, 0.1)
        with open_engine(space.Z, labels, precise=precise, n_jobs=self.n_jobs) as engine:
            scatter = engine.scatter(targets)
        space.whiten(scatter, shrinkage=max(1e-3, d / (n + d)))
        return space, targets


class _Margins(Objective):
    """The loss on the targets and on the impostors found so far, with its hinge smoothed."""

    def __init__(self, engine: Engine, targets: EdgeList, loss: MarginLoss) -> None:
        self._engine, self._targets, self._exact = engine, targets, loss
        self._smooth = replace(loss, smoothing=_FIRST_SMOOTHING)
        self._edges: EdgeList = []
        self._width, self._lowest = 1.0, np.inf
        self._n_targets = sum(len(block.heads) for block in targets)
        self.floor = 0.01 * self._n_targets

    def rescaled(self, L: np.ndarray) -> np.ndarray:
        total = self._engine.value(L, self._targets, lambda D, _: (float(D.sum()), D))
        return L * np.sqrt(_START_LENGTH * self._n_targets / total) if total else L

    def __call__(self, L: np.ndarray) -> tuple[float, np.ndarray]:
        return self._engine.evaluate(L, self._edges, self._smooth)

    def renew(self, L: np.ndarray) -> float:
        # Distances crowd together in many dimensions, where a little slack takes in many rows.
        slack = self._width * min(0.5, 1.5 / np.sqrt(len(L)))
        self._edges = self._engine.impostors(L, self._targets, slack, self._edges)
        value = self._engine.value(L, self._edges, self._exact)
        if value < 0.9 * self._lowest:
            self._width = max(1.0, self._width / 1.5)
        self._lowest = min(value, self._lowest)
        return value

    def n_sampled_rows(self, L: np.ndarray) -> float:
        return self._engine.value(
            L, self._edges, lambda D, block: (float((block.multiplicity > 1).sum()), D)
        )

    def widen(self) -> None:
        self._width *= 1.5

    def sharpen(self, L: np.ndarray, error: float) -> bool:
        smooth, exact = (self._engine.value(L, self._edges, f) for f in (self._smooth, self._exact))
        if smooth - exact <= 3 * error or self._smooth.smoothing < 1e-8:
            return False
        self._smooth = replace(self._smooth, smoothing=self._smooth.smoothing / 4)
        return True
