"""A first guess at which records match, where one text says nearly all and no column vouches."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from nearwise.jobs.match.candidates import Candidates, listed_pairs, positions_among
from nearwise.jobs.match.distance import Rivals
from nearwise.jobs.match.records import Records
from nearwise.jobs.match.sampling import Sample
from nearwise.jobs.match.similarities import Level, are_equal, compare, cosines_of, word_evidence
from nearwise.supervise.sampling import linked_groups

# As shares of a record's weight: words that no slip explains, and words too few to matter.
_OWN_WORDS, _STRAY_WORDS = 0.15, 0.05
_RETYPED = 0.9  # of a cell's letters stay as they are, so a long cell may have several slips
_FEWEST_FOR_CLASSES = 20  # records. Fewer have too few pairs to fit latent classes to.
_SOME, _MOST = 1 / 3, 0.5  # of the trigrams' weight lies in texts, in a small table and in others
_TO_VOUCH = 3  # columns of words, each mostly of different values, outweigh the longest of them
_PLAIN_SHARES = 0.04, 0.1  # of look-alikes are plain, as trust in the others rises from 0 to 1
# Lists with no duplicates have up to a third as many nested look-alikes as decoys, and under 2% of
# their records share a rare code with one.
_NESTED_FOR_A_DECOY, _SOME_CODES = 0.5, 0.06
# In catalogues and lists of names, chains of plain pairs join under a fifth of the look-alikes that
# differ in words. Trust in those rises from 0 to 1 between these shares, with some imagined pairs.
_CHAINED_SHARES, _IMAGINED_UNCHAINED = (0.2, 0.35), 20
_PAST_ENTITIES = 64  # A record's rival of this rank is seldom of its own entity.
_CLOSER = 3  # standard errors of the difference between two counts
# Soft cuts, each as the value that gives even chances and the steepness there. Between two tables
# a match has a fair cosine, and is its records' best or ties with it. Within one, an entity may
# have many records, so a match need only rise above the middle rival and stay near the best.
_COSINE_ACROSS, _LEAD_ACROSS = (0.25, 20), (-0.005, 100)
_LIFT_WITHIN, _LEAD_WITHIN = (0.33, 20), (-0.4, 20)


def are_texts(records: Records) -> bool:
    """Columns must vouch for each other, so it takes several, and no one text that says it all."""
    sums = np.cumsum(records.trigram_weights[records.trigrams.items] ** 2, dtype=float)
    by_cell = np.diff(np.append(0, sums)[records.trigrams.starts])
    by_column = by_cell.reshape(len(records), -1).sum(axis=0)
    if len(by_column) <= 2 or len(records) < _FEWEST_FOR_CLASSES:
        # Digits spell nothing, and nor do the few words of a category.
        is_varied = [len(np.unique(v.ids)) >= len(records) ** 0.5 for v in records.values]
        return bool(by_column @ (records.is_worded & is_varied) >= _SOME * by_column.sum())
    is_text = np.array([column.kind == "text" for column in records.columns])
    # Two tables may each spread that text over their columns in their own way.
    if records.are_across:
        return bool(by_column @ is_text >= _MOST * by_column.sum())
    # A list, such as of authors, is shared by many things, and vouches for none.
    is_single = np.array([not column.separator for column in records.columns])
    by_column *= is_single
    # A text may be long and yet not say it all, as a disc's tracks beside its artist and title.
    is_own = [2 * len(np.unique(values.ids)) > len(records) for values in records.values]
    is_named = np.array([column.kind in ("name", "text") for column in records.columns])
    if np.count_nonzero(is_own & is_named & is_single) >= _TO_VOUCH:
        return False
    return bool((by_column * is_text).max() > _MOST * by_column.sum())


class Guess(NamedTuple):
    chances: np.ndarray
    are_reworded: bool
    """Whether the tables show that they hold matches which differ by more than a slip."""


class _Wording(NamedTuple):
    is_recoded: np.ndarray
    """Each record has a code or a number that the other lacks."""
    is_contrasted: np.ndarray
    """That, or each has words that no slip explains."""
    is_nested: np.ndarray
    """Not that, and one record has next to no word that the other lacks."""
    is_vouched_for: np.ndarray
    """They are worded differently, but have the same rare code. The rest is a seller's talk."""


def guess_matches(
    records: Records, candidates: Candidates, rows: np.ndarray, pairs: np.ndarray,
    by_columns: np.ndarray,
) -> Guess:  # fmt: skip
    """For the candidate `pairs` of some `rows`, which may match by their columns too.

    One title within another may be a rewording, or the next edition. Look-alikes that each have
    words of their own are decoys for that: a table with many such siblings has nested ones too.
    """
    alike, wording = _alike(records, candidates, pairs), _wording(records, pairs)
    is_plain = ~wording.is_contrasted
    nested, decoys, coded = (
        _share_paired(rows, pairs, alike * kind)
        for kind in (wording.is_nested, ~wording.is_nested, is_plain & wording.is_vouched_for)
    )
    copied = np.mean(records.n_copies[rows] > 1) if not records.are_across else 0.0
    are_reworded = (
        len(records) < _FEWEST_FOR_CLASSES
        or nested + copied > _NESTED_FOR_A_DECOY * decoys
        or coded > _SOME_CODES
    )
    if not records.are_across:
        chances = np.maximum(alike, by_columns) * is_plain
        if are_reworded:
            chances = np.maximum(chances, _among_many_wordings(records, candidates, pairs))
        return Guess(chances, are_reworded)
    # Two sources word one thing differently. But if hardly any pair is plain, they share little.
    trust = np.interp(alike @ is_plain / (alike.sum() + 1), _PLAIN_SHARES, (0, 1))
    are_reworded = are_reworded or are_closer_across(records, candidates.count, rows)
    return Guess(alike * np.maximum(is_plain, trust), are_reworded)


def _among_many_wordings(records: Records, candidates: Candidates, pairs: np.ndarray) -> np.ndarray:
    """Chances for a table that words each thing in many ways, or zeros for any other.

    There, "IBM Almaden" chains "IBM Almaden Research Center" to "IBM Almaden, San Jose". So words
    of their own do not part two records, and all of a record's candidates may be its matches.
    """
    near = candidates.pairs(np.unique(pairs))
    alike, wording = _alike(records, candidates, near), _wording(records, near)
    groups = linked_groups(near[(alike > 0.5) & ~wording.is_contrasted], len(records))
    own, is_chained = positions_among(near, *pairs.T), np.equal(*groups[pairs.T])
    reworded = (alike * (wording.is_contrasted & ~wording.is_recoded))[own]
    share = reworded @ is_chained / (reworded.sum() + _IMAGINED_UNCHAINED)
    if not (trust := np.interp(share, _CHAINED_SHARES, (0, 1))):
        return np.zeros(len(pairs))
    alike = _alike(records, candidates, pairs, _far_cosines(records, candidates, pairs))
    return trust * alike * (is_chained | ~wording.is_recoded[own])


def _far_cosines(records: Records, candidates: Candidates, pairs: np.ndarray) -> np.ndarray:
    """How alike a stranger is: for each pair, the higher cosine of a record with its far rival."""
    rows = np.unique(pairs)
    far = candidates.nearest(rows, min(_PAST_ENTITIES, 2 * len(records) // 3))[:, -1]
    cosines = cosines_of(records, np.column_stack([rows, far.clip(0)])) * (far >= 0)
    return cosines[np.searchsorted(rows, pairs)].max(axis=1)


def are_retyped(records: Records, sample: Sample) -> np.ndarray:
    """Whether the records of each pair differ by no more than one slip in any cell."""
    is_retyped = sample.is_candidate & _are_slips(sample.levels).all(axis=0)
    is_retyped[is_retyped] = ~_wording(records, sample.pairs[is_retyped]).is_contrasted
    return is_retyped


def _alike(
    records: Records, candidates: Candidates, pairs: np.ndarray, strangers: np.ndarray | None = None
) -> np.ndarray:
    """From 0 to 1. A match is alike, and more so than its rivals are.

    The cosines of `strangers` take the place of the middle rivals'.
    """
    rows = np.unique(pairs)
    listed = candidates.pairs(rows)
    cosines = cosines_of(records, listed)
    rivals, cosine = Rivals(candidates, rows, listed), cosines[positions_among(listed, *pairs.T)]
    best, middle = np.max([rivals.scores(cosines, ends, 0) for ends in (pairs, pairs[:, ::-1])], 0)
    if records.are_across:
        return _past(cosine, *_COSINE_ACROSS) * _past(cosine - best, *_LEAD_ACROSS)
    usual = middle if strangers is None else strangers
    lift = (cosine - usual) / (1.001 - usual)
    return _past(lift, *_LIFT_WITHIN) * _past(cosine - best, *_LEAD_WITHIN)


def _past(values: np.ndarray, cut: float, steepness: float) -> np.ndarray:
    return expit(steepness * (values - cut))


def _share_paired(rows: np.ndarray, pairs: np.ndarray, chances: np.ndarray) -> float:
    """The mean of the best chance that each of the `rows` has."""
    best = np.zeros(max(rows.max(), pairs.max(initial=0)) + 1)
    np.maximum.at(best, pairs.ravel(), np.repeat(chances, 2))
    return float(best[rows].mean())


def are_closer_across(records: Records, count: int, rows: np.ndarray) -> bool:
    """Whether plain pairs join the tables or the sources far more often than lie within one."""
    together = replace(records, sizes=[len(records)], sources=None)
    candidates = Candidates(together, count)
    pairs = listed_pairs(rows, candidates.of(rows))
    chances = _alike(together, candidates, pairs) * ~_wording(records, pairs).is_contrasted
    sides = (
        np.arange(len(records)) >= records.offset if records.sources is None else records.sources
    )
    is_across, sizes = np.not_equal(*sides[pairs.T]), np.bincount(sides + 1)
    across, within = (_share_paired(rows, pairs, chances * m) for m in (is_across, ~is_across))
    expected = (within + 1 / len(rows)) * np.mean(len(sides) / sizes[sides[rows] + 1] - 1)
    return across - expected > _CLOSER * np.sqrt(2 * expected / len(rows))


def _are_slips(levels: np.ndarray) -> np.ndarray:
    return np.isin(levels, [Level.EMPTY, Level.ONE_SLIP, Level.NEAR_SLIP]) | are_equal(levels)


def _wording(records: Records, pairs: np.ndarray) -> _Wording:
    found, evidence = compare(records, pairs), word_evidence(records, pairs)
    held, lacking = evidence.found.sum(axis=1), evidence.lacking.sum(axis=1)
    have_own_words = (lacking > _OWN_WORDS * (held + lacking)).all(axis=0)
    is_retyped = (_are_slips(found.levels) | (found.edits > _RETYPED)).all(axis=0)
    shares_code = evidence.share_code
    is_recoded = evidence.have_own_codes | (found.levels == Level.RENUMBERED).any(axis=0)
    is_contrasted = is_recoded | (have_own_words & ~is_retyped & ~shares_code)
    is_nested = is_retyped | (lacking <= _STRAY_WORDS * (held + lacking)).any(axis=0)
    is_nested &= ~is_contrasted
    return _Wording(is_recoded, is_contrasted, is_nested, shares_code & ~is_retyped)
