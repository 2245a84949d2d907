"""Columns at a common scale, the coordinates that a fit works in, and the way back to X's units."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, lapack, solve_triangular
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from nearwise.core.memory import require_memory
from nearwise.core.rows import Rows, densified
from nearwise.core.workers import Workers, spans
from nearwise.engine.blocks.matrix import Blocked, at_rows, by_block, each, summed
from nearwise.learn.geometry.directions import shrunk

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
    if X.dtype == np.float64 and len(X):  # Narrower squares could wrap round, or lose digits.
        with np.errstate(over="ignore"):
            squares = np.vecdot(X, X)
        if 1e-280 < squares.min() <= squares.max() < np.inf:
            return X / np.sqrt(squares)[:, None]
    largest = np.abs(X).max(axis=1, keepdims=True)  # Divided out, so that no square overflows.
    return normalize(X / np.where(largest > 0, largest, 1))


class Coordinates:
    """Centred rows `Z`, with the same distances as the weighted columns until they are whitened.

    With more columns than rows, `Z` holds each row's coordinates in the span of them all, so no
    array is ever columns by columns.
    """

    def __init__(self, columns: Columns, weights: np.ndarray) -> None:
        self.n_features, self._kept = columns.n_features, columns.kept
        self._factors = weights / columns.spread
        self._whitening: np.ndarray | None = None
        self._to_own_units = columns.own_units / weights
        rows = columns.rows * weights
        self.Z, self._span = rows, None
        if rows.shape[1] > rows.shape[0] and not isinstance(rows, Blocked):
            self._span = _Span(rows.tocsr() if sparse.issparse(rows) else rows)
            self.Z = self._span.coordinates()

    @classmethod
    def of(cls, X: Rows, units: str, truth: np.ndarray | None = None) -> Coordinates:
        """The arguments are as for `Columns.weights`."""
        return cls(columns := Columns(X), columns.weights(units, truth))

    def whiten(self, scatter: np.ndarray, shrinkage: float, workers: Workers | None = None) -> None:
        """Change coordinates so that `scatter`, shrunk toward a sphere, becomes the identity."""
        self._whitening = cholesky(shrunk(scatter, shrinkage), lower=True)
        inverse = lapack.dtrtri(self._whitening, lower=1)[0]
        if isinstance(self.Z, Blocked):
            self.Z = self.Z @ inverse.T
            return

        def change(rows: slice) -> None:
            self.Z[rows] = self.Z[rows] @ inverse.T

        list((workers.map if workers else map)(change, spans(len(self.Z), 1024)))

    @property
    def is_wide(self) -> bool:
        """Whether more columns vary than there are rows."""
        return len(self._kept) > len(self.Z)

    def as_given(self) -> np.ndarray | None:
        """The map on `Z` that gives the distances in X up to scale, if there is a square one."""
        if self._span is not None:
            return None
        return self.from_unwhitened(np.diag(self._to_own_units))

    def before_whitening(self) -> np.ndarray:
        return self.Z if self._whitening is None else self.Z @ self._whitening.T

    def from_unwhitened(self, L: np.ndarray) -> np.ndarray:
        return L if self._whitening is None else L @ self._whitening

    def from_input(self, components: np.ndarray) -> np.ndarray:
        """The map on `Z` that acts on the training rows as `components` does on X."""
        L = components[:, self._kept] / self._factors
        return self.from_unwhitened(L if self._span is None else self._span.narrow(L))

    def to_input(self, L: np.ndarray, n_components: int) -> np.ndarray:
        """The inverse of `from_input`. Where the rows do not vary, the map is 0."""
        if self._whitening is not None:
            L = solve_triangular(self._whitening, L.T, lower=True, trans="T").T
        if self._span is not None:
            L = self._span.widen(L)
        components = np.zeros((n_components, self.n_features))
        with np.errstate(over="ignore"):
            components[: len(L), self._kept] = L * self._factors
        return components

    def completed(self, L: np.ndarray, constant_weight: float) -> np.ndarray:
        """`to_input` for a square map that leaves alone whatever lies outside the rows' span."""
        assert self._whitening is None
        if self._span is not None:
            basis = self._span.widen(np.eye(len(L)))
            L = basis.T @ (L @ basis - basis)
            L[np.diag_indices_from(L)] += 1
        components = np.diag(np.full(self.n_features, constant_weight))
        components[np.ix_(self._kept, self._kept)] = L * self._factors
        return components


class _Span:
    """An orthonormal basis of the centred rows, held as a Cholesky factor of their products."""

    def __init__(self, rows: np.ndarray) -> None:
        n = rows.shape[0]
        require_memory(
            64 * n * n,
            f"Fitting in the span of {n} rows, as there are more columns still,",
            "Reduce the columns first, with PCA(n_components=...).",
        )
        self._rows, self._mean = rows, rows.mean(axis=0)
        gram = np.empty((n, n))
        for block in spans(n, 256):
            gram[block] = safe_sparse_dot(rows[block], rows.T, dense_output=True)
        gram -= gram.mean(axis=0)
        gram -= gram.mean(axis=1, keepdims=True)
        negligible = 1e-12 * gram.diagonal().max()
        factor, pivots, rank, _ = lapack.dpstrf(gram.T, negligible, lower=1, overwrite_a=1)
        self._order, self._factor = pivots - 1, np.tril(factor[:, :rank])
        self._leading = self._order[:rank]

    def coordinates(self) -> np.ndarray:
        return self._factor[np.argsort(self._order)]

    def narrow(self, L: np.ndarray) -> np.ndarray:
        embedded = self._rows[self._leading] @ L.T - L @ self._mean
        return solve_triangular(self._factor[: len(embedded)], embedded, lower=True).T

    def widen(self, L: np.ndarray) -> np.ndarray:
        mix = solve_triangular(self._factor[: L.shape[1]], L.T, lower=True, trans="T").T
        wide = mix @ self._rows[self._leading]
        wide -= mix.sum(axis=1, keepdims=True) * self._mean
        return wide
