"""Classes, with calibrated probabilities and evidence."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from nearwise.auto.folds import Folds
from nearwise.prediction.calibration import fit_calibration, probabilities
from nearwise.prediction.predictor import Located, Predictor
from nearwise.prediction.selection import HeldOut
from nearwise.registry import estimator
from nearwise.runtime.memory import require_within

_MOST_CLASSES = 2000


@estimator
class AutoClassifier(ClassifierMixin, Predictor):
    """Predict a class from similar training rows, under a distance that is learned for it.

    Several learned distances are raced, and the winner is judged on rows that were set aside. It
    predicts by kernel regression, corrected by the nearest rows, so `evidence` can name the rows
    behind each answer. The time and memory of a fit are linear in the rows and in the classes.

    Parameters
    ----------
    time_budget : float, optional
        Seconds for the whole fit. Without one, `random_state` fixes the result.
    keep : list of column names
        Use these columns even if they look like ids.
    kinds : dict, optional
        From a column's name to "number", "date", "duration", "category" or "text".
    encoder : str or TextEncoder, optional
        For free text, a sentence-transformers model. By default, n-grams.
    random_state : int or None
        Fixes the splits and the landmarks.
    n_jobs : int, optional
        The number of threads. By default, all cores.
    verbose : bool
        Print the progress of the fit on standard error.

    Attributes
    ----------
    verdict_ : Verdict
        The held-out Brier skill score beside that of plain k-NN. Its `boosting` is the same beside
        scikit-learn's histogram gradient boosting.
    method_ : str
        The steps of the distance that was kept.
    race_ : list of dict
        Each candidate's `method`, `score` and whether it was `chosen`, as for `AutoMetric`.
    skipped_ : dict
        For each candidate or baseline that was not tried, the cause.
    held_out_ : dict of arrays
        The held-out rows' positions as `row`, with their `truth` and their `probabilities`.
    encoder_ : TableEncoder or None
    n_rows_ : int
    classes_ : array
        The classes in sorted order, which is that of the columns of `predict_proba`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = AutoClassifier().fit(X[1:], y[1:])
    >>> rows, weights = model.evidence(X[:1], k=3)
    >>> model.predict(X[:1]).tolist(), y[1:][rows].tolist()
    ([0], [[0, 0, 0]])
    """

    task = "classes"

    def _targets(self, data: Folds) -> tuple[np.ndarray, np.ndarray]:
        labels, rows = data.y.classes(), data.validation.rows
        names = np.asarray(data.y._class_names)[present := np.unique(labels[rows])]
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

    def _calibrate(self, held_out: HeldOut, data: Folds) -> None:
        truth = np.asarray(data.y._class_names)[data.y.classes()[held_out.rows]]
        labels, weights = pd.Index(self.classes_).get_indexer(truth), data.validation.weights
        scores, shares = held_out.scores, self.class_shares_
        self.calibration_ = fit_calibration(scores, labels, weights[held_out.rows], shares)
        chances = probabilities(scores, shares, self.calibration_)
        self.held_out_ = {"row": held_out.rows, "truth": truth, "probabilities": chances}

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the likeliest class of each row of `X`."""
        chances = self.predict_proba(X)
        return self.classes_[chances.argmax(axis=1)]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return each row's probability of each of `classes_`, as calibrated on held-out rows."""
        return self._chances(self._locate(X))

    def _chances(self, located: Located) -> np.ndarray:
        return probabilities(self._scores(located), self.class_shares_, self.calibration_)
