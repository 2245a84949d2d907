from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from nearwise.cli.model_input import IdColumn, ModelPath, load_metric, read_for
from nearwise.cli.output import AsJson, check_table_output, print_json, printable
from nearwise.io.writing import write_table
from nearwise.tasks.tables.reading import UNSET, Reading


def transform(
    model: ModelPath,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="The rows to map.")],
    *,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="OUT", help="A .csv, .tsv, .xlsx, .parquet or .npy file."
        ),
    ],
    id_column: IdColumn = None,
    as_json: AsJson = False,
    reading: Reading = UNSET,
) -> None:
    """Write coordinates in which plain Euclidean distance is the learned distance."""
    check_table_output(output, model, data)
    metric = load_metric(model, coordinates=True)
    rows = read_for(metric, data, reading, id_column)
    E = metric.transform(rows.X)
    frame = pd.DataFrame(E, columns=[f"dim{column}" for column in range(E.shape[1])])
    write_table(frame if rows.ids is None else pd.concat([rows.ids, frame], axis=1), output)
    if as_json:
        print_json({"n_rows": len(E), "n_components": E.shape[1], "output": str(output)})
    else:
        print(f"Wrote {len(E)} rows of {E.shape[1]} coordinates to {printable(str(output))}")
