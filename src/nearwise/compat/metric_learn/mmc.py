"""metric-learn's MMC and MMC_Supervised."""

from typing import Self

import numpy as np

import nearwise as nw
from nearwise.compat.metric_learn._arguments import DEPRECATED, Preprocessor, estimator
from nearwise.compat.metric_learn.base_metric import MahalanobisMixin, _PairsClassifierMixin
from nearwise.compat.metric_learn.constraints import _PairsFromLabels
from nearwise.core.hints import MatrixLike, Seed


class _MMC(MahalanobisMixin):
    def _fit(self, X: np.ndarray, judged: nw.Pairs) -> Self:
        start = self._start_matrix("init", X, definite=False)
        learner = nw.MMC(tol=min(self.tol, 1e-5), **self._shared("diagonal")).fit(X, judged)
        # nearwise gives the similar pairs a budget of 1, and metric-learn gives them this one.
        gaps = np.subtract(*X[judged.index[judged.similar].T])
        budget = self.diagonal_c / 2 if self.diagonal else np.vdot(gaps @ start, gaps) / 100
        if not budget > 0:
            raise ValueError("init or diagonal_c leaves the similar pairs no distance to share.")
        self._adopt_triangular(learner, np.sqrt(budget))
        self.A_, self.converged_ = self.get_mahalanobis_matrix(), learner.converged_
        return self


@estimator
class MMC(_MMC, _PairsClassifierMixin):
    """Spread the dissimilar pairs as far as a fixed budget for the similar ones allows.

    This is metric-learn's `MMC`, running on `nearwise.MMC`.

    Parameters
    ----------
    {max_iter}
    max_proj : int
        It is accepted and has no effect, since nearwise's solver does not need it.
    tol : float
        The fit stops when a few steps gain less than this fraction of the objective. A value above
        1e-5 means 1e-5.
    init : {"identity", "covariance", "random"} or array of shape (n_features, n_features)
        It sets only the scale of a full M: the similar pairs get a hundredth of the squared
        distances that they have under this matrix.
    diagonal : bool
        Whether to learn only one weight for each feature.
    diagonal_c : float
        It sets only the scale of a diagonal M: the squared distances of the similar pairs add up to
        half of it.
    {verbose, preprocessor, random_state, convergence_threshold}

    Attributes
    ----------
    {components_, A_, converged_, n_iter_, threshold_, preprocessor_, n_features_in_}

    Notes
    -----
    **Objective.** The fit maximises the sum of the distances of the dissimilar pairs, for a fixed
    sum of the squared distances of the similar ones.

    **Cost.** A step takes O(m d^2 + d^3) time, for m pairs of d features.

    References
    ----------
    Xing, Ng, Jordan and Russell (2002). Distance metric learning, with application to clustering
    with side-information. NIPS.

    Examples
    --------
    >>> from nearwise.compat.metric_learn import MMC
    >>> X = [[0, 0], [0.1, 2], [1, 0], [1.2, 2]]
    >>> pairs = [[0, 1], [2, 3], [0, 2], [1, 3]]
    >>> model = MMC(preprocessor=X).fit(pairs, [1, 1, -1, -1])
    >>> model.predict([[1, 0], [0, 3]]).tolist()
    [1, -1]
    """

    max_iter: int = 100
    max_proj: int = 10000
    tol: float = 0.001
    init: str | MatrixLike = "identity"
    diagonal: bool = False
    diagonal_c: float = 1.0
    verbose: bool = False
    preprocessor: Preprocessor = None
    random_state: Seed = None
    convergence_threshold: float | str = DEPRECATED


@estimator
class MMC_Supervised(_MMC, _PairsFromLabels):
    """Learn a Mahalanobis metric for clustering from labels.

    This is metric-learn's `MMC_Supervised`, running on `nearwise.MMC`. It draws pairs from the
    labels, and then learns as `MMC` does.

    Parameters
    ----------
    {max_iter}
    max_proj : int
        It is accepted and has no effect, since nearwise's solver does not need it.
    tol : float
        The fit stops when a few steps gain less than this fraction of the objective. A value above
        1e-5 means 1e-5.
    {n_constraints}
    init : {"identity", "covariance", "random"} or array of shape (n_features, n_features)
        It sets only the scale of a full M: the similar pairs get a hundredth of the squared
        distances that they have under this matrix.
    diagonal : bool
        Whether to learn only one weight for each feature.
    diagonal_c : float
        It sets only the scale of a diagonal M: the squared distances of the similar pairs add up to
        half of it.
    {verbose, preprocessor, random_state}
    {num_constraints, convergence_threshold}

    Attributes
    ----------
    {components_, A_, converged_, n_iter_, preprocessor_, n_features_in_}

    Notes
    -----
    **Objective.** The fit maximises the sum of the distances of the dissimilar pairs, for a fixed
    sum of the squared distances of the similar ones.

    **Cost.** A step takes O(m d^2 + d^3) time, for m pairs of d features.

    References
    ----------
    Xing, Ng, Jordan and Russell (2002). Distance metric learning, with application to clustering
    with side-information. NIPS.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearwise.compat.metric_learn import MMC_Supervised
    >>> X, y = load_iris(return_X_y=True)
    >>> MMC_Supervised(random_state=0).fit_transform(X, y).shape
    (150, 4)
    """

    max_iter: int = 100
    max_proj: int = 10000
    tol: float = 1e-06
    n_constraints: int | None = None
    init: str | MatrixLike = "identity"
    diagonal: bool = False
    diagonal_c: float = 1.0
    verbose: bool = False
    preprocessor: Preprocessor = None
    random_state: Seed = None
    num_constraints: int | str = DEPRECATED
    convergence_threshold: float | str = DEPRECATED
