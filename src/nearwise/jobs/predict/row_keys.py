"""Numbers that belong to the rows' contents, and not to their positions in the table.

Folds and landmarks follow the random keys. So a fit on shuffled rows, or without a few rows, makes
the same random choices, and differs only by what those rows had to say.
"""

import numpy as np
import pandas as pd

from nearwise.core.rows import Rows
from nearwise.encode.tables.kinds import distinct_text

_ROUNDING = 2.0**-23  # A table may have been float32 in the fit, and text since.
_NOISE = 1e-4  # of a column's spread, since an embedding differs a little between machines
_MOST_COLUMNS = 32  # Hashing more would cost time, and rows that agree in these are rare.
_LEVELS, _SHIFT = 1 << 24, np.pi  # No round number lies on the edge of a level.


def row_keys(
    numbers: np.ndarray, categories: pd.DataFrame, copies: np.ndarray, rng: np.random.RandomState
) -> np.ndarray:
    """A number from 0 to 1 for each row, from its leading digits and the names of its categories.

    Rows that agree in these but are no `copies` of each other are told apart by their order.
    """
    with np.errstate(all="ignore"):
        digits = (np.log10(np.abs(numbers[:, :_MOST_COLUMNS], dtype=float)) + _SHIFT) % 1
    columns = [*np.nan_to_num(_LEVELS * digits).astype(np.uint64).T]
    for _, column in categories.iloc[:, :_MOST_COLUMNS].items():
        codes, names = distinct_text(column)
        columns.append(pd.util.hash_array(np.array([*map(ascii, names), ""], object))[codes])
    hashes = np.full(len(copies), rng.randint(1 << 31), np.uint64)
    for column in columns:
        hashes = pd.util.hash_array(hashes + column)
    _, first, distinct = np.unique(copies, return_index=True, return_inverse=True)
    turns = pd.Series(hashes[first]).groupby(hashes[first]).cumcount().to_numpy(np.uint64)
    return (pd.util.hash_array(hashes[first] + turns) >> 11)[distinct] / 2**53


def fingerprints(
    X: Rows, spreads: np.ndarray, rows: np.ndarray, targets: np.ndarray
) -> dict[str, np.ndarray]:
    """A number for each of the `rows`, to know it again, and their `targets`."""
    probe = np.random.default_rng(0).uniform(1, 2, X.shape[1]) / np.where(spreads > 0, spreads, 1)
    return {"probe": probe, "sums": (X @ probe)[rows], "targets": targets}


def are_same_rows(seen: dict[str, np.ndarray], X: Rows) -> bool:
    slack = _NOISE + _ROUNDING * (abs(X) @ seen["probe"])
    return bool(np.all(np.abs(X @ seen["probe"] - seen["sums"]) <= slack))


def are_same_targets(seen: np.ndarray, targets: np.ndarray) -> bool:
    return np.allclose(targets, seen, rtol=_ROUNDING, atol=0)
