"""Each kind of supervision as minibatches, with a part held out to tell when to stop."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearwise.engine.lookup import Lookup
from nearwise.learners.inputs import refuse
from nearwise.learners.judged import require_both_kinds, require_some, usable
from nearwise.supervision.conversions import deal_batches, triplets_as_quadruplets
from nearwise.supervision.labels import check_classes, check_length, number_classes, rows_by_class
from nearwise.supervision.tuples import Chunks, Pairs, Triplets, Tuples

_HELD_SHARE, _MOST_HELD = 0.1, 512


class Lesson(NamedTuple):
    rows: np.ndarray
    places: np.ndarray  # (m, 2) or (m, 4), in `rows`
    similar: np.ndarray | None  # None for comparisons
    weights: np.ndarray  # They sum to 1, and to a half for each kind of pair.


class Course(NamedTuple):
    """`epoch(True)` also teaches what `exam` holds out."""

    epoch: Callable[[bool], Iterator[Lesson]]
    exam: Lesson


def course_for(X: np.ndarray, y: Any, learner: Any, rng: np.random.RandomState) -> Course:
    if y is None:
        return _from_neighbours(X, learner.n_neighbors, learner.batch_size, rng)
    if isinstance(y, Chunks):
        refuse(y, learner, "class labels, Pairs, Triplets or Quadruplets")
    if not isinstance(y, Tuples):
        return _from_labels(number_classes(y, len(X)), learner.batch_size, rng)
    check_length(y, len(X))
    require_some(y := usable(X, y), learner)
    if isinstance(y, Pairs):
        require_both_kinds(y, learner)
    return _from_tuples(
        triplets_as_quadruplets(y) if isinstance(y, Triplets) else y, learner.batch_size, rng
    )


def _balanced(similar: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Or the many easy dissimilar pairs would drown the similar ones."""
    return weights / (2 * np.bincount(similar, weights, 2)[similar.astype(int)])


def _all_pairs(rows: np.ndarray, alike: np.ndarray, n_judged: int | None = None) -> Lesson:
    """Every pair with an end among the first `n_judged` rows."""
    first, second = np.triu_indices(n_judged or len(rows), 1, len(rows))
    index = np.column_stack([first, second])[rows[first] != rows[second]]
    similar = alike[tuple(index.T)]
    return Lesson(rows, index, similar, _balanced(similar, np.ones(len(index))))


def _held_count(n: int) -> int:
    return int(np.clip(_HELD_SHARE * n, 1, _MOST_HELD))


def _from_labels(labels: np.ndarray, size: int, rng: np.random.RandomState) -> Course:
    check_classes(labels)
    known = rows_by_class(labels)
    order = known[np.lexsort((rng.random_sample(len(known)), labels[known]))]
    rank = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    spare = np.flatnonzero(rank >= 2)  # Each class keeps a pair to learn from.
    held = rng.permutation(spare)[: _held_count(len(order))]
    # Held rows are paired with trained ones too, as they will be in a search.
    examined = (
        order[np.concatenate([held, held - 1])]
        if len(spare) >= 20
        else rng.permutation(order)[: 2 * _MOST_HELD]
    )
    taught = np.delete(order, held) if len(spare) >= 20 else order

    def lesson(rows: np.ndarray, n_judged: int | None = None) -> Lesson:
        return _all_pairs(rows, labels[rows, None] == labels[rows], n_judged)

    def epoch(everything: bool) -> Iterator[Lesson]:
        rows = order if everything else taught
        return (
            lesson(rows[batch]) for batch in deal_batches(labels[rows], size, rng) if len(batch) > 1
        )

    return Course(epoch, lesson(examined, len(order) - len(taught)))


def _from_neighbours(X: np.ndarray, k: int, size: int, rng: np.random.RandomState) -> Course:
    """DrLIM: a row is like its `k` nearest, and unlike all others."""
    n = len(X)
    if n < 2 * k + 2:
        raise ValueError(
            f"Learning from n_neighbors={k} alone needs {2 * k + 2} rows, and X has {n} sample(s)."
        )
    near = Lookup(X, None).nearest_others(k)[1]
    graph = sparse.csr_array((np.ones(n * k, bool), near.ravel(), np.arange(n + 1) * k), (n, n))
    graph, order = graph + graph.T, rng.permutation(n)

    def lesson(anchors: np.ndarray) -> Lesson:
        rows = np.concatenate([anchors, near[anchors, rng.randint(k, size=len(anchors))]])
        return _all_pairs(rows, graph[rows][:, rows].toarray())

    return Course(_shuffled(order, lesson, size // 2, rng), lesson(order[: _held_count(n)]))


def _from_tuples(y: Tuples, size: int, rng: np.random.RandomState) -> Course:
    similar = y.similar if isinstance(y, Pairs) else None
    weights = y.weights / y.weights.sum() if similar is None else _balanced(similar, y.weights)

    def lesson(chosen: np.ndarray) -> Lesson:
        rows, index = np.unique(y.index[chosen], return_inverse=True)
        kinds = None if similar is None else similar[chosen]
        return Lesson(
            rows,
            index.reshape(len(chosen), -1),
            kinds,
            weights[chosen] * len(weights) / len(chosen),
        )

    order = rng.permutation(len(y.index))
    return Course(
        _shuffled(order, lesson, size // 2, rng),
        lesson(order[: max(_held_count(len(order)), min(len(order), 20))]),
    )


def _shuffled(
    order: np.ndarray, lesson: Callable[[np.ndarray], Lesson], size: int, rng: np.random.RandomState
) -> Callable[[bool], Iterator[Lesson]]:
    def epoch(everything: bool) -> Iterator[Lesson]:
        taught = order if everything or len(order) < 200 else order[_held_count(len(order)) :]
        return map(lesson, np.array_split(rng.permutation(taught), -(-len(taught) // size)))

    return epoch
