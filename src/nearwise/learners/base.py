"""What every metric can do once it can `transform`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, gen_batches
from sklearn.utils.validation import check_is_fitted

from nearwise.engine.blocks import Blocked, loaded
from nearwise.engine.devices import on_host
from nearwise.engine.memory import require_memory
from nearwise.engine.runners import is_lazy
from nearwise.learners.block_input import check_blocks, embed_lazily
from nearwise.learners.inputs import Rows, check_given, check_paired, check_rows, check_size
from nearwise.learners.parameters import Rule, check_parameters, count_components
from nearwise.learners.scoring import score_embedding


class Learner(BaseEstimator):
    """An estimator whose fit either finishes or changes nothing."""

    _own_rules: ClassVar[dict[str, Rule]] = {}
    _blocks_sparse_rows: ClassVar[bool] = True

    def _fit(self, X: Any, y: Any) -> None:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn from the rows `X` and the supervision `y`.

        If the fit fails or is interrupted, the estimator stays as it was.
        """
        with self._all_or_nothing():
            self._fit(X, y.compute() if is_lazy(y) else on_host(y))
        return self

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        check_parameters(self, self._own_rules)
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _saved_parameters(self) -> dict[str, Any]:
        """Without those that describe one machine."""
        own = self.get_params(deep=False)
        return own | dict.fromkeys(own.keys() & {"device", "checkpoint_dir"})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags


class Metric(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Learner):
    """A learned distance: the plain Euclidean one between transformed rows."""

    def _embed(self, X: Any) -> np.ndarray:
        """`transform`, but always as an array, whatever `set_output` says."""
        raise NotImplementedError

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Map rows to the space where Euclidean distance is the learned distance.

        A Dask array gives a Dask array, and nothing is computed yet.
        """
        if is_lazy(X):
            check_is_fitted(self)
            return embed_lazily(self, X)
        return self._embed(X)

    def paired_distances(self, A: ArrayLike, B: ArrayLike) -> np.ndarray:
        """Return the distance from each row of `A` to the same row of `B`."""
        first, second = self._embed(A), self._embed(B)
        check_paired(first, second)
        return np.linalg.norm(first - second, axis=1)

    def pairwise_distances(self, A: ArrayLike, B: ArrayLike | None = None) -> np.ndarray:
        """Return the distance from each row of `A` to each row of `B`, or of `A` itself."""
        first = self._embed(A)
        second = first if B is None else self._embed(B)
        require_memory(
            8 * len(first) * len(second),
            f"A {len(first)} x {len(second)} table of distances",
            "Use Index to find only the nearest rows.",
        )
        distances = np.empty((len(first), len(second)))
        for rows in gen_batches(len(first), 1 + (1 << 28) // second.size):
            cdist(first[rows], second, out=distances[rows])
        return distances

    def score(self, X: ArrayLike, y: Any) -> float:
        """Say how well the metric agrees with `y` on these rows, from 0 to 1.

        For labels and `Chunks`, this is the share of rows whose nearest other row is of their
        kind. For `Pairs` it is the area under the ROC curve, and for `Triplets` and
        `Quadruplets` the share that come out in the right order.
        """
        check_given(y, self)
        return score_embedding(self._embed(X), on_host(y), getattr(self, "n_jobs", None))


class LinearMetric(Metric):
    """A metric ``|L (a - b)|``, with L in `components_`, in the units of the caller's X."""

    components_: np.ndarray
    n_components: int | None
    _takes_blocks: ClassVar[bool] = False

    def _learn(self, X: Rows, y: Any) -> np.ndarray:
        """Return L."""
        raise NotImplementedError

    def _fit(self, X: Any, y: Any) -> None:
        check = check_blocks if self._takes_blocks else check_rows
        self._keep(self._learn(check(X, self, reset=True), y))

    def _keep(self, L: np.ndarray) -> None:
        if not np.isfinite(L).all():
            raise ValueError("The metric overflows float64. Bring the columns of X nearer to 1.")
        if not L.any():
            raise ValueError(
                f"{type(self).__name__} found no direction in X that agrees with y, so its metric "
                "would put all rows at one point. Check y, or try a Kernelized learner."
            )
        self.components_ = np.ascontiguousarray(L)

    def _count_components(self, X: Rows, *, square: bool = False) -> int:
        """The rows of L. By default one for each column or, unless `square`, each row if fewer."""
        n, d = X.shape
        default = d if square else min(n, d)
        count = count_components(self.n_components, d, f"X has {d} features", default)
        require_memory(24 * count * d, f"A {count} x {d} map", "Set n_components lower.")
        return count

    def _embed(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        check = check_blocks if isinstance(X, np.memmap) else check_rows
        X, L = check(X, self), self.components_
        if isinstance(X, Blocked):
            check_size(E := loaded(X @ L.T))
            return E
        E = np.empty((X.shape[0], len(L)))
        with np.errstate(over="ignore", invalid="ignore"):
            for rows in gen_batches(len(E), len(E) if issparse(X) else 1 + (1 << 22) // L.shape[1]):
                E[rows] = X[rows] @ L.T
        check_size(E)
        return E

    def get_mahalanobis_matrix(self) -> np.ndarray:
        """Return M = L'L, so that the squared distance is ``(a - b) @ M @ (a - b)``."""
        check_is_fitted(self)
        d = self.n_features_in_
        require_memory(8 * d * d, f"A {d} x {d} matrix", "Use components_, which is its factor.")
        return self.components_.T @ self.components_

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)
