"""Real targets, with intervals and evidence."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from nearwise.auto.conformal import error_bound, ordered_errors
from nearwise.auto.folds import Folds
from nearwise.prediction.predictor import Located, Predictor
from nearwise.prediction.selection import HeldOut
from nearwise.registry import estimator


@estimator
class AutoRegressor(RegressorMixin, Predictor):
    """Predict a number from similar training rows, under a distance that is learned for it.

    Several learned distances are raced, and the winner is judged on rows that were set aside. It
    predicts by kernel ridge regression, corrected by the nearest rows, so `evidence` can name the
    rows behind each answer. The time and memory of a fit are linear in the rows.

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
        The held-out R squared beside that of plain k-NN. Its `boosting` is the same beside
        scikit-learn's histogram gradient boosting.
    method_ : str
        The steps of the distance that was kept.
    race_ : list of dict
        Each candidate's `method`, `score` and whether it was `chosen`, as for `AutoMetric`.
    skipped_ : dict
        For each candidate or baseline that was not tried, the cause.
    held_out_ : dict of arrays
        The held-out rows' positions as `row`, with their `truth` and their `prediction`.
    encoder_ : TableEncoder or None
    n_rows_ : int

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(0, 3, (300, 2))
    >>> model = AutoRegressor().fit(X, np.sin(X[:, 0]))
    >>> model.predict([[1.5, 1.0]]).round(1).tolist()
    [1.0]
    >>> rows, weights = model.evidence([[1.5, 1.0]], k=3)
    >>> bool(abs(X[rows[0], 0] - 1.5).max() < 0.2)
    True
    """

    task = "real"

    def _targets(self, data: Folds) -> tuple[np.ndarray, None]:
        if (y := data.y.targets()).shape[1:] not in ((), (1,)):
            raise ValueError(f"y has {y.shape[1]} columns. Fit an AutoRegressor for each.")
        y = y.ravel()
        known = y[data.validation.rows]
        size = np.abs(known).max()  # Divided out, so that no square overflows.
        mean, spread = (known / size).mean(), (known / size).std()
        if not spread:
            raise ValueError("The target must vary, but it is constant in the rows with a weight.")
        self.mean_, self.spread_ = float(size * mean), float(size * spread)
        return ((y / size - mean) / spread)[:, None], None

    def _calibrate(self, held_out: HeldOut, data: Folds) -> None:
        truth = data.y.targets().ravel()[held_out.rows]
        guesses = self.mean_ + self.spread_ * held_out.scores[:, 0]
        errors = np.abs(truth - guesses) / held_out.difficulty
        self.errors_ = ordered_errors(errors, data.validation.weights[held_out.rows])
        self.held_out_ = {"row": held_out.rows, "truth": truth, "prediction": guesses}

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return a number for each row of `X`."""
        return self._values(self._locate(X))

    def _values(self, located: Located) -> np.ndarray:
        return self.mean_ + self.spread_ * self._scores(located)[:, 0]

    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> np.ndarray:
        """Return the low and the high end of an interval for each row of `X`.

        The intervals are conformal: their width comes from the errors on held-out rows, and is
        larger where the nearest training rows are harder to predict.

        Parameters
        ----------
        X : new rows
        coverage : float between 0 and 1
            The share of new rows whose target lies inside, if they are like the training rows.

        Returns
        -------
        An array of shape (n_rows, 2).
        """
        return self._intervals(self._locate(X), coverage)

    def _intervals(self, located: Located, coverage: float) -> np.ndarray:
        reach = error_bound(self.errors_, coverage) * self._smoother.difficulty(located.near)
        return self._values(located)[:, None] + np.outer(reach, [-1, 1])
