"""Pseudo-metric online learning (Shalev-Shwartz, Singer and Ng 2004)."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from nearwise.fitting.run import fitting
from nearwise.learners.base import LinearMetric
from nearwise.registry import estimator
from nearwise.streams.pairs import PairStream, Update, fit_pairs, partial_fit
from nearwise.validation.parameters import NOT_NEGATIVE


@estimator
class POLA(LinearMetric):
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
    n_components, units, time_budget, warm_start, random_state, verbose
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

    _takes_dask = False
    _own_rules: ClassVar = {"gamma": NOT_NEGATIVE}

    gamma: float = 1.0
    average: bool = True
    standardize: bool = True
    shuffle: bool = True
    n_components: int | None = None
    units: str = "auto"
    max_iter: int = 1000
    tol: float = 0.03
    time_budget: float | None = None
    warm_start: bool = False
    random_state: Any = 0
    verbose: bool = False

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        with fitting(self) as run:
            pairs, D = fit_pairs(self, X, y, run)
            excess = D - self.threshold_**2
            losses = np.maximum(0, np.where(pairs.similar, excess, -excess) + 1)
            self.objective_ = float(np.average(losses, weights=pairs.weights))
        return self

    partial_fit = partial_fit

    def _update(self) -> Update:
        from nearwise.solvers.online_kernels import pola

        return Update(
            lambda differences: (np.zeros((differences.shape[1],) * 2), np.array([1.0, 0.0])),
            lambda *arguments: pola(*arguments[:-1], float(self.gamma), arguments[-1]),
            self.units if self.standardize else None,
            self.average,
            needs_both_kinds=True,
        )

    def _store(self, stream: PairStream) -> None:
        stream.store(self)
        self.threshold_ = float(np.sqrt(stream.averaged(stream.levels_[1], stream.levels_[0])))
