from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from nearwise.cli.model_input import IdColumn, ModelInput, ModelPath, load_metric, read_for
from nearwise.cli.output import AsJson, print_json, print_table
from nearwise.tasks.index import Index


def neighbors(
    model: ModelPath,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="The rows to search.")],
    *,
    row: Annotated[
        str | None,
        typer.Option(metavar="ID", help="A row of DATA: its id, or with no ids its number from 0."),
    ] = None,
    query: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A file of new rows to look up.")
    ] = None,
    k: Annotated[int, typer.Option("-k", min=1, help="How many neighbours to list.")] = 5,
    id_column: IdColumn = None,
    as_json: AsJson = False,
) -> None:
    """List the rows nearest to one of the table's rows, or to each row of another file."""
    if (row is None) == (query is None):
        raise ValueError("Give either --row ID or --query FILE.")
    metric = load_metric(model)
    rows = read_for(metric, data, id_column)
    available = len(rows.X) - (row is not None)
    if k > available:
        raise ValueError(f"-k {k} is more than the {available} rows that {data} has to offer.")
    index = Index(metric).add(rows.X)
    if query is None:
        own = _find_row(rows, str(row), data)
        distances, found = index.search(rows.X[own : own + 1], k + 1)
        others = np.flatnonzero(found[0] != own)[:k]
        distances, found, asked = distances[:, others], found[:, others], [_name(rows, own)]
    else:
        queries = read_for(metric, query)
        distances, found = index.search(queries.X, k)
        asked = [_name(queries, position) for position in range(len(found))]

    records = []
    for (position, rank), neighbour in np.ndenumerate(found):
        record: dict[str, Any] = {"query": asked[position], "rank": rank + 1, "row": int(neighbour)}
        if rows.ids is not None:
            record["id"] = rows.ids[neighbour]
        record["distance"] = float(distances[position, rank])
        if rows.labels is not None:
            record["label"] = rows.labels[neighbour]
        records.append(record)
    (print_json if as_json else print_table)(records)


def _name(rows: ModelInput, position: int) -> int | str:
    return position if rows.ids is None else rows.ids[position]


def _find_row(rows: ModelInput, wanted: str, path: Path) -> int:
    if rows.ids is None:
        if not (wanted.isdecimal() and int(wanted) < len(rows.X)):
            raise ValueError(
                f"{path} has no row {wanted!r}: its rows are numbered from 0 to "
                f"{len(rows.X) - 1}. To use names instead, pass --id COL."
            )
        return int(wanted)
    matches = np.flatnonzero(rows.ids == wanted.strip())
    if len(matches) != 1:
        raise ValueError(
            f"{len(matches) or 'No'} rows of {path} have {wanted!r} in column {rows.ids.name!r}. "
            "Give an id that names exactly one."
        )
    return int(matches[0])
