"""What the page and a client need to know of the served rows."""

from nearwise.encode.tables.spelling import Names
from nearwise.jobs.match.applying import columns_in, rule_columns
from nearwise.serve import schemas
from nearwise.serve.dataset import Dataset
from nearwise.serve.teaching import Teaching


def about_of(dataset: Dataset, teaching: Teaching | None, files: list[str]) -> schemas.About:
    inputs, predict, predicting = dataset.inputs, dataset.predict, None
    target = None if inputs.rows.labels is None else str(inputs.rows.labels.name)
    if predict:
        predicting = schemas.Predicting(
            takes_coverage=predict.takes_coverage, can_explain=predict.can_explain()
        )
    ignored, paired = [list[str]()], dict[str, str]()
    if dataset.matches:
        ignored, paired = _of_records(dataset, len(files))
    elif inputs.columns:
        used = {target, *(field.shown_as for field in inputs.fields.values())}
        ignored = [[name for name in inputs.rows.cells if name not in used]]
    return schemas.About(
        title=" and ".join(files),
        files=files,
        n_rows=len(inputs.rows),
        forms=inputs.forms,
        columns=inputs.columns,
        fields=[own for own in inputs.fields.values() if own.shown_as not in ignored[0]],
        ignored=ignored,
        paired=paired,
        target=target,
        predicts=predicting,
        are_texts=bool(inputs.texts),
        matches=dataset.matches,
        searches_itself=dataset.searched is inputs.rows,
        answers_file=str(teaching.file.path) if teaching else None,
        marks_file=str(dataset.marking.file.path) if dataset.marking else None,
    )


def _of_records(dataset: Dataset, n_tables: int) -> tuple[list[list[str]], dict[str, str]]:
    """The columns that neither a comparison nor a rule reads, and those that are paired."""
    matcher, tables = dataset.start.model, [list(side.cells) for side in dataset.sides[:n_tables]]
    columns, finders = columns_in(matcher), list(map(Names, tables))
    rules = rule_columns(matcher, columns)
    found = [
        [name and finder.find(name) for finder, name in zip(finders, column.names, strict=False)]
        for column in [*columns, *rules.must_agree, *rules.identifiers]
    ]
    ignored = [
        [name for name in table if name not in [matcher.source, *(own[side] for own in found)]]
        for side, table in enumerate(tables)
    ]
    return ignored, {own[1]: own[0] for own in found if own[1:] and own[0] and own[1]}
