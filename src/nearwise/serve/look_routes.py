"""The routes that search, predict and match."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Response
from fastapi import Query as Parameter

from nearwise.core.notices import quiet
from nearwise.io.answer_file import ConflictError
from nearwise.serve import schemas
from nearwise.serve.dataset import Dataset, Fit, Found, Ranking
from nearwise.serve.rows import Rows


def query_routes(dataset: Dataset, latest: Callable[[], Fit]) -> APIRouter:
    router, inputs = APIRouter(), dataset.inputs

    @router.post("/search")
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

    @router.post("/predict")
    @quiet()
    def predict(query: schemas.PredictQuery) -> schemas.Prediction:
        """Predict a query's target. Without k, a metric asks 3 rows for a class, and else 5."""
        if dataset.predict is None:
            raise ConflictError(
                "There is no target to predict. Start the server with target=COL, or with a "
                "model that has one."
            )
        return dataset.predict(latest(), inputs.asked(query), query)

    @router.post("/match")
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

    return router


def browsing_routes(dataset: Dataset, latest: Callable[[], Fit]) -> APIRouter:
    router, rows = APIRouter(), dataset.inputs.rows

    @router.get("/rows")
    def find_rows(
        containing: Annotated[str, Parameter(max_length=200)] = "",
        k: Annotated[int, Parameter(ge=1, le=schemas.MOST_NEIGHBOURS)] = 8,
    ) -> list[schemas.Row]:
        """List rows whose id or cells hold a text, whatever its case."""
        return rows.shown(rows.containing(containing, k))

    @router.get("/map")
    def draw_map(distance: schemas.Distance = "learned") -> list[schemas.Point]:
        """Place a sample of the rows in a plane, by classical scaling."""
        chart = _ranking(dataset, latest(), distance).chart
        points = zip(rows.heads(chart.rows), chart.points, strict=True)
        return [schemas.Point(**head, place=place) for head, place in points]

    @router.get("/images/{row}", response_class=Response)
    def image(row: int) -> Response:
        """Give a small JPEG copy of a served image, by its number."""
        return Response(rows.thumbnail(row), media_type="image/jpeg")

    return router


def _ranking(dataset: Dataset, fit: Fit, distance: schemas.Distance) -> Ranking:
    return dataset.plain if distance == "plain" else fit.ranking


def _neighbours(searched: Rows, found: Found) -> list[schemas.Neighbour]:
    lines = searched.shown(found.rows), found.scores.tolist(), found.reasons, found.places[1:]
    return [
        schemas.Neighbour(**dict(row), score=score, why=why, place=place)
        for row, score, why, place in zip(*lines, strict=True)
    ]
