"""Which latent classes of pairs hold the same entity, and so how likely each pair is to match.

A class of matches agrees in most of what could tell two records apart. One that differs in much of
that is a category or a household, however large its agreement is beside that of strangers.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.stats import entropy

from nearwise.core.workers import Workers
from nearwise.jobs.match.classes import Classes, first_classes, fit_classes, merits_of, usual_hits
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
    SIMILAR,
)

_RUNS = 5  # Each fit ends in another local optimum, so their chances are averaged.
# How far each level shows that two cells are one value.
_CREDITS = {FAINT: 0.5, ELSEWHERE: 1, SIMILAR: 0.8, CLOSE: 1, ONE_SLIP: 1}
_NEAR_CREDITS = {NEAR_SLIP: 1, NEAREST: 0.7, NEARER: 0.5, NEAR: 0.2}
_PARTLY = [FAINT, ELSEWHERE, SIMILAR]
_WORTH_OF_A_LIST = 0.01  # Lists grow with time, so one entity's need not overlap.
# Shares of a class's worth in which it agrees.
_CLEAN, _GOOD, _OPEN, _POSSIBLE, _IDLE = 0.85, 0.75, 0.6, 0.35, 0.25
_FOR_NEARNESS = 0.15  # is added to the share of a class whose pairs are all candidates
# Any table has a few look-alikes. So with few matches for each record, a class must agree more.
_MATCH_RATES, _NEEDED = (0.03, 0.15), (0.95, 0.68)
_SURE, _SHARED_PARTNERS = 0.9, 2


class Chances(NamedTuple):
    matching: np.ndarray
    """For each pair of the sample."""
    are_contested: bool
    """Whether many depend on how a pair stands among its rivals."""
    merits: np.ndarray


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
    merits, one_hot = merits_of(sample, usual), sample.one_hot()
    columns, n = _columns(records, major, sample.thinned(merits, rng)[1]), len(records)
    starts = [
        (sample.thinned(merits, rng)[1], first_classes(sample, merits, usual, n, rng))
        for _ in range(_RUNS)
    ]

    def run(start: tuple[Sample, Classes]) -> list[np.ndarray]:
        classes = fit_classes(start[1], start[0], usual, n)
        return _judged(records, sample, columns, classes, classes.memberships(one_hot))

    with Workers(None) as workers:
        runs = workers.map(run, starts)
    chances, contested, possible = np.mean(runs, axis=0).clip(0, 1)
    chances = np.maximum(
        chances, possible * _share_partners(sample.pairs, chances > _SURE, len(records))
    )
    are_contested = contested @ sample.is_candidate > 0.03 * (chances @ sample.is_candidate)
    if are_contested:
        both = (chances + contested).clip(0, 1) * sample.is_candidate
        odds = 3 * both / (1 - both).clip(1e-4)
        rivalry = np.bincount(sample.pairs.ravel(), np.repeat(odds, 2))[sample.pairs].max(axis=1)
        chances += (1 - chances) * odds / (1 + rivalry)
    return Chances(chances, bool(are_contested), merits)


def _columns(records: Records, major: np.ndarray, sample: Sample) -> _Columns:
    columns, values = [records.columns[n] for n in major], [records.values[n] for n in major]
    credits, near = np.zeros((2, len(major), N_LEVELS))
    credits[:, list(_CREDITS)], credits[:, EQUALS] = list(_CREDITS.values()), 1
    for number, column in enumerate(columns):
        own = near if column.kind == "number" and not column.is_point else credits
        own[number, list(_NEAR_CREDITS)] = list(_NEAR_CREDITS.values())
    entropies = np.array(
        [entropy(np.bincount(own.places, minlength=2)[1:] + 1e-9) for own in values]
    )
    is_list = np.array([bool(column.separator) for column in columns])
    # Columns that say the same, as a latitude and a longitude do, share their worth.
    agree = np.take_along_axis(credits + near, sample.levels, 1) >= 0.5
    together = np.atleast_2d(np.cov(agree, aweights=sample.weights, ddof=0)) + 1e-12 * np.eye(
        len(major)
    )
    overlaps = together.clip(0) ** 2 / np.outer(together.diagonal(), together.diagonal())
    worth = entropies**1.5 * np.where(is_list, _WORTH_OF_A_LIST, 1) / overlaps.sum(axis=1) + 1e-9
    is_telling = (entropies >= 0.5 * np.log(len(records))) & ~is_list
    are_names = [
        c.kind in ("name", "text") and (v.places > 0).mean() > 0.5
        for c, v in zip(columns, values, strict=True)
    ]
    key = next(iter(np.flatnonzero(is_telling & are_names).tolist()), None)
    is_date = np.array([column.kind == "date" for column in columns])
    return _Columns(worth, is_telling, is_date, key, credits, near)


def _judged(
    records: Records, sample: Sample, columns: _Columns, classes: Classes, members: np.ndarray
) -> list[np.ndarray]:
    """Each pair's chance of being a match, of being one if it has no rival, and of possibly so."""
    weighted = members * sample.weights[:, None].astype(np.float32)
    sizes = weighted.sum(axis=0, dtype=float) + 1e-3
    filled = ((sample.levels != EMPTY).astype(np.float32) @ weighted).T / sizes[:, None]
    nearness = sample.is_candidate.astype(np.float32) @ weighted / sizes
    exact, near = (
        classes.rates * (classes.hits * own).sum(axis=2)
        for own in (columns.credits, columns.near_credits)
    )
    # Between two tables, near amounts count for a class that the search for candidates finds.
    agreement = exact + near * nearness[:, None] ** 2 * bool(records.offset)
    worth = (filled + 1e-3) * columns.worth
    shares, loose = (np.average(own, axis=1, weights=worth) for own in (agreement, exact + near))
    # Matches are candidates, unless the entities are too large for the lists.
    good = sizes * (shares > _GOOD)
    crowding = np.clip(2 - good @ nearness / (0.3 * good.sum() + 1e-9), 0, 1) * (
        good.sum() > len(records)
    )
    merits = shares + _FOR_NEARNESS * np.maximum(nearness, crowding)
    is_related = _are_relatives(columns, classes, agreement, filled, sizes * (merits > _NEEDED[-1]))
    rate = sizes @ ((merits > _NEEDED[-1]) & ~is_related) / min(records.sizes)
    is_match = (
        merits > np.interp(np.log(rate + 1e-9), np.log(_MATCH_RATES), _NEEDED)
    ) & ~is_related
    is_open = (
        ~(is_match | is_related)
        & (loose >= _OPEN)
        & (records.offset > 0 and rate > _MATCH_RATES[0])
    )
    likely = members @ is_match * np.maximum(sample.is_candidate, crowding)
    clean = members @ (is_match & (shares > _CLEAN))
    return [np.maximum(likely, clean), members @ is_open, members @ (shares > _POSSIBLE)]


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
    return (is_renamed & ((is_idle.sum(axis=1) > 1) | (2 * sizes @ is_renamed > sizes.sum()))) | (
        is_partly_renamed & (is_idle & columns.is_date).any(axis=1)
    )


def _share_partners(pairs: np.ndarray, is_link: np.ndarray, n: int) -> np.ndarray:
    """Whether both records are linked to the same others. A longer chain could join whole towns."""
    links = pairs[is_link]
    graph = sparse.csr_array(
        (np.ones(links.size, bool), (links.ravel(), links[:, ::-1].ravel())), (n, n)
    )
    (open_,) = np.nonzero(np.diff(graph.indptr)[pairs].min(axis=1) >= _SHARED_PARTNERS)
    shared = np.zeros(len(pairs), bool)
    for part in np.array_split(open_, 1 + len(open_) // 20_000):
        both = graph[pairs[part, 0]].multiply(graph[pairs[part, 1]])
        shared[part] = np.diff(both.indptr) >= _SHARED_PARTNERS
    return shared
