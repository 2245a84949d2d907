"""LogDet exact gradient online learning (Jain, Kulis, Dhillon and Grauman 2008)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearwise.fitting.run import fitting
from nearwise.geometry.pairs import usual_bounds
from nearwise.learners.base import LinearMetric
from nearwise.registry import estimator
from nearwise.streams.pairs import PairStream, Update, fit_pairs, partial_fit

_RATE = 0.03


@estimator
class LEGO(LinearMetric):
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
    average, shuffle, units, max_iter, tol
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

    _takes_dask = False

    bounds: tuple[float, float] | None = None
    eta: float | None = None
    average: bool = True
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
            most, least = self.bounds_
            misses = np.maximum(0, np.where(pairs.similar, D - most, least - D))
            self.objective_ = float(np.average(misses**2, weights=pairs.weights))
        return self

    partial_fit = partial_fit

    def _update(self) -> Update:
        from nearwise.solvers.online_kernels import lego

        def start(differences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            squares = np.sum(differences**2, axis=1)
            bounds = usual_bounds(squares) if self.bounds is None else self.bounds
            return np.eye(differences.shape[1]), np.array(bounds, float)

        def steps(M: np.ndarray, total: np.ndarray, bounds: np.ndarray, *rest: Any) -> float:
            eta = float(self.eta or _RATE / bounds.prod())
            return lego(M, total, bounds, *rest[:-1], eta, rest[-1])

        return Update(start, steps, self.units if self.bounds is None else None, self.average)

    def _store(self, stream: PairStream) -> None:
        stream.store(self)
        self.bounds_ = tuple(stream.levels_.tolist())
