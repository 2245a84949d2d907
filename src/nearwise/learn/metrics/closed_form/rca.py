"""Relevant component analysis (Bar-Hillel, Hertz, Shental and Weinshall 2005)."""

from typing import Self

import numpy as np

from nearwise.core.hints import MatrixLike, SupervisionLike
from nearwise.core.notices import warn
from nearwise.core.registry import estimator
from nearwise.engine.blocks.matrix import each, gram
from nearwise.learn.base import LinearMetric
from nearwise.learn.fitting.data import check_data
from nearwise.learn.fitting.run import fitting
from nearwise.learn.geometry.columns import Coordinates
from nearwise.learn.geometry.directions import choose_shrinkage, leading, rank_of, within_groups


@estimator
class RCA(LinearMetric):
    """Shrink the directions in which similar rows still differ: relevant component analysis.

    It learns from chunks, which are groups of rows known to be similar. A chunk is a class, a group
    in `Chunks`, or the rows that similar `Pairs` connect, with the mean weight of those pairs.
    Dissimilar pairs are not used. The metric is computed directly, with no iteration.

    Parameters
    ----------
    n_components : int or None
        Keep only this many of the directions in which the chunks lie farthest apart. By default,
        keep all.
    {units}
    shrinkage : "auto", float from 0 to 1, or None
        How far the covariance within chunks is shrunk toward a multiple of the identity. "auto" is
        the Ledoit-Wolf estimate, which helps when there are few rows per column. None uses that
        estimate only if the covariance is singular, and warns if too few rows are the cause.

    Attributes
    ----------
    {components_}
    shrinkage_ : float
        The shrinkage that was used.
    {n_features_in_, feature_names_in_}

    Notes
    -----
    **Objective.** With C the covariance of the rows around their chunks' means, and M = L'L, the
    fit minimises::

        trace(M C)   subject to   det(M) >= 1

    The solution is a multiple of ``inv(C)``, and the fit returns ``inv(C)`` itself.

    **Cost.** For n rows of d columns, the fit takes O(n d^2 + d^3) time.

    References
    ----------
    Bar-Hillel, Hertz, Shental and Weinshall (2005). Learning a Mahalanobis metric from equivalence
    constraints. Journal of Machine Learning Research 6.

    Ledoit and Wolf (2004). A well-conditioned estimator for large-dimensional covariance
    matrices. Journal of Multivariate Analysis 88.

    Examples
    --------
    Similar rows here differ by about 10 in the second column, so that column counts for little.

    >>> from nearwise import RCA, Chunks
    >>> X = [[0, 0], [1, 10], [5, 10], [6, 0]]
    >>> metric = RCA().fit(X, Chunks([0, 0, 1, 1]))
    >>> metric.paired_distances([[0, 0], [0, 0]], [[1, 0], [0, 1]]).round(2).tolist()
    [2.0, 0.2]
    """

    n_components: int | None = None
    units: str = "auto"
    shrinkage: float | str | None = None

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        """Learn the metric from groups of similar rows.

        {fit_on_chunks}
        """
        with fitting(self):
            data = check_data(self, X, y, tall=True)
            ids, weights = data.y.chunks()
            space = Coordinates.of(data.X, self.units, data.y.labels)
            rows = np.flatnonzero(ids >= 0)
            ids = np.unique(ids[rows], return_inverse=True)[1]
            factors = np.sqrt(weights / weights[rows].mean())[rows, None]
            residuals = each(within_groups(space.Z[rows], ids), np.multiply, factors)
            within, setting = gram(residuals) / len(rows), self.shrinkage
            if not setting and (rank := rank_of(within)) < len(within):
                setting = "auto"
                if len(rows) - (ids.max() + 1) < len(within):
                    warn(
                        f"The covariance within chunks has rank {rank} of {len(within)}, so RCA "
                        "shrank it toward the identity. Give more similar rows, or set shrinkage."
                    )
            self.shrinkage_ = choose_shrinkage(setting, residuals, within)
            space.whiten(within, self.shrinkage_)
            assigned = space.Z[rows] - space.Z[rows].mean(axis=0)
            L = leading(np.eye(len(within)), assigned, data.n_components)
            self.components_ = space.to_input(L, data.n_components)
        return self
