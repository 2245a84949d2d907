"""Questions and answers in front, and the refit behind them."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from nearwise.core.notices import quiet
from nearwise.io.answer_file import (
    AnswerFile,
    ConflictError,
    Judgement,
    Judgements,
    Kind,
    judged,
    resumed,
)
from nearwise.serve.dataset import Fit, Run, Teacher
from nearwise.serve.schemas import Progress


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
        return [self.file.kind] if self.file.kind else self._teacher.kinds

    def ask(self, kind: Kind | None = None) -> tuple[int, ...]:
        with self._lock, quiet():
            self._check_kind(kind := kind or self.kinds[0])
            return resumed(self.learned.fit.questions, self.file.answers, kind).ask() or ()

    def tell(self, answer: Judgement) -> None:
        """Returns once the answer is on the disk."""
        with self._lock:
            self._check_kind(answer.kind)
            questions = resumed(self.learned.fit.questions, self.file.answers)
            drawn = questions.stands_for(*answer.rows[:2])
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
