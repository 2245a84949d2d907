"""Give each group of rows a cluster, as cheaply as the pairs that must be apart allow."""

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from nearwise.supervise.sampling import linked_groups

_MOST_EXACT = 6000  # pairs times clusters


def assign(costs: np.ndarray, apart: np.ndarray, *, exact: bool) -> np.ndarray:
    """`costs` has a line for each group, and `apart` lists pairs of groups.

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
