from nearwise.cli import training_input as given
from nearwise.cli.arguments.learning import Compare
from nearwise.cli.fit import outcome, summary
from nearwise.cli.output import print_json, print_table
from nearwise.cli.terminal import printable
from nearwise.cli.wording import reword_results
from nearwise.jobs.metric.auto_metric import AutoMetric

_LEGEND = (
    "The star marks the chosen method. Gains are in percentage points over the best plain\n"
    "distance, which uses no learning. In a name, > joins steps that are applied in turn."
)


def compare(args: Compare) -> None:
    per_row = args.group, args.time, args.weight
    columns = args.target, args.id_column, args.ignore, args.keep
    source = given.read_source(args.data, *columns, args.reading, per_row=per_row)
    y, kind = given.read_supervision(source, args.pairs, args.triplets, args.task, args.keep_case)
    model = AutoMetric(
        n_components=args.dim, time_budget=args.time_budget, new_classes=args.new_classes,
        task=kind, keep=source.keep, kinds=source.kinds, encoder=args.encoder,
        random_state=args.seed, measure=args.measure or "auto", verbose=True,
    )._fit(source.features, y, given.per_row_of(source, per_row))  # fmt: skip
    reword_results(model)
    race = sorted(model.race_, key=lambda entry: -entry["score"])
    if args.as_json:
        print_json(summary(model, source) | {"race": race})
        return
    print_table(
        [
            {
                "": "*" if entry["chosen"] else "",
                "score": f"{entry['score']:.2%}",
                "gain, 95% interval": " to ".join(f"{100 * end:+.1f}" for end in entry["interval"]),
                "method": entry["method"],
            }
            for entry in race
        ]
    )
    print(_LEGEND)
    for name, cause in model.skipped_.items():
        print(printable(f"{name} was not tried: {cause}"))
    print(f"\n{outcome(model)}")
