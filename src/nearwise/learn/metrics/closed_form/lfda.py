"""Local Fisher discriminant analysis (Sugiyama 2007)."""

from functools import partial
from typing import ClassVar, Self

import numpy as np
from scipy.linalg import eigh
from scipy.spatial.distance import cdist

from nearwise.core.hints import MatrixLike, SupervisionLike
from nearwise.core.parameters import one_of
from nearwise.core.registry import estimator
from nearwise.core.workers import Workers, spans
from nearwise.engine.blocks.checks import TALL
from nearwise.engine.blocks.matrix import at_rows, gram
from nearwise.engine.lookup import Lookup
from nearwise.learn.base import LinearMetric
from nearwise.learn.fitting.data import TrainingSet, check_data
from nearwise.learn.fitting.run import fitting
from nearwise.learn.fitting.sampling import some_rows, without_bulk_repeats
from nearwise.learn.geometry import directions
from nearwise.learn.geometry.columns import Coordinates

_SMALL_CLASS = 1 << 20  # pairs times columns; below it, a search's set-up outweighs its gain


@estimator
class LFDA(LinearMetric):
    """Separate classes that may have several clusters: local Fisher discriminant analysis.

    It is like `LDA`, but draws together only those rows of a class that lie near each other. Use it
    for a quick reduction of dimension when a class is not one compact cluster.

    Parameters
    ----------
    n_components : int or None
        The number of dimensions of the learned space. Unlike LDA's, it is not limited by the number
        of classes. By default it is the number of columns, or of rows if that is smaller.
    {units}
    n_neighbors : int
        The rank of the neighbour within its class that sets a row's local scale. A smaller class
        uses its farthest row.
    embedding_type : {"weighted", "plain", "orthonormalized"}
        Whether the rows of L are ``sqrt(lambda) v``, the eigenvectors v themselves, or an
        orthonormal basis of them.
    shrinkage : float, "auto" or None
        How far Sw moves toward a multiple of the identity, from 0 to 1. "auto" is the estimate of
        Ledoit and Wolf. None uses that only if Sw has no inverse, and otherwise 0.

    Attributes
    ----------
    {components_}
    shrinkage_ : float
        The shrinkage that the fit used.
    search_ : {"exact", "sampled"}
        Whether the fit used all rows, or a fixed sample because there were over 65,000.
    {n_features_in_, feature_names_in_}

    See Also
    --------
    LDA : The same with every pair of a class counted alike.

    Notes
    -----
    **Objective.** Two rows of a class have the affinity ``exp(-D / (s_i s_j))``, where D is their
    squared distance, and s is a row's local scale. Both are measured in the columns as `units` has
    scaled them, so ``units="own"`` is the published method. With Sw and Sb the paper's local
    scatter matrices within and between classes, the fit finds the leading solutions of::

        Sb v = lambda Sw v,  with  v' Sw v = 1

    **Cost.** For d columns, the fit takes O(c^2 d) time for each class of c rows, and
    O(n d^2 + d^3) for all n rows.

    References
    ----------
    Sugiyama (2007). Dimensionality reduction of multimodal labeled data by local Fisher
    discriminant analysis. Journal of Machine Learning Research 8.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from nearwise import LFDA
    >>> X, y = load_wine(return_X_y=True)
    >>> LFDA(n_components=5).fit_transform(X, y).shape
    (178, 5)
    """

    _own_rules: ClassVar = {"embedding_type": one_of("weighted", "plain", "orthonormalized")}

    n_components: int | None = None
    units: str = "auto"
    n_neighbors: int = 7
    embedding_type: str = "weighted"
    shrinkage: float | str | None = None

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        """Find the directions that best separate the classes locally.

        {fit_on_labels}
        """
        with fitting(self):
            data = check_data(self, X, y, needs="classes", tall=True)
            labels = data.y.classes()
            kept = without_bulk_repeats(data.X, labels)
            rows = np.arange(len(labels)) if kept is None else kept
            sample = some_rows(labels[rows], TALL, np.random.RandomState(0))
            self.search_, rows = ("exact", rows) if sample is None else ("sampled", rows[sample])
            self.components_ = directions.with_fixed_signs(self._solve(data.take(rows)))
        return self

    def _solve(self, data: TrainingSet) -> np.ndarray:
        count, labels = data.n_components, data.y.classes()
        n, space = len(labels), Coordinates.of(data.X, self.units, labels)
        Z, within, lost = space.Z, *np.zeros((2, space.Z.shape[1], space.Z.shape[1]))
        order = np.argsort(labels, kind="stable")
        for members in np.split(order, np.cumsum(np.bincount(labels))[:-1]):
            if len(members) > 1:
                local, whole = at_rows(Z, members, partial(_scatters, k=self.n_neighbors))
                within, lost = within + local / len(members), lost + (whole - local) / n
        between = gram(Z) - within - lost
        setting = self.shrinkage or ("auto" if directions.rank_of(within) < len(within) else 0)
        residuals = directions.within_groups(Z, labels)
        self.shrinkage_ = directions.choose_shrinkage(setting, residuals, gram(residuals) / n)
        values, vectors = eigh(between, directions.shrunk(within, self.shrinkage_))
        L = vectors.T[::-1][:count].copy()
        if self.embedding_type == "weighted":
            L *= np.sqrt(np.maximum(values[::-1][:count, None], 0))
        components = space.to_input(L, count)
        if self.embedding_type == "orthonormalized":
            components[: len(L)] = np.linalg.qr(components[: len(L)].T)[0].T
        return components


def _scatters(Z: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Sum the outer products of the differences in one class: weighted by A, and unweighted."""
    Z = Z - Z.mean(axis=0)
    scale = _local_scale(Z, min(k, len(Z) - 1))
    whole, Z, scale = len(Z) * Z.T @ Z, Z[scale > 0], scale[scale > 0]
    squares, F = np.vecdot(Z, Z), np.empty_like(Z)

    def forces(rows: slice) -> None:
        A = 2 * Z[rows] @ Z.T - squares - squares[rows, None]
        A /= scale * scale[rows, None]
        np.exp(np.clip(A, -200, 0, out=A), out=A)
        F[rows] = A.sum(axis=1, keepdims=True) * Z[rows] - A @ Z

    with Workers(None) as workers:
        workers.map(forces, spans(len(Z), 32 + (1 << 17) // max(len(Z), 1)))
    local = Z.T @ F
    return (local + local.T) / 2, whole


def _local_scale(Z: np.ndarray, k: int) -> np.ndarray:
    """Each row's distance to the k-th nearest of the others."""
    if len(Z) * Z.size <= _SMALL_CLASS:
        return np.partition(cdist(Z, Z), k, axis=1)[:, k]
    return Lookup(Z, None).nearest_others(k)[0][:, -1]
