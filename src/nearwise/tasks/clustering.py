"""k-means on a learned metric, which honours answers of same and different."""

import warnings
from dataclasses import field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClusterMixin, clone
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils.validation import check_is_fitted

from nearwise.fitting.run import atomic_fit
from nearwise.geometry.directions import group_means
from nearwise.learners.base import Learner
from nearwise.notices import warn
from nearwise.registry import estimator
from nearwise.supervision.base import Supervision
from nearwise.supervision.sampling import linked_groups
from nearwise.supervision.tuples import Pairs
from nearwise.supervision.values import number_classes
from nearwise.tasks.assignment import assign
from nearwise.tasks.index import Index
from nearwise.validation.rows import as_pandas, check_rows, check_size, densified, random_stream

_STARTS, _MOST_ROUNDS = 4, 50


@estimator
class ConstrainedKMeans(ClusterMixin, Learner):
    """Cluster so that similar rows end up together and dissimilar ones apart.

    `y` is optional: `Pairs`, `Chunks`, or labels for some of the rows. Rows that similar pairs
    link always share a cluster. A dissimilar pair that cannot be honoured is named in a warning.

    Parameters
    ----------
    n_clusters : int
    learner : estimator, optional
        A metric to learn from `y` first. It is cloned. By default, plain Euclidean distance.
    random_state
        Fixes the starts.

    Attributes
    ----------
    labels_ : array of shape (n_rows,)
    cluster_centers_ : array, in the learned space
    inertia_ : float
    contradictions_ : array of shape (m, 2)
        Pairs of rows judged dissimilar, though a chain of similar pairs links them.
    unmet_ : array of shape (m, 2)
        Other dissimilar pairs that share a cluster, as there were too few clusters to part them.
    learner_ : the fitted learner, or None

    Examples
    --------
    >>> answers = Pairs([[0, 1], [1, 2]], [False, True], n_rows=4)
    >>> ConstrainedKMeans(2).fit([[0], [1], [5], [6]], answers).labels_.tolist()
    [0, 1, 1, 1]
    """

    _needs_y = False

    n_clusters: int = field(default=8, kw_only=False)
    learner: Any = None
    random_state: Any = 0

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Cluster the rows `X`, honouring any supervision `y`."""
        with atomic_fit(self):
            X = as_pandas(X)
            self.learner_ = None if self.learner is None else clone(self.learner).fit(X, y)
            E = self._embed(X, reset=True)
            pairs, k = self._as_pairs(y, len(E)), self.n_clusters
            groups = linked_groups(pairs.index[pairs.similar], len(E))
            if groups.max() + 1 < k:
                raise ValueError(
                    f"n_clusters={k} is too many: the {len(E)} sample(s) form {groups.max() + 1} "
                    "group(s), once those that must go together are joined."
                )
            different = pairs.index[~pairs.similar]
            is_torn = np.equal(*groups[different.T])
            apart = np.unique(np.sort(groups[different[~is_torn]]), axis=0)
            centre = E.mean(axis=0)
            means, sizes = group_means(E - centre, groups), np.bincount(groups)
            labels = _cluster(means, sizes, apart, k, random_stream(self.random_state))[groups]
            # Numbered as they first appear, so that the starts do not show in the result.
            self.labels_ = number_classes(labels, len(E)).astype(np.int32)
            self.cluster_centers_ = group_means(E, self.labels_)
            self.inertia_ = float(np.sum((E - self.cluster_centers_[self.labels_]) ** 2))
            self.contradictions_ = different[is_torn]
            self.unmet_ = different[~is_torn & np.equal(*labels[different.T])]
            self._warn_of_faults(k)
        return self

    def _warn_of_faults(self, k: int) -> None:
        for faults, cause in (
            (self.contradictions_, "contradict a chain of similar pairs"),
            (self.unmet_, f"could not be kept apart in {k} clusters"),
        ):
            if len(faults):
                first = " and ".join(map(str, faults[0]))
                warn(f"{len(faults)} dissimilar pair(s) {cause}, such as rows {first}.")
        if len(self.cluster_centers_) < k:
            warn(f"The rows fill only {len(self.cluster_centers_)} of the {k} clusters.")

    def _as_pairs(self, y: Any, n: int) -> Pairs:
        y = Supervision.of(Pairs([], n_rows=n) if y is None else y, n, self)
        if y.labels is not None and (count := y.labels.max() + 1) > max(self.n_clusters, 100):
            raise ValueError(f"y has {count} classes, far more than n_clusters={self.n_clusters}.")
        return y._constraints()

    def _embed(self, X: Any, *, reset: bool = False) -> np.ndarray:
        if self.learner_ is None:
            E = densified(check_rows(X, self, reset=reset)).astype(float)
            check_size(E)
            return E
        if reset:
            self.n_features_in_ = self.learner_.n_features_in_
        return np.asarray(self.learner_.transform(as_pandas(X)))

    def fit_predict(self, X: ArrayLike, y: Any = None) -> np.ndarray:
        """Cluster the rows, and return `labels_`."""
        return self.fit(X, y).labels_

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the cluster whose centre is nearest to each row."""
        check_is_fitted(self)
        return (
            Index().add(self.cluster_centers_).search(self._embed(X), 1)[1][:, 0].astype(np.int32)
        )


def _cluster(
    means: np.ndarray, sizes: np.ndarray, apart: np.ndarray, k: int, rng: np.random.RandomState
) -> np.ndarray:
    """Cluster groups of rows, given their means and sizes."""
    means = means / (np.abs(means).max() or 1.0)

    def settle(
        centres: np.ndarray, *, exact: bool
    ) -> tuple[tuple[int, float], np.ndarray, np.ndarray]:
        labels = np.full(len(means), -1)
        for _ in range(3 if exact else _MOST_ROUNDS):
            costs = sizes[:, None] * euclidean_distances(means, centres, squared=True)
            if np.array_equal(labels, labels := assign(costs, apart, exact=exact)):
                break
            members = sparse.csr_array(
                (sizes, (labels, np.arange(len(means)))), shape=(k, len(means))
            )
            totals = members.sum(axis=1)[:, None]
            centres = np.where(totals > 0, members @ means / np.maximum(totals, 1), centres)
        clashes = int(np.equal(*labels[apart.T]).sum())
        return (
            (clashes, float(sizes @ np.sum((means - centres[labels]) ** 2, axis=1))),
            centres,
            labels,
        )

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Empty clusters are reported later.
        starts = [
            KMeans(k, n_init=3, random_state=rng).fit(means, sample_weight=sizes)
            for _ in range(_STARTS)
        ]
    best = min(
        (settle(start.cluster_centers_, exact=False) for start in starts), key=lambda run: run[0]
    )
    return min(best, settle(best[1], exact=True), key=lambda run: run[0])[2]
