"""Columns brought to a common scale, and the choice of whether to keep their own units."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from nearwise.core.rows import Rows, densified
from nearwise.engine.blocks.matrix import Blocked, at_rows, by_block, each, summed

_ALWAYS_DENSE = 1 << 22  # cells
_SAMPLE_ROWS, _RUN = 768, 4


def column_range(X: Rows) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(X, Blocked):
        lows, highs = zip(*by_block(X, column_range), strict=True)
        return np.min(lows, axis=0), np.max(highs, axis=0)
    low, high = X.min(axis=0), X.max(axis=0)
    if sparse.issparse(X):
        low, high = low.toarray().ravel(), high.toarray().ravel()
    return low.astype(float), high.astype(float)


def varying_columns(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The columns that vary by more than rounding."""
    kept = np.flatnonzero(high / 2 - low / 2 > np.finfo(float).eps * np.maximum(high, -low))
    if not len(kept):
        raise ValueError("X has no variance: all of its rows are equal.")
    return kept


def differ_widely(spreads: np.ndarray) -> bool:
    """Whether a map should scale the columns. That would bend a surface whose columns are lengths.

    At a ratio of 10, the narrowest column has a hundredth of the widest one's say in a distance.
    """
    return bool(spreads.max() > 10 * spreads.min()) and not share_a_unit(spreads)


def share_a_unit(spread: np.ndarray) -> bool:
    """Many columns of like spread are usually pixels, counts or embeddings, best left unscaled."""
    return len(spread) >= 32 and bool(np.median(spread) >= 0.1 * spread.max())


class Columns:
    """The varying columns of X, each divided by its standard deviation, `spread`.

    `rows` is dense and centred, unless X is sparse, large and wider than it is tall.
    """

    def __init__(self, X: Rows) -> None:
        n, self.n_features = X.shape
        low, high = column_range(X)
        self.kept = varying_columns(low, high)
        # Halved, and divided out before any square, so that no magnitude overflows.
        low, high = low[self.kept] / 2, high[self.kept] / 2
        half_range = high - low
        rows, kept, middle = X, self.kept, low + high
        if len(kept) < self.n_features:
            rows = each(X, lambda block: block[:, kept], width=len(kept))
        if sparse.issparse(rows) and len(self.kept) > n and n * len(self.kept) > _ALWAYS_DENSE:
            rows = rows @ sparse.diags_array(1 / half_range)
            deviation = np.sqrt(np.maximum(rows.power(2).mean(0) - rows.mean(0) ** 2, 1 / n))
            rows = rows @ sparse.diags_array(1 / deviation)
        else:
            rows = each(rows, lambda block: np.subtract(densified(block), middle, order="C"))
            rows /= half_range
            rows -= rows.mean(axis=0)
            deviation = np.sqrt(summed(rows, lambda block: np.einsum("ij,ij->j", block, block)) / n)
            rows /= deviation
        self.rows, self.spread = rows, half_range * deviation

    @property
    def own_units(self) -> np.ndarray:
        """Weights that give `rows` back the proportions they had in X."""
        return self.spread / self.spread.max()

    @property
    def equal_units(self) -> np.ndarray:
        return np.ones_like(self.spread)

    def weights(self, units: str, truth: np.ndarray | None = None) -> np.ndarray:
        """The weights that the parameter `units` asks for."""
        if units == "own":  # At a mean variance of 1, like standardised columns.
            return self.own_units / np.sqrt(np.mean(self.own_units**2))
        return self.equal_units if units == "equal" else self._better_units(truth)

    def _better_units(self, truth: np.ndarray | None) -> np.ndarray:
        """Choose between own and equal units by how well each row's neighbour predicts `truth`.

        Only clear evidence from a sample overrules `share_a_unit`.
        """
        usual, other = self.own_units, self.equal_units
        if not share_a_unit(self.spread):
            usual, other = other, usual
        if truth is None:
            return usual
        # Short runs in order of class, so that rows bring some of their kind along.
        position = np.arange(len(truth))
        sample = position[position % (_RUN * -(-len(truth) // _SAMPLE_ROWS)) < _RUN]
        if truth.ndim == 1:
            sample = np.argsort(truth, kind="stable")[sample]
        own = truth[sample]
        gain = at_rows(self.rows, sample, lambda Z: _errors(Z, usual, own) - _errors(Z, other, own))
        return other if gain.sum() > 1.5 * np.linalg.norm(gain) else usual


def _errors(rows: Rows, weights: np.ndarray, truth: np.ndarray) -> np.ndarray:
    guess = truth[_nearest_others(rows.astype(np.float32) * weights.astype(np.float32))]
    return (guess != truth).astype(float) if truth.ndim == 1 else ((guess - truth) ** 2).sum(axis=1)


def _nearest_others(rows: Rows) -> np.ndarray:
    rows = rows.tocsr() if sparse.issparse(rows) else rows
    closeness = safe_sparse_dot(rows, rows.T, dense_output=True)
    halves = row_norms(rows, squared=True) / 2
    # The earlier row wins a near tie, whatever the rounding.
    closeness -= halves + np.linspace(0, 1e-3 * np.median(halves), len(halves), dtype=np.float32)
    np.fill_diagonal(closeness, -np.inf)
    return closeness.argmax(axis=1)


def unit_rows(X: Rows) -> Rows:
    X = X.astype(float, copy=False)
    if sparse.issparse(X):
        return normalize(X / (abs(X).max() or 1))
    largest = np.abs(X).max(axis=1, keepdims=True)  # Divided out, so that no square overflows.
    return normalize(X / np.where(largest > 0, largest, 1))
