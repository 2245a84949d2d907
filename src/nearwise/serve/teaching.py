"""Questions and answers in front, and the refit behind them."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from nearwise.core.notices import quiet
from nearwise.io import answer_file
from nearwise.io.answer_file import AnswerFile, ConflictError, Judgement, Judgements, Kind, judged
from nearwise.jobs.match.candidates import pair_keys
from nearwise.serve.curve import Curve
from nearwise.serve.rankings import Run
from nearwise.serve.schemas import Change, Progress
from nearwise.serve.teachers import Fit, Teacher
from nearwise.use.questions import Questions

_RECENT = 5  # answers. A single one often changes nothing, though the matches have not settled.


class Learned(NamedTuple):
    fit: Fit
    answers: Judgements = ()
    """Those that the last fit was given."""
    history: tuple[Progress, ...] = ()
    problem: str | None = None
    change: Change | None = None


class Teaching:
    """A refit replaces `learned` whole, so a request reads it once and needs no lock."""

    def __init__(
        self, teacher: Teacher, start: Fit, file: AnswerFile, curve: Curve, run: Run
    ) -> None:
        self.teacher, self.file, self.learned = teacher, file, Learned(start)
        self._start, self._curve, self._run = start, curve, run
        self._earlier: dict[int, np.ndarray] = {}  # the matches, by the number of answers
        self._lock = threading.Lock()  # over the file
        self._fitter = ThreadPoolExecutor(1, "nearwise-refit")
        self._fitter.submit(self._refit)

    @property
    def kinds(self) -> list[Kind]:
        return [self.file.kind] if self.file.kind else list(self.teacher.kinds)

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
                raise ConflictError(
                    f"Only the last answer can be undone, and there are {count}, with any skips."
                )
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
        answers, (fit, before, _, problem, _) = self.file.answers, self.learned
        if not (given := judged(answers)):
            fit, problem = self._start, None
        elif problem or given != judged(before):
            try:
                with quiet():
                    fit, problem = self.teacher.fit(answers, self._run), None
            except Exception as error:  # Whatever it is, the page must say it, and answers go on.
                problem = str(error) or type(error).__name__
        history = self._curve.up_to(given, None if problem else fit.verdict)
        change = None if problem else self._change(fit, len(given))
        self.learned = Learned(fit, answers, history, problem, change)

    def _change(self, fit: Fit, count: int) -> Change | None:
        """What the last few answers did to the matches."""
        if not (count and fit.matched and self._start.matched):
            return None
        first, now = (
            pair_keys(*own.linkage.links.pairs.T) for own in (self._start.matched, fit.matched)
        )
        earlier = self._earlier | {0: first}
        since = max(own for own in earlier if own <= max(count - _RECENT, 0))
        self._earlier = {own: earlier[own] for own in earlier if since <= own < count} | {
            count: now
        }
        n_kept = int(np.isin(now, earlier[since]).sum())
        return Change(
            n_answers=count - since,
            n_added=len(now) - n_kept,
            n_removed=len(earlier[since]) - n_kept,
        )
