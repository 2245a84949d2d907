"""What a prediction must beat: plain nearest neighbours, and gradient boosting."""

from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from nearwise.core import clock
from nearwise.core.rows import Rows
from nearwise.jobs.predict.calibration import class_numbers
from nearwise.judge.neighbours import HeldOut
from nearwise.judge.race import NO_TIME

# The best count is the baseline. Each is about 1.6 times the last, since near ones score alike.
_NEIGHBOUR_COUNTS = 1, 2, 3, 5, 8, 12, 20, 32, 50
# The rounds are scikit-learn's default. Under a deadline, the clock is read after every few.
_ROUNDS, _ROUNDS_AT_A_TIME, _ROWS_TO_STOP = 100, 10, 1000


def neighbour_means(
    train: Rows, held: Rows, Y: np.ndarray, weights: np.ndarray
) -> Iterator[np.ndarray]:
    """The held-out rows' predictions for each number of neighbours, and last from all rows."""
    found = HeldOut(None, train, held).nearest(max(_NEIGHBOUR_COUNTS))
    sums, totals = np.zeros((len(found), Y.shape[1])), np.zeros((len(found), 1))
    for count, rows in enumerate(found.T, 1):
        sums += weights[rows, None] * Y[rows]
        totals += weights[rows, None]
        if count in _NEIGHBOUR_COUNTS:
            yield sums / totals
    yield np.broadcast_to(np.average(Y, 0, weights), sums.shape)


def boosted(
    train: np.ndarray,
    held: np.ndarray,
    n_categories: int,
    Y: np.ndarray,
    weights: np.ndarray,
    are_classes: bool,
    deadline: float,
) -> np.ndarray:
    """Predictions of `Y` by scikit-learn's boosting, whose first columns number categories."""
    is_filled = ~np.isnan(train).all(axis=0)  # scikit-learn cannot bin a column with no value.
    are_categories = (np.arange(len(is_filled)) < n_categories)[is_filled]
    train, held = train[:, is_filled], held[:, is_filled]
    truth = class_numbers(Y) if are_classes else Y[:, 0]
    # Early stopping needs a tenth of the rows, and its split needs several rows of every class.
    may_stop = len(Y) >= _ROWS_TO_STOP and (not are_classes or np.bincount(truth).min() >= 10)
    model = (HistGradientBoostingClassifier if are_classes else HistGradientBoostingRegressor)(
        categorical_features=are_categories,
        early_stopping=bool(may_stop),
        warm_start=True,
        random_state=0,
    )
    step = _ROUNDS if np.isinf(deadline) else _ROUNDS_AT_A_TIME
    for count in range(step, _ROUNDS + 1, step):
        if clock.now() > deadline:
            raise ValueError(NO_TIME)
        model.set_params(max_iter=count).fit(train, truth, weights if np.ptp(weights) else None)
        if model.n_iter_ < count:
            break
    if not are_classes:
        return model.predict(held)[:, None]
    chances = np.zeros((len(held), max(Y.shape[1], 2)))
    chances[:, model.classes_] = model.predict_proba(held)[:, : len(model.classes_)]
    return chances[:, -Y.shape[1] :]
