"""Embeddings, scaled, read and searched a block at a time, so that none are copied whole."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearwise.core.devices import is_lazy, on_host
from nearwise.core.rows import as_pandas, check_rows, densified
from nearwise.core.workers import spans
from nearwise.engine.lookup import Lookup, ProductLookup

_BLOCK_CELLS, _SCALE_ROWS = 1 << 23, 10_000  # 32 MB at a time, and plenty for a median
_QUIET, _LOUD = 0.001, 0.05  # shares of what an average direction holds
_NAMES = {"cosine": "cosine", "dot": "dot product", "euclidean": "Euclidean distance"}

Transform = Callable[[np.ndarray], np.ndarray]
"""A block of documents -> the vectors to search."""


def as_matrix(X: Any, what: str) -> Any:
    """An array of any type of number, in memory, on disk or in Dask, whose rows can be sliced."""
    if is_lazy(X) and not hasattr(X, "chunks"):
        X = X.to_dask_array(lengths=True)
    elif not is_lazy(X):
        X = on_host(X)
        if not (isinstance(X, np.ndarray) and X.dtype.kind in "fiu" and X.ndim == 2):
            X = check_rows(as_pandas(X))
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(
            f"The {what} must be a matrix with one row each, but their shape is {X.shape}."
        )
    return X


def unit_and_lengths(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows at length 1, and what each was divided by.

    This is for rows that are near length 1 already. Unlike `unit_rows`, it keeps float32, and
    spends no pass on a guard against overflow.
    """
    lengths = np.sqrt(np.einsum("ij,ij->i", X, X))[:, None]
    lengths[lengths == 0] = np.inf  # An empty text stays at 0, and no gradient reaches it.
    return X / lengths, lengths


def unit(X: np.ndarray) -> np.ndarray:
    return unit_and_lengths(X)[0]


class Measure(NamedTuple):
    """A model's own similarity, as a dot product. A query's length never changes its ranking."""

    similarity: str = "cosine"
    scale: float = 1.0
    """A usual document's length. Divided out, it leaves scores of about the size of cosines."""

    @classmethod
    def of(cls, similarity: str, documents: Any) -> "Measure":
        if similarity == "cosine":
            return cls()
        sample = whole(documents[:_SCALE_ROWS], "documents", cls("dot"))
        lengths = np.linalg.norm(sample.astype(float), axis=1)
        return cls(similarity, float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0)

    @property
    def name(self) -> str:
        return _NAMES[self.similarity]

    @property
    def full_name(self) -> str:
        return self.name if self.keeps_lengths else "cosine similarity"

    @property
    def keeps_lengths(self) -> bool:
        return self.similarity != "cosine"

    @property
    def n_added(self) -> int:
        """Minus half a squared distance ranks as q.d - |d|^2 / 2, which takes one more column."""
        return int(self.similarity == "euclidean")

    @property
    def unchanged(self) -> "Measure":
        """For documents that this measure has read already, or will read later."""
        return Measure("dot") if self.keeps_lengths else self

    def directions(self, X: np.ndarray) -> np.ndarray:
        """Of rows that were read, the model's own columns at length 1."""
        return unit(X[:, : X.shape[1] - self.n_added]) if self.keeps_lengths else X


COSINE = Measure()


def read_block(X: Any, what: str, first: int = 0, measure: Measure = COSINE) -> np.ndarray:
    X = densified(X) if sparse.issparse(X) else np.asarray(X)
    X = X if X.dtype == np.float64 else X.astype(np.float32, copy=False)
    sizes = np.maximum(X.max(axis=1), -X.min(axis=1))  # Divided out, so that no square overflows.
    if not np.isfinite(sizes).all():
        raise ValueError(
            f"Row {first + np.isfinite(sizes).argmin()} of the {what} holds NaN or infinity."
        )
    if not measure.keeps_lengths:
        return unit((X / np.where(sizes > 0, sizes, 1)[:, None]).astype(np.float32, copy=False))
    X = (X / measure.scale).astype(np.float32, copy=False)
    if measure.n_added:
        # An empty text counts as usually long. At the origin, it would be near every query.
        last = np.where(sizes > 0, np.vecdot(X, X), 1) / -2
        X = np.column_stack([X, np.ones_like(last) if what == "queries" else last])
    return unit(X) if what == "queries" else X


def _stored(X: Any) -> Iterator[tuple[int, Any]]:
    edges = np.cumsum([0, *X.chunks[0]]).tolist() if is_lazy(X) else [0, X.shape[0]]
    for start, stop in pairwise(edges):
        yield start, X[start:stop].compute() if is_lazy(X) else X


def blocks(X: Any, what: str, measure: Measure) -> Iterator[tuple[int, np.ndarray]]:
    for start, part in _stored(X):
        for span in spans(part.shape[0], 1 + _BLOCK_CELLS // X.shape[1]):
            yield start + span.start, read_block(part[span], what, start + span.start, measure)


def whole(X: Any, what: str, measure: Measure) -> np.ndarray:
    return np.vstack([block for _, block in blocks(X, what, measure)])


def gathered(X: Any, rows: np.ndarray, measure: Measure) -> np.ndarray:
    """`rows` are sorted."""
    found = np.empty((len(rows), X.shape[1] + measure.n_added), np.float32)
    for start, part in _stored(X):
        first, last = np.searchsorted(rows, [start, start + part.shape[0]])
        for span in spans(last - first, 1 + _BLOCK_CELLS // X.shape[1]):
            block = part[rows[first:last][span] - start]
            found[first:last][span] = read_block(block, "documents", 0, measure)
    return found


def best_rows(
    queries: np.ndarray,
    documents: Any,
    k: int,
    transform: Transform | None = None,
    measure: Measure = COSINE,
) -> np.ndarray:
    """Each query's `k` documents of the highest score, best first. The earlier wins a tie."""
    gaps, rows = np.empty((len(queries), 0)), np.empty((len(queries), 0), np.intp)
    for start, block in blocks(documents, "documents", measure):
        block, asked = transform(block) if transform else block, queries
        if measure.keeps_lengths:
            lookup = ProductLookup(block.astype(float), partial(Lookup, n_jobs=None))
            products, new_rows = lookup.nearest(asked.astype(float), min(k, len(block)))
            new_gaps = -products
        else:
            if (is_zero := ~block.any(axis=1)).any():  # It must lie as far off as a cosine of 0.
                block, asked = np.column_stack([block, is_zero]), np.pad(queries, ((0, 0), (0, 1)))
            new_gaps, new_rows = Lookup(block, None).nearest(asked, min(k, len(block)))
        gaps, rows = np.hstack([gaps, new_gaps]), np.hstack([rows, start + new_rows])
        order = np.argsort(gaps, axis=1, kind="stable")[:, :k]
        gaps, rows = np.take_along_axis(gaps, order, 1), np.take_along_axis(rows, order, 1)
    rows[~queries.any(axis=1)] = np.arange(rows.shape[1])
    return rows


def quiet_directions(X: np.ndarray) -> np.ndarray:
    """Directions that these vectors all but never take, and another model's vectors do."""
    d = X.shape[1]
    if len(X) < 2 * d:
        return np.zeros((0, d), np.float32)
    first, second = X[::2].astype(float), X[1::2]
    axes = np.linalg.eigh(first.T @ first)[1].T[:16].astype(np.float32)
    return axes[d * np.mean((second @ axes.T) ** 2, axis=0) < _QUIET]


def seem_foreign(X: np.ndarray, directions: np.ndarray) -> bool:
    return bool(directions.size) and X.shape[1] * np.mean((X[:2000] @ directions.T) ** 2) > _LOUD
