"""The numbers behind each picture of a fitted model, as the arguments of its plot."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor
from sklearn.utils.validation import check_is_fitted

from nearwise.encode.steps import steps_of
from nearwise.jobs.held_out_fit import HeldOutFit
from nearwise.jobs.importance import column_importance
from nearwise.jobs.match.evaluation import judged_probabilities
from nearwise.jobs.match.matcher import Matcher
from nearwise.jobs.metric.auto_metric import AutoMetric
from nearwise.jobs.predict.classifier import AutoClassifier
from nearwise.jobs.predict.regressor import AutoRegressor
from nearwise.judge.neighbours import HeldOut
from nearwise.judge.reading import PerRow
from nearwise.supervise.labels import CLASS_VOTERS
from nearwise.supervise.targets import REAL_VOTERS
from nearwise.supervise.values import check_length, vote
from nearwise.use.index import Index


def coordinates(model: Any, X: Any, y: Any = None) -> tuple[np.ndarray, Any]:
    if isinstance(model, Matcher):
        raise TypeError("A Matcher compares pairs, and gives no coordinates to draw.")
    last = steps_of(model)[-1]
    is_real = last.task_ == "real" if isinstance(last, AutoMetric) else is_regressor(last)
    return Index(model).add(X).vectors(), as_quantities(y) if is_real and y is not None else y


def as_quantities(y: Any) -> np.ndarray:
    """Two columns are never taken for classes."""
    return np.column_stack([np.asarray(y, float)] * 2)


def residuals(model: Any, X: Any = None, y: Any = None, **per_row: Any) -> tuple[Any, Any]:
    """The true and the predicted numbers."""
    check_is_fitted(model)
    if isinstance(model, AutoRegressor) and X is None and y is None:
        return model.held_out_["truth"], model.held_out_["prediction"]
    if isinstance(model, AutoMetric) and model.task_ == "real":
        return by_neighbours(HeldOutFit(model, *_needed(X, y), PerRow(**per_row)))
    if not is_regressor(model):
        raise TypeError(f"This {type(model).__name__} predicts no numbers, so it has no residuals.")
    return _where_known(model.predict(_needed(X, y)[0]), y)


def calibration(model: Any, X: Any = None, y: Any = None, **per_row: Any) -> tuple[Any, Any]:
    """Whether each event happened, and its probability."""
    check_is_fitted(model)
    if isinstance(model, Matcher):
        return judged_probabilities(model, *_needed(X, y))
    if isinstance(model, AutoMetric) and model.task_ == "classes":
        return by_neighbours(HeldOutFit(model, *_needed(X, y), PerRow(**per_row)))
    if isinstance(model, AutoClassifier) and X is None and y is None:
        truth, chances = model.held_out_["truth"], model.held_out_["probabilities"]
    elif hasattr(model, "predict_proba"):  # Any classifier of scikit-learn's kind will do.
        truth, chances = _where_known(model.predict_proba(_needed(X, y)[0]), y)
    else:
        raise TypeError(f"This {type(model).__name__} gives no probabilities to check.")
    # The event is the second of two classes, or else the likeliest one.
    asked = np.ones(len(chances), int) if chances.shape[1] == 2 else chances.argmax(axis=1)
    return model.classes_[asked] == truth, chances[np.arange(len(asked)), asked]


def by_neighbours(run: HeldOutFit) -> tuple[np.ndarray, np.ndarray]:
    """The `residuals` of the held-out rows' first real target, or the `calibration` of a vote."""
    values, rows = np.asarray(run.y.row_values), HeldOut(None, *run.learned)
    known, truth = values[run.split.train], values[run.split.held]
    if run.task == "real":
        return truth[:, 0], known[rows.nearest(REAL_VOTERS), 0].mean(axis=1)
    voters = known[rows.nearest(CLASS_VOTERS)]
    return vote(voters) == truth, np.mean(voters == vote(voters)[:, None], axis=1)


def importance(model: Any, X: Any, y: Any, **per_row: Any) -> tuple[pd.DataFrame]:
    return (column_importance(model, X, y, **per_row),)


def dimensions(model: Any, X: Any, y: Any, **per_row: Any) -> tuple[dict[str, dict[int, float]]]:
    return (HeldOutFit(model, X, y, PerRow(**per_row)).by_dimension(),)


def _needed(X: Any, y: Any) -> tuple[Any, Any]:
    if X is None or y is None:
        raise ValueError("Give the rows X and their truth y after the model.")
    return X, y


def _where_known(predictions: np.ndarray, y: Any) -> tuple[np.ndarray, np.ndarray]:
    check_length(y, len(predictions))
    truth = np.asarray(y, object).ravel()
    return truth[pd.notna(truth)], predictions[pd.notna(truth)]
