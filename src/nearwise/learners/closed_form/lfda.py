"""Local Fisher discriminant analysis (Sugiyama 2007)."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh
from scipy.spatial.distance import cdist

from nearwise.base import LinearMetric, TrainingSet, check_data
from nearwise.engine.blocks.matrix import at_rows, gram
from nearwise.engine.lookup import Lookup
from nearwise.fitting.problem import store_map
from nearwise.fitting.run import atomic_fit
from nearwise.fitting.sampling import some_rows, without_bulk_repeats
from nearwise.geometry.columns import Columns
from nearwise.geometry.coordinates import Coordinates
from nearwise.geometry.directions import with_fixed_signs, within_groups
from nearwise.geometry.shrinkage import choose_shrinkage, rank_of, shrunk
from nearwise.registry import estimator
from nearwise.runtime.workers import Workers, spans
from nearwise.validation.blocks import TALL
from nearwise.validation.parameters import one_of

_SMALL_CLASS = 1 << 20  # pairs times columns; below it, a search's set-up outweighs its gain


@estimator
class LFDA(LinearMetric):
    """As `LDA`, but a class may have several blobs: only its rows that lie near are drawn in.

    Two rows of a class count by ``A = exp(-D / (s_i s_j))``, where D is their squared distance in
    X as given, and s a row's distance to the `n_neighbors`-th nearest of its class. The rows of L
    solve ``Sb v = lambda Sw v`` with ``v' Sw v = 1``, for the paper's local scatter matrices.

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
    units
        The same for all learners; see docs/learners.md.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    shrinkage_ : float
    search_ : "exact" or "sampled"
    """

    _own_rules: ClassVar = {"embedding_type": one_of("weighted", "plain", "orthonormalized")}

    n_components: int | None = None
    units: str = "auto"
    n_neighbors: int = 7
    embedding_type: str = "weighted"
    shrinkage: float | str | None = None

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        with atomic_fit(self):
            data = check_data(self, X, y, needs="classes", tall=True)
            labels = data.y.classes()
            kept = without_bulk_repeats(data.X, labels)
            rows = np.arange(len(labels)) if kept is None else kept
            sample = some_rows(labels[rows], TALL, np.random.RandomState(0))
            self.search_, rows = ("exact", rows) if sample is None else ("sampled", rows[sample])
            store_map(self, with_fixed_signs(self._solve(data._take(rows))))
        return self

    def _solve(self, data: TrainingSet) -> np.ndarray:
        count, labels = data.n_components, data.y.classes()
        columns, n = Columns(data.X), len(labels)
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
            units = columns.weights(self.units, labels) / columns.own_units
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
        return components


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
