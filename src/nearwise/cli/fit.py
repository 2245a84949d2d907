from pathlib import Path
from typing import Annotated, Any

import typer

from nearwise.auto.auto_metric import AutoMetric
from nearwise.cli import fit_search, search_input
from nearwise.cli import training_input as given
from nearwise.cli.methods import METHODS, learner_for
from nearwise.cli.model_input import note_imputed
from nearwise.cli.output import (
    AsJson,
    check_output,
    print_json,
    printable,
    refuse_flags,
    verdict_facts,
)
from nearwise.cli.saved_models import save_model
from nearwise.cli.scheduler import check_cluster_job, connected, refit_on_cluster
from nearwise.cli.whole_table import whole_table
from nearwise.io.collection_files import Columns, has_questions_and_answers
from nearwise.io.parquet import is_parquet
from nearwise.prediction.classifier import AutoClassifier
from nearwise.prediction.predictor import Predictor
from nearwise.prediction.regressor import AutoRegressor
from nearwise.runtime import clock
from nearwise.search.adapter import SearchAdapter
from nearwise.tasks.tables.reading import UNSET, Reading

_METHOD_HELP = (
    f"One of {', '.join(METHODS)}; or kernel- and one of those. By default auto, or siamese for "
    "images."
)


def fit(
    data: Annotated[
        Path,
        typer.Argument(
            metavar="DATA",
            help="A table, a folder of Parquet files, one of images in subfolders by class, or "
            "the queries of a search.",
        ),
    ],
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
    method: Annotated[str | None, typer.Option(metavar="NAME", help=_METHOD_HELP)] = None,
    predictor: Annotated[
        bool,
        typer.Option(
            "--predictor",
            help="Learn to predict the target as well as possible, in place of a metric.",
        ),
    ] = False,
    bend: Annotated[
        bool, typer.Option("--bend", help="Allow a metric whose columns bend. It has no export.")
    ] = False,
    dim: given.Dim = None,
    time_budget: given.TimeBudget = None,
    new_classes: given.NewClasses = False,
    task: given.Task = "auto",
    keep_case: given.KeepCase = False,
    seed: given.Seed = 0,
    report: Annotated[
        Path | None, typer.Option(metavar="PAGE.html", help="Also write a page with pictures.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="A PyTorch device, such as cuda.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Do the last fit on this Dask cluster.")
    ] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep progress here, and resume from it.")
    ] = None,
    group: given.Group = None,
    time: given.Time = None,
    weight: given.Weight = None,
    measure: given.Measure = None,
    encoder: given.Encoder = None,
    documents: search_input.Documents = None,
    links: search_input.LinksFile = None,
    query_column: search_input.QueryColumn = None,
    document_column: search_input.DocumentColumn = None,
    reindex: fit_search.Reindex = False,
    new_documents: fit_search.NewDocuments = False,
    as_json: AsJson = False,
    reading: Reading = UNSET,
) -> None:
    """Learn a metric, test it against the plain one on held-out rows, and save it."""
    began = clock.now()
    for path in filter(None, [output, report]):
        check_output(path, data, pairs, triplets, documents, links)
    if report and report.resolve() == output.resolve():
        raise ValueError("The model and the report need different names.")
    is_judged, per_row = bool(pairs or triplets), (group, time, weight)
    if any([documents, links, query_column, document_column, reindex, new_documents]) or (
        not (target or is_judged) and has_questions_and_answers(data, reading)
    ):
        search_input.refuse(
            target=target, pairs=pairs, triplets=triplets, ignore=ignore, keep=keep, method=method,
            new_classes=new_classes, task=task != "auto", keep_case=keep_case, device=device,
            scheduler=scheduler, checkpoint=checkpoint, measure=measure, predictor=predictor,
            bend=bend,
        )  # fmt: skip
        adapter = SearchAdapter(
            encoder, reindex=reindex, new_documents=new_documents, n_components=dim,
            time_budget=time_budget, random_state=seed, verbose=True,
        )  # fmt: skip
        columns = Columns(id_column, query_column, document_column)
        judged = search_input.read_judged(data, documents, links, columns, reading, per_row)
        return fit_search.fit_search(adapter, judged, columns, output, report, as_json)
    if predictor:
        refuse_flags(
            "A predictor",
            pairs=pairs, triplets=triplets, method=method, dim=dim, new_classes=new_classes,
            device=device, scheduler=scheduler, checkpoint=checkpoint, measure=measure,
        )  # fmt: skip
    if is_parquet(data) or not data.is_dir():
        sample = False if is_judged else bool(scheduler) or None
        source = given.read_source(
            data, target, id_column, ignore, keep, reading, sample=sample, per_row=per_row
        )
    elif target or id_column or ignore or keep or any(per_row):
        raise ValueError(f"{data} is a folder of images, so it has no columns to name.")
    else:
        source, task = given.read_image_source(data, encoder, by_class=not is_judged), "classes"
    task = "real" if task == "auto" and (method or "").lower().endswith("mlkr") else task
    y, kind = given.read_supervision(source, pairs, triplets, task, keep_case)
    usual = "itml" if pairs else "boostmetric" if triplets else "mlkr" if kind == "real" else "nca"
    is_network = source.image_shape and not predictor
    method = method or ("siamese" if is_network else usual if checkpoint else "auto")
    learner = learner_for(
        method, usual, len(y), seed, image_shape=source.image_shape, checkpoint_dir=checkpoint,
        device=None if method.lower() == "auto" else device,
    )  # fmt: skip
    if scheduler:
        check_cluster_job(
            data, learner, has_others=bool(is_judged or weight or device or bend or task == "tags")
        )
        time_budget = time_budget and time_budget / 2  # The other half is the cluster's.
    arguments = given.with_hidden_groups(given.read_per_row(source.table, per_row), source, y, kind)
    if time_budget and time_budget > 0:
        # Reading the file counts too, and a report takes half as long as its fit.
        time_budget = max(time_budget - (clock.now() - began), time_budget / 4) / (
            1.5 if report and not predictor else 1
        )
    settings: dict[str, Any] = {
        "time_budget": time_budget, "keep": source.keep, "random_state": seed, "verbose": True,
        "kinds": source.kinds, "encoder": None if source.image_encoder else encoder,
    }  # fmt: skip
    model: Any = AutoMetric(
        learner=learner, n_components=dim, new_classes=new_classes, task=kind,
        measure=measure or "auto", device=device, bend=bend, **settings,
    )  # fmt: skip
    if predictor:
        model, y = _predictor_for(source, y, kind, settings)
    rest = None if scheduler or predictor else whole_table(source, kind, keep_case)
    with connected(scheduler):
        if rest is None:
            model.fit(source.features, y, **arguments)
        else:
            model._fit(source.features, y, tuple(arguments.values()), rest)
        if scheduler:
            refit_on_cluster(model, source, keep_case)
    model.source_ = {
        "targets": source.targets,
        "id": None if source.ids is None else source.ids.name,
        "keep_case": keep_case,
        "image_shape": source.image_shape,
        **({"image_encoder": source.image_encoder} if source.image_encoder else {}),
        **given.how_read(source.table, model.encoder_.columns_ if model.encoder_ else []),
    }
    note_imputed(model.encoder_, source.features)
    save_model(model, output)
    if report:
        from nearwise.report import write_report

        shown = source.table.spelled(source.targets[0], y) if kind == "classes" else y
        write_report(
            model,
            source.features,
            shown,
            report,
            ids=source.ids,
            title=f"{'Predictions' if predictor else 'Learned distance'} for {data.name}",
            **arguments,
        )
    if as_json:
        print_json(summary(model, source))
        return
    print(outcome(model))
    print(printable(f"Saved {output}" + (f" and {report}" if report else "")))


def _predictor_for(
    source: given.Source, y: Any, task: str, settings: dict[str, Any]
) -> tuple[Predictor, Any]:
    """Classes keep the file's own spelling, since the model gives them back."""
    if task not in ("classes", "real") or len(source.targets) > 1:
        raise ValueError("--predictor needs one --target, of classes or of real values.")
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
    kept = f"Kept the plain {model.method_} distance" if is_plain else f"Learned {model.method_}"
    count = len(model.encoder_.columns_) if model.encoder_ else 0
    size = f"rows and {count} column{'s' * (count > 1)}" if count else "images"
    return f"{kept}, on {model.n_rows_} {size}\n{model.verdict_}"
