"""Neighbourhood components analysis (Goldberger, Roweis, Hinton and Salakhutdinov 2004)."""

from __future__ import annotations

from os import PathLike
from typing import Any

import numpy as np

from nearwise.learners.columns import Columns
from nearwise.learners.coordinates import Coordinates
from nearwise.learners.inputs import Rows
from nearwise.learners.neighbours.scalable import ScalableMetric
from nearwise.learners.neighbours.softmax import NeighbourLists, better_narrow_start
from nearwise.losses.softmax import NCALoss
from nearwise.solvers.progress import Progress
from nearwise.solvers.working_set import minimise

_USUAL_PULL = 2.0


class NCA(ScalableMetric):
    """Make a row's randomly chosen near neighbour likely to share its class.

    Row i picks row j with a chance in proportion to ``exp(-D_ij)``, where D is the squared
    learned distance, and p_i is its chance to pick a classmate. With L0 the start, on scaled
    columns, the fit minimises::

        -sum(p_i) + alpha * n_components * |L - L0|^2 / |L0|^2

    The softmax runs over each row's nearest rows, so a fit is a few exact searches, O(n^2 p)
    each, in memory that grows with n. The problem is not convex.

    Parameters
    ----------
    alpha : float
        The pull toward the start, which guards small data against overfitting and fades as rows
        are added. 0 is the published method.
    n_components, init, max_iter, tol, time_budget, warm_start, random_state, n_jobs, verbose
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

    def __init__(
        self,
        *,
        n_components: int | None = None,
        alpha: float = _USUAL_PULL,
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
        self.alpha = alpha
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
        space = Coordinates(columns, columns.better_units(labels))
        del columns
        precise = self._needs_float64(space.Z, 0.1)
        with self._open(space.Z, labels, precise=precise) as engine:
            loss = NCALoss(negligible=self.tol / 100)
            lists = NeighbourLists(
                engine, loss, min(count, space.Z.shape[1]), exact=not self._may_sample
            )
            rest = self._given_start(space, count, d)
            if rest is None:
                rest = self._named_start(space, labels, count)
                if self.init == "auto":
                    rest = better_narrow_start(rest, space.Z, engine, loss, self._progress)
                rest = lists.rescaled(rest)
            start = self._warm_start(space, count, d)
            if start is None and not self.alpha and isinstance(self.init, str):
                start = self._lead_in(lists, rest)
            lists.pull_toward(rest, self.alpha)
            L, value = minimise(lists, rest if start is None else start, self._progress)
            self.objective_, self.penalty_ = lists.loss_at(L, value), lists.penalty(L)
        return space.to_input(L, count)

    def _lead_in(self, lists: NeighbourLists, L: np.ndarray) -> np.ndarray:
        """With no pull at all, the scale runs away and hardens the softmax at a poor optimum."""
        lists.pull_toward(L, _USUAL_PULL)
        limits = 1 + self.max_iter // 2, max(self.tol, 1e-4), self._progress.seconds_left / 2
        return minimise(lists, L, Progress(*limits)).L
