"""Does one column, all alone, give the target away?"""

import numpy as np
from scipy.special import gammaln
from scipy.stats import rankdata

# Fewer rows sort by chance. A small sample clears most columns, and a larger one bounds the cost.
_FEWEST_ROWS, _SCREEN_ROWS, _MOST_ROWS = 30, 300, 4000
_SURE = 0.97  # Short of 1, since a leak may have a few slips.
_FALSE_ALARMS = 0.01  # in a whole table of noise


class LeakTest:
    """Sorts the rows by a column, and asks whether that sorts the target too.

    `target` holds class numbers, or columns of real values; unknown ones are -1 or NaN.
    """

    def __init__(self, target: np.ndarray, n_columns: int) -> None:
        known = target >= 0 if target.ndim == 1 else ~np.isnan(target).any(axis=1)
        rows, rng = np.flatnonzero(known), np.random.default_rng(0)
        self._is_real, self._n_columns = target.ndim == 2, n_columns
        self._samples = [
            (values, *_samples(values, rng.permutation(rows), rng))
            for values in (target.T if self._is_real else [target])
            if len(rows) >= _FEWEST_ROWS
        ]

    def leaks(self, block: np.ndarray) -> np.ndarray:
        """For each row of `block`, which is one column's cells, with NaN where it is empty."""
        found = np.zeros(len(block), bool)
        for target, screen, rows in self._samples:
            # A few rows clear most columns. A score of NaN clears none.
            suspects = np.flatnonzero(~(self._scores(block[:, screen], target[screen]) < 0.5))
            scores = self._scores(block[np.ix_(suspects, rows)], target[rows])
            found[suspects] |= scores > (_SURE**2 if self._is_real else _SURE)
        return found

    def _scores(self, block: np.ndarray, target: np.ndarray) -> np.ndarray:
        """1 for a perfect order, about 0 for a random one, and NaN if these rows cannot tell."""
        n, counts = len(target), np.unique(target, return_counts=True)[1]
        if len(counts) < 2:
            return np.full(len(block), np.nan)
        block = np.where(np.isnan(block), np.inf, block)
        order = np.argsort(block, axis=1, kind="stable")
        cells, steps = np.take_along_axis(block, order, 1), np.diff(rankdata(target)[order])
        n_changes, fewest = np.count_nonzero(steps, axis=1), len(counts) - 1
        if self._is_real:
            scores = 1 - np.mean(steps**2, axis=1) / (2 * rankdata(target).var())
        elif _log_chance_of_grouping(counts) < np.log(_FALSE_ALARMS / self._n_columns):
            by_chance = n - counts @ counts / n
            scores = (by_chance - n_changes) / (by_chance - fewest)
        else:
            scores = np.full(len(block), np.nan)
        # A copy under other names counts however rare a value is, so long as values repeat.
        in_step = ((cells[:, 1:] != cells[:, :-1]) == (steps != 0)).all(axis=1)
        return np.where(in_step & (n_changes == fewest) & (n >= 2 * len(counts)), 1.0, scores)


def _samples(target: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """The first of the shuffled `rows`, topped up with rows that lack the commonest value."""
    values, counts = np.unique(target[rows], return_counts=True)
    others = rows[target[rows] != values[counts.argmax()]]
    # Shuffled again, so that no order of the rows can settle ties between equal cells.
    return [
        rng.permutation(np.union1d(rows[:size], others[: size // 8]))
        for size in (_SCREEN_ROWS, _MOST_ROWS)
    ]


def _log_chance_of_grouping(counts: np.ndarray) -> float:
    """That a random order of the rows keeps each class together."""
    return gammaln(len(counts) + 1) + gammaln(counts + 1).sum() - gammaln(counts.sum() + 1)
