"""Wild values, such as 9999999 among ages, which a wide gap parts from the rest of their column."""

import numpy as np

# In widths of the other values' whole range. The largest of 1,000 log-normal values, with a
# sigma of 1, lies so far beyond the next about once in a thousand columns.
_GAP = 5.0
FEWEST_ROWS = 20  # to tell what is usual
_MANY_VALUES = 12  # Among fewer, a far one that fills many rows is one more level, as a dose is.


def tame_range(
    values: np.ndarray, most: float = 0.05, most_of_one_value: float = 0.5
) -> tuple[float, float]:
    """The lowest and the highest value that is not wild, or infinity where none is.

    At each end, wild values may fill the share `most` of the rows. A single one, which is usually
    a code for "unknown", may fill `most_of_one_value`.
    """
    values = values[~np.isnan(values)]
    distinct, counts = np.unique(values / 16, return_counts=True)  # so that no gap overflows
    if len(values) < FEWEST_ROWS or len(distinct) < 3:
        return -np.inf, np.inf

    def n_suspects(counts: np.ndarray) -> int:
        is_code = len(distinct) >= _MANY_VALUES and counts[0] < most_of_one_value * len(values)
        rest = counts[1:] if is_code else counts
        n_rare = np.searchsorted(np.cumsum(rest), max(1, most * len(values)), side="right")
        # Beside many zeros, the smallest amount does not say what is usual for the others.
        return min(int(is_code + n_rare), len(distinct) // 3)

    first, last = n_suspects(counts), len(distinct) - 1 - n_suspects(counts[::-1])
    high = _before_gap(distinct[first:], last - first)
    low = -_before_gap(-distinct[last::-1], last - first)
    return 16 * low, 16 * high


def _before_gap(rising: np.ndarray, start: int) -> float:
    """The first value, from the place `start` on, after which a wide gap opens."""
    inner = rising[start:-1]
    widths = inner - rising[0]
    is_edge = (rising[start + 1 :] - inner > _GAP * widths) & (widths > 0)
    return float(inner[is_edge.argmax()]) if is_edge.any() else np.inf


def limits_for(columns: np.ndarray) -> np.ndarray:
    """For each row of `columns`, the two limits to which its wild values should be pulled in.

    They lie one width beyond the other values, so that a wild one still differs from them all.
    """
    limits = np.tile([-np.inf, np.inf], (len(columns), 1))
    for number in np.flatnonzero(_have_a_wide_gap(columns)):
        values = columns[number]
        low, high = tame_range(values)
        width = float(np.ptp(values[(low <= values) & (values <= high)]))
        limits[number] = low - width, high + width
    return limits


def _have_a_wide_gap(columns: np.ndarray) -> np.ndarray:
    """A quick test of many columns, which every column with a wild value passes."""
    if columns.shape[1] < FEWEST_ROWS:
        return np.zeros(len(columns), bool)
    ordered = np.sort(columns, axis=1) / 16
    gaps = np.fmax.reduce(np.diff(ordered, axis=1), axis=1)
    middle = (np.count_nonzero(~np.isnan(ordered), axis=1) - 1).clip(0)[:, None] * [0.45, 0.55]
    inner = np.take_along_axis(ordered, middle.astype(int), axis=1)
    return gaps > _GAP * (inner[:, 1] - inner[:, 0])
