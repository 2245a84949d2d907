"""The verdict on the user's own test rows."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_regressor
from sklearn.utils.validation import check_is_fitted

from nearwise.core.hints import ColumnLike, Estimator, SupervisionLike, TableLike
from nearwise.core.notices import warn
from nearwise.core.parameters import Settings
from nearwise.core.rows import Rows, as_pandas, check_rows, densified
from nearwise.encode.steps import steps_of
from nearwise.encode.tables.as_given import as_given
from nearwise.engine.hashes import duplicate_groups
from nearwise.jobs.metric.auto_metric import AutoMetric, encoder_of
from nearwise.judge.folds import are_vectors, read_row_info
from nearwise.judge.neighbours import HeldOut, against_the_table
from nearwise.judge.plans import Views
from nearwise.judge.verdict import Verdict, judge
from nearwise.judge.wild_targets import without_wild_targets
from nearwise.supervise.base import Supervision
from nearwise.supervise.judgements import TupleValidation
from nearwise.supervise.row_info import RowInfo
from nearwise.supervise.task import guess_task, has_fractions
from nearwise.supervise.validation import Split, Validation
from nearwise.supervise.values import as_values, check_length


def evaluate(
    model: Estimator,
    X: TableLike,
    y: SupervisionLike | None,
    X_test: TableLike,
    y_test: SupervisionLike,
    *,
    measure: str | None = None,
    groups: ColumnLike | None = None,
    sample_weight: ColumnLike | None = None,
) -> Verdict:
    """Test whether a fitted metric beats the plain distance, on rows that it has not seen.

    Each test row looks for its neighbours among the rows `X`. A test row that equals one of
    those is left out, with a warning.

    Parameters
    ----------
    model : estimator
        A fitted metric, similarity or predictor, or a pipeline that ends in one. An `AutoMetric`
        or a predictor is compared with the same baselines as in its own fit. Any other model is
        compared with the standardised distance or, if the rows are embeddings, with cosine.
    X : array-like, data frame or list of str
        The rows to search, which are usually the training rows.
    y : array-like or None
        Their labels, tags or targets. It is None if `y_test` holds judgements.
    X_test : array-like, data frame or list of str
        The test rows.
    y_test : array-like, Pairs, Triplets, Quadruplets or Chunks
        The test rows' labels, tags or targets, or judgements of which of them are alike.
    measure : str or None
        The score to compare, such as "accuracy", "MAP@R" or "P@1". None uses the model's own.
    groups : array-like of shape (n_test_rows,) or None
        The group of each test row. The interval counts each group as one piece of evidence.
    sample_weight : array-like of shape (n_test_rows,) or None
        The weight of each test row in the score.

    Returns
    -------
    Verdict
        Print it to read it. Its `outcome` is "helped", "harmed" or "no_evidence", its `score`
        and `baseline` are those of the model and the plain distance, and its `interval` is the
        95% interval of their difference.

    Examples
    --------
    >>> from nearwise import LDA, evaluate
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> evaluate(LDA().fit(X[::2], y[::2]), X[::2], y[::2], X[1::2], y[1::2]).n_held_out
    89
    """
    *before, model = steps_of(model)
    for step in before:
        X, X_test = step.transform(X), step.transform(X_test)
    check_is_fitted(model)
    auto, encoder = model if isinstance(model, AutoMetric) else None, encoder_of(model)
    encode = getattr(model, "_encoded", partial(check_rows, estimator=model))
    is_predictor = hasattr(model, "_judged")
    if (reader := model.encoder_ if is_predictor else encoder) is not None:
        X, X_test = map(reader.schema.read_whole, (X, X_test))
    train, test, given = encode(X), encode(X_test), None
    if is_predictor and (measure or y is None):
        raise ValueError("A predictor is judged on targets, and by the measure of its own verdict.")
    (n, d), m, vectors = train.shape, test.shape[0], are_vectors(train, encoder)
    info = read_row_info(m, groups, None, sample_weight)
    task = model.task if is_predictor else "real" if is_regressor(model) else "auto"
    if auto and auto.task_ in ("classes", "real"):
        task = auto.task_
    elif task == "auto":  # Once, since the test rows alone might suggest otherwise.
        task = "real" if has_fractions(y_test) else guess_task(y, train)
    rng, held_y = np.random.RandomState(0), Supervision.of(y_test, m, model, task=task)
    if y is None:
        validation, split = _among_test_rows(held_y, info, n, rng)
    else:
        check_length(range(cast(Any, y).shape[0]) if sparse.issparse(y) else y, n)
        both = Supervision.of(_joined(y, y_test), n + m, model, task=task)
        stacked = (
            sparse.vstack([train, test], "csr")
            if sparse.issparse(train)
            else np.vstack([train, densified(test)])
        )
        both = without_wild_targets(both, stacked)
        validation, split = _against_known_rows(both, info, duplicate_groups(stacked), rng)
        if reader is not None:
            given = as_given(reader, pd.concat([X, X_test], join="inner"), stacked, both)
        if is_predictor:
            return model._judged(X_test, stacked, given, validation, split)
    validation.use_measure(measure or (auto.measure if auto else "auto"), vectors=vectors)
    held = split.held - (0 if y is None else n)
    train, test = train[split.train], test[held]
    view = auto.verdict_.plain_metric if auto else "cosine" if vectors else "standardised"
    plain = Views(train, None if encoder is None else encoder.schema.spreads()).plain(view)
    baseline = validation.score(split, HeldOut(None, plain.apply(train), plain.apply(test)))
    if auto and auto.method_ == view:
        verdict = judge(baseline, baseline, validation.measure, view)
        verdict = against_the_table(verdict, baseline, given, validation, split)
        return replace(verdict, reason=f"The model is the plain distance. {verdict.reason}".strip())
    scores = validation.score(split, _under(model, train, test, validation.y))
    verdict = judge(baseline, scores, validation.measure, view)
    verdict = against_the_table(verdict, scores, given, validation, split)
    width = Settings.of(model).n_components
    return replace(verdict, dimensions=(d, width)) if width and width < d else verdict


def _joined(first: Any, second: Any) -> Any:
    if sparse.issparse(first):
        return sparse.vstack([first, second])
    first, second = (as_values(as_pandas(part)) for part in (first, second))
    return np.concatenate([first, second], dtype=None if first.dtype == second.dtype else object)


def _among_test_rows(
    y: Supervision, info: RowInfo, n_rows: int, rng: np.random.RandomState
) -> tuple[Validation, Split]:
    if not isinstance(validation := y.validation(info, rng), TupleValidation):
        raise ValueError("y is needed, unless y_test holds pairs, triplets or chunks.")
    held = validation.to_score(validation.y, rng)
    held.require_some()
    return validation, Split(np.arange(n_rows), np.arange(len(y)), y, held)


def _against_known_rows(
    y: Supervision, info: RowInfo, copies: np.ndarray, rng: np.random.RandomState
) -> tuple[Validation, Split]:
    """`y` and `copies` cover the known rows and then the test rows, and `info` only the latter."""
    n = len(y) - len(info.copies)
    groups = None if info.groups is None else np.r_[np.full(n, -1), info.groups]
    weights = None if info.weights is None else np.r_[np.ones(n), info.weights]
    validation = y.validation(RowInfo(copies, groups, None, weights), rng)
    train, given = np.split(validation.rows, [np.searchsorted(validation.rows, n)])
    held = given[~np.isin(copies[given], copies[train])]
    if len(train) < 3 or len(held) < 2:
        raise ValueError(
            "A test needs at least 3 known rows and 2 new test rows with a target, but there are "
            f"{len(train)} and {len(held)}. The {len(given) - len(held)} test row(s) that equal a "
            "known row do not count."
        )
    if len(held) < len(given):
        warn(f"Left out {len(given) - len(held)} test row(s) that equal a known row.")
    return validation, Split(train, held, y[train], y[held])


class _Predicted(HeldOut):
    """For a classifier, whose class numbers are those of its own fit."""

    guesses: np.ndarray

    def predicted_classes(self) -> np.ndarray:
        return self.guesses


def _under(model: Any, train: Rows, test: Rows, y: Supervision) -> HeldOut:
    if not isinstance(model, AutoMetric):
        learner = copy.copy(model)
        vars(learner).pop("feature_names_in_", None)  # The columns are matched already.
        return HeldOut(learner, train, test)
    rows = HeldOut(model.learner_, model.map_.apply(train), model.map_.apply(test))
    if (guesses := rows.predicted_classes()) is None or model.class_names_ is None:
        return rows
    rows = _Predicted(*rows)
    rows.guesses = pd.Index(y.class_names).get_indexer(model.class_names_[guesses])
    return rows
