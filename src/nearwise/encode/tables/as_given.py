"""The user's own table, for the baselines of a verdict.

A baseline that shared our encoding would share its mistakes. This one has the columns that were
left out, every wild value, and nothing that we derived.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise.encode.tables import numeric
from nearwise.encode.tables.encoder import TableEncoder
from nearwise.encode.tables.frames import as_frame
from nearwise.encode.tables.kinds import Reason, distinct_text
from nearwise.encode.tables.spelling import Names
from nearwise.supervise.base import Supervision

_MOST_CATEGORIES = 254  # that scikit-learn's boosting takes, besides one for all the rest


class Given(NamedTuple):
    numbers: np.ndarray
    """The numbers and dates, with NaN where a cell is empty."""
    codes: np.ndarray
    """For each column of text that repeats, the number of each cell's value."""
    categories: np.ndarray
    """The categories as a distance takes them."""
    texts: np.ndarray
    """Free text has no numbers but those of an encoder. Each text has a variance of 1."""
    left_out: list[str]
    """Those of the `numbers` that the model does not use."""
    is_as_encoded: bool
    """Whether the standardised distance is the same here as in the model's own encoding."""

    def for_trees(self) -> tuple[np.ndarray, int]:
        """A matrix, and how many of its first columns are categories."""
        return np.hstack([self.codes, self.numbers, self.texts]), self.codes.shape[1]

    def standardised(self, train: np.ndarray, held: np.ndarray) -> list[np.ndarray]:
        """These two sets of rows, filled and scaled by the first."""
        measures = pd.DataFrame(numeric.measure(self.numbers[train].T), columns=["fill", "spread"])
        fill, spread = measures.to_numpy(float).T
        sides = []
        for rows in train, held:
            numbers = np.nan_to_num((self.numbers[rows] / 2 - fill / 2) / (spread / 2))
            parts = numbers.clip(-1e6, 1e6), self.categories[rows], self.texts[rows]
            sides.append(np.hstack(parts))
        return sides

    def advice(self) -> str:
        """For a verdict in which a baseline did better."""
        if not self.left_out:
            return ""
        return (
            f"The baselines also saw {', '.join(map(repr, self.left_out[:3]))}, which the model "
            "leaves out as a row number. If it means more than that, fit with keep=."
        )


def as_given(encoder: TableEncoder, table: pd.DataFrame, X: np.ndarray, y: Supervision) -> Given:
    """`X` starts with the `table` as the encoder gave it, not standardised."""
    frame, parts = encoder.schema.matched(table), encoder.columns_
    left_out = {
        name: values
        for name, values in row_numbers(encoder, table).items()
        if not _sorts_the_target(values, y)
    }
    codes = [
        found
        for name, part in parts.items()
        if part["kind"] in ("category", "mixed", "text")
        and (found := _codes(frame[name], part)) is not None
    ]
    is_category = np.zeros(X.shape[1], bool)
    for span in encoder.schema.spans():
        is_category[span.labels : span.stop] = span.part["kind"] in ("category", "mixed")
    texts = encoder.schema.text_columns()
    is_changed = any(p.get("cycles") or p.get("is_code") or "limits" in p for p in parts.values())
    return Given(
        np.column_stack([encoder.schema.numbers(frame), *left_out.values()]),
        np.reshape(codes, (len(codes), len(frame))).T,
        X[:, is_category],
        X[:, texts] / encoder.schema.spreads()[texts],
        list(left_out),
        not (left_out or is_changed),
    )


def row_numbers(encoder: TableEncoder, table: pd.DataFrame) -> dict[str, np.ndarray]:
    """The numbers that the encoder left out, of those columns that the table still has."""
    table = as_frame(table)
    finder, found = Names(table.columns.tolist()), {}
    for name, reason in encoder.dropped_.items():
        is_number = reason == Reason.ROW_NUMBER and encoder.dropped_kinds_[name] == "number"
        if is_number and (spelled := finder.find(name)) is not None:
            values = pd.to_numeric(table[spelled], errors="coerce").to_numpy(float, na_value=np.nan)
            found[name] = np.where(np.isfinite(values), values, np.nan)
    return found


def _sorts_the_target(values: np.ndarray, y: Supervision) -> bool:
    """Whether the rows were sorted by the target and then numbered, which gives it away."""
    if (targets := y.row_values) is None:
        return False
    rows = np.flatnonzero(y.is_known)
    ordered = targets[rows[np.argsort(values[rows], kind="stable")]]
    steps = np.diff(ordered, axis=0)
    if ordered.ndim == 1:
        return bool(np.count_nonzero(steps) < len(np.unique(ordered)))
    return bool(((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)).any())


def _codes(cells: pd.Series, part: dict[str, Any]) -> np.ndarray | None:
    """The most frequent value is 0. None for free text that hardly repeats."""
    codes, text = distinct_text(cells, part.get("not_missing", ()))
    counts = np.bincount(codes[codes >= 0], minlength=len(text))
    if part["kind"] != "category" and 2 * len(text) > counts.sum():
        return None
    ranks = np.argsort(
        np.lexsort((pd.util.hash_array(np.array([*map(ascii, text)], object)), -counts))
    )
    return np.append(ranks.clip(max=_MOST_CATEGORIES), np.nan)[codes]
