"""Pairs that the records alone leave in no doubt, which steady a fit to few answers."""

from typing import NamedTuple

import numpy as np

from nearwise.matching.candidates import Candidates, distinct_pairs
from nearwise.matching.distance import Distance, Scorer
from nearwise.matching.records import Records
from nearwise.matching.similarities import CLOSE, EMPTY, compare

_FEWEST_OF_A_KIND = 30  # answers
_MOST_RECORDS, _MOST_OF_A_KIND = 1500, 100
_SURE = 2.0  # in log-odds


class Guesses(NamedTuple):
    pairs: np.ndarray = np.empty((0, 2), np.int32)
    same: np.ndarray = np.empty(0, bool)

    def weights(self, same: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """They stand in for a kind of answer that is scarce.

        Else a few corrections, which are all "different", would teach that nothing matches.
        """
        given = np.count_nonzero(weights * (1 - same)), np.count_nonzero(weights * same)
        counts = np.bincount(self.same, minlength=2).clip(1)
        return ((_FEWEST_OF_A_KIND - np.array(given)) / counts).clip(0, 1)[self.same.astype(int)]


NO_GUESSES = Guesses()


def sure_pairs(
    records: Records, candidates: Candidates, start: Distance, rng: np.random.RandomState
) -> Guesses:
    """Among some records' two nearest, the cleanest third of the matches, and the mismatches."""
    rows = rng.permutation(records.smaller_table())[:_MOST_RECORDS]
    nearest = candidates.of(rows)[:, :2]
    pairs = distinct_pairs(np.repeat(rows, (nearest >= 0).sum(axis=1)), nearest[nearest >= 0])
    scores = Scorer(start, records, candidates, 2).log_odds(pairs)
    levels = compare(records, pairs).levels
    n_faults = ((levels != EMPTY) & (levels < CLOSE)).sum(axis=0)
    order = np.lexsort((-scores, n_faults))
    matches = order[scores[order] > _SURE]
    sure = matches[: (len(matches) + 2) // 3], np.flatnonzero(scores < -_SURE)
    lines = np.concatenate([rng.permutation(side)[:_MOST_OF_A_KIND] for side in sure])
    return Guesses(pairs[lines], scores[lines] > 0)
