"""The routes that ask questions, take answers and say what they taught."""

from typing import Annotated

from fastapi import APIRouter, Path

from nearwise.io.answer_file import ConflictError, Judgement
from nearwise.serve import schemas
from nearwise.serve.dataset import Dataset, Fit
from nearwise.serve.teaching import Teaching

_SAME = {
    2: {"same": True, "different": False, "skip": None},
    3: {"first": True, "second": True, "skip": None},
}


def teach_routes(dataset: Dataset, teaching: Teaching | None) -> APIRouter:
    router = APIRouter()

    def taught() -> Teaching:
        if teaching is None:
            raise ConflictError("This kind of model does not learn from answers here.")
        return teaching

    def turn(rows: tuple[int, ...]) -> schemas.Turn:
        question = [side.shown([row])[0] for side, row in zip(dataset.sides, rows, strict=False)]
        return schemas.Turn(question=question, status=status())

    @router.get("/status")
    def status() -> schemas.Status:
        """Count the answers, and give the latest verdict."""
        if teaching is None:
            return schemas.Status(has_model=True, verdict=_verdict(dataset.start))
        answers, learned = teaching.file.answers, teaching.learned
        return schemas.Status(
            n_answers=len(answers),
            kinds=teaching.kinds,
            fitting=learned.answers != answers,
            has_model=learned.fit.model is not None,
            verdict=_verdict(learned.fit),
            history=list(learned.history),
            problem=learned.problem,
        )

    @router.get("/question")
    def question(kind: schemas.Kind | None = None) -> schemas.Turn:
        """Give the next question."""
        return turn(taught().ask(kind))

    @router.post("/answers")
    def answer(given: schemas.Answer) -> schemas.Turn:
        """Write an answer to the disk, and then give the next question. The refit runs behind."""
        taught().tell(_judgement(dataset, given))
        return turn(taught().ask())

    @router.delete("/answers/{number}")
    def undo(number: Annotated[int, Path(ge=1)]) -> schemas.Turn:
        """Take back the last answer, by its number from 1, and give its question again."""
        row, *others = taught().undo(number).rows
        return turn((row, *sorted(others)))  # As it was asked, and not as it was answered.

    return router


def _judgement(dataset: Dataset, given: schemas.Answer) -> Judgement:
    rows = [side.number(name) for side, name in zip(dataset.sides, given.ids, strict=False)]
    if given.answer not in (meanings := _SAME[len(rows)]):
        raise ValueError(f"The answer about {len(rows)} rows is one of {', '.join(meanings)}.")
    if dataset.searched is dataset.inputs.rows and len(set(rows)) < len(rows):
        raise ValueError("The rows of a question must all be different.")
    if given.answer == "second":
        rows[1:] = rows[:0:-1]
    return Judgement(tuple(rows), meanings[given.answer])


def _verdict(fit: Fit) -> schemas.Verdict | None:
    if fit.verdict and fit.verdict.n_held_out:
        return schemas.Verdict.model_validate(fit.verdict, from_attributes=True)
    return None
