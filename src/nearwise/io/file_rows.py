"""A file's rows, parted into what a model takes and what says more about each row."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from nearwise.core.notices import quiet
from nearwise.encode.images.encoder import ImageEncoder
from nearwise.encode.tables.reading import AS_TYPED, Reading
from nearwise.encode.tables.spelling import name_key
from nearwise.io.read import images
from nearwise.io.read.judgement_files import RowNames
from nearwise.io.read.tables import Table
from nearwise.io.source import TableSource
from nearwise.supervise.task import FEW_VALUES, guess_task, has_fractions

RowColumns = tuple[str | None, str | None, str | None]
"""The columns that hold each row's group, time and weight."""
_ROLES = "is the group", "is the time", "is the weight"


@dataclass(frozen=True)
class FileRows:
    X: Any
    """A data frame, or an array of unnamed columns, of pixels or of images' vectors."""
    ids: pd.Series | None
    table: Table
    targets: list[str]
    keep: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """Why each other column is no part of `X`."""
    per_row: RowColumns = (None, None, None)
    image_shape: tuple[int, ...] | None = None
    image_encoder: ImageEncoder | None = None

    def name(self, row: int) -> int | str:
        return int(row) if self.ids is None else self.ids[row]

    @property
    def names(self) -> RowNames:
        return RowNames.in_table(self.table, self.ids)

    @property
    def kinds(self) -> dict[str, Any] | None:
        return kinds_of(self.table, self.X) or None if isinstance(self.X, pd.DataFrame) else None

    def source(self, columns: Iterable[str], **more: Any) -> TableSource:
        """For a model that takes these of the columns."""
        kinds = kinds_of(self.table, columns)
        return TableSource(
            self.targets,
            None if self.ids is None else self.ids.name,
            units={name: part["unit"] for name, part in kinds.items() if "unit" in part},
            reading=self.table.reading.conventions(),
            image_shape=self.image_shape,
            image_encoder=self.image_encoder,
            **more,
        )


def kinds_of(table: Table, names: Iterable[str]) -> dict[str, Any]:
    """For an encoder, how those of these columns were read that are more than plain numbers."""
    reading, plain = table.reading, [{"kind": "number"}]
    if reading.decimal == ".":
        plain.append({"kind": "number", "decimal": "."})
    found = {name: reading.columns.get(name, plain[0]) for name in names}
    return {name: part for name, part in found.items() if part not in plain}


def file_digest(path: Path) -> str | None:
    """A folder or a pipe has none."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_file_rows(
    path: Path,
    reading: Reading,
    targets: Sequence[str],
    id_column: str | None,
    ignore: Sequence[str],
    keep: Sequence[str],
    per_row: RowColumns,
    sample: bool | None,
) -> FileRows:
    """`sample` is as for `read_parquet`."""
    expected = [*targets, *filter(None, [id_column, *per_row])]
    table = Table(path, reading, expected=expected, sample=sample)
    targets = list(dict.fromkeys(map(table.require, targets)))
    kept = list(dict.fromkeys(map(table.require, [*keep, *reading.columns])))
    left_out = {table.require(name): "was ignored" for name in ignore}
    if id_column:
        left_out[id_column := table.require(id_column)] = "is the id"
    for name, role in zip(per_row, _ROLES, strict=True):
        if name and table.require(name) not in map(table.require, keep):
            left_out[table.require(name)] = role
    names = [name for name in table.names if name not in targets and name not in left_out]
    if not names:
        raise ValueError(f"No column of {path} is left to learn from.")
    X, ids = table.values(names, allow_text=True), table.text(id_column) if id_column else None
    return FileRows(X, ids, table, targets, kept, left_out, per_row)


def read_image_rows(
    folder: Path, encoder: ImageEncoder | None, shape: tuple[int, ...] | None = None
) -> FileRows:
    """The vectors of a fitted `encoder`, or else pixels. Any subfolders are the classes."""
    if encoder:
        X, table = images.embed_images(folder, encoder)
    else:
        X, shape, table = images.read_images(folder, shape)
    targets = [images.CLASS] if any(table.text(images.CLASS)) else []
    ids = table.text(images.FILE)
    return FileRows(X, ids, table, targets, image_shape=shape, image_encoder=encoder)


def column_task(table: Table, name: str, X: Any) -> tuple[str, bool]:
    """Whether this column holds "classes" or "real" numbers, and whether that is a guess."""
    if kind := table.declared_kind(name):
        return "classes" if kind in AS_TYPED else "real", False
    labels = table.labels(name)
    if table.text(name).str.fullmatch(r"0\d+").any():  # Nobody measures 007.
        return "classes", False
    if labels.dtype.kind != "f" and labels.nunique() > FEW_VALUES:
        # Many labels with units, or spelled as 1.5 and 1.50, are a measurement after all.
        with suppress(ValueError), quiet():
            if (values := table.values([name], allow_text=True)[name]).dtype.kind == "f":
                labels = values
    are_many_numbers = labels.dtype.kind == "f" and labels.nunique() > FEW_VALUES
    return guess_task(labels, X), are_many_numbers and not has_fractions(labels)


def read_targets(rows: FileRows, task: str, keep_case: bool) -> Any:
    """`task` is "real", "classes" or "tags"."""
    table, targets = rows.table, rows.targets
    if task == "real":
        return table.values(targets, allow_text=False).squeeze(axis=1)
    if task == "tags":
        key = str.strip if keep_case else name_key
        cells = pd.concat(map(table.text, targets), axis=1).agg(",".join, axis=1)
        return pd.Series([{key(tag) for tag in re.split("[,;|]", cell)} - {""} for cell in cells])
    if len(targets) > 1:
        raise ValueError("Classes come from one column. Give target= once.")
    y = table.labels(targets[0], keep_case=keep_case)
    # As numbers, fractions would pass for a measurement.
    return y.map(repr, na_action="ignore") if y.dtype.kind == "f" and (y % 1).any() else y


def read_per_row(table: Table, per_row: RowColumns) -> dict[str, Any]:
    """The arguments `groups`, `order` and `sample_weight`, where their columns are named."""
    group, time, weight = (name and table.require(name) for name in per_row)
    return {
        "groups": table.text(group).map(name_key).replace("", None) if group else None,
        "order": table.values([time], allow_text=True)[time] if time else None,
        "sample_weight": table.values([weight], allow_text=False)[weight] if weight else None,
    }
