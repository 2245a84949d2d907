"""All that one server serves, whatever the kind of its rows."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from nearwise.core.notices import quiet
from nearwise.encode.steps import steps_of
from nearwise.encode.tables.encoder import TableEncoder
from nearwise.io.source import MatchSource, TableSource
from nearwise.jobs.match.matcher import Matcher
from nearwise.jobs.metric.few_answers import plain_model
from nearwise.jobs.predict.predictor import Predictor
from nearwise.jobs.search.adapter import SearchAdapter, measure_of, unlearned
from nearwise.learn.base import is_similarity
from nearwise.serve.rankings import Ranking, Space, Tables, by_words, space_of
from nearwise.serve.rows import Asked, Inputs, Rows
from nearwise.serve.schemas import Prediction, PredictQuery
from nearwise.serve.teaching import Fit, MatchTeacher, MetricTeacher, Teacher


@dataclass(frozen=True)
class Dataset:
    inputs: Inputs
    searched: Rows
    """The rows of `inputs`, or the second of two tables."""
    plain: Ranking
    start: Fit
    """The learned distance, before any answer."""
    teacher: Teacher | None = None
    predict: Callable[[Fit, Asked, PredictQuery], Prediction] | None = None

    @property
    def sides(self) -> list[Rows]:
        """Whose the first, second and third row of a question are."""
        return [self.inputs.rows, self.searched, self.searched]

    def warm_up(self) -> None:
        """Load the kernels of a search, which the first request should not wait for."""
        with quiet():
            for ranking in self.plain, self.start.ranking:
                ranking.nearest(Asked(self.inputs.X[:1], 0), 1, explain=True)

    @property
    def matches(self) -> bool:
        return self.start.ranking.measure == "probability"


def metric_dataset(
    inputs: Inputs, encoder: TableEncoder | None, model: Any, source: TableSource, seed: int
) -> Dataset:
    """`encoder` is fitted, or None for images. A taught model gets the `source` as its own."""
    untaught = plain_model(inputs.X, encoder)
    plain = space_of(untaught, inputs)
    start = Fit(plain)
    if model is not None:
        start = Fit(space_of(model, inputs), model, getattr(model, "verdict_", None))
    if is_similarity(model) or isinstance(model, Predictor):
        return Dataset(inputs, inputs.rows, plain, start)
    steps = steps_of(untaught if model is None else model)
    teacher = MetricTeacher(inputs, start, steps, source, seed)
    return Dataset(inputs, inputs.rows, plain, start._replace(questions=teacher.questions), teacher)


def search_dataset(inputs: Inputs, adapter: SearchAdapter) -> Dataset:
    untaught = unlearned(adapter)
    if measure_of(adapter).keeps_lengths:
        plain = space_of(untaught, inputs)
    else:
        E = untaught.transform_documents(inputs.X)
        plain = Space(E, untaught.transform_queries, by_words(inputs))
    start = Fit(space_of(adapter, inputs), adapter, adapter.verdict_)
    return Dataset(inputs, inputs.rows, plain, start)


def match_dataset(
    inputs: Inputs,
    searched: Rows,
    right: pd.DataFrame | None,
    matcher: Matcher,
    source: MatchSource | None,
) -> Dataset:
    """With a `source` for its models, the `matcher` is an unfitted one, which can be taught."""
    tables, teacher = Tables(inputs.X, right), None
    if source is None:
        start = Fit(tables.ranked_by(matcher), matcher, matcher.verdict_)
    else:
        teacher = MatchTeacher(matcher, tables, source)
        start = teacher.fit((), operator.call)
    plain = replace(start.ranking, measure="similarity")
    worded = (part["left"] for part in start.model.columns_ if part["kind"] in ("text", "name"))
    inputs = replace(inputs, text_column=next(filter(None, worded), None))
    return Dataset(inputs, searched, plain, start, teacher)
