"""`verify`, and what `fit` does with --false-accept-rate."""

from typing import Any

import numpy as np
import pandas as pd

import nearwise as nw
from nearwise.cli.arguments.learning import Fit
from nearwise.cli.arguments.using import Verify
from nearwise.cli.model_input import as_metric, read_for
from nearwise.cli.output import check_outputs, emit, print_json
from nearwise.cli.wording import printable
from nearwise.encode.steps import first_encoder
from nearwise.io.file_rows import FileRows
from nearwise.io.read.judgement_files import read_pairs
from nearwise.io.source import load_model, save_model

_MANY_CLASSES = 15  # Two thirds of them, which a fold learns from, can then hold some out again.
_HELD_OUT = {
    "classes": "classes that the distance had not seen",
    "rows": "new rows of known classes. There are too few classes to speak for new ones",
    "pairs": "new pairs of known rows. There are too few identities to speak for new ones",
}


def fit_verifier(metric: nw.AutoMetric, rows: FileRows, y: Any, task: str, args: Fit) -> None:
    if task != "classes" and not args.pairs:
        raise ValueError("--false-accept-rate needs --pairs, or a --target of classes.")
    if not isinstance(y, nw.Pairs) and (y.value_counts() > 1).sum() >= _MANY_CLASSES:
        metric.set_params(new_classes=True)
    seconds = metric.time_budget and metric.time_budget / 9  # It is fitted up to nine times.
    metric.set_params(keep=rows.keep, kinds=rows.kinds, time_budget=seconds, verbose=False)
    metric.set_params(task="auto" if args.pairs else "classes")
    # For a network's vectors, a race would take far longer, and choose what the verifier does.
    learner = None if rows.image_encoder and not (args.method or args.dim) else metric
    verifier = nw.PairVerifier(
        learner, false_accept_rate=args.false_accept_rate, random_state=args.seed
    )
    fitted = verifier.fit(rows.X, y).learner_
    encoder, method = first_encoder(fitted), getattr(fitted, "method_", type(fitted).__name__)
    source = rows.source(encoder.columns_ if encoder else [], keep_case=args.keep_case)
    source.with_taught(rows.names, y.index if args.pairs else np.empty(0, int)).attach(verifier)
    save_model(verifier, args.output)
    low, high = verifier.true_accept_interval_
    if args.as_json:
        names = [
            "threshold",
            "held_out",
            "true_accept_rate",
            "true_accept_interval",
            "false_accept_rate",
        ]
        facts = {name: getattr(verifier, f"{name}_") for name in names}
        return print_json({"method": method, **facts})
    print(f"Fitted {method}")
    print(f"Two rows are alike at a distance of {verifier.threshold_:.4g} or less.")
    print(f"This was tested on {_HELD_OUT[verifier.held_out_]}.")
    print(
        f"  true accepts   {verifier.true_accept_rate_:7.2%}, 95% interval {low:.1%} to {high:.1%}"
    )
    print(f"  false accepts  {verifier.false_accept_rate_:7.2%}")
    print(printable(f"Saved {args.output}"))


def verify(args: Verify) -> None:
    check_outputs(args.model, args.data, args.pairs, table=args.output)
    if not isinstance(verifier := load_model(args.model), nw.PairVerifier):
        raise ValueError(
            f"{args.model} has no threshold. Fit it with --false-accept-rate, such as 0.01."
        )
    rows = read_for(as_metric(verifier, args.model), args.data, args.reading, args.id_column)
    pairs = read_pairs(args.pairs, rows.names)
    if not len(pairs.index):
        raise ValueError(f"{args.pairs} names no pair of rows.")
    margins = verifier.decision_function(rows.X, pairs)
    first, second = ([*map(rows.name, side)] for side in pairs.index.T)
    table = pd.DataFrame({"a": first, "b": second, "same": margins >= 0, "margin": margins})
    emit(table, args.output, args.as_json)
