"""The pairs that a fit learns from: judged ones, those that answers imply, and guesses.

A guess is a pair that the records alone leave in no doubt. Guesses steady a fit to few answers.
"""

from typing import NamedTuple

import numpy as np

from nearwise.jobs.match.answers import Answers, Known
from nearwise.jobs.match.candidates import distinct_pairs, listed_pairs
from nearwise.jobs.match.entities import pairs_within
from nearwise.jobs.match.linking import Linker
from nearwise.jobs.match.similarities import Level, compare

MOST_PAIRS = 40_000
_MOST_LABELLED, _PARTNERS = 8000, 10  # records, and candidates of each
_LEAST_SHARE = 0.1  # of the records that are taken to be labelled
_GIVEN_FOR_A_DRAWN = 5  # Beyond this many, the other judgements make the better test.

_FEWEST_OF_A_KIND, PLENTY = 30, 1000  # answers
_GUESSED_RECORDS, _MOST_OF_A_KIND, _USUAL_RECORDS = 1500, 100, 300
_SURE = 2.0  # in log-odds


class Examples(NamedTuple):
    pairs: np.ndarray
    same: np.ndarray
    taught: np.ndarray
    """The weight of each in a fit."""
    tested: np.ndarray
    """Its weight in the verdict."""
    note: str = ""
    """What a reader of the verdict must know about them."""

    def weighted(self, weights: np.ndarray) -> "Examples":
        """By those of the first table's records."""
        pairs = np.where(self.pairs < len(weights), self.pairs, self.pairs[:, :1])
        own = np.sqrt(weights[pairs].prod(axis=1))
        return self._replace(taught=self.taught * own, tested=self.tested * own)


def some_entities(known: Known, rng: np.random.RandomState) -> np.ndarray:
    """The records of whole labelled entities, if there are too many to take them all."""
    (rows,) = np.nonzero(known.entities >= 0)
    if len(rows) <= _MOST_LABELLED:
        return rows
    firsts = np.unique(known.entities[rows], return_index=True, return_inverse=True)
    order = np.argsort(rng.permutation(len(rows))[firsts[1]][firsts[2]], kind="stable")
    return np.sort(rows[order[:_MOST_LABELLED]])


def labelled_examples(
    known: Known, rows: np.ndarray, plain: Linker, rng: np.random.RandomState
) -> Examples:
    """What the `plain` linker compares for these records, their matches, and their near strangers.

    The candidates of a large entity's records are all matches, and alone would teach that any is.
    """
    n, candidates = len(known.entities), plain.scorer.candidates
    groups = n + known.entities.max() + np.arange(n)
    groups[rows] = known.entities[rows]
    full = rows[np.bincount(groups[rows])[groups[rows]] > candidates.count / 2]
    parts = plain.scored_pairs(rows).pairs, pairs_within(groups), candidates.outside(full, groups)
    pairs = distinct_pairs(
        *np.vstack([*parts, known.links[np.isin(known.links, rows).all(axis=1)]]).T
    )
    pairs = pairs[(known.entities[pairs].min(axis=1) >= 0) & np.not_equal(*pairs.T)]
    pairs = pairs[np.sort(rng.permutation(len(pairs))[:MOST_PAIRS])]
    same = known.agree(pairs)
    # A mismatch shows only if the other entity is labelled too.
    weights = np.where(same, 1, 1 / np.mean(known.entities >= 0).clip(_LEAST_SHARE))
    return Examples(pairs, same, weights, weights)


def judged_examples(
    answers: Answers, known: Known, plain: Linker, rng: np.random.RandomState
) -> Examples:
    answers = answers.take(np.sort(rng.permutation(len(answers.pairs))[:MOST_PAIRS]))
    pairs, same, weights, _, drawn = answers
    drawn = np.full(len(pairs), np.nan) if drawn is None else drawn
    is_given, n_drawn = np.isnan(drawn), np.count_nonzero(drawn > 0)
    are_drawn = is_given.sum() <= _GIVEN_FOR_A_DRAWN * n_drawn
    note = (
        f"This test uses only the {n_drawn} questions that were drawn at random, since the others "
        "were chosen for being hard. It cannot count a match that was never compared."
    )
    tested = weights * (np.nan_to_num(drawn) if are_drawn else is_given)
    examples = Examples(pairs, same, weights, tested, note * bool(are_drawn))
    # Matches that stand only beside easy mismatches would teach that every candidate is one.
    candidates = plain.scorer.candidates
    if are_drawn or 4 * np.count_nonzero(candidates.hold(pairs[~same])) >= same.sum():
        return examples
    others = candidates.pairs(np.unique(pairs[same][: MOST_PAIRS // (2 * _PARTNERS)]))
    others = others[~(known.agree(others) | known.differ(others))]
    added = (
        others,
        np.zeros(len(others), bool),
        plain.log_odds(others) < 0,
        np.ones(len(others)),
    )
    note = (
        "Few similar pairs were judged different, so the other candidates of each matched record "
        "were assumed to be different. Records with no known match were not tested, so the true "
        "precision may be lower."
    )
    parts = (np.concatenate(part) for part in zip(examples[:4], added, strict=True))
    return Examples._make([*parts, note])


class Guesses(NamedTuple):
    pairs: np.ndarray = np.empty((0, 2), np.int32)
    same: np.ndarray = np.empty(0, bool)
    is_clean: np.ndarray = np.empty(0, bool)
    """The others are a fair sample of all that are compared."""

    def weights(self, same: np.ndarray, weights: np.ndarray, is_cautious: bool) -> np.ndarray:
        """The clean ones stand in for a scarce kind of answer, and the others for few answers.

        Else a few corrections, which are all "different", would teach that nothing matches, and
        a hundred hard pairs would outweigh all the ordinary ones.
        """
        given = np.count_nonzero(weights * (1 - same)), np.count_nonzero(weights * same)
        counts = np.bincount(self.same[self.is_clean], minlength=2).clip(1)
        own = ((_FEWEST_OF_A_KIND - np.array(given)) / counts).clip(0, 1)[self.same.astype(int)]
        usual = max(0, PLENTY - int(sum(given))) / max(int((~self.is_clean).sum()), PLENTY)
        return np.where(self.is_clean, own, usual * is_cautious)


NO_GUESSES = Guesses()


def guessed_pairs(plain: Linker, rng: np.random.RandomState) -> Guesses:
    """Among some records' two nearest, the cleanest third of the matches, and the mismatches."""
    records, candidates = plain.records, plain.scorer.candidates
    rows = rng.permutation(records.smaller_table())[:_GUESSED_RECORDS]
    pairs = listed_pairs(rows, candidates.of(rows)[:, :2])
    scores = plain.scorer.log_odds(pairs)
    levels = compare(records, pairs).levels
    n_faults = (
        (levels != Level.EMPTY)
        & ((levels < Level.CLOSE) | (levels > Level.NEAR_SLIP) | (levels == Level.RENUMBERED))
    ).sum(axis=0)
    order = np.lexsort((-scores, n_faults))
    matches = order[scores[order] > _SURE]
    sure = matches[: (len(matches) + 2) // 3], np.flatnonzero(scores < -_SURE)
    lines = np.concatenate([rng.permutation(side)[:_MOST_OF_A_KIND] for side in sure])
    others = plain.scored_pairs(rows[:_USUAL_RECORDS])
    others = others.take(
        rng.permutation(
            np.flatnonzero((np.abs(others.scores) > _SURE) & np.not_equal(*others.pairs.T))
        )[:_GUESSED_RECORDS]
    )
    both = np.vstack([pairs[lines], others.pairs])
    return Guesses(both, np.r_[scores[lines], others.scores] > 0, np.arange(len(both)) < len(lines))
