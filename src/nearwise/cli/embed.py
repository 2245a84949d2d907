"""`embed`: a map of the rows, or of a table of distances."""

import re
from typing import Any

import numpy as np
import pandas as pd

import nearwise as nw
from nearwise.cli.arguments.exploring import MAP_NAMES, Embed
from nearwise.cli.model_input import load_metric, note_imputed, read_for
from nearwise.cli.output import check_outputs, emit, refuse
from nearwise.cli.training_input import is_folder_of_images, read_rows, unlabelled_metric
from nearwise.cli.wording import note
from nearwise.core.registry import KINDS
from nearwise.io.file_rows import FileRows
from nearwise.io.read.distance_tables import read_distances
from nearwise.io.read.tables import Table
from nearwise.jobs.metric.untested import BALANCED
from nearwise.learn.geometry.columns import differ_widely
from nearwise.learn.maps.tsne import TSNE
from nearwise.supervise.task import guess_task

_ALIASES = {"cmds": "classicalmds"} | dict.fromkeys(
    ["eigenmaps", "laplacian"], "laplacianeigenmaps"
)
_MOST_NAMED = 60  # points, beyond which their names would cover each other


def embed(args: Embed) -> None:
    data, output, plot = args.data, args.output, args.plot
    check_outputs(data, args.model, table=output, picture=plot)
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
        from nearwise.report import classes, plots, rendering

        are_classes = colours is not None and colours.dtype.kind != "f"
        height = 5.5 + classes.legend_height(colours if are_classes else None)
        with rendering.picture(plot, 7, height) as figure:
            labels = ids if len(Y) <= _MOST_NAMED else None
            ax = plots.plot_map(Y[:, :2], colours, names=labels, ax=figure.subplots())
            ax.set_title(f"{type(mapper).__name__} of {data.name}", parse_math=False)
        note(f"Drew {plot}")


def _distances(args: Embed, mapper: Any) -> Any:
    """The matrix and the points' names, if the file is a table of distances."""
    for_columns = args.model, args.target, args.ignore, args.keep, args.encoder
    if (
        any(for_columns)
        or args.reading.columns
        or is_folder_of_images(args.data)
        or args.scale is not None
    ):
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
    targets = [args.target] if args.target else []
    if args.model is not None:
        refuse(args, "A saved model, whose encoder is already chosen,", "encoder")
        metric = load_metric(args.model, coordinates=True)
        rows = read_for(metric, args.data, args.reading, args.id_column, targets)
        X = metric.transform(rows.X)
    elif args.scale is None:
        metric, rows = unlabelled_metric(args, targets)
        X = _without_labels(metric, rows)
    else:
        rows = read_rows(args, targets)
        X = _encoded(rows, args)
    return X, rows.ids, _colours(rows.table, rows.targets[0], X) if rows.targets else None


def _mapper(args: Embed) -> Any:
    options = {"n_neighbors": args.neighbors, "n_landmarks": args.landmarks}
    key = re.sub(r"[-_ ]", "", args.method.lower())
    if (key := _ALIASES.get(key, key)) not in MAP_NAMES:
        raise ValueError(f"There is no method {args.method!r}. Choose from {', '.join(MAP_NAMES)}.")
    mapper = (TSNE if key == "tsne" else KINDS[MAP_NAMES[key]])(n_components=args.dim)
    takes, chosen = mapper.get_params(), {name: value for name, value in options.items() if value}
    if unknown := sorted(chosen.keys() - takes):
        raise ValueError(f"--{unknown[0].removeprefix('n_')} does not apply to {key}.")
    usual = {"random_state": args.seed, "verbose": True}
    return mapper.set_params(**chosen, **{name: usual[name] for name in usual.keys() & takes})


def _without_labels(metric: nw.AutoMetric, rows: FileRows) -> np.ndarray:
    """Scaling would bend a surface whose columns are lengths, so numbers of like spread stay."""
    if (encoder := metric.encoder_) is None or metric.method_ != BALANCED:
        return metric.transform(rows.X)
    are_numbers = all(part["kind"] == "number" for part in encoder.columns_.values())
    if are_numbers and not differ_widely(encoder.schema.spreads()):
        return encoder.schema.encode(rows.X)
    note("Standardised the columns. To use them as they are, pass --no-scale.")
    return metric.transform(rows.X)


def _encoded(rows: FileRows, args: Embed) -> np.ndarray:
    settings: dict[str, Any] = {"keep": rows.keep, "kinds": rows.kinds, "encoder": args.encoder}
    encoder = nw.TableEncoder(standardize=bool(args.scale), **settings).fit(rows.X)
    note_imputed(encoder, rows.X)
    return encoder.schema.encode(rows.X)


def _colours(table: Table, name: str, X: np.ndarray) -> pd.Series:
    labels = table.labels(name)
    is_measure = guess_task(labels, X) == "real"
    # A fraction makes the plot take whole numbers for a measurement.
    return labels + 1e-9 if is_measure else table.spelled(name, labels)


def _quality(mapper: Any) -> str:
    made = f"{type(mapper).__name__} made the map"
    if isinstance(mapper, nw.MDS):
        return f"{made}, whose distances are off by {mapper.stress_:.2%} (root mean square)."
    if isinstance(mapper, TSNE):
        return (
            f"{made}. It keeps neighbours, but not the sizes of clusters or the gaps between them."
        )
    if isinstance(mapper, nw.PCA | nw.LaplacianEigenmaps):
        return f"{made}."
    count = nw.estimate_dimension(mapper)
    text = f"{made}. Its eigenvalues suggest that the data has {count} dimension(s)."
    if isinstance(mapper, nw.MVU):
        excess = mapper.max_violation_
        text += f" The squared distance between neighbours is at most {excess:.2%} too long."
    return text
