"""The rows, the model and the answers that `serve` works on."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearwise.cli import match_input, model_input, search_input
from nearwise.cli.arguments.exploring import Serve
from nearwise.cli.output import check_output, refuse
from nearwise.cli.serve_rows import rows_dataset, shown_cells
from nearwise.cli.terminal import note
from nearwise.io.answer_file import AnswerFile
from nearwise.io.read.collection_files import DOCUMENTS, Columns
from nearwise.io.read.judgement_files import RowNames
from nearwise.io.source import load_model
from nearwise.jobs.match.matcher import Matcher
from nearwise.jobs.search.adapter import SearchAdapter
from nearwise.serve.dataset import Dataset, Run
from nearwise.serve.inputs import Inputs
from nearwise.serve.matches import match_dataset
from nearwise.serve.metrics import MetricTeacher, search_dataset
from nearwise.serve.rows import Rows
from nearwise.serve.teaching import Teaching


def read_dataset(args: Serve) -> Dataset:
    if args.answers and args.answers.suffix.lower() != ".csv":
        raise ValueError(
            f"Answers are written as CSV, so {args.answers} needs a name that ends in .csv."
        )
    check_output(args.answers, args.data, args.right, args.model)
    model = load_model(args.model) if args.model else None
    if model is not None:
        refuse(
            args, "A saved model, whose columns are already chosen,", "keep", "column", "encoder"
        )
    if args.right or args.match or isinstance(model, Matcher):
        return _records(args, model)
    refuse(args, "One table", "right_id", "column")
    if isinstance(model, SearchAdapter):
        return _documents(args, model)
    if args.model:
        model = model_input.as_metric_or_predictor(model, args.model)
    return rows_dataset(args, model)


def start_teaching(dataset: Dataset, args: Serve, run: Run) -> Teaching | None:
    if dataset.teacher is None:
        refuse(args, f"{args.model}, which does not learn from answers here,", "answers")
        return None
    files = (path.resolve().name.removesuffix(".gz") for path in (args.data, args.right) if path)
    path = args.answers or Path("-".join(Path(name).stem for name in files) + ".answers.csv")
    are_matches = dataset.teacher.kinds == ["pairs"]
    file = AnswerFile(path, [side.names for side in dataset.sides], are_matches=are_matches)
    if file.kind and file.kind not in dataset.teacher.kinds:
        raise ValueError(f"{path} holds triplets, and records are matched from pairs.")
    if isinstance(dataset.teacher, MetricTeacher):
        dataset.teacher.resume(file.answers)
    note(f"Answers are saved in {path}, which holds {len(file.answers)} so far.")
    teaching = Teaching(dataset.teacher, dataset.start, file, run)
    teaching.ask()  # The first question loads kernels, which a user should not wait for.
    return teaching


def _documents(args: Serve, adapter: SearchAdapter) -> Dataset:
    refuse(args, "A search model", "target", "ignore")
    paths, named = {DOCUMENTS: args.data}, Columns(args.id_column)
    [documents] = search_input.read_sides(paths, named, args.reading, adapter)
    ids, texts = pd.Series(documents.ids, name="id").astype("string"), documents.texts
    cells = pd.DataFrame({"text": texts} if texts else {}, index=ids.index, dtype="string")
    content = search_input.content_for(adapter, documents)
    X = np.array(content, object) if content is texts else np.asarray(content)
    texts = None if adapter.encoder_ is None else texts or [""] * len(X)
    return search_dataset(Inputs(Rows(RowNames(ids, len(X)), cells), X, texts), adapter)


def _records(args: Serve, model: Any) -> Dataset:
    refuse(args, "Matching", "target", "encoder")
    if not isinstance(model, Matcher | None):
        raise ValueError(f"{args.model} holds no Matcher, so it cannot match records.")
    files = match_input.read_files(args.data, args, model)
    sides, source = [Rows(file.names, shown_cells(file.table, file.names)) for file in files], None
    if model is None:
        model = match_input.new_matcher(files, args)
        source = match_input.source_for(files, args.reading)
    right = files[1].records if args.right else None
    return match_dataset(Inputs(sides[0], files[0].records), sides[-1], right, model, source)
