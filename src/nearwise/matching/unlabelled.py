"""A distance from the records alone, which answers then improve."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from nearwise.matching.candidates import Candidates, places_among
from nearwise.matching.distance import BLOCK, Distance
from nearwise.matching.records import Records
from nearwise.matching.rivals import Rivals
from nearwise.matching.sharing import map_blocks
from nearwise.matching.similarities import EMPTY, N_LEVELS, compare
from nearwise.matching.training import Trainer

_MOST_RECORDS, _MOST_ANCHORS, _RANDOM_PAIRS = 30_000, 1000, 100_000
_STEPS = 30
_GUESSES = 2000  # Guessed pairs count as at least this many answers, or few would teach nothing.


class Start(NamedTuple):
    name: str
    distance: Distance


def smaller_table(records: Records) -> np.ndarray:
    """Its records more often have a match."""
    return min(np.split(np.arange(len(records)), records.sizes[:-1]), key=len)


def learn_unlabelled(records: Records, candidates: Candidates, rng: np.random.RandomState) -> Start:
    rows = np.sort(rng.permutation(len(records))[:_MOST_RECORDS])
    pairs = candidates.pairs(rows)
    found = map_blocks(_summary, records, pairs, BLOCK)
    levels, cosines, in_text = found[:, 2:].T.astype(np.intp), found[:, 0], found[:, 1]
    share = 1 - (1 - len(rows) / len(records)) ** 2  # of the candidates that are in the sample
    counts = _Counts(levels, 1 / share, *_other_pairs(records, pairs, rng))
    chances = expit(20 * (cosines - 0.7))
    for _ in range(_STEPS):
        distance, chances = counts.step(chances)
    is_clear = chances @ (1 - chances) <= 0.03 * chances.sum()
    # Columns must vouch for each other, so it takes several, and no one text that says it all.
    if not len(pairs) or (len(levels) > 2 and (is_clear or in_text.mean() < 0.5)):
        return Start("Fellegi-Sunter", distance._replace(prior_falls=True))
    pairs = candidates.pairs(rng.permutation(smaller_table(records))[:_MOST_ANCHORS])
    chances = _chances_by_cosine(records, candidates, pairs)
    evidence = counts.step(chances, compare(records, pairs).levels)[0].evidence
    trainer = Trainer(records, candidates, evidence, pairs)
    weights = np.full(len(pairs), max(0.2, _GUESSES / len(pairs)))
    return Start(
        "self-training", trainer.fit(Distance(evidence, 0.0), trainer.sample, chances, weights)
    )


def _summary(records: Records, pairs: np.ndarray) -> np.ndarray:
    """For each pair: its cosine, the share of its weight that is in long text, and its levels."""
    found = compare(records, pairs)
    weights = found.trigrams[1:3, :-1].sum(axis=0)
    is_text = [column.kind == "text" for column in records.columns]
    in_text = weights[is_text].sum(axis=0) / weights.sum(axis=0).clip(1e-12)
    return np.vstack([found.cosines[-1], in_text, found.levels]).T


def _other_pairs(
    records: Records, listed: np.ndarray, rng: np.random.RandomState
) -> tuple[np.ndarray, float]:
    """How many pairs that are not `listed` are at each level, and the number of all pairs."""
    (left, right), offset = (records.sizes[0], records.sizes[-1]), records.offset
    total = left * right if offset else left * (left - 1) / 2
    count = min(_RANDOM_PAIRS, 4 * left * right)
    first, second = rng.randint(left, size=count), offset + rng.randint(right, size=count)
    is_other = (first != second) & (places_among(listed, first, second) < 0)
    pairs = np.column_stack([first, second])[is_other].astype(np.int32)
    levels = map_blocks(_summary, records, pairs, BLOCK)[:, 2:].T.astype(np.intp)
    counts = _tally(levels, None) + 0.5
    return counts * (total - len(listed)) / max(len(pairs), 1), max(total, 1)


def _tally(levels: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return np.array([np.bincount(line, weights, N_LEVELS) for line in levels])


class _Counts(NamedTuple):
    """Fellegi and Sunter's (1969) model of all pairs, among which only candidates can match."""

    levels: np.ndarray
    scale: float
    """How many candidates each of the sampled ones stands for."""
    others: np.ndarray
    n_pairs: float

    def step(
        self, chances: np.ndarray, levels: np.ndarray | None = None
    ) -> tuple[Distance, np.ndarray]:
        """One step of EM, from each candidate's chance of being a match to the next."""
        levels = self.levels if levels is None else levels
        matches = _tally(levels, chances) + 0.5
        others = self.scale * _tally(levels, 1 - chances) + self.others + 0.5
        matches[:, EMPTY] = others[:, EMPTY] = 1e-9
        evidence = np.log(matches / others * (others.sum(axis=1) / matches.sum(axis=1))[:, None])
        evidence[:, EMPTY] = 0
        prior = float(np.log((self.scale * chances.sum() + 0.5) / self.n_pairs))
        chances = expit(prior + np.take_along_axis(evidence, levels, axis=1).sum(axis=0))
        return Distance(evidence.astype(np.float32), prior), chances


def _chances_by_cosine(records: Records, candidates: Candidates, pairs: np.ndarray) -> np.ndarray:
    """A first guess: a match is alike, and more so than the rivals of its records are."""
    rows = np.unique(pairs)
    listed = candidates.pairs(rows)
    cosines = map_blocks(_summary, records, listed, BLOCK)[:, 0]
    rivals, own = Rivals.of(candidates, rows, listed), cosines[places_among(listed, *pairs.T)]
    best, middle = np.max([rivals.scores(cosines, ends, 0) for ends in (pairs, pairs[:, ::-1])], 0)
    if records.offset:
        return expit(20 * (own - 0.25)) * expit(100 * (own - best + 0.005))
    lift = (own - middle) / (1.001 - middle)
    return expit(15 * (lift - 0.35)) * expit(20 * (own - best + 0.15))
