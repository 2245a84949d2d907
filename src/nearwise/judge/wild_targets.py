"""Targets such as 9999999 among prices, of which one would outweigh all other rows."""

import numpy as np

from nearwise.core.notices import warn
from nearwise.core.rows import Rows
from nearwise.learn.geometry.columns import Columns
from nearwise.learn.geometry.outliers import FEWEST_ROWS, tame_range
from nearwise.supervise.base import Supervision
from nearwise.supervise.targets import Targets

# More rows than this are a kind of outcome, such as large claims, however rare.
_MOST, _MOST_OF_ONE_VALUE = 0.02, 0.05
_MOST_OTHERS = 5000  # rows, against which the wild ones are told apart


def without_wild_targets(y: Supervision, X: Rows) -> Supervision:
    """With no target in the rows whose own is wild, unless `X` tells which rows those are."""
    if not isinstance(y, Targets):
        return y
    targets, is_left_out = y.row_values, np.zeros(len(y), bool)
    for column in targets.T:
        if np.count_nonzero(np.nan_to_num(column)) < FEWEST_ROWS:
            continue  # A few claims among zeros do not say how large a claim can be.
        low, high = tame_range(column, _MOST, _MOST_OF_ONE_VALUE)
        for is_wild in column < low, column > high:
            if is_wild.any() and not _are_foreseen(X, is_wild):
                is_left_out |= is_wild
                row = is_wild.argmax()
                warn(
                    f"Left out {is_wild.sum()} row(s) whose target lies far outside all others, "
                    f"and which no column explains. The first is {column[row]:.10g}, in row {row} "
                    "(counting from 0). If such values are real, learn the target's logarithm."
                )
    if not is_left_out.any():
        return y
    kept = np.where(is_left_out[:, None], np.nan, targets).reshape(y.targets().shape)
    return y.passed_to(Targets(kept))


def _are_foreseen(X: Rows, is_wild: np.ndarray) -> bool:
    """Whether a small tree finds most of them among rows that it did not learn from."""
    from sklearn.metrics import f1_score
    from sklearn.model_selection import StratifiedKFold, cross_val_predict
    from sklearn.tree import DecisionTreeClassifier

    wild, others = np.flatnonzero(is_wild), np.flatnonzero(~is_wild)
    if len(wild) < 2:
        return False
    rows = np.r_[wild[:_MOST_OTHERS], others[:: 1 + len(others) // _MOST_OTHERS]]
    tree = DecisionTreeClassifier(max_depth=3, random_state=0)
    folds = StratifiedKFold(min(len(wild), 5), shuffle=True, random_state=0)
    known = Columns(X[rows]).rows  # Trees work in float32, which could lose a column's digits.
    guesses = cross_val_predict(tree, known, is_wild[rows], cv=folds)
    return bool(f1_score(is_wild[rows], guesses) > 0.5)
