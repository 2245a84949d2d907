"""The model that the command line fits: named columns, a learner, and a verdict."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_array, check_is_fitted

from nearwise.auto import holdout
from nearwise.auto.verdict import judge
from nearwise.engine import clock
from nearwise.learners.base import Metric
from nearwise.supervision.labels import UNLABELLED, check_classes, number_classes

_ID_NAME = re.compile(r"(.*[ _.-])?id|unnamed.*", re.IGNORECASE)


class TableMetric(Metric):
    """A learner on the numeric columns of a table.

    Attributes
    ----------
    metric_ : the fitted learner. It sees the columns `feature_names_in_`, with empty cells set
        to `fill_` and everything divided by `scale_`.
    dropped_ : dict, from each column left out to the reason.
    verdict_ : Verdict, from a first fit that did not see the held-out rows.
    n_rows_ : int, the labelled rows, all of which the final fit used.
    """

    def __init__(
        self,
        learner: Any,
        *,
        target: str | None = None,
        id_column: str | None = None,
        time_budget: float | None = None,
        random_state: int | None = None,
    ) -> None:
        self.learner = learner
        self.target = target
        self.id_column = id_column
        self.time_budget = time_budget
        self.random_state = random_state

    def _fit(self, X: pd.DataFrame, y: Any) -> None:
        began, rng = clock.now(), np.random.default_rng(self.random_state)
        labels = number_classes(y, len(X))
        check_classes(labels)
        labelled = labels != UNLABELLED
        reasons = {name: _unfit(name, column, labelled) for name, column in X.items()}
        self.dropped_ = {name: reason for name, reason in reasons.items() if reason}
        names = [name for name, reason in reasons.items() if not reason]
        if not names:
            found = "; ".join(f"{name!r} {reason}" for name, reason in list(reasons.items())[:5])
            raise ValueError(f"No column of numbers is left to learn from. {found}".strip())
        self.feature_names_in_, self.n_features_in_ = np.array(names, dtype=object), len(names)
        cells, labels = X[names].to_numpy(float)[labelled], labels[labelled]
        self.n_rows_ = len(labels)

        def fit_learner(rows: np.ndarray, share_of_time: float) -> None:
            self.metric_ = clone(self.learner)
            if self.time_budget is not None and "time_budget" in self.metric_.get_params():
                left = max(began + self.time_budget - clock.now(), 0)
                self.metric_.set_params(time_budget=max(round(share_of_time * left, 2), 0.01))
            self.metric_.fit(self._filled(cells[rows]) / self.scale_, labels[rows])

        groups = holdout.repeat_groups(cells)
        held = holdout.hold_out(groups, labels, rng)
        self.fill_ = pd.DataFrame(cells[~held]).median().fillna(0).to_numpy()
        filled = self._filled(cells)
        spread = np.where(np.ptp(filled[~held], axis=0) > 0, filled[~held].std(axis=0), 1.0)
        scores = holdout.plain_scores(filled[~held], labels[~held], spread, rng)
        plain = max(scores, key=scores.__getitem__)
        self.scale_ = spread if scores["standardised"] >= scores["raw"] else np.ones(len(names))
        baseline = holdout.correct(holdout.plain_view(plain, filled, spread), labels, held)
        fit_learner(~held, 0.4)
        learned = holdout.correct(self._embed(cells), labels, held)
        self.verdict_ = judge(baseline, learned, groups[held], holdout.MEASURE, plain)
        fit_learner(np.ones_like(held), 1.0)

    def _filled(self, cells: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(cells), self.fill_, cells)

    def _embed(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        names = list(self.feature_names_in_)
        if isinstance(X, pd.DataFrame):
            X = X.rename(columns=lambda name: str(name).strip())
            for name in (name for name in names if name not in X):
                raise ValueError(f"The model needs the column {name!r}, which X lacks.")
            X = X[names]
        cells = check_array(X, dtype=float, ensure_all_finite="allow-nan")
        if cells.shape[1] != len(names):
            raise ValueError(
                f"X has {cells.shape[1]} columns, but the model uses the {len(names)} in its "
                "feature_names_in_."
            )
        return self.metric_._embed(self._filled(cells) / self.scale_)

    @property
    def _n_features_out(self) -> int:
        return self.metric_._n_features_out


def _unfit(name: str, column: pd.Series, labelled: np.ndarray) -> str | None:
    """Why a column cannot be learned from, if it cannot."""
    if column.dtype.kind not in "fiub":
        return "does not hold numbers"
    if column[labelled].nunique() < 2:
        return "is empty" if column[labelled].isna().all() else "is constant"
    if (column % 1 == 0).all():
        counts_rows = len(column) >= 20 and np.ptp(column) == len(column) - 1 and column.is_unique
        if counts_rows or _ID_NAME.fullmatch(name):
            return "looks like an id or a row number"
    return None
