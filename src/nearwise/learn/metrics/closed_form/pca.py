"""Principal component analysis (Pearson 1901; Hotelling 1933), and the distance of Mahalanobis."""

from functools import partial, reduce
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import issparse
from sklearn import decomposition

from nearwise.core.hints import MatrixLike, SupervisionLike
from nearwise.core.parameters import count_components, count_map_rows
from nearwise.core.registry import estimator
from nearwise.core.rows import Rows, densified
from nearwise.engine.blocks.checks import check_blocks
from nearwise.engine.blocks.matrix import Blocked, by_block, gram
from nearwise.learn.base import LinearMetric
from nearwise.learn.fitting.run import fitting
from nearwise.learn.fitting.sampling import rows_for_formula
from nearwise.learn.geometry.columns import column_range, varying_columns
from nearwise.learn.geometry.directions import with_fixed_signs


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
        with fitting(self):
            X = check_blocks(X, self, reset=True, keep_sparse=True)
            if (kept := rows_for_formula(X, self)) is not None:
                X = X[kept]
            spread = principal_spread(X, self.n_components)
            self.components_ = spread.whitened() if self.whiten else spread.axes
            self.mean_, self.explained_variance_ratio_ = spread.mean, spread.ratios
            with np.errstate(over="ignore"):
                self.explained_variance_ = spread.deviation**2
        return self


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
        with fitting(self):
            X = check_blocks(X, self, reset=True, keep_sparse=True)
            self.components_ = principal_spread(X, self.n_components).whitened()
        return self


class Spread(NamedTuple):
    axes: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    ratios: np.ndarray
    noise: float  # A deviation below this share of the first is only rounding.

    def whitened(self) -> np.ndarray:
        is_real = self.deviation > self.noise * self.deviation[0]
        return self.axes / np.where(is_real, self.deviation, np.inf)[:, None]


def principal_spread(X: Rows, n_components: int | None) -> Spread:
    if (n := X.shape[0]) < 2:
        raise ValueError("X has 1 sample, and a covariance needs at least 2.")
    count = count_map_rows(n_components, X.shape)
    count_components(count, n, f"X has {n} rows", count)
    low, high = column_range(X)
    half_range = (high / 2 - low / 2)[varying_columns(low, high)]
    find = _from_blocks if isinstance(X, Blocked) else _from_array
    return find(X, count, low / 2 + high / 2, half_range)


def _from_array(X: Rows, count: int, centre: np.ndarray, half_range: np.ndarray) -> Spread:
    n, d = X.shape
    few_of_many = min(n, d) > 500 and count < min(n, d) / 4
    if issparse(X) and few_of_many:
        solver, centre, rows = "arpack", np.zeros(d), X.astype(float)
    else:
        rows = densified(X) - centre
        if n >= 10 * d and _are_alike(half_range):
            solver = "covariance_eigh"
        else:
            solver = "arpack" if few_of_many and count < min(n, d) / 20 else "full"
    rows /= (unit := half_range.max())
    pca = decomposition.PCA(count, svd_solver=solver, copy=False, random_state=0).fit(rows)
    deviation, noise = np.sqrt(pca.explained_variance_) * unit, 1e-12 if solver == "full" else 1e-7
    mean = centre + pca.mean_ * unit
    return Spread(pca.components_, mean, deviation, pca.explained_variance_ratio_, noise)


def _from_blocks(X: Blocked, count: int, centre: np.ndarray, half_range: np.ndarray) -> Spread:
    rows = (X - centre) / (unit := half_range.max())
    rows -= (mean := rows.mean(axis=0))
    if _are_alike(half_range):
        squares, axes = np.linalg.svd(gram(rows), hermitian=True)[1:]
    else:  # The triangle of a QR factorisation has the same products of columns as its rows.
        triangle = partial(np.linalg.qr, mode="r")
        whole = reduce(lambda a, b: triangle(np.vstack([a, b])), by_block(rows, triangle))
        singular, axes = np.linalg.svd(whole, full_matrices=False)[1:]
        squares = singular**2
    deviation = np.sqrt(squares[:count] / (len(X) - 1)) * unit
    ratios, noise = squares[:count] / squares.sum(), 1e-7 if _are_alike(half_range) else 1e-12
    return Spread(with_fixed_signs(axes[:count]), centre + mean * unit, deviation, ratios, noise)


def _are_alike(half_range: np.ndarray) -> bool:
    """Products of columns are quick, but lose those that are far quieter than the rest."""
    return bool(half_range.min() > 1e-4 * half_range.max())
