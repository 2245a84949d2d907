"""metric-learn's SCML and SCML_Supervised."""

from typing import Self

import numpy as np

import nearwise as nw
from nearwise.compat.metric_learn import base_metric
from nearwise.compat.metric_learn._arguments import Preprocessor, estimator
from nearwise.compat.metric_learn.base_metric import _PointsMixin, _TripletsClassifierMixin
from nearwise.compat.metric_learn.constraints import class_numbers, constraints_for
from nearwise.core.hints import ColumnLike, MatrixLike, Seed


@estimator
class SCML(_TripletsClassifierMixin):
    """Build the metric from a few of many candidate directions, to agree with triplets.

    This is metric-learn's `SCML`, running on `nearwise.SCML`.

    Parameters
    ----------
    beta : float
        The price of each unit of weight. A higher one keeps fewer basis vectors.
    basis : str or array of shape (n_basis, n_features)
        The candidate directions. "triplet_diffs" takes them from the triplets. "lda", which needs
        labels, takes them from local discriminant analyses.
    n_basis : int or None
        The number of candidate directions. None chooses it from the size of the data.
    gamma : float
        It is accepted and has no effect, since nearwise's solver does not need it.
    {max_iter}
    output_iter : int
        It is accepted and has no effect, since nearwise's solver does not need it.
    batch_size : int
        It is accepted and has no effect, since nearwise's solver does not need it.
    {verbose, preprocessor, random_state}

    Attributes
    ----------
    {components_, n_iter_, preprocessor_, n_features_in_}

    Notes
    -----
    **Objective.** M is a sum of the outer products of basis vectors, with weights w of at least 0.
    With D the squared distance, the fit minimises ``mean(max(0, 1 + D_ab - D_ac)) + beta *
    sum(w)``.

    **Cost.** A step takes O(m b) time, for m triplets and b basis vectors.

    References
    ----------
    Shi, Bellet and Sha (2014). Sparse compositional metric learning. AAAI.

    Examples
    --------
    >>> from nearwise.compat.metric_learn import SCML
    >>> X = [[0, 0], [0.1, 2], [1, 0], [1.2, 2]]
    >>> model = SCML(basis=[[1, 0], [0, 1]], preprocessor=X).fit([[0, 1, 2], [3, 2, 1]])
    >>> model.predict([[1, 0, 3]]).tolist()
    [1]
    """

    beta: float = 1e-05
    basis: str | MatrixLike = "triplet_diffs"
    n_basis: int | None = None
    gamma: float = 0.005
    max_iter: int = 10000
    output_iter: int = 500
    batch_size: int = 10
    verbose: bool = False
    preprocessor: Preprocessor = None
    random_state: Seed = None

    def fit(self, triplets: MatrixLike, y: ColumnLike | None = None) -> Self:
        """Learn the metric from the triplets.

        Parameters
        ----------
        {triplets}
        y : None
            It is ignored, and is there so that pipelines can pass it.

        Returns
        -------
        self
            The fitted estimator.
        """
        points, index = base_metric.unstacked(self._training_tuples(triplets))
        X, rows = np.unique(points, axis=0, return_inverse=True)
        judged = nw.Triplets(rows.ravel()[index], n_rows=len(X))
        return self._adopt(nw.SCML(**self._shared("beta", "basis", "n_basis")).fit(X, judged))


@estimator
class SCML_Supervised(_PointsMixin):
    """Learn by sparse compositional metric learning from labels.

    This is metric-learn's `SCML_Supervised`, running on `nearwise.SCML`. It makes triplets from
    each point's nearest neighbours, and then learns as `SCML` does.

    Parameters
    ----------
    k_genuine : int
        The number of nearest points of its own class in each point's triplets.
    k_impostor : int
        The number of nearest points of other classes in them.
    beta : float
        The price of each unit of weight. A higher one keeps fewer basis vectors.
    basis : str or array of shape (n_basis, n_features)
        The candidate directions. "triplet_diffs" takes them from the triplets. "lda", which needs
        labels, takes them from local discriminant analyses.
    n_basis : int or None
        The number of candidate directions. None chooses it from the size of the data.
    gamma : float
        It is accepted and has no effect, since nearwise's solver does not need it.
    {max_iter}
    output_iter : int
        It is accepted and has no effect, since nearwise's solver does not need it.
    batch_size : int
        It is accepted and has no effect, since nearwise's solver does not need it.
    {verbose, preprocessor, random_state}

    Attributes
    ----------
    {components_, n_iter_, preprocessor_, n_features_in_}

    Notes
    -----
    **Objective.** M is a sum of the outer products of basis vectors, with weights w of at least 0.
    With D the squared distance, the fit minimises ``mean(max(0, 1 + D_ab - D_ac)) + beta *
    sum(w)``.

    **Cost.** A step takes O(m b) time, for m triplets and b basis vectors.

    References
    ----------
    Shi, Bellet and Sha (2014). Sparse compositional metric learning. AAAI.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearwise.compat.metric_learn import SCML_Supervised
    >>> X, y = load_iris(return_X_y=True)
    >>> SCML_Supervised(random_state=0).fit_transform(X, y).shape
    (150, 4)
    """

    k_genuine: int = 3
    k_impostor: int = 10
    beta: float = 1e-05
    basis: str | MatrixLike = "lda"
    n_basis: int | None = None
    gamma: float = 0.005
    max_iter: int = 10000
    output_iter: int = 500
    batch_size: int = 10
    verbose: bool = False
    preprocessor: Preprocessor = None
    random_state: Seed = None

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
        X, shared = self._training_points(X), self._shared("beta", "basis", "n_basis")
        labels = class_numbers(constraints_for(self, X, y).partial_labels)
        learner = nw.SCML(n_neighbors=self.k_genuine, n_impostors=self.k_impostor, **shared)
        return self._adopt(learner.fit(X[labels >= 0], labels[labels >= 0]))
