"""Each cluster's size, and the columns that set it apart from the whole table."""

from typing import Any

import numpy as np
import pandas as pd

from nearwise.cli.terminal import shortened
from nearwise.encode.tables.spelling import name_key

_MOST_COLUMNS = 3
_LEAST_GAP = 0.2  # standard deviations


def profiles(features: Any, labels: np.ndarray) -> list[dict[str, Any]]:
    """Rows that are not a data frame, such as pixels, have no columns worth naming."""
    traits: list[list[tuple[float, dict[str, Any]]]] = [[] for _ in range(labels.max() + 1)]
    for name, column in features.items() if isinstance(features, pd.DataFrame) else ():
        measure = _means if column.dtype.kind in "fiub" else _shares
        for cluster, (gap, trait) in measure(column, labels).items():
            if gap >= _LEAST_GAP:
                traits[cluster].append((gap, {"column": name, **trait}))
    return [
        {
            "cluster": cluster,
            "size": int(size),
            "profile": [t for _, t in sorted(found, key=lambda pair: -pair[0])[:_MOST_COLUMNS]],
        }
        for cluster, (size, found) in enumerate(zip(np.bincount(labels), traits, strict=True))
    ]


def _means(column: pd.Series, labels: np.ndarray) -> dict[int, tuple[float, dict[str, Any]]]:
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


def describe(cluster: dict[str, Any]) -> str:
    traits = "; ".join(
        f"{t['column']} averages {t['mean']:.5g} (all rows {t['overall']:.5g})"
        if "mean" in t
        else f"{t['column']} is {shortened(t['value'], 40) or 'empty'} in {t['share']:.0%} "
        f"(all rows {t['overall']:.0%})"
        for t in cluster["profile"]
    )
    return f"Cluster {cluster['cluster']} has {cluster['size']} row(s){traits and ': '}{traits}."
