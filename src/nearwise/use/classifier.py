"""Classification by the nearest training rows under a learned metric."""

from dataclasses import field
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nearwise.core.hints import ColumnLike, Estimator, TableLike
from nearwise.core.parameters import NOT_NEGATIVE, one_of
from nearwise.core.registry import estimator
from nearwise.core.rows import Rows
from nearwise.core.workers import Workers
from nearwise.encode.steps import rows_to_fit, rows_to_use, take_rows
from nearwise.engine.interface import as_pairs
from nearwise.engine.opening import new_engine, open_engine
from nearwise.learn.base import Learner, squared_lengths
from nearwise.learn.fitting.run import atomic_fit
from nearwise.learn.metrics.neighbours.lmnn import LMNN
from nearwise.learn.metrics.nonlinear.gblmnn import GBLMNN
from nearwise.learn.objectives.margins import find_targets
from nearwise.supervise.values import rows_by_class, vote
from nearwise.use.index import Index
from nearwise.use.voting import labelled_accuracy, read_classes, vote_shares


@estimator
class MetricClassifier(ClassifierMixin, Learner):
    """Learn a metric from labels, and classify new rows by their nearest training rows.

    Use it to turn any one learner into a classifier. `AutoClassifier` chooses the distance for
    you, and is usually more accurate.

    Parameters
    ----------
    learner : estimator or None
        The metric to learn, or `OASIS`. It is cloned. None means `LMNN`. `AutoMetric`, and a
        pipeline that starts with a `TableEncoder`, also take a data frame of mixed columns.
    rule : {"knn", "energy"}
        How a row is classified. "knn" is a majority vote, in which the nearest row settles a tie.
        "energy" picks the class with which the row would add least to LMNN's objective. It needs
        `LMNN` or `GBLMNN` as the learner, alone or inside `Kernelized`, and has no
        `predict_proba`.
    n_neighbors : int
        The number of training rows that vote. The energy rule uses the learner's own number.
    margin : "auto" or float
        For the energy rule, how much farther than the new row's nearest rows of a class the other
        classes should lie, in squared distance. The paper uses 1, and its authors' code 0. "auto"
        is 1, unless 0 makes clearly fewer errors on training rows that are left out one at a time.
    {n_jobs}

    Attributes
    ----------
    learner_ : estimator
        The fitted learner.
    classes_ : ndarray of shape (n_classes,)
        The classes, in sorted order.
    index_ : Index
        The labelled training rows, ready to search.
    labels_ : ndarray of shape (n_labelled,)
        For each row of `index_`, the position of its class in `classes_`.
    margin_ : float
        The margin that the energy rule uses. It exists only for that rule.
    margins_ : ndarray or None
        For the energy rule, 1 plus the squared distance from each training row to each of its
        target neighbours, which are the rows of its class that the learner pulled it towards.
    {n_features_in_, feature_names_in_}

    See Also
    --------
    AutoClassifier : A classifier that chooses its distance, with calibrated probabilities.
    MultiMetricLMNN : A classifier with one metric for each class.

    Notes
    -----
    **Cost.** A fit costs as much as the learner's. For n training rows in d learned dimensions,
    a prediction takes O(n d) time.

    References
    ----------
    Weinberger and Saul (2009). Distance metric learning for large margin nearest neighbor
    classification. Journal of Machine Learning Research 10.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from nearwise import MetricClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> classifier = MetricClassifier().fit(X[::2], y[::2])
    >>> classifier.predict(X[[1, 101, 171]]).tolist()
    [0, 1, 2]
    >>> classifier.score(X[1::2], y[1::2]) > 0.9
    True
    """

    _own_rules: ClassVar = {"rule": one_of("knn", "energy"), "margin": NOT_NEGATIVE.or_("auto")}

    learner: Estimator | None = field(default=None, kw_only=False)
    rule: str = "knn"
    n_neighbors: int = 3
    margin: float | str = "auto"
    n_jobs: int | None = None

    def fit(self, X: TableLike, y: ColumnLike | None = None) -> Self:
        """Learn the metric, and keep the labelled rows to classify by.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            The training rows, in any form that the learner takes.
        y : array-like of shape (n_rows,)
            The class of each row, of any type. A row whose label is None or NaN is left out.

        Returns
        -------
        self
            The fitted classifier.
        """
        with atomic_fit(self):
            X = rows_to_fit(self, self.learner, X)
            labels = read_classes(self, y, X.shape[0])
            self.learner_ = LMNN() if self.learner is None else clone(self.learner)
            if self.rule == "energy" and not isinstance(self._margin_learner(), LMNN | GBLMNN):
                raise ValueError(
                    "The energy rule needs LMNN or GBLMNN as its learner, but the learner is "
                    f"{type(self.learner_).__name__}. Use rule='knn', or one of those two."
                )
            rows = rows_by_class(labels) if self.rule == "energy" else np.flatnonzero(labels >= 0)
            self.learner_.fit(take_rows(X, labels >= 0), labels[labels >= 0])
            self.index_ = Index(self.learner_, n_jobs=self.n_jobs).add(take_rows(X, rows))
            self.labels_ = labels[rows]
            self.margins_ = self._margins(take_rows(X, rows)) if self.rule == "energy" else None
            if self.rule == "energy":
                is_auto = self.margin == "auto"
                self.margin_ = self._energy().better_margin() if is_auto else float(self.margin)
        return self

    score = labelled_accuracy

    def _energy(self) -> Any:
        from nearwise.use.energy import Energy

        assert self.margins_ is not None
        pull = self._margin_learner().pull_weight
        return Energy(self.index_.vectors(), self.labels_, self.margins_, pull, self.n_jobs)

    def _margin_learner(self) -> Any:
        return self.learner_.get_params(deep=False).get("learner") or self.learner_

    def _margins(self, X: Rows) -> np.ndarray:
        E, learner = self.index_.vectors(), self._margin_learner()
        k = learner.n_neighbors
        if learner is self.learner_ and learner.get_params().get("n_passes", 1) == 1:
            units = "own" if learner.get_params().get("targets") == "euclidean" else learner.units
            with Workers(self.n_jobs) as workers:
                engine_for = partial(new_engine, workers=workers)
                targets = find_targets(X, self.labels_, k, engine_for, units)
        else:
            with open_engine(E - E.mean(axis=0), self.labels_, n_jobs=self.n_jobs) as engine:
                targets = engine.nearest(np.eye(E.shape[1]), k, "same")
        pairs = np.vstack([as_pairs(block) for block in targets])
        ranks = np.arange(len(pairs)) - np.searchsorted(pairs[:, 0], pairs[:, 0])
        margins = np.zeros((len(E), k))
        margins[pairs[:, 0], ranks] = 1 + squared_lengths(E, pairs)
        return margins

    def _voters(self, X: TableLike) -> np.ndarray:
        check_is_fitted(self)
        k = min(self.n_neighbors, len(self.labels_))
        return self.labels_[self.index_.search(rows_to_use(self, X), k)[1]]

    def predict(self, X: TableLike) -> np.ndarray:
        """Predict the class of each row.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            The rows to classify, with the columns of the fit.

        Returns
        -------
        ndarray of shape (n_rows,)
            The predicted class of each row.
        """
        check_is_fitted(self)
        if self.margins_ is None:
            return self.classes_[vote(self._voters(X))]
        queries = np.asarray(self.learner_.transform(rows_to_use(self, X)))
        return self.classes_[self._energy().classify(queries, self.margin_)]

    @available_if(lambda self: self.rule == "knn")
    def predict_proba(self, X: TableLike) -> np.ndarray:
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
