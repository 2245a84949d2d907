"""Intervals from the spread of the nearest rows, at the coverage that held-out rows show.

All numbers here are in standard deviations of the target, from its mean.
"""

from typing import NamedTuple

import numpy as np

from nearwise.jobs.predict.smoother import Near, Smoother
from nearwise.judge.conformal import error_range, ordered_errors

# A spread from so few neighbours is noisy, so it is floored and taken to a power below 1.
_LEAST_SPREAD, _SPREAD_POWER = 0.05, 0.65
_NEAREST, _GAP_POWER = 5, 0.5  # Errors grow once these nearest rows are farther than is usual.
# The shares of all misses that may lie below an interval. One is chosen, at the usual coverage.
_SHARES_BELOW, _USUAL_COVERAGE = np.array([0.5, 0.25, 0.75, 0.1, 0.9, 0.0, 1.0]), 0.9


class Shape(NamedTuple):
    """What turns a row's neighbours into the centre and the unit of its interval."""

    usual_error: float
    usual_gap: float
    share_below: float = 0.5

    def around(self, smoother: Smoother, near: Near) -> tuple[np.ndarray, np.ndarray]:
        """The median of the neighbours' errors, and a unit that grows with their spread."""
        residuals = smoother.residuals[:, 0]
        usual = np.average(np.abs(residuals), weights=smoother.weights) + 1e-12
        errors = residuals[near.rows] / usual
        centres = np.median(errors, axis=1)
        # A mean of roots, so that one wild neighbour does not set it.
        roots = np.sqrt(np.abs(errors - centres[:, None]))
        spreads = np.average(roots, 1, smoother.weights[near.rows]) ** 2
        units = (_LEAST_SPREAD + spreads) ** _SPREAD_POWER
        units *= np.maximum(_gaps(near) / self.usual_gap, 1) ** _GAP_POWER
        # These are the smoother's errors, and those of the blend may be far smaller.
        return centres * min(usual, self.usual_error), units

    def ends(
        self, errors: np.ndarray, centres: np.ndarray, units: np.ndarray, coverage: float
    ) -> np.ndarray:
        return centres[:, None] + np.outer(units, error_range(errors, coverage, self.share_below))


def _gaps(near: Near) -> np.ndarray:
    return near.distances[:, :_NEAREST].mean(axis=1)


def fit_shape(
    smoother: Smoother,
    near: Near,
    guesses: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
    limits: np.ndarray,
) -> tuple[Shape, np.ndarray]:
    """From held-out rows. Return their sorted, scaled errors too."""
    usual_error = float(np.average(np.abs(truth - guesses), weights=weights))
    shape = Shape(usual_error, float(_gaps(near).mean()) + 1e-9)
    shifts, units = shape.around(smoother, near)
    errors = ordered_errors((truth - guesses - shifts) / units, weights)
    if len(errors) * (1 - _USUAL_COVERAGE) < 1:
        return shape, errors
    shapes = [shape._replace(share_below=float(share)) for share in _SHARES_BELOW]
    each = (own.ends(errors, guesses + shifts, units, _USUAL_COVERAGE) for own in shapes)
    widths = np.array([weights @ np.ptp(ends.clip(*limits), axis=1) for ends in each])
    # The narrowest of several is partly lucky, so a lopsided one must win by more than luck.
    widths *= 1 + 2 * np.abs(_SHARES_BELOW - 0.5) / np.sqrt(len(errors))
    return shapes[widths.argmin()], errors
