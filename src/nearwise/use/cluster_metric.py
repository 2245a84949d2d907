"""A metric for clustering, from a few judged pairs and from the rows' own clusters.

So few pairs teach a metric badly, but they can tell good clusterings from bad ones. So several are
made, and their consensus, weighted by how well each fits the pairs, labels the rows for `RCA`.
"""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from nearwise.core.notices import quiet
from nearwise.learn.geometry.directions import principal_directions
from nearwise.learn.metrics.constraints.itml import ITML
from nearwise.supervise.tuples import Pairs

_MOST_ROWS, _MOST_PAIRS, _MOST_COLUMNS = 4000, 1000, 128  # Plenty to rank a few clusterings.
_RESTARTS, _STARTS = 3, 4
_TRUST = 0.6  # the log odds that a clustering gains for each pair that it gets right


def some_rows(pairs: Pairs, rng: np.random.RandomState) -> np.ndarray:
    """Those of some of the pairs, and others at random."""
    judged = pairs.index[rng.permutation(len(pairs.index))[:_MOST_PAIRS]]
    return np.union1d(judged, rng.permutation(pairs.n_rows)[:_MOST_ROWS])


def consensus(E: np.ndarray, pairs: Pairs, k: int, rng: np.random.RandomState) -> np.ndarray:
    """Coordinates in which two rows are the nearer, the more good clusterings put them together."""
    E = E - E.mean(axis=0)
    E /= np.abs(E).max() or 1.0
    if min(E.shape) > _MOST_COLUMNS:
        E = E @ principal_directions(E, _MOST_COLUMNS).T
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # An empty cluster does no harm here.
        found = [
            KMeans(k, n_init=n, random_state=rng).fit(own).labels_
            for own, n in _spaces(E, pairs, k)
        ]
    first, second = pairs.index.T
    weights = pairs.weights / pairs.weights.mean()
    right = np.array([weights @ ((own[first] == own[second]) == pairs.similar) for own in found])
    shares = np.sqrt(softmax(_TRUST * right))
    return np.hstack([share * np.eye(k)[own] for share, own in zip(shares, found, strict=True)])


def _spaces(E: np.ndarray, pairs: Pairs, k: int) -> Iterator[tuple[np.ndarray, int]]:
    """Each with its number of starts. A single start may find a looser but truer clustering."""
    yield E, 2 * _STARTS
    yield from [(E, 1)] * _RESTARTS
    pairs = pairs.subset(np.any(E[pairs.index[:, 0]] != E[pairs.index[:, 1]], axis=1))
    if not len(pairs.index):
        return
    for gamma in 1.0, 0.1:
        with quiet():
            learner = ITML(gamma=gamma, tol=1e-3, n_components=min(E.shape)).fit(E, pairs)
        yield learner.transform(E), _STARTS
    if pairs.similar.any() and not pairs.similar.all() and E.shape[1] <= _MOST_COLUMNS:
        # The directions in which similar rows lie on one side, and dissimilar ones on both.
        first, second = E[pairs.index.T]
        products = first.T * (pairs.similar - pairs.similar.mean()) @ second
        yield E @ np.linalg.eigh(products + products.T)[1][:, -max(k - 1, 1) :], _STARTS
