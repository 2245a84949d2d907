from pathlib import Path
from typing import Annotated

import typer

from nearwise.auto.steps import first_encoder
from nearwise.cli.model_input import ModelPath, load_metric, read_for
from nearwise.cli.output import AsJson, check_output, note, print_json, printable
from nearwise.io import exports
from nearwise.tasks.tables.reading import UNSET, Reading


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
        Path, typer.Option("--output", "-o", metavar="OUT", help="A .npz, .onnx or .faiss file.")
    ],
    as_json: AsJson = False,
    reading: Reading = UNSET,
) -> None:
    """Write a linear metric as NumPy arrays, an ONNX graph or a FAISS index."""
    check_output(output, model, data)
    exports.export_format(output)
    metric = load_metric(model)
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
