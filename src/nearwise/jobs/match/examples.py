"""The pairs that a fit learns from: those that were judged, and those that the answers imply."""

from typing import NamedTuple

import numpy as np

from nearwise.jobs.match.answers import Answers, Known
from nearwise.jobs.match.candidates import distinct_pairs
from nearwise.jobs.match.entities import pairs_within
from nearwise.jobs.match.linking import Linker

MOST_PAIRS = 40_000
_MOST_LABELLED, _PARTNERS = 8000, 10  # records, and candidates of each
_LEAST_SHARE = 0.1  # of the records that are taken to be labelled
_GIVEN_FOR_A_DRAWN = 5  # Beyond this many, the other judgements make the better test.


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
