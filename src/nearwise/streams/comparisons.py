"""The state of OASIS: a matrix that each comparison nudges."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nearwise.geometry.columns import unit_rows
from nearwise.geometry.pairs import products
from nearwise.runtime.memory import require_within
from nearwise.runtime.workers import spans
from nearwise.streams.passes import dense_blocks, main_directions
from nearwise.supervision.tuples import Quadruplets
from nearwise.validation.parameters import count_components
from nearwise.validation.rows import Rows, densified

_MOST_COLUMNS = 20_000


@dataclass
class ComparisonStream:
    C: float
    normalize: bool
    basis_: np.ndarray | None = None
    matrix_: Any = None
    n_seen_: int = 0

    def begin(self, X: Rows, n_components: int | None) -> None:
        d = X.shape[1]
        p = count_components(n_components, d, f"X has {d} features", d)
        remedy = "Set n_components=300 or so, to learn within the rows' main directions."
        require_within(p, _MOST_COLUMNS, "columns", 8 * p * p, f"A {p} x {p} matrix", remedy)
        if p < d:
            self.basis_ = main_directions(self.prepared(X), min(p, X.shape[0]))
        self.matrix_ = np.eye(d if self.basis_ is None else len(self.basis_))

    def prepared(self, X: Rows) -> Rows:
        X = unit_rows(X) if self.normalize else X.astype(float, copy=False)
        X = X if self.basis_ is None else X @ self.basis_.T
        return unit_rows(X) if self.normalize and self.basis_ is not None else X

    def take(self, rows: Rows, judgements: Quadruplets) -> Iterator[float]:
        from nearwise.engine.cpu.simd import padded_rows
        from nearwise.engine.cpu.sketch import as_padded
        from nearwise.solvers.online_kernels import oasis, sparse_oasis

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
        sample = judgements._subset(slice(1 + (1 << 22) // len(self.matrix_)))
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
