"""A latent class model of how the columns of two records agree, and so of which pairs match.

Fellegi and Sunter (1969) have two classes of pairs, in each of which the columns are independent.
But households, albums and product lines agree in several columns at once, and would pass for the
matches. So there are many classes here, fitted by expectation maximisation. In each, a column has
its own rate of *hits*, in which both cells stem from one value. A miss agrees only by chance.

A class of matches agrees in most of what could tell two records apart. One that differs in much of
that is a category or a household, however large its agreement is beside that of strangers.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import entropy

from nearwise.core.workers import Workers
from nearwise.jobs.match.candidates import stable_order
from nearwise.jobs.match.cells import incidence
from nearwise.jobs.match.records import Records
from nearwise.jobs.match.sampling import Sample
from nearwise.jobs.match.similarities import N_LEVELS, Level, equal_levels, shared_members

# Classes start around this many ranked pairs, and around this many patterns that recur.
_N_RANKED, _N_PATTERNS, _FEWEST_OF_A_PATTERN = 20, 6, 5
_STEPS = 25  # of each fit. Several short fits are averaged, so none has to converge.
# How often a hit is expected to show each level but equality.
_USUAL_HITS = {
    Level.FAINT: 0.01, Level.ELSEWHERE: 0.03, Level.SIMILAR: 0.03, Level.CLOSE: 0.06,
    Level.ONE_SLIP: 0.08, Level.RENUMBERED: 0.002, Level.NEAR_SLIP: 0.04, Level.NEAREST: 0.01,
    Level.NEARER: 0.005, Level.NEAR: 0.002,
}  # fmt: skip
# Most hits are equal. The imagined ones keep a small class near these shares.
_EQUAL_HITS, _IMAGINED_HITS = 0.7, 20
_CLEAN_MISSES, _CLEAN_RATE = 0.3, 0.002  # of a clean copy, and imagined ones for each record
_IS_FILLED = np.arange(N_LEVELS) != Level.EMPTY

_RUNS = 5  # Each fit ends in another local optimum, so their chances are averaged.
# How far each level shows that two cells are one value.
_CREDITS = {Level.FAINT: 0.5, Level.SIMILAR: 0.8}
_FULL_CREDIT = [Level.ELSEWHERE, Level.CLOSE, Level.ONE_SLIP]
_NEAR_CREDITS = {Level.NEAR_SLIP: 1, Level.NEAREST: 0.7, Level.NEARER: 0.5, Level.NEAR: 0.2}
_PARTLY = [Level.FAINT, Level.ELSEWHERE, Level.SIMILAR]
_WORTH_OF_A_LIST = 0.01  # Lists grow with time, so one entity's need not overlap.
# Shares of a class's worth in which it agrees.
_CLEAN, _GOOD, _OPEN, _POSSIBLE, _IDLE = 0.85, 0.75, 0.6, 0.35, 0.25
_FOR_NEARNESS = 0.15  # is added to the share of a class whose pairs are all candidates
# Any table has a few look-alikes. So with few matches for each record, a class must agree more.
_MATCH_RATES, _NEEDED = (0.03, 0.15), (0.95, 0.68)
# Two records that are surely linked to two of the same others match. One could be a false link.
_SURE, _SHARED_PARTNERS = 0.9, 2
_CONTESTED = 0.03  # With fewer contested pairs for each match, rivals are not worth weighing.
_CONTESTED_ODDS = 3  # A contested pair that has no rival is this much likelier than its class says.
_CROWDED = 0.3  # If under twice this share of good pairs are candidates, the lists are too short.


def as_shares(counts: np.ndarray) -> np.ndarray:
    """Of the levels of filled cells."""
    counts = counts * _IS_FILLED
    return counts / counts.sum(axis=-1, keepdims=True)


def usual_hits(records: Records) -> np.ndarray:
    """For each column, the levels that hits are expected to show."""
    hits = np.zeros((len(records.columns), N_LEVELS))
    hits[:, list(_USUAL_HITS)] = list(_USUAL_HITS.values())
    for shares, values in zip(hits, records.values, strict=True):
        # Common values are as common among hits as they are among the records.
        levels = equal_levels(values.counts[values.ids[values.ids > 0]])
        counts = np.bincount(levels, minlength=N_LEVELS)[Level.EQUALS] + 1e-6
        shares[Level.EQUALS] = _EQUAL_HITS * counts / counts.sum()
    return as_shares(hits)


def _merits_of(sample: Sample, usual: np.ndarray) -> np.ndarray:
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

    def odds(self, levels: np.ndarray) -> np.ndarray:
        """For each pair, of each class against the likeliest. An empty cell says nothing."""
        from nearwise.jobs.match.kernels import class_logs

        logs = np.moveaxis(np.log(self.shown) * _IS_FILLED, 0, -1).astype(np.float32, "C")
        odds = class_logs(levels, logs, np.log(self.sizes, dtype=np.float32))
        return np.exp(odds, out=odds)


def _fit_classes(thin: Sample, classes: Classes, usual: np.ndarray, n_records: int) -> Classes:
    from nearwise.jobs.match.kernels import class_counts

    thin = thin.by_pattern()[0]
    levels = np.ascontiguousarray(thin.levels.T)
    for _ in range(_STEPS):
        counts = class_counts(levels, classes.odds(levels), thin.weights, N_LEVELS)
        sizes, counts = counts[0].sum(axis=0) + 1e-3, np.moveaxis(counts, -1, 0) * _IS_FILLED
        hits = counts * classes.rates[:, :, None] * classes.hits / classes.shown
        rates = (hits.sum(axis=2) + 0.5) / (counts.sum(axis=2) + 1)
        shown = as_shares(hits + _IMAGINED_HITS * usual)
        # A few clean copies must not be lost in a larger class.
        rates[:2], shown[:2] = classes.rates[:2], classes.hits[:2]
        sizes[1] += _CLEAN_RATE * n_records
        classes = Classes(sizes, rates, shown, as_shares((counts - hits).sum(axis=0) + 0.5))
    return classes


def _first_classes(
    sample: Sample, order: np.ndarray, usual: np.ndarray, n: int, rng: np.random.RandomState
) -> Classes:
    """A class around each of some pairs, from the likeliest on, and around common patterns.

    `sample` holds each pattern once, and `order` is that of the pairs among them. `n` is the
    number of records.
    """
    d, misses = len(usual), as_shares(sample.tally(sample.weights) + 0.5)
    order = order[: 40 * n]
    spaced = np.geomspace(min(10, len(order)), len(order), _N_RANKED)
    ranks = (spaced * rng.uniform(0.7, 1, _N_RANKED)).astype(int)
    hit_chances = (usual + 1e-12) / (usual + misses + 2e-12)
    is_hit = np.take_along_axis(hit_chances, sample.levels, 1)
    patterns = ((is_hit >= 0.5).T @ 2 ** np.arange(d))[order[:n]]
    _, firsts, counts = np.unique(patterns, return_index=True, return_counts=True)
    ranks = np.union1d(ranks, np.sort(firsts[counts >= _FEWEST_OF_A_PATTERN])[:_N_PATTERNS])
    clean = np.full(d, 1 - min(0.05, _CLEAN_MISSES / d))
    rates = np.vstack([np.zeros(d), clean, 0.1 + 0.8 * is_hit[:, order[ranks]].T])
    hits = np.tile(usual, (len(rates), 1, 1))
    hits[1, :, Level.EQUALS] *= max(1, d / 2.5)  # A clean copy has about one slip in all.
    hits[1][:, [Level.NEAREST, Level.NEARER, Level.NEAR, Level.FAINT, Level.RENUMBERED]] /= 10
    return Classes(np.r_[sample.weights.sum(), 1, 1 + ranks / 2], rates, as_shares(hits), misses)


class Chances(NamedTuple):
    matching: np.ndarray
    """For each pair of the sample."""
    are_contested: bool
    """Whether many depend on how a pair stands among its rivals."""
    to_stay: np.ndarray
    """Each pair's chance of staying in a thinned sample."""


class _Columns(NamedTuple):
    worth: np.ndarray
    """How much each can tell records apart."""
    is_telling: np.ndarray
    is_date: np.ndarray
    key: int | None
    """The first that holds many different names, which is usually what a record is called."""
    credits: np.ndarray
    near_credits: np.ndarray
    """Those that similar things earn too, by having similar numbers."""


def chances_of_matching(records: Records, sample: Sample, rng: np.random.RandomState) -> Chances:
    (major,) = np.nonzero([not column.is_minor for column in records.columns])
    usual, sample = usual_hits(records)[major], sample._replace(levels=sample.levels[major])
    (distinct, patterns), n = sample.by_pattern(), len(records)
    ranks = np.unique(-_merits_of(distinct, usual), return_inverse=True)[1][patterns]
    order = stable_order(ranks)
    to_stay, levels = sample.chances_to_stay(order), np.ascontiguousarray(distinct.levels.T)
    columns = _columns(records, major, sample.thinned(to_stay, rng)[1])
    starts = [
        (sample.thinned(to_stay, rng)[1], _first_classes(distinct, patterns[order], usual, n, rng))
        for _ in range(_RUNS)
    ]

    def run(start: tuple[Sample, Classes]) -> list[np.ndarray]:
        classes = _fit_classes(*start, usual, n)
        odds = classes.odds(levels)
        return _judged(records, distinct, columns, classes, odds / odds.sum(axis=1, keepdims=True))

    with Workers(None) as workers:
        by_pattern = np.mean(workers.map(run, starts), axis=0).clip(0, 1)
    chances, contested, possible = by_pattern[:, patterns]
    is_shared = _share_partners(sample.pairs, chances > _SURE, n, possible > chances)
    chances = np.maximum(chances, possible * is_shared)
    are_contested = contested @ sample.is_candidate > _CONTESTED * (chances @ sample.is_candidate)
    if are_contested:
        both = (chances + contested).clip(0, 1) * sample.is_candidate
        odds = _CONTESTED_ODDS * both / (1 - both).clip(1e-4)
        ends = sample.pairs
        if records.sources is not None:  # A pair's rivals join the same two sources.
            ends = ends.astype(np.int64) << 32 | 1 + records.sources[ends[:, ::-1]]
            ends = pd.factorize(ends.ravel())[0].reshape(-1, 2)
        rivalry = np.bincount(ends.ravel(), np.repeat(odds, 2))[ends].max(axis=1)
        chances += (1 - chances) * odds / (1 + rivalry)
    return Chances(chances, bool(are_contested), to_stay)


def _columns(records: Records, major: np.ndarray, sample: Sample) -> _Columns:
    columns, values = [records.columns[n] for n in major], [records.values[n] for n in major]
    credits, near = np.zeros((2, len(major), N_LEVELS))
    credits[:, list(_CREDITS)] = list(_CREDITS.values())
    credits[:, _FULL_CREDIT] = credits[:, Level.EQUALS] = 1
    for number, column in enumerate(columns):
        table = near if column.kind == "number" and not column.is_point else credits
        table[number, list(_NEAR_CREDITS)] = list(_NEAR_CREDITS.values())
    entropies = np.array([entropy(np.bincount(v.ids, minlength=2)[1:] + 1e-9) for v in values])
    is_list = np.array([bool(column.separator) for column in columns])
    # Columns that say the same, as a latitude and a longitude do, share their worth.
    agree = np.take_along_axis(credits + near, sample.levels, 1) >= 0.5
    covariance = np.atleast_2d(np.cov(agree, aweights=sample.weights, ddof=0))
    covariance += 1e-12 * np.eye(len(major))
    overlaps = covariance.clip(0) ** 2 / np.outer(covariance.diagonal(), covariance.diagonal())
    # The power lets one column that nearly identifies a record outweigh several categories.
    worth = entropies**1.5 * np.where(is_list, _WORTH_OF_A_LIST, 1) / overlaps.sum(axis=1) + 1e-9
    # A telling column is as varied as one with the square root of the records' number of values.
    is_telling = (entropies >= 0.5 * np.log(len(records))) & ~is_list
    is_name = np.array([column.kind in ("name", "text") for column in columns])
    is_filled = np.array([(v.ids > 0).mean() > 0.5 for v in values])
    key = next(iter(np.flatnonzero(is_telling & is_name & is_filled).tolist()), None)
    is_date = np.array([column.kind == "date" for column in columns])
    return _Columns(worth, is_telling, is_date, key, credits, near)


def _judged(
    records: Records, sample: Sample, columns: _Columns, classes: Classes, members: np.ndarray
) -> list[np.ndarray]:
    """Each pair's chance of being a match, of being one if it has no rival, and of possibly so."""
    weighted = members * sample.weights[:, None].astype(np.float32)
    sizes = weighted.sum(axis=0, dtype=float) + 1e-3
    filled = ((sample.levels != Level.EMPTY).astype(np.float32) @ weighted).T / sizes[:, None]
    # The share of each class's pairs that are candidates.
    nearness = sample.is_candidate.astype(np.float32) @ weighted / sizes
    exact = classes.rates * (classes.hits * columns.credits).sum(axis=2)
    near = classes.rates * (classes.hits * columns.near_credits).sum(axis=2)
    # Between two tables, near amounts count for a class that the search for candidates finds.
    agreement = exact + near * nearness[:, None] ** 2 if records.are_across else exact
    worth = (filled + 1e-3) * columns.worth
    shares = np.average(agreement, axis=1, weights=worth)
    # Matches are candidates, unless the entities are too large for the lists.
    good, crowding = sizes * (shares > _GOOD), np.float64(0)
    if good.sum() > len(records):
        crowding = np.clip(2 - good @ nearness / (_CROWDED * good.sum() + 1e-9), 0, 1)
    merits = shares + _FOR_NEARNESS * np.maximum(nearness, crowding)
    may_match = merits > min(_NEEDED)
    is_related = _are_relatives(columns, classes, agreement, filled, sizes * may_match)
    rate = sizes @ (may_match & ~is_related) / _most_partners(records)
    needed = np.interp(np.log(rate + 1e-9), np.log(_MATCH_RATES), _NEEDED)
    is_match = (merits > needed) & ~is_related
    is_loose = np.average(exact + near, axis=1, weights=worth) >= _OPEN
    may_contest = records.are_across and rate > min(_MATCH_RATES)
    is_open = ~(is_match | is_related) & is_loose & may_contest
    likely = members @ is_match * np.maximum(sample.is_candidate, crowding)
    clean = members @ (is_match & (shares > _CLEAN))
    return [np.maximum(likely, clean), members @ is_open, members @ (shares > _POSSIBLE)]


def _most_partners(records: Records) -> int:
    """The records that a rate of matches is counted against: those of a smaller table or source."""
    if records.sources is None:
        return min(records.sizes)
    return max(len(records) - int(np.bincount(records.sources + 1).max()), 1)


def _are_relatives(
    columns: _Columns,
    classes: Classes,
    agreement: np.ndarray,
    filled: np.ndarray,
    sizes: np.ndarray,
) -> np.ndarray:
    """The classes that differ in their name, and either in more or more often than slips could.

    Twins agree in most columns, and so do people who have moved, but the latter keep their name.
    `sizes` are 0 for the classes that agree too little anyway.
    """
    if columns.key is None:
        return np.zeros(len(sizes), bool)
    is_idle = (agreement < _IDLE) & (filled > 0.5) & columns.is_telling
    is_renamed = is_idle[:, columns.key]
    # A full name agrees in part with a relative's. Then it takes another date to tell.
    partly = classes.hits[:, columns.key][:, _PARTLY].sum(axis=1)
    is_partly_renamed = classes.rates[:, columns.key] * (1 - partly) < _IDLE
    differs_in_more, is_usual = is_idle.sum(axis=1) > 1, 2 * sizes @ is_renamed > sizes.sum()
    differs_in_date = (is_idle & columns.is_date).any(axis=1)
    return (is_renamed & (differs_in_more | is_usual)) | (is_partly_renamed & differs_in_date)


def _share_partners(
    pairs: np.ndarray, is_link: np.ndarray, n: int, is_asked: np.ndarray
) -> np.ndarray:
    """Whether both records are linked to the same others. A longer chain could join whole towns."""
    links, shared = pairs[is_link], np.zeros(len(pairs), bool)
    graph = incidence(links.ravel(), links[:, ::-1].ravel(), (n, n))
    shared[is_asked] = shared_members(graph, *pairs[is_asked].T)[0] >= _SHARED_PARTNERS
    return shared
