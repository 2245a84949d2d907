"""The commands that work on a table with or without a model."""

from pathlib import Path
from typing import Annotated

from nearwise.cli.arguments import flags
from nearwise.cli.arguments.flags import argument, command, option, switch
from nearwise.core.locations import classes_in
from nearwise.encode.tables.reading import UNSET, Reading

MAP_NAMES = {name.lower(): name for name in [*classes_in("nearwise.learn.maps"), "PCA"]}

_Model = Annotated[
    Path | None,
    option("MODEL", "Measure distances with this saved model, not the plain way.", "--model"),
]
_Match = Annotated[
    bool, switch("--match", "Look for rows of one table that describe the same thing.")
]


@command
class Cluster:
    """Group the rows into clusters, and describe each cluster.

    With --pairs, rows that were judged the same share a cluster, and rows that were judged
    different are kept apart. Unless you give --model, a distance is also learned from those pairs.
    """

    data: flags.Data
    n_clusters: Annotated[int, option("N", "Make this many clusters.", "--clusters", "-k", min=1)]
    pairs: flags.PairsFile = None
    model: _Model = None
    id_column: flags.Id = None
    ignore: flags.Ignore = None
    keep: flags.Keep = None
    seed: flags.Seed = 0
    output: flags.Output = None
    save_model: Annotated[
        Path | None, option("FILE", "Save the distance that was learned from --pairs to this file.")
    ] = None
    as_json: flags.AsJson = False
    reading: Reading = UNSET


@command
class Match:
    """Find duplicates in one table, or matching rows in two.

    Rows that describe the same thing, such as one customer or one product, get the same number in
    the column 'entity'. No labels are needed. With judged --pairs, the matching also learns from
    them, and is tested on some that it did not learn from.

    \b
    nearwise match customers.csv -o entities.csv
    nearwise match ours.csv theirs.csv --one-to-one -o links.csv
    """

    left: Annotated[Path, argument("LEFT", "The table of records.")]
    right: flags.Right = None
    output: Annotated[
        Path, flags.output("OUT", "Write the result to this .csv, .tsv, .xlsx or .parquet file.")
    ]
    pairs: flags.PairsFile = None
    id_column: flags.Id = None
    right_id: flags.RightId = None
    one_to_one: Annotated[
        bool, switch("--one-to-one", "Match each row with at most one row of the other table.")
    ] = False
    threshold: Annotated[
        float | None,
        option("P", "Match two rows if their probability is at least this.", min=0, max=1),
    ] = None
    model: Annotated[
        Path | None,
        option("FILE", "Use this saved model, and do not fit one."),
    ] = None
    save_model: Annotated[
        Path | None, option("FILE", "Fit a new model, and save it to this file.")
    ] = None
    column: flags.ColumnPairs = None
    ignore: flags.Ignore = None
    keep: flags.Keep = None
    report: Annotated[
        Path | None, option("PAGE.html", "Also write a report that shows the least certain pairs.")
    ] = None
    time_budget: flags.TimeBudget = None
    scheduler: Annotated[
        str | None, option("ADDRESS", "Compare the rows on this Dask cluster.")
    ] = None
    seed: flags.Seed = 0
    as_json: flags.AsJson = False
    reading: Reading = UNSET


@command
class Ask:
    """Ask you whether pairs of rows are alike, and save your answers.

    Each answer is saved at once, so you can stop, and run the command again to continue. Give the
    file of answers to 'fit', 'cluster' or 'match' as --pairs. With two tables or --match, the
    question is whether two rows describe the same thing.
    """

    data: flags.Data
    right: flags.Right = None
    answers: Annotated[
        Path, option("FILE", "Add the answers to this CSV file.", "--answers", "--output", "-o")
    ]
    count: Annotated[
        int | None, option("N", "Stop after this many questions.", "--count", "-n", min=1)
    ] = None
    match: _Match = False
    model: _Model = None
    id_column: flags.Id = None
    right_id: flags.RightId = None
    column: flags.ColumnPairs = None
    ignore: flags.Ignore = None
    keep: flags.Keep = None
    seed: flags.Seed = 0
    reading: Reading = UNSET


@command
class Serve:
    """Explore the rows and teach the distance in a web page.

    The page shows each row's neighbours and a map of all rows. It also asks you which rows are
    alike, and learns from your answers. The same address serves a JSON API. This command needs the
    extra 'serve'.
    """

    data: Annotated[
        Path,
        argument("DATA", "A table, a .txt file with a text on each line, or a folder of images."),
    ]
    right: flags.Right = None
    model: Annotated[Path | None, option("MODEL", "Start from this saved model.", "--model")] = None
    answers: Annotated[
        Path | None,
        option(
            "FILE",
            "Add the answers to this CSV file. By default it is in the current folder, and has "
            "DATA's name with the ending .answers.csv.",
        ),
    ] = None
    port: Annotated[
        int, option("N", "Listen on this port. With 0, any free port is used.", min=0, max=65535)
    ] = 8000
    host: Annotated[
        str,
        option("ADDRESS", "Listen on this address. If other machines can reach it, add --token."),
    ] = "127.0.0.1"
    token: Annotated[
        str | None,
        option("SECRET", "Refuse every request that lacks this secret.", envvar="NEARWISE_TOKEN"),
    ] = None
    target: Annotated[
        str | None, option("COL", "Predict this column, and colour the map by it.")
    ] = None
    task: flags.Task = "auto"
    match: _Match = False
    id_column: flags.Id = None
    right_id: flags.RightId = None
    column: flags.ColumnPairs = None
    ignore: flags.Ignore = None
    keep: flags.Keep = None
    encoder: flags.Encoder = None
    seed: flags.Seed = 0
    reading: Reading = UNSET


@command
class Embed:
    """Place the rows on a map, so that similar rows lie close together.

    DATA is an ordinary table, or a square table of distances such as a mileage chart.

    \b
    nearwise embed flowers.csv --target species --plot map.png
    """

    data: flags.Data
    method: Annotated[str, option("NAME", f"Use this method: {', '.join(MAP_NAMES)}.")] = "mds"
    model: _Model = None
    plot: Annotated[
        Path | None, option("PICTURE", "Draw the map in this .png, .svg or .pdf file.")
    ] = None
    dim: Annotated[int, option("N", "Give the map this many dimensions.", min=1)] = 2
    neighbors: Annotated[
        int | None,
        option(
            "N",
            "Join each row to this many neighbours, in a method that builds a graph.",
            "--neighbors",
            "-k",
            min=1,
        ),
    ] = None
    landmarks: Annotated[
        int | None,
        option("N", "To save time, map this many rows first and place the rest by them.", min=2),
    ] = None
    target: Annotated[
        str | None,
        option("COL", "Colour the map by this column, and leave it out of the distances."),
    ] = None
    distances: Annotated[
        bool,
        switch(
            "--distances", "Read DATA as a table of distances. Most are recognised without this."
        ),
    ] = False
    scale: Annotated[
        bool | None,
        option(
            None,
            "Divide each column by its standard deviation, or do not. By default this is done if "
            "those differ widely.",
        ),
    ] = None
    id_column: flags.Id = None
    ignore: flags.Ignore = None
    keep: flags.Keep = None
    seed: flags.Seed = 0
    output: flags.Output = None
    as_json: flags.AsJson = False
    reading: Reading = UNSET
