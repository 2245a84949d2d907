"""The routes that take answers and marks, and say what those have taught."""

from typing import Annotated

import numpy as np
from fastapi import FastAPI, Path

from nearwise.io.answer_file import ConflictError, Judgement, Judgements, judged
from nearwise.jobs.match.candidates import pair_keys
from nearwise.jobs.match.linking import Scored
from nearwise.serve import schemas
from nearwise.serve.dataset import Dataset
from nearwise.serve.matches import Matched
from nearwise.serve.teachers import Fit
from nearwise.serve.teaching import Learned, Teaching

_SAME = {
    2: {"same": True, "different": False, "skip": None},
    3: {"first": True, "second": True, "skip": None},
}
_SURE = 0.9  # A match with a lower probability is counted as doubtful.
_MOST_OTHERS = 6  # rows of a doubtful entity, beside the two in question


def add_teach_routes(
    app: FastAPI, dataset: Dataset, teaching: Teaching | None, files: list[str]
) -> None:
    def taught() -> Teaching:
        if teaching is None:
            raise ConflictError("This kind of model does not learn from answers here.")
        return teaching

    def turn(rows: tuple[int, ...]) -> schemas.Turn:
        question = [side.shown([row])[0] for side, row in zip(dataset.sides, rows, strict=False)]
        return schemas.Turn(question=question, status=status())

    def doubt() -> schemas.Turn:
        if (matched := taught().learned.fit.matched) is None:
            raise ConflictError("Only records to match have doubtful entities.")
        pairs, chances = _open_doubts(dataset, matched, taught().file.answers)
        if not len(pairs):
            return turn(())
        entities, pair = matched.linkage.entities, pairs[0]
        others = np.setdiff1d(np.flatnonzero(entities == entities[pair[0]]), pair)
        result = turn(tuple(pair - _shift(dataset)))
        result.probability = float(chances[0])
        result.others = [dataset.placed(row) for row in others[:_MOST_OTHERS]]
        return result

    @app.get("/status")
    def status() -> schemas.Status:
        """Count the answers and the matches, and give the latest verdict."""
        if teaching is None:
            n_marks = len(dataset.marking.file.marks) if dataset.marking else 0
            return schemas.Status(has_model=True, n_marks=n_marks, verdict=_verdict(dataset.start))
        answers, learned = teaching.file.answers, teaching.learned
        n_answers, verdict = len(judged(answers)), _verdict(learned.fit)
        # Answers that the fit has not yet seen may be the ones that it lacked.
        n_unseen = max(n_answers - len(judged(learned.answers)), 0)
        n_missing = max(max(teaching.teacher.n_missing(learned.answers), 1) - n_unseen, 0)
        return schemas.Status(
            n_answers=n_answers,
            n_skipped=len(answers) - n_answers,
            n_missing=None if verdict else n_missing,
            matches=_count(dataset, learned, answers, files),
            kinds=teaching.kinds,
            fitting=learned.answers != answers,
            has_model=learned.fit.model is not None,
            verdict=verdict,
            history=list(learned.history),
            problem=learned.problem,
        )

    @app.get("/question")
    def question(kind: schemas.Asking | None = None) -> schemas.Turn:
        """Give the next question. Doubts are the weakest matches of the least sure entities."""
        return doubt() if kind == "doubts" else turn(taught().ask(kind))

    @app.post("/answers")
    def answer(given: schemas.Answer, doubts: bool = False) -> schemas.Turn:
        """Write an answer to the disk, and then give the next question or doubt."""
        taught().tell(_judgement(dataset, given))
        return question("doubts" if doubts and dataset.matches else None)

    @app.delete("/answers/{number}")
    def undo(number: Annotated[int, Path(ge=1)]) -> schemas.Turn:
        """Take back the last answer or skip, by its number from 1, and give its question again."""
        row, *others = taught().undo(number).rows
        return turn((row, *sorted(others)))  # As it was asked, and not as it was answered.

    @app.post("/marks")
    def mark(given: schemas.Marked) -> schemas.Status:
        """Mark a search result as right or wrong. That is saved, and counts at once."""
        if dataset.marking is None:
            raise ConflictError(
                "Only a search of documents takes marks. Start the server with search=True, or "
                "with a search model that stores its queries."
            )
        if not (text := given.text.strip()):
            raise ValueError("The text is empty.")
        is_right = None if given.mark is None else given.mark == "right"
        dataset.marking.set(text, dataset.searched.number(given.id), is_right)
        return status()


def _shift(dataset: Dataset) -> np.ndarray:
    """From the rows of a question to their numbers among all rows."""
    first = dataset.inputs.rows
    return np.array([0, 0 if dataset.searched is first else len(first)])


def _open_doubts(dataset: Dataset, matched: Matched, answers: Judgements) -> Scored:
    """Without those that were answered since the fit, and those that nothing could change."""
    asked = np.array([answer.rows for answer in answers], int).reshape(-1, 2) + _shift(dataset)
    pairs, chances = matched.doubts
    return matched.doubts.take(~np.isin(pair_keys(*pairs.T), pair_keys(*asked.T)) & (chances < 1))


def _count(
    dataset: Dataset, learned: Learned, answers: Judgements, files: list[str]
) -> schemas.MatchCount | None:
    if (matched := learned.fit.matched) is None:
        return None
    sizes = [len(side) for side in dataset.sides[: len(files)]]
    return schemas.MatchCount(
        n_matches=len(matched.linkage.links.pairs),
        summary=matched.linkage.summary(sizes, files),
        n_doubtful=int(np.sum(_open_doubts(dataset, matched, answers).scores < _SURE)),
        change=learned.change,
    )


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
