"""Records to match, in one table or two, and the teaching of their matcher."""

import copy
import operator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from nearwise.io.answer_file import Judgements, Kind, as_supervision, judged
from nearwise.jobs.match.linking import Linker
from nearwise.jobs.match.matcher import Matcher, linker_of
from nearwise.serve.candidates import Candidates, Tables
from nearwise.serve.charts import sample_of
from nearwise.serve.dataset import Dataset, Fit, Run
from nearwise.serve.inputs import Inputs
from nearwise.serve.rows import Rows
from nearwise.use.questions import Questions

_MOST_DOUBTS = 1000


def match_dataset(
    inputs: Inputs,
    searched: Rows,
    right: pd.DataFrame | None,
    matcher: Matcher,
    source: dict[str, Any] | None,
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
    def __init__(self, matcher: Matcher, tables: Tables, source: dict[str, Any]) -> None:
        self.kinds: list[Kind] = ["pairs"]
        self._matcher, self._tables, self._source = matcher, tables, source
        self._unanswered = Questions(
            tables.left, to=tables.right, learner=matcher, random_state=matcher.random_state
        )

    def fit(self, answers: Judgements, run: Run) -> Fit:
        y = self._supervision(answers) if answers else None
        fit_to_right = partial(clone(self._matcher).fit, to=self._tables.right)
        matcher = run(fit_to_right, self._tables.left, y)
        matcher.source_ = self._source
        fit = _fit_of(matcher, self._tables)
        fit.ranking.doubts = _doubts(fit.ranking.linker)
        return fit

    def ask(self, fit: Fit, answers: Judgements, kind: Kind) -> tuple[int, ...] | None:
        """By the rule of `Questions`, with the latest fit in place of a new one."""
        turn = len(judged(answers))
        if drawn := self._questions(answers)._drawn():  # This needs no fit.
            return drawn[0]
        asked = {answer.rows for answer in answers}
        if self._tables.right is None:
            asked |= {rows[::-1] for rows in asked}
        doubts = chain(fit.ranking.doubts[turn % 2], fit.ranking.doubts[1 - turn % 2])
        return next((pair for pair in doubts if pair not in asked), None)

    def stands_for(self, answers: Judgements, rows: tuple[int, ...]) -> float | None:
        return self._questions(answers)._stands_for(*rows)

    def _questions(self, answers: Judgements) -> Questions:
        questions = copy.copy(self._unanswered)
        questions.answers = self._supervision(answers)
        for first, second in (answer.rows for answer in answers if answer.same is None):
            questions.tell(first, second, None)
        return questions

    def _supervision(self, answers: Judgements) -> Any:
        return as_supervision(judged(answers), len(self._tables.left), self._tables.right)


def _fit_of(matcher: Matcher, tables: Tables) -> Fit:
    linker = linker_of(matcher, tables.left, tables.right)
    return Fit(Candidates(matcher, linker, tables, tables.chart), matcher, matcher.verdict_)


def _doubts(linker: Linker) -> list[list[tuple[int, ...]]]:
    """The open pairs on each side of the threshold, the nearest to it first."""
    records, known = linker.scorer.records, linker.known
    pairs = linker.scorer.candidates.pairs(sample_of(records.sizes[0]))
    pairs = pairs[~(known.agree(pairs) | known.differ(pairs))]
    leads = linker.log_odds(pairs) - linker.threshold if len(pairs) else np.empty(0)
    order = np.argsort(np.abs(leads), kind="stable")
    rows = records.rows_of(pairs[order])
    is_match = leads[order] >= 0
    return [[*map(tuple, rows[side][:_MOST_DOUBTS].tolist())] for side in (is_match, ~is_match)]
