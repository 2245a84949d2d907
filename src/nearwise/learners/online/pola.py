"""Pseudo-metric online learning (Shalev-Shwartz, Singer and Ng 2004)."""

from __future__ import annotations

import warnings
from typing import Any, ClassVar

import numpy as np

from nearwise.learners.inputs import Rows, refuse
from nearwise.learners.judged import Judged, require_both_kinds
from nearwise.learners.online.pair_stream import PairStream
from nearwise.learners.parameters import NOT_NEGATIVE
from nearwise.supervision.tuples import Chunks, Pairs


class POLA(PairStream):
    """Learn a metric and a threshold that part similar pairs from dissimilar ones, pair by pair.

    With D the squared distance, b the squared threshold and s = 1 for a similar pair or -1, the
    loss is ``max(0, s * (D - b) + 1)``. Each step is the least change that removes it, followed
    by a return to valid metrics. It takes labels or `Pairs`. A step costs O(d^2) to O(d^3).

    Parameters
    ----------
    gamma : float, at least 0
        Damps the steps, for pairs that no metric separates. A pair's weight divides it.
    average : bool
        Return a running mean of the metrics, which is steadier than the latest.
    standardize : bool
        Scale the columns by the first 256 pairs. The steps depend on the units.
    shuffle : bool
        Take the pairs in a new order in each pass of `fit`.
    max_iter, tol
        `fit` makes at most `max_iter` passes, and stops when three gain less than `tol`.
    n_components, time_budget, warm_start, random_state, verbose
        The same for all learners; see docs/learners.md.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    threshold_ : float
        Rows at this distance or less count as similar.
    n_seen_ : int
        The pairs taken so far.
    objective_, n_iter_, converged_
        After `fit`. The objective is the mean loss.
    """

    _own_rules: ClassVar = {"gamma": NOT_NEGATIVE}

    def __init__(
        self,
        *,
        gamma: float = 1.0,
        average: bool = True,
        standardize: bool = True,
        shuffle: bool = True,
        n_components: int | None = None,
        max_iter: int = 1000,
        tol: float = 0.03,
        time_budget: float | None = None,
        warm_start: bool = False,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.gamma = gamma
        self.average = average
        self.standardize = standardize
        self.shuffle = shuffle
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.time_budget = time_budget
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose

    def _judged(self, X: Rows, y: Any) -> Judged:
        if isinstance(y, Chunks):
            refuse(y, self, "class labels or Pairs")
        judged = super()._judged(X, y)
        if isinstance(y, Pairs) and hasattr(
            self, "_progress"
        ):  # A stream may bring the rest later.
            require_both_kinds(judged.given, self)
        return judged

    def _rescales(self) -> bool:
        return self.standardize

    def _restart(self, differences: np.ndarray) -> None:
        self.iterate_, self.levels_ = np.zeros((differences.shape[1],) * 2), np.array([1.0, 0.0])

    def _steps(self, *arguments: Any) -> float:
        from nearwise.solvers.online_kernels import pola

        return pola(*arguments[:-1], float(self.gamma), arguments[-1])

    def _publish(self) -> None:
        super()._publish()
        self.threshold_ = float(np.sqrt(self._averaged(self.levels_[1], self.levels_[0])))
        if not self.components_.any() and not hasattr(self, "_progress"):
            warnings.warn("POLA's metric is 0 until it gets more dissimilar pairs.", stacklevel=3)

    def _losses(self, D: np.ndarray, similar: np.ndarray) -> np.ndarray:
        return np.maximum(0, np.where(similar, 1, -1) * (D - self.threshold_**2) + 1)
