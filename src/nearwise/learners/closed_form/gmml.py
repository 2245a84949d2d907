"""Geometric mean metric learning (Zadeh, Hosseini and Sra 2016)."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import cholesky, solve_triangular, svd

from nearwise.engine.interface import Engine, pair_scatter
from nearwise.engine.opening import open_engine
from nearwise.learners.base import LinearMetric
from nearwise.learners.columns import Columns
from nearwise.learners.coordinates import Coordinates, rank_of, shrunk
from nearwise.learners.directions import leading
from nearwise.learners.inputs import Rows, random_stream
from nearwise.learners.judged import for_pairs, require_both_kinds
from nearwise.learners.scoring import score_tuples
from nearwise.supervision.tuples import Pairs

_CLEAR_GAIN = 0.01  # in the area under the ROC curve
_RIDGE = 0.01
_MOST_DRAWN = 250_000


class GMML(LinearMetric):
    """Balance shrinking the similar pairs against stretching the dissimilar ones, by a formula.

    With S and T the summed outer products of the similar and of the dissimilar differences, M
    minimises ``tr(M S) + tr(inv(M) T)``, so that ``M S M = T``. One that is singular is first
    moved 1% of the way to a sphere. It takes labels or `Pairs`.

    Parameters
    ----------
    t : float from 0 to 1
        Where M lies between ``inv(S)`` at 0 and T at 1. The objective above is for a half.
    units : "auto", "own" or "equal"
        The formula depends on the columns' units. "equal" standardises them first, and "auto"
        does so if it ranks the training pairs clearly better.
    n_components, random_state
        See docs/learners.md.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    units_ : "own" or "equal"
    """

    _takes_blocks = True

    def __init__(
        self,
        *,
        n_components: int | None = None,
        t: float = 0.5,
        units: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.t = t
        self.units = units
        self.random_state = random_state

    def _learn(self, X: Rows, y: Any) -> np.ndarray:
        count, judged = self._count_components(X), for_pairs(X, y, self)
        columns, pairs = Columns(judged.X), judged.pairs(random_stream(self.random_state))
        if judged.labels is not None:  # They were drawn, and come in a random order.
            pairs = pairs._subset(np.arange(len(pairs.index)) < _MOST_DRAWN)
        require_both_kinds(pairs, self)
        choices = {"own": columns.own_units, "equal": columns.equal_units}
        best = -np.inf
        for units in choices if self.units == "auto" else [self.units]:
            space = Coordinates(columns, choices[units])
            with open_engine(space.Z, n_jobs=None) as engine:
                L = self._geodesic(engine, pairs, space.Z.shape[1])
                score = score_tuples(partial(engine.lengths, L), pairs)
            if score > best + _CLEAR_GAIN:
                best, self.units_ = score, units
                components = space.to_input(leading(L, space.Z, count), count)
        # The working columns were divided by the largest spread, and M is of degree 4t - 2 in it.
        return components * (columns.spread.max() ** (2 * self.t) if self.units_ == "own" else 1)

    def _geodesic(self, engine: Engine, pairs: Pairs, d: int) -> np.ndarray:
        factors = []
        for kind in pairs.similar, ~pairs.similar:
            scatter = pair_scatter(engine, pairs.index[kind], pairs.weights[kind], d)
            ridge = _RIDGE * (rank_of(scatter) < len(scatter))
            factors.append(cholesky(shrunk(scatter, ridge), lower=True))
        # With S = CC', M = inv(C') (C'TC)^t inv(C).
        axes, singular, _ = svd(factors[0].T @ factors[1])
        return solve_triangular(factors[0], axes * singular**self.t, lower=True, trans="T").T
