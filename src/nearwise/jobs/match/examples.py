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

# These bound the time of a fit. It has few weights, so more examples would add little.
MOST_PAIRS = 40_000
_MOST_LABELLED, _PARTNERS = 8000, 10  # records, and candidates of each
_LEAST_SHARE = 0.1  # of the records that are taken to be labelled
_GIVEN_FOR_A_DRAWN = 5  # Beyond this many, the other judgements make the better test.

# Guesses make up each kind of answer to the first number, and fade as all answers near the second.
_FEWEST_OF_A_KIND, PLENTY = 30, 1000
_GUESSED_RECORDS, _MOST_OF_A_KIND, _USUAL_RECORDS = 1500, 100, 300
_SURE = 2.0  # in log-odds, which is a probability of 88%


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
        means = np.sqrt(weights[pairs].prod(axis=1))
        return self._replace(taught=self.taught * means, tested=self.tested * means)


def some_entities(known: Known, rng: np.random.RandomState) -> np.ndarray:
    """The records of whole labelled entities, if there are too many to take them all."""
    (rows,) = np.nonzero(known.entities >= 0)
    if len(rows) <= _MOST_LABELLED:
        return rows
    _, firsts, entities = np.unique(known.entities[rows], return_index=True, return_inverse=True)
    order = np.argsort(rng.permutation(len(rows))[firsts][entities], kind="stable")
    return np.sort(rows[order[:_MOST_LABELLED]])


def labelled_examples(
    known: Known, rows: np.ndarray, plain: Linker, rng: np.random.RandomState
) -> Examples:
    """What the `plain` linker compares for these records, their matches, and their near strangers.

    The candidates of a large entity's records are all matches, and alone would teach that any is.
    """
    n, candidates = len(known.entities), plain.whole.candidates
    groups = n + known.entities.max() + np.arange(n)
    groups[rows] = known.entities[rows]
    full = rows[np.bincount(groups[rows])[groups[rows]] > candidates.count / 2]
    parts = plain.scored_pairs(rows).pairs, pairs_within(groups), candidates.outside(full, groups)
    links = known.links[np.isin(known.links, rows).all(axis=1)]
    pairs = distinct_pairs(*np.vstack([*parts, links]).T)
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
    # Matches that stand only beside easy mismatches would teach that every candidate is one.
    candidates = plain.candidates
    if are_drawn or 4 * np.count_nonzero(candidates.hold(pairs[~same])) >= same.sum():
        return Examples(pairs, same, weights, tested, note if are_drawn else "")
    others = candidates.pairs(np.unique(pairs[same][: MOST_PAIRS // (2 * _PARTNERS)]))
    others = others[~(known.agree(others) | known.differ(others))]
    note = (
        "Few similar pairs were judged different, so the other candidates of each matched record "
        "were assumed to be different. Records with no known match were not tested, so the true "
        "precision may be lower."
    )
    pairs, same = np.vstack([pairs, others]), np.append(same, np.zeros(len(others), bool))
    taught = np.append(weights, plain.log_odds(others) < 0)  # A likely match teaches nothing.
    return Examples(pairs, same, taught, np.append(tested, np.ones(len(others))), note)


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
        by_kind = ((_FEWEST_OF_A_KIND - np.array(given)) / counts).clip(0, 1)
        usual = max(0, PLENTY - int(sum(given))) / max(int((~self.is_clean).sum()), PLENTY)
        return np.where(self.is_clean, by_kind[self.same.astype(int)], usual * is_cautious)


NO_GUESSES = Guesses()


def guessed_pairs(plain: Linker, rng: np.random.RandomState) -> Guesses:
    """Among some records' two nearest, the cleanest third of the matches, and the mismatches."""
    records, candidates = plain.whole.records, plain.whole.candidates
    rows = rng.permutation(records.smaller_table())[:_GUESSED_RECORDS]
    pairs = listed_pairs(rows, candidates.of(rows)[:, :2])
    scores = plain.scorer.log_odds(pairs)
    levels = compare(records, pairs).levels
    is_unlike = (levels < Level.CLOSE) | (levels > Level.NEAR_SLIP) | (levels == Level.RENUMBERED)
    order = np.lexsort((-scores, (is_unlike & (levels != Level.EMPTY)).sum(axis=0)))
    matches = order[scores[order] > _SURE]
    sure = matches[: (len(matches) + 2) // 3], np.flatnonzero(scores < -_SURE)
    clean = np.concatenate([rng.permutation(side)[:_MOST_OF_A_KIND] for side in sure])
    others = plain.scored_pairs(rows[:_USUAL_RECORDS])
    is_sure = (np.abs(others.scores) > _SURE) & np.not_equal(*others.pairs.T)
    others = others.take(rng.permutation(np.flatnonzero(is_sure))[:_GUESSED_RECORDS])
    both = np.vstack([pairs[clean], others.pairs])
    return Guesses(both, np.r_[scores[clean], others.scores] > 0, np.arange(len(both)) < len(clean))
