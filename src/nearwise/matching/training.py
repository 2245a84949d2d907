"""Fit a distance's weights to judged pairs by logistic regression."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, minimize, minimize_scalar
from scipy.special import expit

from nearwise.matching.candidates import Candidates
from nearwise.matching.distance import (
    BLOCK,
    LEVEL_SCALE,
    Distance,
    Weights,
    features,
    ordered,
    unshared_words,
    words_of,
)
from nearwise.matching.records import Records
from nearwise.matching.rivals import N_MARGINS, Rivals
from nearwise.matching.sharing import map_blocks

_PENALTY, _WORD_PENALTY, _TEMPER_PENALTY = 0.4, 3.0, 5.0
_LEAST_FACTOR = 0.1
_FEWEST_WITH_WORD = 3  # pairs
USUAL_THRESHOLD = -0.5
"""In log-odds, until there are answers enough to choose one. F1 peaks at a probability of half
its own best value (Lipton et al. 2014), which is below even odds."""


class Sample(NamedTuple):
    """Pairs that a fit learns from or is judged on."""

    pairs: np.ndarray
    values: np.ndarray
    words: sparse.csr_array
    """Which of all the tables' words only one record has."""

    def take(self, lines: np.ndarray) -> "Sample":
        return Sample(self.pairs[lines], self.values[lines], self.words[lines])


class Trainer:
    """It holds the features of all the rivals of some pairs, so that each fit is quick."""

    def __init__(
        self, records: Records, candidates: Candidates, evidence: np.ndarray, pairs: np.ndarray
    ) -> None:
        self._records, self._evidence, rows = records, evidence, np.unique(pairs)
        listed = candidates.pairs(rows)
        self._rivals, self._listed = Rivals.of(candidates, rows, listed), self._features(listed)
        self._signs = features(records, evidence, pairs[:0]).signs
        words = words_of(records)[pairs.T.ravel()]
        words.sum_duplicates()
        own = np.arange(pairs.size).reshape(2, -1).T
        self.sample = Sample(pairs, self._features(pairs), unshared_words(words, own))

    def _features(self, pairs: np.ndarray) -> np.ndarray:
        return map_blocks(_values, (self._records, self._evidence), pairs, BLOCK)

    def fit(
        self,
        start: Distance,
        sample: Sample,
        same: np.ndarray,
        weights: np.ndarray,
        *,
        with_words: bool = False,
        all_sides: bool = True,
    ) -> Distance:
        """The penalty pulls towards `start`, so that a few answers change it only a little."""
        start = self._tempered(self._weighted(start), sample, same, weights)
        assert start.ranking is not None
        ranking = logistic(sample.values, same, weights, start.ranking, self._signs)[0]
        counts = np.bincount(sample.words[weights > 0].indices)
        known = np.flatnonzero((counts >= _FEWEST_WITH_WORD) & with_words)
        fitted, signs = list(start.weights), np.append(self._signs, np.ones(2 * N_MARGINS))
        for sides in range(0 if all_sides else 2, 3):
            X = np.hstack([sample.values, self._margins(ranking, sample, sides)])
            centre = np.concatenate(start.weights[sides][:2])
            dense, words = logistic(X, same, weights, centre, signs, sample.words[:, known])
            fitted[sides] = Weights(dense[: len(ranking)], dense[len(ranking) :], words)
        vocabulary = self._records.word_keys[known]
        return start._replace(ranking=ranking, weights=tuple(fitted), vocabulary=vocabulary)

    def log_odds(self, distance: Distance, sample: Sample) -> np.ndarray:
        """With the rivals of both records."""
        distance = self._weighted(distance)
        assert distance.ranking is not None
        measures, margins, words = distance.weights[2]
        known = np.flatnonzero(np.isin(self._records.word_keys, distance.vocabulary))
        scores = sample.values @ measures + sample.words[:, known] @ words
        return scores + self._margins(distance.ranking, sample, 2) @ margins

    def _margins(self, ranking: np.ndarray, sample: Sample, sides: int) -> np.ndarray:
        ranking = ranking.astype(np.float32)
        listed, own = self._listed @ ranking, sample.values @ ranking
        pairs, is_one_table = sample.pairs, not self._records.offset
        if is_one_table and sides == 1:  # Either record might be the new one.
            pairs = np.where(pairs.sum(axis=1, keepdims=True) % 2, pairs, pairs[:, ::-1])
        return ordered(self._rivals.margins(listed, pairs, own, sides), is_one_table and sides == 2)

    def _tempered(
        self, start: Distance, sample: Sample, same: np.ndarray, weights: np.ndarray
    ) -> Distance:
        """Less sure, if answers contradict it. Else a sure mistake would take many to undo."""
        scores = self.log_odds(start, sample)

        def loss(factor: float) -> float:
            z = factor * scores
            return weights @ (np.logaddexp(0, z) - z * same) + _TEMPER_PENALTY * (1 - factor) ** 2

        return start.scaled(minimize_scalar(loss, bounds=(_LEAST_FACTOR, 1)).x)

    def _weighted(self, distance: Distance) -> Distance:
        """The same distance, with weights if it has none."""
        if distance.ranking is not None:
            return distance
        ranking = np.zeros(len(self._signs))
        ranking[0], ranking[1 : 1 + len(distance.evidence)] = distance.prior, LEVEL_SCALE
        weights = Weights(ranking, np.zeros(2 * N_MARGINS), np.empty(0))
        return distance._replace(ranking=ranking, weights=(weights,) * 3)


def _values(shared: tuple[Records, np.ndarray], pairs: np.ndarray) -> np.ndarray:
    return features(*shared, pairs).values


def logistic(
    X: np.ndarray,
    same: np.ndarray,
    weights: np.ndarray,
    centre: np.ndarray,
    signs: np.ndarray,
    words: sparse.csr_array | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients of `X`, whose first column is all 1, and those of the `words`.

    Each keeps its sign, so that agreement never counts against a match. scikit-learn's solver has
    neither bounds nor a penalty with a centre.
    """
    words = sparse.csr_array((len(X), 0)) if words is None else words
    d, offsets, by_word = X.shape[1], X @ centre, words.T.tocsr()
    # Centred columns take a fraction of the steps.
    means = np.append(0, np.average(X[:, 1:], axis=0, weights=weights)).astype(np.float32)
    X, penalties = X - means, np.repeat([_PENALTY, _WORD_PENALTY], [d, words.shape[1]])

    def loss(change: np.ndarray) -> tuple[float, np.ndarray]:
        z = offsets + X @ change[:d].astype(np.float32) + words @ change[d:]
        slopes = weights * (expit(z) - same)
        value = weights @ (np.logaddexp(0, z) - z * same) + penalties @ change**2 / 2
        return value, np.append(
            slopes.astype(np.float32) @ X, by_word @ slopes
        ) + penalties * change

    low, high = np.full((2, len(penalties)), [[-np.inf], [np.inf]])
    low[:d][signs > 0], high[:d][signs < 0] = -centre[signs > 0], -centre[signs < 0]
    change = minimize(
        loss, np.zeros(len(penalties)), jac=True, method="L-BFGS-B", bounds=Bounds(low, high),
        options={"maxiter": 120, "ftol": 1e-6},
    ).x  # fmt: skip
    change[0] -= means @ change[:d]
    return centre + change[:d], change[d:]
