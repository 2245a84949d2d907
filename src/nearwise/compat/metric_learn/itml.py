"""metric-learn's ITML and ITML_Supervised."""

from typing import Any, Self

import numpy as np

import nearwise as nw
from nearwise.compat.metric_learn._arguments import DEPRECATED, Preprocessor, estimator
from nearwise.compat.metric_learn.base_metric import MahalanobisMixin, _PairsClassifierMixin
from nearwise.compat.metric_learn.constraints import _PairsFromLabels
from nearwise.core.hints import ColumnLike, MatrixLike, Seed


class _ITML(MahalanobisMixin):
    def _fit(self, X: np.ndarray, judged: nw.Pairs, bounds: Any = None) -> Self:
        prior = self._start_matrix("prior", X)
        if bounds is not None:
            bounds = tuple(float(bound) or 1e-9 for bound in np.ravel(bounds))
        learner = nw.ITML(bounds=bounds, prior=prior, tol=1e-10, **self._shared("gamma"))
        self.bounds_ = np.array(learner.fit(X, judged).bounds_)
        return self._adopt_triangular(learner)


@estimator
class ITML(_ITML, _PairsClassifierMixin):
    """Stay close to a prior metric while bringing each pair to the right side of a bound.

    This is metric-learn's `ITML`, running on `nearwise.ITML`.

    Parameters
    ----------
    gamma : float
        The weight of the pairs against the prior. Infinity makes the bounds strict.
    {max_iter}
    tol : float
        It is accepted and has no effect, since nearwise's solver does not need it.
    {prior, verbose, preprocessor, random_state, convergence_threshold}

    Attributes
    ----------
    {components_, bounds_, n_iter_, threshold_, preprocessor_, n_features_in_}

    Notes
    -----
    **Objective.** The fit minimises the LogDet divergence of M from the prior, plus `gamma` times a
    like divergence of each pair's squared distance from its bound, if it is on the wrong side.

    **Cost.** A step takes O(m d^2 + d^3) time, for m pairs of d features.

    References
    ----------
    Davis, Kulis, Jain, Sra and Dhillon (2007). Information-theoretic metric learning. ICML.

    Examples
    --------
    >>> from nearwise.compat.metric_learn import ITML
    >>> X = [[0, 0], [0.1, 2], [1, 0], [1.2, 2]]
    >>> pairs = [[0, 1], [2, 3], [0, 2], [1, 3]]
    >>> model = ITML(preprocessor=X).fit(pairs, [1, 1, -1, -1])
    >>> model.predict([[1, 0], [0, 3]]).tolist()
    [1, -1]
    """

    gamma: float = 1.0
    max_iter: int = 1000
    tol: float = 0.001
    prior: str | MatrixLike = "identity"
    verbose: bool = False
    preprocessor: Preprocessor = None
    random_state: Seed = None
    convergence_threshold: float | str = DEPRECATED

    def fit(  # type: ignore[override]  # metric-learn puts `bounds` first.
        self,
        pairs: MatrixLike,
        y: ColumnLike,
        bounds: ColumnLike | None = None,
        calibration_params: dict[str, object] | None = None,
    ) -> Self:
        """Learn the metric from pairs, and then set `threshold_`.

        Parameters
        ----------
        {pairs}
        y : array-like of shape (n_pairs,)
            +1 for each similar pair, and -1 for each dissimilar one.
        {bounds, calibration_params}

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit_and_calibrate(pairs, y, calibration_params, bounds=bounds)


@estimator
class ITML_Supervised(_ITML, _PairsFromLabels):
    """Learn by information-theoretic metric learning from labels.

    This is metric-learn's `ITML_Supervised`, running on `nearwise.ITML`. It draws pairs from the
    labels, and then learns as `ITML` does.

    Parameters
    ----------
    gamma : float
        The weight of the pairs against the prior. Infinity makes the bounds strict.
    {max_iter}
    tol : float
        It is accepted and has no effect, since nearwise's solver does not need it.
    {n_constraints, prior, verbose, preprocessor, random_state}
    {num_constraints, convergence_threshold}

    Attributes
    ----------
    {components_, bounds_, n_iter_, preprocessor_, n_features_in_}

    Notes
    -----
    **Objective.** The fit minimises the LogDet divergence of M from the prior, plus `gamma` times a
    like divergence of each pair's squared distance from its bound, if it is on the wrong side.

    **Cost.** A step takes O(m d^2 + d^3) time, for m pairs of d features.

    References
    ----------
    Davis, Kulis, Jain, Sra and Dhillon (2007). Information-theoretic metric learning. ICML.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearwise.compat.metric_learn import ITML_Supervised
    >>> X, y = load_iris(return_X_y=True)
    >>> ITML_Supervised(random_state=0).fit_transform(X, y).shape
    (150, 4)
    """

    gamma: float = 1.0
    max_iter: int = 1000
    tol: float = 0.001
    n_constraints: int | None = None
    prior: str | MatrixLike = "identity"
    verbose: bool = False
    preprocessor: Preprocessor = None
    random_state: Seed = None
    num_constraints: int | str = DEPRECATED
    convergence_threshold: float | str = DEPRECATED

    def fit(self, X: MatrixLike, y: ColumnLike, bounds: ColumnLike | None = None) -> Self:
        """Learn the metric from the points.

        Parameters
        ----------
        {X, y, bounds}

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(*self._drawn(X, y), bounds)
