"""`transform` and `export`, which write what other tools need in order to use a distance."""

import pandas as pd

import nearwise as nw
from nearwise.cli import search_input
from nearwise.cli.arguments.using import Export, Transform
from nearwise.cli.model_input import as_metric, load_metric, read_for
from nearwise.cli.output import check_output, check_outputs, print_json
from nearwise.cli.wording import note, printable
from nearwise.encode.steps import first_encoder
from nearwise.io.export import metrics as exports
from nearwise.io.export.adapters import export_score
from nearwise.io.export.formats import export_format
from nearwise.io.read.collection_files import DOCUMENTS, Columns
from nearwise.io.source import load_model
from nearwise.io.writing import write_table
from nearwise.jobs.search.adapter import measure_of

_USE = {
    ".npz": "The file holds the matrices query_map and document_map, for vectors of length 1.",
    ".onnx": "The ONNX model maps the vectors X to query_embedding and to document_embedding.",
    ".faiss": "Search the index with unchanged query vectors. Do not call its add method, which "
    "would map documents as if they were queries. When the documents change, export again.",
    "": "For queries, call the model's encode_query method. Its encode method treats each text as "
    "a document.",
}
_USE_SCALED = (
    "The file holds query_map and document_map, for vectors that are divided by its scale and not "
    "normalised. For Euclidean distance, append 1 to each query and -|d|^2 / 2 to each document d."
)


def transform(args: Transform) -> None:
    check_outputs(args.model, args.data, table=args.output)
    metric = load_metric(args.model, coordinates=True)
    rows = read_for(metric, args.data, args.reading, args.id_column)
    E = metric.transform(rows.X)
    frame = pd.DataFrame(E, columns=[f"dim{column}" for column in range(E.shape[1])])
    write_table(frame if rows.ids is None else pd.concat([rows.ids, frame], axis=1), args.output)
    if args.as_json:
        print_json({"n_rows": len(E), "n_components": E.shape[1], "output": str(args.output)})
    else:
        print(f"Wrote {len(E)} rows of {E.shape[1]} coordinates to {printable(str(args.output))}")


def export(args: Export) -> None:
    if args.output.suffix:  # Whether a folder will do depends on the model.
        check_output(args.output, args.model, args.data)
        export_format(args.output)
    if isinstance(metric := load_model(args.model), nw.SearchAdapter):
        return _export_adapter(metric, args)
    export_format(args.output)
    metric = as_metric(metric, args.model)
    X = None if args.data is None else read_for(metric, args.data, args.reading).X
    columns = exports.export(metric, args.output, X)
    encoder = first_encoder(metric)
    if encoder and (
        encoder.schema.categories() or any(p["kind"] == "date" for p in encoder.columns_.values())
    ):
        note(
            "The export takes a date as the number of days since 1970, followed by the sine and "
            "cosine of its cycles, and a category as a 1 in the column name=value."
        )
    if args.as_json:
        print_json({"output": str(args.output), "columns": columns})
    else:
        more = " and more; --json lists them" if len(columns) > 40 else ""
        shown = ", ".join(columns[:40]) + more
        print(printable(f"Wrote {args.output}, which takes {len(columns)} columns: {shown}"))


def _export_adapter(adapter: nw.SearchAdapter, args: Export) -> None:
    data, output, reading = args.data, args.output, args.reading
    suffix = export_format(output, may_be_folder=True)
    X, facts = None, {}
    if data:
        (documents,) = search_input.read_sides({DOCUMENTS: data}, Columns(), reading, adapter)
        X, facts = search_input.content_for(adapter, documents), {"ids": documents.ids.tolist()}
        if documents.has_answers:
            note(f"The documents are the {len(X)} different answers. --json lists their ids.")
    columns = exports.export(adapter, output, X)
    is_scaled = suffix == ".npz" and measure_of(adapter).keeps_lengths
    note(_USE_SCALED if is_scaled else _USE[suffix])
    score, verdict = export_score(adapter, suffix), adapter.verdict_
    if args.as_json:
        return print_json({"output": str(output), "columns": columns, "score": score, **facts})
    print(printable(f"Wrote {output}"))
    if verdict and score is not None:
        print(
            f"On the held-out queries its {verdict.measure} is {score:.2%}. The whole model scores "
            f"{verdict.score:.2%}, and plain {verdict.plain_metric} {verdict.baseline:.2%}."
        )
