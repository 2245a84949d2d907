"""Online algorithm for scalable image similarity (Chechik, Sharma, Shalit and Bengio 2010)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

from nearwise.engine.memory import require_within
from nearwise.engine.workers import spans
from nearwise.learners.inputs import Rows, check_rows, check_size, densified
from nearwise.learners.judged import Judged, for_comparisons
from nearwise.learners.online.passes import Online, dense_blocks, main_directions
from nearwise.learners.parameters import count_components
from nearwise.learners.scoring import products
from nearwise.learners.similarity import Similarity
from nearwise.supervision.tuples import Quadruplets

_MOST_COLUMNS = 20_000


class OASIS(Online, Similarity):
    """Learn a similarity ``a' W b`` that ranks the right row first, one comparison at a time.

    From the identity, each step minimises half the squared change in W plus
    ``C * w * max(0, 1 - s(a, b) + s(a, c))``. It takes labels, `Triplets`, `Quadruplets`, or
    `Pairs` of both kinds. On sparse rows a step touches only their non-zero columns.

    W is not symmetric, so there is no distance and no `transform`; `Index` searches with it.
    Directions from the origin are what count, as for cosine: it suits text and embeddings.

    Parameters
    ----------
    C : float
        The largest step.
    normalize : bool
        Scale each row to length 1.
    n_components : int, optional
        Learn within this many main directions of the first rows, so that W is small.
    shuffle, max_iter, tol
        As for `POLA`.
    time_budget, warm_start, random_state, verbose
        The same for all learners; see docs/learners.md.

    Attributes
    ----------
    matrix_ : array of shape (n_components, n_components)
        W.
    basis_ : array of shape (n_components, n_features), or None
    n_seen_ : int
    objective_, n_iter_, converged_
        After `fit`. The objective is the mean of the hinge above.
    """

    def __init__(
        self,
        *,
        C: float = 0.1,
        normalize: bool = True,
        shuffle: bool = True,
        n_components: int | None = None,
        max_iter: int = 1000,
        tol: float = 0.03,
        time_budget: float | None = None,
        warm_start: bool = False,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.C = C
        self.normalize = normalize
        self.shuffle = shuffle
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.time_budget = time_budget
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose

    def _judged(self, X: Rows, y: Any) -> Judged:
        return for_comparisons(X, y, self)

    def _draw(self, judged: Judged, rng: np.random.RandomState) -> Quadruplets:
        return judged.comparisons(rng)

    def _begin(self, X: Rows) -> None:
        d = X.shape[1]
        p = count_components(self.n_components, d, f"X has {d} features", d)
        remedy = "Set n_components=300 or so, to learn within the rows' main directions."
        require_within(p, _MOST_COLUMNS, "columns", 8 * p * p, f"A {p} x {p} matrix", remedy)
        self.basis_, self.n_seen_ = None, 0
        if p < d:
            self.basis_ = main_directions(self._prepared(X), min(p, X.shape[0]))
        self.matrix_ = np.eye(d if self.basis_ is None else len(self.basis_))

    def _prepared(self, X: Rows) -> Rows:
        X = X.astype(float, copy=False)
        if self.normalize:  # By the largest cell first, so that no square overflows.
            X = _unit_rows(X)
        X = X if self.basis_ is None else X @ self.basis_.T
        return _unit_rows(X) if self.normalize and self.basis_ is not None else X

    def _take(self, rows: Rows, judgements: Quadruplets) -> Iterator[float]:
        from nearwise.engine.simd import padded_rows
        from nearwise.engine.sketch import as_padded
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

    def _mean_loss(self, X: Rows, judgements: Quadruplets) -> float:
        sample = judgements._subset(slice(1 + (1 << 22) // len(self.matrix_)))
        used, places = np.unique(sample.index, return_inverse=True)
        rows = self._prepared(X[used])
        both = products(rows @ self.matrix_, densified(rows), places.reshape(-1, 2))
        return float(np.average(np.maximum(0, 1 - both[::2] + both[1::2]), weights=sample.weights))

    def _as_rows(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        check_size(rows := densified(self._prepared(check_rows(X, self))))
        return rows

    def _as_queries(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        check_size(queries := self._prepared(check_rows(X, self)) @ self.matrix_)
        return queries


def _unit_rows(X: Rows) -> Rows:
    largest = abs(X).max()
    return normalize(X / largest) if largest else X


def _step_sizes(rows: Rows, index: np.ndarray) -> np.ndarray:
    """The squared norm of ``a b' - c e'`` for each quadruplet."""
    a, b, c, e = (rows[column] for column in index.T)

    def dots(first: Rows, second: Rows) -> np.ndarray:
        return np.asarray(first.multiply(second).sum(axis=1)).ravel()

    return dots(a, a) * dots(b, b) + dots(c, c) * dots(e, e) - 2 * dots(a, c) * dots(b, e)
