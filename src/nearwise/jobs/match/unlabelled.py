"""A distance from the records alone, which answers then improve.

Latent classes, or the wording of a text, give each pair of a sample its chance of matching. From
those come Fellegi and Sunter's (1969) match weights: the evidence of each column at each level.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from nearwise.jobs.match.answers import NO_ANSWERS, known_from
from nearwise.jobs.match.candidates import Candidates
from nearwise.jobs.match.distance import USUAL_THRESHOLD, Distance
from nearwise.jobs.match.entities import average_linkage, votes
from nearwise.jobs.match.latent_classes import Chances, as_shares, chances_of_matching, usual_hits
from nearwise.jobs.match.records import Records
from nearwise.jobs.match.regression import newton
from nearwise.jobs.match.sampling import Sample, draw_sample
from nearwise.jobs.match.similarities import N_LEVELS, Level, are_equal
from nearwise.jobs.match.texts import are_retyped, are_texts, guess_matches
from nearwise.jobs.match.training import Trainer

_TEXT_ANCHORS, _ANCHORS = 1000, 3000  # records, whose candidates a distance learns from
_LEAST_WEIGHT = 2000  # of all self-taught pairs together, or few would teach nothing
_REWORDED = 0.25  # Too low a chance for a match, and high enough to be asked about.

# A small table leans on imagined pairs: matches with this share of misses, and strangers.
_IMAGINED_MATCHES, _MISSES, _IMAGINED_OTHERS = 5, 0.1, {Level.UNLIKE: 45, Level.FAINT: 3}
_LEAST_MINOR_WEIGHT = 0.01  # Above 0, so that the minor columns always break ties.
_MOST_OF_ONE_PAIR = 0.002  # The share of all matches that one pair of a sample may stand for.
_MET = 1e-5  # A level of equality with a lower share of hits is one that no value has.
_IS_EQUAL = are_equal(np.arange(N_LEVELS))


class Start(NamedTuple):
    name: str
    distance: Distance
    false_share: float
    """Of the pairs that it accepts, by the chances that it learned from."""
    saved_threshold: float | None = None
    """That of a fitted matcher, if the start is its distance."""

    @property
    def threshold(self) -> float:
        """In log-odds. A self-taught distance errs towards matches already."""
        if self.saved_threshold is not None:
            return self.saved_threshold
        return USUAL_THRESHOLD if self.distance.ranking is None else 0.0


def learn_unlabelled(records: Records, candidates: Candidates, rng: np.random.RandomState) -> Start:
    sample = draw_sample(records, candidates, rng)
    if not sample.is_candidate.any():
        return Start("Fellegi-Sunter", _independent(records, sample, 0 * sample.weights), 0.0)
    by_text, chances = are_texts(records), np.zeros(len(sample.pairs))
    if not by_text or (len(records.columns) > 2 and not records.are_across):
        found = chances_of_matching(records, sample, rng)
        if not (by_text or found.are_contested):
            return _by_levels(records, sample, found, rng)
        chances = found.matching
    # Only a weighted sum of all the similarities takes account of words and of rivals.
    rows = np.intersect1d(records.smaller_table(), sample.pairs[sample.is_candidate])
    rows = rng.permutation(rows)[: _TEXT_ANCHORS if by_text else _ANCHORS]
    (taught,) = np.nonzero(sample.is_candidate & np.isin(sample.pairs, rows).any(axis=1))
    if by_text:
        guess = guess_matches(records, candidates, rows, sample.pairs[taught], chances[taught])
        if not guess.are_reworded:
            return _by_slips(records, sample, taught, guess.chances)
        chances[taught] = guess.chances
    both = np.r_[taught, np.flatnonzero(~sample.is_candidate)]
    matching = (chances * sample.is_candidate)[both]
    evidence = _independent(records, sample.take(both), matching).evidence
    trainer = Trainer(records, candidates, evidence, sample.pairs[taught])
    weights = np.full(len(taught), max(0.2, _LEAST_WEIGHT / len(taught)))
    distance = trainer.fit(Distance(evidence, 0.0), trainer.sample, chances[taught], weights)
    scores = trainer.log_odds(distance, trainer.sample)
    return Start("self-training", distance, _false_share(scores, chances[taught], weights))


def _by_levels(
    records: Records, sample: Sample, found: Chances, rng: np.random.RandomState
) -> Start:
    """It learns from the classes, and then again with what the resulting entities add to them."""
    kept, thin = sample.thinned(found.to_stay, rng)
    chances = found.matching[kept]
    distance = _regressed(records, thin, chances)
    if sample.weights[0] < 1.5:  # Otherwise the sample holds too little of each entity.
        scores = distance.prior + sample.sum_of(distance.evidence)
        leads = votes(scores, USUAL_THRESHOLD, distance.prior)
        entities = average_linkage(sample.pairs, leads, known_from(NO_ANSWERS, len(records)))
        chances = (chances + np.equal(*entities[thin.pairs.T])) / 2
        distance = _regressed(records, thin, chances)
    return _start(distance, thin)


def _by_slips(records: Records, sample: Sample, taught: np.ndarray, guessed: np.ndarray) -> Start:
    """Only retyped records match. The pairs in `taught` stand for all the other candidates."""
    is_retyped = are_retyped(records, sample)
    chances, weights = np.zeros(len(sample.pairs)), sample.weights * ~sample.is_candidate
    chances[taught] = _REWORDED * guessed
    weights[taught] = sample.weights @ sample.is_candidate / len(taught)
    chances[is_retyped], weights[is_retyped] = 1, sample.weights[is_retyped]
    (kept,) = np.nonzero(weights)
    sample = sample._replace(weights=weights).take(kept)
    return _start(_regressed(records, sample, chances[kept]), sample)


def _start(distance: Distance, sample: Sample) -> Start:
    scores = distance.prior + sample.sum_of(distance.evidence)
    return Start("Fellegi-Sunter", distance, _false_share(scores, expit(scores), sample.weights))


def _false_share(scores: np.ndarray, chances: np.ndarray, weights: np.ndarray) -> float:
    accepted = weights * (scores >= USUAL_THRESHOLD)
    return float(accepted @ (1 - chances) / max(accepted.sum(), 1))


def _independent(records: Records, sample: Sample, chances: np.ndarray) -> Distance:
    """As if the columns were independent.

    In the field's letters, `m` and `u` are how often matches and other pairs show each level.
    """
    hits, weights = usual_hits(records), sample.weights
    others = sample.tally(weights * (1 - chances))
    others[:, list(_IMAGINED_OTHERS)] += list(_IMAGINED_OTHERS.values())
    u = as_shares(others + 0.2 + hits / 2)
    imagined = _IMAGINED_MATCHES * ((1 - _MISSES) * hits + _MISSES * u)
    m = as_shares(sample.tally(weights * chances) + imagined)
    evidence, is_met = np.log((m + 1e-12) / (u + 1e-12)), hits[:, Level.EQUALS] > _MET
    # No level says more than equal values do, and one that no pair showed says less.
    best = (evidence[:, Level.EQUALS] * is_met).max(axis=1, keepdims=True).clip(0)
    is_seen = (sample.tally(weights) > 0) | _IS_EQUAL
    evidence = np.minimum(evidence, np.where(is_seen, best, best / 2))
    evidence[~is_seen[:, Level.RENUMBERED], Level.RENUMBERED] = 0
    prior = np.log((weights @ chances + 0.5) / (weights @ (1 - chances) + 1))
    return _distance(evidence, prior, is_met)


def _regressed(records: Records, sample: Sample, chances: np.ndarray) -> Distance:
    """By logistic regression, so that columns which say the same count once.

    The minor columns of a wide table share one weight.
    """
    # A random pair stands for very many. If it happens to match, it must not outweigh the rest.
    most = max(2, _MOST_OF_ONE_PAIR * sample.weights @ chances)
    chances = np.minimum(chances, most / sample.weights)
    matching = chances * sample.weights
    sample, patterns = sample.by_pattern()
    chances = np.bincount(patterns, matching) / sample.weights
    start = _independent(records, sample, chances)
    is_minor = np.array([column.is_minor for column in records.columns])
    major = sample._replace(levels=sample.levels[~is_minor]).one_hot()
    minor = sample.sum_of(start.evidence * is_minor[:, None])
    steps, floors, d = *_steps(), np.count_nonzero(~is_minor)
    by_step = major @ sparse.block_diag([sparse.csr_array(steps)] * d, "csr")
    X = sparse.hstack([np.column_stack([np.ones(len(minor)), minor]), by_step], format="csr")
    first = np.maximum(np.linalg.solve(steps[1:], start.evidence[~is_minor, 1:].T).T, floors)
    centre = np.r_[start.prior, _LEAST_MINOR_WEIGHT, first.ravel()]
    lowest = np.r_[-np.inf, _LEAST_MINOR_WEIGHT, np.tile(floors, d)]
    fitted = newton(X, chances, sample.weights, centre, lowest)
    evidence = start.evidence * fitted[1]
    evidence[~is_minor] = fitted[2:].reshape(d, -1) @ steps.T
    return _distance(evidence, fitted[0], usual_hits(records)[:, Level.EQUALS] > _MET)


def _steps() -> tuple[np.ndarray, np.ndarray]:
    """The matrix from a column's steps to its evidence, and the least that each step may be.

    So a difference never speaks for a match, and closer or rarer values never say less.
    """
    steps, floors = np.eye(N_LEVELS), np.full(N_LEVELS, -np.inf)
    grades = np.array([Level.UNLIKE, Level.FAINT, Level.SIMILAR, Level.CLOSE])
    for rising in grades, np.flatnonzero(_IS_EQUAL)[::-1]:
        steps[np.ix_(rising, rising)], floors[rising] = np.tri(len(rising)), 0
    steps[:, Level.UNLIKE] *= -1
    return steps[:, 1:], floors[1:]


def _distance(evidence: np.ndarray, prior: float, is_met: np.ndarray) -> Distance:
    """Equal values never speak against a match. A level that no value had takes the last's."""
    equal = evidence[:, Level.EQUALS].clip(0)
    for step in range(1, equal.shape[1]):
        unmet = ~is_met[:, step]
        # Each level holds values that are four times as common as the last's.
        equal[unmet, step] = (equal[unmet, step - 1] - np.log(4)).clip(0)
    equal[:, 0] = np.where(is_met[:, 0], equal[:, 0], (equal * is_met).max(axis=1))
    evidence = evidence.astype(np.float32)
    evidence[:, Level.EQUALS] = equal
    return Distance(evidence, float(prior), prior_falls=True)
