"""Candidate directions for SCML, as unit rows."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from sklearn.cluster import kmeans_plusplus

from nearwise.learn.geometry.directions import discriminant_directions, within_groups
from nearwise.learn.geometry.shrinkage import shrunk

_MOST_CLASSES = 32  # near one centre


def lda_basis(
    Z: np.ndarray, labels: np.ndarray, count: int, rng: np.random.RandomState
) -> np.ndarray:
    """The LDA directions of each class's rows that lie nearest to some well-spread centres."""
    (n, d), n_classes = Z.shape, min(labels.max() + 1, _MOST_CLASSES)
    sizes, each = (10, 20) if d <= 50 else (20, 50), min(n_classes - 1, d)
    centres = kmeans_plusplus(
        Z, min(n, -(-count // (2 * each))), random_state=rng, n_local_trials=1
    )[0]
    rank, found = np.arange(n) - np.searchsorted(labels, labels), []
    for centre in centres:
        # In float32, so that a change of units does not reorder rows that are equally far.
        gaps = np.vecdot(Z - centre, Z - centre).astype(np.float32)
        order = np.lexsort((gaps, labels))
        is_near = np.argsort(np.argsort(gaps[order[rank == 0]], kind="stable")) < n_classes
        for size in sizes:
            rows = order[(rank < size) & is_near[labels]]
            local = Z[rows] - Z[rows].mean(axis=0)
            own = np.unique(labels[rows], return_inverse=True)[1]
            residuals = within_groups(local, own)
            within = shrunk(residuals.T @ residuals / len(rows), d / (d + len(rows)))
            found.append(discriminant_directions(local, own, within, each)[0])
    basis = np.vstack(found)[:count]
    return basis / np.linalg.norm(basis, axis=1, keepdims=True)


def comparison_basis(
    Z: np.ndarray, quadruplets: np.ndarray, count: int, rng: np.random.RandomState
) -> np.ndarray:
    """The directions that most favour random handfuls of the comparisons."""

    def directions() -> Iterator[np.ndarray]:
        for number in range(count):
            size = min(len(quadruplets), 4 * Z.shape[1] << number % 6)
            a, b, c, d = quadruplets[rng.randint(len(quadruplets), size=size)].T
            near, far = Z[a] - Z[b], Z[c] - Z[d]
            values, axes = np.linalg.eigh(far.T @ far - near.T @ near)
            yield from axes.T[::-1][: max(1, np.count_nonzero(values > 1e-9 * values[-1]))]

    return np.array(list(islice(directions(), count)))
