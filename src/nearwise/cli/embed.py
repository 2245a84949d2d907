import re
from typing import Any

import numpy as np
import pandas as pd

from nearwise.cli import training_input as given
from nearwise.cli.arguments.exploring import MAP_NAMES, Embed
from nearwise.cli.model_input import load_metric, note_imputed, read_for
from nearwise.cli.output import check_output, check_table_output, emit
from nearwise.cli.terminal import note
from nearwise.core.registry import KINDS
from nearwise.encode.tables.encoder import TableEncoder
from nearwise.io.read.distance_tables import read_distances
from nearwise.io.read.tables import Table
from nearwise.learn.geometry.columns import share_a_unit
from nearwise.learn.maps.dimension import estimate_dimension
from nearwise.supervise.task import guess_task

_ALIASES = {
    "eigenmaps": "laplacianeigenmaps",
    "laplacian": "laplacianeigenmaps",
    "cmds": "classicalmds",
}
_MOST_NAMED = 60
_LIKE_SPREAD = 10


def embed(args: Embed) -> None:
    data, output, plot = args.data, args.output, args.plot
    check_table_output(output, data, args.model)
    check_output(plot, data, args.model)
    if output and plot and output.resolve() == plot.resolve():
        raise ValueError("The table and the picture need different names.")
    if plot:
        from nearwise.report import plots

        plots.picture_format(plot)
    mapper = _mapper(args)
    if found := _distances(args, mapper):
        (X, ids), colours, mapper.metric = found, None, "precomputed"
    else:
        X, ids, colours = _rows(args)
    Y = mapper.fit_transform(X)
    note(_quality(mapper))
    names = pd.Series(range(len(Y)), name="row") if ids is None else ids.rename("id")
    if output or args.as_json or not plot:
        emit(pd.concat([names, pd.DataFrame(Y).add_prefix("dim")], axis=1), output, args.as_json)
    if plot:
        with plots.picture(plot, 7, 5.5) as figure:
            labels = ids if len(Y) <= _MOST_NAMED else None
            ax = plots.plot_map(Y[:, :2], colours, names=labels, ax=figure.subplots())
            ax.set_title(f"{type(mapper).__name__} of {data.name}", parse_math=False)
        note(f"Drew {plot}")


def _distances(args: Embed, mapper: Any) -> Any:
    """The matrix and the points' names, if the file is a table of distances."""
    for_columns = args.model, args.target, args.ignore, args.keep, args.reading.columns
    if any(for_columns) or args.scale is not None:
        if args.distances:
            raise ValueError(
                "A table of distances has no columns to choose, scale or give to a model."
            )
        return None
    found = read_distances(args.data, args.reading, required=args.distances)
    if found and "metric" not in mapper.get_params():
        raise ValueError(
            f"{args.data} holds distances, which mds and classicalmds take, but not {args.method}."
        )
    if found and not args.distances:
        note(
            f"Read {args.data} as distances between {len(found[0])} points. Either of --scale and "
            "--no-scale makes it an ordinary table of rows instead."
        )
    return found


def _rows(args: Embed) -> tuple[np.ndarray, pd.Series | None, pd.Series | None]:
    """The coordinates, the ids and the colours."""
    data, reading, targets = args.data, args.reading, [args.target] if args.target else []
    if args.model is None:
        source = given.read_source(data, targets, args.id_column, args.ignore, args.keep, reading)
        ids, table, targets = source.ids, source.table, source.targets
        X = _encoded(source, args.scale)
    else:
        metric = load_metric(args.model, coordinates=True)
        rows, ids, table, targets = read_for(metric, data, reading, args.id_column, targets)
        X = metric.transform(rows)
    return X, ids, _colours(table, targets[0], X) if targets else None


def _mapper(args: Embed) -> Any:
    options = {"n_neighbors": args.neighbors, "n_landmarks": args.landmarks}
    key = re.sub(r"[-_ ]", "", args.method.lower())
    if (key := _ALIASES.get(key, key)) not in MAP_NAMES:
        raise ValueError(f"There is no method {args.method!r}. Choose from {', '.join(MAP_NAMES)}.")
    mapper = KINDS[MAP_NAMES[key]](n_components=args.dim)
    takes, chosen = mapper.get_params(), {name: value for name, value in options.items() if value}
    for name in chosen.keys() - takes:
        raise ValueError(f"--{name[2:]} does not apply to {key}.")
    usual = {"random_state": args.seed, "verbose": True}
    return mapper.set_params(**chosen, **{name: usual[name] for name in usual.keys() & takes})


def _encoded(source: given.Source, scale: bool | None) -> np.ndarray:
    encoder = TableEncoder(standardize=False, keep=source.keep, kinds=source.kinds).fit(
        source.features
    )
    X, spreads = encoder.schema.encode(source.features), encoder.schema.spreads()
    note_imputed(encoder, source.features)
    if scale is None:
        # Scaling would bend a surface whose columns are all lengths.
        scale = spreads.max() > _LIKE_SPREAD * spreads.min() and not share_a_unit(spreads)
        if scale:
            note(
                "Standardised the columns, because their standard deviations differ widely. To "
                "use them as they are, pass --no-scale."
            )
    return X / spreads if scale else X


def _colours(table: Table, name: str, X: np.ndarray) -> pd.Series:
    labels = table.labels(name)
    is_measure = guess_task(labels, X) == "real"
    # A fraction makes the plot take whole numbers for a measurement.
    return labels + 1e-9 if is_measure else table.spelled(name, labels)


def _quality(mapper: Any) -> str:
    name = type(mapper).__name__
    if hasattr(mapper, "stress_"):
        return (
            f"{name} made the map, whose distances are off by {mapper.stress_:.2%} (root mean "
            "square)."
        )
    if name in ("PCA", "LaplacianEigenmaps"):
        return f"{name} made the map."
    text = (
        f"{name} made the map. Its eigenvalues suggest that the data has "
        f"{estimate_dimension(mapper)} dimension(s)."
    )
    if hasattr(mapper, "max_violation_"):
        text += (
            f" The squared distance between neighbours is at most {mapper.max_violation_:.2%} too "
            "long."
        )
    return text
