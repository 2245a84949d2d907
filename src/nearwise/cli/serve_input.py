"""The rows, the model and the answers that `serve` works on."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearwise.cli import match_input, model_input, search_input
from nearwise.cli.output import check_output, note
from nearwise.cli.saved_models import load_model
from nearwise.cli.serve_options import Options
from nearwise.cli.serve_rows import rows_dataset, shown_cells
from nearwise.io.collection_files import DOCUMENTS, Columns
from nearwise.io.judgement_files import RowNames
from nearwise.matching.matcher import Matcher
from nearwise.prediction.predictor import Predictor
from nearwise.search.adapter import SearchAdapter
from nearwise.serve.answers import AnswerFile
from nearwise.serve.dataset import Dataset, Run
from nearwise.serve.inputs import Inputs
from nearwise.serve.matches import match_dataset
from nearwise.serve.metrics import search_dataset
from nearwise.serve.rows import Rows
from nearwise.serve.teaching import Teaching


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
    return rows_dataset(options, model)


def start_teaching(dataset: Dataset, options: Options, run: Run) -> Teaching | None:
    if dataset.teacher is None:
        options.refuse(f"{options.model}, which does not learn from answers here,", "answers")
        return None
    path = options.answers or Path(f"{options.name}.answers.csv")
    file = AnswerFile(path, [side.names for side in dataset.sides])
    if file.answers and file.answers[0].kind not in dataset.teacher.kinds:
        raise ValueError(f"{path} holds triplets, and records are matched from pairs.")
    note(f"Answers go to {path}, which has {len(file.answers)} so far.")
    teaching = Teaching(dataset.teacher, dataset.start, file, run)
    teaching.ask()  # The first question loads kernels, which a user should not wait for.
    return teaching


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
    sides, source = [Rows(file.names, shown_cells(file.table, file.names)) for file in files], None
    if model is None:
        model = match_input.new_matcher(files, options.column, options.keep, reading, options.seed)
        source = {
            "ids": [getattr(file.names.ids, "name", None) for file in (files[0], files[-1])],
            "reading": {part: getattr(reading, part) for part in match_input.CELL_FLAGS},
        }
    right = files[1].records if options.right else None
    return match_dataset(Inputs(sides[0], files[0].records), sides[-1], right, model, source)
