from nearwise.auto.auto_metric import AutoMetric
from nearwise.cli import training_input as given
from nearwise.cli.fit import outcome, summary
from nearwise.cli.output import AsJson, print_json, print_table, printable
from nearwise.tasks.tables.reading import UNSET, Reading


def compare(
    data: given.Data,
    *,
    target: given.Target = None,
    pairs: given.PairsFile = None,
    triplets: given.TripletsFile = None,
    id_column: given.Id = None,
    ignore: given.Ignore = None,
    keep: given.Keep = None,
    dim: given.Dim = None,
    time_budget: given.TimeBudget = None,
    new_classes: given.NewClasses = False,
    task: given.Task = "auto",
    keep_case: given.KeepCase = False,
    seed: given.Seed = 0,
    group: given.Group = None,
    time: given.Time = None,
    weight: given.Weight = None,
    measure: given.Measure = None,
    encoder: given.Encoder = None,
    as_json: AsJson = False,
    reading: Reading = UNSET,
) -> None:
    """Print the whole race between the plain metrics and the learners. Nothing is saved."""
    per_row = group, time, weight
    source = given.read_source(data, target, id_column, ignore, keep, reading, per_row=per_row)
    y, kind = given.read_supervision(source, pairs, triplets, task, keep_case)
    arguments = given.with_hidden_groups(given.read_per_row(source.table, per_row), source, y, kind)
    model = AutoMetric(
        n_components=dim, time_budget=time_budget, new_classes=new_classes, task=kind,
        keep=source.keep, kinds=source.kinds, encoder=encoder,
        random_state=seed, measure=measure or "auto", verbose=True,
    ).fit(source.features, y, **arguments)  # fmt: skip
    race = sorted(model.race_, key=lambda entry: -entry["score"])
    if as_json:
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
    for name, cause in model.skipped_.items():
        print(printable(f"Not raced: {name}: {cause}"))
    print(f"\n{outcome(model)}")
