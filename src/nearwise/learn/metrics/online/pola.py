"""Pseudo-metric online learning (Shalev-Shwartz, Singer and Ng 2004)."""

from typing import ClassVar, Self

import numpy as np

from nearwise.core.hints import MatrixLike, Seed, SupervisionLike
from nearwise.core.parameters import NOT_NEGATIVE
from nearwise.core.registry import estimator
from nearwise.learn.base import LinearMetric
from nearwise.learn.fitting.run import fitting
from nearwise.learn.metrics.online.pairs import PairStream, Update, fit_pairs, partial_fit
from nearwise.learn.metrics.online.passes import documented


@documented
@estimator
class POLA(LinearMetric):
    """Learn a metric and a threshold one pair at a time: pseudo-metric online learning.

    Use it on a stream of similar and dissimilar pairs, when you also want the distance that
    separates the two kinds. `partial_fit` takes a batch, and `fit` makes several passes.

    Parameters
    ----------
    gamma : float
        Damps the steps, for pairs that no metric separates. It is at least 0, and is divided by a
        pair's weight.
    {average}
    standardize : bool
        Whether to scale the columns as `units` says. The size of a step depends on their scale.
    {shuffle, n_components, units, max_iter, tol, time_budget, warm_start, random_state, verbose}

    Attributes
    ----------
    {components_}
    threshold_ : float
        Rows at this distance or less count as similar.
    objective_ : float
        The mean loss on the pairs of the last pass of `fit`. `partial_fit` removes it.
    {n_seen_, n_iter_, converged_, n_features_in_, feature_names_in_}
    {basis_, opening_, scale_, iterate_, levels_, snapshots_}

    See Also
    --------
    LEGO : An online learner whose steps are cheaper, and which starts from the identity.

    Notes
    -----
    **Objective.** Let D be a pair's squared distance and b the squared threshold, and let s be 1
    for a similar pair and -1 otherwise. The pair's loss is::

        max(0, s * (D - b) + 1)

    Each step makes the smallest change to ``M = L'L`` and b that removes this loss, and then
    projects M on the positive semidefinite matrices.

    **Cost.** For d columns, a step takes from O(d^2) to O(d^3) time. The memory is O(d^2),
    however long the stream is.

    References
    ----------
    Shalev-Shwartz, Singer and Ng (2004). Online and batch learning of pseudo-metrics.
    International Conference on Machine Learning.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from nearwise import POLA
    >>> X, y = load_wine(return_X_y=True)
    >>> metric = POLA().partial_fit(X[::4], y[::4]).partial_fit(X[2::4], y[2::4])
    >>> bool(metric.score(X[1::2], y[1::2]) > 0.9)
    True
    """

    takes_dask = False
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
    random_state: Seed = 0
    verbose: bool = False

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        """Pass over the pairs until their loss settles. From labels, each pass draws new ones.

        {fit_on_pairs}
        """
        with fitting(self) as run:
            pairs, D = fit_pairs(self, X, y, run)
            excess = D - self.threshold_**2
            losses = np.maximum(0, np.where(pairs.similar, excess, -excess) + 1)
            self.objective_ = float(np.average(losses, weights=pairs.weights))
        return self

    partial_fit = partial_fit

    def _update(self) -> Update:
        from nearwise.learn.solvers.online_kernels import pola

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
