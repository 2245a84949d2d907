"""`match`: the duplicates in one table, or the links between two."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import nearwise as nw
from nearwise.cli import match_input
from nearwise.cli.arguments.exploring import Match
from nearwise.cli.match_input import File
from nearwise.cli.output import check_outputs, print_json, verdict_facts
from nearwise.cli.wording import note, printable, with_flags
from nearwise.core.notices import ConflictWarning, quiet
from nearwise.io.fit_file import connected
from nearwise.io.read.nested import distinct_names
from nearwise.io.writing import check_fits, write_table
from nearwise.jobs.match.applying import linker_of
from nearwise.jobs.match.columns import Column
from nearwise.jobs.match.linking import Linkage, check_one_to_one


def match(args: Match) -> None:
    model, save_model, pairs, report = args.model, args.save_model, args.pairs, args.report
    if model and save_model:
        raise ValueError(
            "--model uses a saved model, and --save-model fits a new one. Choose one of them."
        )
    if model and not model.exists():
        raise FileNotFoundError(f"There is no file {model}. To fit a new model, use --save-model.")
    inputs = args.left, args.right, pairs, model
    check_outputs(*inputs, table=args.output, model=save_model, report=report)
    if args.output.suffix.lower() == ".npy":
        raise ValueError(
            f"{args.output} could not hold the records' text. Use .csv, .xlsx or .parquet."
        )
    check_one_to_one(args.one_to_one, args.right is not None)
    saved = model and _saved_matcher(model, args.column or args.keep or args.reading.columns)
    files = match_input.read_files(args.left, args, saved)
    if not args.right:  # Every row is written, so a limit of the format shows before the work.
        check_fits(files[0].cells, args.output)
    y = match_input.read_answer_file(pairs, files) if pairs else None
    X, to = files[0].records, files[1].records if args.right else None
    with connected(args.scheduler), quiet(ConflictWarning):  # They were named above, by id.
        matcher = saved or match_input.new_matcher(files, args)
        if not saved:
            matcher.set_params(time_budget=args.time_budget, verbose=True).fit(X, y, to=to)
            match_input.source_for(files, args.reading).attach(matcher.set_params(verbose=False))
        matcher.threshold_ = matcher.threshold_ if args.threshold is None else args.threshold
        linker = linker_of(matcher, X, to, y if saved else None)
        if saved and y is not None:
            note(
                f"{model} was not fitted again. The answers in {pairs} replace the ones that it "
                "holds."
            )
        found, titles = linker.link(args.one_to_one), [file.table.path.name for file in files]
        write_table(_result(files, found), args.output)
        if save_model:
            nw.save(matcher, save_model)
        matcher.verdict_ = replace(matcher.verdict_, reason=with_flags(matcher.verdict_.reason))
        if report:
            from nearwise.report.match_page import Shown, write_match_page

            shown = [Shown(f.cells, f.names, t) for f, t in zip(files, titles, strict=True)]
            write_match_page(matcher, linker, found, shown, report)
    if args.as_json:
        return print_json(_facts(matcher, linker.records.row_sizes, found))
    _print_account(matcher, found.summary(linker.records.row_sizes, titles))
    written = filter(None, [args.output, save_model, report])
    print(printable(f"Wrote {', '.join(map(str, written))}"))


def _saved_matcher(path: Path, has_column_flags: Any) -> nw.Matcher:
    if not isinstance(matcher := nw.load(path), nw.Matcher):
        raise ValueError(f"{path} holds a {type(matcher).__name__}, and a Matcher is needed here.")
    if has_column_flags:
        raise ValueError(
            f"The model in {path} already says which columns to compare. To choose others, fit a "
            "new one with --save-model."
        )
    note(f"Using the matcher in {path}.")
    return matcher


def _result(files: list[File], found: Linkage) -> pd.DataFrame:
    """For one table, each row with its likeliest link. For two, each link with both its rows."""
    links, entities = found.links.pairs, found.entities
    chances = expit(found.links.scores.astype(float)).round(6)
    if len(files) == 1:
        best = np.full(len(entities), np.nan)
        np.fmax.at(best, links.ravel(), np.repeat(chances, 2))
        cells, own = files[0].cells, pd.DataFrame({"entity": entities, "probability": best})
        if files[0].names.ids is None:
            own.insert(0, "row", range(len(own)))
        parts = [cells, own]
    else:
        heads, rests = [], []
        linked = links[:, 0], links[:, 1] - len(files[0].cells)
        for side, file, rows in zip(("left", "right"), files, linked, strict=True):
            cells, ids = file.cells.iloc[rows].reset_index(drop=True), file.names.ids
            head = pd.DataFrame({"row": rows}) if ids is None else cells.pop(ids.name).to_frame()
            heads.append(head.add_prefix(f"{side}_"))
            rests.append(cells.add_prefix(f"{side}_"))
        own = pd.DataFrame({"probability": chances, "entity": entities[links[:, 0]]})
        parts = [*heads, own, *rests]
    table = pd.concat(parts, axis=1)
    names = distinct_names(list(table))
    for old, new in zip(table, names, strict=True):
        if old != new:
            note(f"The rows already have a column {old!r}, so the new one is named {new!r}.")
    return table.set_axis(names, axis=1)


def _print_account(matcher: nw.Matcher, summary: str) -> None:
    columns = (f"{Column(**part).label} ({part['kind']})" for part in matcher.columns_)
    print(printable(f"Compared {', '.join(columns)}"))
    for name, reason in matcher.dropped_.items():
        print(printable(f"Left out {name}, which {reason}"))
    print(
        f"The method is {matcher.method_}. Two rows match if their probability is at least "
        f"{matcher.threshold_:.1%}."
    )
    if matcher.candidate_recall_ is not None:
        print(
            f"The first, quick search for likely pairs found {matcher.candidate_recall_:.1%} of "
            "the judged matches."
        )
    if matcher.false_match_share_ and not matcher.verdict_.n_held_out:
        print(
            f"The model estimates that {matcher.false_match_share_:.1%} of its matches are false."
        )
    print(f"\n{matcher.verdict_}\n\n{printable(summary)}")


def _facts(matcher: nw.Matcher, sizes: list[int], found: Linkage) -> dict[str, Any]:
    return {
        "n_rows": sizes,
        "n_matches": len(found.links.pairs),
        "n_entities": int(found.entities.max()) + 1,
        "columns": [{key: c[key] for key in ("left", "right", "kind")} for c in matcher.columns_],
        "dropped": matcher.dropped_,
        "method": matcher.method_,
        "threshold": matcher.threshold_,
        "candidate_recall": matcher.candidate_recall_,
        "false_match_share": matcher.false_match_share_,
        **verdict_facts(matcher.verdict_),
    }
