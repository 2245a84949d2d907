"""Tables of distances with a name for each row and column, whole or as one triangle."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from nearwise.embeddings.distances import check_distances
from nearwise.io.tables import Table
from nearwise.tasks.tables.spelling import name_key


def read_distances(path: Path, *, required: bool) -> tuple[np.ndarray, pd.Series | None] | None:
    """Return the distances and the names, or None if rows and columns are not named alike.

    If `required`, a square table whose rows have no names will do too.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # If this is no such table, it is read again.
        table = Table(path, ragged=True)
    first, *others = table.names
    if len(others) == len(table) or (required and len(table.names) != len(table)):
        names = table.text(first)
        keys, columns = names.map(name_key), {name_key(name): name for name in others}
        if keys.is_unique and set(keys) == set(columns):
            D = table.values([columns[key] for key in keys], allow_text=False).to_numpy()
            return check_distances(D, names), names
        if required or 2 * keys.isin(columns).sum() > len(keys):
            odd = sorted(set(keys) ^ set(columns)) or [keys[keys.duplicated()].iloc[0]]
            raise ValueError(
                f"In a table of distances each name heads one row and one column, but in {path} "
                f"{odd[0][:40]!r} does not."
            )
    if not required:
        return None
    names = None if first == "0" else pd.Series(table.names)
    return check_distances(table.values(table.names, allow_text=False).to_numpy(), names), names
