"""metric-learn's MLKR."""

from typing import Self

import nearwise as nw
from nearwise.compat.metric_learn._arguments import Preprocessor, estimator, start_of
from nearwise.compat.metric_learn.base_metric import _PointsMixin
from nearwise.core.hints import ColumnLike, MatrixLike, Seed


@estimator
class MLKR(_PointsMixin):
    """Make each point's real target predictable from those of its neighbours.

    This is metric-learn's `MLKR`, running on `nearwise.MLKR`. It starts where metric-learn does.
    Where the scale of X would stall the fit there, it starts on scaled columns.

    Parameters
    ----------
    {n_components}
    init : {"auto", "pca", "identity", "random"} or array of shape (n_components, n_features)
        The linear map at which the fit starts. "auto" is "pca" if dimensions are dropped, and
        otherwise "identity".
    tol : float or None
        The fit stops when a few steps gain less than this fraction of the objective. None is 1e-6.
    {max_iter, verbose, preprocessor, random_state}

    Attributes
    ----------
    {components_, n_iter_, preprocessor_, n_features_in_}

    Notes
    -----
    **Objective.** Each point's target is predicted by the mean of the others', weighted by
    ``exp(-D)`` for the squared distance D. The fit minimises the sum of the squared errors, with no
    penalty.

    **Cost.** A step takes at most O(n^2 p) time for n points and p dimensions.

    References
    ----------
    Weinberger and Tesauro (2007). Metric learning for kernel regression. AISTATS.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearwise.compat.metric_learn import MLKR
    >>> X, y = load_iris(return_X_y=True)
    >>> MLKR(n_components=2).fit_transform(X, y).shape
    (150, 2)
    """

    n_components: int | None = None
    init: str | MatrixLike = "auto"
    tol: float | None = None
    max_iter: int = 1000
    verbose: bool = False
    preprocessor: Preprocessor = None
    random_state: Seed = None

    def fit(self, X: MatrixLike, y: ColumnLike) -> Self:
        """Learn the metric from the points.

        Parameters
        ----------
        {X}
        y : array-like of shape (n_points,)
            The real target of each point.

        Returns
        -------
        self
            The fitted estimator.
        """
        start = start_of(self, X := self._training_points(X))
        learner = nw.MLKR(alpha=0, tol=self.tol or 1e-6, **start, **self._shared())
        return self._adopt(learner.fit(X, y))
