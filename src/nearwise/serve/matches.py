"""Records to match, in one table or two, and the teaching of their matcher."""

import copy
import operator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import clone

from nearwise.matching.examples import RANDOM_EVERY
from nearwise.matching.explanation import explanations
from nearwise.matching.linking import Linker
from nearwise.matching.matcher import Matcher
from nearwise.matching.similarities import compare
from nearwise.notices import quiet
from nearwise.serve.answers import Judgements, judged
from nearwise.serve.charts import Chart, sample_of
from nearwise.serve.dataset import Dataset, Fit, Found, Run
from nearwise.serve.inputs import Asked, Inputs
from nearwise.serve.learning import supervision_of
from nearwise.serve.rows import Rows
from nearwise.serve.schemas import Kind, Place, Reason
from nearwise.supervision.links import Links
from nearwise.tasks.questions import Questions
from nearwise.tasks.text.encoder import TextEncoder

_MOST_REASONS, _LEAST_EFFECT, _CHART_WIDTH, _MOST_DOUBTS = 5, 0.05, 32, 1000


def match_dataset(
    inputs: Inputs,
    searched: Rows,
    right: pd.DataFrame | None,
    matcher: Matcher,
    source: dict[str, Any] | None,
) -> Dataset:
    """With a `source` for its models, the `matcher` is an unfitted one, which can be taught."""
    tables, teacher = _Tables(inputs.X, right), None
    if source is None:
        start = _fit_of(matcher, tables)
    else:
        teacher = MatchTeacher(matcher, tables, source)
        start = teacher.fit((), operator.call)
    plain = replace(start.ranking, measure="similarity")
    return Dataset(inputs, searched, plain, start, teacher)


class _Tables:
    """A matcher gives no coordinates, so the map is that of the records' n-grams."""

    def __init__(self, left: pd.DataFrame, right: pd.DataFrame | None) -> None:
        self.left, self.right, self.searched = left, right, left if right is None else right
        texts = _texts(left.iloc[sample := sample_of(len(left))])
        with quiet():
            self._encoder = TextEncoder(n_components=_CHART_WIDTH).fit(texts)
            self.chart = Chart(sample, self._encoder.transform(texts))

    def places(self, query: pd.DataFrame, rows: np.ndarray) -> list[Place]:
        texts = _texts(query) + _texts(self.searched.iloc[rows])
        return self.chart.places(self._encoder.transform(texts))


def _texts(records: pd.DataFrame) -> list[str]:
    return [" ".join(map(str, line)) for line in records.to_numpy(object, na_value="")]


@dataclass
class Candidates:
    """A `Ranking` of each record's candidates: by probability, or else by their plain cosine."""

    matcher: Matcher
    linker: Linker
    tables: _Tables
    chart: Chart
    measure: Literal["distance", "similarity", "probability"] = "probability"
    doubts: list[list[tuple[int, ...]]] = field(default_factory=list)
    """For a teacher, which sets them before the ranking is shared."""

    def nearest(self, asked: Asked, k: int, *, explain: bool) -> Found:
        row, left, linker = asked.row, self.tables.left, self.linker
        if row is None:
            row, left, linker = 0, asked.X, self.matcher._linker(asked.X, self.tables.searched)
        records, [listed] = linker.scorer.records, linker.scorer.candidates.of(np.array([row]))
        listed = listed[listed >= 0]
        pairs = np.column_stack([np.full_like(listed, row), listed])
        scores, reasons = np.empty(0), []
        if len(pairs):
            scores = self._scores(linker, pairs)
            best = np.argsort(-scores, kind="stable")[:k]
            pairs, scores = pairs[best], scores[best]
            reasons = self._reasons(linker, left, pairs) if explain else [[] for _ in pairs]
        rows = pairs[:, 1] - records.offset
        return Found(rows, scores, reasons, self.tables.places(asked.X, rows))

    def _scores(self, linker: Linker, pairs: np.ndarray) -> np.ndarray:
        if self.measure == "probability":
            return expit(linker.log_odds(pairs).astype(float))
        return compare(linker.scorer.records, pairs).cosines[-1]

    def _reasons(self, linker: Linker, left: Any, pairs: np.ndarray) -> list[list[Reason]]:
        if self.measure != "probability":  # The cosine is of whole records.
            return [[] for _ in pairs]
        tables = [left, self.tables.searched][: len(linker.scorer.records.sizes)]
        effects = (why["effect"].iloc[:-1] for why in explanations(linker.scorer, tables, pairs))
        return [
            [
                Reason(name=name, weight=effect)
                for name, effect in own.sort_values(key=abs, ascending=False).items()
                if abs(effect) >= _LEAST_EFFECT
            ][:_MOST_REASONS]
            for own in effects
        ]


class MatchTeacher:
    def __init__(self, matcher: Matcher, tables: _Tables, source: dict[str, Any]) -> None:
        self.kinds: list[Kind] = ["pairs"]
        self._matcher, self._tables, self._source = matcher, tables, source
        self._unanswered = Questions(tables.left, to=tables.right, learner=matcher)

    def fit(self, answers: Judgements, run: Run) -> Fit:
        y = self._supervision(answers) if answers else None
        matcher = run(
            partial(clone(self._matcher).fit, to=self._tables.right), self._tables.left, y
        )
        matcher.source_ = self._source
        fit = _fit_of(matcher, self._tables)
        fit.ranking.doubts = _doubts(fit.ranking.linker)
        return fit

    def ask(self, fit: Fit, answers: Judgements, kind: Kind) -> tuple[int, ...] | None:
        """By the rule of `Questions`, with the latest fit in place of a new one."""
        turn = len(judged(answers))
        if turn % RANDOM_EVERY == RANDOM_EVERY - 1:  # This needs no fit, and the verdict needs it.
            questions = copy.copy(self._unanswered)
            questions.answers = self._supervision(answers)
            for first, second in (answer.rows for answer in answers if answer.same is None):
                questions.tell(first, second, None)
            return questions.ask()
        asked = {answer.rows for answer in answers}
        if self._tables.right is None:
            asked |= {rows[::-1] for rows in asked}
        doubts = chain(fit.ranking.doubts[turn % 2], fit.ranking.doubts[1 - turn % 2])
        return next((pair for pair in doubts if pair not in asked), None)

    def _supervision(self, answers: Judgements) -> Any:
        answers, n, right = judged(answers), len(self._tables.left), self._tables.right
        if right is None:
            return supervision_of(answers, n)
        grades = [int(bool(answer.same)) for answer in answers]
        return Links([answer.rows for answer in answers], right, grades, n_rows=n)


def _fit_of(matcher: Matcher, tables: _Tables) -> Fit:
    linker = matcher._linker(tables.left, tables.right)
    return Fit(Candidates(matcher, linker, tables, tables.chart), matcher, matcher.verdict_)


def _doubts(linker: Linker) -> list[list[tuple[int, ...]]]:
    """The open pairs on each side of the threshold, the nearest to it first."""
    records, known = linker.scorer.records, linker.known
    pairs = linker.scorer.candidates.pairs(sample_of(records.sizes[0]))
    pairs = pairs[~(known.agree(pairs) | known.differ(pairs))]
    leads = linker.log_odds(pairs) - linker.threshold if len(pairs) else np.empty(0)
    order = np.argsort(np.abs(leads), kind="stable")
    rows, is_match = pairs[order] - [0, records.offset], leads[order] >= 0
    return [[*map(tuple, rows[side][:_MOST_DOUBTS].tolist())] for side in (is_match, ~is_match)]
