"""metric-learn's Covariance."""

from typing import Self

import nearwise as nw
from nearwise.compat.metric_learn._arguments import Preprocessor, estimator
from nearwise.compat.metric_learn.base_metric import _PointsMixin
from nearwise.core.hints import ColumnLike, MatrixLike


@estimator
class Covariance(_PointsMixin):
    """Use the inverse covariance as the metric, with no labels.

    This is metric-learn's `Covariance`, running on `nearwise.Covariance`.

    Parameters
    ----------
    {preprocessor}

    Attributes
    ----------
    {components_, preprocessor_, n_features_in_}

    Notes
    -----
    **Objective.** M is the inverse of the covariance of the points.

    **Cost.** The fit takes O(n d^2 + d^3) time, for n points of d features.

    References
    ----------
    Mahalanobis (1936). On the generalised distance in statistics. Proceedings of the National
    Institute of Sciences of India 2.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearwise.compat.metric_learn import Covariance
    >>> X, y = load_iris(return_X_y=True)
    >>> Covariance().fit_transform(X, y).shape
    (150, 4)
    """

    _needs_y = False

    preprocessor: Preprocessor = None

    def fit(self, X: MatrixLike, y: ColumnLike | None = None) -> Self:
        """Learn the metric from the points.

        Parameters
        ----------
        {X}
        y : None
            It is ignored, and is there so that pipelines can pass it.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._adopt_triangular(nw.Covariance().fit(self._training_points(X)))
