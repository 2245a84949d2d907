"""A distance from the records alone, which answers then improve."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from nearwise.jobs.match.answers import NO_ANSWERS, known_from
from nearwise.jobs.match.candidates import Candidates
from nearwise.jobs.match.distance import USUAL_THRESHOLD, Distance
from nearwise.jobs.match.entities import average_linkage, votes
from nearwise.jobs.match.fellegi_sunter import independent, regressed
from nearwise.jobs.match.identity import Chances, chances_of_matching
from nearwise.jobs.match.records import Records
from nearwise.jobs.match.sampling import Sample, draw_sample
from nearwise.jobs.match.texts import are_retyped, are_texts, guess_matches
from nearwise.jobs.match.training import Trainer

_TEXT_ANCHORS, _ANCHORS = 1000, 3000  # records, whose candidates a distance learns from
_LEAST_WEIGHT = 2000  # of all self-taught pairs together, or few would teach nothing
_REWORDED = 0.25  # Too low a chance for a match, and high enough to be asked about.


class Start(NamedTuple):
    name: str
    distance: Distance
    false_share: float
    """Of the pairs that it accepts, by the chances that it learned from."""

    @property
    def threshold(self) -> float:
        """In log-odds. A self-taught distance errs towards matches already."""
        return USUAL_THRESHOLD if self.distance.ranking is None else 0.0


def learn_unlabelled(records: Records, candidates: Candidates, rng: np.random.RandomState) -> Start:
    sample = draw_sample(records, candidates, rng)
    if not sample.is_candidate.any():
        return Start("Fellegi-Sunter", independent(records, sample, 0 * sample.weights), 0.0)
    by_text, chances = are_texts(records), np.zeros(len(sample.pairs))
    if not by_text or (len(records.columns) > 2 and not records.offset):
        found = chances_of_matching(records, sample, rng)
        if not (by_text or found.are_contested):
            return _by_levels(records, sample, found, rng)
        chances = found.matching
    # Only a weighted sum of all the similarities takes account of words and of rivals.
    rows = np.intersect1d(records.smaller_table(), sample.pairs[sample.is_candidate])
    rows = rng.permutation(rows)[: _TEXT_ANCHORS if by_text else _ANCHORS]
    (lines,) = np.nonzero(sample.is_candidate & np.isin(sample.pairs, rows).any(axis=1))
    if by_text:
        guess = guess_matches(records, candidates, rows, sample.pairs[lines], chances[lines])
        if not guess.are_reworded:
            return _by_slips(records, sample, lines, guess.chances)
        chances[lines] = guess.chances
    both = np.r_[lines, np.flatnonzero(~sample.is_candidate)]
    evidence = independent(
        records, sample.take(both), (chances * sample.is_candidate)[both]
    ).evidence
    trainer = Trainer(records, candidates, evidence, sample.pairs[lines])
    weights = np.full(len(lines), max(0.2, _LEAST_WEIGHT / len(lines)))
    distance = trainer.fit(Distance(evidence, 0.0), trainer.sample, chances[lines], weights)
    scores = trainer.log_odds(distance, trainer.sample)
    return Start("self-training", distance, _false_share(scores, chances[lines], weights))


def _by_levels(
    records: Records, sample: Sample, found: Chances, rng: np.random.RandomState
) -> Start:
    """It learns from the classes, and then again with what the resulting entities add to them."""
    lines, thin = sample.thinned(found.merits, rng)
    chances = found.matching[lines]
    distance = regressed(records, thin, chances)
    if sample.weights[0] < 1.5:  # Otherwise the sample holds too little of each entity.
        scores = distance.prior + sample.sum_of(distance.evidence)
        leads = votes(scores, USUAL_THRESHOLD, distance.prior)
        entities = average_linkage(sample.pairs, leads, known_from(NO_ANSWERS, len(records)))
        chances = (chances + np.equal(*entities[thin.pairs.T])) / 2
        distance = regressed(records, thin, chances)
    return _start(distance, thin)


def _by_slips(records: Records, sample: Sample, lines: np.ndarray, guessed: np.ndarray) -> Start:
    """Only retyped records match. The pairs in `lines` stand for all the other candidates."""
    is_retyped = are_retyped(records, sample)
    chances, weights = np.zeros(len(sample.pairs)), sample.weights * ~sample.is_candidate
    chances[lines] = _REWORDED * guessed
    weights[lines] = sample.weights @ sample.is_candidate / len(lines)
    chances[is_retyped], weights[is_retyped] = 1, sample.weights[is_retyped]
    (kept,) = np.nonzero(weights)
    sample = sample._replace(weights=weights).take(kept)
    return _start(regressed(records, sample, chances[kept]), sample)


def _start(distance: Distance, sample: Sample) -> Start:
    scores = distance.prior + sample.sum_of(distance.evidence)
    return Start("Fellegi-Sunter", distance, _false_share(scores, expit(scores), sample.weights))


def _false_share(scores: np.ndarray, chances: np.ndarray, weights: np.ndarray) -> float:
    accepted = weights * (scores >= USUAL_THRESHOLD)
    return float(accepted @ (1 - chances) / max(accepted.sum(), 1))
