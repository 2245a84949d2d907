"""What a verifier holds out: whole classes if there are enough, or else rows, or else pairs."""

from typing import Any, NamedTuple

import numpy as np

from nearwise.supervise.base import Supervision
from nearwise.supervise.sampling import draw_pairs, linked_groups
from nearwise.supervise.tuples import FEWEST_IDENTITIES, Pairs, are_identities
from nearwise.supervise.validation import balanced_folds, class_folds

_FOLDS = 3  # Each costs a fit, and with two a metric would learn from only half of the pairs.
# A threshold moves with the count of classes learned from, so a fourth fold helps. Only classes in
# one fold meet as impostors, so until they are ample they are dealt twice.
_CLASSES_FOR_MORE, _AMPLE_CLASSES = 20, 60
_MOST_PAIRS = 20_000  # of each kind, which shows a rate of one in a thousand


class Fold(NamedTuple):
    rows: np.ndarray
    """The mask of the rows to learn from."""
    y: Any
    held: Pairs


def classes_of(y: Supervision, pairs: Pairs) -> np.ndarray:
    """For each row, the group whose pairs are not independent. A few large classes are none."""
    groups = _identities(y, pairs)
    return groups if _are_enough(y, groups) else np.arange(pairs.n_rows)


def _identities(y: Supervision, pairs: Pairs) -> np.ndarray:
    return linked_groups(pairs.index[pairs.similar], len(y)) if y.labels is None else y.labels


def _are_enough(y: Supervision, groups: np.ndarray) -> bool:
    if y.labels is None:
        return are_identities(groups)
    return bool(np.count_nonzero(np.bincount(groups[groups >= 0]) > 1) >= FEWEST_IDENTITIES)


def folds_for(y: Supervision, pairs: Pairs, rng: np.random.RandomState) -> tuple[str, list[Fold]]:
    """With what they hold out. `pairs` are those of `y`."""
    if _are_enough(y, groups := _identities(y, pairs)):
        # Dealt by size, so that each fold gets classes that have similar pairs.
        sizes = np.bincount(groups[groups >= 0])
        n_classes, masks = np.count_nonzero(sizes > 1), []
        count = _FOLDS + (n_classes >= _CLASSES_FOR_MORE)
        for _ in range(1 + (_CLASSES_FOR_MORE <= n_classes < _AMPLE_CLASSES)):
            turns = np.argsort(np.lexsort((rng.random_sample(len(sizes)), sizes))) % count
            masks += [(groups >= 0) & (turns[groups] == fold) for fold in range(count)]
        folds = [_without_classes(y, pairs, held, rng) for held in masks]
        similar = np.concatenate([fold.held.similar for fold in folds])
        if similar.any() and not similar.all():
            return "classes", folds
    if y.labels is None:
        return "pairs", _by_pairs(pairs, rng)
    labels, dealt = y.labels, class_folds(y.labels, _FOLDS, rng)
    masks = [(dealt != fold) & (labels >= 0) for fold in range(_FOLDS)]
    return "rows", [Fold(own, labels[own], _pairs_of_held_rows(labels, ~own, rng)) for own in masks]


def _without_classes(
    y: Supervision, pairs: Pairs, held: np.ndarray, rng: np.random.RandomState
) -> Fold:
    if y.labels is None:
        return Fold(~held, pairs[~held], pairs.subset(held[pairs.index].all(axis=1)))
    rows = ~held & (y.labels >= 0)
    return Fold(rows, y.labels[rows], many_pairs(np.where(held, y.labels, -1), rng))


def many_pairs(labels: np.ndarray, rng: np.random.RandomState) -> Pairs:
    """Different pairs, enough to show rare mistakes. Both kinds weigh the same in all."""
    drawn, count = [], 0
    while count < 2 * _MOST_PAIRS:
        drawn.append(draw_pairs(labels, rng))
        count += len(drawn[-1][1]) or 2 * _MOST_PAIRS
    index, similar = (np.concatenate(part)[: 2 * _MOST_PAIRS] for part in zip(*drawn, strict=True))
    first = np.unique(np.sort(index, axis=1) @ [len(labels), 1], return_index=True)[1]
    index, similar = index[first], similar[first]
    weights = 1 / np.bincount(similar)[similar.astype(int)]
    return Pairs(index, similar, n_rows=len(labels), weights=weights)


def _by_pairs(pairs: Pairs, rng: np.random.RandomState) -> list[Fold]:
    if (fewer := min(pairs.similar.sum(), (~pairs.similar).sum())) < 2:
        raise ValueError(
            "Choosing a threshold needs at least 2 similar and 2 dissimilar pairs, but one of "
            f"the two kinds has {fewer}. Judge more pairs."
        )
    dealt, rows = balanced_folds(pairs.similar, _FOLDS, rng), np.ones(pairs.n_rows, bool)
    masks = (dealt == fold for fold in range(dealt.max() + 1))
    return [Fold(rows, pairs.subset(~held), pairs.subset(held)) for held in masks]


def _pairs_of_held_rows(labels: np.ndarray, held: np.ndarray, rng: np.random.RandomState) -> Pairs:
    """Among the held rows or, if their classes are too small for that, with one end there."""
    pairs = many_pairs(np.where(held, labels, -1), rng)
    if pairs.similar.any() and not pairs.similar.all():
        return pairs
    pairs = many_pairs(labels, rng)
    return pairs.subset(held[pairs.index].any(axis=1))
