"""Linear discriminant analysis (Fisher 1936; Rao 1948)."""

from typing import Self

import numpy as np

from nearwise.core.hints import MatrixLike, SupervisionLike
from nearwise.core.parameters import count_components
from nearwise.core.registry import estimator
from nearwise.engine.blocks.checks import check_blocks
from nearwise.engine.blocks.matrix import gram
from nearwise.engine.blocks.runners import persisted
from nearwise.learn.base import LinearMetric
from nearwise.learn.fitting.data import usable
from nearwise.learn.fitting.run import fitting
from nearwise.learn.fitting.sampling import columns_for_formula, rows_for_formula
from nearwise.learn.geometry import directions
from nearwise.learn.geometry.columns import Coordinates


@estimator
class LDA(LinearMetric):
    """Keep the directions that best separate the class means: linear discriminant analysis.

    The metric is computed directly, with no iteration. It suits classes that each form one
    cluster, with similar covariances. For classes made of several clusters, use `LFDA` or `NCA`.

    Parameters
    ----------
    n_components : int or None
        The number of dimensions of the learned space. The default is also the most allowed: the
        number of classes minus 1, or the number of columns if that is smaller.
    {units}
    shrinkage : "auto", float from 0 to 1, or None
        How far the covariance within classes, on the scaled columns, is shrunk toward a multiple
        of the identity. "auto" is the Ledoit-Wolf estimate. None or 0 gives the classical method,
        which overfits when there are few rows per column.
    time_budget : float or None
        The seconds that the fit may take. If all the data would take longer, the fit leaves out
        rows or columns and warns. None sets no limit.
    warm_start : bool
        It has no effect, since the result is computed directly and needs no start.

    Attributes
    ----------
    {components_}
    shrinkage_ : float
        The shrinkage that was used.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        The fraction of the variance between classes that lies along each direction.
    {n_features_in_, feature_names_in_}

    Notes
    -----
    **Objective.** With W the covariance within classes and B the covariance of the class means,
    each weighted by its class's size, the fit maximises::

        trace(L B L')   subject to   L W L' = I

    The rows of L are the leading solutions v of ``B v = lambda W v``.

    **Cost.** For n rows of d columns, the fit takes O(n d^2 + d^3) time. With more columns than
    rows, it works in the span of the rows.

    References
    ----------
    Fisher (1936). The use of multiple measurements in taxonomic problems. Annals of Eugenics 7.

    Rao (1948). The utilization of multiple measurements in problems of biological classification.
    Journal of the Royal Statistical Society B 10.

    Ledoit and Wolf (2004). A well-conditioned estimator for large-dimensional covariance
    matrices. Journal of Multivariate Analysis 88.

    Examples
    --------
    The metric is learned from half of the wines, and scored on the other half.

    >>> from sklearn.datasets import load_wine
    >>> from nearwise import LDA
    >>> X, y = load_wine(return_X_y=True)
    >>> metric = LDA().fit(X[::2], y[::2])
    >>> metric.score(X[1::2], y[1::2]) > 0.9
    True
    >>> metric.transform(X).shape
    (178, 2)
    """

    n_components: int | None = None
    units: str = "auto"
    shrinkage: float | str | None = "auto"
    time_budget: float | None = None
    warm_start: bool = False

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        """Find the directions that best separate the classes.

        {fit_on_labels}
        """
        with fitting(self):
            X, y = persisted(X, y)
            data = usable(self, check_blocks(X, self, reset=True), y)
            X, labels = data.X, data.y.classes()
            n_classes, d = labels.max() + 1, X.shape[1]
            limit = min(n_classes - 1, d)
            reason = (
                "LDA finds at most one direction fewer than there are classes, and the data has "
                f"{n_classes} classes and {d} features"
            )
            count = count_components(self.n_components, limit, reason, limit)
            if (kept := rows_for_formula(X, self)) is not None:
                # With each class's first row, so that none is lost.
                kept = np.union1d(kept, np.unique(labels, return_index=True)[1])
                X, labels = X[kept], labels[kept]
            X = columns_for_formula(X, labels, self)
            space = Coordinates.of(X, self.units, labels)
            residuals = directions.within_groups(space.Z, labels)
            within = gram(residuals) / len(labels)
            self.shrinkage_ = directions.choose_shrinkage(self.shrinkage, residuals, within)
            within = directions.shrunk(within, self.shrinkage_)
            L, variances = directions.discriminant_directions(space.Z, labels, within, count)
            if variances.sum() < 1e-20:
                raise ValueError(
                    "All classes have the same mean, so LDA cannot separate them. Try NCA."
                )
            self.explained_variance_ratio_ = np.pad(variances, (0, count))[:count] / variances.sum()
            self.components_ = directions.with_fixed_signs(space.to_input(L, count))
        return self
