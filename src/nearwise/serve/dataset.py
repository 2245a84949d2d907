"""All that one server serves, whatever the kind of its rows."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from nearwise.core.notices import quiet
from nearwise.encode.steps import steps_of
from nearwise.io.source import MatchSource, TableSource
from nearwise.jobs.match.applying import columns_in
from nearwise.jobs.match.linking import Linkage
from nearwise.jobs.match.matcher import Matcher
from nearwise.jobs.metric.few_answers import plain_model
from nearwise.jobs.predict.predictor import Predictor
from nearwise.jobs.search.adapter import SearchAdapter, measure_of, unlearned
from nearwise.learn.base import is_similarity
from nearwise.serve.marking import Marking
from nearwise.serve.matches import MatchRanking, Tables
from nearwise.serve.predictions import ByNeighbours, ByPredictor
from nearwise.serve.queries import Asked, Inputs
from nearwise.serve.rankings import Space, space_of
from nearwise.serve.reasons import by_words
from nearwise.serve.rows import Rows
from nearwise.serve.schemas import PlacedRow
from nearwise.serve.teachers import Fit, MatchTeacher, MetricTeacher, Teacher


@dataclass(frozen=True)
class Dataset:
    inputs: Inputs
    searched: Rows
    """The rows of `inputs`, or the second of two tables."""
    plain: Space | MatchRanking
    start: Fit
    """The learned distance, before any answer."""
    teacher: Teacher | None = None
    predict: ByNeighbours | ByPredictor | None = None
    marking: Marking | None = None
    write_matches: Callable[[Linkage, Path], None] | None = None

    @property
    def sides(self) -> list[Rows]:
        """Whose the first, second and third row of a question are."""
        return [self.inputs.rows, self.searched, self.searched]

    def placed(self, number: int) -> PlacedRow:
        """The rows of a second table are numbered after those of the first."""
        table = int(number >= (n_first := len(self.inputs.rows)))
        [row] = self.sides[table].shown([number - table * n_first])
        return PlacedRow(**dict(row), table=table)

    def warm_up(self) -> None:
        """Load the kernels of a search, which the first request should not wait for."""
        with quiet():
            for ranking in self.plain, self.start.ranking:
                ranking.nearest(Asked(self.inputs.X[:1], 0), 1, explain=True)

    @property
    def matches(self) -> bool:
        return self.start.ranking.measure == "probability"


def metric_dataset(inputs: Inputs, model: Any, source: TableSource, seed: int) -> Dataset:
    """A taught model gets the `source` as its own."""
    untaught = plain_model(inputs.X, inputs.encoder)
    plain = space_of(untaught, inputs, is_plain=True)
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
    space = space_of(adapter, inputs)
    # The index has a copy of its own, which is the one that marks change.
    return Dataset(inputs, inputs.rows, plain, Fit(space, space.index.metric, adapter.verdict_))


def match_dataset(
    inputs: Inputs,
    searched: Rows,
    right: pd.DataFrame | None,
    matcher: Matcher,
    source: MatchSource,
) -> Dataset:
    """The `matcher` may be fitted or not. Its taught copies get the `source` as their own."""
    teacher = MatchTeacher(matcher, Tables(inputs.X, right), source)
    start = teacher.fit((), operator.call)
    plain = replace(start.ranking, measure="similarity")
    worded = (own.left for own in columns_in(start.model) if own.kind in ("text", "name"))
    inputs = replace(inputs, text_column=next(filter(None, worded), None))
    return Dataset(inputs, searched, plain, start, teacher)
