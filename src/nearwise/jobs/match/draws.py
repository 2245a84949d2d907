"""Questions drawn at random, from which the precision and the recall of all pairs follow."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from nearwise.jobs.match.candidates import pair_keys
from nearwise.jobs.match.linking import Linker

RANDOM_EVERY = 5  # questions
_COUNT, _MOST_RECORDS = 400, 60_000
_INSIDE = 0.6  # of the draws, which are pairs that the matcher would join
_LEAST_CHANCE = 1e-4


class Draws(NamedTuple):
    pairs: np.ndarray
    stands_for: np.ndarray
    """One over the chance of drawing each, in pairs of rows."""


def random_questions(plain: Linker, rng: np.random.RandomState) -> Draws:
    """Pairs of one entity are drawn evenly. Other compared pairs are more often, the likelier."""
    records, copies = plain.records, plain.records.n_copies.astype(float)
    rows = np.sort(rng.permutation(len(records))[:_MOST_RECORDS])
    pairs, scores = scored = plain.scored_pairs(rows)
    sizes, is_inside = copies[pairs].prod(axis=1), scores >= plain.threshold
    if not records.offset:
        # The compared pairs of two entities, or of one, stand for all of their pairs.
        entities = plain.record_entities(scored)
        ends, n_rows = entities[pairs], np.bincount(entities, copies)
        is_inside = np.equal(*ends.T)
        sizes = np.where(
            np.equal(*pairs.T), copies[pairs[:, 0]] * (copies[pairs[:, 0]] - 1) / 2, sizes
        )
        blocks = np.unique(pair_keys(*ends.T), return_inverse=True)[1]
        wholes = n_rows[ends[:, 0]] * np.where(
            is_inside, (n_rows[ends[:, 0]] - 1) / 2, n_rows[ends[:, 1]]
        )
        sizes *= wholes / np.bincount(blocks, sizes)[blocks]
    shares = sizes * np.where(
        is_inside, 1, np.sqrt(expit(scores.astype(float)).clip(_LEAST_CHANCE))
    )
    shares *= (
        np.where(is_inside, _INSIDE, 1 - _INSIDE)
        / np.bincount(is_inside, shares, 2)[is_inside.astype(int)]
    )
    if not len(pairs):
        return Draws(pairs, sizes)
    shares /= shares.sum()
    # A sequence that fills the range evenly gives both sorts their share from the first few on.
    order = np.lexsort((scores, is_inside))
    steps = (rng.random() + np.arange(_COUNT) * (np.sqrt(5) - 1) / 2) % 1
    lines = order[np.searchsorted(np.cumsum(shares[order]), steps).clip(max=len(order) - 1)]
    lines = lines[np.sort(np.unique(lines, return_index=True)[1])]
    return Draws(pairs[lines], (sizes / shares)[lines])
