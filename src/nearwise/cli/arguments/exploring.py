"""The commands that work on a table with or without a model."""

from pathlib import Path

from nearwise.cli.arguments import flags
from nearwise.cli.arguments.flags import argument, command, option, switch
from nearwise.core.locations import classes_in
from nearwise.encode.tables.reading import UNSET, Reading

MAP_NAMES = {name.lower(): name for name in [*classes_in("nearwise.learn.maps"), "PCA", "TSNE"]}

_MODEL = option("MODEL", "Measure distances with this saved model, not the plain way.", "--model")
_MATCH = switch("--match", "Look for rows of one table that describe the same thing.")


@command
class Cluster:
    """Group the rows into clusters, and describe each cluster.

    With --pairs, rows that were judged the same share a cluster, and rows that were judged
    different are kept apart. Unless you give --model, a distance is also learned from those pairs.
    """

    data: Path = flags.DATA
    n_clusters: int = option(
        "N", "Make this many clusters.", "--clusters", "-k", min=1, default=flags.REQUIRED
    )
    pairs: Path | None = flags.PAIRS_FILE
    model: Path | None = _MODEL
    id_column: str | None = flags.ID
    ignore: list[str] | None = flags.IGNORE
    keep: list[str] | None = flags.KEEP
    seed: int = flags.SEED
    output: Path | None = flags.OUTPUT
    save_model: Path | None = option(
        "FILE", "Save the distance that was learned from --pairs to this file."
    )
    as_json: bool = flags.AS_JSON
    reading: Reading = UNSET


@command
class Match:
    """Find duplicates in one table or in several, or matching rows in two.

    Rows that describe the same thing, such as one customer or one product, get the same number in
    the column 'entity'. No labels are needed. With judged --pairs, the matching also learns from
    them, and is tested on some that it did not learn from.

    \b
    nearwise match customers.csv -o entities.csv
    nearwise match ours.csv theirs.csv --one-to-one -o links.csv
    nearwise match crm.csv shop.csv mail.csv -o entities.csv --merged customers.csv
    nearwise match customers.csv --id id --model m.nw --previous entities.csv -o entities.csv
    """

    left: Path = argument("LEFT", "The table of records.")
    right: Path | None = flags.RIGHT
    more: list[Path] | None = argument(
        "MORE...", "Further tables. All are then matched as the sources of one.", default=None
    )
    output: Path = flags.output(
        "OUT",
        "Write the result to this .csv, .tsv, .xlsx or .parquet file. For Parquet tables, which "
        "may be larger than memory, a name with no dot gives a folder of Parquet files.",
    )
    pairs: Path | None = flags.PAIRS_FILE
    id_column: str | None = flags.ID
    right_id: str | None = flags.RIGHT_ID
    one_to_one: bool = switch(
        "--one-to-one", "Match each row with at most one row of the other table."
    )
    must_agree: list[str] | None = option(
        "COL", "Never match rows that differ in this column. The option may be repeated."
    )
    identifier: list[str] | None = option(
        "COL",
        "Match the rows that have the same value here, unless it is a placeholder. The option may "
        "be repeated.",
    )
    source: str | None = option(
        "COL", "This column says where each row came from. For several files, it is added."
    )
    one_per_source: bool = switch(
        "--one-per-source", "Give an entity at most one row from each source."
    )
    previous: Path | None = option("OUT", "Keep the entity numbers of this earlier result.")
    merged: Path | None = option("FILE", "Also write one merged row for each entity.")
    prefer_source: list[str] | None = option(
        "NAME", "In a merged row, prefer this source's values. Repeat it for the next best."
    )
    latest: str | None = option(
        "COL", "In a merged row, prefer the values of the latest row by this column."
    )
    review: Path | None = option(
        "FILE",
        "Then show 50 drawn entities to check, and estimate the precision and the recall. The "
        "answers are saved in this file.",
    )
    threshold: float | None = option(
        "P", "Match two rows if their probability is at least this.", min=0, max=1
    )
    model: Path | None = option("FILE", "Use this saved model, and do not fit one.")
    save_model: Path | None = option("FILE", "Fit a new model, and save it to this file.")
    column: list[str] | None = flags.COLUMN_PAIRS
    ignore: list[str] | None = flags.IGNORE
    keep: list[str] | None = flags.KEEP
    report: Path | None = option(
        "PAGE.html", "Also write a report that shows the least certain entities and pairs."
    )
    time_budget: float | None = flags.TIME_BUDGET
    scheduler: str | None = option("ADDRESS", "Do the work on this Dask cluster.")
    seed: int = flags.SEED
    as_json: bool = flags.AS_JSON
    reading: Reading = UNSET

    @property
    def paths(self) -> list[Path]:
        return [self.left, *filter(None, [self.right]), *(self.more or [])]


@command
class Ask:
    """Ask you whether pairs of rows are alike, and save your answers.

    Each answer is saved at once, so you can stop, and run the command again to continue. Give the
    file of answers to 'fit', 'cluster' or 'match' as --pairs. With two tables or --match, the
    question is whether two rows describe the same thing.
    """

    data: Path = flags.DATA
    right: Path | None = flags.RIGHT
    answers: Path = option(
        "FILE",
        "Add the answers to this CSV file.",
        "--answers",
        "--output",
        "-o",
        default=flags.REQUIRED,
    )
    count: int | None = option("N", "Stop after this many questions.", "--count", "-n", min=1)
    match: bool = _MATCH
    model: Path | None = _MODEL
    id_column: str | None = flags.ID
    right_id: str | None = flags.RIGHT_ID
    column: list[str] | None = flags.COLUMN_PAIRS
    ignore: list[str] | None = flags.IGNORE
    keep: list[str] | None = flags.KEEP
    seed: int = flags.SEED
    reading: Reading = UNSET


@command
class Serve:
    """Explore the rows and teach the distance in a web page.

    The page shows each row's neighbours and a map of all rows. It also asks you which rows are
    alike, and learns from your answers. The same address serves a JSON API. This command needs the
    extra 'serve'.
    """

    data: Path = argument(
        "DATA", "A table, a .txt file with a text on each line, or a folder of images."
    )
    right: Path | None = flags.RIGHT
    model: Path | None = option("MODEL", "Start from this saved model.", "--model")
    answers: Path | None = option(
        "FILE",
        "Add the answers to this CSV file. By default it is in the current folder, and has "
        "DATA's name with the ending .answers.csv, or .marks.csv for a search.",
    )
    port: int = option(
        "N", "Listen on this port. With 0, any free port is used.", min=0, max=65535, default=8000
    )
    host: str = option(
        "ADDRESS",
        "Listen on this address. If other machines can reach it, add --token.",
        default="127.0.0.1",
    )
    token: str | None = option(
        "SECRET", "Refuse every request that lacks this secret.", envvar="NEARWISE_TOKEN"
    )
    target: str | None = option("COL", "Predict this column, and colour the map by it.")
    task: flags.Task = flags.TASK
    match: bool = _MATCH
    search: bool = switch(
        "--search", "Search the rows as documents, and learn from results that you mark."
    )
    id_column: str | None = flags.ID
    right_id: str | None = flags.RIGHT_ID
    column: list[str] | None = flags.COLUMN_PAIRS
    ignore: list[str] | None = flags.IGNORE
    keep: list[str] | None = flags.KEEP
    encoder: str | None = flags.ENCODER
    seed: int = flags.SEED
    reading: Reading = UNSET


@command
class Embed:
    """Place the rows on a map, so that similar rows lie close together.

    DATA is an ordinary table, a folder of images, or a square table of distances such as a mileage
    chart. The method tsne keeps each row beside its neighbours, and so shows clusters best.

    \b
    nearwise embed flowers.csv --target species --plot map.png
    """

    data: Path = flags.DATA
    method: str = option("NAME", f"Use this method: {', '.join(MAP_NAMES)}.", default="mds")
    model: Path | None = _MODEL
    encoder: str | None = flags.ENCODER
    plot: Path | None = option("PICTURE", "Draw the map in this .png, .svg or .pdf file.")
    dim: int = option("N", "Give the map this many dimensions.", min=1, default=2)
    neighbors: int | None = option(
        "N",
        "Join each row to this many neighbours, in a method that builds a graph.",
        "--neighbors",
        "-k",
        min=1,
    )
    landmarks: int | None = option(
        "N", "To save time, map this many rows first and place the rest by them.", min=2
    )
    target: str | None = option(
        "COL", "Colour the map by this column, and leave it out of the distances."
    )
    distances: bool = switch(
        "--distances", "Read DATA as a table of distances. Most are recognised without this."
    )
    scale: bool | None = option(
        None,
        "Divide each column by its standard deviation, or do not. By default this is done if "
        "those differ widely.",
    )
    id_column: str | None = flags.ID
    ignore: list[str] | None = flags.IGNORE
    keep: list[str] | None = flags.KEEP
    seed: int = flags.SEED
    output: Path | None = flags.OUTPUT
    as_json: bool = flags.AS_JSON
    reading: Reading = UNSET
