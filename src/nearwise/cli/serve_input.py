"""The rows, the model and the answers that `serve` works on."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise.cli import match_input, model_input, search_input
from nearwise.cli import training_input as given
from nearwise.cli.output import check_output, note, refuse_flags
from nearwise.cli.saved_models import load_model
from nearwise.io import images
from nearwise.io.collection_files import DOCUMENTS, Columns
from nearwise.io.judgement_files import RowNames
from nearwise.io.parquet import is_parquet
from nearwise.io.tables import Table
from nearwise.io.text import format_of, read_text
from nearwise.matching.matcher import Matcher
from nearwise.prediction.predictor import Predictor
from nearwise.search.adapter import SearchAdapter
from nearwise.serve import predictions, reasons
from nearwise.serve.answers import AnswerFile
from nearwise.serve.dataset import Dataset
from nearwise.serve.inputs import Inputs
from nearwise.serve.matches import match_dataset
from nearwise.serve.metrics import metric_dataset, search_dataset
from nearwise.serve.rows import Rows
from nearwise.serve.teaching import Teaching
from nearwise.tasks.tables.encoder import TableEncoder
from nearwise.tasks.tables.reading import UNSET, Reading

_LINES = Reading(separator="\t", quote="", header=0, columns={"0": {"kind": "text"}})


class Options(NamedTuple):
    data: Path
    right: Path | None = None
    model: Path | None = None
    answers: Path | None = None
    target: str | None = None
    task: str = "auto"
    match: bool = False
    id_column: str | None = None
    right_id: str | None = None
    column: list[str] | None = None
    ignore: list[str] | None = None
    keep: list[str] | None = None
    encoder: str | None = None
    seed: int = 0
    reading: Reading = UNSET

    @property
    def are_images(self) -> bool:
        return self.data.is_dir() and not is_parquet(self.data)

    def refuse(self, subject: str, *names: str) -> None:
        flags = {name.removesuffix("_column"): getattr(self, name) for name in names}
        refuse_flags(subject, **flags)


def read_dataset(options: Options) -> Dataset:
    if options.answers and options.answers.suffix.lower() != ".csv":
        raise ValueError(f"Answers are CSV, so {options.answers} needs a name that ends in .csv.")
    check_output(options.answers, options.data, options.right, options.model)
    model = load_model(options.model) if options.model else None
    if model is not None:
        options.refuse("A model, which has its columns already,", "keep", "column", "encoder")
    if options.right or options.match or isinstance(model, Matcher):
        return _records(options, model)
    options.refuse("One table", "right_id", "column")
    if isinstance(model, SearchAdapter):
        return _documents(options, model)
    if options.model and not isinstance(model, Predictor):
        model = model_input.as_metric(model, options.model)
    return _rows(options, model)


def start_teaching(dataset: Dataset, options: Options) -> Teaching | None:
    if dataset.teacher is None:
        options.refuse(f"{options.model}, which does not learn from answers here,", "answers")
        return None
    path = options.answers or Path(f"{options.data.resolve().stem}.answers.csv")
    file = AnswerFile(path, [side.names for side in dataset.sides])
    if file.answers and file.answers[0].kind not in dataset.teacher.kinds:
        raise ValueError(f"{path} holds triplets, and records are matched from pairs.")
    note(f"Answers go to {path}, which has {len(file.answers)} so far.")
    teaching = Teaching(dataset.teacher, dataset.start, file)
    teaching.ask()  # The first question loads kernels, which a user should not wait for.
    return teaching


def _rows(options: Options, model: Any) -> Dataset:
    if options.are_images:
        options.refuse("A folder of images", "target", "id_column", "ignore", "keep")
    if model is None:
        found, source, encoder = (_new_images if options.are_images else _new_table)(options)
    else:
        found, source, encoder = _for_model(options, model)
    if len(found.X) < 2:
        raise ValueError(f"{options.data} has one row, and a distance lies between two.")
    table, names = found.table, RowNames(found.ids, len(found.X))
    labels = table.text(found.targets[0]) if found.targets else None
    if options.are_images:
        rows = Rows(names, pd.DataFrame(index=range(len(table))), labels, options.data)
        inputs, regions = _image_inputs(rows, found.X, source)
    else:
        inputs, regions = (
            _table_inputs(found, Rows(names, _cells(table, names), labels), encoder),
            None,
        )
    dataset = metric_dataset(
        inputs, encoder, model, regions=regions, source=source, seed=options.seed
    )
    if isinstance(model, Predictor):
        return replace(dataset, predict=partial(predictions.by_predictor, inputs))
    if found.targets and (targets := _targets(table, found.targets[0], model, options)) is not None:
        return replace(dataset, predict=predictions.ByNeighbours(inputs.rows, targets))
    return dataset


Read = tuple[model_input.ModelInput, dict[str, Any], TableEncoder | None]
"""The rows, the `source_` of a model that they teach, and the encoder of their plain distance."""


def _new_table(options: Options) -> Read:
    reading = options.reading
    if reading == UNSET and _has_a_text_a_line(options.data):
        reading = _LINES
        note("Took each line for a text. 'nearwise fit' does with --separator tab --header none.")
    targets = [options.target] if options.target else None
    read = given.read_source(
        options.data, targets, options.id_column, options.ignore, options.keep, reading
    )
    encoder = TableEncoder(keep=read.keep, kinds=read.kinds, encoder=options.encoder)
    X = read.features[list(encoder.fit(read.features).columns_)]
    source = {"targets": read.targets, "id": None if read.ids is None else read.ids.name}
    found = model_input.ModelInput(X, read.ids, read.table, read.targets)
    return found, source | given.how_read(read.table, X), encoder


def _has_a_text_a_line(path: Path) -> bool:
    """A table named .txt is mostly numbers, or has some sign equally often on every line."""
    if format_of(path) != ".txt":
        return False
    lines = [line for line in read_text(path)[:100_000].splitlines()[:200] if line.strip()]
    is_table = any(len(n := {line.count(s) for line in lines}) == 1 and 0 not in n for s in ",;|")
    text = "".join(lines)
    return not is_table and "\t" not in text and sum(map(str.isalpha, text)) > len(text) / 2


def _new_images(options: Options) -> Read:
    read = given.read_image_source(options.data, options.encoder, by_class=False)
    if not options.encoder:
        note("For shape and subject, name a network, as in --encoder facebook/dinov2-small.")
    targets = [images.CLASS] * any(read.table.text(images.CLASS))
    source = {"targets": targets, "image_shape": read.image_shape}
    source |= {"image_encoder": read.image_encoder} if read.image_encoder else {}
    return model_input.ModelInput(read.features, read.ids, read.table, targets), source, None


def _for_model(options: Options, model: Any) -> Read:
    options.refuse("A model, which has its columns already,", "ignore")
    targets = [options.target] if options.target else None
    found = model_input.read_for(model, options.data, options.reading, options.id_column, targets)
    source = model_input.source_of(model) | {"targets": found.targets}
    if shape := model_input.image_shape_of(model):
        source["image_shape"] = shape
    if (shape or "image_encoder" in source) and not options.are_images:
        raise ValueError(f"{options.model} is a model of images, so DATA must be their folder.")
    if options.are_images:
        return found, source, None
    source["id"] = None if found.ids is None else found.ids.name
    return found, source, model_input.table_encoder(model) or TableEncoder().fit(found.X)


def _table_inputs(found: model_input.ModelInput, rows: Rows, encoder: Any) -> Inputs:
    is_text = len(encoder.columns_) == 1 and encoder._texts()
    texts = found.X.iloc[:, 0].fillna("").astype(str).tolist() if is_text else None
    return Inputs(rows, found.X, texts)


def _image_inputs(rows: Rows, X: np.ndarray, source: dict[str, Any]) -> tuple[Inputs, Any]:
    if encoder := source.get("image_encoder"):
        return Inputs(rows, X, read_image=encoder.transform), reasons.layer_regions(encoder)
    read = partial(images.pixels_of, shape=source["image_shape"])
    return Inputs(rows, X, read_image=read), reasons.pixel_regions(source["image_shape"])


def _cells(table: Table, names: RowNames) -> pd.DataFrame:
    shown = [name for name in table.names if names.ids is None or name != names.ids.name]
    return pd.DataFrame({name: table.text(name) for name in shown})


def _targets(table: Table, name: str, model: Any, options: Options) -> pd.Series | None:
    """None for tags, which are not predicted."""
    labels = table.labels(name, keep_case=model_input.source_of(model).get("keep_case", False))
    task = options.task
    if task == "auto" and not options.target:
        task = getattr(model, "task_", task)
    if task not in ("classes", "real", "tags"):
        task = given.task_of(labels.rename(name))
    if task == "real":
        return table.values([name], allow_text=False)[name].astype(float)
    return table.spelled(name, labels) if task == "classes" else None


def _documents(options: Options, adapter: SearchAdapter) -> Dataset:
    options.refuse("A search adapter", "target", "ignore")
    paths, named = {DOCUMENTS: options.data}, Columns(options.id_column)
    [documents] = search_input.read_sides(paths, named, options.reading, adapter)
    ids, texts = pd.Series(documents.ids, name="id").astype("string"), documents.texts
    cells = pd.DataFrame({"text": texts} if texts else {}, index=ids.index, dtype="string")
    content = search_input.content_for(adapter, documents)
    X = np.array(content, object) if content is texts else np.asarray(content)
    texts = None if adapter.encoder_ is None else texts or [""] * len(X)
    return search_dataset(Inputs(Rows(RowNames(ids, len(X)), cells), X, texts), adapter)


def _records(options: Options, model: Any) -> Dataset:
    options.refuse("Matching", "target", "encoder")
    if not isinstance(model, Matcher | None):
        raise ValueError(f"{options.model} holds no Matcher, which records are matched with.")
    fitted = model_input.source_of(model)
    usual = {k: v for k, v in fitted.get("reading", {}).items() if not getattr(options.reading, k)}
    reading, ids = replace(options.reading, **usual), (options.id_column, options.right_id)
    files = match_input.read_files(
        options.data, options.right, ids, options.ignore, reading, fitted.get("ids", (None, None))
    )
    sides, source = [Rows(file.names, _cells(file.table, file.names)) for file in files], None
    if model is None:
        model = match_input.new_matcher(files, options.column, options.keep, reading, options.seed)
        source = {
            "ids": [getattr(file.names.ids, "name", None) for file in (files[0], files[-1])],
            "reading": {part: getattr(reading, part) for part in match_input.CELL_FLAGS},
        }
    right = files[1].records if options.right else None
    return match_dataset(Inputs(sides[0], files[0].records), sides[-1], right, model, source)
