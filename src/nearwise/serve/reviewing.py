"""The review of drawn entities, which are always those of the latest matcher."""

import threading
from collections.abc import Callable
from pathlib import Path

from fastapi import FastAPI

from nearwise.core.notices import quiet
from nearwise.io.answer_file import ConflictError
from nearwise.io.review_file import ReviewFile
from nearwise.jobs.match.review import USUAL_COUNT, Review
from nearwise.serve import schemas
from nearwise.serve.dataset import Dataset
from nearwise.serve.teachers import Fit


class Reviewing:
    def __init__(self, dataset: Dataset, latest: Callable[[], Fit], path: Path) -> None:
        self._row, self._latest, self._path = dataset.placed, latest, path
        self._lock = threading.Lock()
        self._held: tuple[Fit, ReviewFile] | None = None

    def _file(self) -> ReviewFile:
        fit = self._latest()
        if self._held is None or self._held[0] is not fit:
            tables = fit.ranking.tables
            with quiet():
                review = Review(fit.model, tables.left, to=tables.right)
                self._held = fit, ReviewFile(self._path, review, lambda row: self._row(row).id)
        return self._held[1]

    def turn(self, answer: schemas.ReviewAnswer | None = None) -> schemas.ReviewTurn:
        with self._lock:
            review = (file := self._file()).review
            if answer and answer.run != review.fingerprint:
                raise ConflictError("The entities have changed meanwhile. Reload the page.")
            if answer:
                file.tell(answer.row, answer.same)
            case, accuracy = review.ask(), review.accuracy()
        numbers = [case.row, *case.others.tolist()] if case else []
        members = [True, *case.is_member.tolist()] if case else []
        return schemas.ReviewTurn(
            run=review.fingerprint,
            case=[
                schemas.ReviewedRow(**dict(self._row(row)), number=row, is_member=is_member)
                for row, is_member in zip(numbers, members, strict=True)
            ],
            n_reviewed=accuracy.n_reviewed,
            n_advised=USUAL_COUNT,
            precision=accuracy.precision,
            recall=accuracy.recall,
            file=str(self._path),
        )


def add_review_routes(app: FastAPI, reviewing: Reviewing) -> None:
    @app.get("/review")
    def next_case() -> schemas.ReviewTurn:
        """Give the next case of the review of entities, and the accuracy so far."""
        return reviewing.turn()

    @app.post("/review")
    def answer_case(given: schemas.ReviewAnswer) -> schemas.ReviewTurn:
        """Write the answer to a case to the disk, and then give the next one."""
        return reviewing.turn(given)
