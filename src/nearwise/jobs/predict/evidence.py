"""The training rows that weigh most in a prediction."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class _Weighted(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray


class Evidence(_Weighted):
    """It unpacks as two arrays, and a notebook shows it as a table."""

    targets: np.ndarray | None = None
    """Those of the `rows`. A file of format version 1 does not have them."""

    def _repr_html_(self) -> str:
        index = pd.MultiIndex.from_product(
            [range(len(self.rows)), range(1, self.rows.shape[1] + 1)], names=["new row", "rank"]
        )
        columns = {"training row": self.rows, "target": self.targets, "weight": self.weights}
        cells = {name: column.ravel() for name, column in columns.items() if column is not None}
        return pd.DataFrame(cells, index).to_html(
            max_rows=60, border=0, classes="tex2jax_ignore mathjax_ignore"
        )


def heaviest(weights: np.ndarray, k: int) -> np.ndarray:
    """The columns of each row's `k` largest, in order. Copies tie, and then the earlier wins."""
    least = np.partition(weights, -k, axis=1)[:, [-k]]
    rows, columns = np.nonzero(weights >= least)
    order = np.lexsort((-weights[rows, columns], rows))
    return columns[order][np.searchsorted(rows, np.arange(len(weights)))[:, None] + np.arange(k)]


def count_half(weights: np.ndarray) -> np.ndarray:
    """For each row of weights, how few of them add up to a half."""
    return 1 + np.argmax(np.cumsum(np.sort(weights)[:, ::-1], axis=1) >= 0.5, axis=1)
