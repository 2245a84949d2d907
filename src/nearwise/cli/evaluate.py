from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from nearwise.cli import match_input, search_input
from nearwise.cli.arguments.exploring import Match
from nearwise.cli.arguments.learning import Evaluate
from nearwise.cli.model_input import as_metric, predictor_targets, read_for
from nearwise.cli.output import print_json, refuse, verdict_facts
from nearwise.cli.wording import note, with_flags
from nearwise.core.rows import feature_names
from nearwise.encode.steps import first_encoder, steps_of
from nearwise.encode.tables.spelling import name_key
from nearwise.io.file_rows import FileRows, read_per_row, read_targets
from nearwise.io.read.collection_files import Columns
from nearwise.io.read.judgement_files import read_pairs, read_triplets
from nearwise.io.read.tables import Table
from nearwise.io.source import TableSource, load_model
from nearwise.jobs import evaluation
from nearwise.jobs.match.matcher import Matcher
from nearwise.jobs.metric.auto_metric import AutoMetric
from nearwise.jobs.predict.predictor import Predictor
from nearwise.jobs.search.adapter import SearchAdapter
from nearwise.judge.verdict import Verdict


def evaluate(args: Evaluate) -> None:
    if isinstance(model := load_model(args.model), SearchAdapter):
        verdict = _of_adapter(model, args)
    elif args.links or args.query_column or args.document_column:
        raise ValueError(f"{args.model} is not a search model, so it takes no links to documents.")
    elif isinstance(model, Matcher):
        verdict = _of_matcher(model, args)
    else:
        verdict = _of_metric(as_metric(model, args.model), args)
    verdict = replace(verdict, reason=with_flags(verdict.reason))
    if args.as_json:
        print_json(verdict_facts(verdict))
    else:
        print(verdict)


def _of_adapter(adapter: SearchAdapter, args: Evaluate) -> Verdict:
    refuse(args, search_input.SUBJECT, "target", "pairs", "triplets", "measure")
    named = Columns(args.id_column, args.query_column, args.document_column, args.grade_column)
    columns = args.group, None, args.weight
    judged = search_input.read_judged(
        args.test, args.data, args.links, named, args.reading, columns, adapter
    )
    return evaluation.evaluate(adapter, None, None, judged.X, judged.links, **judged.per_row)


def _of_matcher(matcher: Matcher, args: Evaluate) -> Verdict:
    """The records of --test are matched against those of DATA, or each other if it is the same."""
    refuse(args, "A matcher", "triplets", "measure")
    right = None if args.data.resolve() == args.test.resolve() else args.data
    # The files are read as `match` reads them, and nothing is written.
    options = Match(
        left=args.test, right=right, output=Path(), id_column=args.id_column, reading=args.reading
    )
    files = match_input.read_files(options.paths, options, matcher)
    table = files[0].table
    if args.pairs and not args.target:
        y: Any = match_input.read_answer_file(args.pairs, files)
    elif args.target and not (args.pairs or right or args.target[1:]):
        y = table.labels(table.require(args.target[0]))
    else:
        raise ValueError(
            "Test a matcher with --pairs FILE or, if DATA is the --test file, with one --target "
            "that names each row's entity."
        )
    return evaluation.evaluate(matcher, None, None, files[0].records, y, **_per_row(table, args))


def _per_row(table: Table, args: Evaluate) -> dict[str, Any]:
    columns = read_per_row(table, (args.group, None, args.weight))
    return {name: columns[name] for name in ("groups", "sample_weight")}


def _of_metric(metric: Any, args: Evaluate) -> Verdict:
    known, new = (
        read_for(metric, path, args.reading, args.id_column, args.target)
        for path in (args.data, args.test)
    )
    y_test: Any
    if judgements := args.pairs or args.triplets:
        read = read_pairs if args.pairs else read_triplets
        is_taught = TableSource.of(metric).are_taught(names := new.names)
        y, y_test = None, _unlearned(read(judgements, names), is_taught)
    else:
        y, y_test = (_targets(metric, rows) for rows in (known, new))
        if (y.dtype.kind == "f") != (y_test.dtype.kind == "f"):  # Only one file has just numbers.
            y, y_test = (_as_typed(metric, rows) for rows in (known, new))
    arguments = _per_row(new.table, args)
    if args.group and (name := known.table.find(args.group, by_position=False)):
        shared = set(arguments["groups"].dropna()) & set(known.table.text(name).map(name_key))
        if shared:
            note(
                f"Warning: {len(shared)} group(s) lie in both files, so the test scores may be "
                "too high."
            )
    X, X_test = (_with_left_out(metric, rows) for rows in (known, new))
    return evaluation.evaluate(metric, X, y, X_test, y_test, measure=args.measure, **arguments)


def _unlearned(y: Any, is_taught: np.ndarray) -> Any:
    is_old = is_taught[y.index].all(axis=1)
    if len(is_old) and is_old.all():
        raise ValueError(
            "These judgements are all about rows that the model learned from. Judge other rows."
        )
    if is_old.any():
        note(f"Left out {is_old.sum()} judgement(s) about rows that the model learned from.")
    return y.subset(~is_old)


def _with_left_out(metric: Any, rows: FileRows) -> Any:
    """The baselines also see the columns that the model left out."""
    encoder = first_encoder(metric)
    if encoder is None or feature_names(encoder) is None:
        return rows.X
    found = {name: rows.table.find(name, by_position=False) for name in encoder.dropped_}
    return rows.X.assign(**{name: rows.table.text(own) for name, own in found.items() if own})


def _targets(metric: Any, rows: FileRows) -> Any:
    table, keep_case = rows.table, TableSource.of(metric).keep_case
    if not rows.targets:
        raise ValueError(
            f"{table.path} has no column for the target. Name it with --target COL, or give "
            "--pairs FILE."
        )
    last = steps_of(metric)[-1]
    task = last.task_ if isinstance(last, AutoMetric) else "real" if is_regressor(last) else None
    task = last.task if isinstance(last, Predictor) else task
    if task == "tags":
        return read_targets(rows, task, keep_case)
    if task == "real":
        return table.values(rows.targets, allow_text=False).to_numpy()
    labels = table.labels(rows.targets[0], keep_case=keep_case)
    if isinstance(last, Predictor):  # It has its own spelling of each class.
        known = predictor_targets(last, rows)
        return known.where(known.notna() | labels.isna().to_numpy(), labels.to_numpy(object))
    has_fractions = labels.dtype.kind == "f" and (labels % 1).any()
    return labels.map(repr, na_action="ignore") if task == "classes" and has_fractions else labels


def _as_typed(metric: Any, rows: FileRows) -> Any:
    keep_case = TableSource.of(metric).keep_case
    labels, text = rows.table.labels(rows.targets[0]), rows.table.text(rows.targets[0])
    return text.map(str if keep_case else name_key).mask(labels.isna())
