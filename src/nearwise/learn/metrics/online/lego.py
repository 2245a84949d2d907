"""LogDet exact gradient online learning (Jain, Kulis, Dhillon and Grauman 2008)."""

from typing import Any, Self

import numpy as np

from nearwise.core.hints import MatrixLike, Seed, SupervisionLike
from nearwise.core.registry import estimator
from nearwise.learn.base import LinearMetric
from nearwise.learn.fitting.run import fitting
from nearwise.learn.geometry.pairs import usual_bounds
from nearwise.learn.metrics.online.pairs import PairStream, Update, fit_pairs, partial_fit
from nearwise.learn.metrics.online.passes import documented

_RATE = 0.03


@documented
@estimator
class LEGO(LinearMetric):
    """Adjust a metric whenever a pair misses its bound: LogDet exact gradient online learning.

    It is the online counterpart of `ITML`. Use it on a stream of pairs, of either kind or both.
    `partial_fit` takes a batch, and `fit` makes several passes.

    Parameters
    ----------
    bounds : (float, float) or None
        The largest squared distance for a similar pair, and the smallest for a dissimilar one. If
        they are given, the columns are not scaled. By default they are the 5th and 95th percentiles
        of the first 256 pairs, on scaled columns.
    eta : float or None
        The learning rate. By default it is 0.03 over the product of the bounds.
    {average}
    {shuffle, n_components, units, max_iter, tol, time_budget, warm_start, random_state, verbose}

    Attributes
    ----------
    {components_}
    bounds_ : (float, float)
        The bounds that the steps use.
    objective_ : float
        The mean squared miss on the pairs of the last pass of `fit`. `partial_fit` removes it.
    {n_seen_, n_iter_, converged_, n_features_in_, feature_names_in_}
    {basis_, opening_, scale_, iterate_, levels_, snapshots_}

    See Also
    --------
    ITML : Solves for all pairs at once.
    POLA : An online learner that also finds a threshold.

    Notes
    -----
    **Objective.** The matrix ``M = L'L`` starts as the identity. For a pair of weight w whose
    squared distance D misses its bound, the step minimises::

        LogDet(M, the previous M) + eta * w / 2 * (D - bound) ** 2

    **Cost.** For d columns, a step takes O(d^2) time. The memory is O(d^2), however long the
    stream is.

    References
    ----------
    Jain, Kulis, Dhillon and Grauman (2008). Online metric learning and fast similarity search.
    Advances in Neural Information Processing Systems 21.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from nearwise import LEGO
    >>> X, y = load_wine(return_X_y=True)
    >>> metric = LEGO().partial_fit(X[::4], y[::4]).partial_fit(X[2::4], y[2::4])
    >>> bool(metric.score(X[1::2], y[1::2]) > 0.9)
    True
    """

    takes_dask = False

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
    random_state: Seed = 0
    verbose: bool = False

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        """Pass over the pairs until their loss settles. From labels, each pass draws new ones.

        {fit_on_chunks}
        """
        with fitting(self) as run:
            pairs, D = fit_pairs(self, X, y, run)
            most, least = self.bounds_
            misses = np.maximum(0, np.where(pairs.similar, D - most, least - D))
            self.objective_ = float(np.average(misses**2, weights=pairs.weights))
        return self

    partial_fit = partial_fit

    def _update(self) -> Update:
        from nearwise.learn.solvers.online_kernels import lego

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
