"""Fit a distance's weights to judged pairs by logistic regression."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar

from nearwise.engine.blocks.runners import map_blocks
from nearwise.jobs.match.candidates import Candidates
from nearwise.jobs.match.distance import (
    LEVEL_SCALE,
    N_MARGINS,
    Distance,
    Rivals,
    Weights,
    features,
    ordered,
    unshared_words,
    words_of,
)
from nearwise.jobs.match.examples import NO_GUESSES, Guesses
from nearwise.jobs.match.records import Records
from nearwise.jobs.match.regression import log_loss, logistic

# Answers may scale down the start's log-odds, but not for free, and never to nothing.
_TEMPER_PENALTY, _LEAST_FACTOR = 5.0, 0.1
_FEWEST_WITH_WORD = 3  # pairs. With fewer, a word's weight would only memorise them.


class Method(NamedTuple):
    name: str
    is_taught: bool = True
    with_words: bool = False
    is_cautious: bool = False
    """As in `Guesses.weights`."""


WEIGHTED = Method("weighted similarities")
CAUTIOUS = Method("weighted similarities, near the start", is_cautious=True)
WITH_WORDS = Method("weighted similarities and words", with_words=True)


class Sample(NamedTuple):
    """Pairs that a fit learns from or is judged on."""

    pairs: np.ndarray
    values: np.ndarray
    words: sparse.csr_array
    """Which of all the tables' words only one record has."""

    def take(self, kept: np.ndarray) -> "Sample":
        return Sample(self.pairs[kept], self.values[kept], self.words[kept])

    def join(self, other: "Sample") -> "Sample":
        pairs, values = np.vstack([self.pairs, other.pairs]), np.vstack([self.values, other.values])
        return Sample(pairs, values, sparse.vstack([self.words, other.words], format="csr"))


class Trainer:
    """It holds the features of all the rivals of some pairs, so that each fit is quick."""

    def __init__(
        self,
        records: Records,
        candidates: Candidates,
        evidence: np.ndarray,
        pairs: np.ndarray,
        guesses: Guesses = NO_GUESSES,
    ) -> None:
        self._records, self._evidence, self._guesses = records, evidence, guesses
        self._candidates = candidates
        rows = np.union1d(pairs, guesses.pairs)
        listed = candidates.pairs(rows)
        self._rivals, self._listed = Rivals(candidates, rows, listed), self._features(listed)
        self._signs = features(records, evidence, pairs[:0]).signs
        self._all_signs = np.append(self._signs, np.ones(2 * N_MARGINS))
        self.sample, self._guessed = self._sample(pairs), self._sample(guesses.pairs)

    def about(self, pairs: np.ndarray) -> "Trainer":
        """One that can score these pairs."""
        return Trainer(self._records, self._candidates, self._evidence, pairs)

    def _sample(self, pairs: np.ndarray) -> Sample:
        words = words_of(self._records)[pairs.T.ravel()]
        words.sum_duplicates()
        ends = np.arange(pairs.size).reshape(2, -1).T
        return Sample(pairs, self._features(pairs), unshared_words(words, ends))

    def _features(self, pairs: np.ndarray) -> np.ndarray:
        return map_blocks(partial(_values, self._records, self._evidence), pairs)

    def fit(
        self,
        start: Distance,
        sample: Sample,
        same: np.ndarray,
        weights: np.ndarray,
        method: Method = WEIGHTED,
        *,
        all_sides: bool = True,
    ) -> Distance:
        """The penalty pulls towards `start`, so that a few answers change it only a little.

        If `start` has weights for words, they stay, and no others are learned.
        """
        start = self._weighted(start)
        standing_in = self._guesses.weights(same, weights, method.is_cautious)
        if standing_in.any():
            (kept,) = np.nonzero(standing_in)
            sample = sample.join(self._guessed.take(kept))
            same = np.append(same, self._guesses.same[kept])
            weights = np.append(weights, standing_in[kept])
            weights *= ~self._are_exceptions(start, sample, same, weights)
        first, start = start, self._tempered(start, sample, same, weights)
        assert start.ranking is not None
        ranking = logistic(sample.values, same, weights, start.ranking, self._signs)[0]
        counts = np.bincount(sample.words[weights > 0].indices)
        adds_words = method.with_words and not len(start.vocabulary)
        known = np.flatnonzero((counts >= _FEWEST_WITH_WORD) & adds_words)
        fitted, signs = list(start.weights), self._all_signs
        for sides in range(0 if all_sides else 2, 3):
            X = np.hstack([sample.values, self._margins(ranking, sample, sides)])
            centre, offsets = start.weights[sides].dense, self._by_words(start, sample, sides)
            dense, words = logistic(
                X, same, weights, centre, signs, sample.words[:, known], offsets
            )
            words = np.append(start.weights[sides].words, words)
            fitted[sides] = Weights(dense[: len(ranking)], dense[len(ranking) :], words)
        if method.is_cautious:  # Only half of the way is kept.
            fitted = [
                Weights(*((new + old) / 2 for new, old in zip(*both, strict=True)))
                for both in zip(fitted, first.weights, strict=True)
            ]
        vocabulary = np.append(start.vocabulary, self._records.word_keys[known])
        return start._replace(ranking=ranking, weights=tuple(fitted), vocabulary=vocabulary)

    def cosine(self, threshold: float, slope: float) -> Distance:
        """The plain cosine as a distance, whose log-odds are 0 at this `threshold`."""
        columns = features(self._records, self._evidence, self.sample.pairs[:0]).columns
        ranking = np.zeros(len(columns))
        # The first measure of the whole record is its cosine.
        ranking[0], ranking[np.argmax(columns == len(self._evidence))] = -slope * threshold, slope
        weights = Weights(ranking, np.zeros(2 * N_MARGINS), np.empty(0))
        return Distance(self._evidence, 0.0, ranking, (weights,) * 3)

    def log_odds(self, distance: Distance, sample: Sample) -> np.ndarray:
        """With the rivals of both records."""
        distance = self._weighted(distance)
        assert distance.ranking is not None
        measures, margins, _ = distance.weights[2]
        scores = sample.values @ measures + self._by_words(distance, sample, 2)
        return scores + self._margins(distance.ranking, sample, 2) @ margins

    def _by_words(self, distance: Distance, sample: Sample, sides: int) -> np.ndarray:
        """What the words of the distance's vocabulary add to each pair's log-odds."""
        keys = self._records.word_keys, distance.vocabulary
        _, here, there = np.intersect1d(*keys, assume_unique=True, return_indices=True)
        return sample.words[:, here] @ distance.weights[sides].words[there]

    def _margins(self, ranking: np.ndarray, sample: Sample, sides: int) -> np.ndarray:
        ranking = ranking.astype(np.float32)
        listed, ranks = self._listed @ ranking, sample.values @ ranking
        pairs, is_one_table = sample.pairs, not self._records.offset
        if is_one_table and sides == 1:  # Either record might be the new one.
            pairs = np.where(pairs.sum(axis=1, keepdims=True) % 2, pairs, pairs[:, ::-1])
        margins = self._rivals.margins(listed, pairs, ranks, sides)
        return ordered(margins, is_one_table and sides == 2)

    def _are_exceptions(
        self, start: Distance, sample: Sample, same: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Those that even a fit to them gets wrong. Among few answers, one would spoil the rest."""
        start = self._tempered(start, sample, same, weights)
        assert start.ranking is not None
        X = np.hstack([sample.values, self._margins(start.ranking, sample, 2)])
        centre, offsets = start.weights[2].dense, self._by_words(start, sample, 2)
        dense = logistic(X, same, weights, centre, self._all_signs, offsets=offsets)[0]
        return (X @ dense + offsets > 0) != same

    def _tempered(
        self, start: Distance, sample: Sample, same: np.ndarray, weights: np.ndarray
    ) -> Distance:
        """Less sure, if answers contradict it. Else a sure mistake would take many to undo."""
        scores = self.log_odds(start, sample)

        def loss(factor: float) -> float:
            return log_loss(factor * scores, same, weights) + _TEMPER_PENALTY * (1 - factor) ** 2

        return start.scaled(minimize_scalar(loss, bounds=(_LEAST_FACTOR, 1)).x)

    def _weighted(self, distance: Distance) -> Distance:
        """The same distance, with weights if it has none."""
        if distance.ranking is not None:
            return distance
        ranking = np.zeros(len(self._signs))
        ranking[0], ranking[1 : 1 + len(distance.evidence)] = distance.prior, LEVEL_SCALE
        weights = Weights(ranking, np.zeros(2 * N_MARGINS), np.empty(0))
        return distance._replace(ranking=ranking, weights=(weights,) * 3)


def _values(records: Records, evidence: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return features(records, evidence, pairs).values
