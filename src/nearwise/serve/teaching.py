"""Questions and answers in front, and the refit behind them."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from nearwise.core.notices import quiet
from nearwise.io import answer_file
from nearwise.io.answer_file import AnswerFile, ConflictError, Judgement, Judgements, Kind, judged
from nearwise.io.source import MatchSource, TableSource
from nearwise.jobs.match.matcher import Matcher
from nearwise.jobs.metric.few_answers import learn_from_answers, narrowed
from nearwise.judge.verdict import Verdict
from nearwise.serve.rankings import Run, Space, Tables, reasons_for
from nearwise.serve.rows import Inputs
from nearwise.serve.schemas import Progress
from nearwise.use.questions import Questions


class Fit(NamedTuple):
    ranking: Any
    """A `Ranking`, of the class that its teacher makes."""
    model: Any = None
    verdict: Verdict | None = None
    questions: Any = None
    """If it can be taught, `Questions` that follow it and have no answers."""


class MetricTeacher:
    """Learns a linear map after the `steps`, which give the coordinates of the `start`."""

    kinds: tuple[Kind, ...] = "pairs", "triplets"

    def __init__(
        self, inputs: Inputs, start: Fit, steps: list[Any], source: TableSource, seed: int
    ) -> None:
        self._inputs, self._source, self._seed = inputs, source, seed
        self._start = "plain" if start.model is None else "given model"
        self._steps, self._Z = narrowed(steps, start.ranking.E)
        self._is_taught = source.are_taught(inputs.rows.names)
        self.questions = Questions(self._Z, random_state=seed).follow(start.ranking.E)

    def resume(self, answers: Judgements) -> None:
        """A given model that does not say what it learned from may have learned from these."""
        if self._start != "plain" and self._source.taught_rows is None:
            self._is_taught[[row for answer in answers for row in answer.rows]] = True

    def fit(self, answers: Judgements, run: Run) -> Fit:
        y = answer_file.as_supervision(judged(answers), len(self._Z))
        new = y.subset(~self._is_taught[y.index].all(axis=1))
        learner, verdict = learn_from_answers(self._Z, y, new, self._start, self._seed, run)
        model, E = make_pipeline(*self._steps, learner), learner.transform(self._Z)
        known = np.flatnonzero(self._is_taught & (self._source.taught_rows is None))
        self._source.with_taught(self._inputs.rows.names, np.append(y.index, known)).attach(model)
        space = Space(E, model.transform, reasons_for(model, self._inputs), run=run)
        return Fit(space, model, verdict, copy.copy(self.questions).follow(E))


class MatchTeacher:
    """Fits copies of the `matcher`."""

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
        matcher = run(partial(clone(self._matcher).fit, to=right), left, y)
        self._source.attach(matcher)
        questions = copy.copy(self._questions).follow(matcher)
        return Fit(self._tables.ranked_by(matcher), matcher, matcher.verdict_, questions)


Teacher = MetricTeacher | MatchTeacher


class Learned(NamedTuple):
    fit: Fit
    answers: Judgements = ()
    """Those that the last fit was given."""
    history: tuple[Progress, ...] = ()
    problem: str | None = None


class Teaching:
    """A refit replaces `learned` whole, so a request reads it once and needs no lock."""

    def __init__(self, teacher: Teacher, start: Fit, file: AnswerFile, run: Run) -> None:
        self.file, self.learned = file, Learned(start)
        self._teacher, self._start, self._run = teacher, start, run
        self._lock = threading.Lock()  # over the file
        self._fitter = ThreadPoolExecutor(1, "nearwise-refit")
        self._fitter.submit(self._refit)

    @property
    def kinds(self) -> list[Kind]:
        return [self.file.kind] if self.file.kind else list(self._teacher.kinds)

    def ask(self, kind: Kind | None = None) -> tuple[int, ...]:
        """The rows of the next question, or none. It goes by the latest fit, and waits for none."""
        with self._lock, quiet():
            self._check_kind(kind := kind or self.kinds[0])
            return self._questions(kind).ask() or ()

    def tell(self, answer: Judgement) -> None:
        """Returns once the answer is on the disk."""
        with self._lock:
            self._check_kind(answer.kind)
            drawn = self._questions(answer.kind).stands_for(*answer.rows[:2])
            self.file.add(answer._replace(stands_for=drawn))
        self._fitter.submit(self._refit)

    def undo(self, number: int) -> Judgement:
        """The `number`, from 1, keeps a repeated request from taking back two answers."""
        with self._lock:
            if number != (count := len(self.file.answers)):
                raise ConflictError(f"Only the last answer can be undone, and there are {count}.")
            answer = self.file.undo()
        self._fitter.submit(self._refit)
        return answer

    def settled(self) -> Learned:
        """Wait until the fit has every answer so far."""
        self._fitter.submit(self._refit).result()
        return self.learned

    def close(self) -> None:
        self._fitter.shutdown(wait=False, cancel_futures=True)

    def _questions(self, kind: Kind) -> Questions:
        return answer_file.resumed(self.learned.fit.questions, self.file.answers, kind)

    def _check_kind(self, kind: Kind) -> None:
        if kind not in self.kinds:
            raise ConflictError(f"{self.file.path} takes {self.kinds[0]}, and not {kind}.")

    def _refit(self) -> None:
        """Answers that came during one fit share the next."""
        answers, (fit, before, history, problem) = self.file.answers, self.learned
        if not judged(answers):
            fit, problem = self._start, None
        elif problem or judged(answers) != judged(before):
            try:
                with quiet():
                    fit, problem = self._teacher.fit(answers, self._run), None
            except Exception as error:  # Whatever it is, the page must say it, and answers go on.
                problem = str(error) or type(error).__name__
        history = tuple(step for step in history if step.n_answers < len(answers))
        verdict = None if problem or fit is self._start else fit.verdict
        if verdict and verdict.n_held_out:
            step = Progress(n_answers=len(answers), baseline=verdict.baseline, score=verdict.score)
            history += (step,)
        self.learned = Learned(fit, answers, history, problem)
