from typing import Any

import numpy as np

from nearwise.cli import fit_search, search_input
from nearwise.cli import training_input as given
from nearwise.cli.arguments.learning import Fit
from nearwise.cli.methods import learner_for
from nearwise.cli.model_input import note_imputed
from nearwise.cli.output import check_output, print_json, refuse, verdict_facts
from nearwise.cli.predict import file_digest
from nearwise.cli.saved_models import save_model
from nearwise.cli.scheduler import check_cluster_job, connected, refit_on_cluster
from nearwise.cli.terminal import printable
from nearwise.cli.whole_table import whole_table
from nearwise.cli.wording import reword_results
from nearwise.core import clock
from nearwise.io.read.collection_files import Columns, has_questions_and_answers
from nearwise.io.read.judgement_files import RowNames
from nearwise.io.read.parquet import is_parquet
from nearwise.io.taught_rows import with_taught
from nearwise.jobs.metric.auto_metric import AutoMetric
from nearwise.jobs.predict.classifier import AutoClassifier
from nearwise.jobs.predict.predictor import Predictor
from nearwise.jobs.predict.regressor import AutoRegressor
from nearwise.jobs.search.adapter import SearchAdapter


def fit(args: Fit) -> None:
    method, time_budget, task = args.method, args.time_budget, args.task
    began = clock.now()
    for path in filter(None, [args.output, args.report]):
        check_output(path, args.data, args.pairs, args.triplets, args.documents, args.links)
    if args.report and args.report.resolve() == args.output.resolve():
        raise ValueError("The model and the report need different names.")
    is_judged, per_row = bool(args.pairs or args.triplets), (args.group, args.time, args.weight)
    if any(
        [
            args.documents,
            args.links,
            args.query_column,
            args.document_column,
            args.reindex,
            args.new_documents,
        ]
    ) or (not (args.target or is_judged) and has_questions_and_answers(args.data, args.reading)):
        refuse(
            args, search_input.SUBJECT, "target", "pairs", "triplets", "ignore", "keep", "method",
            "new_classes", "task", "keep_case", "device", "scheduler", "checkpoint", "measure",
            "predictor", "bend",
        )  # fmt: skip
        adapter = SearchAdapter(
            args.encoder,
            reindex=args.reindex,
            new_documents=args.new_documents,
            n_components=args.dim,
            time_budget=time_budget,
            random_state=args.seed,
            verbose=True,
        )
        columns = Columns(args.id_column, args.query_column, args.document_column)
        judged = search_input.read_judged(
            args.data, args.documents, args.links, columns, args.reading, per_row
        )
        return fit_search.fit_search(
            adapter, judged, columns, args.output, args.report, args.as_json
        )
    if args.predictor:
        refuse(
            args, "A predictor", "pairs", "triplets", "method", "dim", "new_classes", "device",
            "scheduler", "checkpoint", "measure",
        )  # fmt: skip
    if is_parquet(args.data) or not args.data.is_dir():
        sample = False if is_judged else bool(args.scheduler) or None
        source = given.read_source(
            args.data,
            args.target,
            args.id_column,
            args.ignore,
            args.keep,
            args.reading,
            sample=sample,
            per_row=per_row,
        )
    elif args.target or args.id_column or args.ignore or args.keep or any(per_row):
        raise ValueError(f"{args.data} is a folder of images, so it has no columns to name.")
    else:
        source = given.read_image_source(args.data, args.encoder, by_class=not is_judged)
        task = "classes"
    if task == "auto" and (method or "").lower().endswith("mlkr"):
        task = "real"
    y, kind = given.read_supervision(source, args.pairs, args.triplets, task, args.keep_case)
    usual = (
        "itml"
        if args.pairs
        else "boostmetric"
        if args.triplets
        else "mlkr"
        if kind == "real"
        else "nca"
    )
    is_network = source.image_shape and not args.predictor
    method = method or ("siamese" if is_network else usual if args.checkpoint else "auto")
    learner = learner_for(
        method,
        usual,
        len(y),
        args.seed,
        image_shape=source.image_shape,
        checkpoint_dir=args.checkpoint,
        device=None if method.lower() == "auto" else args.device,
    )
    if args.scheduler:
        check_cluster_job(
            args.data,
            learner,
            has_others=bool(is_judged or args.weight or args.device or args.bend or task == "tags"),
        )
        time_budget = time_budget and time_budget / 2  # The other half is the cluster's.
    row_facts = given.per_row_of(source, per_row)
    if time_budget and time_budget > 0:
        # Reading the file counts too, and a report takes half as long as its fit.
        time_budget = max(time_budget - (clock.now() - began), time_budget / 4) / (
            1.5 if args.report and not args.predictor else 1
        )
    settings: dict[str, Any] = {
        "time_budget": time_budget,
        "keep": source.keep,
        "random_state": args.seed,
        "verbose": True,
        "kinds": source.kinds,
        "encoder": None if source.image_encoder else args.encoder,
    }
    model: Any = AutoMetric(
        learner=learner,
        n_components=args.dim,
        new_classes=args.new_classes,
        task=kind,
        measure=args.measure or "auto",
        device=args.device,
        bend=args.bend,
        **settings,
    )
    if args.predictor:
        model, y = _predictor_for(source, y, kind, settings)
    rest = None if args.scheduler or args.predictor else whole_table(source, kind, args.keep_case)
    with connected(args.scheduler):
        if rest is None:
            model._fit(source.features, y, row_facts)
        else:
            model._fit(source.features, y, row_facts, rest)
        if args.scheduler:
            refit_on_cluster(model, source, args.keep_case)
    model.source_ = {
        "targets": source.targets,
        "id": None if source.ids is None else source.ids.name,
        "keep_case": args.keep_case,
        "image_shape": source.image_shape,
        **({"image_encoder": source.image_encoder} if source.image_encoder else {}),
        **given.how_read(source.table, model.encoder_.columns_ if model.encoder_ else []),
    }
    names = RowNames.in_table(source.table, source.ids)
    taught = y.index if is_judged else np.empty(0, int)
    model.source_ = with_taught(model.source_, names, taught)
    if args.predictor:
        model.source_["digest"] = file_digest(args.data)
    note_imputed(model.encoder_, source.features)
    save_model(model, args.output)
    reword_results(model)
    if args.report:
        from nearwise.report import write_report

        shown = source.table.spelled(source.targets[0], y) if kind == "classes" else y
        write_report(
            model,
            source.features,
            shown,
            args.report,
            ids=source.ids,
            title=f"{'Predictions' if args.predictor else 'Learned distance'} for {args.data.name}",
            groups=row_facts.groups,
            order=row_facts.order,
            sample_weight=row_facts.sample_weight,
        )
    if args.as_json:
        print_json(summary(model, source))
        return
    print(outcome(model))
    print(printable(f"Saved {args.output}" + (f" and {args.report}" if args.report else "")))


def _predictor_for(
    source: given.Source, y: Any, task: str, settings: dict[str, Any]
) -> tuple[Predictor, Any]:
    """Classes keep the file's own spelling, since the model gives them back."""
    if task not in ("classes", "real") or len(source.targets) > 1:
        raise ValueError("--predictor needs one --target, which holds classes or numbers.")
    if task == "real":
        return AutoRegressor(**settings), y
    return AutoClassifier(**settings), source.table.spelled(source.targets[0], y)


def summary(model: AutoMetric | Predictor, source: given.Source) -> dict[str, Any]:
    encoder, learner = model.encoder_, model.get_params(deep=False).get("learner")
    return {
        "n_rows": model.n_rows_,
        "features": list(encoder.columns_)
        if encoder
        else ["pixels" if source.image_shape else "vectors"],
        "dropped": source.left_out | (encoder.dropped_ if encoder else {}),
        "leaks": encoder.leaks_ if encoder else {},
        "method": model.method_ if learner is None else type(learner).__name__,
        **verdict_facts(model.verdict_),
        "skipped": model.skipped_,
    }


def outcome(model: AutoMetric | Predictor) -> str:
    is_plain = model.method_ == model.verdict_.plain_metric
    kept = f"Kept the plain {model.method_} distance" if is_plain else f"Fitted {model.method_}"
    count = len(model.encoder_.columns_) if model.encoder_ else 0
    size = f"rows and {count} column{'s' * (count > 1)}" if count else "images"
    return f"{kept}, on {model.n_rows_} {size}\n{model.verdict_}"
