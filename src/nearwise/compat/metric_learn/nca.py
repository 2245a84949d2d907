"""metric-learn's NCA."""

from typing import Self

import nearwise as nw
from nearwise.compat.metric_learn._arguments import Preprocessor, estimator, start_of
from nearwise.compat.metric_learn.base_metric import _PointsMixin
from nearwise.core.hints import ColumnLike, MatrixLike, Seed


@estimator
class NCA(_PointsMixin):
    """Make a point's randomly chosen near neighbour likely to share its class.

    This is metric-learn's `NCA`, running on `nearwise.NCA`. It starts where metric-learn does.
    Where the scale of X would stall the fit there, it starts on scaled columns.

    Parameters
    ----------
    {init, n_components, max_iter}
    tol : float or None
        The fit stops when a few steps gain less than this fraction of the objective. None is 1e-5.
    {verbose, preprocessor, random_state}

    Attributes
    ----------
    {components_, n_iter_, preprocessor_, n_features_in_}

    Notes
    -----
    **Objective.** Each point picks another with a chance in proportion to ``exp(-D)``, for the
    squared distance D. The fit maximises the expected number that pick their own class, with no
    penalty.

    **Cost.** A step takes at most O(n^2 p) time for n points and p dimensions.

    References
    ----------
    Goldberger, Roweis, Hinton and Salakhutdinov (2004). Neighbourhood components analysis. NIPS.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearwise.compat.metric_learn import NCA
    >>> X, y = load_iris(return_X_y=True)
    >>> NCA(n_components=2).fit_transform(X, y).shape
    (150, 2)
    """

    init: str | MatrixLike = "auto"
    n_components: int | None = None
    max_iter: int = 100
    tol: float | None = None
    verbose: bool = False
    preprocessor: Preprocessor = None
    random_state: Seed = None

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
        start = start_of(self, X := self._training_points(X), y)
        learner = nw.NCA(alpha=0, tol=self.tol or 1e-5, **start, **self._shared())
        return self._adopt(learner.fit(X, y))
