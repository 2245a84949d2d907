"""Geometric mean metric learning (Zadeh, Hosseini and Sra 2016)."""

from functools import partial
from typing import Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular, svd

from nearwise.core.hints import MatrixLike, Seed, SupervisionLike
from nearwise.core.registry import estimator
from nearwise.core.rows import random_stream
from nearwise.engine.interface import Engine, pair_scatter
from nearwise.engine.opening import open_engine
from nearwise.learn.base import LinearMetric
from nearwise.learn.fitting.data import check_data
from nearwise.learn.fitting.run import fitting
from nearwise.learn.geometry.columns import Columns, Coordinates
from nearwise.learn.geometry.directions import leading, rank_of, shrunk
from nearwise.supervise.tuples import Pairs

_CLEAR_GAIN = 0.01  # in the area under the ROC curve
_RIDGE = 0.01
_MOST_DRAWN = 250_000


@estimator
class GMML(LinearMetric):
    """Shrink similar pairs and stretch dissimilar ones, by geometric mean metric learning.

    The metric is computed directly, with no iteration, so it is one of the fastest ways to learn
    from pairs. It needs pairs of both kinds. Given class labels, it draws such pairs at random.

    Parameters
    ----------
    n_components : int or None
        The number of dimensions of the learned space. The fit learns the whole metric, and then
        keeps the directions in which the mapped rows vary most. By default it keeps all.
    t : float from 0 to 1
        The balance between the two kinds of pair. 0 uses only the similar pairs, 1 only the
        dissimilar ones, and 0.5 minimises the objective below.
    units : {"auto", "equal", "own"}
        How the columns are scaled inside the fit, which affects the result. "equal" standardises
        them, and "own" keeps their proportions. "auto" tries both, and takes "equal" only if it
        ranks the training pairs clearly better.
    {random_state}

    Attributes
    ----------
    {components_}
    units_ : {"equal", "own"}
        The scaling that was used.
    {n_features_in_, feature_names_in_}

    Notes
    -----
    **Objective.** Let S be the weighted sum of ``outer(a - b, a - b)`` over the similar pairs, and
    T the same sum over the dissimilar pairs. With M = L'L, the fit minimises::

        trace(M S) + trace(inv(M) T)

    The solution satisfies ``M S M = T``. It is the midpoint of the geodesic from ``inv(S)`` to T,
    and `t` is the position along that geodesic. If S or T is singular, it is first shrunk by 1%
    toward a multiple of the identity.

    **Cost.** For m pairs and d columns, the fit takes O(m d^2 + d^3) time.

    References
    ----------
    Zadeh, Hosseini and Sra (2016). Geometric mean metric learning. ICML.

    Examples
    --------
    The metric is learned from half of the wines, and scored on the other half.

    >>> from sklearn.datasets import load_wine
    >>> from nearwise import GMML
    >>> X, y = load_wine(return_X_y=True)
    >>> metric = GMML().fit(X[::2], y[::2])
    >>> metric.score(X[1::2], y[1::2]) > 0.9
    True
    """

    n_components: int | None = None
    t: float = 0.5
    units: str = "auto"
    random_state: Seed = 0

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        """Learn the metric from similar and dissimilar pairs of rows.

        {fit_on_pairs}
        """
        with fitting(self):
            data = check_data(self, X, y, tall=True)
            count, columns = data.n_components, Columns(data.X)
            pairs = data.pairs(random_stream(self.random_state), dissimilar=True)
            if pairs is not data.y:  # They were drawn, and come in a random order.
                pairs = pairs.subset(np.arange(len(pairs.index)) < _MOST_DRAWN)
            pairs.of_both_kinds()
            choices = {"own": columns.own_units, "equal": columns.equal_units}
            best = -np.inf
            for units in choices if self.units == "auto" else [self.units]:
                space = Coordinates(columns, choices[units])
                with open_engine(space.Z, n_jobs=None) as engine:
                    L = self._geodesic(engine, pairs, space.Z.shape[1])
                    score = pairs.agreement(partial(engine.lengths, L))
                if score > best + _CLEAR_GAIN:
                    best, self.units_ = score, units
                    components = space.to_input(leading(L, space.Z, count), count)
            # The columns were divided by the largest spread, and M is of degree 4t - 2 in it.
            unit = columns.spread.max() ** (2 * self.t) if self.units_ == "own" else 1
            self.components_ = components * unit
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
