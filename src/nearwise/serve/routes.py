"""The routes that search, predict, match and teach."""

from collections.abc import Callable
from typing import Annotated

from fastapi import FastAPI, Path, Response
from fastapi import Query as Parameter

from nearwise.core.notices import quiet
from nearwise.io.answer_file import ConflictError, Judgement
from nearwise.serve import schemas
from nearwise.serve.dataset import Dataset
from nearwise.serve.rankings import Found, Ranking
from nearwise.serve.rows import Rows
from nearwise.serve.teaching import Fit, Teaching

_SAME = {
    2: {"same": True, "different": False, "skip": None},
    3: {"first": True, "second": True, "skip": None},
}


def add_query_routes(app: FastAPI, dataset: Dataset, latest: Callable[[], Fit]) -> None:
    inputs = dataset.inputs

    @app.post("/search")
    @quiet()
    def search(query: schemas.SearchQuery) -> schemas.Neighbours:
        """List the rows that are nearest to a query."""
        ranking, asked = _ranking(dataset, latest(), query.distance), inputs.asked(query)
        found = ranking.nearest(asked, query.k, explain=query.explain)
        return schemas.Neighbours(
            measure=ranking.measure,
            query=None if asked.row is None else inputs.rows.shown([asked.row])[0],
            place=found.places[0],
            neighbours=_neighbours(dataset.searched, found),
        )

    @app.post("/predict")
    @quiet()
    def predict(query: schemas.PredictQuery) -> schemas.Prediction:
        """Predict a query's target. Without k, a metric asks 3 rows for a class, and else 5."""
        if dataset.predict is None:
            raise ConflictError(
                "There is no target to predict. Start the server with target=COL, or with a "
                "model that has one."
            )
        return dataset.predict(latest(), inputs.asked(query), query)

    @app.post("/match")
    @quiet()
    def match(query: schemas.Query) -> schemas.Matches:
        """List the records that stand for the same thing as a query."""
        if not dataset.matches:
            raise ConflictError(
                "This server was not started for matching records. Start it with two tables, or "
                "with match=True."
            )
        fit = latest()
        found = fit.ranking.nearest(inputs.asked(query), query.k, explain=query.explain)
        rows, threshold = _neighbours(dataset.searched, found), fit.model.threshold_
        return schemas.Matches(
            threshold=threshold, matches=[r for r in rows if r.score >= threshold]
        )


def add_browsing_routes(app: FastAPI, dataset: Dataset, latest: Callable[[], Fit]) -> None:
    rows = dataset.inputs.rows

    @app.get("/rows")
    def find_rows(
        containing: Annotated[str, Parameter(max_length=200)] = "",
        k: Annotated[int, Parameter(ge=1, le=schemas.MOST_NEIGHBOURS)] = 8,
    ) -> list[schemas.Row]:
        """List rows whose id or cells hold a text, whatever its case."""
        return rows.shown(rows.containing(containing, k))

    @app.get("/map")
    def draw_map(distance: schemas.Distance = "learned") -> list[schemas.Point]:
        """Place a sample of the rows in a plane, by classical scaling."""
        chart = _ranking(dataset, latest(), distance).chart
        points = zip(rows.heads(chart.rows), chart.points, strict=True)
        return [schemas.Point(**head, place=place) for head, place in points]

    @app.get("/images/{row}", response_class=Response)
    def image(row: int) -> Response:
        """Give a small JPEG copy of a served image, by its number."""
        return Response(rows.thumbnail(row), media_type="image/jpeg")


def _ranking(dataset: Dataset, fit: Fit, distance: schemas.Distance) -> Ranking:
    return dataset.plain if distance == "plain" else fit.ranking


def _neighbours(searched: Rows, found: Found) -> list[schemas.Neighbour]:
    fields = searched.shown(found.rows), found.scores.tolist(), found.reasons, found.places[1:]
    return [
        schemas.Neighbour(**dict(row), score=score, why=why, place=place)
        for row, score, why, place in zip(*fields, strict=True)
    ]


def add_teach_routes(app: FastAPI, dataset: Dataset, teaching: Teaching | None) -> None:
    def taught() -> Teaching:
        if teaching is None:
            raise ConflictError("This kind of model does not learn from answers here.")
        return teaching

    def turn(rows: tuple[int, ...]) -> schemas.Turn:
        question = [side.shown([row])[0] for side, row in zip(dataset.sides, rows, strict=False)]
        return schemas.Turn(question=question, status=status())

    @app.get("/status")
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

    @app.get("/question")
    def question(kind: schemas.Kind | None = None) -> schemas.Turn:
        """Give the next question."""
        return turn(taught().ask(kind))

    @app.post("/answers")
    def answer(given: schemas.Answer) -> schemas.Turn:
        """Write an answer to the disk, and then give the next question. The refit runs behind."""
        taught().tell(_judgement(dataset, given))
        return turn(taught().ask())

    @app.delete("/answers/{number}")
    def undo(number: Annotated[int, Path(ge=1)]) -> schemas.Turn:
        """Take back the last answer, by its number from 1, and give its question again."""
        row, *others = taught().undo(number).rows
        return turn((row, *sorted(others)))  # As it was asked, and not as it was answered.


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
