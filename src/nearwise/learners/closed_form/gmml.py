"""Geometric mean metric learning (Zadeh, Hosseini and Sra 2016)."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cholesky, solve_triangular, svd

from nearwise.base import LinearMetric, check_data
from nearwise.engine.interface import Engine, pair_scatter
from nearwise.engine.opening import open_engine
from nearwise.fitting.problem import store_map
from nearwise.fitting.run import atomic_fit
from nearwise.geometry.columns import Columns
from nearwise.geometry.coordinates import Coordinates
from nearwise.geometry.directions import leading
from nearwise.geometry.shrinkage import rank_of, shrunk
from nearwise.registry import estimator
from nearwise.supervision.tuples import Pairs
from nearwise.validation.rows import random_stream

_CLEAR_GAIN = 0.01  # in the area under the ROC curve
_RIDGE = 0.01
_MOST_DRAWN = 250_000


@estimator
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

    n_components: int | None = None
    t: float = 0.5
    units: str = "auto"
    random_state: Any = 0

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        with atomic_fit(self):
            data = check_data(self, X, y, tall=True)
            count, columns = data.n_components, Columns(data.X)
            pairs = data.pairs(random_stream(self.random_state), dissimilar=True)
            if pairs is not data.y:  # They were drawn, and come in a random order.
                pairs = pairs._subset(np.arange(len(pairs.index)) < _MOST_DRAWN)
            pairs._of_both_kinds()
            choices = {"own": columns.own_units, "equal": columns.equal_units}
            best = -np.inf
            for units in choices if self.units == "auto" else [self.units]:
                space = Coordinates(columns, choices[units])
                with open_engine(space.Z, n_jobs=None) as engine:
                    L = self._geodesic(engine, pairs, space.Z.shape[1])
                    score = pairs._score(partial(engine.lengths, L))
                if score > best + _CLEAR_GAIN:
                    best, self.units_ = score, units
                    components = space.to_input(leading(L, space.Z, count), count)
            # The columns were divided by the largest spread, and M is of degree 4t - 2 in it.
            unit = columns.spread.max() ** (2 * self.t) if self.units_ == "own" else 1
            store_map(self, components * unit)
        return self

    def _geodesic(self, engine: Engine, pairs: Pairs, d: int) -> np.ndarray:
        factors = []
        for kind in pairs.similar, ~pairs.similar:
            scatter = pair_scatter(engine, pairs.index[kind], pairs.weights[kind], d)
            ridge = _RIDGE * (rank_of(scatter) < len(scatter))
            factors.append(cholesky(shrunk(scatter, ridge), lower=True))
        # With S = CC', M = inv(C') (C'TC)^t inv(C).
        axes, singular, _ = svd(factors[0].T @ factors[1])
        return solve_triangular(factors[0], axes * singular**self.t, lower=True, trans="T").T
