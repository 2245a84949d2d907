"""The page about the API. FastAPI's own would load its scripts from another site."""

from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader

from nearwise.serve.dataset import Dataset
from nearwise.serve.schemas import ReviewTurn
from nearwise.serve.teaching import Teaching

_SHORT = 200  # characters of a cell, which keep an example readable


class Example(NamedTuple):
    path: str
    body: dict[str, Any] | None = None
    remark: str = ""


def reference_page(openapi: dict[str, Any], examples: dict[str, Example]) -> str:
    templates = Environment(loader=PackageLoader("nearwise", "serve"), autoescape=True)
    templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
    return templates.get_template("reference.html").render(openapi, examples=examples)


def examples_for(
    dataset: Dataset, teaching: Teaching | None, review: Callable[[], ReviewTurn] | None
) -> dict[str, Example]:
    """By method and route, about the served rows. None of them teaches anything."""
    first, answers = dataset.inputs.rows.shown([0])[0], teaching.file.answers if teaching else ()
    text = next(filter(None, first.cells.values()), first.id)[:_SHORT]
    asked = zip(dataset.sides, teaching.ask() if teaching else (), strict=False)
    predicted: dict[str, Any] = {"id": first.id}
    if predict := dataset.predict:
        predicted |= {"coverage": 0.9} if predict.takes_coverage else {}
        predicted |= {"explain": predict.can_explain()}
    examples = {
        "post /search": Example("search", {"id": first.id, "k": 3, "explain": True}),
        "post /predict": Example("predict", predicted),
        "post /match": Example("match", {"id": first.id, "explain": True}),
        "get /rows": Example("rows?" + urlencode({"containing": text[:20], "k": 3})),
        "get /row": Example("row?" + urlencode({"id": first.id})),
        "get /images/{row}": Example("images/0"),
        "post /answers": Example(
            "answers",
            {"ids": [side.names.name(row) for side, row in asked] or [0, 1], "answer": "skip"},
            "This adds a skipped question to your answers.",
        ),
        "delete /answers/{number}": Example(
            f"answers/{len(answers) + 1}",
            remark="This takes back the next line that your answers gain, such as the skip above.",
        ),
        "post /marks": Example(
            "marks",
            {"text": "an example", "id": first.id, "mark": None},
            'With "right" or "wrong" in place of null, this adds to your marks.',
        ),
    }
    if review and (turn := review()).case:
        body = {"run": turn.run, "row": turn.case[0].number, "same": None}
        examples["post /review"] = Example("review", body, "This skips a case of your review.")
    return examples
