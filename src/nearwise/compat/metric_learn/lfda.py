"""metric-learn's LFDA."""

from typing import Self

import nearwise as nw
from nearwise.compat.metric_learn._arguments import Preprocessor, estimator
from nearwise.compat.metric_learn.base_metric import _PointsMixin
from nearwise.core.hints import ColumnLike, MatrixLike
from nearwise.core.parameters import FINITE, check

# metric-learn's local scales are as wide as a class for any k, so its programs use a small k
# safely. The paper's scales would then rest on very few pairs. This is the paper's own choice.
_LEAST_K = 7


@estimator
class LFDA(_PointsMixin):
    """Separate classes that may each have several clusters: local Fisher discriminant analysis.

    This is metric-learn's `LFDA`, running on `nearwise.LFDA`.

    Parameters
    ----------
    {n_components}
    k : int or None
        A point's local scale is its distance to this nearest neighbour in its class. None, or a
        value below 7, means 7.
    embedding_type : {"weighted", "orthonormalized", "plain"}
        The rows of L are ``sqrt(lambda) v``, or an orthonormal basis of the v, or the v themselves.
    {preprocessor}

    Attributes
    ----------
    {components_, preprocessor_, n_features_in_}

    Notes
    -----
    **Objective.** The rows of L are the leading solutions v of ``Sb v = lambda Sw v``, for the
    scatter between and within classes, in which two points of a class count less the farther apart
    they are.

    **Cost.** Time grows with the squares of the class sizes, and with the cube of the number of
    features.

    References
    ----------
    Sugiyama (2007). Dimensionality reduction of multimodal labeled data by local Fisher
    discriminant analysis. Journal of Machine Learning Research 8.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearwise.compat.metric_learn import LFDA
    >>> X, y = load_iris(return_X_y=True)
    >>> LFDA(n_components=2).fit_transform(X, y).shape
    (150, 2)
    """

    n_components: int | None = None
    k: int | None = None
    embedding_type: str = "weighted"
    preprocessor: Preprocessor = None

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
        check("k", self.k, FINITE.or_(None))
        k, shared = max(int(self.k or 0), _LEAST_K), self._shared("n_components", "embedding_type")
        learner = nw.LFDA(units="own", n_neighbors=k, **shared)
        return self._adopt(learner.fit(self._training_points(X), y))
