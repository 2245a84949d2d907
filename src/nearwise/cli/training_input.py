"""The rows and the supervision that a command learns from, with notes on what was guessed."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import nearwise as nw
from nearwise.cli.arguments.exploring import Ask, Cluster, Embed, Serve
from nearwise.cli.arguments.learning import Compare, Fit
from nearwise.cli.arguments.using import Neighbors
from nearwise.cli.model_input import note_imputed
from nearwise.cli.wording import note
from nearwise.encode.tables import dates
from nearwise.encode.tables.spelling import lookalikes
from nearwise.io import file_rows
from nearwise.io.file_rows import FileRows
from nearwise.io.fit_file import fit_rows
from nearwise.io.read.judgement_files import read_pairs, read_triplets
from nearwise.io.read.parquet import is_parquet
from nearwise.io.read.tables import Table
from nearwise.learn.spreading import may_help

_DATE_NAME = re.compile(r"(?i:(?<![a-z])(date|datum|dob|born|birthday)(?![a-z]))|[a-z]Date")


def read_rows(
    args: Ask | Cluster | Compare | Embed | Fit | Neighbors | Serve,
    targets: Sequence[str] | None = None,
    *,
    sample: bool | None = False,
) -> FileRows:
    per_row: file_rows.RowColumns = None, None, None
    if isinstance(args, Compare | Fit):
        per_row = args.group, args.time, args.weight
    columns = targets or [], args.id_column, args.ignore or [], args.keep or []
    assert args.data is not None
    rows = file_rows.read_file_rows(args.data, args.reading, *columns, per_row, sample)
    # A name never changes how a column is read, but it can show the user what to say.
    for name, dtype in rows.X.dtypes.items():
        if dtype.kind != "f" or name in rows.keep or not _DATE_NAME.search(name):
            continue
        values = rows.X[name].dropna().to_numpy()
        if len(values) and not np.isnan(dates.from_serials(values)).any():
            note(
                f"Column {name!r} was read as numbers. If they are a spreadsheet's dates, pass "
                f"--kind '{name}=date'."
            )
    return rows


def read_images(folder: Path, encoder: str | None) -> FileRows:
    rows = file_rows.read_image_rows(folder, nw.ImageEncoder(encoder).fit() if encoder else None)
    if shape := rows.image_shape:
        kind = "grey" if shape[0] == 1 else "colour"
        note(f"Read {len(rows.X)} {kind} images, at {shape[2]} x {shape[1]} pixels.")
    else:
        note(f"Embedded {len(rows.X)} images with {encoder}.")
    return rows


def is_folder_of_images(path: Path) -> bool:
    return path.is_dir() and not is_parquet(path)


def unlabelled_metric(
    args: Embed | Neighbors, targets: Sequence[str] = ()
) -> tuple[nw.AutoMetric, FileRows]:
    """For a command that was given no model. Any `targets` are only shown."""
    assert args.data is not None
    if is_folder_of_images(args.data):
        if any([targets, args.id_column, args.ignore, args.keep]):
            raise ValueError(f"{args.data} is a folder of images, so it has no columns to name.")
        rows, encoder = read_images(args.data, args.encoder), None
    else:
        rows, encoder = read_rows(args, targets), args.encoder
    metric = fit_rows(nw.AutoMetric(encoder=encoder), rows, None, "auto", keep_case=False)
    note_imputed(metric.encoder_, rows.X)
    note(untested(rows))
    return metric, rows


def untested(rows: FileRows) -> str:
    text = "This distance comes from the rows alone, and nothing was tested."
    if rows.image_shape:
        return (
            f"{text} It compares pixels; --encoder facebook/dinov2-small compares what they show."
        )
    return f"{text} With labels or judged pairs, 'nearwise fit' learns one and tests it."


def read_supervision(rows: FileRows, args: Compare | Fit, task: str) -> tuple[Any, str]:
    """Return `y`, and the task that it sets."""
    if sum(map(bool, [rows.targets, args.pairs, args.triplets])) != 1:
        raise ValueError(
            "Say what to learn from. Give one of --target COL, --pairs FILE and --triplets FILE. "
            "'nearwise inspect' lists the columns."
        )
    if args.pairs:
        return read_pairs(args.pairs, rows.names), "auto"
    if args.triplets:
        return read_triplets(args.triplets, rows.names), "auto"
    table, first = rows.table, rows.targets[0]
    if task == "auto":
        task = "real" if len(rows.targets) > 1 else read_task(table, first, rows.X)
    y = file_rows.read_targets(rows, task, args.keep_case)
    if task == "tags":
        return y, "auto"
    if task == "classes" and y.dtype.kind != "f":
        if merged := table.labels(first, keep_case=True).nunique() - y.nunique():
            note(
                f"Merged {merged} label(s) that differ only in case. --keep-case keeps them apart."
            )
        for usual, rarer in lookalikes(y.value_counts().index)[:3]:
            note(f"The labels {usual!r} and {rarer!r} are two classes. Is one a typing error?")
    if (is_missing := pd.DataFrame(y).isna().any(axis=1)).any():
        marks = table.text(first)[is_missing & (task == "classes")]
        mend = [
            f" {mark!r} was treated as empty. If it is a class, pass --not-missing {mark}."
            for mark in marks[marks != ""].unique()[:2]
        ]
        names = " or ".join(map(repr, rows.targets))
        count = int(is_missing.sum())
        text = f"Left out {count} row(s) with no {names}."
        if task == "classes" and may_help(pd.factorize(y.dropna())[0], count):
            text = f"{count} row(s) have no {names}, so the labels may be spread to them."
        note(text + "".join(mend))
    return y, task


def read_task(table: Table, name: str, X: Any) -> str:
    task, is_guess = file_rows.column_task(table, name, X)
    if is_guess:
        meaning, other = ("a measurement", "classes") if task == "real" else ("classes", "real")
        note(
            f"Treated the numbers in {name!r} as {meaning}. If that is wrong, pass --task {other}."
        )
    return task
