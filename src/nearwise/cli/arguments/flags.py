"""The arguments and options that several commands share."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, dataclass_transform

import typer

Kind = TypeVar("Kind", bound=type)
SEARCH = "Options for queries and documents"


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(field,))
def command(kind: Kind) -> Kind:
    """The class's fields are the command's arguments, and its docstring is the help."""
    dataclass(kw_only=True, frozen=True, eq=False, repr=False)(kind)
    return kind


def argument(metavar: str, text: str) -> Any:
    return typer.Argument(metavar=metavar, help=text, show_default=False)


def option(metavar: str | None, text: str, *names: str, section: str = "", **rules: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=section, **rules)


def switch(name: str, text: str, section: str = "") -> Any:
    return option(None, text, name, section=section)


def output(metavar: str, text: str) -> Any:
    return option(metavar, text, "--output", "-o")


Data = Annotated[
    Path, argument("DATA", "The table to read: a CSV, TSV, Excel, JSON, Parquet or NumPy file.")
]
ModelPath = Annotated[Path, argument("MODEL", "The model file that 'nearwise fit' saved.")]
Right = Annotated[
    Path | None, argument("RIGHT", "A second table, whose rows are matched with the first's.")
]

Target = Annotated[
    list[str] | None,
    option(
        "COL",
        "This column holds the classes or numbers to predict. Give its name, or its number from 0. "
        "Repeat the option to predict several columns of numbers.",
    ),
]
PairsFile = Annotated[
    Path | None,
    option(
        "FILE",
        "Read judged pairs from this file. Each line names two rows, and then says same or "
        "different. 'nearwise ask' writes such a file.",
        "--pairs",
    ),
]
TripletsFile = Annotated[
    Path | None,
    option(
        "FILE",
        "Read comparisons from this file. Each line names three rows, of which the first is more "
        "like the second than like the third.",
        "--triplets",
    ),
]
Task = Annotated[
    Literal["auto", "classes", "real", "tags"],
    option(
        None,
        "Say whether the target holds classes, real numbers, or lists of tags that are separated "
        "by commas, semicolons or bars. With auto, the cells decide between classes and numbers.",
    ),
]
KeepCase = Annotated[bool, switch("--keep-case", "Treat labels such as a and A as two classes.")]

Id = Annotated[
    str | None,
    option("COL", "This column names each row. Without it, rows are numbered from 0.", "--id"),
]
ModelId = Annotated[
    str | None,
    option("COL", "This column names each row. By default it is the one used in the fit.", "--id"),
]
RightId = Annotated[
    str | None, option("COL", "This column names each row of RIGHT, if it differs from --id.")
]
ColumnPairs = Annotated[
    list[str] | None,
    option(
        "LEFT=RIGHT",
        "Compare this column of the first table with that column of the second. The option may be "
        "repeated.",
    ),
]
Ignore = Annotated[
    list[str] | None, option("COL", "Leave this column out. The option may be repeated.")
]
Keep = Annotated[
    list[str] | None,
    option("COL", "Use this column even if it looks like an id. The option may be repeated."),
]
Encoder = Annotated[
    str | None,
    option(
        "NAME",
        "Turn texts or images into vectors with this pretrained model, given as a Hugging Face "
        "name or a folder. By default, texts are compared by their words and letters, and images "
        "by their pixels.",
    ),
]

Dim = Annotated[int | None, option("N", "Give the learned space this many dimensions.", min=1)]
TimeBudget = Annotated[
    float | None, option("SECONDS", "Stop learning after about this long, with the best so far.")
]
Seed = Annotated[int, option("N", "Make the random choices from this seed.", min=0, max=2**32 - 1)]

TESTING = "Options for testing"
NewClasses = Annotated[
    bool,
    switch(
        "--new-classes",
        "Hold out whole classes, to test the distance on classes that it did not learn from.",
        TESTING,
    ),
]
Group = Annotated[
    str | None,
    option(
        "COL",
        "Rows with the same value in this column belong together, as one patient's visits do. They "
        "are never split between learning and testing.",
        section=TESTING,
    ),
]
Time = Annotated[
    str | None,
    option(
        "COL",
        "Order the rows by this column, learn from the earlier ones, and test on the later ones.",
        section=TESTING,
    ),
]
Weight = Annotated[
    str | None, option("COL", "This column says how much each row counts.", section=TESTING)
]
Measure = Annotated[
    str | None,
    option(
        "NAME",
        "Score the distances by this measure, such as accuracy, P@1 (how often the nearest row has "
        "the right class) or MAP@R (how early all rows of the right class are found).",
        section=TESTING,
    ),
]

LinksFile = Annotated[
    Path | None,
    option(
        "FILE",
        "This file says which documents answer which queries. Each line names a query and a "
        "document, and may add a grade of relevance.",
        "--links",
        section=SEARCH,
    ),
]
QueryColumn = Annotated[
    str | None, option("COL", "This column holds the questions.", section=SEARCH)
]
DocumentColumn = Annotated[
    str | None, option("COL", "This column holds the answers or documents.", section=SEARCH)
]

Output = Annotated[
    Path | None, output("OUT", "Write the result to this .csv, .tsv, .xlsx or .parquet file.")
]
AsJson = Annotated[bool, switch("--json", "Print the result as JSON.")]
