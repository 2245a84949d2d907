"""Grades of relevance from a log of clicks, in which high positions draw more than they earn."""

import numpy as np
from scipy.optimize import minimize_scalar

# People look at position p about 1 / p as often as at the first (Joachims and others, 2017). The
# log corrects that exponent only as far as it shows the same results at different positions.
_USUAL_EXPONENT, _EXPONENT_SPREAD, _STEEPEST = 1.0, 0.5, 3.0


def click_grades(
    pairs: np.ndarray, clicks: np.ndarray, impressions: np.ndarray, positions: np.ndarray | None
) -> np.ndarray:
    """Each pair's clicks for each time that it was looked at. `pairs` numbers those of the lines.

    One look is added to all, so that a single click far down does not outweigh many.
    """
    totals, looks = np.bincount(pairs, clicks), impressions
    if positions is not None:
        depths = np.log(positions + (positions.min() < 1))  # They may count from 0.
        looks = impressions * np.exp(-_exponent(pairs, clicks, impressions, depths) * depths)
    return totals / (np.bincount(pairs, looks) + 1)


def _exponent(
    pairs: np.ndarray, clicks: np.ndarray, impressions: np.ndarray, depths: np.ndarray
) -> float:
    """By where each pair's clicks fell among its impressions, which its relevance cannot change."""
    totals = np.bincount(pairs, clicks)

    def surprise(exponent: float) -> float:
        looks = np.bincount(pairs, impressions * np.exp(-exponent * depths))
        prior = ((exponent - _USUAL_EXPONENT) / _EXPONENT_SPREAD) ** 2 / 2
        return exponent * clicks @ depths + totals @ np.log(np.maximum(looks, 1e-300)) + prior

    return float(minimize_scalar(surprise, bounds=(0, _STEEPEST)).x)
