"""The commands that put a saved model to use."""

from pathlib import Path

from nearwise.cli.arguments import flags
from nearwise.cli.arguments.flags import argument, command, option, switch
from nearwise.encode.tables.reading import UNSET, Reading


@command
class Transform:
    """Write each row's coordinates in the learned space.

    The Euclidean distance between two rows of coordinates is the learned distance, so any other
    tool can search or cluster them.
    """

    model: Path = flags.MODEL_PATH
    data: Path = argument("DATA", "The rows to transform.")
    output: Path = flags.output(
        "OUT", "Write them to this .csv, .tsv, .xlsx, .parquet or .npy file."
    )
    id_column: str | None = flags.MODEL_ID
    as_json: bool = flags.AS_JSON
    reading: Reading = UNSET


@command
class Neighbors:
    """List the nearest rows, under a learned distance or with no model.

    Give either --row, for one row of DATA, or --query, for each row of another file. With no
    MODEL, the distance comes from the rows alone, and is not tested. DATA may then be a table,
    texts or a folder of images.

    \b
    nearwise neighbors flowers.csv --row 0
    nearwise neighbors flowers.nw flowers.csv --row 0 --explain
    """

    model: Path = argument("[MODEL]", "Any model that 'nearwise fit' saved.")
    data: Path | None = argument("DATA", "The rows to search.", default=None)
    row: str | None = option(
        "ID",
        "List the neighbours of this row of DATA. Give its id, or its number from 0 if the "
        "rows have no ids.",
    )
    query: Path | None = option("FILE", "List the neighbours of each row of this file.")
    k: int = option("N", "List this many neighbours.", "-k", min=1, default=5)
    explain: bool = switch("--explain", "Show how much each column adds to each distance.")
    show: list[str] | None = option(
        "COL", "Also list this column of DATA. The option may be repeated."
    )
    id_column: str | None = flags.MODEL_ID
    ignore: list[str] | None = flags.IGNORE
    keep: list[str] | None = flags.KEEP
    encoder: str | None = flags.ENCODER
    output: Path | None = flags.OUTPUT
    as_json: bool = flags.AS_JSON
    reading: Reading = UNSET


@command
class Search:
    """List the documents that best answer a question.

    DOCS is a folder of text, Markdown, HTML and PDF files, or a file of texts or vectors. With no
    model, documents are ranked by their words and spellings, or by the --encoder that you name. A
    model from 'nearwise fit' ranks better. It holds no documents, so DOCS may have changed since.

    \b
    nearwise search handbook/ "How many days of leave do I get?"
    nearwise search faq.nw faq.csv "Where is my parcel?"
    """

    words: list[str] = argument(
        "[MODEL] DOCS [QUESTION]",
        "Any model that 'nearwise fit' saved, the documents, and the question in quotes.",
    )
    query: Path | None = option("FILE", "Answer each query of this file, instead of one question.")
    k: int = option("N", "List this many documents.", "-k", min=1, default=10)
    encoder: str | None = option(
        "NAME",
        "With no MODEL, also compare meanings by this pretrained model, such as "
        "sentence-transformers/all-MiniLM-L6-v2.",
    )
    id_column: str | None = flags.MODEL_ID
    query_column: str | None = flags.QUERY_COLUMN
    document_column: str | None = flags.DOCUMENT_COLUMN
    grade_column: str | None = flags.GRADE_COLUMN
    output: Path | None = flags.OUTPUT
    as_json: bool = flags.AS_JSON
    reading: Reading = UNSET


@command
class Predict:
    """Predict the target of new rows from similar known rows.

    A model that was fitted with --predictor holds all that it needs. Any other model looks for
    neighbours in DATA. In the result, the column 'far' marks the rows that are unlike all known
    ones, whose predictions are less reliable.

    \b
    nearwise predict price.nw sales.csv --query new.csv --interval 0.9
    """

    model: Path = flags.MODEL_PATH
    data: Path | None = argument(
        "DATA",
        "The rows whose target is known. A model that was fitted with --predictor needs them "
        "only for --explain and --why.",
        default=None,
    )
    query: Path = option("FILE", "Predict the rows of this file.", default=flags.REQUIRED)
    k: int | None = option(
        "N",
        "Use this many neighbours: by default 3 for classes and 5 for numbers. For a model "
        "that was fitted with --predictor, it is how many rows --explain names, by default 3.",
        "-k",
        min=1,
    )
    interval: float | None = option(
        "SHARE",
        "Add a range to each predicted number that holds this share of the true values, such "
        "as 0.9. A predictor of classes adds those that it cannot rule out.",
    )
    explain: bool = switch("--explain", "Add the rows of DATA that each prediction rests on.")
    why: bool = switch(
        "--why", "Say what each column added or took away. It needs a predictor, and DATA."
    )
    target: list[str] | None = flags.TARGET
    id_column: str | None = flags.MODEL_ID
    output: Path | None = flags.OUTPUT
    as_json: bool = flags.AS_JSON
    reading: Reading = UNSET


@command
class Verify:
    """Say whether the two rows of each pair are alike, such as two photographs of one person.

    The model comes from 'nearwise fit --false-accept-rate'. In the result, 'margin' is how far
    within its threshold a pair lies.

    \b
    nearwise verify faces.nw visitors --pairs claims.csv
    """

    model: Path = flags.MODEL_PATH
    data: Path = argument("DATA", "The rows or images that the pairs name.")
    pairs: Path = option(
        "FILE", "Each line of this file names two rows of DATA.", default=flags.REQUIRED
    )
    id_column: str | None = flags.MODEL_ID
    output: Path | None = flags.OUTPUT
    as_json: bool = flags.AS_JSON
    reading: Reading = UNSET


@command
class Export:
    """Write a model in a format that other tools read.

    The name of the output chooses the format: .npz for NumPy, .onnx for ONNX, or .faiss for FAISS.
    A search model can also be written as a folder for sentence-transformers. Nonlinear models
    cannot be exported.
    """

    model: Path = flags.MODEL_PATH
    data: Path | None = argument(
        "DATA",
        "The rows on which to check an ONNX or FAISS file. A FAISS index holds them.",
        default=None,
    )
    output: Path = flags.output("OUT", "Write this .npz, .onnx or .faiss file, or this folder.")
    as_json: bool = flags.AS_JSON
    reading: Reading = UNSET
