"""The arguments and options that several commands share."""

from dataclasses import MISSING, dataclass, field
from typing import Any, Literal, TypeVar, dataclass_transform

import typer

Kind = TypeVar("Kind", bound=type)
REQUIRED = ...  # Typer's mark for a parameter with no default.
SEARCH = "Options for queries and documents"


@dataclass_transform(kw_only_default=True, frozen_default=True)
def command(kind: Kind) -> Kind:
    """The class's fields are the command's arguments, and its docstring is the help.

    A field keeps its `argument` or `option` as metadata, and takes that one's default.
    """
    for name, info in list(vars(kind).items()):
        if isinstance(info, typer.models.ParameterInfo):
            default: Any = MISSING if info.default is REQUIRED else info.default
            setattr(kind, name, field(default=default, metadata={"typer": info}))
    dataclass(kw_only=True, frozen=True, eq=False, repr=False)(kind)
    return kind


def argument(metavar: str, text: str, default: Any = REQUIRED) -> Any:
    return typer.Argument(default, metavar=metavar, help=text, show_default=False)


def option(
    metavar: str | None,
    text: str,
    *names: str,
    default: Any = None,
    section: str = "",
    **rules: Any,
) -> Any:
    return typer.Option(
        default, *names, metavar=metavar, help=text, rich_help_panel=section, **rules
    )


def switch(name: str, text: str, section: str = "") -> Any:
    return option(None, text, name, default=False, section=section)


def output(metavar: str, text: str, default: Any = REQUIRED) -> Any:
    return option(metavar, text, "--output", "-o", default=default)


DATA = argument("DATA", "The table to read: a CSV, TSV, Excel, JSON, Parquet or NumPy file.")
MODEL_PATH = argument("MODEL", "The model file that 'nearwise fit' saved.")
RIGHT = argument("RIGHT", "A second table, whose rows are matched with the first's.", default=None)

TARGET = option(
    "COL",
    "This column holds the classes or numbers to predict. Give its name, or its number from 0. "
    "Repeat the option to predict several columns of numbers.",
)
PAIRS_FILE = option(
    "FILE",
    "Read judged pairs from this file. Each line names two rows, and then says same or "
    "different. 'nearwise ask' writes such a file.",
    "--pairs",
)
TRIPLETS_FILE = option(
    "FILE",
    "Read comparisons from this file. Each line names three rows, of which the first is more "
    "like the second than like the third.",
    "--triplets",
)
Task = Literal["auto", "classes", "real", "tags"]
TASK = option(
    None,
    "Say whether the target holds classes, real numbers, or lists of tags that are separated "
    "by commas, semicolons or bars. With auto, the cells decide between classes and numbers.",
    default="auto",
)
KEEP_CASE = switch("--keep-case", "Treat labels such as a and A as two classes.")

ID = option("COL", "This column names each row. Without it, rows are numbered from 0.", "--id")
MODEL_ID = option(
    "COL", "This column names each row. By default it is the one used in the fit.", "--id"
)
RIGHT_ID = option("COL", "This column names each row of RIGHT, if it differs from --id.")
COLUMN_PAIRS = option(
    "LEFT=RIGHT",
    "Compare this column of the first table with that column of the second. The option may be "
    "repeated.",
)
IGNORE = option("COL", "Leave this column out. The option may be repeated.")
KEEP = option("COL", "Use this column even if it looks like an id. The option may be repeated.")
ENCODER = option(
    "NAME",
    "Turn texts or images into vectors with this pretrained model, given as a Hugging Face "
    "name or a folder. By default, texts are compared by their words and letters, and images "
    "by their pixels.",
)

DIM = option("N", "Give the learned space this many dimensions.", min=1)
TIME_BUDGET = option("SECONDS", "Stop learning after about this long, with the best so far.")
SEED = option("N", "Make the random choices from this seed.", min=0, max=2**32 - 1, default=0)

TESTING = "Options for testing"
NEW_CLASSES = switch(
    "--new-classes",
    "Hold out whole classes, to test the distance on classes that it did not learn from.",
    TESTING,
)
GROUP = option(
    "COL",
    "Rows with the same value in this column belong together, as one patient's visits do. They "
    "are never split between learning and testing.",
    section=TESTING,
)
TIME = option(
    "COL",
    "Order the rows by this column, learn from the earlier ones, and test on the later ones.",
    section=TESTING,
)
WEIGHT = option("COL", "This column says how much each row counts.", section=TESTING)
MEASURE = option(
    "NAME",
    "Score the distances by this measure, such as accuracy, P@1 (how often the nearest row has "
    "the right class) or MAP@R (how early all rows of the right class are found).",
    section=TESTING,
)

LINKS_FILE = option(
    "FILE",
    "This file says which documents answer which queries. Each line names a query and a "
    "document, and may add a grade of relevance.",
    "--links",
    section=SEARCH,
)
QUERY_COLUMN = option("COL", "This column holds the questions.", section=SEARCH)
DOCUMENT_COLUMN = option("COL", "This column holds the answers or documents.", section=SEARCH)
GRADE_COLUMN = option(
    "COL",
    "This column says how good each answer is, or whether it was clicked. With none, every answer "
    "counts as relevant.",
    section=SEARCH,
)

OUTPUT = output("OUT", "Write the result to this .csv, .tsv, .xlsx or .parquet file.", None)
AS_JSON = switch("--json", "Print the result as JSON.")
