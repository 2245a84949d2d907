"""The commands that learn a model, or test one."""

from pathlib import Path

from nearwise.cli.arguments import flags
from nearwise.cli.arguments.flags import SEARCH, argument, command, option, switch
from nearwise.core.locations import classes_in
from nearwise.encode.tables.reading import UNSET, Reading

METHOD_NAMES = [
    "auto",
    *map(str.lower, classes_in("nearwise.learn.metrics")),
    "diagonalmmc",
    "energy",
    "multimetriclmnn",
]
_LARGE = "Options for large fits"


@command
class Demo:
    """Try nearwise on sample data that comes with it.

    This learns a distance between 20,000 images of letters, and lists the nearest neighbours of
    one. It downloads nothing, and leaves no model behind.
    """


@command
class Inspect:
    """Show how a table is read, before you learn from it.

    This prints the separator and the header that were found, the first rows, and how each column
    would be used. If a guess is wrong, correct it with the options for reading files, which the
    other commands take too.
    """

    data: Path = flags.DATA
    target: list[str] | None = flags.TARGET
    id_column: str | None = flags.ID
    ignore: list[str] | None = flags.IGNORE
    keep: list[str] | None = flags.KEEP
    model: Path | None = option("MODEL", "Read the table as this model's own was read.", "--model")
    as_json: bool = flags.AS_JSON
    reading: Reading = UNSET


@command
class Fit:
    """Learn a distance, test it, and save it as a model.

    Say what to learn from with --target, --pairs or --triplets. Several methods are tried, and the
    best is tested on held-out rows, which it did not learn from. The result says whether it beats
    the plain distance, which uses no learning. If none does, the plain distance is saved. With
    nothing to learn from, the distance comes from the rows alone, and is not tested.

    Given queries and their documents, or a table with columns named question and answer, this
    learns to rank documents for 'nearwise search'.

    \b
    nearwise fit flowers.csv --target species -o flowers.nw
    nearwise fit sales.csv --target price --predictor -o price.nw
    nearwise fit faq.csv -o faq.nw
    """

    data: Path = argument(
        "DATA",
        "The data to learn from: a table, a folder of Parquet files, a folder of images with any "
        "classes as subfolders, or a file of search queries.",
    )
    output: Path = flags.output("MODEL", "Save the model to this file, such as model.nw.")
    target: list[str] | None = flags.TARGET
    pairs: Path | None = flags.PAIRS_FILE
    triplets: Path | None = flags.TRIPLETS_FILE
    id_column: str | None = flags.ID
    ignore: list[str] | None = flags.IGNORE
    keep: list[str] | None = flags.KEEP
    method: str | None = option(
        "NAME",
        f"Use this method: {', '.join(METHOD_NAMES)}. Put kernel- before a name for its "
        "nonlinear form. The default is auto, which tries several, or siamese for images.",
    )
    predictor: bool = switch(
        "--predictor",
        "Learn to predict the target as accurately as possible, for 'nearwise predict'. Such a "
        "model cannot be exported.",
    )
    bend: bool = switch(
        "--bend",
        "Allow a model that passes each column through a learned curve. It may be more "
        "accurate, but cannot be exported.",
    )
    false_accept_rate: float | None = option(
        "SHARE",
        "Also choose a threshold for 'nearwise verify', which calls this share of the different "
        "pairs alike, such as 0.01.",
    )
    dim: int | None = flags.DIM
    time_budget: float | None = flags.TIME_BUDGET
    new_classes: bool = flags.NEW_CLASSES
    task: flags.Task = flags.TASK
    keep_case: bool = flags.KEEP_CASE
    seed: int = flags.SEED
    report: Path | None = option("PAGE.html", "Also write a report with pictures to this file.")
    device: str | None = option(
        "NAME", "Learn on this PyTorch device, such as cuda.", section=_LARGE
    )
    scheduler: str | None = option(
        "ADDRESS",
        "Choose the method on a sample, and then fit it to all rows on this Dask cluster.",
        section=_LARGE,
    )
    checkpoint: Path | None = option(
        "FOLDER",
        "Save the progress in this folder, so that an interrupted fit can resume.",
        section=_LARGE,
    )
    group: str | None = flags.GROUP
    time: str | None = flags.TIME
    weight: str | None = flags.WEIGHT
    measure: str | None = flags.MEASURE
    encoder: str | None = flags.ENCODER
    documents: Path | None = option(
        "DOCS", "Learn to search the texts or vectors in this file.", section=SEARCH
    )
    links: Path | None = flags.LINKS_FILE
    query_column: str | None = flags.QUERY_COLUMN
    document_column: str | None = flags.DOCUMENT_COLUMN
    grade_column: str | None = flags.GRADE_COLUMN
    reindex: bool = switch(
        "--reindex",
        "Change the documents' vectors as well as the queries'. This usually gains more, but "
        "an existing index must be built again.",
        SEARCH,
    )
    new_documents: bool = switch(
        "--new-documents",
        "Choose the method that does best on documents that no training query was linked to.",
        SEARCH,
    )
    no_votes: bool = switch(
        "--no-votes",
        "Store no queries in the model, which may then be shared without revealing them.",
        SEARCH,
    )
    as_json: bool = flags.AS_JSON
    reading: Reading = UNSET


@command
class Compare:
    """Score every method that 'fit' would try, and save nothing.

    The methods and the plain distances, which use no learning, are all scored on rows that they
    did not learn from. A star marks the one that 'nearwise fit' would choose.
    """

    data: Path = flags.DATA
    target: list[str] | None = flags.TARGET
    pairs: Path | None = flags.PAIRS_FILE
    triplets: Path | None = flags.TRIPLETS_FILE
    id_column: str | None = flags.ID
    ignore: list[str] | None = flags.IGNORE
    keep: list[str] | None = flags.KEEP
    dim: int | None = flags.DIM
    time_budget: float | None = flags.TIME_BUDGET
    new_classes: bool = flags.NEW_CLASSES
    task: flags.Task = flags.TASK
    keep_case: bool = flags.KEEP_CASE
    seed: int = flags.SEED
    group: str | None = flags.GROUP
    time: str | None = flags.TIME
    weight: str | None = flags.WEIGHT
    measure: str | None = flags.MEASURE
    encoder: str | None = flags.ENCODER
    as_json: bool = flags.AS_JSON
    reading: Reading = UNSET


@command
class Evaluate:
    """Test a saved model on test rows of your own.

    Each row of the --test file looks for its neighbours in DATA. The result says whether the model
    beats the plain distance, which uses no learning. Any --pairs or --triplets name rows of the
    test file. A matcher links the test file to DATA, or finds its duplicates if the two are the
    same file, and is tested on --pairs or on a --target that names each row's entity.
    """

    model: Path = flags.MODEL_PATH
    data: Path = argument("DATA", "The rows to search, with their targets, or the documents.")
    test: Path = option(
        "FILE",
        "Test on these rows or queries, which the model has not seen.",
        default=flags.REQUIRED,
    )
    target: list[str] | None = flags.TARGET
    pairs: Path | None = flags.PAIRS_FILE
    triplets: Path | None = flags.TRIPLETS_FILE
    id_column: str | None = flags.MODEL_ID
    group: str | None = flags.GROUP
    weight: str | None = flags.WEIGHT
    measure: str | None = flags.MEASURE
    links: Path | None = flags.LINKS_FILE
    query_column: str | None = flags.QUERY_COLUMN
    document_column: str | None = flags.DOCUMENT_COLUMN
    grade_column: str | None = flags.GRADE_COLUMN
    as_json: bool = flags.AS_JSON
    reading: Reading = UNSET
