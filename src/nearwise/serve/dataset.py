"""All that one server serves, whatever the kind of its rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from nearwise.core.notices import quiet
from nearwise.io.answer_file import Judgements
from nearwise.judge.verdict import Verdict
from nearwise.serve.charts import Chart
from nearwise.serve.inputs import Asked, Inputs
from nearwise.serve.rows import Rows
from nearwise.serve.schemas import Kind, Place, Prediction, PredictQuery, Reason

Run = Callable[..., Any]
"""Calls a function with some arguments, perhaps in another process."""


class Found(NamedTuple):
    rows: np.ndarray
    scores: np.ndarray
    reasons: list[list[Reason]]
    places: list[Place]
    """The query's, and then those of the rows."""


class Ranking(Protocol):
    """The served rows under one distance. It never changes, so threads share it."""

    measure: Literal["distance", "similarity", "probability"]
    chart: Chart

    def nearest(self, asked: Asked, k: int, *, explain: bool) -> Found:
        """At most `k` rows, without the query itself."""


class Fit(NamedTuple):
    ranking: Any
    """A `Ranking`, of the class that its teacher makes."""
    model: Any = None
    verdict: Verdict | None = None
    questions: Any = None
    """If it can be taught, `Questions` that follow it and have no answers."""


class Teacher(Protocol):
    kinds: list[Kind]

    def fit(self, answers: Judgements, run: Run) -> Fit:
        """Learn from the answers, of which at least one is no skip."""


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
