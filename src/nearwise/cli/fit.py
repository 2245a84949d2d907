"""`fit`, and the commands that are made of its steps: `compare` and `demo`."""

from contextlib import chdir
from dataclasses import replace
from importlib.resources import as_file, files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

import nearwise as nw
from nearwise.cli.arguments.learning import Compare, Demo, Fit
from nearwise.cli.arguments.using import Neighbors
from nearwise.cli.methods import learner_for
from nearwise.cli.model_input import note_imputed
from nearwise.cli.neighbors import neighbors
from nearwise.cli.output import check_outputs, print_json, print_table, refuse, verdict_facts
from nearwise.cli.search import fit_search
from nearwise.cli.training_input import (
    is_folder_of_images,
    read_images,
    read_rows,
    read_supervision,
    untested,
)
from nearwise.cli.verify import fit_verifier
from nearwise.cli.wording import note, printable, reword_results
from nearwise.core import clock
from nearwise.io.file_rows import FileRows, read_per_row
from nearwise.io.fit_file import fit_rows
from nearwise.io.read.collection_files import has_questions_and_answers
from nearwise.io.source import save_model
from nearwise.jobs.metric.auto_metric import require_tested
from nearwise.judge.plans import Plan

_LEGEND = (
    "The star marks the chosen method. Gains are in percentage points over the best plain\n"
    "distance, which uses no learning. In a name, > joins steps that are applied in turn."
)


def fit(args: Fit) -> None:
    began, inputs = clock.now(), [args.data, args.pairs, args.triplets, args.documents, args.links]
    check_outputs(*inputs, model=args.output, report=args.report)
    if _is_about_search(args):
        return fit_search(args)
    if args.predictor:
        refuse(
            args, "A predictor", "pairs", "triplets", "method", "dim", "new_classes", "device",
            "scheduler", "checkpoint", "measure",
        )  # fmt: skip
    if args.false_accept_rate is not None:
        names = "predictor", "triplets", "report", "scheduler", "group", "time", "weight"
        refuse(args, "A fit with --false-accept-rate", *names)
    rows, task = _read(args)
    y, task = (None, task) if _has_no_labels(args, rows) else read_supervision(rows, args, task)
    model = _new_predictor(rows, task) if args.predictor else _new_metric(args, rows, y, task)
    encoder, seconds = None if rows.image_encoder else args.encoder, _time_left(args, began)
    model.set_params(encoder=encoder, time_budget=seconds, random_state=args.seed, verbose=True)
    if args.false_accept_rate is not None:
        return fit_verifier(model, rows, y, task, args)
    model = fit_rows(model, rows, y, task, keep_case=args.keep_case, scheduler=args.scheduler)
    if args.scheduler and not Plan(**model.plan_).learns:
        note("No learner beat the plain distance, so there is nothing to fit on the cluster.")
    note_imputed(model.encoder_, rows.X)
    save_model(model, args.output)
    reword_results(model)
    if args.report:
        from nearwise.report import write_report

        shown = rows.table.spelled(rows.targets[0], y) if task == "classes" else y
        title = f"{'Predictions' if args.predictor else 'Learned distance'} for {args.data.name}"
        per_row = read_per_row(rows.table, rows.per_row)
        write_report(model, rows.X, shown, args.report, ids=rows.ids, title=title, **per_row)
    if args.as_json:
        return print_json(_summary(model, rows))
    print(_outcome(model) if y is not None else f"{_fitted(model)}\n{untested(rows)}")
    print(printable(f"Saved {args.output}" + (f" and {args.report}" if args.report else "")))


def _is_about_search(args: Fit) -> bool:
    named = args.documents or args.links or args.query_column or args.document_column
    if named or args.grade_column or args.reindex or args.new_documents or args.no_votes:
        return True
    has_supervision = args.target or args.pairs or args.triplets
    return not has_supervision and has_questions_and_answers(args.data, args.reading)


def _has_no_labels(args: Fit, rows: FileRows) -> bool:
    """Some options make no sense without any, and then the lack is an error."""
    needs_some = args.method, args.predictor, args.report, args.scheduler, args.false_accept_rate
    return not (rows.targets or args.pairs or args.triplets or any(needs_some) or args.checkpoint)


def _read(args: Fit) -> tuple[FileRows, str]:
    """The rows, and the task as far as the options settle it."""
    is_judged = bool(args.pairs or args.triplets)
    if not is_folder_of_images(args.data):
        # Judgements may name any row, so they leave no room for a sample.
        sample = False if is_judged else bool(args.scheduler) or None
        is_real = args.task == "auto" and (args.method or "").lower().endswith("mlkr")
        return read_rows(args, args.target, sample=sample), "real" if is_real else args.task
    if any(
        [args.target, args.id_column, args.ignore, args.keep, args.group, args.time, args.weight]
    ):
        raise ValueError(f"{args.data} is a folder of images, so it has no columns to name.")
    rows = read_images(args.data, args.encoder)
    if not (is_judged or rows.targets or _has_no_labels(args, rows)):
        raise ValueError(
            f"Put the images of {args.data} in a subfolder for each class, or give --pairs FILE."
        )
    return replace(rows, targets=[]) if is_judged else rows, "classes"


def _new_predictor(rows: FileRows, task: str) -> Any:
    if task not in ("classes", "real") or len(rows.targets) > 1:
        raise ValueError("--predictor needs one --target, which holds classes or numbers.")
    return nw.AutoRegressor() if task == "real" else nw.AutoClassifier()


def _new_metric(args: Fit, rows: FileRows, y: Any, task: str) -> Any:
    # A network learns from images that are alike, so with none the pixels are compared as they are.
    has_none = y is None or (
        task == "classes" and isinstance(y, pd.Series) and y.dropna().is_unique
    )
    shape = None if has_none and not args.method else rows.image_shape
    learner = learner_for(args, task, len(rows.X), shape)
    return _racing_metric(args).set_params(learner=learner, device=args.device, bend=args.bend)


def _racing_metric(args: Compare | Fit) -> Any:
    measure = args.measure or "auto"
    return nw.AutoMetric(n_components=args.dim, new_classes=args.new_classes, measure=measure)


def _time_left(args: Fit, began: float) -> float | None:
    """Reading the file counts too, but leaves the fit at least a quarter of the budget."""
    if not args.time_budget or args.time_budget < 0:
        return args.time_budget
    left = max(args.time_budget - (clock.now() - began), args.time_budget / 4)
    # A metric's report takes half as long as its fit.
    return left / 1.5 if args.report and not args.predictor else left


def _summary(model: Any, rows: FileRows) -> dict[str, Any]:
    encoder, learner = model.encoder_, model.get_params(deep=False).get("learner")
    unnamed = "pixels" if rows.image_shape else "vectors"
    return {
        "n_rows": model.n_rows_,
        "features": list(encoder.columns_) if encoder else [unnamed],
        "dropped": rows.left_out | (encoder.dropped_ if encoder else {}),
        "leaks": encoder.leaks_ if encoder else {},
        "method": model.method_ if learner is None else type(learner).__name__,
        **(verdict_facts(model.verdict_) if model.verdict_ else {"outcome": "untested"}),
        "skipped": model.skipped_,
    }


def _outcome(model: Any) -> str:
    return f"{_fitted(model)}\n{model.verdict_ or 'Nothing was tested.'}"


def _fitted(model: Any) -> str:
    is_plain = isinstance(model, nw.AutoMetric) and " > " not in model.method_
    kept = f"Kept the plain {model.method_} distance" if is_plain else f"Fitted {model.method_}"
    count = len(model.encoder_.columns_) if model.encoder_ else 0
    size = f"rows and {count} column{'s' if count > 1 else ''}" if count else "images"
    return f"{kept}, on {model.n_rows_} {size}"


def compare(args: Compare) -> None:
    rows = read_rows(args, args.target)
    y, task = read_supervision(rows, args, args.task)
    model = _racing_metric(args).set_params(
        encoder=args.encoder, time_budget=args.time_budget, random_state=args.seed, verbose=True
    )
    model = fit_rows(model, rows, y, task, keep_case=args.keep_case)
    require_tested(model, "A comparison")
    reword_results(model)
    race = sorted(model.race_, key=lambda entry: -entry["score"])
    if args.as_json:
        return print_json(_summary(model, rows) | {"race": race})
    print_table([*map(_race_record, race)])
    print(_LEGEND)
    for name, cause in model.skipped_.items():
        print(printable(f"{name} was not tried: {cause}"))
    print(f"\n{_outcome(model)}")


def _race_record(entry: dict[str, Any]) -> dict[str, str]:
    return {
        "": "*" if entry["chosen"] else "",
        "score": f"{entry['score']:.2%}",
        "gain, 95% interval": " to ".join(f"{100 * end:+.1f}" for end in entry["interval"]),
        "method": entry["method"],
    }


def demo(_: Demo) -> None:
    print("Letter Recognition, by David Slate (UCI Machine Learning Repository, CC BY 4.0)")
    model = Path("letter.nw")
    letters = as_file(files("nearwise") / "data" / "letter.csv")
    with letters as data, TemporaryDirectory() as folder, chdir(folder):
        print("\n$ nearwise fit letter.csv --target letter -o letter.nw", flush=True)
        fit(Fit(data=data, target=["letter"], output=model))
        print("\n$ nearwise neighbors letter.nw letter.csv --row 0", flush=True)
        neighbors(Neighbors(model=model, data=data, row="0"))
