"""Real targets, with intervals and evidence."""

import numpy as np
from sklearn.base import RegressorMixin

from nearwise.core.hints import TableLike
from nearwise.core.registry import estimator
from nearwise.jobs.predict.job import HeldOut
from nearwise.jobs.predict.predictor import Located, Predictor, documented
from nearwise.judge.conformal import error_bound, ordered_errors
from nearwise.judge.folds import Folds
from nearwise.supervise.base import Supervision
from nearwise.use.predictions import Predictions


@estimator
@documented
class AutoRegressor(RegressorMixin, Predictor):
    """Predict a number from similar training rows, under a distance that is learned for the job.

    It takes a table as it is, and needs no tuning. It can give an interval for each prediction
    (`predict_interval`), name the training rows behind it (`evidence`), and flag the rows that are
    unlike any it has seen (`is_far`). Each fit tests itself on held-out rows, and reports in
    `verdict_`.

    Parameters
    ----------
    {time_budget, keep, kinds, encoder, random_state, n_jobs, verbose}

    Attributes
    ----------
    verdict_ : Verdict
        The result of the test on held-out rows; print it to read it. Its `score` is this model's
        R squared, and its `baseline` that of k nearest neighbours with no learning. `interval` is
        the 95% interval of their difference, and `outcome` is "helped", "harmed" or "no_evidence".
        Its `boosting` is the same comparison with scikit-learn's histogram gradient boosting.
    mean_ : float
        The mean of the training targets.
    spread_ : float
        The standard deviation of the training targets.
    errors_ : ndarray
        The scaled errors on the held-out rows, from which the intervals are made.
    held_out_ : dict of arrays
        The positions of the held-out rows as "row", with their "truth" and their "prediction".
    {method_, race_, skipped_, encoder_, n_rows_, n_features_in_, feature_names_in_}

    See Also
    --------
    AutoClassifier : The same for classes.
    AutoMetric : Learn only the distance, to search or cluster with.

    Notes
    -----
    The fit sets a quarter of the rows aside, at most 4,000. On the others it compares several
    distances, of which most are learned by a recursive feature machine (RFM). Under the best one,
    kernel ridge regression on at most 1,600 of the rows gives the broad shape, and the errors of
    the 24 nearest rows correct it. This model is tested on the rows that were set aside, and is
    then fitted again on all rows. The intervals come from its errors on the rows that were set
    aside, by split conformal prediction.

    **Cost.** The time and memory of a fit grow linearly with the rows. The model keeps every
    training row, and searches them to predict.

    References
    ----------
    Radhakrishnan, Beaglehole, Pandit and Belkin (2024). Mechanism for feature learning in neural
    networks and backpropagation-free machine learning models. Science 383.

    Lei, G'Sell, Rinaldo, Tibshirani and Wasserman (2018). Distribution-free predictive inference
    for regression. Journal of the American Statistical Association 113.

    Examples
    --------
    The target here depends on the first column alone.

    >>> import numpy as np
    >>> from nearwise import AutoRegressor
    >>> X = np.random.default_rng(0).uniform(0, 3, (300, 2))
    >>> model = AutoRegressor().fit(X, np.sin(X[:, 0]))
    >>> model.predict([[1.5, 1.0]]).round(1).tolist()
    [1.0]

    The training rows behind that prediction are close to the new row in that column.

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
        size = np.abs(known).max() or 1.0  # Divided out, so that no square overflows.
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

    def _truth(self, data: Folds) -> np.ndarray:
        return data.y.targets().ravel()[self.rows_]

    def _beside_truth(self, y: Supervision, located: Located) -> tuple[np.ndarray, np.ndarray]:
        return (y.targets().reshape(-1, 1) - self.mean_) / self.spread_, located.scores

    def predict(self, X: TableLike) -> np.ndarray:
        """Predict the target of each row.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_rows,)
            The predicted number for each row.
        """
        return self._values(self._locate(X))

    def _predictions(self, located: Located, coverage: float | None) -> Predictions:
        interval = None if coverage is None else self._intervals(located, coverage)
        return Predictions(self._values(located), interval=interval)

    def _values(self, located: Located) -> np.ndarray:
        return self.mean_ + self.spread_ * located.scores[:, 0]

    def predict_interval(self, X: TableLike, coverage: float = 0.9) -> np.ndarray:
        """Predict an interval that is likely to hold the target of each row.

        The width comes from the errors on held-out rows, and is larger where the nearest training
        rows are harder to predict. The coverage holds on average over new rows that are drawn as
        the training rows were, and not for each kind of row separately.

        Parameters
        ----------
        {X}
        coverage : float
            The fraction of the targets that should lie inside their intervals, such as 0.9.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The low and the high end of each interval.

        Raises
        ------
        ValueError
            If the fit held out too few rows to support so high a coverage.
        """
        return self._intervals(self._locate(X), coverage)

    def _intervals(self, located: Located, coverage: float) -> np.ndarray:
        reach = error_bound(self.errors_, coverage) * self._smoother.difficulty(located.near)
        return self._values(located)[:, None] + np.outer(reach, [-1, 1])
