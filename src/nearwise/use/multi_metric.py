"""LMNN with one metric for each class (Weinberger and Saul 2009)."""

from functools import partial
from typing import Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from nearwise.core.hints import ColumnLike, MatrixLike, Seed
from nearwise.core.memory import require_memory
from nearwise.core.registry import estimator
from nearwise.core.rows import Rows, check_rows, check_size
from nearwise.engine.lookup import Lookup
from nearwise.learn.base import Learner
from nearwise.learn.fitting.data import TrainingSet
from nearwise.learn.fitting.problem import prepare, solve
from nearwise.learn.fitting.run import Run, engine_for, fitting
from nearwise.learn.fitting.sampling import rows_to_search
from nearwise.learn.losses.margin import MarginLoss
from nearwise.learn.metrics.nonlinear.gblmnn import linear_start
from nearwise.learn.objectives.edges import Penalty
from nearwise.learn.objectives.margins import ClassMargins, find_targets, whiten_targets
from nearwise.supervise.labels import Labels
from nearwise.supervise.values import rows_by_class, vote
from nearwise.use.voting import labelled_accuracy, read_classes, vote_shares


@estimator
class MultiMetricLMNN(ClassifierMixin, Learner):
    """Classify by nearest neighbours, with a separate metric for each class.

    The distance to a training row is measured in the metric of that row's class. This can beat
    `LMNN` when the classes have different shapes and there are many rows of each. The distance is
    not symmetric, so there is no `transform`.

    Parameters
    ----------
    alpha : float
        How strongly each class's map is pulled towards the one that `LMNN` learns for all. 0 is
        the published method, which overfits quickly.
    n_neighbors : int
        The number of rows of its own class that each row is pulled towards, and also the number
        of training rows that vote in a prediction.
    pull_weight : float
        The weight of pulling those neighbours closer, from 0 to 1. Pushing the rows of other
        classes away gets the rest.
    {n_components, units, max_iter, tol, time_budget, random_state, n_jobs, verbose}

    Attributes
    ----------
    components_ : ndarray of shape (n_classes, n_components, n_features)
        The linear map of each class, in the order of `classes_`.
    classes_ : ndarray of shape (n_classes,)
        The classes, in sorted order.
    embedding_ : ndarray of shape (n_labelled, n_components)
        The labelled training rows, sorted by class, each transformed by the map of its class.
    labels_ : ndarray of shape (n_labelled,)
        For each row of `embedding_`, the position of its class in `classes_`.
    objective_ : float
        The value of the objective where the fit ended, without the term in `alpha`.
    {n_iter_, converged_, n_features_in_, feature_names_in_}

    See Also
    --------
    LMNN : One metric for all classes.
    MetricClassifier : A classifier on any one metric.

    Notes
    -----
    **Objective.** Let ``D(i, j) = |L_c (x_i - x_j)|^2``, where c is the class of row j. Each row
    i has as targets its `n_neighbors` nearest rows j of the same class, and l ranges over the
    rows of other classes. All the maps start at L0, the map of `LMNN`, and together minimise::

        pull_weight * sum_ij D(i, j)
        + (1 - pull_weight) * sum_ijl max(0, 1 + D(i, j) - D(i, l))
        + alpha * n_components * sum_c |L_c - L0|^2 / |L0|^2

    The last term is measured in coordinates that whiten the differences between rows and their
    targets. Only a row's 32 nearest rows of each other class count in the second.

    **Cost.** The fit first runs `LMNN`. For n rows of d columns and p components, each later
    search for the nearest rows of other classes takes O(n^2 p + n d p n_classes) time.

    References
    ----------
    Weinberger and Saul (2009). Distance metric learning for large margin nearest neighbor
    classification. Journal of Machine Learning Research 10.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearwise import MultiMetricLMNN
    >>> X, y = load_iris(return_X_y=True)
    >>> classifier = MultiMetricLMNN().fit(X[::2], y[::2])
    >>> classifier.components_.shape
    (3, 4, 4)
    >>> classifier.predict(X[[1, 51, 105]]).tolist()
    [0, 1, 2]
    """

    alpha: float = 10.0
    n_neighbors: int = 3
    pull_weight: float = 0.5
    n_components: int | None = None
    units: str = "auto"
    max_iter: int = 1000
    tol: float = 1e-3
    time_budget: float | None = None
    random_state: Seed = 0
    n_jobs: int | None = None
    verbose: bool = False

    def fit(self, X: MatrixLike, y: ColumnLike | None = None) -> Self:
        """Learn a metric for each class, and keep the labelled rows to classify by.

        {fit_on_labels}
        """
        with fitting(self) as run:
            X = check_rows(X, self, reset=True)
            labels = read_classes(self, y, X.shape[0])
            n_classes, (n, d) = len(self.classes_), X.shape
            size = n_classes * (self.n_components or min(n, d)) * (d + 30 * min(n, d))
            require_memory(
                8 * size, f"One map for each of {n_classes} classes", "Set n_components lower."
            )
            shared = linear_start(
                self, X[labels >= 0], labels[labels >= 0], run.progress
            ).components_
            order = rows_by_class(labels)
            X, labels = X[order], labels[order]
            self.components_ = np.repeat(shared[None], n_classes, axis=0)
            kept = rows_to_search(X, labels, run)
            rows = slice(None) if kept is None else kept
            present, parts = np.unique(labels[rows], return_inverse=True)
            self.components_[present] = self._solve(X[rows], parts, shared, run)
            self.labels_ = labels
            self.embedding_ = np.vstack(
                [X[labels == c] @ L.T for c, L in enumerate(self.components_)]
            )
        return self

    score = labelled_accuracy

    def _solve(self, X: Rows, labels: np.ndarray, shared: np.ndarray, run: Run) -> list[np.ndarray]:
        targets = find_targets(X, labels, self.n_neighbors, partial(engine_for, run), self.units)
        problem = prepare(TrainingSet(X, Labels(labels)), run)
        whiten_targets(problem.space, targets, problem.engine())
        initial = problem.space.from_input(shared)
        loss = MarginLoss(self.n_neighbors, self.pull_weight)
        penalty = Penalty.toward(initial, self.alpha)
        engine = problem.engine(resolution=1.0)
        objective = ClassMargins(engine, targets, loss, problem.Z, penalty, self.n_jobs)
        maps, value = solve(problem, objective, np.repeat(initial[None], labels.max() + 1, axis=0))
        self.objective_ = value - penalty.value(maps)
        return [problem.space.to_input(L, len(shared)) for L in maps]

    def _voters(self, X: MatrixLike) -> np.ndarray:
        check_is_fitted(self)
        X, k = check_rows(X, self), min(self.n_neighbors, len(self.labels_))
        best, voters = np.full((X.shape[0], k), np.inf), np.zeros((X.shape[0], k), np.intp)
        for c, L in enumerate(self.components_):
            check_size(queries := X @ L.T.astype(float))
            rows = self.embedding_[self.labels_ == c]
            found, _ = Lookup(rows, self.n_jobs).nearest(
                queries, min(k, len(rows)), best[:, -1] ** 2
            )
            best, voters = np.hstack([best, found]), np.hstack([voters, np.full(found.shape, c)])
            order = np.argsort(best, axis=1, kind="stable")[:, :k]
            best, voters = (np.take_along_axis(table, order, axis=1) for table in (best, voters))
        return voters

    def predict(self, X: MatrixLike) -> np.ndarray:
        """Predict the class of each row. The nearest training row settles a tied vote.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            The rows to classify, with the columns of the fit.

        Returns
        -------
        ndarray of shape (n_rows,)
            The predicted class of each row.
        """
        winners = vote(self._voters(X))
        return self.classes_[winners]

    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        """Give the fraction of each row's nearest training rows that are of each class.

        These are shares of a vote, and are not calibrated probabilities.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            The rows to classify, with the columns of the fit.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The share of the votes for each class, in the order of `classes_`.
        """
        return vote_shares(self._voters(X), len(self.classes_))
