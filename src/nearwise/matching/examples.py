"""The pairs that a fit learns from: those that were judged, and those that the answers imply."""

from typing import NamedTuple

import numpy as np

from nearwise.matching.answers import Answers, Known
from nearwise.matching.candidates import Candidates, distinct_pairs, pair_keys
from nearwise.matching.distance import Scorer
from nearwise.matching.records import Records
from nearwise.matching.unlabelled import Start

MOST_PAIRS = 40_000
RANDOM_EVERY = 5  # questions
_MOST_RANDOM, _PARTNERS = 400, 10


class Examples(NamedTuple):
    pairs: np.ndarray
    same: np.ndarray
    weights: np.ndarray
    is_taught: np.ndarray
    is_tested: np.ndarray
    note: str = ""
    """What a reader of the verdict must know about them."""


def random_questions(records: Records, candidates: Candidates) -> np.ndarray:
    """Records with their nearest candidates, in an order that a later fit can work out again."""
    rows = records.smaller_table()
    rows = rows[np.argsort(records.own_keys()[rows], kind="stable")[:_MOST_RANDOM]]
    pairs = np.column_stack([rows, candidates.of(rows)[:, 0]])
    pairs = np.sort(pairs[pairs[:, 1] >= 0], axis=1).astype(np.int32)
    return pairs[np.sort(np.unique(pair_keys(*pairs.T), return_index=True)[1])]


def weighted_by_rows(examples: Examples, weights: np.ndarray | None) -> Examples:
    """`weights` are those of the first table's rows."""
    if weights is None:
        return examples
    pairs = np.where(examples.pairs < len(weights), examples.pairs, examples.pairs[:, :1])
    own = examples.weights * np.sqrt(weights[pairs].prod(axis=1))
    is_taught, is_tested = examples.is_taught & (own > 0), examples.is_tested & (own > 0)
    return examples._replace(weights=own, is_taught=is_taught, is_tested=is_tested)


def gather_examples(
    answers: Answers, known: Known, records: Records, candidates: Candidates, start: Start,
    rng: np.random.RandomState,
) -> Examples:  # fmt: skip
    if answers.are_labels:
        pairs = _labelled_pairs(known.entities, candidates, rng)
        everyone = np.ones(len(pairs), bool)
        return Examples(pairs, known.agree(pairs), np.ones(len(pairs)), everyone, everyone)
    lines = np.sort(rng.permutation(len(answers.pairs))[:MOST_PAIRS])
    pairs, same, weights = (part[lines] for part in answers[:3])
    everyone = np.ones(len(pairs), bool)
    examples = Examples(pairs, same, weights, everyone, everyone)
    if not len(pairs):
        return examples
    if (is_random := _drawn_at_random(pairs, records, candidates)) is not None:
        note = (
            f"This test uses only the {is_random.sum()} questions that were drawn at random, since "
            "the others were chosen for being hard."
        )
        examples = examples._replace(is_tested=is_random, note=note)
    # Matches that stand only beside easy mismatches would teach that every candidate is one.
    if 4 * np.count_nonzero(candidates.hold(pairs[~same])) >= same.sum():
        return examples
    others = candidates.pairs(np.unique(pairs[same][: MOST_PAIRS // (2 * _PARTNERS)]))
    others = others[~(known.agree(others) | known.differ(others))]
    is_unlikely = Scorer(start.distance, records, candidates, 2).log_odds(others) < 0
    never = np.zeros(len(others), bool)
    added = others, never, np.ones(len(others)), is_unlikely, never | (is_random is None)
    note = (
        "Few similar pairs were judged different, so the other candidates of each matched record "
        "were assumed to be different. Records with no known match were not tested, so the true "
        "precision may be lower."
    )
    parts = (np.concatenate(part) for part in zip(examples[:5], added, strict=True))
    return Examples._make([*parts, examples.note or note])


def _labelled_pairs(
    entities: np.ndarray, candidates: Candidates, rng: np.random.RandomState
) -> np.ndarray:
    """The candidates of some whole entities, and their matches whether candidates or not."""
    (rows,) = np.nonzero(entities >= 0)
    rows = rng.permutation(rows)
    rows = rows[np.argsort(rng.permutation(entities.max() + 1)[entities[rows]], kind="stable")]
    rows = rows[: MOST_PAIRS // _PARTNERS]
    near = np.vstack([np.column_stack([rows[:-step], rows[step:]]) for step in range(1, _PARTNERS)])
    pairs = np.vstack([near[np.equal(*entities[near.T])], candidates.pairs(rows)])
    return distinct_pairs(*pairs[entities[pairs].min(axis=1) >= 0].T)


def _drawn_at_random(
    pairs: np.ndarray, records: Records, candidates: Candidates
) -> np.ndarray | None:
    """If these are the answers to `Questions`, which of them were not chosen for being hard."""
    drawn, keys = pair_keys(*random_questions(records, candidates).T), pair_keys(*pairs.T)
    count = len(pairs) // RANDOM_EVERY
    is_answered = np.isin(drawn, keys)
    if not count or not len(is_answered[2 * count :]):
        return None
    early, late = is_answered[:count].mean(), is_answered[2 * count :].mean()
    return np.isin(keys, drawn[:count]) if early > late + 0.4 else None
