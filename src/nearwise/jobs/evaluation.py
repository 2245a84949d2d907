"""The verdict on the user's own test data, for the model of any job."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_regressor
from sklearn.utils.validation import check_is_fitted

from nearwise.core.hints import ColumnLike, Estimator, SupervisionLike, TableLike
from nearwise.core.notices import warn
from nearwise.core.parameters import Settings
from nearwise.core.rows import Rows, as_pandas, check_rows, densified
from nearwise.encode.steps import first_encoder, has_stages, steps_of
from nearwise.encode.tables.as_given import as_given
from nearwise.encode.text.inputs import texts_of
from nearwise.engine.hashes import duplicate_groups
from nearwise.jobs.match.evaluation import judge_matcher
from nearwise.jobs.match.matcher import Matcher
from nearwise.jobs.metric.auto_metric import AutoMetric
from nearwise.jobs.predict.predictor import Predictor
from nearwise.jobs.search.adapter import (
    SearchAdapter,
    are_stored,
    measure_of,
    query_scores,
    unlearned,
)
from nearwise.jobs.search.job import MEASURE
from nearwise.judge.folds import are_vectors, read_row_info
from nearwise.judge.neighbours import HeldOut, against_the_table
from nearwise.judge.plans import Views
from nearwise.judge.reading import PerRow
from nearwise.judge.verdict import Verdict, judge
from nearwise.judge.wild_targets import without_wild_targets
from nearwise.supervise.base import Supervision
from nearwise.supervise.judgements import TupleValidation
from nearwise.supervise.row_info import RowInfo
from nearwise.supervise.task import guess_task, has_fractions
from nearwise.supervise.validation import Scores, Split, Validation
from nearwise.supervise.values import as_values, check_length


def evaluate(
    model: Estimator,
    X: TableLike | None,
    y: SupervisionLike | None,
    X_test: TableLike,
    y_test: SupervisionLike,
    *,
    measure: str | None = None,
    groups: ColumnLike | None = None,
    sample_weight: ColumnLike | None = None,
) -> Verdict:
    """Test whether a fitted model beats its plain baseline, on data that it has not seen.

    For a metric or a predictor, each test row looks for its neighbours among the rows `X`. An
    adapter searches the documents of `y_test` for each test query. A test row or query that
    equals one of `X` is left out, with a warning.

    A matcher is judged on the entities or links that it finds in `X_test`, so a match that it
    never compares counts as missed. Whatever it remembers from the answers of its fit is left out,
    with a warning. The baseline gets the threshold that suits these test answers best.

    Parameters
    ----------
    model : estimator
        A fitted metric, similarity, predictor, `SearchAdapter` or `Matcher`, or a pipeline that
        ends in one. A model with a `verdict_` is compared with the same baselines as in its own
        fit. Any other is compared with the standardised distance or, for embeddings, with cosine.
    X : array-like, data frame, list of str or None
        The rows to search, which are usually the training rows. For an adapter, they are the
        training queries, or None. A matcher does not need them.
    y : array-like, Links or None
        Their labels, tags or targets. They are not needed if `y_test` holds judgements or links,
        nor for a matcher.
    X_test : array-like, data frame or list of str
        The test rows, queries or records.
    y_test : array-like, Pairs, Triplets, Quadruplets, Chunks or Links
        What is true of them, in any form that the model's `fit` takes.
    measure : str or None
        For a metric, the score to compare, such as "accuracy", "MAP@R" or "P@1". None uses the
        model's own.
    groups : array-like of shape (n_test_rows,) or None
        The group of each test row. The interval counts each group as one piece of evidence.
    sample_weight : array-like of shape (n_test_rows,) or None
        The weight of each test row in the score.

    Returns
    -------
    Verdict
        Print it to read it. Its `outcome` is "helped", "harmed" or "no_evidence", its `score`
        and `baseline` are those of the model and the plain baseline, and its `interval` is the
        95% interval of their difference. A matcher's also has `precision` and `recall`.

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
        X, X_test = None if X is None else step.transform(X), step.transform(X_test)
    check_is_fitted(model)
    if isinstance(model, Matcher | SearchAdapter):
        own = model.verdict_.measure if isinstance(model, Matcher) else MEASURE
        if measure not in (None, own):
            raise ValueError(f"A {type(model).__name__} is judged by {own} alone.")
    per_row = PerRow(groups, None, sample_weight)
    if isinstance(model, Matcher):
        return judge_matcher(model, X_test, y_test, per_row)
    if isinstance(model, SearchAdapter):
        return _judge_adapter(model, X, X_test, y_test, per_row)
    if X is None:
        raise ValueError("X is needed, since the test rows look for their neighbours in it.")
    return _judge_rows(model, X, y, X_test, y_test, measure, per_row)


def _judge_adapter(
    adapter: SearchAdapter, X: Any, X_test: Any, links: Any, per_row: PerRow
) -> Verdict:
    plain, name = unlearned(adapter), measure_of(adapter).name
    baseline = query_scores(plain, X_test, links)
    n = len(baseline)
    info = read_row_info(n, per_row.groups, None, per_row.sample_weight)
    weights = links.is_known * (1.0 if info.weights is None else info.weights)
    copies = _copies_among(plain, [X_test] if X is None else [X_test, X])
    is_old = (np.isin(copies[:n], copies[n:]) | are_stored(adapter, X_test)) & (weights > 0)
    if len(kept := np.flatnonzero(weights * ~is_old)) < 2:
        raise ValueError(
            f"A test needs at least 2 new queries with a relevant document, but there are "
            f"{len(kept)}. The {is_old.sum()} that equal a known query do not count."
        )
    if is_old.any():
        warn(f"Left out {is_old.sum()} of the test queries, which equal a known query.")
    units = copies[:n] if info.groups is None else info.groups
    before = after = Scores(baseline[kept], baseline[kept], weights[kept], units[kept])
    if not np.array_equal(values := query_scores(adapter, X_test, links)[kept], before.values):
        after = Scores(values, values, weights[kept], units[kept])
    verdict = judge(before, after, MEASURE, name)
    return replace(verdict, dimensions=adapter.verdict_.dimensions if adapter.verdict_ else None)


def _copies_among(adapter: SearchAdapter, parts: list[Any]) -> np.ndarray:
    """A number for each query of all the `parts`, which equal queries share."""
    if all(texts := [texts_of(part) or [] for part in parts]):
        return pd.factorize(pd.Series([text for part in texts for text in part], dtype=object))[0]
    return duplicate_groups(np.vstack([np.asarray(adapter.transform_queries(p)) for p in parts]))


def _judge_rows(
    model: Any, X: Any, y: Any, X_test: Any, y_test: Any, measure: str | None, per_row: PerRow
) -> Verdict:
    """For a metric, a similarity or a predictor."""
    auto, is_predictor = (
        model if isinstance(model, AutoMetric) else None,
        isinstance(model, Predictor),
    )
    encoder = first_encoder(model)
    encode = model.stages.encode if has_stages(model) else partial(check_rows, estimator=model)
    if encoder is not None:
        X, X_test = map(encoder.schema.read_whole, (X, X_test))
    train, test, given = encode(X), encode(X_test), None
    if is_predictor and (measure or y is None):
        raise ValueError("A predictor is judged on targets, and by the measure of its own verdict.")
    (n, d), m = train.shape, test.shape[0]
    info = read_row_info(m, per_row.groups, None, per_row.sample_weight)
    task = model.task if is_predictor else "real" if is_regressor(model) else "auto"
    if auto and auto.task_ in ("classes", "real"):
        task = auto.task_
    elif task == "auto":  # Once, since the test rows alone might suggest otherwise.
        task = "real" if has_fractions(y_test) else guess_task(y, train)
    rng, held_y = np.random.RandomState(0), Supervision.of(y_test, m, model, task=task)
    if y is None:
        validation, split = _among_test_rows(held_y, info, n, rng)
    else:
        check_length(range(y.shape[0]) if sparse.issparse(y) else y, n)
        both = Supervision.of(_joined(y, y_test), n + m, model, task=task)
        stacked = (
            sparse.vstack([train, test], "csr")
            if sparse.issparse(train)
            else np.vstack([train, densified(test)])
        )
        both = without_wild_targets(both, stacked)
        validation, split = _against_known_rows(both, info, duplicate_groups(stacked), rng)
        if encoder is not None:
            given = as_given(encoder, pd.concat([X, X_test], join="inner"), stacked, both)
        if is_predictor:
            return model._judged(X_test, stacked, given, validation, split)
    vectors = are_vectors(train, encoder)
    validation.use_measure(measure or _own_measure(auto, validation), vectors=vectors)
    held = split.held - (0 if y is None else n)
    train, test = train[split.train], test[held]
    view = "cosine" if vectors else "standardised"
    if auto and auto.verdict_:
        view = auto.verdict_.plain_metric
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


def _own_measure(auto: AutoMetric | None, validation: Validation) -> str:
    """With the test rows, the classes may seem more even or less so than they did in the fit."""
    if auto is None:
        return "auto"
    if auto.measure == "auto" and auto.verdict_ and auto.task_ == validation.task == "classes":
        return "balanced_accuracy" if auto.verdict_.measure.startswith("balanced") else "accuracy"
    return auto.measure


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
    rows = _Predicted(rows.learner, rows.train, rows.held)
    rows.guesses = pd.Index(y.class_names).get_indexer(model.class_names_[guesses])
    return rows
