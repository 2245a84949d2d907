"""A first guess at which records match, where one text says nearly all and no column vouches."""

import numpy as np
from scipy.special import expit

from nearwise.matching.candidates import Candidates, places_among
from nearwise.matching.records import Records
from nearwise.matching.rivals import Rivals
from nearwise.matching.similarities import (
    EMPTY,
    ONE_SLIP,
    RENUMBERED,
    are_equal,
    compare,
    cosines_of,
    word_evidence,
)

_OWN_WORDS = 0.15  # of a record's weight
_OWN_CODE, _RARE_CODE = 0.1, 0.6  # Each is the weight of one word.
_FEWEST_FOR_CLASSES = 20  # records
_SOME = 1 / 3  # of the weight of a small table
_PLAIN_SHARES = 0.04, 0.1


def are_texts(records: Records) -> bool:
    """Columns must vouch for each other, so it takes several, and no one text that says it all."""
    weights = np.append(
        0, np.cumsum(records.trigram_weights[records.trigrams.items] ** 2, dtype=float)
    )
    by_column = np.diff(weights[records.trigrams.starts]).reshape(len(records), -1).sum(axis=0)
    in_text = by_column * [
        c.kind == "text" and (records.offset > 0 or not c.separator) for c in records.columns
    ]
    if len(by_column) <= 2 or len(records) < _FEWEST_FOR_CLASSES:
        # Digits spell nothing, and nor do the few words of a category.
        is_varied = [len(np.unique(own.places)) >= len(records) ** 0.5 for own in records.values]
        return bool(by_column @ (records.is_worded & is_varied) >= _SOME * by_column.sum())
    # Two tables may each spread that text over their columns in their own way.
    most = in_text.sum() if records.offset else in_text.max()
    return bool(most >= 0.5 * by_column.sum())


def chances_of_texts(
    records: Records, candidates: Candidates, pairs: np.ndarray, by_columns: np.ndarray
) -> np.ndarray:
    """A match is alike, and more so than its rivals are, unless its chance `by_columns` is high."""
    rows = np.unique(pairs)
    listed = candidates.pairs(rows)
    cosines = cosines_of(records, listed)
    rivals, own = Rivals.of(candidates, rows, listed), cosines[places_among(listed, *pairs.T)]
    best, middle = np.max([rivals.scores(cosines, ends, 0) for ends in (pairs, pairs[:, ::-1])], 0)
    is_plain = ~_are_contrasted(records, pairs)
    if not records.offset:
        lift = (own - middle) / (1.001 - middle)
        chances = expit(20 * (lift - 0.33)) * expit(20 * (own - best + 0.4))
        return np.maximum(chances, by_columns) * is_plain
    chances = expit(20 * (own - 0.25)) * expit(100 * (own - best + 0.005))
    # Two sources word one thing differently. But if hardly any pair is plain, they share little.
    trust = np.interp(chances @ is_plain / (chances.sum() + 1), _PLAIN_SHARES, (0, 1))
    return chances * np.maximum(is_plain, trust)


def _are_contrasted(records: Records, pairs: np.ndarray) -> np.ndarray:
    """Whether each record has a code that the other lacks, or words that no slip explains.

    Such words are only a seller's talk if both records have the same rare code.
    """
    found, evidence = compare(records, pairs), word_evidence(records, pairs)
    held, lacking = evidence[:, :, 0].sum(axis=1), evidence[:, :, 2].sum(axis=1)
    have_own_words = (lacking > _OWN_WORDS * (held + lacking)).all(axis=0)
    have_own_codes = (evidence[:, 1:, 3].max(axis=1) > _OWN_CODE).all(axis=0)
    is_slip = (
        np.isin(found.levels, [EMPTY, ONE_SLIP]) | are_equal(found.levels) | (found.edits > 0.9)
    )
    is_excused = is_slip.all(axis=0) | (evidence[:, 1:, 1].max(axis=1) > _RARE_CODE).all(axis=0)
    is_renumbered = (found.levels == RENUMBERED).any(axis=0)
    return have_own_codes | is_renumbered | (have_own_words & ~is_excused)
