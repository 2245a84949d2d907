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
from jinja2 import Environment, PackageLoader

from nearwise.io.answer_file import ConflictError
from nearwise.io.source import save_model
from nearwise.serve import routes, schemas
from nearwise.serve.dataset import Dataset
from nearwise.serve.guards import LARGEST_BODY, Guard, refusal
from nearwise.serve.reviewing import Reviewing, add_review_routes
from nearwise.serve.rows import NotFoundError
from nearwise.serve.teaching import Fit, Learned, Teaching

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
    title: str,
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
    _add_general_routes(app, title, dataset, teaching)
    routes.add_browsing_routes(app, dataset, latest)
    routes.add_teach_routes(app, dataset, teaching)
    if review_file and dataset.matches:
        add_review_routes(app, Reviewing(dataset, latest, review_file))
    app.get("/", include_in_schema=False)(lambda: FileResponse(_STATIC / "index.html"))
    app.get("/docs", include_in_schema=False)(lambda: _reference_page(app))
    mimetypes.add_type("text/javascript", ".js")  # Windows may say that it is plain text.
    app.mount("/static", StaticFiles(directory=_STATIC))
    for kind in *_STATUSES, RequestValidationError:
        app.add_exception_handler(kind, partial(_refuse, reword))
    app.add_middleware(Guard, token=token)
    return app


def _add_general_routes(
    app: FastAPI, title: str, dataset: Dataset, teaching: Teaching | None
) -> None:
    inputs = dataset.inputs

    @app.get("/health")
    async def health() -> schemas.Health:
        """Say that the server is ready."""
        return schemas.Health(status="ok", n_rows=len(inputs.rows))

    @app.get("/about")
    def about() -> schemas.About:
        """Describe the served rows, and the queries that they take."""
        return schemas.About(
            title=title,
            n_rows=len(inputs.rows),
            forms=inputs.forms,
            columns=inputs.columns,
            target=None if inputs.rows.labels is None else str(inputs.rows.labels.name),
            are_texts=bool(inputs.texts),
            matches=dataset.matches,
            searches_itself=dataset.searched is inputs.rows,
            answers_file=str(teaching.file.path) if teaching else None,
        )

    @app.get("/model", response_class=Response)
    def download() -> Response:
        """Give the model file, once it has learned from every answer so far."""
        fit, _, _, problem = teaching.settled() if teaching else Learned(dataset.start)
        if problem or fit.model is None:
            raise ConflictError(problem or "Nothing has been learned yet. Answer a question first.")
        with TemporaryDirectory() as folder:
            save_model(fit.model, path := Path(folder, "model.nw"))
            headers = {"Content-Disposition": f'attachment; filename="{path.name}"'}
            return Response(path.read_bytes(), 200, headers, "application/octet-stream")


def _reference_page(app: FastAPI) -> HTMLResponse:
    """The page about the API. FastAPI's own would load its scripts from another site."""
    templates = Environment(loader=PackageLoader("nearwise", "serve"), autoescape=True)
    return HTMLResponse(templates.get_template("reference.html").render(app.openapi()))


def _refuse(reword: Callable[[str], str], _: Request, error: Exception) -> Response:
    """One sentence, where FastAPI would send the whole request back."""
    if not isinstance(error, RequestValidationError):
        status = next(code for kind, code in _STATUSES.items() if isinstance(error, kind))
        return refusal(status, reword(str(error)))
    fault = error.errors()[0]
    field = ".".join(part for part in fault["loc"][1:3] if isinstance(part, str))[:80]
    message = fault["msg"].removeprefix("Value error, ")
    return refusal(422, f"In {field or 'the request'}: {message}.")
