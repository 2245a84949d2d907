"""The table and the supervision that a command learns from."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise.cli.terminal import note
from nearwise.core.notices import quiet
from nearwise.encode.images.encoder import ImageEncoder
from nearwise.encode.tables import dates
from nearwise.encode.tables.reading import AS_TYPED, Reading
from nearwise.encode.tables.spelling import lookalikes, name_key
from nearwise.io.read import images
from nearwise.io.read.judgement_files import RowNames, read_pairs, read_triplets
from nearwise.io.read.tables import Table
from nearwise.judge.reading import PerRow
from nearwise.supervise.task import FEW_VALUES, guess_task, has_fractions

_DATE_NAME = re.compile(r"(?i:(?<![a-z])(date|datum|dob|born|birthday)(?![a-z]))|[a-z]Date")
_ROLES = {"groups": "is the group", "order": "is the time", "sample_weight": "is the weight"}


RowColumns = tuple[str | None, str | None, str | None]
"""The columns that --group, --time and --weight name."""


class Source(NamedTuple):
    """A table, parted into the columns to learn from and the rest."""

    table: Table
    features: Any
    """A data frame, or for images their pixels or vectors."""
    ids: pd.Series | None
    targets: list[str]
    keep: list[str]
    left_out: dict[str, str]
    image_shape: tuple[int, ...] | None = None
    image_encoder: ImageEncoder | None = None

    @property
    def kinds(self) -> dict[str, Any] | None:
        are_images = self.image_shape or self.image_encoder
        return None if are_images else kinds_of(self.table, self.features) or None


def kinds_of(table: Table, names: Iterable[str]) -> dict[str, Any]:
    """For an encoder, how those of these columns were read that are more than plain numbers."""
    reading = table.reading
    plain = [{"kind": "number"}] + [{"kind": "number", "decimal": "."}] * (reading.decimal == ".")
    found = {name: reading.columns.get(name, plain[0]) for name in names}
    return {name: part for name, part in found.items() if part not in plain}


def how_read(table: Table, names: Iterable[str]) -> dict[str, Any]:
    """For a model's `source_`."""
    units = {name: part["unit"] for name, part in kinds_of(table, names).items() if "unit" in part}
    return {"units": units, "reading": table.reading.conventions()}


def read_image_source(folder: Path, encoder: str | None, *, by_class: bool) -> Source:
    shape, fitted = None, ImageEncoder(encoder).fit() if encoder else None
    if fitted:
        rows, table = images.embed_images(folder, fitted)
        note(f"Embedded {len(rows)} images with {encoder}.")
    else:
        rows, shape, table = images.read_images(folder)
        kind = "grey" if shape[0] == 1 else "colour"
        note(f"Read {len(rows)} {kind} images, at {shape[2]} x {shape[1]} pixels.")
    if by_class and not any(table.text(images.CLASS).dropna()):
        raise ValueError(
            f"Put the images of {folder} in a subfolder for each class, or give --pairs FILE."
        )
    targets = [images.CLASS] * by_class
    return Source(table, rows, table.text(images.FILE), targets, [], {}, shape, fitted)


def read_source(
    path: Path,
    targets: list[str] | None,
    id_column: str | None,
    ignore: list[str] | None,
    keep: list[str] | None,
    reading: Reading,
    *,
    sample: bool | None = False,
    per_row: RowColumns = (None, None, None),
) -> Source:
    targets = targets or []
    expected = [*targets, *filter(None, [id_column, *per_row])]
    table = Table(path, reading, expected=expected, sample=sample)
    asked, keep = keep or [], [*(keep or []), *reading.columns]
    targets, kept = ([*dict.fromkeys(map(table.require, names or []))] for names in (targets, keep))
    left_out = {table.require(name): "was ignored" for name in ignore or []}
    if id_column:
        left_out[id_column := table.require(id_column)] = "is the id"
    for name, role in zip(per_row, _ROLES.values(), strict=True):
        if name and table.require(name) not in map(table.require, asked):
            left_out[table.require(name)] = role
    names = [name for name in table.names if name not in targets and name not in left_out]
    if not names:
        raise ValueError(f"No column of {path} is left to learn from.")
    ids = table.text(id_column) if id_column else None
    features = table.values(names, allow_text=True)
    _note_telling_names(features, kept)
    return Source(table, features, ids, targets, kept, left_out)


def _note_telling_names(features: pd.DataFrame, kept: list[str]) -> None:
    """A name never changes how a column is read, but it can show the user what to say."""
    for name, dtype in features.dtypes.items():
        if dtype.kind != "f" or name in kept or not _DATE_NAME.search(name):
            continue
        values = features[name].dropna().to_numpy()
        if len(values) and not np.isnan(dates.from_serials(values)).any():
            note(
                f"Column {name!r} was read as numbers. If they are a spreadsheet's dates, pass "
                f"--kind '{name}=date'."
            )


def read_supervision(
    source: Source, pairs: Path | None, triplets: Path | None, task: str, keep_case: bool
) -> tuple[Any, str]:
    """Return `y`, and the task that it sets."""
    if sum(map(bool, [source.targets, pairs, triplets])) != 1:
        raise ValueError(
            "Say what to learn from. Give one of --target COL, --pairs FILE and --triplets FILE. "
            "'nearwise inspect' lists the columns."
        )
    table, targets = source.table, source.targets
    if pairs:
        return read_pairs(pairs, RowNames.in_table(table, source.ids)), "auto"
    if triplets:
        return read_triplets(triplets, RowNames.in_table(table, source.ids)), "auto"
    if task == "tags":
        return read_tags(table, targets, keep_case), "auto"
    y = table.labels(targets[0], keep_case=keep_case)
    if task == "auto":
        task = "real" if len(targets) > 1 else read_task(table, targets[0], source.features)
    if task == "real":
        y = table.values(targets, allow_text=False).squeeze(axis=1)
    elif len(targets) > 1:
        raise ValueError("Classes come from one column. Give --target once.")
    elif y.dtype.kind == "f" and (y % 1).any():
        y = y.map(repr, na_action="ignore")
    elif merged := table.labels(targets[0], keep_case=True).nunique() - y.nunique():
        note(f"Merged {merged} label(s) that differ only in case. --keep-case keeps them apart.")
    if task == "classes" and y.dtype.kind != "f":
        _note_lookalikes(y)
    if (is_missing := pd.DataFrame(y).isna().any(axis=1)).any():
        marks = table.text(targets[0])[is_missing & (task == "classes")]
        mend = [
            f" {mark!r} was treated as empty. If it is a class, pass --not-missing {mark}."
            for mark in marks[marks != ""].unique()[:2]
        ]
        names = " or ".join(map(repr, targets))
        note(f"Left out {is_missing.sum()} row(s) with no {names}.{''.join(mend)}")
    return y, task


def read_task(table: Table, name: str, X: Any) -> str:
    """Whether this column holds classes or quantities, as `guess_task` says of its values."""
    if kind := table.declared_kind(name):
        return "classes" if kind in AS_TYPED else "real"
    labels = table.labels(name)
    if table.text(name).str.fullmatch(r"0\d+").any():  # Nobody measures 007.
        return "classes"
    if labels.dtype.kind != "f" and labels.nunique() > FEW_VALUES:
        # Many labels with units, or spelled as 1.5 and 1.50, are a measurement after all.
        with suppress(ValueError), quiet():
            if (values := table.values([name], allow_text=True)[name]).dtype.kind == "f":
                labels = values
    task = guess_task(labels, X)
    if labels.dtype.kind == "f" and labels.nunique() > FEW_VALUES and not has_fractions(labels):
        meaning, other = ("a measurement", "classes") if task == "real" else ("classes", "real")
        note(
            f"Treated the numbers in {name!r} as {meaning}. If that is wrong, pass --task {other}."
        )
    return task


def read_tags(table: Table, targets: list[str], keep_case: bool) -> pd.Series:
    """The set of the tags in each row's target cells."""
    key = str.strip if keep_case else name_key
    lines = pd.concat(map(table.text, targets), axis=1).agg(",".join, axis=1)
    return pd.Series([{key(tag) for tag in re.split("[,;|]", line)} - {""} for line in lines])


def read_per_row(table: Table, per_row: RowColumns) -> dict[str, Any]:
    """The arguments `groups`, `order` and `sample_weight`, where their columns are named."""
    group, time, weight = (name and table.require(name) for name in per_row)
    return {
        "groups": table.text(group).map(name_key).replace("", None) if group else None,
        "order": table.values([time], allow_text=True)[time] if time else None,
        "sample_weight": table.values([weight], allow_text=False)[weight] if weight else None,
    }


def per_row_of(source: Source, columns: RowColumns) -> PerRow:
    """A fit never sees the id and the ignored columns, which may yet show groups."""
    others = {name: source.table.text(name) for name in source.left_out}
    return PerRow(
        **read_per_row(source.table, columns), others=pd.DataFrame(others) if others else None
    )


def _note_lookalikes(y: pd.Series) -> None:
    for usual, rarer in lookalikes(y.value_counts().index)[:3]:
        note(f"The labels {usual!r} and {rarer!r} are two classes. Is one a typing error?")
