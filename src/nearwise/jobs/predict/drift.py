"""How far the target's level may move after the last training row.

The latest rows may have been a calm time. So earlier times are predicted too, each from its own
past, and intervals are widened by as much as their levels were usually missed.
"""

from typing import NamedTuple

import numpy as np

from nearwise.encode.tables.bends import STRAIGHT
from nearwise.jobs.predict.candidates import suits_trees
from nearwise.jobs.predict.spaces import Space, Table
from nearwise.jobs.predict.trees import Growth

_ORIGINS, _HORIZON = (0.25, 0.5), 0.25  # shares of the rows, as the verdict's test has 0.75
_PERIODS, _FEWEST_ROWS = 3, 10  # in a horizon, and in a period
# A rough model finds a level as well as a fine one does.
_MOST_ROWS, _TREES = 6000, 120
_LEAST_LEVEL = 0.1  # of the mean, since a ratio to a level near 0 says nothing


class Drift(NamedTuple):
    size: float = 0.0
    least_level: float | None = None
    """If the targets are amounts, `size` is the logarithm of a ratio, to at least this level."""

    def widened(self, intervals: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        moves = np.array([-self.size, self.size])
        if self.least_level is None:
            return intervals + moves
        return intervals + np.outer(predictions.clip(self.least_level), np.expm1(moves))


def fit_drift(
    table: Table, space: Space, held: np.ndarray, guesses: np.ndarray, mean: float, spread: float
) -> Drift:
    """The drift beyond that of the `held` rows, whose errors the intervals allow for already.

    The `guesses` of them are standardised by this `mean` and `spread`, as the table's targets are.
    """
    validation = table.data.validation
    rows, times, truth = validation.rows, validation.info.times, table.data.y.targets().ravel()
    if times is None:
        return Drift()
    least_level = _LEAST_LEVEL * mean if truth[rows].min() >= 0 else None

    def moves(later: np.ndarray, scores: np.ndarray) -> list[float]:
        order = np.argsort(times[later], kind="stable")
        periods = np.array_split(order, np.clip(len(later) // _FEWEST_ROWS, 1, _PERIODS))
        real, predicted = truth[later] / spread, mean / spread + scores
        floor = least_level and least_level / spread
        return [_move(real[period], predicted[period], floor) for period in periods]

    earlier = []
    for origin in _ORIGINS:
        start, end = np.quantile(times[rows], [origin, origin + _HORIZON], method="lower")
        past = _few(table, rows[times[rows] < start])
        later = _few(table, rows[(start <= times[rows]) & (times[rows] < end)])
        if min(len(past), len(later)) >= _FEWEST_ROWS and np.ptp(truth[past]):
            earlier += moves(later, _forecast(table, space, past, later))
    size = max(float(np.mean(earlier or 0) - np.mean(moves(held, guesses))), 0.0)
    return Drift(size * spread if least_level is None else size, least_level)


def _few(table: Table, rows: np.ndarray) -> np.ndarray:
    keys = table.data.validation.keys
    assert keys is not None
    return np.sort(rows[np.argsort(keys[rows])[:_MOST_ROWS]])


def _forecast(table: Table, space: Space, past: np.ndarray, later: np.ndarray) -> np.ndarray:
    sample, asked, layout = table.sample(past), table.X[later], table.layout
    if not suits_trees(table):
        sample, asked = sample._replace(X=space.embed(sample.X)), space.embed(asked)
        layout = STRAIGHT
    growth = Growth(sample, layout, False, 0, asked)
    growth.grow(_TREES, np.inf)
    return growth.scores[:, 0]


def _move(truth: np.ndarray, guesses: np.ndarray, least_level: float | None) -> float:
    """How far the mean of one period was missed, less what chance explains."""
    luck = 2 * np.std(truth - guesses) / np.sqrt(len(truth))
    low, high = sorted([truth.mean(), guesses.mean()])
    if least_level is None:
        return float(max(high - low - luck, 0))
    return float(max(np.log(max(high, least_level) / max(low + luck, least_level)), 0))
