"""Pseudo-metric online learning (Shalev-Shwartz, Singer and Ng 2004)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from nearwise.fitting.data import usable
from nearwise.fitting.problem import store_map
from nearwise.fitting.run import atomic_fit, fitting
from nearwise.geometry.pairs import squared_lengths
from nearwise.learners.base import LinearMetric
from nearwise.notices import warn
from nearwise.registry import register
from nearwise.streams.pairs import PairStream, Update
from nearwise.streams.passes import has_begun, next_batch, take_batch, take_passes
from nearwise.validation.parameters import NOT_NEGATIVE
from nearwise.validation.rows import check_rows


@register
@dataclass(eq=False, repr=False, kw_only=True)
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
    units, max_iter, tol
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

    _takes_dask: ClassVar = False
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
        """Learn from the rows `X` and the supervision `y`."""
        with fitting(self) as run:
            goes_on = self.warm_start and has_begun(self)
            data = usable(self, check_rows(X, self, reset=not goes_on), y)
            draw = partial(data.pairs, dissimilar=True)
            if data.y.labels is None:
                draw(run.rng())._of_both_kinds()
            stream = PairStream.of(self, self._update(), data.X, goes_on=goes_on)
            pairs = take_passes(stream, data.X, draw, run, shuffle=self.shuffle)
            self._store(stream)
            store_map(self, self.components_)
            excess = squared_lengths(data.X @ self.components_.T, pairs.index) - self.threshold_**2
            losses = np.maximum(0, np.where(pairs.similar, excess, -excess) + 1)
            self.objective_ = float(np.average(losses, weights=pairs.weights))
        return self

    def partial_fit(self, X: ArrayLike, y: Any) -> Self:
        """Take one step for each judgement in `y`, in order, going on from any earlier fit.

        Labels are turned into judgements among these rows alone.
        """
        with atomic_fit(self):
            data, rng = next_batch(self, X, y)
            stream = PairStream.of(self, self._update(), data.X, goes_on=has_begun(self))
            take_batch(stream, data.X, data.pairs(rng, dissimilar=True))
            self._store(stream)
            if not self.components_.any():
                warn("POLA's metric is 0 until it gets more dissimilar pairs.")
        return self

    def _update(self) -> Update:
        from nearwise.solvers.online_kernels import pola

        return Update(
            lambda differences: (np.zeros((differences.shape[1],) * 2), np.array([1.0, 0.0])),
            lambda *arguments: pola(*arguments[:-1], float(self.gamma), arguments[-1]),
            self.units if self.standardize else None,
            self.average,
        )

    def _store(self, stream: PairStream) -> None:
        stream.store(self)
        self.threshold_ = float(np.sqrt(stream.averaged(stream.levels_[1], stream.levels_[0])))
