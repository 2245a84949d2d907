"""Maximally collapsing metric learning (Globerson and Roweis 2005)."""

from __future__ import annotations

from os import PathLike
from typing import Any

import numpy as np

from nearwise.engine.blocks import gram
from nearwise.engine.interface import Engine
from nearwise.learners.columns import Columns
from nearwise.learners.coordinates import Coordinates
from nearwise.learners.directions import within_groups
from nearwise.learners.inputs import Rows
from nearwise.learners.neighbours.scalable import ScalableMetric
from nearwise.learners.neighbours.softmax import EXACT_PAIRS
from nearwise.losses.softmax import MCMLLoss
from nearwise.solvers.lbfgs import new_memory
from nearwise.solvers.working_set import Objective, minimise

_FIRST_HEADS, _FIRST_CLASSMATES = 1024, 8


class MCML(ScalableMetric):
    """Draw each class toward one point, and the other classes away from it.

    Row i picks row j with a chance P_ij in proportion to ``exp(-D_ij)``, where D is the squared
    learned distance. With Q_i an even choice among its classmates, the fit minimises
    ``sum(KL(Q_i, P_i))``. That is convex at full rank, and assumes that each class is one blob.

    A step takes O(n^2 p) time, in memory that grows with n. Early steps compare each row with a
    sample of the others, and past 32,768 rows the last ones do too.

    Parameters
    ----------
    n_components, init, max_iter, tol, time_budget, warm_start, random_state, n_jobs, verbose
        The same for all learners; see docs/learners.md.
    exact, checkpoint_dir, device
        For many rows; see docs/scale.md, which also has `search_`, `n_anchors_` and `resumed_`.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    objective_, n_iter_, converged_
    """

    def __init__(
        self,
        *,
        n_components: int | None = None,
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
        self.n_components = n_components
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
        space = Coordinates(columns, columns.better_units(labels))
        del X, columns
        n, rank = space.Z.shape
        within = gram(within_groups(space.Z, labels)) / n
        space.whiten(within, shrinkage=max(1e-3, rank / (n + rank)))
        L = self._warm_start(space, count, d)
        if L is None:
            L = self._given_start(space, count, d)
        if L is None:
            L = self._named_start(space, labels, count)
            # Classmates start about one unit apart.
            L /= np.sqrt(np.trace(gram(within_groups(space.Z, labels) @ L.T)) / n) or 1.0
        first = max(_FIRST_HEADS, _FIRST_CLASSMATES * (labels.max() + 1))
        last = max(first, EXACT_PAIRS // n) if self.search_ == "exact" else 4 * first
        last = min(n, last) if self._may_sample else n
        precise = self._needs_float64(space.Z, 1.0)
        with self._open(space.Z, labels, precise=precise) as engine:
            memory = new_memory()
            for n_heads in [first, last] if 2 * first < last else [last]:
                self._progress.converged = False
                L, self.objective_ = minimise(_Collapse(engine, n_heads), L, self._progress, memory)
        self.objective_ *= n / self.n_anchors_
        return space.to_input(L, count)


class _Collapse(Objective):
    def __init__(self, engine: Engine, n_heads: int) -> None:
        self._engine, self._loss = engine, MCMLLoss()
        self._grids, self.floor = engine.grids(n_heads), 0.1 * engine.n_anchors

    def __call__(self, L: np.ndarray) -> tuple[float, np.ndarray]:
        return self._engine.evaluate(L, self._grids, self._loss)
