"""The application: its routes, its page and its errors."""

import mimetypes
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.staticfiles import StaticFiles

from nearwise.io.answer_file import ConflictError
from nearwise.io.source import save_model
from nearwise.serve import routes, schemas
from nearwise.serve.about import about_of
from nearwise.serve.dataset import Dataset
from nearwise.serve.guards import LARGEST_BODY, Guard, refusal
from nearwise.serve.reference import examples_for, reference_page
from nearwise.serve.reviewing import Reviewing, add_review_routes
from nearwise.serve.rows import NotFoundError
from nearwise.serve.teach_routes import add_teach_routes
from nearwise.serve.teachers import Fit
from nearwise.serve.teaching import Learned, Teaching

_STATIC = Path(__file__).with_name("static")
_STATUSES = {
    NotFoundError: 404,
    ConflictError: 409,
    ValueError: 422,
    OSError: 500,
    MemoryError: 500,
}
_DESCRIPTION = (
    f"Requests and results are JSON. A request holds at most {LARGEST_BODY:,} bytes, and a query "
    "holds exactly one of id, text, cells, vector and image."
)


def create_app(
    files: list[str],
    dataset: Dataset,
    teaching: Teaching | None,
    token: str | None,
    reword: Callable[[str], str] = str,
    review_file: Path | None = None,
) -> FastAPI:
    """`reword` turns the parameters that an error names into the command's options."""
    app = FastAPI(
        title="nearwise",
        version=version("nearwise"),
        description=_DESCRIPTION,
        docs_url=None,
        redoc_url=None,
        responses={"4XX": {"model": schemas.Refusal}},
    )

    def latest() -> Fit:
        return teaching.learned.fit if teaching else dataset.start

    routes.add_query_routes(app, dataset, latest)
    _add_general_routes(app, files, dataset, teaching)
    routes.add_browsing_routes(app, dataset, latest)
    add_teach_routes(app, dataset, teaching, files)
    reviewing = Reviewing(dataset, latest, review_file) if review_file and dataset.matches else None
    if reviewing:
        add_review_routes(app, reviewing)

    @app.get("/docs", include_in_schema=False)
    def reference() -> HTMLResponse:
        examples = examples_for(dataset, teaching, reviewing.turn if reviewing else None)
        return HTMLResponse(reference_page(app.openapi(), examples))

    app.get("/", include_in_schema=False)(lambda: FileResponse(_STATIC / "index.html"))
    mimetypes.add_type("text/javascript", ".js")  # Windows may say that it is plain text.
    app.mount("/static", StaticFiles(directory=_STATIC))
    for kind in *_STATUSES, RequestValidationError:
        app.add_exception_handler(kind, partial(_refuse, reword))
    app.add_middleware(Guard, token=token)
    return app


def _add_general_routes(
    app: FastAPI, files: list[str], dataset: Dataset, teaching: Teaching | None
) -> None:
    inputs = dataset.inputs

    @app.get("/health")
    async def health() -> schemas.Health:
        """Say that the server is ready."""
        return schemas.Health(status="ok", n_rows=len(inputs.rows))

    @app.get("/about")
    def about() -> schemas.About:
        """Describe the served rows, and the queries that they take."""
        return about_of(dataset, teaching, files)

    def settled() -> Fit:
        learned = teaching.settled() if teaching else Learned(dataset.start)
        if learned.problem:
            raise ConflictError(learned.problem)
        return learned.fit

    @app.get("/model", response_class=Response)
    def download_model() -> Response:
        """Give the model file, once it has learned from every answer so far."""
        if (model := settled().model) is None:
            raise ConflictError("Nothing has been learned yet. Answer a question first.")
        return _download(partial(save_model, model), "model.nw", "application/octet-stream")

    @app.get("/matches.csv", response_class=Response)
    def download_matches() -> Response:
        """Give the table that the command `match` writes, with every answer so far."""
        if not (dataset.write_matches and (matched := settled().matched)):
            raise ConflictError(routes.NOT_MATCHING)
        return _download(partial(dataset.write_matches, matched.linkage), "matches.csv", "text/csv")


def _download(write: Callable[[Path], None], name: str, media_type: str) -> Response:
    with TemporaryDirectory() as folder:
        write(path := Path(folder, name))
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        return Response(path.read_bytes(), 200, headers, media_type)


def _refuse(reword: Callable[[str], str], request: Request, error: Exception) -> Response:
    """One sentence, where FastAPI would send the whole request back."""
    if not isinstance(error, RequestValidationError):
        status = next(code for kind, code in _STATUSES.items() if isinstance(error, kind))
        return refusal(status, reword(str(error)))
    fault = error.errors()[0]
    if fault["loc"][0] == "body" and "json" not in request.headers.get("content-type", "").lower():
        return refusal(415, "Send JSON, with the header 'Content-Type: application/json'.")
    field = ".".join(part for part in fault["loc"][1:3] if isinstance(part, str))[:80]
    message = fault["msg"].removeprefix("Value error, ")
    return refusal(422, f"In {field or 'the request'}: {message}.")
