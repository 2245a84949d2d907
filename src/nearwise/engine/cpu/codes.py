"""The exact largest products with one query, by way of rows of one byte for each cell.

Such a search waits on memory and not on arithmetic, so a quarter of the bytes is four times as
quick. Each row's rounding error is known, so every row that could be among the best is measured.
"""

import numpy as np

from nearwise.core.jit import summing_kernel
from nearwise.core.workers import Workers, spans

_ROUNDING = 1e-4  # of a row's length, which is more than a sum in float32 loses
_RUN = 16  # rows. The k-th best of the runs is nearly that of all rows, and far sooner found.
_MOST_MEASURED = 1 / 8  # of the rows. With more in doubt, an ordinary search is quicker.


class Codes:
    def __init__(self, rows: np.ndarray, n_jobs: int | None) -> None:
        self._rows, self._n_jobs = rows, n_jobs
        self._codes = np.empty(rows.shape, np.int8)
        self._steps, self._errors = np.empty((2, len(rows)))
        with Workers(n_jobs) as workers:
            workers.map(
                lambda s: _encode(rows[s], self._codes[s], self._steps[s], self._errors[s]),
                spans(len(rows), -(-len(rows) // workers.count)),
            )

    def best(self, query: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray] | None:
        """The products and their rows, where the earlier wins a tie. None if many are in doubt."""
        if not 0 < (length := np.linalg.norm(query)) < np.inf:
            return None
        direction, highest = (query / length).astype(np.float32), np.empty(len(self._rows))
        lowest = np.full(-(-len(highest) // _RUN), -np.inf)

        def scan(runs: slice) -> None:
            s = slice(runs.start * _RUN, runs.stop * _RUN)
            _scan(
                self._codes[s], self._steps[s], self._errors[s], direction, highest[s], lowest[runs]
            )

        with Workers(self._n_jobs) as workers:
            workers.map(scan, spans(len(lowest), -(-len(lowest) // workers.count)))
        if k > len(lowest):
            return None
        able = np.flatnonzero(highest >= np.partition(lowest, -k)[-k])
        if not k <= len(able) <= _MOST_MEASURED * len(highest):
            return None
        products = np.vecdot(query, self._rows[able])
        order = np.argsort(-products, kind="stable")[:k]
        return products[order], able[order]


@summing_kernel
def _encode(rows: np.ndarray, codes: np.ndarray, steps: np.ndarray, errors: np.ndarray) -> None:
    for row in range(len(rows)):
        largest, lost, whole = 0.0, 0.0, 0.0
        for value in rows[row]:
            largest = max(largest, abs(np.float64(value)))
        steps[row] = step = largest / 127 if largest > 0 else 1.0
        for column in range(rows.shape[1]):
            exact = rows[row, column] / step
            codes[row, column] = rounded = np.int8(np.rint(exact))
            lost += (exact - rounded) ** 2
            whole += exact**2
        errors[row] = step * (np.sqrt(lost) + _ROUNDING * np.sqrt(whole))


@summing_kernel
def _scan(
    codes: np.ndarray,
    steps: np.ndarray,
    errors: np.ndarray,
    query: np.ndarray,
    highest: np.ndarray,
    lowest: np.ndarray,
) -> None:
    """The most that each row's product can be, and the least that each run's best can be."""
    for row in range(len(codes)):
        total = np.float32(0)
        for column in range(len(query)):
            total += np.float32(codes[row, column]) * query[column]
        highest[row] = steps[row] * total + errors[row]
        lowest[row // _RUN] = max(lowest[row // _RUN], steps[row] * total - errors[row])
