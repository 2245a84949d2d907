"""What is known about each row besides its `y`: its group, its time and its weight."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise.core.devices import on_host
from nearwise.supervise.values import as_values


class RowInfo(NamedTuple):
    copies: np.ndarray
    """The same number for equal rows."""
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    """Ranks, from the earliest."""
    weights: np.ndarray | None = None
    """With a mean of 1."""


def _one_each(values: Any, name: str, n_rows: int) -> pd.Series:
    values = on_host(values)
    column = values if isinstance(values, pd.Series) else np.array(as_values(values))
    if column.shape != (n_rows,):
        raise ValueError(
            f"{name} must hold one value for each of the {n_rows} rows. Its shape is "
            f"{column.shape}."
        )
    return pd.Series(column).infer_objects().reset_index(drop=True)


def read_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """Number the groups. A row with an empty one is a group by itself."""
    if groups is None:
        return None
    numbers = pd.factorize(_one_each(groups, "groups", n_rows))[0]
    return np.where(numbers < 0, numbers.max() + 1 + np.arange(n_rows), numbers)


def read_times(order: Any, n_rows: int) -> np.ndarray | None:
    if order is None:
        return None
    column = _one_each(order, "order", n_rows)
    if len(gaps := np.flatnonzero(column.isna())):
        raise ValueError(
            f"order has no time in row {gaps[0]} (counting from 0). Fill or drop that row."
        )
    if pd.api.types.infer_dtype(column) in ("string", "mixed", "mixed-integer"):
        raise ValueError(f"order must hold numbers or dates, but it holds {column[0]!r}.")
    ranks, distinct = pd.factorize(column, sort=True)
    if len(distinct) < 3:
        raise ValueError(
            "order= needs at least 3 different times: the earliest rows are for learning, later "
            "ones for choosing a method, and the latest for testing it."
        )
    return ranks


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    column = _one_each(sample_weight, "sample_weight", n_rows)
    weights = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise ValueError(
            f"A weight must be a finite number of at least 0, but row {bad[0]} (counting from 0) "
            f"has {column[bad[0]]}."
        )
    if not weights.any():
        raise ValueError("Every weight is zero, so there is no row to learn from.")
    weights = weights / weights.max()
    return weights / weights[weights > 0].mean()


def draw_by_weight(weights: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """Which rows a learner sees: all the heavy ones, and light ones in proportion to their weight.

    A few very heavy rows must not crowd out the rest, so about a quarter is always kept.
    """
    ordered = np.sort(weights[weights > 0])
    heavy = ordered[np.searchsorted(np.cumsum(ordered), ordered.sum() / 2)]
    return rng.random_sample(len(weights)) * min(heavy, ordered[len(ordered) * 3 // 4]) < weights
