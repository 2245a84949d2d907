"""metric-learn's LMNN."""

from typing import Self

import numpy as np

import nearwise as nw
from nearwise.compat.metric_learn._arguments import DEPRECATED, Preprocessor, estimator
from nearwise.compat.metric_learn.base_metric import _PointsMixin
from nearwise.core.hints import ColumnLike, MatrixLike, Seed
from nearwise.core.parameters import RULES, check


@estimator
class LMNN(_PointsMixin):
    """Pull in each point's nearest points of its class, and push others a margin beyond them.

    This is metric-learn's `LMNN`, running on `nearwise.LMNN`.

    Parameters
    ----------
    {init}
    n_neighbors : int
        The number of nearest points of its own class that each point pulls in.
    min_iter : int
        It is accepted and has no effect, since nearwise's solver does not need it.
    {max_iter}
    learn_rate : float
        It is accepted and has no effect, since nearwise's solver does not need it.
    regularization : float
        The weight of the pull, from 0 to below 1. The push gets the rest.
    convergence_tol : float
        It is accepted and has no effect, since nearwise's solver does not need it.
    {verbose, preprocessor, n_components, random_state}
    k : int or "deprecated"
        The old name of `n_neighbors`. Using it warns.

    Attributes
    ----------
    {components_}
    labels_ : ndarray of shape (n_classes,)
        The numbers of the classes, from 0.
    {n_iter_, preprocessor_, n_features_in_}

    Notes
    -----
    **Objective.** With D the squared distance, j the target neighbours of point i, l the points of
    other classes and r the `regularization`, the fit minimises ``r * sum(D_ij) + (1 - r) *
    sum(max(0, 1 + D_ij - D_il))``.

    **Cost.** A fit is a few neighbour searches, each of O(n^2 p) time for n points and p
    dimensions.

    References
    ----------
    Weinberger and Saul (2009). Distance metric learning for large margin nearest neighbor
    classification. Journal of Machine Learning Research 10.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearwise.compat.metric_learn import LMNN
    >>> X, y = load_iris(return_X_y=True)
    >>> LMNN(n_neighbors=5).fit_transform(X, y).shape
    (150, 4)
    """

    init: str | MatrixLike = "auto"
    n_neighbors: int = 3
    min_iter: int = 50
    max_iter: int = 1000
    learn_rate: float = 1e-07
    regularization: float = 0.5
    convergence_tol: float = 0.001
    verbose: bool = False
    preprocessor: Preprocessor = None
    n_components: int | None = None
    random_state: Seed = None
    k: int | str = DEPRECATED

    def fit(self, X: MatrixLike, y: ColumnLike) -> Self:
        """Learn the metric from the points.

        Parameters
        ----------
        {X}
        y : array-like of shape (n_points,)
            The class of each point, as a number or a string. -1 is a class like any other.

        Returns
        -------
        self
            The fitted estimator.
        """
        X, shared = self._training_points(X), self._shared("init", "n_components", "n_neighbors")
        check("regularization", self.regularization, RULES["pull_weight"])
        learner = nw.LMNN(tol=1e-5, penalty_weight=0, targets="euclidean", **shared)
        learner.set_params(pull_weight=self.regularization).fit(X, y)
        self.labels_ = np.arange(len(np.unique(np.asarray(y))))
        return self._adopt(learner)
