"""Real targets."""

from typing import Any, Self

import numpy as np

from nearwise.core.rows import Rows
from nearwise.supervise.base import Gaps, Nearest, Supervision
from nearwise.supervise.row_info import RowInfo
from nearwise.supervise.validation import HeldOutRows, Scores, Split, Validation

REAL_VOTERS = 5


class Targets(Supervision):
    _taken_by = "MLKR"

    def __init__(self, targets: np.ndarray) -> None:
        self._targets, self.n_rows = targets, len(targets)

    def targets(self) -> np.ndarray:
        return self._targets

    def _at(self, rows: np.ndarray) -> dict[str, Any]:
        return {"_targets": self._targets[rows]}

    @property
    def row_values(self) -> np.ndarray:
        return self._targets[:, None] if self._targets.ndim == 1 else self._targets

    @property
    def is_known(self) -> np.ndarray:
        return ~np.isnan(self.row_values).any(axis=1)

    def as_y(self) -> np.ndarray:
        return self._targets

    def usable(self, X: Rows) -> tuple[Rows, Self]:
        Y = self.row_values[known := self.is_known]
        if len(Y) < 3 or not np.ptp(Y, axis=0).any():
            raise ValueError(
                f"{self._asker} needs at least 3 targets that vary, but got {len(Y)} sample(s) "
                f"with {len(np.unique(Y, axis=0))} different value(s)."
            )
        return X[known], self[known]

    def agreement(self, gaps: Gaps, nearest: Nearest) -> float:
        from sklearn.metrics import r2_score  # Most fits never need this slow import.

        Y = within_one(self._targets[known := np.flatnonzero(self.is_known)])
        return float(r2_score(Y, Y[nearest(known, min(REAL_VOTERS, len(Y) - 1))].mean(axis=1)))

    def validation(self, info: RowInfo, rng: np.random.RandomState) -> Validation:
        if (
            not self.is_known.any()
            or not np.ptp(within_one(self.row_values[self.is_known]), axis=0).all()
        ):
            raise ValueError("Each target must vary, but one is constant or missing in every row.")
        return TargetValidation(self, info)


class TargetValidation(Validation):
    task, measure = "real", f"R squared of {REAL_VOTERS}-NN regression"
    measures = ("r2",)

    def score(self, split: Split, rows: HeldOutRows) -> Scores:
        Y, weights = within_one(self.y.row_values), self.weights[split.held]
        known, truth = Y[split.train], Y[split.held]
        guesses = known[rows.nearest(REAL_VOTERS)].mean(axis=1)
        centred = truth - np.average(truth, 0, weights)
        spread = np.sqrt(np.average(centred**2, 0, weights))
        spread = np.where(np.ptp(truth, axis=0) > 0, spread, np.nanstd(Y, axis=0))
        values = 1 - np.mean(((guesses - truth) / spread) ** 2, axis=1)
        unit = np.frexp(np.nanmax(np.abs(self.y.row_values)))[1]
        errors = np.ldexp(np.abs(guesses - truth)[:, 0], unit) if Y.shape[1] == 1 else None
        return Scores(values, values, weights, self.groups[split.held], errors=errors)


def within_one(Y: np.ndarray) -> np.ndarray:
    """Scaled by powers of two, so that no square overflows or vanishes."""
    return np.ldexp(Y, -np.frexp(np.nanmax(np.abs(Y), axis=0))[1])
