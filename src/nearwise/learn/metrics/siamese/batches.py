"""Each kind of supervision as minibatches, with a validation set to tell when to stop."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearwise.engine.lookup import Lookup
from nearwise.supervise.base import Supervision
from nearwise.supervise.judgements import Tuples
from nearwise.supervise.sampling import deal_batches
from nearwise.supervise.values import check_classes, rows_by_class

# Enough to show a stall, and few enough that checking often costs little.
_HELD_SHARE, _MOST_HELD = 0.1, 512


class Batch(NamedTuple):
    rows: np.ndarray
    positions: np.ndarray  # (m, 2) or (m, 4), in `rows`
    similar: np.ndarray | None  # None for comparisons
    weights: np.ndarray  # They sum to 1, and to a half for each kind of pair.


class Batches(NamedTuple):
    """`epoch(True)` also trains on the `validation` set."""

    epoch: Callable[[bool], Iterator[Batch]]
    validation: Batch


def batches_for(X: np.ndarray, y: Any, learner: Any, rng: np.random.RandomState) -> Batches:
    if y is None:
        return _from_neighbours(X, learner.n_neighbors, learner.batch_size, rng)
    if (y := Supervision.of(y, len(X), learner)).labels is not None:
        return _from_labels(y.labels, learner.batch_size, rng)
    (tuples := y.usable(X)[1].tuples(rng)).require_some()
    return _from_tuples(tuples, learner.batch_size, rng)


def _balanced(similar: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Or the many easy dissimilar pairs would drown the similar ones."""
    return weights / (2 * np.bincount(similar, weights, 2)[similar.astype(int)])


def _all_pairs(rows: np.ndarray, alike: np.ndarray, n_judged: int | None = None) -> Batch:
    """Every pair with an end among the first `n_judged` rows."""
    first, second = np.triu_indices(n_judged or len(rows), 1, len(rows))
    index = np.column_stack([first, second])[rows[first] != rows[second]]
    similar = alike[tuple(index.T)]
    return Batch(rows, index, similar, _balanced(similar, np.ones(len(index))))


def _held_count(n: int) -> int:
    return int(np.clip(_HELD_SHARE * n, 1, _MOST_HELD))


def _from_labels(labels: np.ndarray, size: int, rng: np.random.RandomState) -> Batches:
    check_classes(labels)
    known = rows_by_class(labels)
    order = known[np.lexsort((rng.random_sample(len(known)), labels[known]))]
    rank = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    spare = np.flatnonzero(rank >= 2)  # Each class keeps a pair to learn from.
    held = rng.permutation(spare)[: _held_count(len(order))]
    # Held rows are paired with trained ones too, as they will be in a search.
    if len(spare) >= 20:
        trained, validated = np.delete(order, held), order[np.concatenate([held, held - 1])]
    else:
        trained, validated = order, rng.permutation(order)[: 2 * _MOST_HELD]

    def batch_of(rows: np.ndarray, n_judged: int | None = None) -> Batch:
        return _all_pairs(rows, labels[rows, None] == labels[rows], n_judged)

    def epoch(everything: bool) -> Iterator[Batch]:
        rows = order if everything else trained
        parts = deal_batches(labels[rows], size, rng)
        return (batch_of(rows[part]) for part in parts if len(part) > 1)

    return Batches(epoch, batch_of(validated, len(order) - len(trained)))


def _from_neighbours(X: np.ndarray, k: int, size: int, rng: np.random.RandomState) -> Batches:
    """DrLIM: a row is like its `k` nearest, and unlike all others."""
    n = len(X)
    if n < 2 * k + 2:
        raise ValueError(
            f"With no y and n_neighbors={k}, Siamese needs at least {2 * k + 2} rows, but X has "
            f"{n} sample(s)."
        )
    near = Lookup(X, None).nearest_others(k)[1]
    graph = sparse.csr_array((np.ones(n * k, bool), near.ravel(), np.arange(n + 1) * k), (n, n))
    graph, order = graph + graph.T, rng.permutation(n)

    def batch_of(anchors: np.ndarray) -> Batch:
        rows = np.concatenate([anchors, near[anchors, rng.randint(k, size=len(anchors))]])
        return _all_pairs(rows, graph[rows][:, rows].toarray())

    return Batches(_shuffled(order, batch_of, size // 2, rng), batch_of(order[: _held_count(n)]))


def _from_tuples(y: Tuples, size: int, rng: np.random.RandomState) -> Batches:
    similar = ~y.wants_apart if y.width == 2 else None
    weights = y.weights / y.weights.sum() if similar is None else _balanced(similar, y.weights)

    def batch_of(chosen: np.ndarray) -> Batch:
        rows, index = np.unique(y.index[chosen], return_inverse=True)
        kinds = None if similar is None else similar[chosen]
        shares = weights[chosen] * len(weights) / len(chosen)
        return Batch(rows, index.reshape(len(chosen), -1), kinds, shares)

    order = rng.permutation(len(y.index))
    n_held = max(_held_count(len(order)), min(len(order), 20))
    return Batches(_shuffled(order, batch_of, size // 2, rng), batch_of(order[:n_held]))


def _shuffled(
    order: np.ndarray,
    batch_of: Callable[[np.ndarray], Batch],
    size: int,
    rng: np.random.RandomState,
) -> Callable[[bool], Iterator[Batch]]:
    def epoch(everything: bool) -> Iterator[Batch]:
        trained = order if everything or len(order) < 200 else order[_held_count(len(order)) :]
        return map(batch_of, np.array_split(rng.permutation(trained), -(-len(trained) // size)))

    return epoch
