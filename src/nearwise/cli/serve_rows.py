"""A table, texts or images for `serve`, with or without a model."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from nearwise.cli import model_input
from nearwise.cli import training_input as given
from nearwise.cli.arguments.exploring import Serve
from nearwise.cli.output import refuse
from nearwise.cli.predict import is_training_file
from nearwise.cli.terminal import note
from nearwise.encode.steps import first_encoder
from nearwise.encode.tables.encoder import TableEncoder
from nearwise.encode.tables.reading import UNSET
from nearwise.io.file_rows import FileRows
from nearwise.io.read import images
from nearwise.io.read.judgement_files import RowNames
from nearwise.io.read.parquet import is_parquet
from nearwise.io.read.tables import Table
from nearwise.io.source import TableSource
from nearwise.jobs.predict.predictor import Predictor
from nearwise.serve import predictions, reasons
from nearwise.serve.dataset import Dataset
from nearwise.serve.inputs import Inputs
from nearwise.serve.metrics import metric_dataset
from nearwise.serve.rows import Rows


def rows_dataset(args: Serve, model: Any) -> Dataset:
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
        inputs, regions = _image_inputs(rows, found.X, source)
    else:
        rows = Rows(names, shown_cells(table, names), labels)
        inputs, regions = _table_inputs(rows, found.X, encoder), None
    dataset = metric_dataset(inputs, encoder, model, regions=regions, source=source, seed=args.seed)
    if isinstance(model, Predictor):
        can_explain = cache(partial(is_training_file, model, found))
        return replace(dataset, predict=partial(predictions.by_predictor, can_explain, inputs))
    if found.targets and (targets := _targets(found, model, args)) is not None:
        return replace(dataset, predict=predictions.ByNeighbours(inputs.rows, targets))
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
    refuse(args, "A saved model, whose columns are already chosen,", "ignore")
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
        return Inputs(rows, X, X.iloc[:, 0].fillna("").astype(str).tolist())
    return Inputs(rows, X, text_column=column)


def _image_inputs(rows: Rows, X: np.ndarray, source: TableSource) -> tuple[Inputs, Any]:
    if encoder := source.image_encoder:
        return Inputs(rows, X, read_image=encoder.transform), reasons.layer_regions(encoder)
    assert source.image_shape is not None
    read = partial(images.pixels_of, shape=source.image_shape)
    return Inputs(rows, X, read_image=read), reasons.pixel_regions(source.image_shape)


def shown_cells(table: Table, names: RowNames) -> pd.DataFrame:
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
