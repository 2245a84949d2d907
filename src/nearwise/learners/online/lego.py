"""LogDet exact gradient online learning (Jain, Kulis, Dhillon and Grauman 2008)."""

from __future__ import annotations

from typing import Any

import numpy as np

from nearwise.learners.constraints.itml import usual_bounds
from nearwise.learners.online.pair_stream import PairStream

_RATE = 0.03


class LEGO(PairStream):
    """The online cousin of `ITML`: nudge the metric whenever a pair misses its bound.

    From the identity, each step minimises the LogDet divergence from the last metric plus
    ``eta * w / 2 * (D - bound) ** 2``, where D is the pair's squared distance. It takes labels,
    `Chunks` or `Pairs`. A step costs O(d^2).

    Parameters
    ----------
    bounds : (float, float), optional
        The largest squared distance for a similar pair, and the least for a dissimilar one. By
        default the first 256 pairs scale the columns, and give their 5th and 95th percentiles.
    eta : float, optional
        The learning rate. By default, 0.03 over the product of the bounds.
    average, shuffle, max_iter, tol
        As for `POLA`.
    n_components, time_budget, warm_start, random_state, verbose
        The same for all learners; see docs/learners.md.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    bounds_ : (float, float)
    n_seen_ : int
    objective_, n_iter_, converged_
        After `fit`. The objective is the mean squared miss.
    """

    def __init__(
        self,
        *,
        bounds: tuple[float, float] | None = None,
        eta: float | None = None,
        average: bool = True,
        shuffle: bool = True,
        n_components: int | None = None,
        max_iter: int = 1000,
        tol: float = 0.03,
        time_budget: float | None = None,
        warm_start: bool = False,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.bounds = bounds
        self.eta = eta
        self.average = average
        self.shuffle = shuffle
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.time_budget = time_budget
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose

    def _rescales(self) -> bool:
        return self.bounds is None

    def _restart(self, differences: np.ndarray) -> None:
        bounds = (
            usual_bounds(np.sum(differences**2, axis=1)) if self.bounds is None else self.bounds
        )
        self.iterate_, self.levels_ = np.eye(differences.shape[1]), np.array(bounds, float)
        self.bounds_ = tuple(self.levels_.tolist())

    def _steps(self, *arguments: Any) -> float:
        from nearwise.solvers.online_kernels import lego

        return lego(*arguments[:-1], float(self.eta or _RATE / self.levels_.prod()), arguments[-1])

    def _losses(self, D: np.ndarray, similar: np.ndarray) -> np.ndarray:
        return np.maximum(0, np.where(similar, D - self.levels_[0], self.levels_[1] - D)) ** 2
