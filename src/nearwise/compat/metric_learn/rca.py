"""metric-learn's RCA and RCA_Supervised."""

from typing import Any, Self

import numpy as np
from scipy.linalg import polar

import nearwise as nw
from nearwise.compat.metric_learn._arguments import DEPRECATED, Preprocessor, estimator
from nearwise.compat.metric_learn.base_metric import _PointsMixin
from nearwise.compat.metric_learn.constraints import constraints_for
from nearwise.core.hints import ColumnLike, MatrixLike, Seed
from nearwise.supervise.values import check_given


class _RCA(_PointsMixin):
    def _fit(self, X: Any, chunks: Any) -> Self:
        check_given(chunks, self)
        learner = nw.RCA(n_components=self.n_components)
        L = learner.fit(X, nw.Chunks(np.asarray(chunks, dtype=int))).components_
        # At full rank, metric-learn gives the symmetric factor.
        return self._adopt(learner, polar(L)[1] if len(L) == L.shape[1] else L)


@estimator
class RCA(_RCA):
    """Shrink the directions in which the points of a chunk still differ.

    This is metric-learn's `RCA`, running on `nearwise.RCA`. A chunk is a set of points that are
    known to be alike.

    Parameters
    ----------
    {n_components, preprocessor}

    Attributes
    ----------
    {components_, preprocessor_, n_features_in_}

    Notes
    -----
    **Objective.** M is the inverse of the covariance within the chunks.

    **Cost.** The fit takes O(n d^2 + d^3) time, for n points of d features.

    References
    ----------
    Bar-Hillel, Hertz, Shental and Weinshall (2005). Learning a Mahalanobis metric from equivalence
    constraints. Journal of Machine Learning Research 6.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearwise.compat.metric_learn import RCA
    >>> X, y = load_iris(return_X_y=True)
    >>> RCA(n_components=2).fit_transform(X, y).shape
    (150, 2)
    """

    n_components: int | None = None
    preprocessor: Preprocessor = None

    def fit(self, X: MatrixLike, chunks: ColumnLike) -> Self:
        """Learn the metric from the points.

        Parameters
        ----------
        {X}
        chunks : array-like of shape (n_points,)
            The number of each point's chunk, or -1 for a point that is in none.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(self._training_points(X), chunks)


@estimator
class RCA_Supervised(_RCA):
    """Learn by relevant components analysis from labels.

    This is metric-learn's `RCA_Supervised`, running on `nearwise.RCA`. It draws small chunks of one
    class from the labels, and then learns as `RCA` does.

    Parameters
    ----------
    {n_components}
    n_chunks : int
        The number of chunks to draw. The labels must allow for that many.
    chunk_size : int
        The number of points in each chunk.
    {preprocessor, random_state, num_chunks}

    Attributes
    ----------
    {components_, preprocessor_, n_features_in_}

    Notes
    -----
    **Objective.** M is the inverse of the covariance within the chunks.

    **Cost.** The fit takes O(n d^2 + d^3) time, for n points of d features.

    References
    ----------
    Bar-Hillel, Hertz, Shental and Weinshall (2005). Learning a Mahalanobis metric from equivalence
    constraints. Journal of Machine Learning Research 6.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearwise.compat.metric_learn import RCA_Supervised
    >>> X, y = load_iris(return_X_y=True)
    >>> RCA_Supervised(n_chunks=30, random_state=0).fit_transform(X, y).shape
    (150, 4)
    """

    n_components: int | None = None
    n_chunks: int = 100
    chunk_size: int = 2
    preprocessor: Preprocessor = None
    random_state: Seed = None
    num_chunks: int | str = DEPRECATED

    def fit(self, X: MatrixLike, y: ColumnLike) -> Self:
        """Learn the metric from the points.

        Parameters
        ----------
        {X, y}

        Returns
        -------
        self
            The fitted estimator.
        """
        constraints = constraints_for(self, X := self._training_points(X), y)
        return self._fit(X, constraints.chunks(self.n_chunks, self.chunk_size, self.random_state))
