from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from nearwise.cli import search_input
from nearwise.cli import training_input as given
from nearwise.cli.arguments.learning import Evaluate
from nearwise.cli.evaluate_search import judge_adapter
from nearwise.cli.model_input import ModelInput, as_metric_or_predictor, read_for, source_of
from nearwise.cli.output import print_json, refuse, verdict_facts
from nearwise.cli.saved_models import load_model
from nearwise.cli.terminal import note
from nearwise.cli.wording import with_flags
from nearwise.core.rows import feature_names
from nearwise.encode.steps import first_encoder, steps_of
from nearwise.encode.tables.spelling import name_key
from nearwise.io.read.collection_files import Columns
from nearwise.io.read.judgement_files import RowNames, read_pairs, read_triplets
from nearwise.io.taught_rows import are_taught
from nearwise.jobs.metric import evaluation
from nearwise.jobs.metric.auto_metric import AutoMetric
from nearwise.jobs.predict.predictor import Predictor
from nearwise.jobs.search.adapter import SearchAdapter
from nearwise.judge.verdict import Verdict


def evaluate(args: Evaluate) -> None:
    per_row = args.group, None, args.weight
    if isinstance(metric := load_model(args.model), SearchAdapter):
        refuse(args, search_input.SUBJECT, "target", "pairs", "triplets", "measure")
        named = Columns(args.id_column, args.query_column, args.document_column)
        judged = search_input.read_judged(
            args.test, args.data, args.links, named, args.reading, per_row, metric
        )
        return _print(judge_adapter(metric, judged), args.as_json)
    if args.links or args.query_column or args.document_column:
        raise ValueError(f"{args.model} is not a search model, so it takes no links to documents.")
    metric = as_metric_or_predictor(metric, args.model)
    known, new = (
        read_for(metric, path, args.reading, args.id_column, args.target)
        for path in (args.data, args.test)
    )
    y_test: Any
    if judgements := args.pairs or args.triplets:
        read = read_pairs if args.pairs else read_triplets
        names = RowNames.in_table(new.table, new.ids)
        y, y_test = None, _unlearned(read(judgements, names), are_taught(source_of(metric), names))
    else:
        y, y_test = (_targets(metric, rows) for rows in (known, new))
        if (y.dtype.kind == "f") != (y_test.dtype.kind == "f"):  # Only one file has just numbers.
            y, y_test = (_as_typed(metric, rows) for rows in (known, new))
    arguments = given.read_per_row(new.table, per_row)
    if args.group and (name := known.table.find(args.group, by_position=False)):
        shared = set(arguments["groups"].dropna()) & set(known.table.text(name).map(name_key))
        if shared:
            note(
                f"Warning: {len(shared)} group(s) lie in both files, so the test scores may be "
                "too high."
            )
    del arguments["order"]
    verdict = evaluation.evaluate(
        metric,
        _with_left_out(metric, known),
        y,
        _with_left_out(metric, new),
        y_test,
        measure=args.measure,
        **arguments,
    )
    _print(verdict, args.as_json)


def _unlearned(y: Any, is_taught: np.ndarray) -> Any:
    is_old = is_taught[y.index].all(axis=1)
    if len(is_old) and is_old.all():
        raise ValueError(
            "These judgements are all about rows that the model learned from. Judge other rows."
        )
    if is_old.any():
        note(f"Left out {is_old.sum()} judgement(s) about rows that the model learned from.")
    return y.subset(~is_old)


def _with_left_out(metric: Any, rows: ModelInput) -> Any:
    """The baselines also see the columns that the model left out."""
    encoder = first_encoder(metric)
    if encoder is None or feature_names(encoder) is None:
        return rows.X
    found = {name: rows.table.find(name, by_position=False) for name in encoder.dropped_}
    return rows.X.assign(**{name: rows.table.text(own) for name, own in found.items() if own})


def _print(verdict: Verdict, as_json: bool) -> None:
    verdict = replace(verdict, reason=with_flags(verdict.reason))
    if as_json:
        print_json(verdict_facts(verdict))
    else:
        print(verdict)


def _targets(metric: Any, rows: ModelInput) -> Any:
    table, keep_case = rows.table, source_of(metric).get("keep_case", False)
    if not rows.targets:
        raise ValueError(
            f"{table.path} has no column for the target. Name it with --target COL, or give "
            "--pairs FILE."
        )
    last = steps_of(metric)[-1]
    task = last.task_ if isinstance(last, AutoMetric) else "real" if is_regressor(last) else None
    task = last.task if isinstance(last, Predictor) else task
    if task == "tags":
        return given.read_tags(table, rows.targets, keep_case)
    if task == "real":
        return table.values(rows.targets, allow_text=False).to_numpy()
    labels = table.labels(rows.targets[0], keep_case=keep_case)
    has_fractions = labels.dtype.kind == "f" and (labels % 1).any()
    return labels.map(repr, na_action="ignore") if task == "classes" and has_fractions else labels


def _as_typed(metric: Any, rows: ModelInput) -> Any:
    keep_case = source_of(metric).get("keep_case", False)
    labels, text = rows.table.labels(rows.targets[0]), rows.table.text(rows.targets[0])
    return text.map(str if keep_case else name_key).mask(labels.isna())
