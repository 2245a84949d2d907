"""Entity numbers that last from one run to the next."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise.core.rows import as_pandas

_GREATEST = 10**15  # A spreadsheet rounds a longer number.


def read_entities(entities: Any, n_rows: int, name: str, *, allow_none: bool = True) -> np.ndarray:
    """Whole numbers, with -1 for an empty one where that is allowed."""
    given = np.asarray(as_pandas(entities))
    if given.shape != (n_rows,):
        raise ValueError(
            f"{name} must hold an entity for each of {n_rows:,} rows. Its shape is {given.shape}."
        )
    numbers = given
    if given.dtype.kind not in "iu":
        numbers = pd.to_numeric(pd.Series(given), errors="coerce").to_numpy(float, na_value=np.nan)
        numbers = np.where(pd.isna(given), -1, numbers)
    if len(
        bad := np.flatnonzero(
            ~((numbers >= -allow_none) & (numbers < _GREATEST) & (numbers % 1 == 0))
        )
    ):
        raise ValueError(
            f"{name} has {str(given[bad[0]])[:40]!r} for row {bad[0]}. An entity is a whole number "
            f"from 0 with at most 15 digits{', or -1 for a new row' * allow_none}."
        )
    return numbers.astype(np.int64)


def renumbered(found: np.ndarray, previous: np.ndarray, keys: np.ndarray, first: int) -> np.ndarray:
    """Each old number goes to the entity that has most of its rows. New ones begin at `first`.

    `found` counts from 0 in the order of the rows. Their `keys` break ties, whatever that order.
    """
    numbers, (old,) = np.full(found.max() + 1, -1, np.int64), np.nonzero(previous >= 0)
    numbers[found[old]] = previous[old]
    # Nearly all entities hold the rows of just one old number, which no other entity holds.
    is_mixed = np.zeros(len(numbers), bool)
    is_mixed[found[old[numbers[found[old]] != previous[old]]]] = True
    held = np.sort(np.r_[numbers[(numbers >= 0) & ~is_mixed], np.unique(previous[is_mixed[found]])])
    is_mixed |= np.isin(numbers, held[1:][held[1:] == held[:-1]])
    (rows,) = np.nonzero(is_mixed[found] & (previous >= 0))
    shared = pd.DataFrame({"entity": found[rows], "number": previous[rows], "key": keys[rows]})
    parts = shared.groupby(["entity", "number"], as_index=False)["key"].agg(["size", "min"])
    parts["whole"] = np.bincount(found)[parts["entity"]]
    parts = parts.sort_values(["size", "number", "whole", "min"], ascending=[False, True] * 2)
    numbers[is_mixed], taken = -1, set()
    for entity, number in parts[["entity", "number"]].to_numpy().tolist():
        if numbers[entity] < 0 and number not in taken:
            numbers[entity] = number
            taken.add(number)
    numbers[numbers < 0] = first + np.arange(np.count_nonzero(numbers < 0))
    return numbers[found]


class Changes(NamedTuple):
    merged: dict[int, list[int]]
    """For each entity that has the rows of several earlier ones, those."""
    split: dict[int, list[int]]
    """For each earlier entity whose rows are now in several, those."""
    new: list[int]
    """The entities that have only new rows."""


def changes_between(previous: np.ndarray, entities: np.ndarray) -> Changes:
    steps = pd.DataFrame({"was": previous, "is": entities})[previous >= 0].drop_duplicates()

    def several(by: str, listed: str) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        some = steps[steps[by].duplicated(keep=False)].sort_values([by, listed])
        for key, number in some[[by, listed]].to_numpy().tolist():
            found.setdefault(key, []).append(number)
        return found

    new = np.unique(entities[previous < 0])
    return Changes(
        several("is", "was"), several("was", "is"), new[~np.isin(new, steps["is"])].tolist()
    )
