from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from nearwise.auto.auto_metric import AutoMetric
from nearwise.cli import training_input as given
from nearwise.cli.methods import METHODS, learner_for
from nearwise.cli.model_input import note_imputed
from nearwise.cli.output import AsJson, check_output, print_json, printable
from nearwise.io.model_file import save

_METHOD_HELP = f"One of {', '.join(METHODS)}; or kernel- and one of those."


def fit(
    data: given.Data,
    *,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="Where to save the model.")
    ],
    target: given.Target = None,
    pairs: given.PairsFile = None,
    triplets: given.TripletsFile = None,
    id_column: given.Id = None,
    ignore: given.Ignore = None,
    keep: given.Keep = None,
    method: Annotated[str, typer.Option(metavar="NAME", help=_METHOD_HELP)] = "auto",
    dim: given.Dim = None,
    time_budget: given.TimeBudget = None,
    new_classes: given.NewClasses = False,
    task: given.Task = "auto",
    keep_case: given.KeepCase = False,
    seed: given.Seed = 0,
    report: Annotated[
        Path | None, typer.Option(metavar="PAGE.html", help="Also write a page with pictures.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Learn a metric, test it against the plain one on held-out rows, and save it."""
    for path in filter(None, [output, report]):
        check_output(path, data, pairs, triplets)
    if report and report.resolve() == output.resolve():
        raise ValueError("The model and the report need different names.")
    source = given.read_source(data, target, id_column, ignore, keep)
    y, kind = given.read_supervision(
        source,
        pairs,
        triplets,
        "real" if task == "auto" and method.lower().endswith("mlkr") else task,
        keep_case,
    )
    model = AutoMetric(
        learner=learner_for(method, y, kind, seed), n_components=dim, time_budget=time_budget,
        new_classes=new_classes, task=kind, keep=source.keep, random_state=seed, verbose=True,
    ).fit(source.features, y)  # fmt: skip
    model.source_ = {
        "targets": source.targets,
        "id": None if source.ids is None else source.ids.name,
        "keep_case": keep_case,
    }
    note_imputed(model, source.features)
    save(model, output)
    if report:
        from nearwise.report import write_report

        shown = source.table.spelled(source.targets[0], y) if model.task_ == "classes" else y
        write_report(
            model,
            source.features,
            shown,
            report,
            ids=source.ids,
            title=f"Learned distance for {data.name}",
        )
    if as_json:
        print_json(summary(model, source))
        return
    print(outcome(model))
    print(printable(f"Saved {output}" + (f" and {report}" if report else "")))


def summary(model: AutoMetric, source: given.Source) -> dict[str, Any]:
    assert model.encoder_ is not None
    return {
        "n_rows": model.n_rows_,
        "features": list(model.encoder_.columns_),
        "dropped": source.left_out | model.encoder_.dropped_,
        "leaks": model.encoder_.leaks_,
        "method": model.method_ if model.learner is None else type(model.learner).__name__,
        **asdict(model.verdict_),
    }


def outcome(model: AutoMetric) -> str:
    assert model.encoder_ is not None
    is_plain = model.method_ == model.verdict_.plain_metric
    kept = f"Kept the plain {model.method_} distance" if is_plain else f"Learned {model.method_}"
    size = f"{model.n_rows_} rows and {len(model.encoder_.columns_)} columns"
    return f"{kept}, on {size}\n{model.verdict_}"
