"""Drawing pairs, triplets, chunks and minibatches, as row numbers."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nearwise.supervise.values import rows_by_class

_FEWEST = 1000  # judgements of each kind that are drawn from labels
_ROUNDS = 20
_RUN = 4  # rows of one class that go into a batch together


class _Classes:
    """Draws rows by class. A negative label is in no class."""

    def __init__(self, labels: np.ndarray, rng: np.random.RandomState) -> None:
        self.rows, self._rng = rows_by_class(np.maximum(labels, -1)), rng
        ordered = labels[self.rows]
        self._start = np.searchsorted(ordered, ordered)
        self._size = np.searchsorted(ordered, ordered, side="right") - self._start
        self.has_positive, self.has_negative = self._size > 1, self._size < len(ordered)

    def anchors(self, allowed: np.ndarray) -> np.ndarray:
        """Each allowed position in `rows` about equally often, so the count grows with them."""
        positions = self._rng.permutation(np.flatnonzero(allowed))
        return np.resize(positions, max(len(positions), _FEWEST)) if len(positions) else positions

    def positives(self, anchors: np.ndarray) -> np.ndarray:
        start, size = self._start[anchors], self._size[anchors]
        return start + (anchors - start + self._rng.randint(1, size)) % size

    def negatives(self, anchors: np.ndarray) -> np.ndarray:
        n, size = len(self.rows), self._size[anchors]
        return (self._start[anchors] + self._rng.randint(size, n)) % n


def draw_pairs(
    labels: np.ndarray, rng: np.random.RandomState, *, dissimilar: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Random pairs within classes and between them, in a random order, and which are within."""
    classes = _Classes(labels, rng)
    near, far = map(classes.anchors, (classes.has_positive, classes.has_negative & dissimilar))
    index = np.block([[near, far], [classes.positives(near), classes.negatives(far)]]).T
    order = rng.permutation(len(index))
    return classes.rows[index[order]], order < len(near)


def draw_triplets(labels: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    classes = _Classes(labels, rng)
    anchors = classes.anchors(classes.has_positive & classes.has_negative)
    index = np.column_stack([anchors, classes.positives(anchors), classes.negatives(anchors)])
    return classes.rows[index]


def draw_comparisons(
    similar: np.ndarray, rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of similar pairs and of dissimilar ones. Each meets a few of the other kind."""
    near, far = np.flatnonzero(similar), np.flatnonzero(~similar)
    count = max(4 * len(similar), 4 * _FEWEST)
    if len(near) * len(far) > count:
        return rng.permutation(np.resize(near, count)), rng.permutation(np.resize(far, count))
    order = rng.permutation(len(near) * len(far))
    return np.repeat(near, len(far))[order], np.tile(far, len(near))[order]


def links_to_first(labels: np.ndarray) -> np.ndarray:
    """Pair each labelled row with the first row of its class."""
    rows = np.flatnonzero(labels >= 0)
    _, first, positions = np.unique(labels[rows], return_index=True, return_inverse=True)
    return np.column_stack([rows, rows[first][positions]])


def linked_groups(links: np.ndarray, n_rows: int) -> np.ndarray:
    """Number the groups of rows that these (m, 2) links join. A lone row is a group too."""
    graph = sparse.coo_array((np.ones(len(links), bool), tuple(links.T)), shape=(n_rows, n_rows))
    return connected_components(graph, directed=False)[1]


def deal_batches(labels: np.ndarray, size: int, rng: np.random.RandomState) -> list[np.ndarray]:
    """Rows sorted by label, in batches where even a small class's rows meet each other."""
    n = len(labels)
    order = np.lexsort((rng.random_sample(n), labels))
    runs = np.cumsum((np.arange(n) - np.searchsorted(labels, labels)) % _RUN == 0) - 1
    n_batches = min(-(-n // size), runs[-1] + 1)
    batch_of = rng.permutation(runs[-1] + 1)[runs] % n_batches
    cuts = np.cumsum(np.bincount(batch_of))[:-1]
    return np.split(order[np.argsort(batch_of, kind="stable")], cuts)


def distinct_pairs(
    labels: np.ndarray, count: int, rng: np.random.RandomState, *, similar: bool
) -> np.ndarray:
    """`count` different ordered pairs of one kind, or all that many draws could find."""
    classes, found = _Classes(labels, rng), np.empty((0, 2), np.intp)
    allowed = classes.has_positive if similar else classes.has_negative
    for _ in range(_ROUNDS if allowed.any() else 0):
        anchors = rng.choice(np.flatnonzero(allowed), count)
        others = (classes.positives if similar else classes.negatives)(anchors)
        found = np.vstack([found, np.column_stack([anchors, others])])
        found = found[np.sort(np.unique(found @ [len(labels), 1], return_index=True)[1])]
        if len(found) >= count:
            break
    return classes.rows[found[:count]]


def draw_chunks(
    labels: np.ndarray, count: int, size: int, rng: np.random.RandomState
) -> np.ndarray:
    """Number `count` groups of `size` rows, from each class in turn. Other rows get -1."""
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
