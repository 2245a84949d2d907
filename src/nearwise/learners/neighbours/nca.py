"""Neighbourhood components analysis (Goldberger, Roweis, Hinton and Salakhutdinov 2004)."""

from __future__ import annotations

from typing import Any

import numpy as np

from nearwise.engine.interface import open_engine
from nearwise.learners.columns import Columns
from nearwise.learners.coordinates import Coordinates
from nearwise.learners.inputs import Rows
from nearwise.learners.iterative import IterativeMetric
from nearwise.learners.neighbours.softmax import NeighbourLists, better_narrow_start
from nearwise.losses.softmax import NCALoss
from nearwise.solvers.working_set import minimise


class NCA(IterativeMetric):
    """DOC"""

    def __init__(
        self,
        *,
        n_components: int | None = None,
        alpha: float = 2.0,
        init: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-3,
        time_budget: float | None = None,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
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
        space = Coordinates(columns, columns.better_units(labels))
        del columns
        precise = self._needs_float64(space.Z, 0.1)
        with open_engine(space.Z, labels, precise=precise, n_jobs=self.n_jobs) as engine:
            loss = NCALoss(engine.labels, negligible=self.tol / 100)
            lists = NeighbourLists(engine, loss)
            rest = self._given_start(space, count, d)
            if rest is None:
                rest = self._named_start(space, labels, count)
                if self.init == "auto":
                    rest = better_narrow_start(rest, space.Z, engine, loss, self._progress)
                rest = lists.rescaled(rest)
            lists.pull_toward(rest, self.alpha)
            start = self._warm_start(space, count, d)
            L, value = minimise(lists, rest if start is None else start, self._progress)
        self.penalty_ = lists.penalty(L)
        self.objective_ = value - self.penalty_
        return space.to_input(L, count)
