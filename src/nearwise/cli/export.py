from pathlib import Path
from typing import Annotated

import typer

from nearwise.auto.steps import first_encoder
from nearwise.cli import search_input
from nearwise.cli.model_input import ModelPath, as_metric, read_for
from nearwise.cli.output import AsJson, check_output, note, print_json, printable
from nearwise.cli.saved_models import load_model
from nearwise.io import exports
from nearwise.io.adapter_exports import adapter_format
from nearwise.io.collection_files import DOCUMENTS, Columns
from nearwise.search.adapter import SearchAdapter
from nearwise.tasks.tables.reading import UNSET, Reading

_USE = {
    ".npz": "It holds query_map and document_map, for vectors of length 1.",
    ".onnx": "It maps the vectors X to query_embedding and to document_embedding.",
    ".faiss": "Search it with raw query vectors. Its add would map documents as queries, so "
    "export again when the documents change.",
    "": "Use its encode_query for queries. Plain encode takes each text for a document.",
}


def export(
    model: ModelPath,
    data: Annotated[
        Path | None,
        typer.Argument(
            metavar="[DATA]", help="Rows to check ONNX or FAISS on. A FAISS index holds them."
        ),
    ] = None,
    *,
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT",
            help="A .npz, .onnx or .faiss file, or for a search adapter a folder.",
        ),
    ],
    as_json: AsJson = False,
    reading: Reading = UNSET,
) -> None:
    """Write a linear metric or a search adapter for NumPy, ONNX, FAISS or sentence-transformers."""
    if output.suffix:  # Whether a folder will do depends on the model.
        check_output(output, model, data)
        exports.export_format(output)
    if isinstance(metric := load_model(model), SearchAdapter):
        return _export_adapter(metric, data, output, as_json, reading)
    exports.export_format(output)
    metric = as_metric(metric, model)
    columns = exports.export(
        metric, output, None if data is None else read_for(metric, data, reading).X
    )
    encoder = first_encoder(metric)
    if encoder and any(part["kind"] in ("date", "category") for part in encoder.columns_.values()):
        note("It takes a date as days since 1970, and a category as a 1 in the column name=value.")
    if as_json:
        print_json({"output": str(output), "columns": columns})
    else:
        shown = ", ".join(columns[:40]) + (
            " and more; --json lists them" if len(columns) > 40 else ""
        )
        print(printable(f"Wrote {output}, which takes {len(columns)} columns: {shown}"))


def _export_adapter(
    adapter: SearchAdapter,
    data: Path | None,
    output: Path,
    as_json: bool,
    reading: Reading,
) -> None:
    suffix = adapter_format(output)
    X, facts = None, {}
    if data:
        (documents,) = search_input.read_sides({DOCUMENTS: data}, Columns(), reading, adapter)
        X, facts = search_input.content_for(adapter, documents), {"ids": documents.ids.tolist()}
        if documents.has_answers:
            note(f"The documents are the {len(X)} different answers. --json lists their ids.")
    columns = exports.export(adapter, output, X)
    note(_USE[suffix])
    if as_json:
        print_json({"output": str(output), "columns": columns, **facts})
    else:
        print(printable(f"Wrote {output}"))
