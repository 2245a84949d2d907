"""A latent class model of how the columns of two records agree, by expectation maximisation.

Fellegi and Sunter (1969) have two classes of pairs, in each of which the columns are independent.
But households, albums and product lines agree in several columns at once, and would pass for the
matches. So there are many classes here. In each, a column has its own rate of *hits*, in which both
cells stem from one value. A miss agrees only by chance.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearwise.jobs.match.records import Records
from nearwise.jobs.match.sampling import Sample
from nearwise.jobs.match.similarities import (
    CLOSE,
    ELSEWHERE,
    EMPTY,
    EQUALS,
    FAINT,
    N_LEVELS,
    NEAR,
    NEAR_SLIP,
    NEARER,
    NEAREST,
    ONE_SLIP,
    RENUMBERED,
    SIMILAR,
    equal_levels,
)

_N_RANKED, _N_PATTERNS, _FEWEST_OF_A_PATTERN, _STEPS = 20, 6, 5, 25
# How often a hit is expected to show each level, and how many imagined hits say so.
_USUAL_HITS = {
    FAINT: 0.01, ELSEWHERE: 0.03, SIMILAR: 0.03, CLOSE: 0.06, ONE_SLIP: 0.08, RENUMBERED: 0.002,
    NEAR_SLIP: 0.04, NEAREST: 0.01, NEARER: 0.005, NEAR: 0.002,
}  # fmt: skip
_EQUAL_HITS, _IMAGINED_HITS = 0.7, 20
_CLEAN_MISSES, _CLEAN_RATE = 0.3, 0.002  # of a clean copy, and imagined ones for each record
_IS_FILLED = np.arange(N_LEVELS) != EMPTY


def as_shares(counts: np.ndarray) -> np.ndarray:
    """Of the levels of filled cells."""
    counts = counts * _IS_FILLED
    return counts / counts.sum(axis=-1, keepdims=True)


def usual_hits(records: Records) -> np.ndarray:
    """For each column, the levels that hits are expected to show."""
    hits = np.zeros((len(records.columns), N_LEVELS))
    hits[:, list(_USUAL_HITS)] = list(_USUAL_HITS.values())
    for line, values in zip(hits, records.values, strict=True):
        # Common values are as common among hits as they are among the records.
        levels = equal_levels(values.counts[values.places[values.places > 0]])
        counts = np.bincount(levels, minlength=N_LEVELS)[EQUALS] + 1e-6
        line[EQUALS] = _EQUAL_HITS * counts / counts.sum()
    return as_shares(hits)


def merits_of(sample: Sample, usual: np.ndarray) -> np.ndarray:
    """A first log Bayes factor of each pair, before anything is learned."""
    misses = as_shares(sample.tally(sample.weights) + 0.5) + 1e-12
    return sample.sum_of(np.log(0.9 * usual / misses + 0.1) * _IS_FILLED)


class Classes(NamedTuple):
    """The first holds strangers, and the second clean copies. Only their sizes are fitted."""

    sizes: np.ndarray
    """In pairs."""
    rates: np.ndarray
    """Of hits, for each class and column."""
    hits: np.ndarray
    """The levels that those show."""
    misses: np.ndarray
    """The levels that each column shows by chance."""

    @property
    def shown(self) -> np.ndarray:
        rates = self.rates[:, :, None]
        return rates * self.hits + (1 - rates) * self.misses + 1e-30

    def memberships(self, one_hot: sparse.csr_array) -> np.ndarray:
        """For each pair, its chance of being in each class. An empty cell says nothing."""
        logs = (np.log(self.shown) * _IS_FILLED).reshape(len(self.sizes), -1).astype(np.float32)
        logs = one_hot @ logs.T + np.log(self.sizes, dtype=np.float32)
        # Far smaller chances would be subnormal numbers, with which every later sum is slow.
        chances = np.exp((logs - logs.max(axis=1, keepdims=True)).clip(-50))
        return chances / chances.sum(axis=1, keepdims=True)


def fit_classes(classes: Classes, thin: Sample, usual: np.ndarray, n_records: int) -> Classes:
    one_hot = thin.one_hot()
    for _ in range(_STEPS):
        members = classes.memberships(one_hot) * thin.weights[:, None]
        counts = (one_hot.T @ members).T.reshape(classes.hits.shape) * _IS_FILLED
        hits = counts * classes.rates[:, :, None] * classes.hits / classes.shown
        sizes = members.sum(axis=0) + 1e-3
        rates = (hits.sum(axis=2) + 0.5) / (counts.sum(axis=2) + 1)
        shown = as_shares(hits + _IMAGINED_HITS * usual)
        # A few clean copies must not be lost in a larger class.
        rates[:2], shown[:2] = classes.rates[:2], classes.hits[:2]
        sizes[1] += _CLEAN_RATE * n_records
        classes = Classes(sizes, rates, shown, as_shares((counts - hits).sum(axis=0) + 0.5))
    return classes


def first_classes(
    sample: Sample,
    merits: np.ndarray,
    usual: np.ndarray,
    n_records: int,
    rng: np.random.RandomState,
) -> Classes:
    """A class around each of some pairs, from the likeliest on, and around common patterns."""
    d, misses = len(usual), as_shares(sample.tally(sample.weights) + 0.5)
    order = np.argsort(-merits, kind="stable")[: 40 * n_records]
    spaced = np.geomspace(min(10, len(order)), len(order), _N_RANKED)
    ranks = (spaced * rng.uniform(0.7, 1, _N_RANKED)).astype(int)
    is_hit = np.take_along_axis(
        (usual + 1e-12) / (usual + misses + 2e-12), sample.levels[:, order], 1
    )
    patterns = (is_hit[:, :n_records] >= 0.5).T @ 2 ** np.arange(d)
    _, firsts, counts = np.unique(patterns, return_index=True, return_counts=True)
    ranks = np.union1d(ranks, np.sort(firsts[counts >= _FEWEST_OF_A_PATTERN])[:_N_PATTERNS])
    clean = np.full(d, 1 - min(0.05, _CLEAN_MISSES / d))
    rates = np.vstack([np.zeros(d), clean, 0.1 + 0.8 * is_hit[:, ranks].T])
    hits = np.tile(usual, (len(rates), 1, 1))
    hits[1, :, EQUALS] *= max(1, d / 2.5)  # A clean copy has about one slip in all.
    hits[1][:, [NEAREST, NEARER, NEAR, FAINT, RENUMBERED]] /= 10
    return Classes(np.r_[sample.weights.sum(), 1, 1 + ranks / 2], rates, as_shares(hits), misses)
