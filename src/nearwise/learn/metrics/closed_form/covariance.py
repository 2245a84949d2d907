"""The Mahalanobis distance (Mahalanobis 1936)."""

from typing import Self

from nearwise.core.docstrings import documented
from nearwise.core.hints import MatrixLike, SupervisionLike
from nearwise.core.registry import estimator
from nearwise.engine.blocks.checks import check_blocks
from nearwise.learn.base import LinearMetric
from nearwise.learn.fitting.problem import store_map
from nearwise.learn.fitting.run import atomic_fit
from nearwise.learn.geometry.principal import principal_spread


@documented
@estimator
class Covariance(LinearMetric):
    """Measure by the Mahalanobis distance, under which the rows vary equally in all directions.

    It uses no labels. It removes the effect of the columns' units and of the correlations between
    them. The result is that of ``PCA(whiten=True)``, except that `transform` does not centre.

    Parameters
    ----------
    n_components : int or None
        Keep only this many of the directions in which the rows vary most. By default, keep all.

    Attributes
    ----------
    {components_, n_features_in_, feature_names_in_}

    Notes
    -----
    **Objective.** With C the covariance matrix of the rows, with divisor n - 1, the map L solves::

        L C L' = I

    So the squared distance is ``(a - b)' inv(C) (a - b)``. A direction in which no row varies gets
    weight 0.

    **Cost.** For n rows of d columns, the fit takes O(n d min(n, d)) time.

    References
    ----------
    Mahalanobis (1936). On the generalised distance in statistics. Proceedings of the National
    Institute of Sciences of India 2.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearwise import Covariance
    >>> X, _ = load_iris(return_X_y=True)
    >>> Covariance().fit_transform(X).std(axis=0, ddof=1).round(6).tolist()
    [1.0, 1.0, 1.0, 1.0]
    """

    _needs_y = False

    n_components: int | None = None

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        """Estimate the covariance of the rows, and invert it.

        {fit_on_nothing}
        """
        with atomic_fit(self):
            X = check_blocks(X, self, reset=True, keep_sparse=True)
            store_map(self, principal_spread(X, self.n_components).whitened())
        return self
