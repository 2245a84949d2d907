"""Classification by the nearest training rows under a learned metric."""

from dataclasses import field
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nearwise.engine.interface import as_pairs
from nearwise.engine.opening import new_engine, open_engine
from nearwise.fitting.run import atomic_fit
from nearwise.geometry.pairs import squared_lengths
from nearwise.learners.base import Learner
from nearwise.learners.neighbours.lmnn import LMNN
from nearwise.objectives.margins import find_targets
from nearwise.registry import estimator
from nearwise.runtime.workers import Workers
from nearwise.supervision.values import rows_by_class, vote
from nearwise.tasks.index import Index
from nearwise.tasks.tables.passing import rows_to_fit, rows_to_use, take_rows
from nearwise.tasks.voting import labelled_accuracy, read_classes, vote_shares
from nearwise.validation.parameters import NOT_NEGATIVE, one_of
from nearwise.validation.rows import Rows


@estimator
class MetricClassifier(ClassifierMixin, Learner):
    """Learn a metric from labels, and classify new rows by their neighbours in it.

    Parameters
    ----------
    learner : estimator, optional
        A metric or `OASIS`. It is cloned. By default, `LMNN`. `AutoMetric`, and a pipeline that
        starts with a `TableEncoder`, get a data frame as it is.
    rule : "knn" or "energy"
        "knn" is a majority vote, in which the nearest row settles a tie. "energy" picks the label
        with which the row would add least to LMNN's objective. That needs LMNN's unit margin, so
        the learner must be `LMNN` or `GBLMNN`, `Kernelized` or not.
    n_neighbors : int
        The voters. The energy rule uses the learner's own count.
    margin : "auto" or float
        How far beyond the new row's own targets the energy rule wants other classes. The paper
        has 1 and its authors' code 0. "auto" is 1, unless 0 clearly errs less on training rows
        that are left out one at a time.
    n_jobs : int, optional

    Attributes
    ----------
    learner_ : the fitted learner
    classes_ : array
    margin_ : float, for the energy rule

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> MetricClassifier(rule="energy").fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    _own_rules: ClassVar = {"rule": one_of("knn", "energy"), "margin": NOT_NEGATIVE.or_("auto")}

    learner: Any = field(default=None, kw_only=False)
    rule: str = "knn"
    n_neighbors: int = 3
    margin: float | str = "auto"
    n_jobs: int | None = None

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn from the rows `X` and their labels `y`."""
        with atomic_fit(self):
            X = rows_to_fit(self, self.learner, X)
            labels = read_classes(self, y, X.shape[0])
            self.learner_ = LMNN() if self.learner is None else clone(self.learner)
            if self.rule == "energy" and not hasattr(self._margin_learner(), "pull_weight"):
                raise ValueError(
                    f"The energy rule needs the margins of LMNN or GBLMNN, and "
                    f"{type(self.learner_).__name__} has none. Use rule='knn'."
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
        from nearwise.tasks.energy import Energy

        assert self.margins_ is not None
        pull = self._margin_learner().pull_weight
        return Energy(self.index_._vectors(), self.labels_, self.margins_, pull, self.n_jobs)

    def _margin_learner(self) -> Any:
        return getattr(self.learner_, "learner", None) or self.learner_

    def _margins(self, X: Rows) -> np.ndarray:
        E, learner = self.index_._vectors(), self._margin_learner()
        k = learner.n_neighbors
        if learner is self.learner_ and getattr(learner, "n_passes", 1) == 1:
            with Workers(self.n_jobs) as workers:
                targets = find_targets(X, self.labels_, k, partial(new_engine, workers=workers))
        else:
            with open_engine(E - E.mean(axis=0), self.labels_, n_jobs=self.n_jobs) as engine:
                targets = engine.nearest(np.eye(E.shape[1]), k, "same")
        pairs = np.vstack([as_pairs(block) for block in targets])
        ranks = np.arange(len(pairs)) - np.searchsorted(pairs[:, 0], pairs[:, 0])
        margins = np.zeros((len(E), k))
        margins[pairs[:, 0], ranks] = 1 + squared_lengths(E, pairs)
        return margins

    def _voters(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        k = min(self.n_neighbors, len(self.labels_))
        return self.labels_[self.index_.search(rows_to_use(self, X), k)[1]]

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the class of each row."""
        check_is_fitted(self)
        if self.margins_ is None:
            return self.classes_[vote(self._voters(X))]
        queries = self.learner_._embed(rows_to_use(self, X))
        return self.classes_[self._energy().classify(queries, self.margin_)]

    @available_if(lambda self: self.rule == "knn")
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the share of the votes for each of `classes_`."""
        return vote_shares(self._voters(X), len(self.classes_))
