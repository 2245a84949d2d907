"""The state of OASIS: a matrix that each comparison nudges, and the units of a table's rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nearwise.core.memory import require_within
from nearwise.core.parameters import count_components
from nearwise.core.rows import Rows, densified
from nearwise.core.workers import spans
from nearwise.learn.geometry.columns import column_range, share_a_unit, unit_rows
from nearwise.learn.geometry.pairs import products
from nearwise.learn.metrics.online.passes import dense_blocks, main_directions
from nearwise.supervise.tuples import Quadruplets

_MOST_COLUMNS = 20_000
OPENING = 64  # comparisons

_FEWEST_ROWS, _MOST_ROWS = 32, 4096
_CROWDED = 0.4  # the mean cosine between rows
_LOUD = 10.0  # a column's spread over the median
_HEIGHT = 0.5  # of the constant column, where the others have a mean squared length of 1


@dataclass
class ComparisonStream:
    C: float
    normalize: bool
    basis_: np.ndarray | None = None
    matrix_: Any = None
    n_seen_: int = 0
    center_: Any = None
    scale_: Any = None
    opening_: np.ndarray | None = None  # a line for each comparison: its four rows and its weight

    def begin(
        self,
        X: Rows,
        n_components: int | None,
        standardize: bool | str,
        opening: Rows | None = None,
    ) -> None:
        """Start from the identity, in the units of the `opening` rows or else of all `X`."""
        d = X.shape[1]
        p = count_components(n_components, d, f"X has {d} features", d)
        remedy = "Set n_components=300 or so, to learn within the rows' main directions."
        require_within(p, _MOST_COLUMNS, "columns", 8 * p * p, f"A {p} x {p} matrix", remedy)
        units = None
        if self.normalize if standardize == "auto" else standardize:
            units = table_units(X if opening is None else opening, always=standardize != "auto")
        (self.center_, self.scale_), self.n_seen_ = units or (None, None), 0
        if p < d:
            self.basis_ = main_directions(self.prepared(X), min(p, X.shape[0]))
        self.matrix_ = np.eye(d + bool(units) if self.basis_ is None else len(self.basis_))

    def reopen(self, X: Rows, judgements: Quadruplets, standardize: bool | str) -> None:
        """Add to the opening comparisons, take the units from them, and learn the old ones anew.

        So the model does not depend on how the stream is cut into batches.
        """
        d = X.shape[1]
        old = np.empty((0, 4 * d + 1)) if self.opening_ is None else self.opening_
        head = judgements.subset(slice(OPENING - len(old)))
        new = densified(X[head.index.ravel()]).reshape(-1, 4 * d)
        lines = np.vstack([old, np.column_stack([new, head.weights])])
        if not len(lines):
            judgements.require_some()
        self.begin(rows := lines[:, :-1].reshape(-1, d), None, standardize)
        self.opening_ = lines if len(lines) < OPENING else None
        if len(old):
            index = np.arange(4 * len(old)).reshape(-1, 4)
            seen = Quadruplets(index, n_rows=len(rows), weights=old[:, -1])
            sum(self.take(self.prepared(rows), seen))

    def prepared(self, X: Rows) -> Rows:
        if self.scale_ is not None:
            X = standardized(X, self.center_, self.scale_)
        X = unit_rows(X) if self.normalize else X.astype(float, copy=False)
        X = X if self.basis_ is None else X @ self.basis_.T
        return unit_rows(X) if self.normalize and self.basis_ is not None else X

    def take(self, rows: Rows, judgements: Quadruplets) -> Iterator[float]:
        from nearwise.engine.cpu.simd import padded_rows
        from nearwise.engine.cpu.sketch import as_padded
        from nearwise.learn.solvers.online_kernels import oasis, sparse_oasis

        index, weights, C, d = judgements.index, judgements.weights, float(self.C), rows.shape[1]
        if sparse.issparse(rows):
            W = self.matrix_ = np.require(self.matrix_, requirements=["C", "W"])
            for block in spans(len(index), 4096):
                lines = np.ascontiguousarray(index[block]), weights[block].copy()
                self.n_seen_ += len(index[block])
                sizes = _step_sizes(rows, index[block])
                yield sparse_oasis(W, rows.indptr, rows.indices, rows.data, *lines, sizes, C)
            return
        W, room = as_padded(self.matrix_), padded_rows(2, d, float)
        self.matrix_ = W[:, :d]
        for block, Z, places in dense_blocks(rows, index):
            self.n_seen_ += len(places)
            yield oasis(W, Z, places, weights[block].copy(), C, room)

    def mean_loss(self, X: Rows, judgements: Quadruplets) -> float:
        sample = judgements.subset(slice(1 + (1 << 22) // len(self.matrix_)))
        used, places = np.unique(sample.index, return_inverse=True)
        rows = self.prepared(X[used])
        both = products(rows @ self.matrix_, densified(rows), places.reshape(-1, 2))
        return float(np.average(np.maximum(0, 1 - both[::2] + both[1::2]), weights=sample.weights))


def _step_sizes(rows: Rows, index: np.ndarray) -> np.ndarray:
    """The squared norm of ``a b' - c e'`` for each quadruplet."""
    a, b, c, e = (rows[column] for column in index.T)

    def dots(first: Rows, second: Rows) -> np.ndarray:
        return np.asarray(first.multiply(second).sum(axis=1)).ravel()

    return dots(a, a) * dots(b, b) + dots(c, c) * dots(e, e) - 2 * dots(a, c) * dots(b, e)


def table_units(X: Rows, *, always: bool) -> tuple[np.ndarray, np.ndarray] | None:
    """The columns' centres and factors, or None if the rows are best left as they are.

    Only columns that are mostly not 0 are centred, so sparse rows stay sparse.
    """
    X = X[:: 1 + X.shape[0] // _MOST_ROWS].astype(float)
    n, counts = X.shape[0], _sums(X != 0)
    if not always and (n < _FEWEST_ROWS or not np.any(counts > n / 2)):
        return None
    # Each column's largest magnitude is divided out, so that no square overflows.
    largest = np.abs(column_range(X)).max(axis=0)
    largest[largest < 1e-300] = 1
    Z, is_full = _times(X, 1 / largest), counts > n / 2
    center, squares = np.where(is_full, _sums(Z) / n, 0), _sums(Z * Z)
    squares[is_full] = np.sum((densified(Z[:, is_full]) - center[is_full]) ** 2, axis=0)
    if not np.any(varies := squares > 1e-28 * n):
        return None
    # A rare column is scaled by the values that it has, or its few rows would be all that count.
    spread = largest * np.sqrt(squares / np.where(is_full, n, np.maximum(counts, 1)))
    typical = np.median(spread[varies])
    is_crowded = np.sum((_sums(unit_rows(X)) / n) ** 2) > _CROWDED
    if not (always or is_crowded or spread[is_full].max() / _LOUD > typical):
        return None
    if share_a_unit(spread[varies]):
        spread[:] = typical
    spread[~varies] = np.maximum(typical, largest[~varies] * is_full[~varies])
    length = np.sqrt(np.sum((squares / n * largest / spread * largest / spread)[varies]))
    return center * largest, 1 / spread / length


def standardized(X: Rows, center: np.ndarray, scale: np.ndarray) -> Rows:
    """With a constant column, so that a row's direction also tells how far out it lies."""
    height = np.full((X.shape[0], 1), _HEIGHT)
    if not sparse.issparse(X):
        return np.hstack([X * scale - center * scale, height])
    shift = sparse.csr_array(height / _HEIGHT) @ sparse.csr_array([center * scale])
    return sparse.hstack([_times(X, scale) - shift, sparse.csr_array(height)], format="csr")


def _sums(X: Rows) -> np.ndarray:
    return np.asarray(X.sum(axis=0)).ravel()


def _times(X: Rows, factors: np.ndarray) -> Rows:
    return sparse.csr_array(X) @ sparse.diags_array(factors) if sparse.issparse(X) else X * factors
