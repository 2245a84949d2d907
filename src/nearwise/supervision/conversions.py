"""One kind of supervision as another, where nothing is claimed that the user did not say."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nearwise.supervision.labels import rows_by_class
from nearwise.supervision.tuples import Pairs, Quadruplets, Triplets

_FEWEST = 1000  # judgements of each kind that are drawn from labels
_ROUNDS = 20
_RUN = 4  # classmates that go into a batch together


class _Classes:
    """Draws rows by class. A negative label is in no class."""

    def __init__(self, labels: np.ndarray, rng: np.random.RandomState) -> None:
        self.rows, self._rng = rows_by_class(np.maximum(labels, -1)), rng
        ordered = labels[self.rows]
        self._start = np.searchsorted(ordered, ordered)
        self._size = np.searchsorted(ordered, ordered, side="right") - self._start
        self.has_mate, self.has_stranger = self._size > 1, self._size < len(ordered)

    def anchors(self, allowed: np.ndarray) -> np.ndarray:
        """Each allowed place in `rows` about equally often, so the count grows with the rows."""
        places = self._rng.permutation(np.flatnonzero(allowed))
        return np.resize(places, max(len(places), _FEWEST)) if len(places) else places

    def mates(self, anchors: np.ndarray) -> np.ndarray:
        start, size = self._start[anchors], self._size[anchors]
        return start + (anchors - start + self._rng.randint(1, size)) % size

    def strangers(self, anchors: np.ndarray) -> np.ndarray:
        n, size = len(self.rows), self._size[anchors]
        return (self._start[anchors] + self._rng.randint(size, n)) % n


def draw_pairs(labels: np.ndarray, rng: np.random.RandomState, *, dissimilar: bool = True) -> Pairs:
    """Random pairs within classes and between them, in a random order."""
    classes = _Classes(labels, rng)
    near, far = map(classes.anchors, (classes.has_mate, classes.has_stranger & dissimilar))
    index = np.block([[near, far], [classes.mates(near), classes.strangers(far)]]).T
    order = rng.permutation(len(index))
    return Pairs(classes.rows[index[order]], order < len(near), n_rows=len(labels))


def draw_triplets(labels: np.ndarray, rng: np.random.RandomState) -> Triplets:
    classes = _Classes(labels, rng)
    anchors = classes.anchors(classes.has_mate & classes.has_stranger)
    index = np.column_stack([anchors, classes.mates(anchors), classes.strangers(anchors)])
    return Triplets(classes.rows[index], n_rows=len(labels))


def triplets_as_quadruplets(triplets: Triplets) -> Quadruplets:
    index = triplets.index[:, [0, 1, 0, 2]]
    return Quadruplets(index, n_rows=triplets.n_rows, weights=triplets.weights)


def pairs_as_quadruplets(pairs: Pairs, rng: np.random.RandomState) -> Quadruplets:
    """Any similar pair is nearer than any dissimilar one. Each meets a few of the other kind."""
    near, far = np.flatnonzero(pairs.similar), np.flatnonzero(~pairs.similar)
    count = max(4 * len(pairs.index), 4 * _FEWEST)
    if len(near) * len(far) <= count:
        order = rng.permutation(len(near) * len(far))
        near, far = np.repeat(near, len(far))[order], np.tile(far, len(near))[order]
    else:
        near, far = (rng.permutation(np.resize(kind, count)) for kind in (near, far))
    index = np.hstack([pairs.index[near], pairs.index[far]])
    return Quadruplets(index, n_rows=pairs.n_rows, weights=pairs.weights[near] * pairs.weights[far])


def linked_groups(links: np.ndarray, n_rows: int) -> np.ndarray:
    """Number the groups of rows that these (m, 2) links join. A lone row is a group too."""
    graph = sparse.coo_array((np.ones(len(links), bool), tuple(links.T)), shape=(n_rows, n_rows))
    return connected_components(graph, directed=False)[1]


def deal_batches(labels: np.ndarray, size: int, rng: np.random.RandomState) -> list[np.ndarray]:
    """Rows sorted by label, in batches where even a small class's rows meet some classmates."""
    n = len(labels)
    order = np.lexsort((rng.random_sample(n), labels))
    runs = np.cumsum((np.arange(n) - np.searchsorted(labels, labels)) % _RUN == 0) - 1
    n_batches = min(-(-n // size), runs[-1] + 1)
    batch_of = rng.permutation(runs[-1] + 1)[runs] % n_batches
    return np.split(
        order[np.argsort(batch_of, kind="stable")], np.cumsum(np.bincount(batch_of))[:-1]
    )


def distinct_pairs(
    labels: np.ndarray, count: int, rng: np.random.RandomState, *, similar: bool
) -> np.ndarray:
    """`count` different ordered pairs of one kind, or all that many draws could find."""
    classes, found = _Classes(labels, rng), np.empty((0, 2), np.intp)
    allowed = classes.has_mate if similar else classes.has_stranger
    for _ in range(_ROUNDS if allowed.any() else 0):
        anchors = rng.choice(np.flatnonzero(allowed), count)
        others = (classes.mates if similar else classes.strangers)(anchors)
        found = np.vstack([found, np.column_stack([anchors, others])])
        found = found[np.sort(np.unique(found @ [len(labels), 1], return_index=True)[1])]
        if len(found) >= count:
            break
    return classes.rows[found[:count]]


def draw_chunks(
    labels: np.ndarray, count: int, size: int, rng: np.random.RandomState
) -> np.ndarray:
    """Number `count` groups of `size` classmates, from the classes in turn. Other rows get -1."""
    rows = rng.permutation(np.flatnonzero(labels >= 0))
    rows = rows[np.argsort(labels[rows], kind="stable")]
    start, end = (np.searchsorted(labels[rows], labels[rows], side) for side in ("left", "right"))
    rank = np.arange(len(rows)) - start
    firsts = rng.permutation(np.flatnonzero((rank % size == 0) & (start + rank + size <= end)))
    if len(firsts) < count:
        raise ValueError(
            f"The labels make only {len(firsts)} chunks of {size} rows, not {count}. Lower "
            "n_chunks or chunk_size."
        )
    firsts, ids = firsts[np.argsort(rank[firsts], kind="stable")[:count]], np.full(len(labels), -1)
    ids[rows[firsts[:, None] + np.arange(size)]] = np.arange(count)[:, None]
    return ids
