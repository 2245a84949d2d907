"""What a prediction must beat: plain nearest neighbours, and gradient boosting."""

from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from nearwise.auto.neighbours import HeldOut
from nearwise.auto.race import NO_TIME
from nearwise.prediction.calibration import class_numbers
from nearwise.runtime import clock
from nearwise.tasks.tables.bends import Blocks
from nearwise.validation.rows import Rows, densified

_NEIGHBOUR_COUNTS = 1, 2, 3, 5, 8, 12, 20, 32, 50
_MOST_HISTOGRAMS = 4000  # columns times trees in a round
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
    train: Rows,
    held: Rows,
    categories: Blocks,
    Y: np.ndarray,
    weights: np.ndarray,
    are_classes: bool,
    deadline: float,
) -> np.ndarray:
    """Predictions of `Y` by scikit-learn's boosting. It raises if it cannot finish in time."""
    n_columns = train.shape[1] - sum(stop - start - 1 for start, stop in categories)
    if n_columns * Y.shape[1] > _MOST_HISTOGRAMS:
        raise ValueError("It would take too long on so many columns and classes.")
    train, held = (_with_category_codes(densified(X), categories) for X in (train, held))
    truth = class_numbers(Y) if are_classes else Y[:, 0]
    # Early stopping needs a tenth of the rows, and its split needs several rows of every class.
    may_stop = len(Y) >= _ROWS_TO_STOP and (not are_classes or np.bincount(truth).min() >= 10)
    model = (HistGradientBoostingClassifier if are_classes else HistGradientBoostingRegressor)(
        categorical_features=np.arange(n_columns) < len(categories),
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


def _with_category_codes(X: np.ndarray, categories: Blocks) -> np.ndarray:
    """A first column for each one-hot block, since boosting takes categories as they are."""
    one_hot = [column for block in categories for column in range(*block)]
    codes = [X[:, start:stop] @ np.arange(1, stop - start + 1) for start, stop in categories]
    return np.column_stack([*codes, np.delete(X, one_hot, axis=1)])
