"""Principal component analysis (Pearson 1901; Hotelling 1933)."""

from typing import Self

import numpy as np

from nearwise.core.docstrings import documented
from nearwise.core.hints import MatrixLike, SupervisionLike
from nearwise.core.registry import estimator
from nearwise.engine.blocks.checks import check_blocks
from nearwise.learn.base import LinearMetric
from nearwise.learn.fitting.problem import store_map
from nearwise.learn.fitting.run import atomic_fit
from nearwise.learn.fitting.sampling import rows_for_formula
from nearwise.learn.geometry.principal import principal_spread


@documented
@estimator
class PCA(LinearMetric):
    """Keep the directions in which the rows vary most: principal component analysis.

    It uses no labels. Use it to reduce the number of columns before another learner, or as the
    baseline for a learned metric with few dimensions. The columns are centred but not scaled.

    Parameters
    ----------
    {n_components}
    whiten : bool
        Whether to scale each direction to variance 1. One with no variance gets weight 0.
    time_budget : float or None
        The seconds that the fit may take. If all rows would take longer, the fit uses a sample
        of them and warns. None sets no limit.
    warm_start : bool
        It has no effect, since the result is computed directly and needs no start.

    Attributes
    ----------
    {components_}
    mean_ : ndarray of shape (n_features,)
        The mean of the rows, which `transform` subtracts.
    explained_variance_ : ndarray of shape (n_components,)
        The variance along each direction, with divisor n - 1.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        The fraction of the total variance that lies along each direction.
    {n_features_in_, feature_names_in_}

    See Also
    --------
    Covariance : The Mahalanobis distance, which whitens all directions.
    LDA : The directions that best separate known classes.

    Notes
    -----
    **Objective.** With C the covariance matrix of the rows, the fit finds the map L with
    orthonormal rows that maximises::

        trace(L C L')

    The rows of L are the leading eigenvectors of C. The same L gives the smallest squared error
    when the rows are rebuilt from their projections.

    **Cost.** For n rows of d columns, the fit takes O(n d min(n, d)) time. A few directions of a
    large matrix are found by a faster iterative solver, and a sparse matrix then stays sparse.

    References
    ----------
    Pearson (1901). On lines and planes of closest fit to systems of points in space.
    Philosophical Magazine 2.

    Hotelling (1933). Analysis of a complex of statistical variables into principal components.
    Journal of Educational Psychology 24.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearwise import PCA
    >>> X, _ = load_iris(return_X_y=True)
    >>> pca = PCA(n_components=2).fit(X)
    >>> pca.transform(X).shape
    (150, 2)
    >>> pca.explained_variance_ratio_.round(2).tolist()
    [0.92, 0.05]
    """

    _needs_y, _is_centred = False, True

    n_components: int | None = None
    whiten: bool = False
    time_budget: float | None = None
    warm_start: bool = False

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        """Find the directions in which the rows vary most.

        {fit_on_nothing}
        """
        with atomic_fit(self):
            X = check_blocks(X, self, reset=True, keep_sparse=True)
            if (kept := rows_for_formula(X, self)) is not None:
                X = X[kept]
            spread = principal_spread(X, self.n_components)
            store_map(self, spread.whitened() if self.whiten else spread.axes)
            self.mean_, self.explained_variance_ratio_ = spread.mean, spread.ratios
            with np.errstate(over="ignore"):
                self.explained_variance_ = spread.deviation**2
        return self
