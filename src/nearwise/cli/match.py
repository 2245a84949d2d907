import warnings
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer
from scipy.special import expit

from nearwise.cli import match_input
from nearwise.cli import training_input as given
from nearwise.cli.match_input import CELL_FLAGS, File
from nearwise.cli.output import (
    AsJson,
    check_output,
    check_table_output,
    note,
    print_json,
    printable,
    verdict_facts,
)
from nearwise.cli.scheduler import connected
from nearwise.io.model_file import load, save
from nearwise.io.nested import distinct_names
from nearwise.io.writing import write_table
from nearwise.matching.answers import known_from, read_answers
from nearwise.matching.columns import Column
from nearwise.matching.linking import Linkage, check_one_to_one
from nearwise.matching.matcher import Matcher
from nearwise.tasks.tables.reading import UNSET, Reading


def _path(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def match(
    left: Annotated[Path, typer.Argument(metavar="LEFT", help="A table of records.")],
    right: match_input.Right = None,
    *,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="OUT", help="A .csv, .tsv, .xlsx or .parquet file."),
    ],
    pairs: given.PairsFile = None,
    id_column: given.Id = None,
    right_id: match_input.RightId = None,
    one_to_one: Annotated[
        bool, typer.Option("--one-to-one", help="Give each row at most one partner.")
    ] = False,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="P", min=0, max=1, help="The least probability of a match."),
    ] = None,
    model: Annotated[
        Path | None, _path("FILE", "Use this saved matcher. If there is none yet, save one there.")
    ] = None,
    save_model: Annotated[Path | None, _path("FILE", "Fit a matcher, and save it here.")] = None,
    column: match_input.ColumnPairs = None,
    ignore: given.Ignore = None,
    keep: given.Keep = None,
    report: Annotated[
        Path | None, _path("PAGE.html", "Also write a page with the most doubtful pairs.")
    ] = None,
    time_budget: given.TimeBudget = None,
    scheduler: Annotated[str | None, _path("ADDRESS", "Compare on this Dask cluster.")] = None,
    seed: given.Seed = 0,
    as_json: AsJson = False,
    reading: Reading = UNSET,
) -> None:
    """Find the rows that stand for the same thing, within one table or between two."""
    if model and save_model:
        raise ValueError("--model uses a saved matcher and --save-model fits one. Choose one.")
    if model and not model.exists():
        model, save_model = None, model
    _check_outputs(output, [save_model, report], [left, right, pairs, model])
    check_one_to_one(one_to_one, right is not None)
    saved = _saved_matcher(model, column or keep or reading.columns) if model else None
    source = getattr(saved, "source_", {})
    unset = {k: v for k, v in source.get("reading", {}).items() if not getattr(reading, k)}
    reading = replace(reading, **unset)
    files = match_input.read_files(
        left, right, (id_column, right_id), ignore, reading, source.get("ids", (None, None))
    )
    y = match_input.read_answer_file(pairs, files) if pairs else None
    X, to = files[0].records, files[1].records if right else None
    with connected(scheduler), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The answers call")  # They were named above, by id.
        matcher = saved or match_input.new_matcher(files, column, keep, reading, seed)
        if not saved:
            matcher.set_params(time_budget=time_budget, verbose=True).fit(X, y, to=to)
            matcher.set_params(verbose=False).source_ = _source(files, reading)
        matcher.threshold_ = matcher.threshold_ if threshold is None else threshold
        linker = matcher._linker(X, to)
        if saved and y is not None:
            note(f"{model} was not fitted again. The answers in {pairs} take the place of its own.")
            answers = read_answers(y, linker.sizes, None)
            linker = replace(linker, known=known_from(answers, sum(linker.sizes)))
        found, titles = linker.link(one_to_one), [file.table.path.name for file in files]
        write_table(_result(files, found), output)
        if save_model:
            save(matcher, save_model)
        if report:
            from nearwise.report.match_page import Shown, write_match_page

            shown = [Shown(f.cells, f.names, t) for f, t in zip(files, titles, strict=True)]
            write_match_page(matcher, linker, found, shown, report)
    if as_json:
        return print_json(_facts(matcher, linker.sizes, found))
    _print_account(matcher, found.summary(linker.sizes, titles))
    print(printable(f"Wrote {', '.join(map(str, filter(None, [output, save_model, report])))}"))


def _source(files: list[File], reading: Reading) -> dict[str, Any]:
    """What a saved matcher needs to read later files as it read these."""
    ids = [None if f.names.ids is None else f.names.ids.name for f in (files[0], files[-1])]
    return {"ids": ids, "reading": {part: getattr(reading, part) for part in CELL_FLAGS}}


def _check_outputs(table: Path, others: list[Path | None], inputs: list[Path | None]) -> None:
    check_table_output(table, *inputs)
    if table.suffix.lower() == ".npy":
        raise ValueError(f"{table} could not hold the records' text. Use .csv, .xlsx or .parquet.")
    for path in others:
        check_output(path, *inputs)
    paths = [path.resolve() for path in [table, *others] if path]
    if len(set(paths)) < len(paths):
        raise ValueError("The table, the model and the report need different names.")


def _saved_matcher(path: Path, has_column_flags: Any) -> Matcher:
    if not isinstance(matcher := load(path), Matcher):
        raise ValueError(f"{path} holds a {type(matcher).__name__}, and a Matcher is needed here.")
    if has_column_flags:
        raise ValueError(f"{path} has its columns already. To choose others, use --save-model.")
    note(f"Using the matcher in {path}.")
    return matcher


def _result(files: list[File], found: Linkage) -> pd.DataFrame:
    """For one table, each row with its likeliest link. For two, each link with both its rows."""
    links, entities = found.pairs[found.links], found.entities
    chances = expit(found.scores[found.links].astype(float)).round(6)
    if len(files) == 1:
        best = np.full(len(entities), np.nan)
        np.fmax.at(best, links.ravel(), np.repeat(chances, 2))
        cells, own = files[0].cells, pd.DataFrame({"entity": entities, "probability": best})
        if files[0].names.ids is None:
            own.insert(0, "row", range(len(own)))
        parts = [cells, own]
    else:
        heads, rests = [], []
        for side, file, rows in zip(
            ("left", "right"), files, (links - [0, len(files[0].cells)]).T, strict=True
        ):
            cells, ids = file.cells.iloc[rows].reset_index(drop=True), file.names.ids
            head = pd.DataFrame({"row": rows}) if ids is None else cells.pop(ids.name).to_frame()
            heads.append(head.add_prefix(f"{side}_"))
            rests.append(cells.add_prefix(f"{side}_"))
        own = pd.DataFrame({"probability": chances, "entity": entities[links[:, 0]]})
        parts = [*heads, own, *rests]
    table = pd.concat(parts, axis=1)
    return table.set_axis(distinct_names(list(table)), axis=1)


def _print_account(matcher: Matcher, summary: str) -> None:
    columns = (f"{Column(**part).label} ({part['kind']})" for part in matcher.columns_)
    print(printable(f"Compared {', '.join(columns)}"))
    for name, reason in matcher.dropped_.items():
        print(printable(f"Left out {name}, which {reason}"))
    print(f"Learned by {matcher.method_}. The threshold is {matcher.threshold_:.1%}.")
    if matcher.candidate_recall_ is not None:
        print(f"The candidates held {matcher.candidate_recall_:.1%} of the judged matches.")
    print(f"\n{matcher.verdict_}\n\n{printable(summary)}")


def _facts(matcher: Matcher, sizes: list[int], found: Linkage) -> dict[str, Any]:
    return {
        "n_rows": sizes,
        "n_matches": len(found.links),
        "n_entities": int(found.entities.max()) + 1,
        "columns": [
            {key: part[key] for key in ("left", "right", "kind")} for part in matcher.columns_
        ],
        "dropped": matcher.dropped_,
        "method": matcher.method_,
        "threshold": matcher.threshold_,
        "candidate_recall": matcher.candidate_recall_,
        **verdict_facts(matcher.verdict_),
    }
