"""The coordinates a fit works in, and the way back to the caller's units."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, lapack, solve_triangular
from sklearn.utils.extmath import safe_sparse_dot

from nearwise.core.memory import require_memory
from nearwise.core.rows import Rows
from nearwise.core.workers import Workers, spans
from nearwise.engine.blocks.matrix import Blocked
from nearwise.learn.geometry.columns import Columns
from nearwise.learn.geometry.directions import shrunk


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
