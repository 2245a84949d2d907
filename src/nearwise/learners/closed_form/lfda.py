"""Local Fisher discriminant analysis (Sugiyama 2007)."""

from __future__ import annotations

from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import eigh
from scipy.spatial.distance import cdist

from nearwise.engine.blocks import at_rows, gram
from nearwise.engine.lookup import Lookup
from nearwise.engine.workers import Workers, spans
from nearwise.learners.base import LinearMetric
from nearwise.learners.block_input import TALL
from nearwise.learners.closed_form.lda import choose_shrinkage
from nearwise.learners.columns import Columns
from nearwise.learners.coordinates import Coordinates, rank_of, shrunk
from nearwise.learners.directions import with_fixed_signs, within_groups
from nearwise.learners.inputs import Rows, labelled_rows
from nearwise.learners.parameters import one_of
from nearwise.learners.thinning import some_rows, without_bulk_repeats

_SMALL_CLASS = 1 << 20  # pairs times columns; below it, a search's set-up outweighs its gain


class LFDA(LinearMetric):
    """As `LDA`, but a class may have several blobs: only classmates that lie near are drawn in.

    Classmates count by ``A = exp(-D / (s_i s_j))``, where D is their squared distance in X as
    given, and s a row's distance to its `n_neighbors`-th classmate. The rows of L solve
    ``Sb v = lambda Sw v`` with ``v' Sw v = 1``, for the paper's local scatter matrices.

    Time grows with the square of the class sizes, so past 65,000 rows a fixed sample is used.

    Parameters
    ----------
    n_components : int, optional
        Unlike LDA's, it is not limited by the number of classes.
    n_neighbors : int
        A smaller class uses its farthest row.
    embedding_type : "weighted", "plain" or "orthonormalized"
        The rows of L are ``sqrt(lambda) v``, or v, or an orthonormal basis of the v.
    shrinkage : float from 0 to 1, "auto" or None
        How far Sw moves toward a sphere. None uses "auto", which is as for `LDA`, only if Sw has
        no inverse.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    shrinkage_ : float
    search_ : "exact" or "sampled"
    """

    _takes_blocks = True
    _own_rules: ClassVar = {"embedding_type": one_of("weighted", "plain", "orthonormalized")}

    def __init__(
        self,
        *,
        n_components: int | None = None,
        n_neighbors: int = 7,
        embedding_type: str = "weighted",
        shrinkage: float | str | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.embedding_type = embedding_type
        self.shrinkage = shrinkage

    def _learn(self, X: Rows, y: Any) -> np.ndarray:
        count = self._count_components(X)
        X, labels = self._thinned(*labelled_rows(X, y, self))
        columns, n = Columns(X), len(labels)
        space = Coordinates(columns, columns.own_units)
        Z, within, lost = space.Z, 0.0, 0.0
        order = np.argsort(labels, kind="stable")
        for members in np.split(order, np.cumsum(np.bincount(labels))[:-1]):
            if len(members) > 1:
                local, whole = at_rows(Z, members, partial(_scatters, k=self.n_neighbors))
                within, lost = within + local / len(members), lost + (whole - local) / n
        # The answer does not depend on the units, but the shrinkage and the rounding do.
        units = np.ones(Z.shape[1])
        if Z.shape[1] == len(columns.kept) <= n:
            units = columns.better_units(labels) / columns.own_units
        between, within = (S * np.outer(units, units) for S in (gram(Z) - within - lost, within))
        setting = self.shrinkage or ("auto" if rank_of(within) < len(within) else 0)
        residuals = within_groups(Z, labels) * units
        self.shrinkage_ = choose_shrinkage(setting, residuals, gram(residuals) / n)
        values, vectors = eigh(between, shrunk(within, self.shrinkage_))
        L = vectors.T[::-1][:count] * units
        if self.embedding_type == "weighted":
            L *= np.sqrt(np.maximum(values[::-1][:count, None], 0))
        components = space.to_input(L, count)
        if self.embedding_type == "orthonormalized":
            components[: len(L)] = np.linalg.qr(components[: len(L)].T)[0].T
        return with_fixed_signs(components)

    def _thinned(self, X: Rows, labels: np.ndarray) -> tuple[Rows, np.ndarray]:
        kept = without_bulk_repeats(X, labels)
        rows = np.arange(len(labels)) if kept is None else kept
        sample = some_rows(labels[rows], TALL, np.random.RandomState(0))
        self.search_, rows = ("exact", rows) if sample is None else ("sampled", rows[sample])
        return X[rows], np.unique(labels[rows], return_inverse=True)[1]


def _scatters(Z: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Sum the outer products of the differences in one class: weighted by A, and unweighted."""
    Z = Z - Z.mean(axis=0)
    reach = _reach(Z, min(k, len(Z) - 1))
    whole, Z, reach = len(Z) * Z.T @ Z, Z[reach > 0], reach[reach > 0]
    squares, F = np.vecdot(Z, Z), np.empty_like(Z)

    def forces(rows: slice) -> None:
        A = 2 * Z[rows] @ Z.T - squares - squares[rows, None]
        A /= reach * reach[rows, None]
        np.exp(np.clip(A, -200, 0, out=A), out=A)
        F[rows] = A.sum(axis=1, keepdims=True) * Z[rows] - A @ Z

    with Workers(None) as workers:
        workers.map(forces, spans(len(Z), 32 + (1 << 17) // max(len(Z), 1)))
    local = Z.T @ F
    return (local + local.T) / 2, whole


def _reach(Z: np.ndarray, k: int) -> np.ndarray:
    """Each row's distance to the k-th nearest of the others."""
    if len(Z) * Z.size <= _SMALL_CLASS:
        return np.partition(cdist(Z, Z), k, axis=1)[:, k]
    return Lookup(Z, None).nearest_others(k)[0][:, -1]
