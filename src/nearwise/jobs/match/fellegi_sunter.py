"""Fellegi and Sunter's (1969) evidence for each column and level, from the pairs' chances."""

import numpy as np
from scipy import sparse

from nearwise.jobs.match.classes import as_shares, usual_hits
from nearwise.jobs.match.distance import Distance
from nearwise.jobs.match.records import Records
from nearwise.jobs.match.regression import newton
from nearwise.jobs.match.sampling import Sample
from nearwise.jobs.match.similarities import (
    CLOSE,
    EQUALS,
    FAINT,
    N_LEVELS,
    RENUMBERED,
    SIMILAR,
    UNLIKE,
    are_equal,
)

# A small table leans on imagined pairs: matches with this share of misses, and strangers.
_IMAGINED_MATCHES, _MISSES, _IMAGINED_OTHERS = 5, 0.1, {UNLIKE: 45, FAINT: 3}
_LEAST_MINOR_WEIGHT, _MOST_OF_ONE_PAIR = 0.01, 0.002
_IS_EQUAL = are_equal(np.arange(N_LEVELS))


def independent(records: Records, sample: Sample, chances: np.ndarray) -> Distance:
    """As if the columns were independent."""
    hits, weights = usual_hits(records), sample.weights
    others = sample.tally(weights * (1 - chances))
    others[:, list(_IMAGINED_OTHERS)] += list(_IMAGINED_OTHERS.values())
    u = as_shares(others + 0.2 + hits / 2)
    imagined = _IMAGINED_MATCHES * ((1 - _MISSES) * hits + _MISSES * u)
    m = as_shares(sample.tally(weights * chances) + imagined)
    evidence, is_met = np.log((m + 1e-12) / (u + 1e-12)), hits[:, EQUALS] > 1e-5
    # No level says more than equal values do, and one that no pair showed says less.
    best = (evidence[:, EQUALS] * is_met).max(axis=1, keepdims=True).clip(0)
    is_seen = (sample.tally(weights) > 0) | _IS_EQUAL
    evidence = np.minimum(evidence, np.where(is_seen, best, best / 2))
    evidence[~is_seen[:, RENUMBERED], RENUMBERED] = 0
    prior = np.log((weights @ chances + 0.5) / (weights @ (1 - chances) + 1))
    return _distance(evidence, prior, is_met)


def regressed(records: Records, sample: Sample, chances: np.ndarray) -> Distance:
    """By logistic regression, so that columns which say the same count once.

    The minor columns of a wide table share one weight.
    """
    # A random pair stands for very many. If it happens to match, it must not outweigh the rest.
    chances = np.minimum(
        chances, max(2, _MOST_OF_ONE_PAIR * sample.weights @ chances) / sample.weights
    )
    start = independent(records, sample, chances)
    is_minor = np.array([column.is_minor for column in records.columns])
    major = sample._replace(levels=sample.levels[~is_minor]).one_hot()
    minor = sample.sum_of(start.evidence * is_minor[:, None])
    steps, floors, d = *_steps(), np.count_nonzero(~is_minor)
    parts = (
        np.column_stack([np.ones(len(minor)), minor]),
        major @ sparse.block_diag([sparse.csr_array(steps)] * d, "csr"),
    )
    own = np.maximum(np.linalg.solve(steps[1:], start.evidence[~is_minor, 1:].T).T, floors)
    centre = np.r_[start.prior, _LEAST_MINOR_WEIGHT, own.ravel()]
    lowest = np.r_[-np.inf, _LEAST_MINOR_WEIGHT, np.tile(floors, d)]
    fitted = newton(sparse.hstack(parts, format="csr"), chances, sample.weights, centre, lowest)
    evidence = start.evidence * fitted[1]
    evidence[~is_minor] = fitted[2:].reshape(d, -1) @ steps.T
    return _distance(evidence, fitted[0], usual_hits(records)[:, EQUALS] > 1e-5)


def _steps() -> tuple[np.ndarray, np.ndarray]:
    """The matrix from a column's steps to its evidence, and the least that each step may be.

    So a difference never speaks for a match, and closer or rarer values never say less.
    """
    steps, floors = np.eye(N_LEVELS), np.full(N_LEVELS, -np.inf)
    for rising in np.array([UNLIKE, FAINT, SIMILAR, CLOSE]), np.flatnonzero(_IS_EQUAL)[::-1]:
        steps[np.ix_(rising, rising)], floors[rising] = np.tri(len(rising)), 0
    steps[:, UNLIKE] *= -1
    return steps[:, 1:], floors[1:]


def _distance(evidence: np.ndarray, prior: float, is_met: np.ndarray) -> Distance:
    """Equal values never speak against a match. A level that no value had takes the last's."""
    equal = evidence[:, EQUALS].clip(0)
    for step in range(1, equal.shape[1]):
        unmet = ~is_met[:, step]
        equal[unmet, step] = (equal[unmet, step - 1] - np.log(4)).clip(0)
    equal[:, 0] = np.where(is_met[:, 0], equal[:, 0], (equal * is_met).max(axis=1))
    evidence = evidence.astype(np.float32)
    evidence[:, EQUALS] = equal
    return Distance(evidence, float(prior), prior_falls=True)
