"""What the API takes and gives. The OpenAPI page is made from these."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from nearwise.io.answer_file import Kind

MOST_NEIGHBOURS, LONGEST_TEXT = 100, 20_000  # They bound the work of one request.

Text = Annotated[str, Field(max_length=LONGEST_TEXT)]
Form = Literal["id", "text", "cells", "vector", "image"]
Distance = Literal["learned", "plain"]
Measure = Literal["distance", "similarity", "probability"]
Asking = Literal["pairs", "triplets", "doubts"]
Mark = Literal["right", "wrong"]
Place = tuple[float, float]


def _told(description: str, default: Any = ..., **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: int | Text | None = _told(
        "The id of a served row, or its number from 0 if the rows have no ids.", None
    )
    text: Text | None = _told("A new text. In a table, it fills the first column of text.", None)
    cells: dict[Text, FiniteFloat | Text | None] | None = _told(
        "A new row, by its columns' names. Its neighbours are found by the cells that it has.", None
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
    distance: Distance = _told(
        "Which distance to use. Until something is learned, the two are the same.", "learned"
    )


class PredictQuery(Query):
    coverage: float | None = _told(
        "Add a range that holds this share of the true values. A predictor of classes adds those "
        "that it cannot rule out.",
        None,
        gt=0,
        lt=1,
    )


class Row(BaseModel):
    id: str
    cells: dict[str, str] = _told("The row's cells as the file has them.")
    is_cut: bool = _told("Whether a very wide or long row was cut short. /row gives all of it.")
    label: str | None = _told("The row's target, if there is one.")
    image: str | None = _told("The path of a small copy, if the row is an image.")


class Reason(BaseModel):
    name: str = _told("A column, a word, or a part of an image.")
    weight: float = _told(
        "How much it contributes to the rows' similarity. For a match, this is what it adds to "
        "the log-odds."
    )


class Neighbour(Row):
    score: float = _told("The distance, similarity or probability, as the result's measure says.")
    why: list[Reason] = _told(
        "The reasons why the row is near, with the strongest first. It is empty without explain."
    )
    place: Place = _told("The row's position on the map of the same distance.")
    excerpt: str | None = _told("With explain, the part of a long text that suits a new one.", None)
    mark: Mark | None = _told("How this result was marked for this text, if it was.", None)


class Neighbours(BaseModel):
    measure: Measure
    query: Row | None = _told("The query itself, if it is a served row.")
    place: Place = _told("The query's position on the map of the same distance.")
    neighbours: list[Neighbour] = _told(
        "The neighbours, with the nearest first, and without the query itself."
    )
    gaps: list[str] = _told(
        "The columns that a new row lacks, which are left out of its distances."
    )
    notes: list[str] = _told("A sentence about each cell of a new row that could not be used.")
    marked_wrong: list[str] = _told("The ids of the documents that were marked wrong for a text.")


class Matches(BaseModel):
    threshold: float = _told("Two rows match if their probability is at least this.")
    matches: list[Neighbour] = _told("The likeliest matches. Each score is a probability.")


class Evidence(Row):
    weight: float


class Prediction(BaseModel):
    prediction: str | float
    probability: float | None = _told(
        "The probability of the predicted class. For a distance, it is the share of the "
        "neighbours that have that class.",
        None,
    )
    interval: tuple[float, float] | None = _told(
        "The range of the prediction, if a coverage was given.", None
    )
    classes: list[str] | None = _told(
        "The classes that a predictor cannot rule out, if a coverage was given.", None
    )
    n_half: int | None = _told(
        "With explain, how few of a predictor's training rows carry half of the weight.", None
    )
    far: bool | None = _told("Whether the row is unlike all the known ones.", None)
    evidence: list[Evidence] = _told("With explain, the rows behind the prediction.", [])
    notes: list[str] = _told("Sentences about the cells that were left out or filled in.", [])


class Point(BaseModel):
    id: str
    place: Place
    label: str | None
    image: str | None


class FormField(BaseModel):
    name: str = _told("A column that a query's cells may name.")
    shown_as: str = _told("Its name in the served file, which a saved model may spell otherwise.")
    kind: str | None = _told("What it holds, such as a number, a date, a category or a text.")
    choices: list[str] = _told("The known values of a category.")


class Predicting(BaseModel):
    takes_coverage: bool
    can_explain: bool


class About(BaseModel):
    title: str
    files: list[str] = _told("The name of each served table.")
    n_rows: int
    forms: list[Form] = _told("The fields that a query may hold.")
    columns: list[str] = _told("The columns that a query's cells may name.")
    fields: list[FormField] = _told("The same columns, as a form would ask for them.")
    ignored: list[list[str]] = _told("For each table, the columns that no distance uses.")
    paired: dict[str, str] = _told(
        "For each column of a second table, the one of the first that it is compared with."
    )
    target: str | None
    predicts: Predicting | None = _told("What /predict can give. It is null without a target.")
    are_texts: bool = _told("Whether a row is nothing but a text.")
    matches: bool = _told("Whether the rows are records to match.")
    searches_itself: bool = _told("It is false if neighbours come from a second table.")
    answers_file: str | None = _told(
        "The file that answers are saved in. It is null if the model takes no answers."
    )
    marks_file: str | None = _told(
        "The file that marked results are saved in. It is null if the model takes no marks."
    )


class Verdict(BaseModel):
    outcome: Literal["helped", "no_evidence", "harmed"]
    sentence: str
    measure: str
    plain_metric: str
    baseline: float
    score: float
    interval: tuple[float, float] = _told(
        "The 95% confidence interval of the learned distance's score minus the plain one's."
    )
    n_held_out: int


class Progress(BaseModel):
    n_answers: int
    baseline: float
    score: float


class Change(BaseModel):
    n_answers: int = _told("How many of the last answers it is about.")
    n_added: int
    n_removed: int


class MatchCount(BaseModel):
    n_matches: int = _told("The pairs of rows that match.")
    summary: str
    n_doubtful: int = _told("The entities whose weakest match is under 90% sure, and unanswered.")
    change: Change | None = _told("What the last answers did to the matches.")


class Status(BaseModel):
    n_answers: int = _told("The number of answers in the file, without the skipped questions.", 0)
    n_skipped: int = 0
    n_marks: int = _told("The number of marked search results.", 0)
    n_missing: int | None = _told(
        "While there is no verdict, the fewest further answers that could give one.", None
    )
    matches: MatchCount | None = _told("For records, what the latest matcher finds.", None)
    kinds: list[Kind] = _told("The kinds of question that may be asked. A file holds one kind.", [])
    fitting: bool = _told(
        "Whether the distance is still being fitted to the latest answers.", False
    )
    has_model: bool = _told("Whether there is a model to download.")
    verdict: Verdict | None = _told(
        "The verdict, which is the result of testing the learned distance against the plain one "
        "on answers that it did not learn from. It is null until there are enough answers for "
        "that."
    )
    history: list[Progress] = _told("The verdicts so far.", [])
    problem: str | None = _told("Why the last fit failed, if it did.", None)


class Answer(BaseModel):
    model_config = ConfigDict(extra="forbid")

    ids: list[int | Text] = _told("The rows of the question.", min_length=2, max_length=3)
    answer: Literal["same", "different", "first", "second", "skip"] = _told(
        "For three rows, which of the last two is nearer to the one before them."
    )


class PlacedRow(Row):
    table: int = _told("0 for the first table, and 1 for the second.")


class Turn(BaseModel):
    question: list[Row] = _told(
        "The next question's two or three rows, or none if no question is left."
    )
    probability: float | None = _told("For a doubt, how likely the two rows are to match.", None)
    others: list[PlacedRow] = _told("For a doubt, some other rows of their entity.", [])
    status: Status


class Marked(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: Text = _told("The query.")
    id: int | Text = _told("One of the served documents.")
    mark: Mark | None = _told("Whether it answers the query, or null to take a mark back.")


class ReviewedRow(PlacedRow):
    number: int = _told("Its position. The rows of a second table follow those of the first.")
    is_member: bool = _told("Whether it is in the entity under review.")


class ReviewTurn(BaseModel):
    run: str = _told("It names the entities under review, and changes when they do.")
    case: list[ReviewedRow] = _told(
        "A drawn row, and then the rows to compare it with. It is empty if no case is left."
    )
    n_reviewed: int
    n_advised: int
    precision: tuple[float, float, float] = _told("The estimate, and its 95% interval.")
    recall: tuple[float, float, float] = _told("The estimate, and its 95% interval.")
    file: str = _told("The file that the answers are saved in.")


class ReviewAnswer(BaseModel):
    model_config = ConfigDict(extra="forbid")

    run: Text = _told("That of the case.")
    row: int = _told("The number of the drawn row.")
    same: list[int] | None = _told(
        "The numbers of the rows that are the same thing as it, or null to skip the case.",
        max_length=MOST_NEIGHBOURS,
    )


class Health(BaseModel):
    status: Literal["ok"]
    n_rows: int


class Refusal(BaseModel):
    detail: str = _told("What was wrong with the request, whose status is 400 or more.")
