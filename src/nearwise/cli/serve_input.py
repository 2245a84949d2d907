"""The rows and the model that `serve` works on."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearwise.cli import match_input, match_output, model_input, search_input
from nearwise.cli import training_input as given
from nearwise.cli.arguments.exploring import Serve
from nearwise.cli.output import check_output, refuse
from nearwise.cli.predict import is_training_file
from nearwise.cli.serve_files import answers_path
from nearwise.cli.wording import note
from nearwise.encode.steps import first_encoder
from nearwise.encode.tables.encoder import TableEncoder
from nearwise.encode.tables.reading import UNSET
from nearwise.io.file_rows import FileRows
from nearwise.io.mark_file import MarkFile
from nearwise.io.read import images
from nearwise.io.read.collection_files import DOCUMENTS, Columns
from nearwise.io.read.images import are_illustrations
from nearwise.io.read.judgement_files import RowNames
from nearwise.io.read.parquet import is_parquet
from nearwise.io.read.tables import Table
from nearwise.io.source import MatchSource, TableSource, load_model
from nearwise.jobs.match.linking import Linkage
from nearwise.jobs.match.matcher import Matcher
from nearwise.jobs.match.updating import Update
from nearwise.jobs.metric.prediction import held_out_errors
from nearwise.jobs.predict.predictor import Predictor
from nearwise.jobs.search.adapter import SearchAdapter
from nearwise.serve.dataset import Dataset, match_dataset, metric_dataset, search_dataset
from nearwise.serve.marking import Marking
from nearwise.serve.predictions import ByNeighbours, ByPredictor
from nearwise.serve.queries import Inputs
from nearwise.serve.reasons import layer_regions, pixel_regions
from nearwise.serve.rows import Rows

_SAVED = "A saved model, whose columns are already chosen,"


def read_dataset(args: Serve) -> Dataset:
    if args.answers and args.answers.suffix.lower() != ".csv":
        raise ValueError(
            f"Answers are written as CSV, so {args.answers} needs a name that ends in .csv."
        )
    check_output(args.answers, args.data, args.right, args.model)
    model = load_model(args.model) if args.model else None
    if model is not None:
        refuse(args, _SAVED, "keep", "column", "encoder")
    if args.right or args.match or isinstance(model, Matcher):
        return _records(args, model)
    refuse(args, "One table", "right_id", "column")
    if isinstance(model, SearchAdapter):
        return _documents(args, model)
    if model is not None:
        refuse(args, f"{args.model}, which is no search model,", "search")
    elif args.search or (_are_images(args) and are_illustrations(args.data)):
        return _documents(args, SearchAdapter(args.encoder))
    if args.model:
        model = model_input.as_metric(model, args.model)
    return _rows(args, model)


def _documents(args: Serve, adapter: SearchAdapter) -> Dataset:
    refuse(args, "A search model", "target", "ignore")
    paths, named = {DOCUMENTS: args.data}, Columns(args.id_column)
    [documents] = search_input.read_sides(paths, named, args.reading, adapter)
    if not args.model:
        adapter.fit(documents.content(prefer_vectors=False))
    search_input.add_own_questions(adapter, documents, named, args.reading)
    ids, texts = pd.Series(documents.ids, name="id").astype("string"), documents.texts
    cells = pd.DataFrame({"text": texts} if texts else {}, index=ids.index, dtype="string")
    content = search_input.content_for(adapter, documents)
    X = np.array(content, object) if content is texts else np.asarray(content)
    texts = None if adapter.encoder_ is None else texts or [""] * len(X)
    rows = Rows(RowNames(ids if documents.id_column else None, len(X)), cells)
    dataset = search_dataset(Inputs(rows, X, texts), adapter)
    if not (texts and adapter.votes):
        return dataset
    names = documents.texts if documents.texts and not documents.id_column else ids.tolist()
    check_output(path := answers_path(args, "marks.csv"), args.data, args.model)
    note(f"Marks are saved in {path}, which holds {len((file := MarkFile(path)).marks)} so far.")
    return replace(dataset, marking=Marking(dataset.start.model, X, names, file))


def _records(args: Serve, model: Any) -> Dataset:
    refuse(args, "Matching", "target", "encoder", "search")
    if not isinstance(model, Matcher | None):
        raise ValueError(f"{args.model} holds no Matcher, so it cannot match records.")
    files = match_input.read_files([args.data, args.right], args, model)
    sides = [Rows(file.names, _shown_cells(file.table, file.names)) for file in files]
    source = MatchSource.of(model)
    if model is None:
        model = match_input.new_matcher(files, args)
        source = match_input.source_for(files, args.reading)
    right = files[1].records if args.right else None
    dataset = match_dataset(Inputs(sides[0], files[0].records), sides[-1], right, model, source)
    return replace(dataset, write_matches=partial(_write_matches, files))


def _write_matches(files: list[match_input.File], linkage: Linkage, path: Path) -> None:
    found = Update(linkage, None, np.ones(len(linkage.entities), bool), 0)
    match_output.write_result(files, found, None, path, as_folder=False)


def _rows(args: Serve, model: Any) -> Dataset:
    if _are_images(args):
        refuse(args, "A folder of images", "target", "id_column", "ignore", "keep")
    if model is None:
        found, source, encoder = (_new_images if _are_images(args) else _new_table)(args)
    else:
        found, source, encoder = _for_model(args, model)
    if len(found.X) < 2:
        raise ValueError(f"{args.data} has only one row, and at least two are needed.")
    table, names = found.table, found.names
    labels = table.text(found.targets[0]) if found.targets else None
    if _are_images(args):
        rows = Rows(names, pd.DataFrame(index=range(len(table))), labels, args.data)
        inputs = _image_inputs(rows, found.X, source)
    else:
        rows = Rows(names, _shown_cells(table, names), labels)
        inputs = _table_inputs(rows, found.X, encoder)
    dataset = metric_dataset(inputs, model, source, args.seed)
    if isinstance(model, Predictor):
        can_explain = cache(partial(is_training_file, model, found))
        return replace(dataset, predict=ByPredictor(inputs, can_explain))
    if found.targets and (targets := _targets(found, model, args)) is not None:
        fitted = [table.find(name, by_position=False) for name in TableSource.of(model).targets]
        errors = held_out_errors(model) if fitted in ([], found.targets) else None
        return replace(dataset, predict=ByNeighbours(inputs, targets, errors, model is None))
    return dataset


def _are_images(args: Serve) -> bool:
    return args.data.is_dir() and not is_parquet(args.data)


Read = tuple[FileRows, TableSource, TableEncoder | None]
"""The rows, the `source_` of a model that they teach, and the encoder of their plain distance."""


def _new_table(args: Serve) -> Read:
    read = given.read_rows(args, [args.target] if args.target else None)
    encoder = TableEncoder(keep=read.keep, kinds=read.kinds, encoder=args.encoder)
    if read.table.names == ["0"] and read.table.reading.quote == "" and args.reading == UNSET:
        encoder.set_params(keep=["0"], kinds={"0": "text"})  # Lines of one word would pass for ids.
    X = read.X[list(encoder.fit(read.X).columns_)]
    return replace(read, X=X), read.source(X), encoder


def _new_images(args: Serve) -> Read:
    read = given.read_images(args.data, args.encoder)
    if not args.encoder:
        note(
            "The images are compared by their pixels. To compare what they show, name a "
            "pretrained network, as in --encoder facebook/dinov2-small."
        )
    return read, read.source([]), None


def _for_model(args: Serve, model: Any) -> Read:
    refuse(args, _SAVED, "ignore")
    targets = [args.target] if args.target else None
    found = model_input.read_for(model, args.data, args.reading, args.id_column, targets)
    source = replace(TableSource.of(model), targets=found.targets, image_shape=found.image_shape)
    if (source.image_shape or source.image_encoder) and not _are_images(args):
        raise ValueError(f"{args.model} is a model of images, so DATA must be their folder.")
    if _are_images(args):
        return found, source, None
    source = replace(source, id=None if found.ids is None else found.ids.name)
    return found, source, first_encoder(model) or TableEncoder().fit(found.X)


def _table_inputs(rows: Rows, X: Any, encoder: Any) -> Inputs:
    column = next(iter(encoder.schema.texts()), None)
    if column and len(encoder.columns_) == 1:
        return Inputs(rows, X, X.iloc[:, 0].fillna("").astype(str).tolist(), encoder=encoder)
    return Inputs(rows, X, text_column=column, encoder=encoder)


def _image_inputs(rows: Rows, X: np.ndarray, source: TableSource) -> Inputs:
    if encoder := source.image_encoder:
        return Inputs(rows, X, read_image=encoder.transform, regions=layer_regions(encoder))
    assert source.image_shape is not None
    read = partial(images.pixels_of, shape=source.image_shape)
    return Inputs(rows, X, read_image=read, regions=pixel_regions(source.image_shape))


def _shown_cells(table: Table, names: RowNames) -> pd.DataFrame:
    shown = [name for name in table.names if names.ids is None or name != names.ids.name]
    return pd.DataFrame({name: table.text(name) for name in shown})


def _targets(rows: FileRows, model: Any, args: Serve) -> pd.Series | None:
    """None for tags, which are not predicted."""
    table, name = rows.table, rows.targets[0]
    labels = table.labels(name, keep_case=TableSource.of(model).keep_case)
    task: str = args.task
    if task == "auto" and not args.target:
        task = getattr(model, "task_", task)
    if task not in ("classes", "real", "tags"):
        task = given.read_task(table, name, rows.X)
    if task == "real":
        return table.values([name], allow_text=False)[name].astype(float)
    return table.spelled(name, labels) if task == "classes" else None
