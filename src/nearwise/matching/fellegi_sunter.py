"""Fellegi and Sunter's (1969) model of all pairs, of which only candidates can match, by EM."""

from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from nearwise.matching.distance import Distance
from nearwise.matching.records import Records
from nearwise.matching.regression import logistic
from nearwise.matching.similarities import ELSEWHERE, EMPTY, EQUAL, N_LEVELS, SIMILAR, equal_levels
from nearwise.notices import warn

_STEPS = 25
# Imagined pairs at each level, and last those that are equal, which a small table leans on.
_USUAL_MATCHES = np.array([0, 0.4, 0.2, 0.2, 0.3, 0.4, 0.5, 3])
_USUAL_OTHERS = np.array([0, 45, 3, 0.2, 0.8, 0.3, 0.2, 0.5])
_SELDOM, _MOSTLY = 0.15, 0.6
_MOST_REGRESSED = 30_000  # pairs


class Sample(NamedTuple):
    """A sample of pairs."""

    levels: np.ndarray
    """A line for each column."""
    scale: float
    """How many pairs each of them stands for."""

    def tally(self, weights: np.ndarray | None = None) -> np.ndarray:
        return np.array([np.bincount(line, weights, N_LEVELS) for line in self.levels])

    def log_odds(self, distance: Distance) -> np.ndarray:
        return distance.prior + np.take_along_axis(distance.evidence, self.levels, 1).sum(axis=0)


class Model:
    def __init__(self, records: Records, candidates: Sample, others: Sample) -> None:
        """`others` are random pairs that are no candidates."""
        self._records, self._candidates, self._others = records, candidates, others
        self._n_pairs = sum(pairs.scale * pairs.levels.shape[1] for pairs in (candidates, others))
        # The levels of equal values are as common among matches as those values are among rows.
        levels = (equal_levels(own.counts[own.places[own.places > 0]]) for own in records.values)
        steps = np.array([np.bincount(own, minlength=N_LEVELS)[EQUAL:] for own in levels])
        self._is_met = steps > 0
        steps = (steps + 1e-9) / (steps + 1e-9).sum(axis=1, keepdims=True)
        self._usual_matches, usual = (
            np.hstack([np.tile(counts[:EQUAL], (len(steps), 1)), counts[EQUAL] * steps])
            for counts in (_USUAL_MATCHES, _USUAL_OTHERS)
        )
        self._other_counts = usual + others.scale * (others.tally() + 0.5)

    def estimate(self, pairs: Sample, chances: np.ndarray) -> Distance:
        """From the chance that each of some candidates is a match."""
        matches = self._usual_matches + pairs.tally(chances)
        others = self._other_counts + pairs.scale * pairs.tally(1 - chances)
        m, u = (own[:, 1:] / own[:, 1:].sum(axis=1, keepdims=True) for own in (matches, others))
        prior = np.log((pairs.scale * chances.sum() + 0.5) / (self._n_pairs + 1))
        return self._distance(np.insert(np.log(m / u), EMPTY, 0, axis=1), prior)

    def _distance(self, evidence: np.ndarray, prior: float) -> Distance:
        """Equal values never speak against a match. A level that no value had takes the last's."""
        equal = evidence[:, EQUAL:].clip(0)
        for step in range(1, equal.shape[1]):
            unmet = ~self._is_met[:, step]
            equal[unmet, step] = (equal[unmet, step - 1] - np.log(4)).clip(0)
        equal[:, 0] = np.where(self._is_met[:, 0], equal[:, 0], equal.max(axis=1))
        evidence = np.hstack([evidence[:, :EQUAL], equal]).astype(np.float32)
        return Distance(evidence, float(prior), prior_falls=True)

    def fit(self, chances: np.ndarray) -> tuple[Distance, np.ndarray]:
        """From a first guess of each candidate's chance to a distance, and the last chances."""
        for _ in range(_STEPS):
            distance = self.estimate(self._candidates, chances)
            chances = expit(self._candidates.log_odds(distance))
        return distance, chances

    def without_relatives(self, distance: Distance, chances: np.ndarray) -> Distance:
        """A household or a town agrees in several columns at once, which EM takes for a match.

        They show as a class of their own among the matches. If there is one, the evidence is
        fitted again by logistic regression, which does not take the columns to be independent.
        """
        levels, columns = self._candidates.levels, self._records.columns
        # Full names that share only the surname are similar, and do not agree.
        agree = ((levels >= ELSEWHERE) & (levels != SIMILAR)).T
        differ = (levels != EMPTY).T & ~agree
        is_date, kept = np.array([column.kind == "date" for column in columns]), chances
        for _ in range(3):
            if (shares := _closer_class(agree, differ, kept, is_date)) is None:
                break
            kept = kept * shares
        is_idle = _agreement(agree, differ, kept) < _SELDOM
        # With no true matches to set them against, only a table's first name can give them away.
        first = next((place for place, column in enumerate(columns) if column.kind == "name"), None)
        if first is not None and is_idle[first] and is_idle.sum() > 1:
            idle = ", ".join(repr(column.label) for column in compress(columns, is_idle))
            warn(
                f"Many records agree in some columns but nearly never in {idle}. They were treated "
                "as different entities, such as relatives or neighbours. If they are matches, "
                "leave those columns out."
            )
            kept = kept * (agree[:, is_idle].sum(axis=1) > differ[:, is_idle].sum(axis=1))
        return distance if kept is chances else self._regressed(kept)

    def _regressed(self, chances: np.ndarray) -> Distance:
        start, parts = self.estimate(self._candidates, chances), []
        for pairs, own in (self._candidates, chances), (self._others, None):
            every = 1 + pairs.levels.shape[1] // _MOST_REGRESSED
            levels = pairs.levels[:, ::every].T
            same = np.zeros(len(levels)) if own is None else own[::every]
            parts.append((levels, same, np.full(len(levels), pairs.scale * every)))
        levels, same, weights = map(np.concatenate, zip(*parts, strict=True))
        X = (levels[:, :, None] == np.arange(1, N_LEVELS)).reshape(len(levels), -1)
        X = np.insert(X.astype(np.float32), 0, 1, axis=1)
        centre = np.append(start.prior, start.evidence[:, 1:]).astype(float)
        fitted = logistic(X, same, weights / weights.min(), centre, np.zeros(len(centre)))[0]
        evidence = np.insert(fitted[1:].reshape(levels.shape[1], -1), EMPTY, 0, axis=1)
        return self._distance(evidence, fitted[0])


def _agreement(agree: np.ndarray, differ: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each column, how often filled cells agree."""
    return (weights @ agree + 1) / (weights @ (agree | differ) + 2)


def _closer_class(
    agree: np.ndarray, differ: np.ndarray, chances: np.ndarray, is_date: np.ndarray
) -> np.ndarray | None:
    """Each pair's chance of being in it, if the other class seldom agrees where this one does.

    One such column is not enough, since any column is sometimes wrong. Nor is a class that agrees
    on a date, as people who have moved do.
    """
    (likely,) = np.nonzero(chances > 0.05)
    likely = likely[:: 1 + len(likely) // _MOST_REGRESSED]
    own, weights = (agree[likely], differ[likely]), chances[likely]
    faults = own[1].sum(axis=1)
    for most in np.unique(faults)[:-1][:6]:
        shares = (faults <= most).astype(float)
        for _ in range(15):
            near, far = (_agreement(*own, weights * part) for part in (shares, 1 - shares))
            odds = np.log((weights @ shares + 1) / (weights @ (1 - shares) + 1))
            if_agreeing, if_not = np.log(near / far), np.log((1 - near) / (1 - far))
            shares = expit(odds + own[0] @ if_agreeing + own[1] @ if_not)
        if ((near > _MOSTLY) & (far < _SELDOM)).sum() > 1 and not (far[is_date] > _MOSTLY).any():
            return expit(odds + agree @ if_agreeing + differ @ if_not)
    return None
