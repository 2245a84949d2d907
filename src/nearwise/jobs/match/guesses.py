"""Pairs that the records alone leave in no doubt, which steady a fit to few answers."""

from typing import NamedTuple

import numpy as np

from nearwise.jobs.match.candidates import listed_pairs
from nearwise.jobs.match.linking import Linker
from nearwise.jobs.match.similarities import CLOSE, EMPTY, NEAR_SLIP, RENUMBERED, compare

_FEWEST_OF_A_KIND, PLENTY = 30, 1000  # answers
_MOST_RECORDS, _MOST_OF_A_KIND, _USUAL_RECORDS = 1500, 100, 300
_SURE = 2.0  # in log-odds


class Guesses(NamedTuple):
    pairs: np.ndarray = np.empty((0, 2), np.int32)
    same: np.ndarray = np.empty(0, bool)
    is_clean: np.ndarray = np.empty(0, bool)
    """The others are a fair sample of all that are compared."""

    def weights(self, same: np.ndarray, weights: np.ndarray, is_cautious: bool) -> np.ndarray:
        """The clean ones stand in for a scarce kind of answer, and the others for few answers.

        Else a few corrections, which are all "different", would teach that nothing matches, and
        a hundred hard pairs would outweigh all the ordinary ones.
        """
        given = np.count_nonzero(weights * (1 - same)), np.count_nonzero(weights * same)
        counts = np.bincount(self.same[self.is_clean], minlength=2).clip(1)
        own = ((_FEWEST_OF_A_KIND - np.array(given)) / counts).clip(0, 1)[self.same.astype(int)]
        usual = max(0, PLENTY - int(sum(given))) / max(int((~self.is_clean).sum()), PLENTY)
        return np.where(self.is_clean, own, usual * is_cautious)


NO_GUESSES = Guesses()


def guessed_pairs(plain: Linker, rng: np.random.RandomState) -> Guesses:
    """Among some records' two nearest, the cleanest third of the matches, and the mismatches."""
    records, candidates = plain.records, plain.scorer.candidates
    rows = rng.permutation(records.smaller_table())[:_MOST_RECORDS]
    pairs = listed_pairs(rows, candidates.of(rows)[:, :2])
    scores = plain.scorer.log_odds(pairs)
    levels = compare(records, pairs).levels
    n_faults = (
        (levels != EMPTY) & ((levels < CLOSE) | (levels > NEAR_SLIP) | (levels == RENUMBERED))
    ).sum(axis=0)
    order = np.lexsort((-scores, n_faults))
    matches = order[scores[order] > _SURE]
    sure = matches[: (len(matches) + 2) // 3], np.flatnonzero(scores < -_SURE)
    lines = np.concatenate([rng.permutation(side)[:_MOST_OF_A_KIND] for side in sure])
    others = plain.scored_pairs(rows[:_USUAL_RECORDS])
    others = others.take(
        rng.permutation(
            np.flatnonzero((np.abs(others.scores) > _SURE) & np.not_equal(*others.pairs.T))
        )[:_MOST_RECORDS]
    )
    both = np.vstack([pairs[lines], others.pairs])
    return Guesses(both, np.r_[scores[lines], others.scores] > 0, np.arange(len(both)) < len(lines))
