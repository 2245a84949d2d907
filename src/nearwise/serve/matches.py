"""Records to match, in one table or two, and the teaching of their matcher."""

import copy
import operator
from dataclasses import replace
from functools import partial

import pandas as pd
from sklearn.base import clone

from nearwise.io.answer_file import Judgements, Kind, as_supervision, judged
from nearwise.io.source import MatchSource
from nearwise.jobs.match.matcher import Matcher, linker_of
from nearwise.serve.candidates import Candidates, Tables
from nearwise.serve.dataset import Dataset, Fit, Run
from nearwise.serve.inputs import Inputs
from nearwise.serve.rows import Rows
from nearwise.use.questions import Questions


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
        start = _fit_of(matcher, tables)
    else:
        teacher = MatchTeacher(matcher, tables, source)
        start = teacher.fit((), operator.call)
    plain = replace(start.ranking, measure="similarity")
    worded = (part["left"] for part in start.model.columns_ if part["kind"] in ("text", "name"))
    inputs = replace(inputs, text_column=next(filter(None, worded), None))
    return Dataset(inputs, searched, plain, start, teacher)


class MatchTeacher:
    def __init__(self, matcher: Matcher, tables: Tables, source: MatchSource) -> None:
        self.kinds: list[Kind] = ["pairs"]
        self._matcher, self._tables, self._source = matcher, tables, source
        self._questions = Questions(
            tables.left, to=tables.right, learner=matcher, random_state=matcher.random_state
        )

    def fit(self, answers: Judgements, run: Run) -> Fit:
        left, right = self._tables.left, self._tables.right
        y = as_supervision(judged(answers), len(left), right) if answers else None
        matcher = run(partial(clone(self._matcher).fit, to=right), left, y)
        self._source.attach(matcher)
        questions = copy.copy(self._questions).follow(matcher)
        return _fit_of(matcher, self._tables)._replace(questions=questions)


def _fit_of(matcher: Matcher, tables: Tables) -> Fit:
    linker = linker_of(matcher, tables.left, tables.right)
    return Fit(Candidates(matcher, linker, tables, tables.chart), matcher, matcher.verdict_)
