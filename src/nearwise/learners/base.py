"""The base classes. An estimator has exactly one, and methods that several share are functions."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.preprocessing import normalize
from sklearn.utils import Tags, gen_batches
from sklearn.utils.validation import check_is_fitted

from nearwise.engine.blocks.matrix import Blocked, loaded
from nearwise.engine.blocks.runners import is_lazy
from nearwise.engine.lookup import Lookup, ProductLookup, without_self
from nearwise.fitting.problem import store_map
from nearwise.fitting.run import atomic_fit
from nearwise.geometry.pairs import products, squared_lengths
from nearwise.notices import warn
from nearwise.runtime.devices import on_host
from nearwise.runtime.memory import require_memory
from nearwise.runtime.workers import spans
from nearwise.supervision.base import Supervision
from nearwise.validation.blocks import check_blocks, embed_lazily
from nearwise.validation.parameters import Rule, Settings, count_map_rows
from nearwise.validation.rows import Rows, check_paired, check_rows, check_size


class Learner(BaseEstimator):
    """An estimator that is not itself a distance."""

    _own_rules: ClassVar[dict[str, Rule]] = {}
    _needs_y: ClassVar[bool] = True

    def __sklearn_tags__(self) -> Tags:
        return _usual_tags(super().__sklearn_tags__(), self._needs_y)


def _usual_tags(tags: Tags, needs_y: bool) -> Tags:
    tags.input_tags.sparse, tags.target_tags.required = True, needs_y
    return tags


def transform(self: Any, X: ArrayLike) -> np.ndarray:
    """Map rows to the space where Euclidean distance is the learned distance.

    A Dask array gives a Dask array, and nothing is computed yet.
    """
    if is_lazy(X):
        check_is_fitted(self)
        return embed_lazily(self, X)
    return self._embed(X)


def paired_distances(self: Any, A: ArrayLike, B: ArrayLike) -> np.ndarray:
    """Return the distance from each row of `A` to the same row of `B`."""
    first, second = self._embed(A), self._embed(B)
    check_paired(first, second)
    unit = _unit_of(first, second)
    return unit * np.linalg.norm((first - second) / unit, axis=1)


def _unit_of(*embedded: np.ndarray) -> float:
    """1, or the size of rows so small that their squares might round to 0."""
    size = float(max(max(E.max(), -E.min()) for E in embedded))
    return size if 0 < size < 1e-100 else 1.0


def pairwise_distances(self: Any, A: ArrayLike, B: ArrayLike | None = None) -> np.ndarray:
    """Return the distance from each row of `A` to each row of `B`, or of `A` itself."""
    first = self._embed(A)
    second = first if B is None else self._embed(B)
    require_memory(
        8 * len(first) * len(second),
        f"A {len(first)} x {len(second)} table of distances",
        "Use Index to find only the nearest rows.",
    )
    if (unit := _unit_of(first, second)) != 1:
        return unit * cdist(first / unit, second / unit)
    distances = np.empty((len(first), len(second)))
    for rows in gen_batches(len(first), 1 + (1 << 28) // second.size):
        cdist(first[rows], second, out=distances[rows])
    return distances


def score(self: Any, X: ArrayLike, y: Any) -> float:
    """Say how well the metric agrees with `y` on these rows, from 0 to 1.

    For labels and `Chunks`, this is the share of rows whose nearest other row is of their
    kind. For `Pairs` it is the area under the ROC curve, and for `Triplets` and
    `Quadruplets` the share that come out in the right order.
    """
    return score_metric(self, X, y, "classes")


def score_metric(metric: Any, X: ArrayLike, y: Any, task: str) -> float:
    E, n_jobs = metric._embed(X), Settings.of(metric).n_jobs
    E = E / _unit_of(E)
    return Supervision.of(y, len(E), metric, task=task)._score(
        partial(squared_lengths, E), lambda rows, k: Lookup(E[rows], n_jobs).nearest_others(k)[1]
    )


class Metric(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """The Euclidean distance between the rows that a subclass's `_embed` gives.

    That is `transform`, but always as an array, whatever `set_output` says.
    """

    _own_rules: ClassVar[dict[str, Rule]] = {}
    _needs_y: ClassVar[bool] = True
    transform, score = transform, score
    paired_distances, pairwise_distances = paired_distances, pairwise_distances

    def __sklearn_tags__(self) -> Tags:
        return _usual_tags(super().__sklearn_tags__(), self._needs_y)


class LinearMetric(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """The base of a metric ``|L (a - b)|``. A subclass's `fit` sets `components_` to L.

    It gives `transform`, the distances, `score` and the names of the output's columns. A subclass
    with a formula for L may keep `fit`, and return L from a method ``_learn(X, y)``.
    """

    components_: np.ndarray
    _own_rules: ClassVar[dict[str, Rule]] = {}
    _needs_y: ClassVar[bool] = True
    _is_centred: ClassVar[bool] = False  # on `mean_`
    _is_cosine: ClassVar[bool] = False
    _takes_dask: ClassVar[bool] = True
    transform, score = transform, score
    paired_distances, pairwise_distances = paired_distances, pairwise_distances

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn from the rows `X` and the supervision `y`. A fit that fails changes nothing."""
        with atomic_fit(self):
            y = y.compute() if is_lazy(y) else on_host(y)
            store_map(self, self._learn(check_rows(X, self, reset=True), y))
        return self

    def _count_components(self, X: Rows, *, square: bool = False) -> int:
        """For `_learn`: the rows that L should have."""
        return count_map_rows(Settings.of(self).n_components, X.shape, square=square)

    def _embed(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        check = check_blocks if isinstance(X, np.memmap) else check_rows
        X, L = check(X, self), self.components_
        with np.errstate(over="ignore", invalid="ignore"):
            if isinstance(X, Blocked):
                E = loaded(X @ L.T)
            else:
                E = np.empty((n := X.shape[0], len(L)))
                for rows in spans(n, n if issparse(X) else 1 + (1 << 22) // L.shape[1]):
                    E[rows] = X[rows] @ L.T
        check_size(E)
        if self._is_centred:
            E -= L @ self.mean_
        return normalize(E) if self._is_cosine else E

    def get_mahalanobis_matrix(self) -> np.ndarray:
        """Return M = L'L, so that the squared distance is ``(a - b) @ M @ (a - b)``.

        A cosine metric has no such matrix. It warns, and returns the M of its map alone.
        """
        check_is_fitted(self)
        if self._is_cosine:
            warn(
                f"{type(self).__name__} scales rows to length 1 after its map L, so M = L'L does "
                "not give its distance. Use paired_distances or transform."
            )
        d = self.n_features_in_
        require_memory(8 * d * d, f"A {d} x {d} matrix", "Use components_, which is its factor.")
        return self.components_.T @ self.components_

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        return _usual_tags(super().__sklearn_tags__(), self._needs_y)


def is_metric(model: Any) -> bool:
    return isinstance(model, Metric | LinearMetric)


def is_similarity(model: Any) -> bool:
    """Such a model gives inner products of `_as_queries` with `_as_rows`, and no distance."""
    return hasattr(model, "paired_similarities")


def paired_similarities(self: Any, A: ArrayLike, B: ArrayLike) -> np.ndarray:
    """Return the similarity of each query in `A` to the same row of `B`."""
    queries, rows = self._as_queries(A), self._as_rows(B)
    check_paired(queries, rows)
    return np.vecdot(queries, rows)


def pairwise_similarities(self: Any, A: ArrayLike, B: ArrayLike | None = None) -> np.ndarray:
    """Return the similarity of each query in `A` to each row of `B`, or of `A` itself."""
    queries, rows = self._as_queries(A), self._as_rows(A if B is None else B)
    job = f"A {len(queries)} x {len(rows)} table of similarities"
    require_memory(8 * len(queries) * len(rows), job, "Use Index to find only the best rows.")
    return queries @ rows.T


def score_similarity(self: Any, X: ArrayLike, y: Any) -> float:
    """As for a metric, with the most similar row in place of the nearest."""
    queries, rows = self._as_queries(X), self._as_rows(X)

    def nearest(known: np.ndarray, k: int) -> np.ndarray:
        lookup = ProductLookup(rows[known], partial(Lookup, n_jobs=None))
        return without_self(lookup.nearest(queries[known], k + 1)[1])

    return Supervision.of(y, len(rows), self)._score(lambda p: -products(queries, rows, p), nearest)


def pair_gaps(model: Any, X: Rows, pairs: np.ndarray) -> np.ndarray:
    """Each pair's distance under a fitted model, or else minus its similarity."""
    if is_similarity(model):
        return -products(model._as_queries(X), model._as_rows(X), pairs)
    return np.sqrt(squared_lengths(np.asarray(model.transform(X)), pairs))
