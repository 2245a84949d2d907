"""metric-learn's LSML and LSML_Supervised."""

from typing import Any, Self

import numpy as np

import nearwise as nw
from nearwise.compat.metric_learn import base_metric
from nearwise.compat.metric_learn._arguments import DEPRECATED, Preprocessor, estimator
from nearwise.compat.metric_learn.base_metric import _PointsMixin, _QuadrupletsClassifierMixin
from nearwise.compat.metric_learn.constraints import drawn_pairs, formed
from nearwise.core.hints import ColumnLike, MatrixLike, Seed


class _LSML(base_metric.MahalanobisMixin):
    def _fit(self, quadruplets: np.ndarray, weights: Any) -> Self:
        X, index = base_metric.unstacked(quadruplets)
        judged = nw.Quadruplets(index, n_rows=len(X), weights=weights)
        prior = self._start_matrix("prior", X)
        learner = nw.LSML(prior=prior, **self._shared()).fit(X, judged)
        self.w_ = judged.weights / judged.weights.sum()
        return self._adopt_triangular(learner)


@estimator
class LSML(_LSML, _QuadrupletsClassifierMixin):
    """Stay close to a prior metric while reducing the errors in comparisons of two pairs.

    This is metric-learn's `LSML`, running on `nearwise.LSML`.

    Parameters
    ----------
    tol : float
        It is accepted and has no effect, since nearwise's solver does not need it.
    {max_iter, prior, verbose, preprocessor, random_state}

    Attributes
    ----------
    {components_, w_, n_iter_, preprocessor_, n_features_in_}

    Notes
    -----
    **Objective.** The fit minimises the LogDet divergence of M from the prior, plus the weighted
    sum of ``max(0, d(a, b) - d(c, d)) ** 2``.

    **Cost.** A step takes O(m d^2 + d^3) time, for m quadruplets of d features.

    References
    ----------
    Liu, Guo, Zhang, Jojic and Wang (2012). Metric learning from relative comparisons by minimizing
    squared residual. ICDM.

    Examples
    --------
    >>> from nearwise.compat.metric_learn import LSML
    >>> X = [[0, 0], [0.1, 2], [1, 0], [1.2, 2]]
    >>> M = LSML(preprocessor=X).fit([[0, 1, 0, 2], [2, 3, 1, 3]]).get_mahalanobis_matrix()
    >>> bool(M[0, 0] > M[1, 1])
    True
    """

    tol: float = 0.001
    max_iter: int = 1000
    prior: str | MatrixLike = "identity"
    verbose: bool = False
    preprocessor: Preprocessor = None
    random_state: Seed = None

    def fit(self, quadruplets: MatrixLike, weights: ColumnLike | None = None) -> Self:
        """Learn the metric from the quadruplets.

        Parameters
        ----------
        {quadruplets}
        weights : array-like of shape (n_quadruplets,) or None
            The weight of each quadruplet. None weighs them equally.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(self._training_tuples(quadruplets), weights)


@estimator
class LSML_Supervised(_LSML, _PointsMixin):
    """Learn by least-squares metric learning from labels.

    This is metric-learn's `LSML_Supervised`, running on `nearwise.LSML`. It draws quadruplets from
    the labels, and then learns as `LSML` does.

    Parameters
    ----------
    tol : float
        It is accepted and has no effect, since nearwise's solver does not need it.
    {max_iter, prior, n_constraints}
    weights : array-like of shape (n_quadruplets,) or None
        The weight of each quadruplet. None weighs them equally.
    {verbose, preprocessor, random_state, num_constraints}

    Attributes
    ----------
    {components_, w_, n_iter_, preprocessor_, n_features_in_}

    Notes
    -----
    **Objective.** The fit minimises the LogDet divergence of M from the prior, plus the weighted
    sum of ``max(0, d(a, b) - d(c, d)) ** 2``.

    **Cost.** A step takes O(m d^2 + d^3) time, for m quadruplets of d features.

    References
    ----------
    Liu, Guo, Zhang, Jojic and Wang (2012). Metric learning from relative comparisons by minimizing
    squared residual. ICDM.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearwise.compat.metric_learn import LSML_Supervised
    >>> X, y = load_iris(return_X_y=True)
    >>> LSML_Supervised(random_state=0).fit_transform(X, y).shape
    (150, 4)
    """

    tol: float = 0.001
    max_iter: int = 1000
    prior: str | MatrixLike = "identity"
    n_constraints: int | None = None
    weights: ColumnLike | None = None
    verbose: bool = False
    preprocessor: Preprocessor = None
    random_state: Seed = None
    num_constraints: int | str = DEPRECATED

    def fit(self, X: MatrixLike, y: ColumnLike) -> Self:
        """Learn the metric from the points.

        Parameters
        ----------
        {X, y}

        Returns
        -------
        self
            The fitted estimator.
        """
        X = self._training_points(X)
        index = np.column_stack(drawn_pairs(self, X, y, same_length=True))
        return self._fit(formed(X, index), self.weights)
