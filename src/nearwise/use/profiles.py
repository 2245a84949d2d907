"""Each cluster's size, and the columns that set it apart from the whole table."""

from typing import Any

import numpy as np
import pandas as pd

from nearwise.core.hints import ColumnLike, TableLike
from nearwise.core.rows import as_pandas
from nearwise.encode.tables.spelling import name_key

_MOST_COLUMNS = 3  # A profile should read as one sentence.
_LEAST_GAP = 0.2  # standard deviations, the usual bound of a small effect


def cluster_profiles(X: TableLike, labels: ColumnLike) -> list[dict[str, object]]:
    """Describe each cluster by the columns in which it differs most from the whole table.

    Parameters
    ----------
    X : data frame or array-like of shape (n_rows, n_features)
        The rows, with numbers, categories or text.
    labels : array-like of shape (n_rows,)
        The cluster of each row, from any method of clustering.

    Returns
    -------
    list of dict
        For each "cluster", in sorted order, its "size" and its "profile". That lists up to three
        traits, the strongest first. A trait names its "column". For numbers it gives the cluster's
        "mean", and for other cells the "share" that have some "value". Its "overall" is the same
        figure for all rows.

    Examples
    --------
    >>> from nearwise import cluster_profiles
    >>> cluster_profiles([[1, 5], [1, 5], [10, 5]], [0, 0, 1])[1]
    {'cluster': 1, 'size': 1, 'profile': [{'column': 0, 'mean': 10.0, 'overall': 4.0}]}
    """
    table, labels = pd.DataFrame(as_pandas(X)), np.asarray(labels)
    clusters, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if codes.shape != (len(table),):
        raise ValueError(f"labels must hold one cluster for each of the {len(table)} rows.")
    traits: list[list[tuple[float, dict[str, Any]]]] = [[] for _ in clusters]
    for name, column in table.items():
        measure = _means if column.dtype.kind in "fiub" else _shares
        for code, (gap, trait) in measure(column, codes).items():
            if gap >= _LEAST_GAP:
                traits[code].append((gap, {"column": name, **trait}))
    strongest = (sorted(found, key=lambda pair: -pair[0])[:_MOST_COLUMNS] for found in traits)
    return [
        {"cluster": cluster, "size": size, "profile": [trait for _, trait in found]}
        for cluster, size, found in zip(clusters.tolist(), sizes.tolist(), strongest, strict=True)
    ]


def _means(column: pd.Series, labels: np.ndarray) -> dict[int, tuple[float, dict[str, Any]]]:
    column = column.astype(float)
    overall, spread = float(column.mean()), column.std(ddof=0) or 1.0
    return {
        cluster: (abs(mean - overall) / spread, {"mean": mean, "overall": overall})
        for cluster, mean in column.groupby(labels).mean().items()
    }


def _shares(column: pd.Series, labels: np.ndarray) -> dict[int, tuple[float, dict[str, Any]]]:
    """The value that each cluster has most in excess. A share spreads by at most a half."""
    text = column.astype("string").fillna("")
    keys = text.map(name_key)
    overall, spellings = keys.value_counts(normalize=True), text.groupby(keys).first()
    found = {}
    for cluster, cells in keys.groupby(labels):
        shares = cells.value_counts(normalize=True)
        key = (shares - overall[shares.index]).idxmax()
        share, usual = float(shares[key]), float(overall[key])
        trait = {"value": spellings[key], "share": share, "overall": usual}
        is_shared = usual * len(keys) > 1.5  # A value that only one row has describes no group.
        found[cluster] = 2 * (share - usual) * is_shared, trait
    return found
