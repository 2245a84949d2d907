"""Intervals from the errors of held-out rows (split conformal prediction)."""

from math import ceil

import numpy as np

from nearwise.core.parameters import SHARE, check


def ordered_errors(errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """As many errors, sorted, among which each of these takes a share as large as its weight."""
    order = np.argsort(errors)
    ranks = (np.arange(len(errors)) + 0.5) * weights.mean()
    return errors[order][np.searchsorted(np.cumsum(weights[order]), ranks)]


def error_bound(errors: np.ndarray, coverage: float) -> float:
    """The error that a new row, drawn as the held-out ones were, keeps to with this probability."""
    return float(errors[_rank(errors, coverage) - 1])


def error_range(errors: np.ndarray, coverage: float, share_below: float) -> np.ndarray:
    """The same for errors that have a sign. This share of the misses lies below the range."""
    rank, largest = _rank(errors, coverage), np.abs(errors).max()
    first, padded = round(share_below * (len(errors) + 1 - rank)), np.r_[-largest, errors, largest]
    return padded[[first, first + rank]]


def _rank(errors: np.ndarray, coverage: float) -> int:
    check("coverage", coverage, SHARE)
    if coverage in (0, 1):
        raise ValueError(f"coverage must lie between 0 and 1, such as 0.9, not at {coverage}.")
    if (rank := ceil(round((len(errors) + 1) * coverage, 9))) > len(errors):
        raise ValueError(
            f"The {len(errors)} held-out rows of this fit can vouch for a coverage of at most "
            f"{len(errors) / (len(errors) + 1):.3f}. Ask for less, or fit on more rows."
        )
    return max(rank, 1)
