"""The table and the supervision that a command learns from."""

from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import pandas as pd
import typer

from nearwise.cli.output import note
from nearwise.io import images
from nearwise.io.judgement_files import read_pairs, read_triplets
from nearwise.io.tables import Table

Data = Annotated[
    Path, typer.Argument(metavar="DATA", help="A CSV, TSV, Excel, Parquet or NumPy file.")
]
Target = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COL",
        help="The column to predict: a name, or a number from 0. Real ones may be repeated.",
    ),
]
PairsFile = Annotated[
    Path | None,
    typer.Option("--pairs", metavar="FILE", help="Lines of: a row, a row, and same or different."),
]
TripletsFile = Annotated[
    Path | None,
    typer.Option(
        "--triplets", metavar="FILE", help="Lines of: a row, a nearer row, a farther row."
    ),
]
Id = Annotated[
    str | None, typer.Option("--id", metavar="COL", help="A column that names each row.")
]
Ignore = Annotated[
    list[str] | None, typer.Option(metavar="COL", help="Leave a column out. May be repeated.")
]
Keep = Annotated[
    list[str] | None,
    typer.Option(metavar="COL", help="Use a column though it looks like an id. May be repeated."),
]
Task = Annotated[
    Literal["auto", "classes", "real"], typer.Option(help="What a target of whole numbers is.")
]
KeepCase = Annotated[
    bool, typer.Option("--keep-case", help="Treat labels such as 'a' and 'A' as two classes.")
]
Dim = Annotated[
    int | None, typer.Option(metavar="P", min=1, help="Dimensions of the learned space.")
]
TimeBudget = Annotated[
    float | None, typer.Option(metavar="S", help="Seconds to spend on learning.")
]
NewClasses = Annotated[
    bool, typer.Option("--new-classes", help="Test on classes that the fit has not seen.")
]
Seed = Annotated[
    int, typer.Option(metavar="N", min=0, max=2**32 - 1, help="Fixes the random choices.")
]

_FEW_VALUES = 10


class Source(NamedTuple):
    """A table, parted into the columns to learn from and the rest."""

    table: Table
    features: Any
    """A data frame, or rows of pixels."""
    ids: pd.Series | None
    targets: list[str]
    keep: list[str]
    left_out: dict[str, str]
    image_shape: tuple[int, ...] | None = None


def read_image_source(folder: Path, *, by_class: bool) -> Source:
    rows, shape, table = images.read_images(folder)
    if by_class and not any(table.text(images.CLASS).dropna()):
        raise ValueError(
            f"Put the images of {folder} in a subfolder for each class, or give --pairs FILE."
        )
    kind = "grey" if shape[0] == 1 else "colour"
    note(f"Read {len(rows)} {kind} images, at {shape[2]} x {shape[1]} pixels.")
    return Source(table, rows, table.text(images.FILE), [images.CLASS] * by_class, [], {}, shape)


def read_source(
    path: Path,
    targets: list[str] | None,
    id_column: str | None,
    ignore: list[str] | None,
    keep: list[str] | None,
    *,
    sample: bool | None = False,
) -> Source:
    targets = targets or []
    table = Table(path, verbatim=[*targets, *filter(None, [id_column])], sample=sample)
    targets, kept = ([*dict.fromkeys(map(table.require, names or []))] for names in (targets, keep))
    left_out = {table.require(name): "was ignored" for name in ignore or []}
    if id_column:
        left_out[id_column := table.require(id_column)] = "is the id"
    names = [name for name in table.names if name not in targets and name not in left_out]
    if not names:
        raise ValueError(f"No column of {path} is left to learn from.")
    ids = table.text(id_column) if id_column else None
    return Source(table, table.values(names, allow_text=True), ids, targets, kept, left_out)


def read_supervision(
    source: Source, pairs: Path | None, triplets: Path | None, task: str, keep_case: bool
) -> tuple[Any, str]:
    """Return `y`, and the task that it sets."""
    if sum(map(bool, [source.targets, pairs, triplets])) != 1:
        raise ValueError("Give one of --target COL, --pairs FILE and --triplets FILE.")
    table, targets = source.table, source.targets
    if pairs:
        return read_pairs(pairs, source.ids, len(table)), "auto"
    if triplets:
        return read_triplets(triplets, source.ids, len(table)), "auto"
    y = table.labels(targets[0], keep_case=keep_case)
    if task == "auto":
        is_measured = y.nunique() > _FEW_VALUES and table.units(targets[:1])
        first = table.values(targets[:1], allow_text=False).squeeze(axis=1) if is_measured else y
        task = "real" if len(targets) > 1 else task_of(first.rename(targets[0]))
    if task == "real":
        y = table.values(targets, allow_text=False).squeeze(axis=1)
    elif len(targets) > 1:
        raise ValueError("Classes come from one column. Give --target once.")
    elif y.dtype.kind == "f" and (y % 1).any():
        y = y.map(repr, na_action="ignore")
    elif merged := table.labels(targets[0], keep_case=True).nunique() - y.nunique():
        note(f"Merged {merged} label(s) that differ only in case. Use --keep-case to part them.")
    if task == "classes" and y.dtype.kind != "f":
        _note_lookalikes(y)
    if missing := pd.DataFrame(y).isna().any(axis=1).sum():
        note(f"Left out {missing} row(s) with no {' or '.join(map(repr, targets))}.")
    return y, task


def _note_lookalikes(y: pd.Series) -> None:
    """Such labels are probably slips, but only the user can say."""
    labels = pd.Series(y.value_counts().index, dtype="string")
    bare = labels.str.normalize("NFKC").str.strip(".,;: ")
    for place in bare.index[bare.duplicated()][:3]:
        usual, rarer = labels[bare == bare[place]].iloc[0], labels[place]
        note(f"The labels {usual!r} and {rarer!r} are two classes. If that is a slip, mend it.")


def task_of(y: pd.Series) -> str:
    if y.dtype.kind != "f":
        return "classes"
    if (y % 1).any():
        return "real"
    sizes = y.value_counts()
    if len(sizes) <= _FEW_VALUES:
        return "classes"
    # Measurements thin out toward their ends, and class numbers do not.
    task, other = (
        ("real", "classes") if sizes.min() < min(3, sizes.max() / 2 + 1) else ("classes", "real")
    )
    meaning = "a measurement" if task == "real" else "classes"
    note(f"Took the whole numbers in {y.name!r} for {meaning}. If wrong, pass --task {other}.")
    return task
