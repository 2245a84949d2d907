"""What the API takes and gives. The OpenAPI page is made from these."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

MOST_NEIGHBOURS, LONGEST_TEXT = 100, 20_000

Text = Annotated[str, Field(max_length=LONGEST_TEXT)]
Form = Literal["id", "text", "cells", "vector", "image"]
Distance = Literal["learned", "plain"]
Kind = Literal["pairs", "triplets"]
Place = tuple[float, float]


def _told(description: str, default: Any = ..., **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: int | Text | None = _told("A served row: its id, or else its number from 0.", None)
    text: Text | None = _told("A new text. In a table, it fills the first column of text.", None)
    cells: dict[Text, FiniteFloat | Text | None] | None = _told(
        "A new row, by its columns' names. A column that is left out is empty.", None
    )
    vector: list[FiniteFloat] | None = _told("A new row, if all its cells are numbers.", None)
    image: str | None = _told("A new PNG, JPEG or WebP image, in base64.", None)
    k: int = _told("How many rows to list.", 5, ge=1, le=MOST_NEIGHBOURS)
    explain: bool = _told("Say why each row is near.", False)

    @property
    def forms(self) -> list[str]:
        return [form for form in get_args(Form) if getattr(self, form) is not None]

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if len(self.forms) != 1:
            raise ValueError("Give exactly one of id, text, cells, vector and image")
        return self


class SearchQuery(Query):
    distance: Distance = _told("Until something is learned, the two are the same.", "learned")


class PredictQuery(Query):
    coverage: float | None = _told(
        "For a real target, add a range that holds this share of true values.", None, gt=0, lt=1
    )


class Row(BaseModel):
    id: str
    cells: dict[str, str] = _told("As the file has them, with long ones cut short.")
    label: str | None = _told("The row's target, if there is one.")
    image: str | None = _told("The path of a small copy, if the row is an image.")


class Reason(BaseModel):
    name: str = _told("A column, a word, or a part of an image.")
    weight: float = _told(
        "Its share in the nearness or, for a match, what it adds to the log-odds."
    )


class Neighbour(Row):
    score: float = _told("In the result's measure.")
    why: list[Reason] = _told("The weightiest first. It is empty without explain.")
    place: Place = _told("On the map of the same distance.")


class Neighbours(BaseModel):
    measure: Literal["distance", "similarity", "probability"]
    query: Row | None = _told("If the query is a served row.")
    place: Place = _told("Of the query, on the map of the same distance.")
    neighbours: list[Neighbour] = _told("The nearest first, without the query itself.")


class Matches(BaseModel):
    threshold: float = _told("The probability from which a pair is a match.")
    matches: list[Neighbour] = _told("Each score is a probability.")


class Evidence(Row):
    weight: float


class Prediction(BaseModel):
    prediction: str | float
    probability: float | None = _told("Of a class. For a metric, its share of the votes.", None)
    interval: tuple[float, float] | None = _told("If a coverage was given.", None)
    far: bool | None = _told("For a predictor, whether the row is unlike all that it knows.", None)
    evidence: list[Evidence] = _told("With explain, the rows behind the prediction.", [])


class Point(BaseModel):
    id: str
    place: Place
    label: str | None
    image: str | None


class About(BaseModel):
    title: str
    n_rows: int
    forms: list[Form] = _told("What a query may hold.")
    columns: list[str] = _told("Those that a query's cells may name.")
    target: str | None
    are_texts: bool = _told("Whether a row is nothing but a text.")
    matches: bool = _told("Whether the rows are records to match.")
    searches_itself: bool = _told("It is false if neighbours come from a second table.")
    answers_file: str | None = _told("It is null if the model cannot be taught here.")


class Verdict(BaseModel):
    outcome: Literal["helped", "no_evidence", "harmed"]
    sentence: str
    measure: str
    plain_metric: str
    baseline: float
    score: float
    interval: tuple[float, float] = _told("The 95% interval of the score less the baseline.")
    n_held_out: int


class Progress(BaseModel):
    n_answers: int
    baseline: float
    score: float


class Status(BaseModel):
    n_answers: int = _told("In the file, with the skipped questions.", 0)
    kinds: list[Kind] = _told("Of the questions that may be asked. A file holds one kind.", [])
    fitting: bool = _told("Whether the learned distance still lacks some answers.", False)
    has_model: bool = _told("Whether there is a model to download.")
    verdict: Verdict | None = _told("It is null until there are answers enough to hold some out.")
    history: list[Progress] = _told("The verdicts since the server started.", [])
    problem: str | None = _told("Why the last fit failed, if it did.", None)


class Answer(BaseModel):
    model_config = ConfigDict(extra="forbid")

    ids: list[int | Text] = _told("The rows of the question.", min_length=2, max_length=3)
    answer: Literal["same", "different", "first", "second", "skip"] = _told(
        "For three rows, which of the last two is nearer to the one before them."
    )


class Turn(BaseModel):
    question: list[Row] = _told("Two rows or three, or none if no question is left.")
    status: Status


class Health(BaseModel):
    status: Literal["ok"]
    n_rows: int


class Refusal(BaseModel):
    detail: str = _told("What was wrong with the request, whose status is 400 or more.")
