"""What is fitted to the answers: a distance or a matcher."""

import copy
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from nearwise.io import answer_file
from nearwise.io.answer_file import Judgements, Kind, judged
from nearwise.io.source import MatchSource, TableSource
from nearwise.jobs.match import asking
from nearwise.jobs.match.further import taught_further
from nearwise.jobs.match.matcher import Matcher
from nearwise.jobs.metric import few_answers
from nearwise.judge.verdict import Verdict
from nearwise.serve.matches import Matched, Tables, matched_by
from nearwise.serve.queries import Inputs
from nearwise.serve.rankings import Run, space_of
from nearwise.use.questions import Questions


class Fit(NamedTuple):
    ranking: Any
    """A `Space` or a `MatchRanking`."""
    model: Any = None
    verdict: Verdict | None = None
    questions: Any = None
    """If it can be taught, `Questions` that follow it and have no answers."""
    matched: Matched | None = None


class MetricTeacher:
    """Learns a linear map after the `steps`, which give the coordinates of the `start`."""

    kinds: tuple[Kind, ...] = "pairs", "triplets"

    def __init__(
        self, inputs: Inputs, start: Fit, steps: list[Any], source: TableSource, seed: int
    ) -> None:
        self._inputs, self._source, self._seed = inputs, source, seed
        self._start = "plain" if start.model is None else "given model"
        self._steps, self._Z = few_answers.narrowed(steps, start.ranking.E)
        self._is_taught = source.are_taught(inputs.rows.names)
        self.questions = Questions(self._Z, random_state=seed).follow(start.ranking.E)

    def resume(self, answers: Judgements) -> None:
        """A given model that does not say what it learned from may have learned from these."""
        if self._start != "plain" and self._source.taught_rows is None:
            self._is_taught[[row for answer in answers for row in answer.rows]] = True

    def fit(self, answers: Judgements, run: Run) -> Fit:
        y, new = self._supervision(answers)
        learner, verdict = few_answers.learn_from_answers(
            self._Z, y, new, self._start, self._seed, run
        )
        model, E = make_pipeline(*self._steps, learner), learner.transform(self._Z)
        known = np.flatnonzero(self._is_taught & (self._source.taught_rows is None))
        self._source.with_taught(self._inputs.rows.names, np.append(y.index, known)).attach(model)
        space = space_of(model, self._inputs, E, run)
        return Fit(space, model, verdict, copy.copy(self.questions).follow(E))

    def n_missing(self, answers: Judgements) -> int:
        return few_answers.n_missing(self._supervision(answers)[1])

    def _supervision(self, answers: Judgements) -> tuple[Any, Any]:
        """All of it, and the part that may test the model."""
        y = answer_file.as_supervision(judged(answers), len(self._Z))
        return y, y.subset(~self._is_taught[y.index].all(axis=1))


class MatchTeacher:
    """Fits copies of the `matcher` or, if that is fitted already, teaches them further."""

    kinds: tuple[Kind, ...] = ("pairs",)

    def __init__(self, matcher: Matcher, tables: Tables, source: MatchSource) -> None:
        self._matcher, self._tables, self._source = matcher, tables, source
        seed = matcher.random_state
        self._questions = Questions(
            tables.left, to=tables.right, learner=matcher, random_state=seed
        )

    def fit(self, answers: Judgements, run: Run) -> Fit:
        left, right = self._tables.left, self._tables.right
        y = answer_file.as_supervision(judged(answers), len(left), right) if answers else None
        matcher, matched = run(_fit_and_match, self._matcher, left, y, right)
        self._source.attach(matcher)
        questions = copy.copy(self._questions).follow(matcher)
        return Fit(self._tables.ranked_by(matcher), matcher, matcher.verdict_, questions, matched)

    def n_missing(self, answers: Judgements) -> int:
        drawn = [answer.stands_for for answer in judged(answers)]
        return asking.n_missing(len(drawn), sum(map(bool, drawn)))


def _fit_and_match(matcher: Matcher, left: Any, y: Any, right: Any) -> tuple[Matcher, Matched]:
    """In one process, since the second takes over the search of the first."""
    if not hasattr(matcher, "columns_"):
        matcher = clone(matcher).fit(left, y, to=right)
    elif y is not None:
        matcher = taught_further(matcher, left, y, right)
    return matcher, matched_by(matcher, left, right)


Teacher = MetricTeacher | MatchTeacher
