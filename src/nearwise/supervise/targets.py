"""Real targets, and any labels or targets as the columns that a regression fits."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise.core.rows import Rows
from nearwise.supervise.base import Gaps, Nearest, Supervision
from nearwise.supervise.row_info import RowInfo
from nearwise.supervise.validation import HeldOutRows, Scores, Split, Validation

REAL_VOTERS = 5  # A mean needs more rows than a vote to steady it.

_MOST_CODES = 64  # Each is a column to fit, and random codes of this length are nearly orthogonal.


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
        Y = self.row_values[self.is_known]
        if not len(Y) or not np.ptp(within_one(Y), axis=0).all():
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


def regressands(y: Supervision) -> np.ndarray:
    """Standardised targets, 0 or 1 for two classes, or else a code of length 1 for each class."""
    if y.labels is None:
        Y = within_one(y.targets().reshape(len(y), -1))
        return (Y - Y.mean(axis=0)) / np.where(np.ptp(Y, axis=0) > 0, Y.std(axis=0), 1)
    labels, names = pd.factorize(y.labels)
    if len(names) <= 2:
        return labels[:, None].astype(float)
    if len(names) <= _MOST_CODES:
        return np.eye(len(names))[labels]
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(names), _MOST_CODES))
    return signs[labels] / np.sqrt(_MOST_CODES)


class Merged(NamedTuple):
    """One row for each group of copies, in random order. A copy would flatter leave-one-out."""

    rows: np.ndarray
    """The first of each group."""
    Y: np.ndarray
    weights: np.ndarray
    places: np.ndarray
    """Each given row's place in `rows`."""


def merge_copies(
    copies: np.ndarray, Y: np.ndarray, weights: np.ndarray, keys: np.ndarray
) -> Merged:
    """`copies` holds the same number for equal rows. They get their mean and their total weight.

    The groups come in the order of their first rows' random `keys`.
    """
    _, first, places = np.unique(copies, return_index=True, return_inverse=True)
    order = np.argsort(keys[first], kind="stable")
    places = np.argsort(order)[places]
    members = sparse.csr_array((weights, (places, np.arange(len(places)))))
    totals = members.sum(axis=1)
    return Merged(first[order], members @ Y / totals[:, None], totals, places)
