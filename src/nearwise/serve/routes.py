"""The routes that search, predict and match, and those that show the rows."""

from collections.abc import Callable
from typing import Annotated

from fastapi import FastAPI, Response
from fastapi import Query as Parameter

from nearwise.core.notices import quiet
from nearwise.encode.text.passages import excerpt
from nearwise.io.answer_file import ConflictError
from nearwise.serve import schemas
from nearwise.serve.dataset import Dataset
from nearwise.serve.matches import MatchRanking
from nearwise.serve.queries import Asked
from nearwise.serve.rankings import Found, Space
from nearwise.serve.teachers import Fit

NOT_MATCHING = (
    "This server was not started for matching records. Start it with two tables, or with "
    "match=True."
)
_EXCERPT = 280  # characters, which fill a card
_MARKS: dict[bool | None, schemas.Mark | None] = {True: "right", False: "wrong", None: None}


def add_query_routes(app: FastAPI, dataset: Dataset, latest: Callable[[], Fit]) -> None:
    inputs = dataset.inputs

    @app.post("/search")
    @quiet()
    def search(query: schemas.SearchQuery) -> schemas.Neighbours:
        """List the rows that are nearest to a query."""
        ranking, asked = _ranking(dataset, latest(), query.distance), inputs.asked(query)
        found = ranking.nearest(asked, query.k, explain=query.explain)
        wrong = dataset.marking.wrong_rows(query.text) if dataset.marking and query.text else []
        return schemas.Neighbours(
            measure=ranking.measure,
            query=None if asked.row is None else inputs.rows.whole(asked.row),
            place=found.places[0],
            neighbours=_neighbours(dataset, asked, found, explain=query.explain),
            gaps=[name for name in inputs.columns if name in asked.gaps],
            notes=list(asked.notes),
            marked_wrong=[inputs.rows.names.name(row) for row in wrong],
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
            raise ConflictError(NOT_MATCHING)
        fit, asked = latest(), inputs.asked(query)
        found = fit.ranking.nearest(asked, query.k, explain=query.explain)
        rows, threshold = _neighbours(dataset, asked, found, explain=False), fit.model.threshold_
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
        """List rows that hold all of some words, whatever their case. "#7" finds row 7."""
        return rows.shown(rows.containing(containing.strip(), k))

    @app.get("/row")
    def whole_row(id: str, table: Annotated[int, Parameter(ge=0, le=1)] = 0) -> schemas.Row:
        """Give all the cells of one row. The second of two tables is number 1."""
        return (side := dataset.sides[table]).whole(side.number(id))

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


def _ranking(dataset: Dataset, fit: Fit, distance: schemas.Distance) -> Space | MatchRanking:
    return dataset.plain if distance == "plain" else fit.ranking


def _neighbours(
    dataset: Dataset, asked: Asked, found: Found, *, explain: bool
) -> list[schemas.Neighbour]:
    shown = dataset.searched.shown(found.rows, [own.name for why in found.reasons for own in why])
    fields = shown, found.scores.tolist(), found.reasons, found.places[1:]
    neighbours = [
        schemas.Neighbour(**dict(row), score=score, why=why, place=place)
        for row, score, why, place in zip(*fields, strict=True)
    ]
    if asked.row is not None or not (asked.text and (texts := dataset.inputs.texts)):
        return neighbours
    passages = found.passages or [texts[row] for row in found.rows]
    for own, row, passage in zip(neighbours, found.rows, passages, strict=True):
        if explain and len(texts[row]) > _EXCERPT:
            own.excerpt = excerpt(passage[: schemas.LONGEST_TEXT], asked.text, _EXCERPT)
        if dataset.marking:
            own.mark = _MARKS[dataset.marking.mark_of(asked.text, row)]
    return neighbours
