"""`neighbors`: the nearest rows under a saved distance, and what makes them near."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import nearwise as nw
from nearwise.cli.arguments.using import Neighbors
from nearwise.cli.model_input import load_metric, read_for
from nearwise.cli.output import check_outputs, emit, print_json, print_table, refuse
from nearwise.cli.training_input import unlabelled_metric
from nearwise.cli.wording import printable
from nearwise.io.file_rows import FileRows
from nearwise.io.model.file import is_model_file
from nearwise.learn.base import is_similarity

_SHOWN = 5  # columns of an explanation, which is printed for every neighbour
_OWN_HEADINGS = {"query", "rank", "row", "id", "distance", "similarity", "label", "explanation"}


def neighbors(args: Neighbors) -> None:
    if (args.row is None) == (args.query is None):
        raise ValueError("Give either --row ID or --query FILE.")
    check_outputs(args.model, args.data, args.query, table=args.output)
    if args.data is not None:
        refuse(
            args, "A saved model, whose columns are already chosen,", "ignore", "keep", "encoder"
        )
        metric = load_metric(args.model)
        rows = read_for(metric, args.data, args.reading, args.id_column)
    elif is_model_file(args.model):
        raise ValueError(f"{args.model} is a model, and holds no rows. Name those after it.")
    else:
        metric, rows = unlabelled_metric(args := replace(args, data=args.model))
    shown = _shown_columns(rows, args.show or [])
    available = len(rows.X) - (args.row is not None)
    if args.k > available:
        raise ValueError(
            f"-k {args.k} is more than the {available} rows of {args.data} that can be neighbours."
        )
    index = nw.Index(metric).add(rows.X)
    if args.query is None:
        asked_row = _find_row(rows, str(args.row))
        distances, found = index.search(rows.X[asked_row : asked_row + 1], args.k + 1)
        others = np.flatnonzero(found[0] != asked_row)[: args.k]
        distances, found = distances[:, others], found[:, others]
        queries, asked = rows, np.array([asked_row])
    else:
        queries = read_for(metric, args.query, args.reading)
        distances, found = index.search(queries.X, args.k)
        asked = np.arange(len(found))

    labels = rows.table.text(rows.targets[0]) if rows.targets else None
    nearness = "similarity" if is_similarity(metric) else "distance"
    usual = nw.column_weights(metric, rows.X) if args.explain else None
    records = []
    for (position, rank), neighbour in np.ndenumerate(found):
        query, row = int(asked[position]), int(neighbour)
        record: dict[str, Any] = {"query": queries.name(query), "rank": rank + 1, "row": row}
        if rows.ids is not None:
            record["id"] = rows.ids[row]
        record[nearness] = float(distances[position, rank])
        if labels is not None:
            record["label"] = labels[row]
        record |= {heading: cells[row] for heading, cells in shown.items()}
        if usual is not None:
            pair = queries.X[query : query + 1], rows.X[row : row + 1]
            record["explanation"] = _explained(metric, *pair, usual)
        records.append(record)
    if args.output or not args.as_json:
        # Several targets are listed by name, and only JSON also keeps the first as the label.
        hidden = ["explanation", "label"] if len(rows.targets) > 1 else ["explanation"]
        table = pd.DataFrame(records).drop(columns=hidden, errors="ignore")
        emit(table, args.output, as_json=False)
    if args.as_json:
        print_json(records)
    elif args.explain:
        for record in records:
            _print_explanation(record)


def _shown_columns(rows: FileRows, wanted: list[str]) -> dict[str, pd.Series]:
    names = [*(rows.targets if len(rows.targets) > 1 else []), *map(rows.table.require, wanted)]
    return {
        f"{name} (column)" if name in _OWN_HEADINGS else name: rows.table.text(name)
        for name in names
    }


def _explained(metric: Any, a: Any, b: Any, usual: pd.Series) -> list[dict[str, Any]]:
    table = nw.explain(metric, a, b).assign(usual_share=usual)
    table["a"], table["b"] = (table[side].map(_written) for side in "ab")
    return table.rename(columns={"a": "query", "b": "neighbour"}).reset_index().to_dict("records")


def _written(cell: Any) -> str:
    return "" if pd.isna(cell) else f"{cell:.10g}" if isinstance(cell, float) else str(cell)


def _print_explanation(record: dict[str, Any]) -> None:
    """The columns that part the rows most, and those that count most in general."""
    parts = record["explanation"]
    heaviest = sorted(parts, key=lambda part: -part["usual_share"])[:_SHOWN]
    print()
    print(printable(f"Query {record['query']} and row {record.get('id', record['row'])}"))
    print_table(
        [
            {
                "column": part["column"],
                "query": part["query"],
                "neighbour": part["neighbour"],
                "share of this distance": f"{part['share']:.0%}",
                "share of a typical distance": f"{part['usual_share']:.0%}",
                "": "imputed, as a value was missing" if part["imputed"] else "",
            }
            for rank, part in enumerate(parts)
            if rank < _SHOWN or part in heaviest or part["imputed"]
        ]
    )


def _find_row(rows: FileRows, wanted: str) -> int:
    path = rows.table.path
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
