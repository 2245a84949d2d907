"""Real targets, with intervals and evidence."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from nearwise.core.hints import TableLike
from nearwise.core.registry import estimator
from nearwise.jobs.predict.blend import Placed
from nearwise.jobs.predict.drift import Drift, fit_drift
from nearwise.jobs.predict.intervals import Shape, fit_shape
from nearwise.jobs.predict.job import Trial
from nearwise.jobs.predict.possible import Possible, possible_answers
from nearwise.jobs.predict.predictor import Located, Predictor, documented
from nearwise.jobs.predict.spaces import Table
from nearwise.judge.conformal import error_bound
from nearwise.judge.folds import Folds
from nearwise.supervise.base import Supervision
from nearwise.use.predictions import Predictions


@estimator
@documented
class AutoRegressor(RegressorMixin, Predictor):
    """Predict a number from similar training rows, under a distance that is learned for the job.

    It takes a table as it is, and needs no tuning. It can give an interval for each prediction
    (`predict_interval`), name the training rows behind it (`evidence`), say what each column added
    (`explain_prediction`), and flag the rows that are unlike any it has seen (`is_far`). Each fit
    tests itself on held-out rows, and reports in `verdict_`.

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
    possible_ : dict
        The "low" and the "high" limit of all answers, and whether the targets "are_whole" numbers.
    errors_ : ndarray
        The scaled errors on the held-out rows, from which the intervals are made.
    intervals_ : dict
        The "shape" of the intervals, and the "drift" that they allow for.
    held_out_ : dict of arrays
        The positions of the held-out rows as "row", with their "truth" and their "prediction".
    {method_, race_, skipped_, tree_share_, encoder_, n_rows_, n_features_in_, feature_names_in_}

    See Also
    --------
    AutoClassifier : The same for classes.
    AutoMetric : Learn only the distance, to search or cluster with.

    Notes
    -----
    The fit sets a quarter of the rows aside, at most 4,000. On the others it compares several
    distances, of which most are learned by a recursive feature machine (RFM). Under the best one,
    kernel ridge regression gives the broad shape, and the errors of the 24 nearest rows correct it.
    That is blended with boosted trees, under which rows are near if they share leaves. Both parts
    are weighted sums of the training targets. This model is tested on the rows that were set aside,
    and is then fitted again on all rows. The intervals come from its errors on the rows that were
    set aside, by split conformal prediction.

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
        may_drift = data.validation.info.times is not None
        self.possible_ = possible_answers(known, may_drift=may_drift)._asdict()
        return ((y / size - mean) / spread)[:, None], None

    def _calibrate(self, trial: Trial, table: Table) -> None:
        held_out, data = trial.held_out, table.data
        truth = data.y.targets().ravel()[held_out.rows]
        validation, scores = data.validation, held_out.scores[:, 0]
        smoother = trial.model.blend.smoother
        facts = scores, table.targets[held_out.rows, 0], validation.weights[held_out.rows]
        shape, self.errors_ = fit_shape(smoother, held_out.placed.near, *facts, self._limits)
        drift = fit_drift(
            table, trial.learned.space, held_out.rows, scores, self.mean_, self.spread_
        )
        self.intervals_: dict[str, Any] | None = {
            "shape": shape._asdict(),
            "drift": drift._asdict(),
        }
        guesses = self._values(held_out.scores)
        self.held_out_ = {"row": held_out.rows, "truth": truth, "prediction": guesses}

    @property
    def _possible(self) -> Possible:
        return Possible(**self.possible_)

    @property
    def _limits(self) -> np.ndarray:
        return (np.array(self._possible[:2]) - self.mean_) / self.spread_

    def _row_weights(self, placed: Placed) -> np.ndarray:
        weights = super()._row_weights(placed)
        if self.seen_ is None:
            return weights
        return self._possible.weights_within(weights, self.seen_["targets"])

    def _explained(self, scores: np.ndarray, prediction: Any) -> np.ndarray:
        return self._values(scores)

    def _truth(self, table: Table) -> np.ndarray:
        return table.data.y.targets().ravel()[self.rows_]

    def _beside_truth(self, y: Supervision, located: Located) -> tuple[np.ndarray, np.ndarray]:
        truth = (y.targets().reshape(-1, 1) - self.mean_) / self.spread_
        return truth, located.scores.clip(*self._limits)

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
        return self._values(self._locate(X).scores)

    def _predictions(self, located: Located, coverage: float | None) -> Predictions:
        interval = None if coverage is None else self._intervals(located, coverage)
        return Predictions(self._values(located.scores), interval=interval)

    def _values(self, scores: np.ndarray) -> np.ndarray:
        return self._possible.clipped(self.mean_ + self.spread_ * scores[:, 0])

    def predict_interval(self, X: TableLike, coverage: float = 0.9) -> np.ndarray:
        """Predict an interval that is likely to hold the target of each row.

        An interval follows the spread of the nearest training rows, may be lopsided, and holds only
        answers that are possible. Its coverage is set on held-out rows. That holds on average over
        new rows that are drawn as the training rows were, and not for each kind of row separately.
        If the fit had an `order`, the interval also allows for as much drift as the past showed.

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
        values, near = self._values(located.scores), located.placed.near
        if self.intervals_ is None:  # as in a file of format version 1
            reach = error_bound(self.errors_, coverage) * self._smoother.difficulty(near)
            return values[:, None] + np.outer(reach, [-1, 1])
        shape, drift = Shape(**self.intervals_["shape"]), Drift(**self.intervals_["drift"])
        offsets = shape.ends(self.errors_, *shape.around(self._smoother, near), coverage)
        ends = drift.widened(values[:, None] + self.spread_ * offsets, values)
        low, high = self._possible.narrowed(ends).T
        return np.column_stack([np.minimum(low, values), np.maximum(high, values)])
