from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer

from nearwise.auto.table_metric import TableMetric
from nearwise.cli.model_input import note_empty_cells
from nearwise.cli.output import AsJson, check_output, note, print_json, printable
from nearwise.io.model_file import save
from nearwise.io.tables import Table
from nearwise.learners.catalogue import LEARNERS

_METHODS = {name.lower(): learner for name, learner in LEARNERS.items()}


def fit(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A CSV or TSV file.")],
    *,
    target: Annotated[
        str, typer.Option(metavar="COL", help="The column of classes: a name, or a number from 0.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="Where to save the model.")
    ],
    id_column: Annotated[
        str | None, typer.Option("--id", metavar="COL", help="A column that names each row.")
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="Leave a column out. May be repeated.")
    ] = None,
    method: Annotated[
        str, typer.Option(metavar="NAME", help=f"One of {', '.join(_METHODS)}.")
    ] = "nca",
    dim: Annotated[
        int | None, typer.Option(metavar="P", min=1, help="Dimensions of the learned space.")
    ] = None,
    time_budget: Annotated[
        float | None, typer.Option(metavar="S", help="Seconds to spend on learning.")
    ] = None,
    seed: Annotated[
        int, typer.Option(metavar="N", min=0, max=2**32 - 1, help="Fixes the split.")
    ] = 0,
    keep_case: Annotated[
        bool, typer.Option("--keep-case", help="Treat labels such as 'a' and 'A' as two classes.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Learn a metric, test it against the plain one on held-out rows, and save it."""
    learner = _learner(method, n_components=dim, random_state=seed, verbose=True)
    check_output(output, data)
    table = Table(data, verbatim=[target, id_column] if id_column else [target])
    target, id_column = table.require(target), id_column and table.require(id_column)
    left_out = {table.require(name): "was ignored" for name in ignore or []}
    if id_column:
        left_out[id_column] = "is the id"
    names = [name for name in table.names if name != target and name not in left_out]
    features, labels = table.values(names, allow_text=True), _labels(table, target, keep_case)

    model = TableMetric(
        learner, target=target, id_column=id_column, time_budget=time_budget, random_state=seed
    )
    note("Fitting twice: once with rows held out for the verdict, then on all rows.")
    model.fit(features, labels)
    for name, reason in model.dropped_.items():
        note(f"Left out column {name!r}, which {reason}.")
    used = list(model.feature_names_in_)
    note_empty_cells(features.loc[labels.notna(), used])
    save(model, output)

    name = type(learner).__name__
    if as_json:
        dropped = left_out | model.dropped_
        summary = {"n_rows": model.n_rows_, "features": used, "dropped": dropped, "method": name}
        print_json(summary | asdict(model.verdict_))
    else:
        print(f"{name} on {model.n_rows_} rows, {len(used)} columns and {labels.nunique()} classes")
        print(model.verdict_)
        print(f"Saved {printable(str(output))}")


def _learner(method: str, **settings: Any) -> Any:
    if method.lower() not in _METHODS:
        raise ValueError(f"There is no method {method!r}. Choose from {', '.join(_METHODS)}.")
    learner = _METHODS[method.lower()]()
    return learner.set_params(**{k: v for k, v in settings.items() if k in learner.get_params()})


def _labels(table: Table, target: str, keep_case: bool) -> pd.Series:
    labels = table.labels(target, keep_case=keep_case)
    if merged := table.labels(target, keep_case=True).nunique() - labels.nunique():
        note(f"Merged {merged} label(s) that differ only in case. Use --keep-case to part them.")
    if missing := labels.isna().sum():
        note(f"Left out {missing} row(s) with no {target!r}.")
    return labels
