"""The log-odds that two records match: a weighted sum of their similarities and margins.

A pair's rivals are the other candidates of its two records, and its margins say how far it
outscores them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise.core.workers import spans
from nearwise.engine.blocks.runners import map_blocks
from nearwise.jobs.match.bars import CERTAIN
from nearwise.jobs.match.candidates import Candidates, by_record, distinct_pairs, positions_among
from nearwise.jobs.match.cells import incidence
from nearwise.jobs.match.records import Records
from nearwise.jobs.match.similarities import (
    Comparison,
    Measure,
    compare,
    cosines_of,
    levels_of,
    measures,
)

_MARGIN_PAIRS = 1 << 18  # at once, since each pair takes a whole list of rivals in memory
N_MARGINS = 5  # for each record of a pair
_FLOOR = -8.0  # Log-odds below this are no rivalry.
# In log-odds. Equal rows must be far rarer than chance, and an answer still outranks them.
_DOUBT, _SUREST = 3.0, 30.0

USUAL_THRESHOLD = -0.5
"""In log-odds, until there are answers enough to choose one. F1 peaks at a probability of half
its own best value, which is below even odds."""
LEVEL_SCALE = 8.0
"""A column's evidence is divided by this, to be as large as the other measures."""


class Rivals:
    """The candidates of some `rows`, which are in order, among the pairs that were `scored`."""

    def __init__(self, candidates: Candidates, rows: np.ndarray, scored: np.ndarray) -> None:
        self._rows, self._lists = rows, candidates.of(rows)
        self._positions = positions_among(scored, rows[:, None], self._lists)
        self._sources = candidates.sources

    def scores(self, scores: np.ndarray, pairs: np.ndarray, floor: float) -> list[np.ndarray]:
        """The best of the other candidates of each pair's first record, and a middle one.

        Where an entity has many records, the best rival is a match too, and the middle one is not.
        """
        firsts = np.searchsorted(self._rows, pairs[:, 0])
        positions = np.where(self._lists[firsts] == pairs[:, 1:], -1, self._positions[firsts])
        if self._sources is not None:  # A record may have a match in every other source.
            positions[self._sources[self._lists[firsts]] != self._sources[pairs[:, 1:]]] = -1
        ranked = np.sort(np.append(scores, np.float32(floor))[positions], axis=1).clip(floor)
        return [ranked[:, -1], ranked[:, ranked.shape[1] // 3]]

    def margins(
        self, scores: np.ndarray, pairs: np.ndarray, own_scores: np.ndarray, sides: int
    ) -> np.ndarray:
        """Measures that rise as a pair's log-odds outdo the rivals of its first `sides` records."""
        margins = np.zeros((len(pairs), 2, N_MARGINS), np.float32)
        for side in range(sides):
            best, middle = self.scores(scores, pairs[:, [side, 1 - side]], _FLOOR)
            lead = own_scores - best
            # Each is cut off, and scaled to the size of the other measures.
            behind, ahead = lead.clip(-8, 0) / 2, lead.clip(0, 8) / 2
            over_middle, alone = (own_scores - middle).clip(-8, 8) / 4, -np.tanh(best / 2)
            margins[:, side] = np.column_stack([behind, ahead, np.tanh(lead), alone, over_middle])
        return margins


class Weights(NamedTuple):
    measures: np.ndarray
    """The first is the intercept, and the next weigh the evidence of each column's level."""
    margins: np.ndarray
    words: np.ndarray
    """For each word of the `vocabulary`, what it means that only one of the records has it."""

    @property
    def dense(self) -> np.ndarray:
        return np.concatenate([self.measures, self.margins])


class Distance(NamedTuple):
    evidence: np.ndarray
    """Match weights, which are log Bayes factors, for each column and level of agreement."""
    prior: float
    ranking: np.ndarray | None = None
    """The weights by which a pair is set against its rivals. With None, the evidence is all."""
    weights: tuple[Weights, ...] = ()
    """For when the rivals of no record are known, those of the first, and those of both."""
    vocabulary: np.ndarray = np.empty(0, np.uint64)
    prior_falls: bool = False
    """Whether the prior was counted over all pairs, so that it falls as the tables grow."""

    @classmethod
    def of(cls, saved: dict[str, Any]) -> "Distance":
        return cls(**saved)._replace(weights=tuple(map(Weights._make, saved["weights"])))

    def scaled(self, factor: float) -> "Distance":
        """With its weights, and so its log-odds, `factor` times as large."""
        assert self.ranking is not None
        weights = (Weights(*(factor * part for part in each)) for each in self.weights)
        return self._replace(ranking=factor * self.ranking, weights=tuple(weights))

    def among_more(self, growth: float) -> "Distance":
        """For tables that are `growth` times as long, where more pairs agree by chance."""
        drop = np.log(max(growth, 1)) * self.prior_falls
        weights = (Weights(np.r_[old[0] - drop, old[1:]], *rest) for old, *rest in self.weights)
        return self._replace(prior=self.prior - drop, weights=tuple(weights))


class Features(NamedTuple):
    values: np.ndarray
    """A row for each pair."""
    columns: np.ndarray
    """Whose each feature is, as in `Measure`. The intercept has -1."""
    signs: np.ndarray


def level_evidence(evidence: np.ndarray, found: Comparison) -> np.ndarray:
    return np.take_along_axis(evidence, found.levels, axis=1)


def features(records: Records, evidence: np.ndarray, pairs: np.ndarray) -> Features:
    found = compare(records, pairs)
    levels = enumerate(level_evidence(evidence, found) / LEVEL_SCALE)
    parts = [
        Measure(-1, 0, np.ones(len(pairs))),
        *(Measure(column, 1, values) for column, values in levels),
        *measures(records, pairs, found),
    ]
    columns, signs, values = zip(*parts, strict=True)
    return Features(np.array(values, np.float32).T, np.array(columns), np.array(signs))


def words_of(records: Records, vocabulary: np.ndarray | None = None) -> sparse.csr_array:
    """Which words each record has: of its tables' own, or of a `vocabulary`."""
    words = by_record(records.words, len(records.columns), len(records.word_keys))
    if vocabulary is None:
        return words
    positions = pd.Index(vocabulary).get_indexer(records.word_keys)
    (known,) = np.nonzero(positions >= 0)
    return words @ incidence(known, positions[known], (len(positions), len(vocabulary)))


def unshared_words(words: sparse.csr_array, pairs: np.ndarray) -> sparse.csr_array:
    return (words[pairs[:, 0]] != words[pairs[:, 1]]).astype(np.float32)


def ordered(margins: np.ndarray, is_one_table: bool) -> np.ndarray:
    """Within one table neither record comes first, so each margin's lower value does."""
    return (np.sort(margins, axis=1) if is_one_table else margins).reshape(-1, 2 * N_MARGINS)


class Scorer:
    """A distance at work on some records. `sides` is how many records of a pair have rivals."""

    def __init__(
        self, distance: Distance, records: Records, candidates: Candidates, sides: int
    ) -> None:
        self.distance, self.records, self.candidates = distance, records, candidates
        self.sides = 0 if distance.ranking is None else sides
        self.words = words_of(records, distance.vocabulary) if len(distance.vocabulary) else None
        self._score = partial(_score, distance, records, self.sides, self.words)

    def log_odds(self, pairs: np.ndarray) -> np.ndarray:
        if self.distance.ranking is None:
            return with_equals(self.records, pairs, self._by_levels(pairs))
        if not self.sides:
            return with_equals(self.records, pairs, map_blocks(self._score, pairs)[:, 0])
        direct, ranks, from_margins = self.with_rivals(pairs)
        return with_equals(self.records, pairs, direct + from_margins(ranks))

    def _by_levels(self, pairs: np.ndarray) -> np.ndarray:
        searched = self.candidates.searched
        known = positions_among(searched.pairs, *pairs.T)
        levels = np.empty((len(self.records.columns), len(pairs)), np.int8)
        levels[:, known >= 0] = searched.levels[:, known[known >= 0]]
        levels[:, known < 0] = levels_of(self.records, pairs[known < 0])
        scores = np.full(len(pairs), self.distance.prior, np.float32)
        for evidence, own in zip(self.distance.evidence, levels, strict=True):
            scores += evidence[own]
        return scores

    def cosines(self, pairs: np.ndarray) -> np.ndarray:
        return cosines_of(self.records, pairs)

    def with_rivals(
        self, pairs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """The two scores of `_score`, and a function from the second to what the margins add."""
        rows = np.flatnonzero(np.bincount(pairs[:, : self.sides].ravel()))
        scored = distinct_pairs(*np.vstack([pairs, self.candidates.pairs(rows)]).T)
        direct, ranks = map_blocks(self._score, scored).T
        asked, rivals = positions_among(scored, *pairs.T), Rivals(self.candidates, rows, scored)
        weights = self.distance.weights[self.sides].margins
        is_unordered = self.sides == 2 and not self.records.offset

        def from_margins(own_ranks: np.ndarray) -> np.ndarray:
            added = np.empty(len(pairs), np.float32)
            for part in spans(len(pairs), _MARGIN_PAIRS):
                margins = rivals.margins(ranks, pairs[part], own_ranks[part], self.sides)
                added[part] = ordered(margins, is_unordered) @ weights
            return added

        return direct[asked], ranks[asked], from_margins


def _score(
    distance: Distance, records: Records, sides: int, words: Any, pairs: np.ndarray
) -> np.ndarray:
    """For each pair, its log-odds apart from its margins, and its ranking score."""
    assert distance.ranking is not None
    weights, values = distance.weights[sides], features(records, distance.evidence, pairs).values
    scores = values @ np.column_stack([weights.measures, distance.ranking]).astype(np.float32)
    if words is not None:
        scores[:, 0] += unshared_words(words, pairs) @ weights.words
    return scores


def with_equals(records: Records, pairs: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Equal records match unless they could be so by chance. Empty ones match nothing."""
    keys = records.keys[pairs]
    (equal,) = np.nonzero(np.equal(*keys.T))
    scores = np.where((keys == 0).any(axis=1), -CERTAIN, scores).astype(np.float32)
    equal = equal[keys[equal, 0] != 0]
    scores[equal] = np.maximum(scores[equal], _log_odds_of_equals(records, pairs[equal, 0]))
    return scores


def _log_odds_of_equals(records: Records, numbers: np.ndarray) -> np.ndarray:
    """For rows that equal these records, by how many would be expected to do so by chance."""
    n, n_tables = max(records.counts["records"], 2), 1 + records.are_across
    ids = np.array([values.ids[numbers] for values in records.values])
    # A value that a sample has only once may be held by many of the other records.
    is_sampled = (records.sampled < 1) & ((ids > 0).sum(axis=0) > 1)
    expected, fewest = np.log(n / records.sampled**is_sampled), np.where(is_sampled, 0.5, 1e-3)
    for own, values in zip(ids, records.values, strict=True):
        expected += np.log((values.counts[own] - n_tables).clip(fewest) / n) * (own > 0)
    return (-expected - _DOUBT).clip(max=_SUREST)
