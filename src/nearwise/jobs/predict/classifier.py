"""Classes, with calibrated probabilities and evidence."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from nearwise.core.hints import TableLike
from nearwise.core.memory import require_within
from nearwise.core.registry import estimator
from nearwise.jobs.predict.calibration import (
    cautious_calibration,
    class_numbers,
    fit_calibration,
    probabilities,
)
from nearwise.jobs.predict.job import Trial
from nearwise.jobs.predict.predictor import Located, Predictor, documented
from nearwise.jobs.predict.smoother_fits import Model
from nearwise.jobs.predict.spaces import Method, Table
from nearwise.judge.conformal import error_bound, ordered_errors
from nearwise.judge.folds import Folds
from nearwise.supervise.base import Supervision
from nearwise.use.predictions import Predictions

_MOST_CLASSES = 2000  # The fit holds several numbers for every row and class.
_MOST_KEPT = 400_000  # held-out probabilities, which is all of them for up to 100 classes


@estimator
@documented
class AutoClassifier(ClassifierMixin, Predictor):
    """Predict a class from similar training rows, under a distance that is learned for the job.

    It takes a table as it is, and needs no tuning. Besides calibrated probabilities, it can name
    the classes that cannot be ruled out (`predict_set`) and the training rows behind a prediction
    (`evidence`), say what each column added (`explain_prediction`), and flag the rows that are
    unlike any it has seen (`is_far`). Each fit tests itself on held-out rows, and reports in
    `verdict_`.

    Parameters
    ----------
    {time_budget, keep, kinds, encoder, random_state, n_jobs, verbose}

    Attributes
    ----------
    verdict_ : Verdict or None
        The result of the test on held-out rows; print it to read it. Its `score` is this model's
        Brier skill score (1 for perfect probabilities, and 0 for the classes' overall shares), and
        its `baseline` that of k nearest neighbours with no learning. `interval` is the 95% interval
        of their difference, and `outcome` is "helped", "harmed" or "no_evidence". Its `boosting`
        is the same comparison with scikit-learn's histogram gradient boosting. It is None if the
        labels were too few to hold any out, as with one example of each class.
    inferred_ : ndarray
        The positions of the unlabelled rows that got a class from their neighbours.
    classes_ : ndarray of shape (n_classes,)
        The classes in sorted order, which is the order of the columns of `predict_proba`.
    class_shares_ : ndarray of shape (n_classes,)
        The weighted fraction of the training rows in each class.
    calibration_ : ndarray
        The parameters of the curve that turns scores into probabilities.
    doubts_ : ndarray
        Minus the probability of each held-out row's true class, from which the sets are made.
    held_out_ : dict of arrays
        The positions of the held-out rows as "row", with their "truth" and their "probabilities".
        With hundreds of classes, it has only a sample of those rows.
    {method_, race_, skipped_, tree_share_, encoder_, n_rows_, n_features_in_, feature_names_in_}

    See Also
    --------
    AutoRegressor : The same for a real target.
    AutoMetric : Learn only the distance, to search or cluster with.

    Notes
    -----
    The fit sets a quarter of the rows aside, at most 4,000. On the others it compares several
    distances, of which most are learned by a recursive feature machine (RFM). Under the best one,
    kernel ridge regression gives the broad shape, and the errors of the 24 nearest rows correct it.
    For up to 64 classes that is blended with boosted trees, under which rows are near if they share
    leaves. This model is tested on the rows that were set aside, and is then fitted again on all
    rows. The probabilities are calibrated to the smallest log loss on the rows that were set aside.

    **Cost.** The time and memory of a fit grow linearly with the rows and with the classes, of
    which there may be 2,000. The model keeps every training row, and searches them to predict.
    Its size grows with the rows plus the classes, and not with their product.

    References
    ----------
    Radhakrishnan, Beaglehole, Pandit and Belkin (2024). Mechanism for feature learning in neural
    networks and backpropagation-free machine learning models. Science 383.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from nearwise import AutoClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = AutoClassifier().fit(X[1:], y[1:])
    >>> model.predict(X[:1]).tolist()
    [0]

    The three training rows that weigh most in that prediction are all of this class.

    >>> rows, weights = model.evidence(X[:1], k=3)
    >>> y[1:][rows].tolist()
    [[0, 0, 0]]
    """

    task = "classes"

    def _targets(self, data: Folds) -> tuple[np.ndarray, np.ndarray]:
        labels, rows = data.y.classes(), data.validation.rows
        names = np.asarray(data.y.class_names)[present := np.unique(labels[rows])]
        job = f"Predicting {len(names):,} classes"
        remedy = "Use AutoMetric with an Index, or AutoRegressor if y is a measurement."
        require_within(
            len(names), _MOST_CLASSES, "classes", 48 * len(labels) * len(names), job, remedy
        )
        is_mixed = len(set(map(type, names.tolist()))) > 1
        order = np.argsort(names.astype(str) if is_mixed else names, kind="stable")
        self.classes_, Y = names[order], (labels[:, None] == present[order]).astype(float)
        self.class_shares_ = np.average(Y[rows], 0, data.validation.weights[rows])
        return Y[:, 1:] if len(names) == 2 else Y, self.class_shares_

    def _calibrate(self, trial: Trial, table: Table) -> None:
        held_out, data = trial.held_out, table.data
        truth = np.asarray(data.y.class_names)[data.y.classes()[held_out.rows]]
        labels, weights = pd.Index(self.classes_).get_indexer(truth), data.validation.weights
        scores, shares = held_out.scores, self.class_shares_
        self.calibration_ = fit_calibration(scores, labels, weights[held_out.rows], shares)
        chances = probabilities(scores, shares, self.calibration_)
        self.doubts_: np.ndarray | None = ordered_errors(
            _doubts(chances, labels), weights[held_out.rows]
        )
        kept = np.arange(0, len(truth), 1 + chances.size // _MOST_KEPT)
        self.held_out_ = {
            "row": held_out.rows[kept],
            "truth": truth[kept],
            "probabilities": chances[kept],
        }

    def _explained(self, scores: np.ndarray, prediction: Any) -> np.ndarray:
        chances = probabilities(scores, self.class_shares_, self.calibration_)
        return chances[:, self._as_numbers(np.array([prediction], self.classes_.dtype))[0]]

    def _keep_untested(self, method: Method, model: Model) -> None:
        super()._keep_untested(method, model)
        self.calibration_, self.doubts_ = cautious_calibration(self.class_shares_), np.empty(0)
        chances = np.empty((0, len(self.classes_)))
        self.held_out_ = {"row": np.arange(0), "truth": self.classes_[:0], "probabilities": chances}

    def _truth(self, table: Table) -> np.ndarray:
        return class_numbers(table.targets[self.rows_])

    def _as_numbers(self, targets: np.ndarray) -> np.ndarray:
        return pd.Index(self.classes_).get_indexer(targets)

    def _as_targets(self, numbers: np.ndarray) -> np.ndarray:
        return self.classes_[numbers]

    def _beside_truth(self, y: Supervision, located: Located) -> tuple[np.ndarray, np.ndarray]:
        """A class that the fit did not have gets the probability 0."""
        places = pd.Index(self.classes_).get_indexer(y.class_names)
        if (is_new := places < 0).all():
            raise ValueError(
                f"None of these rows has one of the model's classes, such as {self.classes_[0]!r}."
            )
        places[is_new] = len(self.classes_) + np.arange(is_new.sum())
        chances = np.pad(self._chances(located), [(0, 0), (0, is_new.sum())])
        Y = (places[y.classes(), None] == np.arange(chances.shape[1])).astype(float)
        return (Y[:, 1:], chances[:, 1:]) if Y.shape[1] == 2 else (Y, chances)

    def predict(self, X: TableLike) -> np.ndarray:
        """Predict the most probable class of each row.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_rows,)
            The predicted class of each row.
        """
        chances = self.predict_proba(X)
        return self.classes_[chances.argmax(axis=1)]

    def predict_proba(self, X: TableLike) -> np.ndarray:
        """Predict the probability of each class, as calibrated on held-out rows.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities for each row, in the order of `classes_`.
        """
        return self._chances(self._locate(X))

    def predict_set(self, X: TableLike, coverage: float = 0.9) -> np.ndarray:
        """Mark the classes that cannot be ruled out for each row.

        A class stays in if it is at least as probable as the true class was for this share of the
        held-out rows, or if its probability reaches the coverage. So an unsure row may keep several
        classes. If the model is right more often than the coverage asks, an unsure row keeps none,
        and a higher coverage avoids that. The coverage holds on average over all rows, and a rare
        class gets less.

        Parameters
        ----------
        {X}
        coverage : float
            The fraction of the rows whose set should hold their true class, such as 0.9.

        Returns
        -------
        ndarray of bool of shape (n_rows, n_classes)
            True for the classes that stay in, in the order of `classes_`.

        Raises
        ------
        ValueError
            If the fit held out too few rows to support so high a coverage.
        """
        return self._sets(self.predict_proba(X), coverage)

    def _sets(self, chances: np.ndarray, coverage: float) -> np.ndarray:
        if (doubts := self.doubts_) is None:  # A file of format version 1 has every held-out row.
            labels = self._as_numbers(self.held_out_["truth"])
            doubts = np.sort(_doubts(self.held_out_["probabilities"], labels))
        return chances >= min(-error_bound(doubts, coverage), coverage)

    def _predictions(self, located: Located, coverage: float | None) -> Predictions:
        chances = self._chances(located)
        sets = None if coverage is None else self._sets(chances, coverage)
        return Predictions(self.classes_[chances.argmax(axis=1)], chances.max(axis=1), sets=sets)

    def _chances(self, located: Located) -> np.ndarray:
        return probabilities(located.scores, self.class_shares_, self.calibration_)


def _doubts(chances: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Minus the probability of each row's true class. One minus it would round small ones away."""
    return -chances[np.arange(len(labels)), labels]
