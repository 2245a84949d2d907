import re
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

from nearwise.cli import training_input as given
from nearwise.cli.model_input import load_metric, note_imputed, read_for
from nearwise.cli.output import AsJson, Output, check_output, check_table_output, emit, note
from nearwise.embeddings.dimension import estimate_dimension
from nearwise.geometry.columns import share_a_unit
from nearwise.io.distance_tables import read_distances
from nearwise.io.tables import Table
from nearwise.learners.closed_form.pca import PCA
from nearwise.registry import registered_in
from nearwise.tasks.tables.encoder import TableEncoder
from nearwise.tasks.tables.reading import UNSET, Reading

METHODS = {name.lower(): kind for name, kind in registered_in("nearwise.embeddings").items()} | {
    "pca": PCA
}
_ALIASES = {
    "eigenmaps": "laplacianeigenmaps",
    "laplacian": "laplacianeigenmaps",
    "cmds": "classicalmds",
}
_MOST_NAMED = 60
_LIKE_SPREAD = 10


def embed(
    data: given.Data,
    *,
    method: Annotated[
        str, typer.Option(metavar="NAME", help=f"One of {', '.join(METHODS)}.")
    ] = "mds",
    model: Annotated[
        Path | None,
        typer.Option("--model", metavar="MODEL", help="Map the rows under this saved metric."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="PICTURE", help="Draw the map as .png, .svg or .pdf.")
    ] = None,
    dim: Annotated[int, typer.Option(metavar="P", min=1, help="Dimensions of the map.")] = 2,
    neighbors: Annotated[
        int | None,
        typer.Option("--neighbors", "-k", min=1, help="Neighbours of each row in the graph."),
    ] = None,
    landmarks: Annotated[
        int | None, typer.Option(metavar="N", min=2, help="Use this many landmarks.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="COL", help="A column to colour by, and not to map.")
    ] = None,
    distances: Annotated[
        bool,
        typer.Option(
            "--distances", help="DATA is a table of distances. Most are recognised without this."
        ),
    ] = False,
    scale: Annotated[
        bool | None,
        typer.Option(help="Standardise the columns. By default, if their spreads differ widely."),
    ] = None,
    id_column: given.Id = None,
    ignore: given.Ignore = None,
    keep: given.Keep = None,
    seed: given.Seed = 0,
    output: Output = None,
    as_json: AsJson = False,
    reading: Reading = UNSET,
) -> None:
    """Give each row a place on a map, from its columns or from a table of distances."""
    check_table_output(output, data, model)
    check_output(plot, data, model)
    if output and plot and output.resolve() == plot.resolve():
        raise ValueError("The table and the picture need different names.")
    if plot:
        from nearwise.report import plots

        plots.picture_format(plot)
    mapper = _mapper(method, dim, seed, {"n_neighbors": neighbors, "n_landmarks": landmarks})
    has_columns = bool(model or target or ignore or keep or reading.columns or scale is not None)
    if distances and has_columns:
        raise ValueError("A table of distances has no columns to choose, scale or give to a model.")
    colours = None
    if not has_columns and (found := read_distances(data, reading, required=distances)):
        if "metric" not in mapper.get_params():
            raise ValueError(
                f"{data} holds distances, which mds and classicalmds take, but not {method}."
            )
        (X, ids), mapper.metric = found, "precomputed"
        if not distances:
            note(f"Read {data} as distances between {len(X)} points. --no-scale maps its columns.")
    else:
        if model is None:
            source = given.read_source(
                data, [*filter(None, [target])], id_column, ignore, keep, reading
            )
            X, ids, table, targets = (
                _encoded(source, scale),
                source.ids,
                source.table,
                source.targets,
            )
        else:
            metric = load_metric(model, coordinates=True)
            rows, ids, table, targets = read_for(
                metric, data, reading, id_column, [*filter(None, [target])]
            )
            X = metric.transform(rows)
        colours = _colours(table, targets[0]) if targets else None
    Y = mapper.fit_transform(X)
    note(_quality(mapper))
    names = pd.Series(range(len(Y)), name="row") if ids is None else ids.rename("id")
    if output or as_json or not plot:
        emit(pd.concat([names, pd.DataFrame(Y).add_prefix("dim")], axis=1), output, as_json)
    if plot:
        with plots.picture(plot, 7, 5.5) as figure:
            labels = ids if len(Y) <= _MOST_NAMED else None
            ax = plots.plot_map(Y[:, :2], colours, names=labels, ax=figure.subplots())
            ax.set_title(f"{type(mapper).__name__} of {data.name}", parse_math=False)
        note(f"Drew {plot}")


def _mapper(method: str, dim: int, seed: int, options: dict[str, int | None]) -> Any:
    key = re.sub(r"[-_ ]", "", method.lower())
    if (key := _ALIASES.get(key, key)) not in METHODS:
        raise ValueError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    mapper = METHODS[key](n_components=dim)
    takes, chosen = mapper.get_params(), {name: value for name, value in options.items() if value}
    for name in chosen.keys() - takes:
        raise ValueError(f"--{name[2:]} does not apply to {key}.")
    usual = {"random_state": seed, "verbose": True}
    return mapper.set_params(**chosen, **{name: usual[name] for name in usual.keys() & takes})


def _encoded(source: given.Source, scale: bool | None) -> np.ndarray:
    encoder = TableEncoder(standardize=False, keep=source.keep, kinds=source.kinds).fit(
        source.features
    )
    X, spreads = encoder._encode(source.features), encoder._spreads()
    note_imputed(encoder, source.features)
    if scale is None:
        # Scaling would bend a surface whose columns are all lengths.
        scale = spreads.max() > _LIKE_SPREAD * spreads.min() and not share_a_unit(spreads)
        if scale:
            note("Standardised the columns, as their spreads differ widely. --no-scale keeps them.")
    return X / spreads if scale else X


def _colours(table: Table, name: str) -> pd.Series:
    labels = table.labels(name)
    is_measure = labels.dtype.kind == "f" and ((labels % 1).any() or labels.nunique() > 50)
    # A fraction makes the plot take whole numbers for a measurement.
    return labels + 1e-9 if is_measure else table.spelled(name, labels)


def _quality(mapper: Any) -> str:
    name = type(mapper).__name__
    if hasattr(mapper, "stress_"):
        return f"{name}: the distances are off by {mapper.stress_:.2%} (root mean square)."
    if name in ("PCA", "LaplacianEigenmaps"):
        return f"{name}: placed the rows."
    text = f"{name}: the spectrum suggests {estimate_dimension(mapper)} dimension(s)."
    if hasattr(mapper, "max_violation_"):
        text += f" The worst squared edge is {mapper.max_violation_:.2%} too long."
    return text
