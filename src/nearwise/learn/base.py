"""The base classes of estimators, and the distances and similarities that fitted ones give."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.preprocessing import normalize
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearwise.core.devices import is_lazy
from nearwise.core.docstrings import documented
from nearwise.core.hints import Estimator, SupervisionLike, TableLike
from nearwise.core.memory import require_memory
from nearwise.core.notices import warn
from nearwise.core.parameters import RULES, Rule, Settings, check
from nearwise.core.rows import Rows, check_paired, check_rows, check_size, checked_coordinates
from nearwise.core.workers import spans
from nearwise.engine.blocks.checks import check_blocks, embed_lazily
from nearwise.engine.blocks.matrix import Blocked, at_rows, loaded
from nearwise.engine.lookup import Lookup, ProductLookup, without_self
from nearwise.supervise.base import Supervision


class Learner(BaseEstimator):
    """Any estimator of ours. One that is itself a distance is a `Metric`."""

    _own_rules: ClassVar[dict[str, Rule]] = {}
    _needs_y: ClassVar[bool] = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.target_tags.required = True, self._needs_y
        return tags


class Metric(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Learner):
    """The Euclidean distance between the rows that a subclass's `_embed` gives.

    That is `transform`, but always as an array, whatever `set_output` says.
    """

    def transform(self, X: TableLike) -> np.ndarray:
        """Map rows to the space in which Euclidean distance is the learned distance.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows, with the same columns as in the fit.

        Returns
        -------
        ndarray of shape (n_rows, n_components)
            The coordinates of the rows. A Dask array gives a Dask array, which is not computed yet.
        """
        if is_lazy(X):
            check_is_fitted(self)
            return embed_lazily(self, X, self._n_features_out)
        return self._embed(X)

    def paired_distances(self, A: TableLike, B: TableLike) -> np.ndarray:
        """Return the learned distance from each row of `A` to the same row of `B`.

        Parameters
        ----------
        A, B : array-like of shape (n_pairs, n_features)
            The first and the second row of each pair, in the form that `fit` takes.

        Returns
        -------
        ndarray of shape (n_pairs,)
            The distances, which are not squared.
        """
        first, second = self._embed(A), self._embed(B)
        check_paired(first, second)
        unit = _unit_of(first, second)
        return unit * np.linalg.norm((first - second) / unit, axis=1)

    def pairwise_distances(self, A: TableLike, B: TableLike | None = None) -> np.ndarray:
        """Return the learned distance from every row of `A` to every row of `B`.

        Parameters
        ----------
        A : array-like of shape (n_a, n_features)
            The rows to measure from, in the form that `fit` takes.
        B : array-like of shape (n_b, n_features) or None
            The rows to measure to. By default they are the rows of `A`.

        Returns
        -------
        ndarray of shape (n_a, n_b)
            The distances, which are not squared. To find only the nearest rows, use `Index`.
        """
        first = self._embed(A)
        second = first if B is None else self._embed(B)
        m, n, remedy = len(first), len(second), "Use Index to find only the nearest rows."
        require_memory(8 * m * n, f"A {m} x {n} table of distances", remedy)
        if (unit := _unit_of(first, second)) != 1:
            return unit * cdist(first / unit, second / unit)
        distances = np.empty((m, n))
        for rows in spans(m, 1 + (1 << 28) // second.size):
            cdist(first[rows], second, out=distances[rows])
        return distances

    def score(self, X: TableLike, y: SupervisionLike) -> float:
        """Measure how well the learned distance agrees with `y`.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to score on. For a fair score, use rows that the fit has not seen.
        y : array-like of shape (n_rows,), Pairs, Triplets, Quadruplets or Chunks
            The class labels of those rows, or judgements about them.

        Returns
        -------
        float
            A score from 0 to 1, where higher is better. For labels and `Chunks`, it is the fraction
            of rows whose nearest other row is in the same class or chunk. For `Pairs` it is the
            area under the ROC curve, and for `Triplets` and `Quadruplets` the fraction in the right
            order.
        """
        return score_metric(self, X, y, "classes")


@documented
class LinearMetric(Metric):
    """The base class of learners whose distance is ``|L (a - b)|``, for a learned matrix L.

    It provides `transform`, the distances, `score` and the names of the output's columns. A
    subclass writes a `fit` that sets `components_` to L, inside a `fitting` block.

    Attributes
    ----------
    {components_, n_features_in_, feature_names_in_}

    Examples
    --------
    This learner divides each column by its range.

    >>> import numpy as np
    >>> from nearwise import base
    >>> class EqualRanges(base.LinearMetric):
    ...     def fit(self, X, y=None):
    ...         with base.fitting(self):
    ...             rows = base.check_data(self, X, y, needs="nothing").dense_rows()
    ...             self.components_ = np.diag(1 / np.ptp(rows, axis=0))
    ...         return self
    >>> metric = EqualRanges().fit([[0, 0], [2, 100]])
    >>> metric.paired_distances([[0, 0]], [[0, 50]]).tolist()
    [0.5]
    """

    components_: np.ndarray
    _is_centred: ClassVar[bool] = False  # on `mean_`
    _is_cosine: ClassVar[bool] = False
    takes_dask: ClassVar[bool] = True
    """Whether `fit` takes a Dask array."""

    def _embed(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        checked = check_blocks if isinstance(X, np.memmap) else check_rows
        X, L = checked(X, self), self.components_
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
        """Return the matrix M = L'L, where L is `components_`.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            The matrix for which the squared learned distance is ``(a - b) @ M @ (a - b)``.

        Warns
        -----
        UserWarning
            If the metric is a cosine metric, whose distance no such matrix gives.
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


def _unit_of(*embedded: np.ndarray) -> float:
    """1, or the size of rows so small that their squares might round to 0."""
    size = float(max(max(E.max(), -E.min()) for E in embedded))
    return size if 0 < size < 1e-100 else 1.0


def score_metric(metric: Any, X: TableLike, y: SupervisionLike, task: str) -> float:
    E, n_jobs = metric._embed(X), Settings.of(metric).n_jobs
    E = E / _unit_of(E)
    return Supervision.of(y, len(E), metric, task=task).agreement(
        partial(squared_lengths, E), lambda rows, k: Lookup(E[rows], n_jobs).nearest_others(k)[1]
    )


def check_parameters(estimator: Any) -> None:
    rules = RULES | estimator._own_rules
    for name, value in estimator.get_params(deep=False).items():
        if name in rules:
            check(name, value, rules[name])


def is_metric(model: Any) -> bool:
    return isinstance(model, Metric)


def is_similarity(model: Any) -> bool:
    """Such a model scores `transform_queries` times `transform_documents`, and has no distance."""
    return hasattr(model, "paired_similarities")


def _both_sides(model: Any, queries: Any, rows: Any) -> tuple[np.ndarray, np.ndarray]:
    return np.asarray(model.transform_queries(queries)), np.asarray(model.transform_documents(rows))


def paired_similarities(self: Estimator, A: TableLike, B: TableLike) -> np.ndarray:
    """Return the learned similarity of each query in `A` to the same row of `B`.

    Parameters
    ----------
    A : array-like with n_pairs rows
        The queries, in the form of the rows in the fit.
    B : array-like with n_pairs rows
        The row to compare each query with.

    Returns
    -------
    ndarray of shape (n_pairs,)
        The similarities, where higher means more alike. Swapping `A` and `B` may change them.
    """
    queries, rows = _both_sides(self, A, B)
    check_paired(queries, rows)
    return np.vecdot(queries, rows)


def pairwise_similarities(self: Estimator, A: TableLike, B: TableLike | None = None) -> np.ndarray:
    """Return the learned similarity of every query in `A` to every row of `B`.

    Parameters
    ----------
    A : array-like with n_a rows
        The queries, in the form of the rows in the fit.
    B : array-like with n_b rows, or None
        The rows to compare the queries with. By default they are the rows of `A`.

    Returns
    -------
    ndarray of shape (n_a, n_b)
        The similarities, where higher means more alike. To find only the best rows, use `Index`.
    """
    queries, rows = _both_sides(self, A, A if B is None else B)
    job = f"A {len(queries)} x {len(rows)} table of similarities"
    require_memory(8 * len(queries) * len(rows), job, "Use Index to find only the best rows.")
    return queries @ rows.T


def score_similarity(self: Estimator, X: TableLike, y: SupervisionLike) -> float:
    """Measure how well the learned similarity agrees with `y`.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        The rows to score on. For a fair score, use rows that the fit has not seen.
    y : array-like of shape (n_rows,), Pairs, Triplets, Quadruplets or Chunks
        The class labels of those rows, or judgements about them.

    Returns
    -------
    float
        A score from 0 to 1, where higher is better. For labels and `Chunks`, it is the fraction
        of rows whose most similar other row is in the same class or chunk. For `Pairs` it is the
        area under the ROC curve, and for `Triplets` and `Quadruplets` the fraction in the right
        order.
    """
    queries, rows = _both_sides(self, X, X)

    def nearest(known: np.ndarray, k: int) -> np.ndarray:
        lookup = ProductLookup(rows[known], partial(Lookup, n_jobs=None))
        return without_self(lookup.nearest(queries[known], k + 1)[1])

    truth = Supervision.of(y, len(rows), self)
    return truth.agreement(lambda pairs: -products(queries, rows, pairs), nearest)


def pair_gaps(model: Any, X: Rows, pairs: np.ndarray) -> np.ndarray:
    """Each pair's distance under a fitted model, or else minus its similarity."""
    if is_similarity(model):
        return -products(*_both_sides(model, X, X), pairs)
    return np.sqrt(squared_lengths(np.asarray(model.transform(X)), pairs))


def nearest_rows(model: Any, rows: Rows, queries: Rows, k: int) -> np.ndarray:
    """Each query's `k` best rows under a fitted distance or similarity. None is Euclidean."""
    if is_similarity(model):
        queries, rows = _both_sides(model, queries, rows)
    elif model is not None:
        rows, queries = model.transform(rows), model.transform(queries)
    E, Q = (np.ascontiguousarray(checked_coordinates(own), float) for own in (rows, queries))
    prepare = partial(Lookup, n_jobs=None)
    return (ProductLookup(E, prepare) if is_similarity(model) else prepare(E)).nearest(Q, k)[1]


def squared_lengths(E: Any, pairs: np.ndarray) -> np.ndarray:
    if isinstance(E, Blocked):
        own = np.arange(pairs.size).reshape(-1, 2)
        return at_rows(E, pairs.ravel(), partial(squared_lengths, pairs=own))
    return _by_pair(lambda a, b: np.vecdot(gap := E[a] - E[b], gap), pairs, E.shape[1])


def products(queries: np.ndarray, rows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return _by_pair(lambda a, b: np.vecdot(queries[a], rows[b]), pairs, rows.shape[1])


def _by_pair(function: Callable[..., np.ndarray], pairs: np.ndarray, width: int) -> np.ndarray:
    values = np.empty(len(pairs))
    for block in spans(len(pairs), 1 + (1 << 16) // width):
        values[block] = function(*pairs[block].T)
    return values
