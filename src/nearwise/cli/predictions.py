"""The answers of `predict`: from a predictor, or from a metric's nearest rows."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise.cli.model_input import ModelInput, source_of, table_encoder
from nearwise.cli.training_file import is_training_file
from nearwise.cli.training_input import read_task
from nearwise.jobs.metric.auto_metric import AutoMetric
from nearwise.jobs.predict.regressor import AutoRegressor
from nearwise.judge import far_rows
from nearwise.judge.conformal import error_bound
from nearwise.learn.base import is_similarity
from nearwise.supervise.labels import CLASS_VOTERS
from nearwise.supervise.targets import REAL_VOTERS
from nearwise.supervise.values import vote
from nearwise.use.index import Index

_SHOWN_ROWS = 3
_NO_INTERVAL = (
    "--interval is for a target that is a number. For classes, the output already says how sure "
    "each prediction is."
)


class Request(NamedTuple):
    k: int | None
    interval: float | None
    explain: bool


class Evidence(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray


class Predictions(NamedTuple):
    columns: dict[str, Any]
    is_real: bool
    is_far: np.ndarray
    evidence: Evidence | None


def by_predictor(
    model: Any, rows: ModelInput | None, queries: ModelInput, request: Request
) -> Predictions:
    located, evidence = model._locate(queries.X, warns=False), None
    if is_real := isinstance(model, AutoRegressor):
        columns = {"prediction": model._values(located)}
        if request.interval:
            columns["low"], columns["high"] = model._intervals(located, request.interval).T
    elif request.interval:
        raise ValueError(_NO_INTERVAL)
    else:
        chances = model._chances(located)
        best = model.classes_[chances.argmax(axis=1)]
        columns = {"prediction": best, "probability": chances.max(axis=1)}
    if rows is not None:
        if not is_training_file(model, rows):
            raise ValueError(
                f"The model was not fitted on {rows.table.path} as it is now, so those rows "
                "cannot explain its predictions. Give the file that it was fitted on, or fit "
                "again."
            )
        evidence = Evidence(*model._evidence(located, request.k or _SHOWN_ROWS))
    return Predictions(columns, is_real, located.is_far, evidence)


def by_neighbours(
    metric: Any, rows: ModelInput, queries: ModelInput, request: Request, *, is_own_target: bool
) -> Predictions:
    if not rows.targets:
        raise ValueError(
            f"{rows.table.path} lacks the column to predict. Add it, or name one with --target COL."
        )
    table, first = rows.table, rows.targets[0]
    labels = table.labels(first, keep_case=source_of(metric).get("keep_case", False))
    if is_own_target and isinstance(metric, AutoMetric):
        is_real = metric.task_ == "real"
    else:
        is_real = len(rows.targets) > 1 or read_task(table, first, rows.X) == "real"
    k = request.k or (REAL_VOTERS if is_real else CLASS_VOTERS)
    reach = request.interval and _error_bound(metric, request.interval, is_real, k, is_own_target)
    if is_real:
        values = table.values(rows.targets, allow_text=False).to_numpy()
        known = ~np.isnan(values).any(axis=1)
    else:
        spelled = table.spelled(first, labels)
        values, spellings = pd.factorize(spelled)
        known = values >= 0
    is_far = _are_out_of_range(metric, rows, queries)
    names = [f"predicted {name}" for name in rows.targets] if rows.targets[1:] else ["prediction"]
    # A learner's own rule names no rows, and the intervals were not measured on it.
    if hasattr(metric, "predict") and is_own_target and not any(request):
        guesses = metric.predict(queries.X).reshape(len(queries.X), -1)
        if not is_real:
            written = dict(zip(labels, spelled, strict=True))
            guesses = np.array([[written.get(c, c)] for c in guesses[:, 0].tolist()], object)
        return Predictions(dict(zip(names, guesses.T, strict=True)), is_real, is_far, None)

    voters, is_beyond_reach = _nearest(metric, rows, known, queries, k)
    if is_real:
        columns = dict(zip(names, values[voters].mean(axis=1).T, strict=True))
        if reach is not None:
            columns |= {"low": columns[names[0]] - reach, "high": columns[names[0]] + reach}
    else:
        winners = vote(values[voters])
        agreement = np.mean(values[voters] == winners[:, None], axis=1)
        columns = {"prediction": spellings[winners], "agreement": agreement}
    evidence = Evidence(voters, np.full(voters.shape, 1 / k)) if request.explain else None
    return Predictions(columns, is_real, is_far | is_beyond_reach, evidence)


def _error_bound(metric: Any, coverage: float, is_real: bool, k: int, is_own_target: bool) -> float:
    if not is_real:
        raise ValueError(_NO_INTERVAL)
    if k != REAL_VOTERS or not is_own_target:
        raise ValueError(
            f"The intervals were measured for the model's own target and {REAL_VOTERS} neighbours. "
            "Leave out -k and --target."
        )
    if not isinstance(metric, AutoMetric) or (errors := vars(metric).get("errors_")) is None:
        raise ValueError(
            "An interval needs the errors that were measured when the model was tested, and this "
            "model holds none. Fit it again with one --target of numbers."
        )
    return error_bound(errors, coverage)


def _nearest(
    metric: Any, rows: ModelInput, known: np.ndarray, queries: ModelInput, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's nearest known rows, and whether it is far from all of them."""
    if known.sum() < k:
        raise ValueError(
            f"{rows.table.path} has {known.sum()} row(s) with a target, fewer than -k {k}."
        )
    index = Index(metric).add(rows.X[known])
    distances, found = index.search(queries.X, k)
    relative = getattr(metric, "reach_", 0.0) if isinstance(metric, AutoMetric) else 0.0
    reach = np.inf if is_similarity(metric) else far_rows.reach_among(index._vectors(), relative)
    return np.flatnonzero(known)[found], distances[:, 0] > reach


def _are_out_of_range(metric: Any, rows: ModelInput, queries: ModelInput) -> np.ndarray:
    encoder = table_encoder(metric)
    known, new = (
        np.asarray(X) if encoder is None else encoder.schema.numbers(X) for X in (rows.X, queries.X)
    )
    return far_rows.are_outside(new, far_rows.usual_range(known))
