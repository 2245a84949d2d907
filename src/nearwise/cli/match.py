"""`match`: the entities of one table or of several sources, or the links between two tables."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import nearwise as nw
from nearwise.cli import match_input, match_output
from nearwise.cli.arguments.exploring import Match
from nearwise.cli.match_files import Inputs, is_folder, read_inputs
from nearwise.cli.output import check_output, check_outputs, print_json, refuse
from nearwise.cli.wording import note, printable, with_flags
from nearwise.core.notices import ConflictWarning, quiet
from nearwise.engine.blocks.partitions import Frame
from nearwise.io.earlier_entities import Recalled, Today, read_earlier
from nearwise.io.fit_file import connected
from nearwise.io.parquet_parts import check_folder
from nearwise.io.read.judgement_files import name_among
from nearwise.io.writing import check_fits, table_format
from nearwise.jobs.match.applying import columns_in, linker_of, rule_columns
from nearwise.jobs.match.columns import Column, frames_of
from nearwise.jobs.match.rules import RuleConflictError, RuleWarning
from nearwise.jobs.match.sources import as_one_table
from nearwise.jobs.match.survivorship import Layout, Preference, layout_of, preference_of
from nearwise.jobs.match.updating import Update, update


def match(args: Match) -> None:
    _check(args)
    has_column_flags = args.column or args.keep or args.reading.columns
    saved = _saved_matcher(args.model, has_column_flags) if args.model else None
    with connected(args.scheduler):
        inputs = read_inputs(args, saved)
        files, name = inputs.files, partial(match_input.row_name, inputs.files)
        if len(files) == 1 and isinstance(files[0].cells, pd.DataFrame):
            check_fits(files[0].cells, args.output)  # A limit of the format shows before the work.
        y = match_input.read_answer_file(args.pairs, files) if args.pairs else None
        try:
            matcher = _matcher(args, inputs, saved, y)
            recalled = (
                read_earlier(args.previous, _today(matcher, inputs)) if args.previous else None
            )
            table, layout, preference = _to_merge(args, matcher, inputs)
            with quiet(ConflictWarning):
                found = _found(args, matcher, inputs, recalled, y if saved else None)
        except RuleConflictError as error:
            raise ValueError(error.naming(name)) from None
        entities = found.linkage.entities
        as_folder = is_folder(args.output, args)
        match_output.write_result(files, found, recalled, args.output, as_folder=as_folder)
        if args.merged:
            as_folder = is_folder(args.merged, args)
            match_output.write_merged_rows(
                table, entities, layout, preference, args.merged, as_folder=as_folder
            )
        if args.save_model:
            nw.save(matcher, args.save_model)
        matcher.verdict_ = replace(matcher.verdict_, reason=with_flags(matcher.verdict_.reason))
        if args.report and found.linker:
            from nearwise.report.match_page import Shown, write_match_page

            shown = [
                Shown(f.cells, f.records, f.names, t)
                for f, t in zip(files, inputs.titles, strict=True)
            ]
            write_match_page(matcher, found.linker, found.linkage, shown, args.report)
        _print(args, matcher, inputs, found, recalled)
        if args.review:
            _review(args.review, matcher, inputs, table, entities, args.seed)


def _check(args: Match) -> None:
    if args.model and args.save_model:
        raise ValueError(
            "--model uses a saved model, and --save-model fits a new one. Choose one of them."
        )
    if args.model and not args.model.exists():
        raise FileNotFoundError(
            f"There is no file {args.model}. To fit a new model, use --save-model."
        )
    if args.review and args.as_json:
        raise ValueError("--review asks questions in the terminal, so it takes no --json.")
    if not args.merged:
        refuse(args, "Without --merged, the command", "prefer_source", "latest")
    inputs, files = [*args.paths, args.pairs, args.model], dict[str, Path]()
    for title, path in ("table", args.output), ("merged table", args.merged):
        if path and path.suffix.lower() == ".npy":
            raise ValueError(
                f"{path} could not hold the records' text. Use .csv, .xlsx or .parquet."
            )
        if path and is_folder(path, args):
            check_folder(path)
            if any(path.resolve().is_relative_to(own.resolve()) for own in args.paths):
                raise ValueError(f"{path} is within an input. Choose another name for the output.")
        elif path:
            table_format(files.setdefault(title, path))
    if args.merged and args.merged.resolve() == args.output.resolve():
        raise ValueError("The table and the merged table need different names.")
    check_outputs(*inputs, **files, model=args.save_model, report=args.report, review=args.review)
    for path in files.get("merged table"), args.save_model, args.report, args.review:
        check_output(path, args.previous)  # OUT alone may replace the earlier result.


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


def _matcher(args: Match, inputs: Inputs, saved: nw.Matcher | None, y: Any) -> nw.Matcher:
    """Rules on the command line are added to those of a saved model."""
    matcher = saved or nw.Matcher(
        columns=inputs.columns, kinds=inputs.kinds, random_state=args.seed
    )
    agreeing, identifying = (
        list(dict.fromkeys([*_listed(own), *(given or [])])) or None
        for own, given in (
            (matcher.must_agree, args.must_agree),
            (matcher.identifiers, args.identifier),
        )
    )
    matcher.set_params(must_agree=agreeing, identifiers=identifying, source=inputs.source)
    matcher.set_params(one_per_source=matcher.one_per_source or args.one_per_source)
    if not saved:
        X, *to = (file.records for file in inputs.files)
        with quiet(ConflictWarning):  # They were named as the answers were read, by id.
            matcher.set_params(time_budget=args.time_budget, verbose=True)
            matcher.fit(X, y, to=to[0] if to else None)
        inputs.noted.attach(matcher.set_params(verbose=False))
    elif y is not None:
        note(
            f"{args.model} was not fitted again. The answers in {args.pairs} replace the ones that "
            "it holds."
        )
    matcher.threshold_ = matcher.threshold_ if args.threshold is None else args.threshold
    return matcher


def _listed(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _today(matcher: nw.Matcher, inputs: Inputs) -> list[Today]:
    ruled, found = rule_columns(matcher, compared := columns_in(matcher)), []
    for side, file in enumerate(inputs.files):
        kinds = {c.names[side]: c.kind for c in (*ruled.must_agree, *ruled.identifiers, *compared)}
        columns = [Column(name, name, kind) for name, kind in kinds.items() if name]
        key = None if file.names.ids is None else str(file.names.ids.name)
        found.append(Today(file.cells, columns, key, inputs.source, inputs.are_stacked))
    return found


def _to_merge(args: Match, matcher: nw.Matcher, inputs: Inputs) -> tuple[Frame, Layout, Preference]:
    """All the rows as they were typed, if they are needed in one table."""
    files, columns, source = inputs.files, columns_in(matcher), inputs.source
    table, ids = files[0].cells, [file.names.ids for file in files]
    keys = (
        [] if any(own is None for own in ids) else [str(own.name) for own in ids if own is not None]
    )
    if len(files) == 2 and (args.merged or args.review):
        names = inputs.titles if len(set(inputs.titles)) == 2 else ["left", "right"]
        paired = [*columns, Column(keys[0], keys[1], "code")] if keys else columns
        table, source = as_one_table([file.cells for file in files], paired, source, names)
    layout = layout_of(columns, matcher.dropped_, source)
    if keys:
        id_columns = [source, keys[0]] if source and (files[1:] or inputs.ids_repeat) else keys[:1]
        layout = Layout(columns, [*layout.naming, keys[0]], id_columns)
    return table, layout, preference_of(table, source, args.prefer_source, args.latest or False)


def _found(
    args: Match, matcher: nw.Matcher, inputs: Inputs, recalled: Recalled | None, y: Any
) -> Update:
    X, *others = (file.records for file in inputs.files)
    to = others[0] if others else None
    if recalled is None:
        linker = linker_of(matcher, X, to, y)
        linkage = linker.link(args.one_to_one)
        return Update(linkage, linker, np.ones(len(linkage.entities), bool), 0)
    earlier = recalled.earlier
    # Only the same model can leave the old rows as they were, and a report shows them all.
    if not args.model or args.threshold is not None or args.report:
        earlier = earlier._replace(is_changed=np.ones(len(earlier.entities), bool))
    tables = frames_of(X, to, columns_in(matcher))
    return update(matcher, tables, y, earlier, one_to_one=args.one_to_one)


def _print(
    args: Match, matcher: nw.Matcher, inputs: Inputs, found: Update, recalled: Recalled | None
) -> None:
    sizes, linkage = [len(file.cells) for file in inputs.files], found.linkage
    changes = recalled and match_output.changes_of(recalled, linkage.entities)
    if args.as_json:
        facts = match_output.facts_of(matcher, sizes, linkage)
        return print_json(facts | ({"changes": changes} if changes else {}))
    match_output.print_account(matcher, linkage.summary(sizes, inputs.titles))
    if changes and args.previous:
        match_output.print_changes(changes, args.previous)
    written = filter(None, [args.output, args.merged, args.save_model, args.report])
    print(printable(f"Wrote {', '.join(map(str, written))}"))


def _review(
    path: Path, matcher: nw.Matcher, inputs: Inputs, table: Frame, entities: np.ndarray, seed: int
) -> None:
    from nearwise.cli.match_review import run_review

    X, *to = (file.records for file in inputs.files)
    with quiet(RuleWarning):
        review = nw.Review(matcher, X, entities, to=to[0] if to else None, random_state=seed)
    names = [file.names for file in inputs.files]
    # The compared columns come first, since a screen may have no room for the others.
    shown = dict.fromkeys([*(c.left for c in columns_in(matcher) if c.left in table), *table])
    shown.pop(getattr(names[0].ids, "name", None), None)
    run_review(review, path, lambda rows: table.take(rows)[list(shown)], partial(name_among, names))
