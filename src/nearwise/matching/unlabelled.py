"""A distance from the records alone, which answers then improve."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from nearwise.matching.candidates import Candidates, places_among
from nearwise.matching.distance import BLOCK, Distance
from nearwise.matching.fellegi_sunter import Model, Sample
from nearwise.matching.records import Records
from nearwise.matching.rivals import Rivals
from nearwise.matching.sharing import map_blocks
from nearwise.matching.similarities import compare
from nearwise.matching.training import Trainer

_MOST_RECORDS, _MOST_ANCHORS, _RANDOM_PAIRS = 30_000, 1000, 100_000
_LEAST_WEIGHT = 2000  # of all self-taught pairs together, or few would teach nothing


class Start(NamedTuple):
    name: str
    distance: Distance


def learn_unlabelled(records: Records, candidates: Candidates, rng: np.random.RandomState) -> Start:
    # One record that is repeated a thousand times would pass for a thousand chance agreements.
    (distinct,) = np.nonzero(records.copies == 0)
    rows = rng.permutation(distinct)[:_MOST_RECORDS]
    pairs = candidates.pairs(rows)
    found = map_blocks(_summary, records, pairs, BLOCK)
    cosines, in_text, levels = found[:, 0], found[:, 1], _levels(found)
    scale = 1 / (1 - (1 - len(rows) / len(distinct)) ** 2)  # Either record brings a pair in.
    others = _other_pairs(records, distinct, pairs, rng)
    model = Model(records, Sample(levels, scale), others)
    distance, chances = model.fit(expit(20 * (cosines - 0.7)))
    is_clear = chances @ (1 - chances) <= 0.03 * chances.sum()
    # Columns must vouch for each other, so it takes several, and no one text that says it all.
    if not len(pairs) or (len(levels) > 2 and (is_clear or in_text.mean() < 0.5)):
        return Start("Fellegi-Sunter", model.without_relatives(distance, chances))
    pairs = candidates.pairs(rng.permutation(records.smaller_table())[:_MOST_ANCHORS])
    chances = _chances_by_cosine(records, candidates, pairs)
    evidence = model.estimate(Sample(compare(records, pairs).levels, 1), chances).evidence
    trainer = Trainer(records, candidates, evidence, pairs)
    weights = np.full(len(pairs), max(0.2, _LEAST_WEIGHT / len(pairs)))
    distance = trainer.fit(Distance(evidence, 0.0), trainer.sample, chances, weights)
    return Start("self-training", distance)


def _summary(records: Records, pairs: np.ndarray) -> np.ndarray:
    """For each pair: its cosine, the share of its weight that is in long text, and its levels."""
    found = compare(records, pairs)
    weights = found.trigrams[1:3, :-1].sum(axis=0)
    is_text = [column.kind == "text" for column in records.columns]
    in_text = weights[is_text].sum(axis=0) / weights.sum(axis=0).clip(1e-12)
    return np.vstack([found.cosines[-1], in_text, found.levels]).T


def _levels(summary: np.ndarray) -> np.ndarray:
    return summary[:, 2:].T.astype(np.intp, order="C")


def _other_pairs(
    records: Records, rows: np.ndarray, listed: np.ndarray, rng: np.random.RandomState
) -> Sample:
    """Random pairs of these rows that are not `listed`."""
    left, right = rows[rows < records.sizes[0]], rows[rows >= records.offset]
    count = min(_RANDOM_PAIRS, 4 * len(left) * len(right))
    first, second = rng.choice(left, count), rng.choice(right, count)
    is_other = (first != second) & (places_among(listed, first, second) < 0)
    pairs = np.column_stack([first, second])[is_other].astype(np.int32)
    scale = len(left) * len(right) / count / (1 if records.offset else 2)
    return Sample(_levels(map_blocks(_summary, records, pairs, BLOCK)), scale)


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
    return expit(20 * (lift - 0.33)) * expit(20 * (own - best + 0.4))
