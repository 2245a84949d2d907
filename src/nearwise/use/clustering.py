"""k-means on a learned metric, which honours answers of same and different."""

import warnings
from dataclasses import field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp
from sklearn.base import ClusterMixin, clone
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils.validation import check_is_fitted

from nearwise.core.docstrings import documented_with
from nearwise.core.hints import Estimator, Seed, SupervisionLike, TableLike
from nearwise.core.notices import ConflictWarning, warn
from nearwise.core.parameters import Rule
from nearwise.core.registry import estimator
from nearwise.core.rows import as_pandas, check_rows, check_size, densified, random_stream
from nearwise.learn.base import Learner
from nearwise.learn.fitting.run import atomic_fit
from nearwise.learn.geometry.directions import group_means
from nearwise.learn.metrics.closed_form.rca import RCA
from nearwise.supervise.base import Supervision
from nearwise.supervise.labels import Labels
from nearwise.supervise.sampling import linked_groups
from nearwise.supervise.tuples import Pairs
from nearwise.supervise.values import number_classes
from nearwise.use.cluster_metric import consensus, some_rows
from nearwise.use.index import Index

# Each start finds only a local optimum. The limit on rounds ends assignments that go in circles.
_STARTS, _MOST_ROUNDS = 4, 50
_MOST_EXACT = 6000  # pairs times clusters, beyond which the integer programme is too slow
_SHRINKAGE = 0.3  # The consensus is rough, so its metric stays near the plain one.
_documented = documented_with("""
X : array-like of shape (n_rows, n_features)
    The rows, as numbers, or in any form that the learner takes.
y : Pairs, Chunks, array-like of shape (n_rows,) or None
    Which rows must share a cluster, and which should not. It may be `Pairs` of similar and
    dissimilar rows, `Chunks` of similar rows, or labels with None or NaN for unlabelled rows.
    None gives ordinary k-means.
""")


@estimator
@_documented
class ConstrainedKMeans(ClusterMixin, Learner):
    """Cluster by k-means, keeping rows judged similar together and dissimilar ones apart.

    Use it when you know of some rows whether they belong together. Rows that similar pairs link
    always share a cluster. A dissimilar pair that cannot be kept apart is named in a warning.
    The same judgements first teach a metric, so that they also affect the rows that were not
    judged.

    Parameters
    ----------
    n_clusters : int
        The number of clusters.
    learner : "auto", estimator or None
        A metric, such as `ITML`, to fit on the same rows and judgements before clustering. It is
        cloned. None means Euclidean distance. "auto" suits a few judgements: it makes several
        clusterings, weighs each by the judgements that it gets right, and learns `RCA` from their
        consensus. With no judgements it learns nothing.
    random_state : int, numpy.random.RandomState or None
        The seed of the starting centres. None gives a new seed each time.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        The cluster of each row. Clusters are numbered in the order of their first rows.
    cluster_centers_ : ndarray of shape (n_clusters, n_components)
        The mean of each cluster, in the space of a `learner` that you gave, or else in that of X.
    inertia_ : float
        The sum of the squared distances from the rows to their centres.
    contradictions_ : ndarray of shape (n_contradictions, 2)
        The pairs of rows that were judged dissimilar, though a chain of similar pairs links them.
    unmet_ : ndarray of shape (n_unmet, 2)
        The other dissimilar pairs that share a cluster, because no way was found to separate them.
    learner_ : estimator or None
        The fitted learner.
    {n_features_in_, feature_names_in_}

    See Also
    --------
    Questions : Choose which pairs to judge.

    Notes
    -----
    **Objective.** Rows that similar pairs link are joined into groups, which are never divided.
    The fit first seeks the fewest dissimilar pairs within a cluster, and then the smallest::

        sum_i |z_i - centre(cluster of i)|^2

    where z_i is row i in the learned space. It alternates between moving the centres and
    assigning the groups, from four starts, and finds a local optimum. Unlike the published
    COP-k-means, it does not fail when the constraints cannot all be met.

    **Cost.** For n rows in d dimensions and k clusters, a round takes O(n d k) time, plus work on
    the dissimilar pairs. If those are few, the last rounds assign them by an integer programme.

    References
    ----------
    Wagstaff, Cardie, Rogers and Schroedl (2001). Constrained k-means clustering with background
    knowledge. International Conference on Machine Learning.

    Examples
    --------
    Rows 0 and 1 are judged dissimilar, and rows 1 and 2 similar.

    >>> from nearwise import ConstrainedKMeans, Pairs
    >>> answers = Pairs([[0, 1], [1, 2]], [False, True], n_rows=4)
    >>> ConstrainedKMeans(2).fit([[0], [1], [5], [6]], answers).labels_.tolist()
    [0, 1, 1, 1]
    """

    _needs_y = False
    _own_rules: ClassVar = {
        "learner": Rule(
            lambda v: v in ("auto", None) or hasattr(v, "fit"), '"auto", None or a metric learner'
        )
    }

    n_clusters: int = field(default=8, kw_only=False)
    learner: Estimator | str | None = "auto"
    random_state: Seed = 0

    def fit(self, X: TableLike, y: SupervisionLike | None = None) -> Self:
        """Cluster the rows, honouring any judgements about them.

        Parameters
        ----------
        {X, y}

        Returns
        -------
        self
            The fitted estimator.
        """
        with atomic_fit(self):
            X = as_pandas(X)
            self.learner_ = clone(self.learner).fit(X, y) if self._has_own_learner else None
            E = self._embed(X, reset=True)
            pairs, k = self._as_pairs(y, len(E)), self.n_clusters
            groups = linked_groups(pairs.index[pairs.similar], len(E))
            if groups.max() + 1 < k:
                raise ValueError(
                    f"n_clusters={k} is too many. With n_samples={len(E)}, and the rows that must "
                    f"share a cluster joined, it can be at most {groups.max() + 1}."
                )
            rng, Z = random_stream(self.random_state), E
            if self.learner is not None and not self._has_own_learner:
                self.learner_ = _learned_metric(E, pairs, k, random_stream(self.random_state))
                Z = self._in_learned_space(E)
            labels, different = _constrained_labels(Z, pairs, k, rng), pairs.index[~pairs.similar]
            is_torn = np.equal(*groups[different.T])
            # Numbered as they first appear, so that the starts do not show in the result.
            self.labels_ = number_classes(labels, len(E)).astype(np.int32)
            self.cluster_centers_ = group_means(E, self.labels_)
            self.inertia_ = float(np.sum((E - self.cluster_centers_[self.labels_]) ** 2))
            self.contradictions_ = different[is_torn]
            self.unmet_ = different[~is_torn & np.equal(*labels[different.T])]
            self._warn_of_faults(k)
        return self

    @property
    def _has_own_learner(self) -> bool:
        return not isinstance(self.learner, str | None)

    def _in_learned_space(self, E: np.ndarray) -> np.ndarray:
        """For rows that `_embed` gave, which applies only a learner of the user's."""
        return E if self._has_own_learner or self.learner_ is None else self.learner_.transform(E)

    def _warn_of_faults(self, k: int) -> None:
        for faults, cause in (
            (self.contradictions_, "contradicts a chain of similar pairs"),
            (self.unmet_, f"could not be kept apart in {k} clusters"),
        ):
            if len(faults):
                first = " and ".join(map(str, faults[0]))
                others = f" The same holds for {len(faults) - 1} more." if len(faults) > 1 else ""
                warn(f"The dissimilar pair of rows {first} {cause}.{others}", ConflictWarning)
        if len(self.cluster_centers_) < k:
            warn(f"The rows fill only {len(self.cluster_centers_)} of the {k} clusters.")

    def _as_pairs(self, y: Any, n: int) -> Pairs:
        y = Supervision.of(Pairs([], n_rows=n) if y is None else y, n, self)
        if y.labels is not None and (count := y.labels.max() + 1) > max(self.n_clusters, 100):
            raise ValueError(f"y has {count} classes, far more than n_clusters={self.n_clusters}.")
        if isinstance(y, Labels) and y.labels.max() > 1:  # Two classes may be -1 and +1.
            y = y.without_minus_one()
        return y.constraints()

    def _embed(self, X: Any, *, reset: bool = False) -> np.ndarray:
        if not self._has_own_learner:
            E = densified(check_rows(X, self, reset=reset)).astype(float)
            check_size(E)
            return E
        assert self.learner_ is not None
        if reset:
            self.n_features_in_ = self.learner_.n_features_in_
        return np.asarray(self.learner_.transform(as_pandas(X)))

    def fit_predict(self, X: TableLike, y: SupervisionLike | None = None) -> np.ndarray:
        """Cluster the rows, and return their clusters.

        Parameters
        ----------
        {X, y}

        Returns
        -------
        ndarray of shape (n_rows,)
            The cluster of each row, which is also stored as `labels_`.
        """
        return self.fit(X, y).labels_

    def predict(self, X: TableLike) -> np.ndarray:
        """Assign each row to the cluster with the nearest centre.

        The judgements play no part here, so a row of the fit may get another cluster than it has
        in `labels_`.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_rows,)
            The cluster of each row.
        """
        check_is_fitted(self)
        centres, rows = map(self._in_learned_space, (self.cluster_centers_, self._embed(X)))
        _, nearest = Index().add(centres).search(rows, 1)
        return nearest[:, 0].astype(np.int32)


def _learned_metric(E: np.ndarray, pairs: Pairs, k: int, rng: np.random.RandomState) -> RCA | None:
    """None if there is nothing to learn from, or a single column leaves nothing to learn."""
    if not len(pairs.index) or k == 1 or np.count_nonzero(np.ptp(E, axis=0)) < 2:
        return None
    rows = some_rows(pairs, rng)
    E, pairs = E[rows], pairs[rows]
    labels = linked_groups(pairs.index[pairs.similar], len(E))
    if labels.max() >= k:  # With fewer groups, the answers say it all.
        labels = _constrained_labels(consensus(E, pairs, k, rng), pairs, k, rng)
    if not 1 < len(np.unique(labels)) < len(E):
        return None
    return RCA(n_components=min(E.shape), units="own", shrinkage=_SHRINKAGE).fit(E, labels)


def _constrained_labels(
    E: np.ndarray, pairs: Pairs, k: int, rng: np.random.RandomState
) -> np.ndarray:
    groups = linked_groups(pairs.index[pairs.similar], len(E))
    ends = groups[pairs.index[~pairs.similar]]
    apart = np.unique(np.sort(ends[ends[:, 0] != ends[:, 1]]), axis=0)
    means, sizes = group_means(E - E.mean(axis=0), groups), np.bincount(groups)
    return _cluster(means, sizes, apart, k, rng)[groups]


class _Solution(NamedTuple):
    cost: tuple[int, float]
    """The dissimilar pairs that share a cluster, and then the inertia."""
    centres: np.ndarray
    labels: np.ndarray


def _cluster(
    means: np.ndarray, sizes: np.ndarray, apart: np.ndarray, k: int, rng: np.random.RandomState
) -> np.ndarray:
    """Cluster groups of rows, given their means and sizes."""
    means = means / (np.abs(means).max() or 1.0)

    def settle(centres: np.ndarray, *, exact: bool) -> _Solution:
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
        inertia = float(sizes @ np.sum((means - centres[labels]) ** 2, axis=1))
        return _Solution((clashes, inertia), centres, labels)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Empty clusters are reported later.
        starts = [
            KMeans(k, n_init=3, random_state=rng).fit(means, sample_weight=sizes)
            for _ in range(_STARTS)
        ]
    runs = (settle(start.cluster_centers_, exact=False) for start in starts)
    best = min(runs, key=lambda run: run.cost)
    return min(best, settle(best.centres, exact=True), key=lambda run: run.cost).labels


def assign(costs: np.ndarray, apart: np.ndarray, *, exact: bool) -> np.ndarray:
    """`costs` has a row for each group, and `apart` lists pairs of groups.

    As few of those pairs share a cluster as can be found. That is the true least if `exact`,
    unless they are too many.
    """
    labels = costs.argmin(axis=1)
    clashes = labels[apart[:, 0]] == labels[apart[:, 1]]
    if not clashes.any():
        return labels
    # Only the connected components that hold a clash need any more thought.
    component = linked_groups(apart, len(costs))[apart[:, 0]]
    groups, pairs = np.unique(apart[np.isin(component, component[clashes])], return_inverse=True)
    pairs, extra = pairs.reshape(-1, 2), costs[groups] - costs[groups].min(axis=1, keepdims=True)
    extra /= 2 * extra.max(axis=1).sum() or 1.0  # So that one clash outweighs them all.
    labels[groups] = chosen = _one_at_a_time(extra, pairs)
    if exact and len(pairs) * costs.shape[1] <= _MOST_EXACT:
        options = [chosen, *_by_programme(extra, pairs)]
        labels[groups] = min(options, key=lambda option: _price(option, extra, pairs))
    return labels


def _price(labels: np.ndarray, costs: np.ndarray, apart: np.ndarray) -> float:
    return costs[np.arange(len(costs)), labels].sum() + np.equal(*labels[apart.T]).sum()


def _one_at_a_time(costs: np.ndarray, apart: np.ndarray) -> np.ndarray:
    n, k = costs.shape
    ends = np.vstack([apart, apart[:, ::-1]])
    adjacent = sparse.csr_array((np.ones(len(ends)), tuple(ends.T)), shape=(n, n))
    labels = costs.argmin(axis=1)
    for _ in range(20):
        prices = costs + adjacent @ np.eye(k)[labels]
        regret = prices[np.arange(n), labels] - prices.min(axis=1)
        if regret.max() <= 1e-15:
            break
        for group in np.argsort(-regret, kind="stable")[: np.count_nonzero(regret > 1e-15)]:
            own = adjacent.indices[adjacent.indptr[group] : adjacent.indptr[group + 1]]
            labels[group] = np.argmin(costs[group] + np.bincount(labels[own], minlength=k))
    return labels


def _by_programme(costs: np.ndarray, apart: np.ndarray) -> list[np.ndarray]:
    """A binary for each group and cluster, and a slack for each pair."""
    (n, k), m = costs.shape, len(apart)
    ends = sparse.csr_array(
        (np.ones(2 * m), (np.repeat(np.arange(m), 2), apart.ravel())), shape=(m, n)
    )
    one_each = sparse.hstack(
        [sparse.kron(sparse.eye(n), np.ones((1, k))), sparse.csr_array((n, m))]
    )
    not_both = sparse.hstack(
        [sparse.kron(ends, sparse.eye(k)), -sparse.kron(sparse.eye(m), np.ones((k, 1)))]
    )
    result = milp(
        n * np.append(costs, np.ones(m)),
        integrality=np.append(np.ones(n * k), np.zeros(m)),
        bounds=Bounds(0, 1),
        constraints=[LinearConstraint(one_each, 1, 1), LinearConstraint(not_both, ub=1)],
        options={"node_limit": 200},
    )
    return [] if result.x is None else [result.x[: n * k].reshape(n, k).argmax(axis=1)]
