import pandas as pd

from nearwise.cli.arguments.using import Transform
from nearwise.cli.model_input import load_metric, read_for
from nearwise.cli.output import check_table_output, print_json
from nearwise.cli.terminal import printable
from nearwise.io.writing import write_table


def transform(args: Transform) -> None:
    check_table_output(args.output, args.model, args.data)
    metric = load_metric(args.model, coordinates=True)
    rows = read_for(metric, args.data, args.reading, args.id_column)
    E = metric.transform(rows.X)
    frame = pd.DataFrame(E, columns=[f"dim{column}" for column in range(E.shape[1])])
    write_table(frame if rows.ids is None else pd.concat([rows.ids, frame], axis=1), args.output)
    if args.as_json:
        print_json({"n_rows": len(E), "n_components": E.shape[1], "output": str(args.output)})
    else:
        print(f"Wrote {len(E)} rows of {E.shape[1]} coordinates to {printable(str(args.output))}")
