"""Scores for pairs of records, by distances that were fitted without either of their entities."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from nearwise.jobs.match.answers import Known
from nearwise.jobs.match.distance import Distance
from nearwise.jobs.match.examples import Examples
from nearwise.jobs.match.training import Method, Trainer
from nearwise.judge.race import NO_TIME, Race
from nearwise.supervise.row_info import RowInfo
from nearwise.supervise.sampling import linked_groups
from nearwise.supervise.validation import N_FOLDS

_WORDS_END = 0.5  # of the time budget. Words cost most, so they are given up first.
_EARLIER = 0.7  # of the answers, by time, which teach. The later ones test.


class Folds(NamedTuple):
    """The first two are for each record."""

    units: np.ndarray
    """A unit is an entity, or a group with its entities."""
    numbers: np.ndarray
    by_time: bool
    """If so, only the later of two folds is held out."""


class HeldOut(NamedTuple):
    scores: dict[Method, np.ndarray]
    """NaN for a pair that was never held out."""
    is_held: np.ndarray
    """For each record, whether its fold has had its turn with all the others that have."""


def folds_of(known: Known, info: RowInfo, judged: np.ndarray, rng: np.random.RandomState) -> Folds:
    n, links = len(known.entities), [known.links]
    if info.groups is not None:
        groups = pd.factorize(info.groups)[0]
        links.append(np.column_stack([np.arange(len(groups)), n + groups]))
    units = pd.factorize(linked_groups(np.vstack(links), 2 * n + 1)[:n])[0]
    if info.times is None:
        return Folds(units, rng.permutation(units.max() + 1)[units] % N_FOLDS, by_time=False)
    # A record of `to` has no time, and goes by those that it was judged against.
    times = info.times[np.where(judged < len(info.times), judged, judged[:, :1])]
    totals, counts = (np.bincount(units[judged].ravel(), own, n) for own in (times.ravel(), None))
    means = np.where(counts > 0, totals / counts.clip(1), np.inf)[units]
    return Folds(units, (means >= np.quantile(means[judged], _EARLIER)).astype(int), by_time=True)


def held_out_scores(
    trainer: Trainer,
    start: Distance,
    examples: Examples,
    methods: list[Method],
    pairs: np.ndarray,
    folds: Folds,
    race: Race,
) -> HeldOut:
    """A pair's records may be in two folds, so the folds are held out two at a time."""
    splits = [(1, 1)] if folds.by_time else sorted(combinations(range(N_FOLDS), 2), key=max)
    # A split keeps fewer of the pairs between two units than of those within one.
    between = 1 if folds.by_time else N_FOLDS / 2
    weights = examples.taught * np.where(np.equal(*folds.units[examples.pairs.T]), 1, between)
    scores = {method: np.full(len(pairs), np.nan) for method in methods}
    tester, is_done = trainer.about(pairs), np.zeros(N_FOLDS, bool)
    for number, split in enumerate(splits):
        if number and split[0] == 0 and race.budget.is_past(race.ends):
            break
        is_held, is_done[list(split)] = np.isin(folds.numbers, split), True
        (train,) = np.nonzero(~is_held[examples.pairs].any(axis=1) & (weights > 0))
        (held,) = np.nonzero(is_held[pairs].all(axis=1) & np.isnan(scores[methods[0]]))
        taught = trainer.sample.take(train), examples.same[train], weights[train]
        for method in list(scores):
            if method.with_words and race.budget.is_past(_WORDS_END):
                race.skipped[method.name] = NO_TIME
                del scores[method]
                continue
            distance = trainer.fit(start, *taught, method, all_sides=False) if len(train) else start
            scores[method][held] = tester.log_odds(distance, tester.sample.take(held))
    return HeldOut(scores, is_done[folds.numbers])
